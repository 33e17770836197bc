"""The error of interpolating between an axis's nodes, which no test at the nodes can see."""

from collections.abc import Mapping
from typing import Any, Self

import attrs
import numpy as np

from emulib.data.outputs import Axis, Output
from emulib.numerics import splines
from emulib.numerics.arrays import Array
from emulib.numerics.namespace import xp
from emulib.parts.part import Part

_BEND_OF_A_LINE = 0.04
"""Two nodes show no curvature. This share of the change between them is what spectra bend by between redshifts."""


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
    def estimate(cls, output: Output, targets: Array) -> Self:
        """From a few rows on the grid: the rms by which splines of two orders differ between the nodes."""
        from scipy.interpolate import PchipInterpolator, make_interp_spline

        middles = {}
        for dim, axis in enumerate(output.axes, 1):
            nodes, count = axis.coordinate(axis.values), len(axis)
            if not axis.log and np.array_equal(nodes, np.arange(count)):
                continue  # an index, with nothing between its values
            if count == 2:
                differences = _BEND_OF_A_LINE * np.diff(targets, axis=dim)
            elif count > 2:
                centres = (nodes[1:] + nodes[:-1]) / 2
                degrees = (3, 5) if count > 5 else (count - 1, count - 2)
                used, other = (
                    make_interp_spline(nodes, targets, k, axis=dim)(centres) for k in degrees
                )
                differences = np.abs(used - other)
                if (
                    count > 5
                ):  # a quintic swings wildly on an uneven, noisy grid, and a local cubic does not
                    local = PchipInterpolator(nodes, targets, dim)(centres)
                    differences = np.minimum(differences, np.abs(used - local))
            else:
                continue
            middles[axis.name] = np.sqrt(np.mean(differences**2, axis=0)).astype(np.float32)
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
