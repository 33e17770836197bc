"""Splits of a dataset. Unless told to, they never separate the rows of one point or `group`."""

from typing import TYPE_CHECKING

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.data.table import Table
from emulib.errors import SettingError
from emulib.storage.datasets import Data, as_table

if TYPE_CHECKING:
    import xarray as xr


def testable_groups(table: Table) -> tuple[Array, Array]:
    """The group of each row, and the groups that have a run of the highest fidelity."""
    groups = table.groups()
    return groups, np.unique(groups[table.highest_fidelity()])


def fold_masks(table: Table, folds: int, seed: int = 0) -> list[Array]:
    """For each fold, the rows to leave out. A group leaves every fidelity at once."""
    groups, testable = testable_groups(table)
    if not 2 <= folds <= len(testable):
        raise SettingError(
            f"folds={folds} must lie between 2 and {len(testable)}, the number of distinct runs"
        )
    order = np.random.default_rng(seed).permutation(testable)
    return [np.isin(groups, order[fold::folds]) for fold in range(folds)]


def split(
    data: Data, test: float = 0.2, seed: int = 0, *, by: str = "run"
) -> tuple["xr.Dataset", "xr.Dataset"]:
    """A training set and a test set. Both keep the whole space.

    Parameters
    ----------
    data : dataset or path
    test : float
        The test set's share.
    seed : int
        With one seed, a larger test set contains a smaller one.
    by : {"run", "cell"}
        "cell" deals out single values, as Mohammed and Verma (2015, section 4) did, and leaves NaN
        in the other set. Every run is then in both sets, so the test says nothing about new runs.

    Examples
    --------
    >>> training, test = emulib.split("datasets/er100.nc", 0.25)
    """
    training, held = split_table(as_table(data), test, seed, by)
    return training.to_dataset(), held.to_dataset()


def split_table(table: Table, test: float, seed: int = 0, by: str = "run") -> tuple[Table, Table]:
    """`split`, for a table."""
    if by not in ("run", "cell"):
        raise SettingError(f"by={by!r} must be 'run' or 'cell'")
    if not 0 < test < 1:
        raise SettingError(f"test={test} would leave one set empty; it is a share, between 0 and 1")
    rng = np.random.default_rng(seed)
    if by == "cell":
        return _split_cells(table, test, rng)
    groups, testable = testable_groups(table)
    count = round(test * len(testable))
    if not 0 < count < len(testable):
        raise SettingError(
            f"test={test} of {len(testable)} distinct runs would leave one set empty"
        )
    held = np.isin(groups, rng.permutation(testable)[:count])
    return table.take(~held), table.take(held)


def _split_cells(table: Table, test: float, rng: np.random.Generator) -> tuple[Table, Table]:
    training, tested = {}, {}
    for output in table.outputs:
        if not output.axes:
            raise SettingError(
                f"{output.name} has one value for each run, so it can't be split by cell; drop it"
            )
        values = table.values[output.name]
        cells = rng.permutation(np.flatnonzero(~np.isnan(values)))
        count = round(test * len(cells))
        if not 0 < count < len(cells):
            raise SettingError(
                f"test={test} of the {len(cells)} values of {output.name} would leave one set empty"
            )
        held = np.zeros(values.shape, bool)
        held.flat[cells[:count]] = True
        training[output.name] = np.where(held, np.nan, values)
        tested[output.name] = np.where(held, values, np.nan)
    first = attrs.evolve(table, values=training)
    second = attrs.evolve(table, values=tested)
    return first.take(~first.failed()), second.take(~second.failed())
