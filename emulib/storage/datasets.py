"""Takes a dataset, in memory or by its path, as a checked `Table`."""

import os
from typing import TYPE_CHECKING, TypeAlias, Union

from emulib.data.joining import join_tables
from emulib.data.table import Table
from emulib.errors import DatasetError, EmulibError
from emulib.storage.atomic import PathLike
from emulib.storage.dataset_file import open_dataset

if TYPE_CHECKING:
    import xarray as xr


from emulib.data.datasets import table_of

Data: TypeAlias = Union["xr.Dataset", Table, PathLike]
"""A dataset, or the path of one."""


def as_table(data: Data) -> Table:
    """The runs of a dataset, checked."""
    if isinstance(data, Table):
        return data
    import xarray as xr

    if isinstance(data, xr.DataArray):
        data = data.to_dataset()
    if not isinstance(data, xr.Dataset | str | os.PathLike):
        raise DatasetError(
            f"a dataset or its path is needed, not a {type(data).__name__}; emulib.concatenate "
            "joins several"
        )
    dataset = data if isinstance(data, xr.Dataset) else open_dataset(data)
    try:
        return table_of(dataset)
    except DatasetError:
        raise
    except (EmulibError, TypeError, ValueError) as error:
        raise DatasetError(f"the dataset can't be used: {error}") from error


def concatenate(*datasets: Data) -> "xr.Dataset":
    """One dataset with the runs of all. They need the same parameters, outputs and grids."""
    return join_tables([as_table(data) for data in datasets]).to_dataset()


def stack_fidelities(low: Data, high: Data) -> "xr.Dataset":
    """One dataset for `MultiFidelity`, in which `fidelity` is 0 for the cheap runs and 1 for the others."""
    return join_tables([as_table(low), as_table(high)], as_fidelities=True).to_dataset()
