"""A model's error bars, as a formula. `calibration` fits them to held-out runs."""

from collections.abc import Mapping

import attrs
import numpy as np

from emulib.data.outputs import Output
from emulib.data.space import ParameterSpace
from emulib.numerics.arrays import Array
from emulib.numerics.namespace import xp
from emulib.parts.part import Part
from emulib.uncertainty.between_nodes import BetweenNodes, interpolate
from emulib.uncertainty.correlation import Correlation
from emulib.uncertainty.hot_spots import HotSpots
from emulib.uncertainty.trend import trend_at, with_constraints


@attrs.frozen(eq=False)
class ErrorBars(Part):
    """sigma = spread(point) exp(trend(point)) hot_spots(point, axes) profile(axes) size^power.

    Parameters
    ----------
    output : Output
        With the nodes that were tested.
    trend : array
        The weights of `trend_at`: what the misses show beyond the emulator's own spread.
    profile : (*output.shape) array
        The error at each node. It holds what a basis leaves out, and any noise that is not known.
    typical_scale : float
        The median `scale` of the held-out runs.
    between : BetweenNodes, optional
        What interpolation adds between the nodes.
    hot_spots : HotSpots, optional
    power : float
        From 0 to 1: how far the error follows the size of the prediction.
    floor : (*output.shape) array, optional
        The size is hypot(prediction / floor, 1), so that it does not vanish at a zero.
    correlation : Correlation, optional
        Without one, as in format 1, that class's usual shares serve.
    space : ParameterSpace, optional
        The domain, whose constraints have terms in the trend.
    least_spread : float
        Added to the spread in quadrature, as that may vanish where the error does not.
    added : ErrorBars, optional
        An independent error that needs no spread, as that of a network against its teacher.
    """

    name = "error_bars"
    output: Output
    trend: Array
    profile: Array
    typical_scale: float = 1.0
    between: BetweenNodes | None = None
    hot_spots: HotSpots | None = None
    power: float = 0.0
    floor: Array | None = None
    correlation: Correlation | None = None
    space: ParameterSpace | None = None
    least_spread: float = 0.0
    added: "ErrorBars | None" = None

    @property
    def needs_prediction(self) -> bool:
        """Whether `sigma` follows the size of the predicted target."""
        return bool(self.power) or (self.added is not None and self.added.needs_prediction)

    def scale(self, unit: Array, spread: Array | None) -> Array:
        """The spread times the trend, (n,), for points of the unit cube."""
        trend = xp.exp(trend_at(with_constraints(self.space, unit), self.trend))
        return trend if spread is None else trend * xp.sqrt(spread**2 + self.least_spread**2)

    def sigma(
        self,
        unit: Array,
        spread: Array | None,
        axes: Mapping[str, Array],
        predicted: Array | None = None,
    ) -> Array:
        """The 1-sigma error of the target.

        Parameters
        ----------
        unit : (n, parameters) array
        spread : (n,) array or None
        axes : dict
            A flat array for each axis. The last may come as (n, m), with a row for each point.
        predicted : (n, *the lengths of the axes) array, optional
            The predicted target. It matters only if `needs_prediction`.

        Returns
        -------
        (n, *the lengths of the axes) array
        """
        sigma = self._measured(unit, spread, axes, predicted)
        if self.added is not None:
            sigma = xp.sqrt(sigma**2 + self.added.sigma(unit, None, axes, predicted) ** 2)
        if self.between is None or not self.between.middles:
            return sigma
        return xp.sqrt(sigma**2 + self.between.variance(axes))

    def covariance(
        self,
        unit: Array,
        spread: Array | None,
        axes: Mapping[str, Array],
        predicted: Array | None = None,
    ) -> Array:
        """The target's covariance, (n, cells, cells). The arguments are those of `sigma`."""
        sigma = self._measured(unit, spread, axes, predicted).reshape(len(unit), -1)
        matrix = sigma[:, :, None] * sigma[:, None]
        if self.output.axes:
            matrix = matrix * (self.correlation or Correlation(self.output)).matrix(axes)
        if self.added is not None:
            matrix = matrix + self.added.covariance(unit, None, axes, predicted)
        if self.between is None or not self.between.middles:
            return matrix
        # No run shows what interpolation adds between the nodes. It is partly a smooth bias.
        cells = sigma.shape[1]
        added = xp.sqrt(self.between.variance(axes).reshape(-1, cells) + 1e-300)
        correlation = 0.7 * Correlation(self.output).matrix(axes) + 0.3 * np.eye(cells)
        return matrix + added[:, :, None] * added[:, None] * correlation

    def _measured(
        self, unit: Array, spread: Array | None, axes: Mapping[str, Array], predicted: Array | None
    ) -> Array:
        """The part of sigma that the held-out runs show."""
        scale = self.scale(unit, spread).reshape(-1, *[1] * len(self.output.axes))
        if self.hot_spots is not None:
            scale = scale * self.hot_spots.factor(unit, axes)
        sigma = scale * self._interpolated(self.profile, axes)
        if self.floor is None or predicted is None:
            return sigma
        return sigma * size_of(predicted, self._interpolated(self.floor, axes)) ** self.power

    def _interpolated(self, grid: Array, axes: Mapping[str, Array]) -> Array:
        grid = grid[None]
        for dim, axis in enumerate(self.output.axes, 1):
            grid = interpolate(grid, dim, axis, axes[axis.name])
        return grid


def size_of(predicted: Array, floor: Array) -> Array:
    """How large a prediction is, in units of a floor below which its size no longer matters."""
    return xp.sqrt((predicted / floor) ** 2 + 1)
