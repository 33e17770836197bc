"""Error bars for a model whose domain is a part of the one on which they were calibrated."""

from collections.abc import Mapping
from typing import Any, Self

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.data.ranges import Log, unit_ends
from emulib.data.space import ParameterSpace
from emulib.jit.namespace import xp
from emulib.validation.error_bars import ErrorBars


def points_at(space: ParameterSpace, unit: Array) -> Array:
    """The inverse of `space.to_unit`, on any kind of array."""
    low, high = np.array([unit_ends(allowed) for allowed in space.ranges.values()]).T
    logs = np.array([isinstance(allowed, Log) for allowed in space.ranges.values()])
    points = low + unit * (high - low)
    points = xp.where(logs, xp.exp(logs * points), points)
    return xp.where(np.isin(space.names, space.discrete), xp.floor(points + 0.5), points)


@attrs.frozen(eq=False, kw_only=True)
class NarrowedBars(ErrorBars):
    """The bars `inner`, of the domain `wide`, in the unit cube of the domain `space`."""

    name = "narrowed_bars"
    inner: ErrorBars
    wide: ParameterSpace
    space: ParameterSpace

    @classmethod
    def of(cls, bars: ErrorBars, wide: ParameterSpace, space: ParameterSpace, **more: Any) -> Self:
        """From the bars of a model on `wide`. `more` has other fields."""
        fields: Any = {"correlation": bars.correlation, "between": bars.between} | more
        inner = attrs.evolve(bars, correlation=None, between=None)
        trend = np.zeros(len(space))
        return cls(bars.output, trend, bars.profile, inner=inner, wide=wide, space=space, **fields)

    @property
    def needs_prediction(self) -> bool:
        return self.inner.needs_prediction or super().needs_prediction

    def _measured(
        self, unit: Array, spread: Array | None, axes: Mapping[str, Array], predicted: Array | None
    ) -> Array:
        wide_unit = self.wide.to_unit(points_at(self.space, unit))
        return self.inner.sigma(wide_unit, spread, axes, predicted)
