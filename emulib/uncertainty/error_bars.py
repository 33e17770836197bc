"""Error bars calibrated on held-out residuals, so that they hold for any learner."""

from collections.abc import Mapping
from typing import Self

import attrs
import numpy as np

from emulib.data.outputs import Output
from emulib.numerics.arrays import Array
from emulib.numerics.namespace import xp
from emulib.parts.part import Part
from emulib.uncertainty.between_nodes import BetweenNodes, interpolate

_FEWEST_RUNS_FOR_A_TREND = 40
_SHRINKAGE = 4
"""A cell's own residuals are blended with this many runs' worth of the separable profile."""
_TINY = 1e-100


def _terms(unit: Array) -> Array:
    """The terms of the trend: each parameter, from -1 to 1, and its square."""
    centred = 2 * unit - 1
    return xp.concatenate([centred, centred**2], axis=1)


@attrs.frozen(eq=False)
class ErrorBars(Part):
    """sigma = spread(point) * exp(trend(point)) * profile(axes).

    The spread is the emulator's own, where it has one. The trend, quadratic in each parameter, is
    what the residuals show beyond that. The profile holds all else that they contain, such as noise
    and what a basis leaves out. `between` adds to it between the nodes. `typical_scale` is the
    median `scale` of the held-out runs.
    """

    name = "error_bars"
    output: Output
    trend: Array
    profile: Array
    typical_scale: float = 1.0
    between: BetweenNodes | None = None

    @classmethod
    def calibrate(
        cls, output: Output, unit: Array, spread: Array | None, residuals: Array, groups: Array
    ) -> Self:
        """From held-out runs: their points in the unit cube, spreads, and residuals (n, *output.shape)."""
        cells = tuple(range(1, residuals.ndim))
        scaled = residuals if spread is None else residuals / spread.reshape(-1, *[1] * len(cells))
        size = np.sqrt(np.nanmean(scaled**2, axis=cells)) + _TINY
        trend = _trend(_terms(unit), np.log(np.maximum(size, 0.01 * np.median(size))), groups)
        # Each run counts alike in the shape, so that one corrupt run does not set it.
        shape = np.maximum(np.sqrt(_mean_square((scaled.T / size).T)), _TINY)
        pulls = np.abs((scaled / shape).T / np.exp(_terms(unit) @ trend))
        one, two = np.nanpercentile(pulls, [68.3, 95.4])
        # Real errors have heavier tails than a normal distribution: cover both one and two sigma.
        bars = cls(output, trend, np.asarray(np.maximum(shape * max(one, two / 2), _TINY)))
        return attrs.evolve(bars, typical_scale=float(np.median(bars.scale(unit, spread))))

    def scale(self, unit: Array, spread: Array | None) -> Array:
        """The factor that depends on the point, (n,), for points of the unit cube."""
        trend = xp.exp(_terms(unit) @ self.trend[:, None])[:, 0]
        return trend if spread is None else trend * spread

    def sigma(self, unit: Array, spread: Array | None, axes: Mapping[str, Array]) -> Array:
        """The 1-sigma error, (n, *the lengths of `axes`). The last axis may come as (n, m)."""
        profile = self.profile[None]
        for dim, axis in enumerate(self.output.axes, 1):
            profile = interpolate(profile, dim, axis, axes[axis.name])
        sigma = self.scale(unit, spread).reshape(-1, *[1] * len(self.output.axes)) * profile
        if self.between is None or not self.between.middles:
            return sigma
        return xp.sqrt(sigma**2 + self.between.variance(axes))


def _trend(terms: Array, log_size: Array, groups: Array) -> Array:
    """Ridge regression, as strong as cross-validation by group finds best."""
    if len(np.unique(groups)) < _FEWEST_RUNS_FOR_A_TREND:
        return np.zeros(terms.shape[1])
    from sklearn.linear_model import RidgeCV
    from sklearn.model_selection import GroupKFold

    folds = list(GroupKFold(5).split(terms, groups=groups))
    ridge = RidgeCV(len(terms) * np.logspace(-3, 2, 6), cv=folds, scoring="neg_mean_squared_error")
    return ridge.fit(terms, log_size).coef_


def _mean_square(residuals: Array) -> Array:
    """The mean square of each cell over the runs, steadied where few runs have the cell."""
    count, total = (~np.isnan(residuals)).sum(axis=0), np.nansum(residuals**2, axis=0)
    overall = total.sum() / count.sum() + _TINY
    separable = np.full(np.shape(total), overall)
    for i in range(np.ndim(total)):
        others = tuple(j for j in range(total.ndim) if j != i)
        along = (total.sum(others, keepdims=True) / overall + 0.1) / (
            count.sum(others, keepdims=True) + 0.1
        )
        separable = separable * along
    return (total + _SHRINKAGE * separable) / (count + _SHRINKAGE)
