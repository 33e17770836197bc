"""An emulator that leaves its predictions to another."""

from abc import abstractmethod
from collections.abc import Collection
from typing import Self

import attrs

from emulib.arrays import Array
from emulib.calls import subclasses
from emulib.data.outputs import Output
from emulib.emulator import Axes, Emulator
from emulib.emulators.formula_emulator import FormulaEmulator
from emulib.jit import formulas
from emulib.parts.part import state_of


@attrs.define(eq=False)
class Wrapper(FormulaEmulator):
    """A subclass writes `learn`, and names the fitted emulator that answers."""

    @property
    @abstractmethod
    def inner(self) -> Emulator:
        """The emulator that answers. Its outputs may have other nodes than this one's."""

    def _stripped(self, names: Collection[str]) -> Self:
        kept = super()._stripped(names)
        for field, value in state_of(self).items():
            if value is self.inner:
                setattr(kept, field, value._stripped(names))
        return kept

    def formula(self, output: Output, points: Array, axes: Axes) -> Array:
        return self.inner._target_at(self.inner.output(output.name), points, axes)

    @formulas.formula
    def spread(self, output: Output, points: Array) -> Array | None:
        return subclasses.spread(self.inner, self.inner.output(output.name), points)
