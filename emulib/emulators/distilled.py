"""A quick emulator that learns from a slow, accurate one (Hinton, Vinyals and Dean 2015)."""

from collections.abc import Iterator

import attrs
import numpy as np

from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.emulators.wrapper import Wrapper
from emulib.learner import Learner
from emulib.parts.lookup import lookup
from emulib.parts.settings import of_kind, whole_number

_SHARE_ON_EDGES = 0.25


@attrs.define(eq=False)
class Distilled(Wrapper):
    """Fits `teacher` to the runs, and `student` to the runs and to the teacher's answers at `samples` more points.

    Only the student is kept. It gets the accuracy of a teacher with costly features, without paying
    for them.
    """

    name = "distilled"
    teacher: Emulator = attrs.field(validator=of_kind("emulator"))
    student: Emulator = attrs.field(validator=of_kind("emulator"))
    samples: int = attrs.field(default=12_000, validator=whole_number(4))

    def prepare(self, table: Table) -> Table:
        return self.teacher.prepare(table)

    def learners(self) -> Iterator[Learner]:
        return self.student.learners()

    def learn(self, table: Table) -> None:
        self.single_fidelity(table)
        teacher, on_edges = self.teacher.fitted_copy(table), round(_SHARE_ON_EDGES * self.samples)
        inside, edges = lookup("sampler", "sobol")(seed=1), lookup("sampler", "edges")(seed=2)
        points = np.vstack(
            [inside.points(self.space, self.samples - on_edges), edges.points(self.space, on_edges)]
        )
        values = {
            out.name: np.concatenate(
                [table.values[out.name], teacher.function(out, out.grid)(points)]
            )
            for out in table.outputs
        }
        self.student = self.student.fitted_copy(
            Table(self.space, np.vstack([table.points, points]), table.outputs, values)
        )

    @property
    def inner(self) -> Emulator:
        return self.student
