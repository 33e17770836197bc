"""The error of interpolating between an axis's nodes, which no test at the nodes can see."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.data.outputs import Axis, Output
from emulib.data.spline import Spline
from emulib.jit import splines
from emulib.jit.namespace import xp
from emulib.parts.part import Part

_CURVATURE_OF_TWO_NODES = 0.04
"""Two nodes show no curvature. Between two redshifts, a line errs by this share of P's change."""
_SAFETY = 3
"""The lesser of two rough estimates is too low. Without this, the bars of 1 / (1 + t) on five nodes
are a quarter of its error."""


def interpolate(grid: Array, dim: int, axis: Axis, values: Array) -> Array:
    """Straight lines between the nodes along `dim` of a grid (1, ...). The ends are held."""
    return splines.linear(axis.coordinate(axis.values), grid, dim, axis.coordinate(values))


def _arches(middles: Array, dim: int, axis: Axis, values: Array) -> Array:
    """Parabolas that are 0 at the nodes and reach `middles` midway between them."""
    nodes = axis.coordinate(axis.values)
    widths = np.diff(nodes)
    pieces = np.array([-4 / widths**2, 4 / widths, 0 * widths])[:, None]
    held = xp.clip(axis.coordinate(values), nodes[0], nodes[-1])
    return splines.along(nodes[:-1], pieces, middles, dim, held)


@attrs.frozen(eq=False)
class BetweenNodes(Part):
    """For each axis with several nodes, the error in the middle of each of its intervals."""

    name = "between_nodes"
    output: Output
    middles: dict[str, Array]

    @classmethod
    def estimate(
        cls, output: Output, targets: Array, at: Callable[[Output], Array] | None = None
    ) -> Self:
        """From a model's targets on its grid at a few points, (n, *output.shape).

        An output of one sign may have been learned in its logarithm, or may be smoother in it. Then
        `at`, which gives the targets on another grid, shows how far the model is from either form.
        """
        has_forms = not output.log and ((targets > 0).all() or (targets < 0).all())
        middles = {}
        for dim, axis in enumerate(output.axes, 1):
            if len(axis) > 1:
                if at is not None and has_forms:
                    errors = _errors_by_form(output, abs(targets), at, dim)
                else:
                    errors = [_interpolation_error(axis.coordinate(axis.values), targets, dim)]
                middles[axis.name] = np.sqrt(np.mean(np.square(errors), axis=1)).min(axis=0)
        return cls(output, middles)

    def variance(self, axes: Mapping[str, Array]) -> Array:
        """The square of the error, (n or 1, *the lengths of `axes`). It is zero at the nodes."""
        total: Any = 0.0
        for name, middles in self.middles.items():
            error = middles[None].astype(float)
            for dim, axis in enumerate(self.output.axes, 1):
                curve = _arches if axis.name == name else interpolate
                error = curve(error, dim, axis, axes[axis.name])
            total = total + error**2
        return total


def _errors_by_form(
    output: Output, sizes: Array, at: Callable[[Output], Array], dim: int
) -> list[Array]:
    """The model's error between nodes, as a spline of its sizes shows it, or of their logarithm."""
    axes = list(output.axes)
    axis, spline, logs = axes[dim - 1], Spline.on(axes[dim - 1]), np.log(sizes)
    nodes = axis.coordinate(axis.values)
    centres = axis.from_coordinate((nodes[1:] + nodes[:-1]) / 2)
    axes[dim - 1] = attrs.evolve(axis, values=centres)
    own = abs(at(attrs.evolve(output, axes=axes)))
    plain, log = (spline.evaluate(spline.coefficients(y, dim), dim, centres) for y in (sizes, logs))
    return [
        np.hypot(own - plain, _interpolation_error(nodes, sizes, dim)),
        np.hypot(own - np.exp(log), _SAFETY * own * _interpolation_error(nodes, logs, dim)),
    ]


def _interpolation_error(nodes: Array, targets: Array, dim: int) -> Array:
    """By how much two ways to interpolate along `dim` differ, midway between the nodes."""
    from scipy.interpolate import PchipInterpolator, make_interp_spline

    if len(nodes) == 2:
        return _CURVATURE_OF_TWO_NODES * np.diff(targets, axis=dim)
    centres = (nodes[1:] + nodes[:-1]) / 2

    def spline(degree: int) -> Array:
        return make_interp_spline(nodes, targets, degree, axis=dim)(centres)

    if len(nodes) <= 5:
        return spline(len(nodes) - 1) - spline(len(nodes) - 2)
    # A quintic swings wildly on an uneven, noisy grid, and a local cubic does not.
    cubic, local = spline(3), PchipInterpolator(nodes, targets, dim)(centres)
    return np.minimum(np.abs(cubic - spline(5)), np.abs(cubic - local))
