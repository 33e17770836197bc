"""Which runs of a dataset failed, and where."""

from typing import Self

import attrs
import numpy as np

from emulib.data.space import ParameterSpace
from emulib.data.table import Table
from emulib.errors import DatasetError
from emulib.numerics.arrays import Array


@attrs.frozen(eq=False)
class Runs:
    """Points of `space` (n, len(space)), whether each failed, and the number of the run that each row belongs to."""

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
        same = np.unique(tries, axis=0, return_inverse=True)[1].ravel()
        kept = ~(failed & np.isin(same, same[~failed]))
        return cls(table.space, table.points[kept], failed[kept], table.groups()[kept])

    def count(self, rows: Array | slice = slice(None)) -> int:
        """How many runs have one of these rows."""
        return len(np.unique(self.groups[rows]))
