"""The base of the built-in emulators, whose prediction is one formula for any kind of array."""

from abc import abstractmethod

import attrs

from emulib.arrays import Array, ArrayFunction
from emulib.data.outputs import Output
from emulib.emulator import Axes, Emulator
from emulib.jit.blocks import in_blocks, width_of


@attrs.define(eq=False)
class FormulaEmulator(Emulator):
    """A subclass writes `learn` and `formula`, and gets exact gradients, JAX and the kernels."""

    @abstractmethod
    def formula(self, output: Output, points: Array, axes: Axes) -> Array:
        """What `_target_at` gives, as a pure function that is written with `xp`."""

    @property
    def is_formula(self) -> bool:
        """Whether `formula` says it all, and no subclass has changed `function`."""
        return type(self).function is FormulaEmulator.function

    def function(self, output: Output, axes: Axes) -> ArrayFunction:
        def values(points: Array) -> Array:
            return output.from_target(self.formula(output, points, axes))

        width = width_of([len(axes[name]) for name in output.dims], output.shape)
        return lambda points: in_blocks(values, width, points)

    def _target_at(self, output: Output, points: Array, axes: Axes) -> Array:
        if self.is_formula:
            return self.formula(output, points, axes)
        return super()._target_at(output, points, axes)
