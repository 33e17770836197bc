"""The mean of two emulators."""

import attrs

from emulib.calls import subclasses
from emulib.data.outputs import Output
from emulib.data.table import Table
from emulib.emulator import Axes, Emulator
from emulib.emulators.formula_emulator import FormulaEmulator
from emulib.numerics import foreign
from emulib.numerics.arrays import Array
from emulib.parts.settings import of_kind


@attrs.define(eq=False)
class Averaged(FormulaEmulator):
    """Averages two emulators' targets. From very few runs, their errors are partly independent.

    `share` is the weight of the second.
    """

    name = "averaged"
    first: Emulator = attrs.field(validator=of_kind("emulator"))
    second: Emulator = attrs.field(validator=of_kind("emulator"))
    share: float = 0.5

    def prepare(self, table: Table) -> Table:
        return self.second.prepare(self.first.prepare(table))

    def learn(self, table: Table) -> None:
        self.first, self.second = self.first.fitted_copy(table), self.second.fitted_copy(table)

    def formula(self, output: Output, points: Array, axes: Axes) -> Array:
        both = (self.first, self.second)
        first, second = (each.target_at(each.output(output.name), points, axes) for each in both)
        return first + self.share * (second - first)

    @foreign.formula
    def spread(self, output: Output, points: Array) -> Array | None:
        both = (self.first, self.second)
        spreads = [subclasses.spread(each, each.output(output.name), points) for each in both]
        known = [spread for spread in spreads if spread is not None]
        return sum(known[1:], known[0]) if known else None
