"""Gaussian process regression (Rasmussen and Williams 2006, chapters 2, 5 and 8)."""

from collections.abc import Sequence
from typing import Any, Self

import attrs
import numpy as np

from emulib import Learner
from emulib.arrays import Array, ArrayFunction
from emulib.emulators.features import Scaling
from emulib.errors import ModelFileError, reading
from emulib.jit.blocks import in_blocks, one_blas_thread
from emulib.jit.caches import Memo
from emulib.jit.formulas import formula
from emulib.jit.namespace import xp
from emulib.jit.precision import in_double
from emulib.learner import PilotFit, checked_examples
from emulib.parts.settings import whole_number
from emulib_backends.learners.kernel import ANOVA, Kernel
from emulib_backends.learners.kernel_groups import (
    Group,
    Rows,
    quick_cost,
    tuned_groups,
    with_logarithms,
)

_MOST_ROWS_TO_TUNE = 640
_KERNELS_OF_A_PILOT = 3
_COLUMNS_IN_A_STRIP = 96
_LEAST_TREND, _LEAST_WARP_SHOWN = 1e-3, 0.05
"""Below these, the card speaks of no trend and no warp."""


@attrs.define(eq=False)
class GaussianProcess(Learner):
    """A Gaussian process that chooses its kernel, and a transform of each input, from the data.

    It tries a squared exponential, Matern 5/2 and 3/2 and, for a single output, an ANOVA kernel.
    Each has a length for each input, a linear trend and noise. A positive input may become its
    logarithm or any power, and another input may be warped exponentially. The marginal likelihood
    decides. For a single output, kernels that are about as likely are averaged.

    Parameters
    ----------
    kernels : int
        Outputs of like size share a kernel, in at most so many groups.
    centres : int
        With more rows, it is built on so many and fitted to all (the subset of regressors), so
        that time and memory grow only in proportion to the rows.

    Examples
    --------
    >>> x = np.linspace(1, 4, 12)[:, None]
    >>> GaussianProcess().fit(x, np.sin(x)).predict(np.array([[2.5]]))
    array([[0.598]])
    """

    name = "gp"
    standardises = True
    kernels: int = attrs.field(default=4, validator=whole_number(1))
    centres: int = attrs.field(default=2000, validator=whole_number(2))
    floors: Array | None = attrs.field(init=False, default=None, repr=False)
    """For an input that is taken as its logarithm, where that goes on as a line; else 0."""
    scaling: Scaling = attrs.field(init=False, repr=False)
    points: Array = attrs.field(init=False, repr=False)
    tuned: list[Kernel] = attrs.field(init=False, repr=False)
    weights: list[Array] = attrs.field(init=False, repr=False)
    slopes: list[Array] | None = attrs.field(init=False, default=None, repr=False)
    """Each kernel's linear trend in its warped inputs. Without warps, `trend` holds their sum."""
    trend: Array = attrs.field(init=False, repr=False)
    amplitude: Array = attrs.field(init=False, repr=False)
    mixing: Array = attrs.field(init=False, repr=False)
    """From all the kernels' columns to the outputs."""
    variance_kernel: int | None = attrs.field(init=False, default=None, repr=False)
    """The kernel whose variance stands for all, since each costs the square of the rows."""
    known: Array | float = attrs.field(init=False, default=0.0, repr=False)
    """The known noise of each of the `points`, as a variance of that kernel's."""
    _tables: Memo = attrs.field(init=False, factory=Memo, repr=False)

    def fit(self, x: Array, y: Array, noise: Array | None = None) -> Self:
        """Learn from examples, and return self.

        Parameters
        ----------
        x : (n, inputs) array
        y : (n, outputs) array
        noise : (n, outputs) array, optional
            The known standard deviation of each value. Any other noise is learned.
        """
        import scipy.linalg  # noqa: F401  (so that its BLAS is loaded before the limit is set)

        x, y = checked_examples(x, y)
        rows = Rows.of(x, y, noise)
        self.floors, self.scaling, self.points = rows.floors, rows.scaling, rows.x[: self.centres]
        with one_blas_thread():
            self._learn(rows)
        self._tables = Memo()  # a new one, since a shallow copy of this learner shares the old
        return self

    def _learn(self, rows: Rows) -> None:
        tuning = _MOST_ROWS_TO_TUNE * (1 if len(rows.x) <= self.centres else 2)
        groups = tuned_groups(rows, self.kernels, tuning)
        unmixing = np.linalg.inv(np.hstack([group.combination for group in groups]))
        ends = np.cumsum([group.combination.shape[1] for group in groups])
        self.tuned, self.weights, self.slopes = [], [], []
        mixing, constants, squared_errors, knowns = [], [], [], []
        for group, back in zip(groups, np.split(unmixing, ends[:-1]), strict=True):
            for candidate, share in group.kernels:
                kernel, weights = candidate.kernel, group.weights(candidate, rows, self.centres)
                self.tuned.append(kernel)
                self.weights.append(weights)
                self.slopes.append(kernel.linear * kernel.warped(self.points).T @ weights)
                constants.append(kernel.linear * weights.sum(axis=0))
                mixing.append(share * back)
                squared_errors.append(share * np.sum((group.errors @ back) ** 2))
                knowns.append(candidate.gain * group.evidence.known)
        self.mixing = np.vstack(mixing)
        self.trend = (np.concatenate(constants) @ self.mixing + rows.mean)[None]

        # Each output's variance is one kernel's, scaled to fit its own leave-one-out errors.
        self.variance_kernel = int(np.argmax(squared_errors))
        kernel, known = self.tuned[self.variance_kernel], knowns[self.variance_kernel]
        precision = (kernel.whitener(kernel.warped(rows.x[:tuning]), known[:tuning]) ** 2).sum(
            axis=1
        )
        errors = np.hstack([group.errors for group in groups]) @ unmixing
        self.amplitude = np.sqrt(precision @ errors**2 / len(errors))
        self.known = known[: self.centres]

    def pilot_fit(self, x: Array, y: Array, noise: Array | None = None) -> PilotFit:
        import scipy.linalg  # noqa: F401  (as in `fit`)

        rows = Rows.of(x, y, noise)
        with one_blas_thread():
            groups = [
                Group.of(rows, combination, _MOST_ROWS_TO_TUNE, quick=True)
                for combination in rows.combinations(min(self.kernels, _KERNELS_OF_A_PILOT))
            ]
        errors = sum(group.errors @ group.combination.T for group in groups)
        cost = quick_cost(rows, groups[0]) if y.shape[1] == 1 else None
        return PilotFit(rows.order[:_MOST_ROWS_TO_TUNE], np.asarray(errors), cost)

    def choices(self, inputs: Sequence[str]) -> str:
        if self.floors is None:
            return ""
        # The last group has the largest outputs; in an average, the first kernel counts most.
        kernels: Any = self.tuned if self.mixing.shape[1] == 1 else self.tuned[::-1]
        families = dict.fromkeys(kernel.family for kernel in kernels)
        trend = "a linear trend" if kernels[0].linear > _LEAST_TREND else "no trend"
        shown = map(_transform, inputs, kernels[0].warps, self.floors > 0, self.scaling.factor)
        return f"{' and '.join(families)} kernel; {trend}; inputs {', '.join(shown)}"

    @formula
    def predict(self, x: Array) -> Array:
        return self._by_rows(self._mean, x, self._numbers_in_a_row)

    @formula
    def std(self, x: Array) -> Array:
        """The standard deviation of a new run, (n, outputs), with any noise that it has learned."""
        return self._by_rows(self._std, x, self._numbers_in_a_row // 8)

    @property
    def _numbers_in_a_row(self) -> int:
        anova = any(kernel.family == ANOVA for kernel in self.tuned)
        return self.points.size if anova else len(self.points)

    def _by_rows(self, function: ArrayFunction, x: Array, width: int) -> Array:
        x = self.scaling(with_logarithms(x, self.floors))
        return in_double(lambda rows: in_blocks(function, width, rows), x, self.mixing.shape[1])

    def _table(self, kind: str, number: int) -> Array:
        """One kernel's "centres" or "whitener", worked out once."""
        if (kind, number) in self._tables:
            return self._tables[kind, number]
        kernel = self.tuned[number]
        if kind == "centres":
            return self._tables.keep((kind, number), kernel.warped(self.points))
        with reading("the model", ModelFileError, "has an impossible kernel; train it again"):
            whitener = kernel.whitener(self._table("centres", number), self.known)
        return self._tables.keep((kind, number), whitener)

    def _mean(self, x: Array) -> Array:
        parts = []
        for number, kernel in enumerate(self.tuned):
            warped = kernel.warped(x)
            part = kernel.weighted(warped, self._table("centres", number), self.weights[number])
            parts.append(part if self.slopes is None else part + warped @ self.slopes[number])
        mean = xp.concatenate(parts, axis=1) @ self.mixing
        if self.slopes is None:
            mean = mean + x @ self.trend[:-1]
        return mean + self.trend[-1]

    def _std(self, x: Array) -> Array:
        if self.variance_kernel is not None:
            return xp.sqrt(self._variance(self.variance_kernel, x))[:, None] * self.amplitude
        # Format 1 has an amplitude for each column of each kernel.
        variances = [self._variance(number, x) for number in range(len(self.tuned))]
        sizes = [weights.shape[1] for weights in self.weights]
        shares = np.repeat(np.eye(len(sizes)), sizes, axis=1) * self.amplitude**2 @ self.mixing**2
        return xp.sqrt(xp.stack(variances, axis=1) @ shares)

    def _variance(self, number: int, x: Array) -> Array:
        """One kernel's posterior variance, for an amplitude of 1."""
        kernel, whitener = self.tuned[number], self._table("whitener", number)
        x = kernel.warped(x)
        covariance = kernel.covariance(x, self._table("centres", number))
        # The whitener is triangular, so strips of it take little over half the work.
        step = max(_COLUMNS_IN_A_STRIP, len(whitener) // 6 + 1)
        strips = [
            covariance[:, : start + step] @ whitener[: start + step, start : start + step]
            for start in range(0, len(whitener), step)
        ]
        explained = (xp.concatenate(strips, axis=1) ** 2).sum(axis=1)
        return xp.maximum(kernel.prior_variance(x) - explained, 0) + kernel.noise


def _transform(name: str, warp: float, logarithm: bool, factor: float) -> str:
    """An input as the kernel sees it. `factor` is what standardised it."""
    if not logarithm:
        if abs(warp) < _LEAST_WARP_SHOWN or "=" in name:  # an option's 0 or 1 can't be warped
            return name
        if name.startswith("(ln "):
            return f"({name.removeprefix('(ln ')}^{warp * factor:.2g}"
        return f"exp({warp * factor:.2g} {name})"
    if abs(warp - 1 / factor) < min(abs(warp), _LEAST_WARP_SHOWN):
        return name
    return f"ln {name}" if abs(warp) < _LEAST_WARP_SHOWN else f"{name}^{warp * factor:.2g}"
