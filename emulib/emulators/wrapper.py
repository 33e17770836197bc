"""An emulator that leaves its predictions to another."""

from abc import abstractmethod

import attrs

from emulib.calls import subclasses
from emulib.data.outputs import Output
from emulib.emulator import Axes, Emulator
from emulib.emulators.formula_emulator import FormulaEmulator
from emulib.numerics import foreign
from emulib.numerics.arrays import Array


@attrs.define(eq=False)
class Wrapper(FormulaEmulator):
    """A subclass writes `learn`, and names the fitted emulator that answers."""

    @property
    @abstractmethod
    def inner(self) -> Emulator:
        """The emulator that answers. Its outputs may have other nodes than this one's."""

    def formula(self, output: Output, points: Array, axes: Axes) -> Array:
        return self.inner.target_at(self.inner.output(output.name), points, axes)

    @foreign.formula
    def spread(self, output: Output, points: Array) -> Array | None:
        return subclasses.spread(self.inner, self.inner.output(output.name), points)
