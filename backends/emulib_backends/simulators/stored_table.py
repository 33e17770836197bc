"""Runs that were computed before, as a simulator."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from emulib import DomainError, Output, ParameterSpace, Simulator, Table
from emulib.data.outputs import as_grids, regridded
from emulib.numerics.arrays import Array

_WHERE = "the range of the stored table"


def _table(data: Any) -> Table:
    from emulib.storage.datasets import as_table

    return as_table(data).trimmed()


@attrs.frozen
class StoredTable(Simulator):
    """Looks a point up in `table`, a dataset or its path. A point that is not there is an error.

    `grid` replaces the nodes of some axes, by linear interpolation (of logarithms, where the table
    has `log`).
    """

    name = "table"
    table: Table = attrs.field(converter=_table, metadata={"path": True})
    grid: dict[str, Array] = attrs.field(factory=dict, converter=as_grids, eq=False)

    def __attrs_post_init__(self) -> None:
        regridded(self.table.outputs, self.grid, _WHERE)

    @property
    def space(self) -> ParameterSpace:
        return self.table.space

    @property
    def outputs(self) -> Sequence[Output]:
        return regridded(self.table.outputs, self.grid, _WHERE)

    def run(self, **parameters: float) -> Mapping[str, Any]:
        from scipy.interpolate import make_interp_spline

        point, _ = self.space.stack(parameters, "the stored table", _WHERE)
        distance = np.abs(self.space.to_unit(self.table.points) - self.space.to_unit(point)).max(
            axis=1
        )
        if distance[row := distance.argmin()] > 1e-6:
            raise DomainError(
                f"the stored table has no run at {parameters}; take the points from it with Given"
            )
        results = {}
        for output in self.table.outputs:
            values = self.table.values[output.name][row]
            for dim, axis in enumerate(output.axes):
                if axis.name in self.grid and len(axis) > 1:
                    nodes, target = axis.coordinate(axis.values), output.target(values)
                    line = make_interp_spline(nodes, target, 1, axis=dim, check_finite=False)
                    values = output.from_target(line(axis.coordinate(self.grid[axis.name])))
            results[output.name] = values
        return results

    def provenance(self) -> dict[str, str]:
        return {"source": "a stored table"} | {
            key: str(text)
            for key, text in self.table.notes.items()
            if key in ("source", "citations")
        }
