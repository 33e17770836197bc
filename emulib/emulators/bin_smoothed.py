"""Smoothing by bins along an axis (Mohammed and Verma 2015, section 7)."""

import copy
import math

import attrs
import numpy as np

from emulib.data.outputs import Output, shared_axes
from emulib.data.table import Table
from emulib.emulator import Axes, Emulator
from emulib.errors import SettingError
from emulib.numerics.arrays import Array, ArrayFunction
from emulib.numerics.blocks import in_blocks
from emulib.parts.settings import of_kind, whole_number

_MOST = 2000


def _not_huge(_: object, field: attrs.Attribute, count: int) -> None:
    if count > _MOST:
        raise SettingError(f"{field.name}={count} is above the limit, {_MOST}")


@attrs.define(eq=False)
class BinSmoothed(Emulator):
    """Interpolates between the means of another emulator over `bins` equal bins of an axis.

    It averages out the steps of a tree model. It also erases real features narrower than a bin: in
    a power spectrum, the baryon wiggles. Bins and means are logarithmic where the axis and the
    output are.

    A mean is over `points_in_a_bin` even points. Those can beat against a tree model's steps, which
    leaves up to a third of its noise; more points remove that, and take longer in proportion.

    Given a fitted emulator, it works at once, but has no measured error until it is fitted itself.
    """

    name = "bin_smoothed"
    emulator: Emulator = attrs.field(validator=of_kind("emulator"))
    axis: str
    bins: int = attrs.field(default=20, validator=[whole_number(1), _not_huge])
    points_in_a_bin: int = attrs.field(default=12, validator=[whole_number(1), _not_huge])

    def __attrs_post_init__(self) -> None:
        if self.emulator.space is not None:
            self.emulator = copy.copy(
                self.emulator
            )  # so that fitting the original again changes nothing here
            self.adopt(self.emulator)
            self._check_axis()
            if self.card is not None:
                self.card = attrs.evolve(self.card, emulator=repr(self), checks=())

    def _check_axis(self) -> None:
        if self.axis not in shared_axes(self.outputs):
            raise SettingError(
                f"axis={self.axis!r} is not among the axes, {list(shared_axes(self.outputs))}"
            )

    def prepare(self, table: Table) -> Table:
        return self.emulator.prepare(table)

    def learn(self, table: Table) -> None:
        self._check_axis()
        self.emulator = self.emulator.fitted_copy(table)
        self.outputs = self.emulator.outputs

    def function(self, output: Output, axes: Axes) -> ArrayFunction:
        from scipy.interpolate import make_interp_spline

        if (
            self.axis not in output.dims
            or len(axis := output.axes[output.dims.index(self.axis)]) == 1
        ):
            return self.emulator.function(output, axes)
        dim, count = 1 + output.dims.index(self.axis), self.bins * self.points_in_a_bin
        first, last = axis.coordinate(axis.values[[0, -1]])
        fine = first + (last - first) * (np.arange(count) + 0.5) / count
        inner = self.emulator.function(output, {**axes, self.axis: axis.from_coordinate(fine)})
        mixing = np.ones((len(axes[self.axis]), 1))
        if self.bins > 1:
            # Natural ends, because the outer half bins are extrapolated and would amplify noise.
            centres = fine.reshape(self.bins, -1).mean(axis=1)
            spline = make_interp_spline(centres, np.eye(self.bins), bc_type="natural")
            mixing = spline(axis.coordinate(axes[self.axis]))

        def evaluate(points: Array) -> Array:
            values = np.moveaxis(output.target(inner(points)), dim, -1)
            means = values.reshape(*values.shape[:-1], self.bins, -1).mean(axis=-1)
            return output.from_target(np.moveaxis(means @ mixing.T, -1, dim))

        shape = tuple(len(axes[name]) for name in output.dims)
        return in_blocks(evaluate, shape, count * math.prod(shape) // shape[dim - 1])

    def spread(self, output: Output, points: Array) -> Array | None:
        return self.emulator.spread(output, points)
