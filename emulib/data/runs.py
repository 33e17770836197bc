"""Which runs of a dataset failed, and where."""

from typing import Self

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.data.space import ParameterSpace
from emulib.data.table import Table
from emulib.errors import DatasetError


@attrs.frozen(eq=False)
class Runs:
    """Rows of a dataset: `points` (n, len(space)), whether each `failed`, and its run's number."""

    space: ParameterSpace
    points: Array
    failed: Array
    groups: Array

    @classmethod
    def of(cls, table: Table) -> Self:
        """A failed run that was tried again with success counts as a success."""
        if not table.outputs:
            raise DatasetError("the dataset has no outputs, so nothing tells which runs failed")
        failed = table.failed()
        tries = np.column_stack([table.points, table.highest_fidelity()])
        _, job = np.unique(tries, axis=0, return_inverse=True)
        succeeded_once = np.isin(job, job[~failed]).ravel()
        kept = ~(failed & succeeded_once)
        return cls(table.space, table.points[kept], failed[kept], table.groups()[kept])

    def count(self, rows: Array | slice = slice(None)) -> int:
        """How many runs have one of these rows."""
        return len(np.unique(self.groups[rows]))
