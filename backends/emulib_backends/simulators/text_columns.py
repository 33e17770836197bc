"""Reads a program's results from a plain table of numbers."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path

import attrs
import numpy as np

from emulib import Output, SettingError, SimulationError
from emulib.arrays import Array
from emulib.data.outputs import as_names, shared_axes

STDOUT = "stdout.txt"
"""The file, in a run's folder, that holds what the program printed."""


@attrs.frozen
class TextColumns:
    """A table with a row for each node of the outputs' axes, the last axis changing fastest.

    Parameters
    ----------
    columns : sequence of str
        For each column: an output, `NAME_error` for an output's noise, an axis, or "-" to pass
        over it. An axis's column must match its nodes to 1 part in 10,000.
    file : str
        The table, in the run's folder. By default, what the program printed.
    delimiter : str, optional
        By default, any white space.
    skip : int
        Lines of header. Text after `#` is ignored too.
    """

    columns: tuple[str, ...] = attrs.field(converter=as_names)
    file: str = STDOUT
    delimiter: str | None = None
    skip: int = 0

    def check(self, outputs: Sequence[Output]) -> None:
        """Refuse outputs that one table with these columns can't hold."""
        if Path(self.file).is_absolute() or ".." in Path(self.file).parts:
            raise SettingError(
                f"{self.file} is outside the run's own folder, where runs would share it; name "
                "one inside"
            )
        if len({output.dims for output in outputs}) > 1:
            raise SettingError(
                "outputs read from one table need the same axes; otherwise, write a function"
            )
        names = [output.name for output in outputs]
        known = [*names, *outputs[0].dims, *(f"{name}_error" for name in names)]
        for name in self.columns:
            if name != "-" and (name not in known or self.columns.count(name) > 1):
                raise SettingError(
                    f"columns can't have {name!r}: each is '-', or once one of {', '.join(known)}"
                )
        for name in names:
            if name not in self.columns:
                raise SettingError(f"no column is named for the output {name}")

    def read(self, folder: Path, outputs: Sequence[Output]) -> dict[str, Array]:
        """The outputs, and any noise, from the table in a run's folder."""
        shape = outputs[0].shape
        rows = math.prod(shape)
        try:
            with warnings.catch_warnings(action="ignore"):  # an empty file is refused below
                table = np.loadtxt(
                    folder / self.file,
                    delimiter=self.delimiter,
                    skiprows=self.skip,
                    ndmin=2,
                    max_rows=2 * rows,
                )
        except FileNotFoundError:
            raise SimulationError(f"the program wrote no file {self.file}") from None
        except ValueError as error:
            raise SimulationError(f"{self.file} is not a table of numbers: {error}") from None
        if table.shape != (rows, len(self.columns)):
            count = f"{len(table)} or more" if len(table) == 2 * rows else len(table)
            raise SimulationError(
                f"{self.file} has {count} rows of {table.shape[1]} numbers, and should have "
                f"{rows} rows of {len(self.columns)}"
            )
        columns = dict(zip(self.columns, table.T, strict=True))
        axes = shared_axes(outputs)
        grids = np.meshgrid(*(axis.values for axis in axes.values()), indexing="ij")
        for name, nodes in zip(axes, grids, strict=True):
            if name in columns:
                self._check_nodes(name, columns.pop(name), nodes.ravel())
        return {name: column.reshape(shape) for name, column in columns.items() if name != "-"}

    def _check_nodes(self, name: str, found: Array, nodes: Array) -> None:
        """Five printed digits are enough."""
        wrong = ~np.isclose(found, nodes, rtol=1e-4, atol=1e-12 * np.abs(nodes).max())
        if wrong.any():
            row = int(np.argmax(wrong))
            raise SimulationError(
                f"row {row + 1} of {self.file} has {name}={found[row]:.6g}, and the grid has "
                f"{nodes[row]:.6g}"
            )
