"""Places where the residuals are larger than any smooth trend says, as beside a step."""

from collections.abc import Mapping
from typing import Self

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.data.outputs import Axis
from emulib.jit.namespace import xp
from emulib.parts.part import Part
from emulib.validation.between_nodes import interpolate
from emulib.validation.residuals import Residuals, mean_of_known, row_weights

_MOST_CENTRES = 256
_MOST_STRETCHES = 24
_SHARPNESSES = (4.0, 10.0, 25.0)
"""The inverse widths that are tried along a parameter, whose range is 1."""
_MOST_ROUNDS = 3
_PRICE = 3.0
"""What each parameter that the hot spots depend on must gain, in the log likelihood."""
_PRIOR_RUNS = 0.3
"""Far from every run, the factor returns to 1: as if so many runs there had the mean error."""


@attrs.frozen(eq=False)
class HotSpots(Part):
    """A factor on the error: the root of a local mean of squared residuals (Nadaraya 1964).

    Parameters
    ----------
    sharpness : (parameters,) array
        The inverse width of the Gaussian window along each parameter of the unit cube.
    centres : (runs, parameters) array
    squares : (runs, stretches) array
        Each run's squared residual, with mean 1.
    axis : Axis, optional
        The middles of the stretches along the last axis, if there are several.
    """

    name = "hot_spots"
    sharpness: Array
    centres: Array
    squares: Array
    axis: Axis | None = None

    @classmethod
    def find(cls, held: Residuals, pulls: Array) -> tuple[Self, Array] | None:
        """The hot spots that best predict the size of `pulls`, if there are any.

        With them comes their factor at each row when its own run is left out, to divide `pulls` by.
        """
        centres = np.random.default_rng(0).permutation(len(held))[:_MOST_CENTRES]
        squares = pulls**2
        best, least_cost = None, 0.0
        for axis, stretched in _stretches(held, squares):
            stretched = stretched / (stretched[centres].mean() + 1e-300)
            sharpness, cost = _sharpen(held.take(centres), stretched[centres])
            if cost < least_cost:
                best, least_cost = (sharpness, held.unit[centres], stretched[centres], axis), cost
        if best is None:
            return None
        spots = cls(*best)
        others = held.groups[:, None] != held.groups[centres]
        unseen = _local_rms(spots._window(held.unit) * others, spots.squares)
        return spots, spots._on_axes(unseen, held.output.grid)

    def factor(self, unit: Array, axes: Mapping[str, Array]) -> Array:
        """The factor at points of the unit cube. It broadcasts to (n, *the lengths of `axes`)."""
        return self._on_axes(_local_rms(self._window(unit), self.squares), axes)

    def _window(self, unit: Array) -> Array:
        a, b = unit * self.sharpness, self.centres * self.sharpness
        exponent = a @ b.T - 0.5 * (a * a).sum(axis=1)[:, None] - 0.5 * (b * b).sum(axis=1)
        return xp.exp(xp.maximum(exponent, -60.0))

    def _on_axes(self, factor: Array, axes: Mapping[str, Array]) -> Array:
        if self.axis is None:
            return factor.reshape(-1, *[1] * len(axes))
        factor = interpolate(factor, 1, self.axis, axes[self.axis.name])
        return factor.reshape(len(factor), *[1] * (len(axes) - 1), -1)


def _local_rms(window: Array, squares: Array) -> Array:
    return xp.sqrt((window @ squares + _PRIOR_RUNS) / (window.sum(axis=1)[:, None] + _PRIOR_RUNS))


def _stretches(held: Residuals, squares: Array) -> list[tuple[Axis | None, Array]]:
    """Each row's mean square as a whole, and in stretches of the last axis, as a step may move."""
    whole = mean_of_known(squares.reshape(len(held), -1), 1)[:, None]
    if not held.output.axes or len(held.output.axes[-1]) < 2:
        return [(None, whole)]
    axis = held.output.axes[-1]
    cells = squares.reshape(len(held), -1, len(axis))
    cells = np.where(np.isnan(cells), whole[:, :, None], cells)
    parts = np.array_split(np.arange(len(axis)), min(len(axis), _MOST_STRETCHES))
    middles = attrs.evolve(axis, values=[axis.values[part].mean() for part in parts])
    stretched = np.column_stack([cells[:, :, part].mean(axis=(1, 2)) for part in parts])
    return [(None, whole), (middles, stretched)]


def _sharpen(held: Residuals, squares: Array) -> tuple[Array, float]:
    """Narrow the window along one parameter at a time, while that predicts unseen runs better."""
    sizes, weights = np.sqrt(squares) + 1e-100, row_weights(held.groups)
    others = held.groups[:, None] != held.groups

    def cost_of(exponent: Array) -> float:
        """Minus the log likelihood of a Laplace distribution, against that with no hot spots."""
        expected = _local_rms(np.exp(np.maximum(exponent, -60.0)) * others, squares)
        level = weights @ (sizes / expected).mean(axis=1) / (weights @ sizes.mean(axis=1))
        return weights.sum() * np.log(level) + weights @ np.log(expected).mean(axis=1)

    sharpness, exponent, least = np.zeros(held.unit.shape[1]), np.zeros(others.shape), 0.0
    for chosen in range(1, _MOST_ROUNDS + 1):
        best = None
        for column in np.flatnonzero(sharpness == 0):
            gaps = -0.5 * (held.unit[:, column, None] - held.unit[:, column]) ** 2
            for value in _SHARPNESSES:
                narrower = exponent + value**2 * gaps
                cost = cost_of(narrower) + _PRICE * chosen
                if cost < least:
                    best, least = (column, value, narrower), cost
        if best is None:
            break
        column, sharpness[best[0]], exponent = best
    return sharpness, least
