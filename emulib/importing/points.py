"""Reads a table of points, at which to simulate or to predict."""

from collections.abc import Collection, Sequence

import numpy as np

from emulib.arrays import Array
from emulib.data.converting import conversion
from emulib.data.outputs import Output, shared_axes
from emulib.data.space import ParameterSpace
from emulib.errors import DatasetError
from emulib.importing.cells import as_name, holds_words
from emulib.importing.identifiers import identifier_column
from emulib.importing.reading import read_table
from emulib.importing.sheet import Sheet
from emulib.storage.atomic import PathLike


def read_points(path: PathLike) -> dict[str, Array]:
    """The columns of a parameter table with a header, without its identifiers (`sample`).

    Parameters
    ----------
    path : path
        A table in any format that `import_runs` reads. Its header may state no units, since the
        plain numbers could not keep them.

    Returns
    -------
    dict of str to array, shape (rows,)
        Numbers, or the words of a choice.

    Examples
    --------
    >>> read_points("next.csv")
    {'h': array([0.7, 0.6]), 'wind': array(['on', 'off'], dtype='<U3')}
    """
    return _columns(read_table(path), ParameterSpace({}), ["sample"])


def points_for(
    space: ParameterSpace, outputs: Sequence[Output], path: PathLike
) -> dict[str, Array]:
    """A table's columns in the units of a model's `space`, with any identifiers as `sample`.

    Columns of the model's `outputs`, as in a table of test runs, are passed over.
    """
    table = read_table(path)
    table = table.named(table.labels, spelling=as_name)
    for name in shared_axes(outputs).keys() & table.columns.keys():
        raise DatasetError(f"{name} is an axis, and can't be a column; give it as {name}=A,B")
    results = [output.name + suffix for output in outputs for suffix in ("", "_error")]
    others = {n: c for n, c in table.columns.items() if n not in space and n not in results}
    ids = identifier_column(others, str(path), names_files=False, only_by_name=True)
    labels = {"sample": np.array(table.columns[ids])} if ids else {}
    return labels | _columns(table, space, [ids, *results])


def _columns(
    table: Sheet, space: ParameterSpace, skipped: Collection[str | None]
) -> dict[str, Array]:
    columns = {}
    for name in (name for name in table.columns if name and name not in skipped):
        units = table.units.get(name)
        if units and name not in space.units:
            raise DatasetError(
                f"{table.source} has {name} in {units}; give plain numbers in the parameter's own "
                "units, under its bare name"
            )
        if space.options(name) or holds_words(table.columns[name]):
            columns[name] = np.array(table.columns[name])
        else:
            scale = conversion(name, units, space.units[name]) if units else 1
            columns[name] = scale * table.column(name, range(len(table.lines)))
    if not columns:
        raise DatasetError(f"{table.source} has no column of parameters")
    return columns
