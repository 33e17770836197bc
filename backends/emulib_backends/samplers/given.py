"""Points that the user chose."""

import os
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from emulib import ParameterSpace, Sampler, SettingError
from emulib.numerics.arrays import Array, numbers


def _columns(table: Any) -> dict[str, Array]:
    if isinstance(table, str | os.PathLike):
        if Path(table).suffix == ".nc":
            from emulib.storage.dataset_file import open_dataset

            table = open_dataset(table)
        else:
            from emulib.importing import read_points

            table = read_points(table)
    if hasattr(table, "coords"):
        table = {name: c.values for name, c in table.coords.items() if c.dims == ("sample",)}
        table = {name: values for name, values in table.items() if values.dtype.kind in "fiu"}
    columns = {str(name): np.array(numbers(str(name), table[name]), ndmin=1) for name in table}
    if len({column.shape for column in columns.values()}) != 1:
        raise SettingError("the given points need columns of numbers, all of one length")
    return columns


@attrs.frozen
class Given(Sampler):
    """Returns the rows of `table`, in order.

    `table` is a mapping of names to columns, a dataset, or the path of a netCDF or text table. A
    row outside the space is an error, never dropped.
    """

    name = "given"
    table: dict[str, Array] = attrs.field(converter=_columns, eq=False, metadata={"path": True})

    def __len__(self) -> int:
        return len(next(iter(self.table.values())))

    def draw(self, space: ParameterSpace, n: int, rng: np.random.Generator) -> Array:
        if n > len(self):
            raise SettingError(f"{n} samples were asked for, and only {len(self)} points are given")
        labels = ("sample", "group", "fidelity")
        rows = {name: column[:n] for name, column in self.table.items() if name not in labels}
        return space.stack(rows, "the space", "the range that the given points must lie in")[0]
