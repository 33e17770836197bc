"""Cubic splines that SciPy fits and NumPy alone evaluates."""

from typing import TYPE_CHECKING, Self

import attrs
import numpy as np

from emulib.numerics.arrays import Array
from emulib.parts.part import Part

if TYPE_CHECKING:
    from emulib.data.outputs import Axis


@attrs.frozen(eq=False)
class Spline(Part):
    """The B-splines that interpolate on an axis's nodes (not-a-knot; of lower degree on under four nodes).

    On the interval from `breaks[i]`, B-spline i + j is a polynomial in the distance from there,
    with the coefficients `pieces[:, j, i]`, highest power first.
    """

    name = "spline"
    axis: "Axis"
    breaks: Array
    pieces: Array

    @classmethod
    def on(cls, axis: "Axis") -> Self:
        from scipy.interpolate import BSpline, make_interp_spline
        from scipy.special import factorial

        nodes, order = axis.coordinate(axis.values), min(4, len(axis))
        if order == 1:
            return cls(axis, nodes, np.ones((1, 1, 1)))
        knots = make_interp_spline(nodes, nodes, order - 1).t
        breaks = knots[order - 1 : len(nodes)]
        # No two B-splines `order` apart overlap, so `order` sums of them hold each one's pieces.
        sums = BSpline(knots, np.eye(order)[np.arange(len(nodes)) % order], order - 1)
        interval = np.arange(len(breaks))
        which = (interval + np.arange(order)[:, None]) % order
        pieces = [
            sums(breaks, power)[interval, which] / factorial(power)
            for power in reversed(range(order))
        ]
        return cls(axis, breaks, np.array(pieces))

    def coefficients(self, values: Array, dim: int) -> Array:
        """The B-spline coefficients of values given at the nodes along `dim`."""
        from scipy.interpolate import make_interp_spline

        if len(self.axis) == 1:
            return values
        nodes = self.axis.coordinate(self.axis.values)
        return np.moveaxis(
            make_interp_spline(nodes, values, len(self.pieces) - 1, axis=dim).c, 0, dim
        )

    def _place(self, at: Array) -> tuple[Array, Array]:
        """For values of the axis, the interval of each, and its distance from that interval's start."""
        x = self.axis.coordinate(at)
        interval = self.breaks[1:].searchsorted(x, "right")
        return interval, x - self.breaks.take(interval)

    def evaluate(self, coefficients: Array, dim: int, at: Array) -> Array:
        """The spline along `dim` of `coefficients`, at a flat array of the axis's values."""
        interval, distance = self._place(at)
        weights = _horner(self.pieces.take(interval, axis=2), distance)
        weights = weights.reshape(len(weights), -1, *[1] * (coefficients.ndim - 1 - dim))
        total = coefficients.take(interval, dim) * weights[0]
        for j in range(1, len(weights)):
            total += coefficients.take(interval + j, dim) * weights[j]
        return total

    def polynomials(self, coefficients: Array) -> Array:
        """From (..., nodes), the spline's polynomial on each interval: (..., intervals, powers), highest first."""
        windows = np.lib.stride_tricks.sliding_window_view(coefficients, len(self.pieces), axis=-1)
        return np.einsum("...ij,pji->...ip", windows, self.pieces, order="C")

    def evaluate_rows(self, polynomials: Array, at: Array) -> Array:
        """`polynomials` at values (n, m) of the axis. Each row of `at` serves an equal run of them."""
        interval, distance = self._place(at)
        *rows, intervals, powers = polynomials.shape
        starts = np.arange(0, polynomials.size // powers, intervals).reshape(len(at), -1, 1)
        chosen = polynomials.reshape(-1, powers).take(starts + interval[:, None], 0)
        return _horner(chosen.transpose(3, 0, 1, 2), distance[:, None]).reshape(*rows, -1)


def _horner(coefficients: Array, x: Array) -> Array:
    """The polynomial with `coefficients` along the first dimension, highest power first."""
    total = coefficients[0].copy()
    for power in range(1, len(coefficients)):
        total *= x
        total += coefficients[power]
    return total
