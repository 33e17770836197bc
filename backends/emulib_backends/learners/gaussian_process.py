"""Gaussian process regression (Rasmussen and Williams 2006, chapters 2, 5 and 8)."""

from collections.abc import Sequence
from operator import mul, sub
from typing import Self

import attrs
import numpy as np

from emulib import Learner
from emulib.emulators.features import Scaling
from emulib.numerics.arrays import Array, RowFunction
from emulib.numerics.blocks import one_blas_thread, row_blocks
from emulib.numerics.memo import Memo
from emulib.parts.settings import whole_number
from emulib_backends.learners.kernel import Kernel, best_kernel

_MOST_ROWS_TO_TUNE = 640
_ROWS_PER_OUTPUT_TO_SEPARATE = 20
"""With fewer, the leave-one-out errors of two outputs can look alike by chance."""
_SMALLEST_BATCH = 64
"""Fewer rows are always predicted in double precision."""
_MOST_OUTPUTS_FOR_ONE_PRODUCT = 16
_BATCH_TOLERANCE = 1e-6
"""How far a batch may lie from its single rows, as a share of the largest output's standard deviation."""


@attrs.define(eq=False)
class GaussianProcess(Learner):
    """A squared-exponential kernel with a length scale for each input, plus a linear trend and noise.

    Outputs of like size share one of `kernels` kernels, each tuned by marginal likelihood. With
    more than `centres` rows, it is built on that many of them and fitted to all (the subset of
    regressors), so that time and memory grow only in proportion to the rows.
    """

    name = "gp"
    standardises = True
    reentrant = True
    kernels: int = attrs.field(default=4, validator=whole_number(1))
    centres: int = attrs.field(default=2000, validator=whole_number(2))
    scaling: Scaling = attrs.field(init=False, repr=False)
    points: Array = attrs.field(init=False, repr=False)
    tuned: list[Kernel] = attrs.field(init=False, repr=False)
    weights: list[Array] = attrs.field(init=False, repr=False)
    trend: Array = attrs.field(init=False, repr=False)
    amplitude: Array = attrs.field(init=False, repr=False)
    mixing: Array = attrs.field(init=False, repr=False)
    _tables: Memo = attrs.field(init=False, factory=Memo, repr=False)

    def fit(self, x: Array, y: Array) -> Self:
        import scipy.linalg  # noqa: F401  (so that its BLAS is loaded before the limit is set)

        with one_blas_thread():
            return self._fit(x, y)

    def _fit(self, x: Array, y: Array) -> Self:
        self.scaling = Scaling.of(x)
        order = np.random.default_rng(0).permutation(len(x))
        x, y, mean = self.scaling(x)[order], y[order], y.mean(axis=0)
        y = y - mean
        self.points = x[: self.centres]
        tuning = slice(_MOST_ROWS_TO_TUNE if len(x) <= self.centres else 2 * _MOST_ROWS_TO_TUNE)
        enough_rows = y.shape[1] * _ROWS_PER_OUTPUT_TO_SEPARATE <= len(x[tuning])

        # Each kernel learns the columns y @ combination. Going from the small outputs to the large
        # lets a large, smooth one hand its rough part to the kernels that have already learned that
        # part.
        combinations, fits, errors = np.empty((y.shape[1], 0)), [], np.empty((len(x[tuning]), 0))
        for columns in reversed(_groups(y.std(axis=0), self.kernels)):
            combination = np.eye(y.shape[1])[:, columns]
            kernel, amplitude = best_kernel(x[tuning], y[tuning] @ combination)
            if enough_rows:
                own = kernel.leave_one_out(x[tuning], y[tuning] @ combination)
                shares = np.linalg.lstsq(errors, own, 1e-4)[0]
                if np.sum((own - errors @ shares) ** 2) < 0.75 * np.sum(own**2):
                    combination = combination - combinations @ shares
                    kernel, amplitude = best_kernel(x[tuning], y[tuning] @ combination)
                    own = kernel.leave_one_out(x[tuning], y[tuning] @ combination)
                errors = np.hstack([errors, own])
            combinations = np.hstack([combinations, combination])
            fits.append((kernel, amplitude, *kernel.solve(x, y @ combination, self.points)))
        self.tuned, amplitudes, self.weights, trends = map(list, zip(*fits, strict=True))
        self.mixing, self.amplitude = np.linalg.inv(combinations), np.concatenate(amplitudes)
        self.trend = np.hstack(trends) @ self.mixing
        self.trend[-1] += mean
        self._tables = Memo()  # a new one, since a shallow copy of this learner shares the old
        return self

    def _matrix(self) -> Array:
        """It turns [u^2, u, 1], with u = x - mean, into each kernel's exponent: (kernels, terms, centres)."""
        if (matrix := self._tables.get("exponents")) is None:
            blocks, factor = [], self.scaling.factor[:, None]
            for kernel in self.tuned:
                rate = kernel.lengths**-2.0
                squares = np.repeat(-0.5 * rate[:, None] * factor**2, len(self.points), axis=1)
                blocks.append(
                    np.vstack(
                        [squares, (self.points * rate).T * factor, -0.5 * self.points**2 @ rate]
                    )
                )
            matrix = self._tables.keep("exponents", np.array(blocks))
        return matrix

    def _terms(self, x: Array) -> tuple[Array, Array]:
        """For raw inputs: [scaled inputs, 1] for the trend, and [u^2, u, 1] for `_matrix`."""
        u, ones = x - self.scaling.mean, np.ones((len(x), 1))
        return np.concatenate([u * self.scaling.factor, ones], 1), np.concatenate(
            [u * u, u, ones], 1
        )

    def row_function(self) -> RowFunction:
        return (
            self._row_mean()
            if len(self.mixing) <= _MOST_OUTPUTS_FOR_ONE_PRODUCT
            else super().row_function()
        )

    def _row_mean(self) -> RowFunction:
        """`_mean` in the fewest NumPy calls, since for one row each call costs more than its arithmetic."""
        if (tables := self._tables.get("row")) is None:
            ends = np.cumsum([weights.shape[1] for weights in self.weights])
            mixed = np.vstack(
                [w @ m for w, m in zip(self.weights, np.split(self.mixing, ends[:-1]), strict=True)]
            )
            slopes = self.scaling.factor[:, None] * self.trend[:-1]
            trend = np.vstack([0 * slopes, slopes, self.trend[-1]])
            tables = self._tables.keep(
                "row", (np.hstack(list(self._matrix())), mixed.T.copy(), trend)
            )
        (matrix, weights, trend), mean = tables, self.scaling.mean.tolist()

        def evaluate(row: Sequence[float]) -> Array:
            u = list(map(sub, row, mean))
            terms = np.array([*map(mul, u, u), *u, 1.0])
            correlations = terms.dot(matrix)
            return weights.dot(np.exp(correlations, correlations)) + terms.dot(trend)

        return evaluate

    def _batch_weights(self) -> list[Array]:
        """The weights, in float32 for each kernel that is well enough conditioned: its exp is 4 times as fast."""
        if (chosen := self._tables.get("batch")) is None:
            chosen, correlations = (
                [],
                [kernel.correlation(self.points[:128], self.points) for kernel in self.tuned],
            )
            exact = [
                block @ weights for block, weights in zip(correlations, self.weights, strict=True)
            ]
            tolerance = _BATCH_TOLERANCE * np.std(np.hstack(exact) @ self.mixing, axis=0).max()
            for block, weights, values in zip(correlations, self.weights, exact, strict=True):
                single = weights.astype(np.float32)
                chosen.append(
                    single
                    if np.abs(block.astype(np.float32) @ single - values).max() < tolerance
                    else weights
                )
            self._tables.keep("batch", chosen)
        return chosen

    def _mean(self, x: Array, weights: list[Array]) -> Array:
        """The posterior mean, (n, outputs), with each kernel in the precision of its `weights`."""
        linear, terms = self._terms(x)
        blocks = row_blocks(len(x), len(self.points), 1 << 15)
        # One buffer that stays in the CPU's cache serves every block and kernel.
        buffer, parts = np.empty((len(x[blocks[0]]), len(self.points))), []
        for matrix, own in zip(self._matrix(), weights, strict=True):
            parts.append(part := np.empty((len(x), own.shape[1])))
            for rows in blocks:
                exponents = np.matmul(terms[rows], matrix, out=buffer[: len(part[rows])])
                single = own.dtype == np.float32
                part[rows] = (
                    np.exp(exponents, dtype=np.float32) if single else np.exp(exponents, exponents)
                ).dot(own)
        return np.concatenate(parts, axis=1).dot(self.mixing) + linear.dot(self.trend)

    def predict(self, x: Array) -> Array:
        if len(x) == 1 and len(self.mixing) <= _MOST_OUTPUTS_FOR_ONE_PRODUCT:
            return self._row_mean()(x[0].tolist())[None]
        return self._mean(x, self.weights if len(x) < _SMALLEST_BATCH else self._batch_weights())

    def gradient(self, x: Array) -> Array:
        linear, terms = self._terms(x)
        towards = (self.points - linear[:, None, :-1]).transpose(0, 2, 1)
        parts = [
            (towards * block[:, None]) @ weights * kernel.lengths[:, None] ** -2.0
            for block, weights, kernel in zip(
                np.exp(terms @ self._matrix()), self.weights, self.tuned, strict=True
            )
        ]
        slopes = np.concatenate(parts, axis=2) @ self.mixing + self.trend[:-1]
        return slopes * self.scaling.factor[:, None]

    def std(self, x: Array) -> Array:
        """The standard deviation of a new run, its noise included, (n, outputs)."""
        if "whiteners" not in self._tables:
            self._tables.keep("whiteners", [kernel.whitener(self.points) for kernel in self.tuned])
        x, parts = self.scaling(x), []
        for kernel, whitener, weights in zip(
            self.tuned, self._tables["whiteners"], self.weights, strict=True
        ):
            explained = [
                ((kernel.covariance(x[rows], self.points) @ whitener) ** 2).sum(axis=1)
                for rows in row_blocks(len(x), len(self.points), 1 << 20)
            ]
            variance = (
                np.maximum(kernel.prior_variance(x) - np.concatenate(explained), 0) + kernel.noise
            )
            parts.append(np.repeat(np.sqrt(variance)[:, None], weights.shape[1], axis=1))
        return np.sqrt((np.hstack(parts) * self.amplitude) ** 2 @ self.mixing**2)


def _groups(sizes: Array, count: int) -> list[Array]:
    """The outputs from largest to smallest, in groups that grow geometrically: the large ones matter most."""
    ends = np.maximum(np.geomspace(1, len(sizes), count).round(), np.arange(1, count + 1)).astype(
        int
    )
    return [group for group in np.split(np.argsort(-sizes, kind="stable"), ends[:-1]) if len(group)]
