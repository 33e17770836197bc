"""The base of the built-in emulators, whose prediction is one formula for any kind of array."""

from abc import abstractmethod
from collections.abc import Collection
from typing import Any, Self

import attrs

from emulib.arrays import Array, ArrayFunction
from emulib.data.outputs import Output
from emulib.emulator import Axes, Emulator
from emulib.jit.blocks import in_blocks, width_of
from emulib.parts.part import state_of


@attrs.define(eq=False)
class FormulaEmulator(Emulator):
    """A subclass writes `formula` in place of `function`.

    It gives an output with `log` as its logarithm, so that a composite adds its parts' results
    with no round trip through exp. A user's subclass may still override `function`.
    """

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

    def _stripped(self, names: Collection[str]) -> Self:
        """Strips its parts too, and drops the other outputs' entries from its dicts."""
        kept, others = super()._stripped(names), {own.name for own in self.outputs} - set(names)

        def strip(value: Any) -> Any:
            if type(value) is dict:
                return {key: strip(each) for key, each in value.items() if key not in others}
            # A part with error bars may predict with them, as the models of a `Consensus` do.
            if isinstance(value, Emulator) and value.space is not None and not value.error_bars:
                return value._stripped({own.name for own in value.outputs} - others)
            return list(map(strip, value)) if type(value) is list else value

        if self.is_formula:  # another `function` may work one output out from others
            for field, value in state_of(kept).items():
                setattr(kept, field, strip(value))
        return kept
