"""Interpolation between the nodes of an output's axis."""

from typing import Self

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.data.outputs import Axis
from emulib.jit.splines import along, pieces_of
from emulib.parts.part import Part


@attrs.frozen(eq=False)
class Spline(Part):
    """The B-splines that interpolate on an axis: cubic and not-a-knot, or lower on few nodes."""

    name = "spline"
    axis: Axis
    breaks: Array
    pieces: Array

    @classmethod
    def on(cls, axis: Axis) -> Self:
        from scipy.interpolate import make_interp_spline

        nodes, order = axis.coordinate(axis.values), min(4, len(axis))
        if order == 1:
            return cls(axis, nodes, np.ones((1, 1, 1)))
        return cls(axis, *pieces_of(make_interp_spline(nodes, nodes, order - 1).t, order))

    def coefficients(self, values: Array, dim: int) -> Array:
        """The B-spline coefficients of values given at the nodes along `dim`."""
        from scipy.interpolate import make_interp_spline

        if len(self.axis) == 1:
            return values
        nodes = self.axis.coordinate(self.axis.values)
        spline = make_interp_spline(nodes, values, len(self.pieces) - 1, axis=dim)
        return np.moveaxis(spline.c, 0, dim)

    def evaluate(self, coefficients: Array, dim: int, at: Array) -> Array:
        """The spline along `dim` of coefficients (n or 1, ...), at values (m,) or (n, m)."""
        return along(self.breaks, self.pieces, coefficients, dim, self.axis.coordinate(at))
