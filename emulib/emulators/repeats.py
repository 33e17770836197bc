"""Finds runs that are listed more than once. A learner would take them for proof of no noise."""

import numpy as np

from emulib.data.grouping import group_rows
from emulib.data.table import Table

_ROUNDING = 5e-4
"""A copy may have been written with four digits."""


def without_copies(table: Table) -> Table:
    """The table less each run that repeats an earlier one, in its point and in all its values.

    Repeats that differ stay, and show the learner their noise.
    """
    groups = group_rows(table.points, None)
    copies = np.zeros(len(table), bool)
    for group in np.flatnonzero(np.bincount(groups) > 1):
        rows = np.flatnonzero(groups == group)
        values = np.hstack([each[rows].reshape(len(rows), -1) for each in table.values.values()])
        for place in range(1, len(rows)):
            # Noise can be as small as rounding. But a rounded copy has a rounded point too.
            moved = (table.points[rows[:place]] != table.points[rows[place]]).any(axis=1)
            tolerance = np.where(moved, _ROUNDING, np.finfo(np.float32).eps)[:, None]
            alike = np.isclose(values[:place], values[place], tolerance, 0, equal_nan=True)
            copies[rows[place]] = alike.all(axis=1).any()
    return table.take(~copies) if copies.any() else table
