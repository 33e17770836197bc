"""An emulator that learns from only some of the nodes of an axis."""

import attrs
import numpy as np

from emulib.data.outputs import shared_axes
from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.emulators.wrapper import Wrapper
from emulib.parts.settings import of_kind, whole_number


@attrs.define(eq=False)
class Thinned(Wrapper):
    """Gives `emulator` at most `nodes` nodes of an axis, evenly spread, with both ends.

    A learner that takes the axis as an input then has fewer rows. The model is still tested at
    every node.
    """

    name = "thinned"
    emulator: Emulator = attrs.field(validator=of_kind("emulator"))
    axis: str
    nodes: int = attrs.field(validator=whole_number(2))

    @property
    def inner(self) -> Emulator:
        return self.emulator

    def prepare(self, table: Table) -> Table:
        return self.emulator.prepare(table)

    def learn(self, table: Table) -> None:
        axis = shared_axes(table.outputs)[self.axis]
        places = axis.coordinate(axis.values)
        # Each new node is the one farthest from those that are kept so far.
        kept = sorted({0, len(axis) - 1})
        while len(kept) < min(self.nodes, len(axis)):
            kept.append(int(np.abs(places[:, None] - places[kept]).min(axis=1).argmax()))
        self.emulator = self.emulator.fitted_copy(table.keep_nodes(self.axis, np.sort(kept)))
