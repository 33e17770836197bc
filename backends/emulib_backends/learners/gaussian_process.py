"""Gaussian process regression (Rasmussen and Williams 2006, chapters 2, 5 and 8)."""

from typing import Self

import attrs
import numpy as np

from emulib import Learner
from emulib.emulators.features import Scaling
from emulib.errors import ModelFileError, reading
from emulib.numerics.arrays import Array, ArrayFunction
from emulib.numerics.blocks import in_blocks, one_blas_thread
from emulib.numerics.foreign import formula
from emulib.numerics.memo import Memo
from emulib.numerics.namespace import xp
from emulib.numerics.precision import in_double
from emulib.parts.settings import whole_number
from emulib_backends.learners.kernel import Kernel, best_kernel

_MOST_ROWS_TO_TUNE = 640
_ROWS_PER_OUTPUT_TO_SEPARATE = 20
"""With fewer, the leave-one-out errors of two outputs can look alike by chance."""


@attrs.define(eq=False)
class GaussianProcess(Learner):
    """A squared-exponential kernel with a length scale for each input, plus a linear trend and noise.

    Outputs of like size share one of `kernels` kernels, each tuned by marginal likelihood. With
    more than `centres` rows, it is built on that many of them and fitted to all (the subset of
    regressors), so that time and memory grow only in proportion to the rows.
    """

    name = "gp"
    standardises = True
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

    @formula
    def predict(self, x: Array) -> Array:
        return self._by_rows(self._mean, x, len(self.points))

    def _by_rows(self, function: ArrayFunction, x: Array, width: int) -> Array:
        return in_double(
            lambda rows: in_blocks(function, width, rows), self.scaling(x), len(self.mixing)
        )

    def _mean(self, x: Array) -> Array:
        pairs = zip(self.tuned, self.weights, strict=True)
        parts = [kernel.weighted(x, self.points, weights) for kernel, weights in pairs]
        return xp.concatenate(parts, axis=1) @ self.mixing + x @ self.trend[:-1] + self.trend[-1]

    @formula
    def std(self, x: Array) -> Array:
        """The standard deviation of a new run, its noise included, (n, outputs)."""
        return self._by_rows(self._std, x, len(self.points) // 8)

    def _std(self, x: Array) -> Array:
        if "whiteners" not in self._tables:
            with reading("the model", ModelFileError, "has an impossible kernel; train it again"):
                whiteners = [kernel.whitener(self.points) for kernel in self.tuned]
            self._tables.keep("whiteners", whiteners)
        variances = []
        for kernel, whitener in zip(self.tuned, self._tables["whiteners"], strict=True):
            explained = ((kernel.covariance(x, self.points) @ whitener) ** 2).sum(axis=1)
            variances.append(xp.maximum(kernel.prior_variance(x) - explained, 0) + kernel.noise)
        sizes = [weights.shape[1] for weights in self.weights]
        shares = np.repeat(np.eye(len(sizes)), sizes, axis=1) * self.amplitude**2 @ self.mixing**2
        return xp.sqrt(xp.stack(variances, axis=1) @ shares)


def _groups(sizes: Array, count: int) -> list[Array]:
    """The outputs from largest to smallest, in groups that grow geometrically: the large ones matter most."""
    ends = np.maximum(np.geomspace(1, len(sizes), count).round(), np.arange(1, count + 1)).astype(
        int
    )
    return [group for group in np.split(np.argsort(-sizes, kind="stable"), ends[:-1]) if len(group)]
