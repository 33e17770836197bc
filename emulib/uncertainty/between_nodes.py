"""The error of interpolating between an axis's nodes, which no test at the nodes can see."""

from collections.abc import Mapping
from typing import Self

import attrs
import numpy as np

from emulib.data.outputs import Axis, Output
from emulib.numerics.arrays import Array
from emulib.parts.part import Part

_BEND_OF_A_LINE = 0.04
"""Two nodes show no curvature. This share of the change between them is what spectra bend by between redshifts."""


def places(axis: Axis, values: Array) -> tuple[Array, Array]:
    """For each value, the node at or before it, and how far it lies towards the next. The ends are held."""
    place = np.interp(axis.coordinate(values), axis.coordinate(axis.values), np.arange(len(axis)))
    return place.astype(int), place % 1


def interpolate(grid: Array, dim: int, axis: Axis, values: Array) -> Array:
    """Linear interpolation along one dimension."""
    left, share = places(axis, values)
    share = share.reshape(-1, *[1] * (grid.ndim - 1 - dim))
    return grid.take(left, dim) * (1 - share) + grid.take(left + 1, dim, mode="clip") * share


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
        """The square of the error, shaped as the lengths of `axes`. It is zero at the nodes."""
        total = np.zeros([len(axes[name]) for name in self.output.dims])
        for name, error in self.middles.items():
            for dim, axis in enumerate(self.output.axes):
                if axis.name != name:
                    error = interpolate(error, dim, axis, axes[axis.name])
                else:
                    left, share = places(axis, axes[name])
                    arch = 4 * share * (1 - share)  # 0 at the nodes, and 1 midway
                    error = error.take(left, dim, mode="clip") * arch.reshape(
                        -1, *[1] * (error.ndim - 1 - dim)
                    )
            total += error**2
        return total
