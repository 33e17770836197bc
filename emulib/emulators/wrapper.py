"""An emulator that leaves its predictions to another."""

from abc import abstractmethod
from collections.abc import Callable

import attrs

from emulib.data.outputs import Output
from emulib.emulator import Axes, Emulator
from emulib.numerics.arrays import Array, ArrayFunction, RowFunction


@attrs.define(eq=False)
class Wrapper(Emulator):
    """A subclass writes `learn`, and names the fitted emulator that answers."""

    @property
    @abstractmethod
    def inner(self) -> Emulator: ...

    def function(self, output: Output, axes: Axes) -> ArrayFunction:
        return self.inner.function(output, axes)

    def point_function(self, output: Output, axes: Axes) -> RowFunction:
        return self.inner.point_function(output, axes)

    def moving_function(self, output: Output, axes: Axes) -> Callable[[Array, Array], Array]:
        return self.inner.moving_function(output, axes)

    def slope_function(self, output: Output, axes: Axes) -> Callable[[Array, Array], Array]:
        return self.inner.slope_function(output, axes)

    def spread(self, output: Output, points: Array) -> Array | None:
        return self.inner.spread(output, points)
