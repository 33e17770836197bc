"""A dataset as plain arrays: the form in which emulators learn from it."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import attrs
import numpy as np

from emulib.data.grouping import group_rows
from emulib.data.outputs import Output, shared_axes
from emulib.data.ranges import Choice, Log, Range
from emulib.data.space import ParameterSpace
from emulib.errors import DatasetError, listed
from emulib.numerics.arrays import Array

if TYPE_CHECKING:
    import xarray as xr


@attrs.frozen(eq=False)
class Table:
    """Runs, a row for each.

    `points` is (n, len(space)), and `values[name]` is (n, *output.shape), with NaN where nothing
    was computed. `labels` holds what else is known of each run (`sample`, `group`, `fidelity`,
    `failure`), and `notes` the dataset's attributes. `assumptions` are for the model card.
    """

    space: ParameterSpace
    points: Array
    outputs: tuple[Output, ...] = ()
    values: dict[str, Array] = attrs.field(factory=dict)
    labels: dict[str, Array] = attrs.field(factory=dict)
    notes: dict[str, Any] = attrs.field(factory=dict)
    assumptions: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.points)

    @property
    def ids(self) -> Array:
        """What messages call each run: its `sample` label, or else its position in the dataset."""
        return self.labels.get("sample", np.arange(len(self)))

    def name_runs(self, rows: Array, most: int = 10) -> str:
        return listed(self.ids[rows], most)

    def take(self, rows: Array) -> Self:
        """Some of the runs, in the whole table's space."""
        return attrs.evolve(
            self,
            points=self.points[rows],
            values={name: values[rows] for name, values in self.values.items()},
            labels={
                name: labels[rows] for name, labels in (self.labels | {"sample": self.ids}).items()
            },
        )

    def with_outputs(
        self, outputs: Sequence[Output], values: dict[str, Array] | None = None
    ) -> Self:
        source = self.values if values is None else values
        return attrs.evolve(
            self, outputs=tuple(outputs), values={o.name: source[o.name] for o in outputs}
        )

    def keep_nodes(self, name: str, nodes: Array) -> Self:
        """The table with only these nodes (indices, in their new order) of one axis."""
        outputs, values = list(self.outputs), dict(self.values)
        for i, output in enumerate(outputs):
            if name in output.dims:
                axes = [
                    attrs.evolve(a, values=a.values[nodes]) if a.name == name else a
                    for a in output.axes
                ]
                outputs[i] = attrs.evolve(output, axes=axes)
                values[output.name] = values[output.name].take(
                    nodes, axis=1 + output.dims.index(name)
                )
        return self.with_outputs(outputs, values)

    def trimmed(self) -> Self:
        """The table with ascending axes, and without the nodes that no run has."""
        table = self
        for name, axis in shared_axes(self.outputs).items():
            used = np.zeros(len(axis), bool)
            for output in (output for output in table.outputs if name in output.dims):
                others = tuple(i for i, dim in enumerate(("sample", *output.dims)) if dim != name)
                used |= ~np.isnan(table.values[output.name]).all(axis=others)
            order = np.argsort(axis.values)
            if not np.array_equal(nodes := order[used[order]], np.arange(len(axis))):
                table = table.keep_nodes(name, nodes)
        return table

    def failed(self) -> Array:
        """Whether each run lacks every value of some output."""
        failed = np.zeros(len(self), bool)
        for values in self.values.values():
            failed |= np.isnan(values).all(axis=tuple(range(1, values.ndim)))
        return failed

    def highest_fidelity(self) -> Array:
        """Whether each run is of the kind that a model should reproduce."""
        fidelity = self.labels.get("fidelity", np.zeros(len(self)))
        return np.asarray(fidelity == fidelity.max())

    def groups(self) -> Array:
        """A number for each run, shared by those that no split may separate: one `group`, or one point.

        A parameter that some output ignores does not make another point.
        """
        kept = ~np.isin(
            self.space.names, [name for output in self.outputs for name in output.ignores]
        )
        return group_rows(
            self.points[:, kept] if kept.any() else self.points, self.labels.get("group")
        )

    def to_dataset(self) -> "xr.Dataset":
        """The table in the layout of docs/formats.md."""
        import xarray as xr

        coords: dict[str, Any] = {
            name: ("sample", column, _attributes(self.space.ranges[name]))
            for name, column in self.space.stated(self.points).items()
        }
        coords |= self.space.fixed | {
            name: ("sample", labels) for name, labels in self.labels.items()
        }
        axes = shared_axes(self.outputs)
        if clash := [
            n for n in (*axes, *self.values) if n in self.space or (n in axes and n in self.values)
        ]:
            raise DatasetError(
                f"{clash[0]} names more than one of: a parameter, an axis, an output"
            )
        for name, axis in axes.items():
            about = {"units": axis.units, "log": int(axis.log), "shift": axis.shift}
            coords[name] = (name, np.array(axis.values), {key: v for key, v in about.items() if v})
        variables = {}
        for output in self.outputs:
            about = {"log": int(output.log), "ignores": " ".join(output.ignores)}
            about = {"units": output.units or "1"} | {key: v for key, v in about.items() if v}
            variables[output.name] = (("sample", *output.dims), self.values[output.name], about)
        notes = dict(self.notes)
        if self.space.constraints:
            notes["constraints"] = json.dumps([attrs.asdict(c) for c in self.space.constraints])
        return xr.Dataset(variables, coords, notes)


def _attributes(allowed: Range) -> dict[str, Any]:
    """How a dataset's coordinate states a parameter's range."""
    if isinstance(allowed, Choice):
        return {"choices": json.dumps(allowed.options)}
    return {"range": list(allowed)} | ({"scale": "log"} if isinstance(allowed, Log) else {})


def check_values(table: Table) -> None:
    """Refuse infinities, and values of a logarithmic output that are not positive."""
    for output in table.outputs:
        values = table.values[output.name]
        wrong = np.isinf(values) | (values <= 0) if output.log else np.isinf(values)
        if wrong.any():
            run, *cell = np.unravel_index(np.argmax(wrong), wrong.shape)
            place = "".join(
                f", {a.name}={a.values[i]:.6g}" for a, i in zip(output.axes, cell, strict=True)
            )
            value = values[(run, *cell)]
            kind = "infinite" if np.isinf(value) else "negative" if value < 0 else "zero"
            raise DatasetError(
                f"{output.name} is {kind} ({value:.6g}) in run {table.ids[run]}{place}, and must "
                f"be {'positive' if output.log else 'finite'}; cut that range, or drop the run"
            )
