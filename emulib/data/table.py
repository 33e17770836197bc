"""A dataset as plain arrays: the form in which emulators learn from it."""

import json
from collections.abc import Callable, Sequence
from operator import methodcaller
from typing import TYPE_CHECKING, Any, Self

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.data.grouping import group_rows
from emulib.data.outputs import Output, shared_axes
from emulib.data.ranges import Choice, Log, Range
from emulib.data.space import ParameterSpace
from emulib.errors import DatasetError, listed

if TYPE_CHECKING:
    import xarray as xr


@attrs.frozen(eq=False)
class Table:
    """Runs as plain arrays, a row for each.

    Parameters
    ----------
    space : ParameterSpace
        The parameters, with their ranges and fixed values.
    points : array, shape (n, len(space))
        The parameters of each run. A choice is the position of its option.
    outputs : tuple of Output
        What the runs computed.
    values : dict of str to array, shape (n, *output.shape)
        By the output's name, with NaN where nothing was computed.
    labels : dict of str to array, shape (n,)
        What else is known of each run: `sample`, `group`, `fidelity` and `failure`.
    notes : dict
        The dataset's attributes.
    assumptions : tuple of str
        Lines for the model card.
    noise : dict of str to array, shape (n, *output.shape)
        The known noise of some outputs: one sigma, in the output's units. It means nothing, and
        may be NaN, where the value is NaN.
    units : dict of str to str
        The units of those parameters that state them.

    Examples
    --------
    >>> points = np.array([[1.0], [2.0]])
    >>> table = Table(ParameterSpace({"a": (1, 2)}), points, (Output("y"),), {"y": points[:, 0]})
    >>> dataset = table.to_dataset()
    """

    space: ParameterSpace
    points: Array
    outputs: tuple[Output, ...] = ()
    values: dict[str, Array] = attrs.field(factory=dict)
    labels: dict[str, Array] = attrs.field(factory=dict)
    notes: dict[str, Any] = attrs.field(factory=dict)
    assumptions: tuple[str, ...] = ()
    noise: dict[str, Array] = attrs.field(factory=dict)
    units: dict[str, str] = attrs.field(factory=dict)

    def __len__(self) -> int:
        return len(self.points)

    @property
    def ids(self) -> Array:
        """What messages call each run: its `sample` label, or else its position in the dataset."""
        return self.labels.get("sample", np.arange(len(self)))

    def name_runs(self, rows: Array, most: int = 10) -> str:
        """The names of the first `most` of some `rows` (indices or a mask), for a message."""
        return listed(self.ids[rows], most)

    def take(self, rows: Array) -> Self:
        """Some of the runs (`rows`: indices or a mask), in the whole table's space."""
        labels = self.labels | {"sample": self.ids}
        return attrs.evolve(
            self,
            points=self.points[rows],
            values={name: values[rows] for name, values in self.values.items()},
            noise={name: noise[rows] for name, noise in self.noise.items()},
            labels={name: column[rows] for name, column in labels.items()},
        )

    def with_outputs(
        self,
        outputs: Sequence[Output],
        values: dict[str, Array] | None = None,
        noise: dict[str, Array] | None = None,
    ) -> Self:
        """The same runs with other outputs.

        Parameters
        ----------
        outputs : sequence of Output
            All the outputs of the new table.
        values : dict of str to array, optional
            Their values; by default, the table's own.
        noise : dict of str to array, optional
            Their noise. By default an output keeps its noise only if it keeps its array of values.
        """
        source = self.values if values is None else values
        values = {output.name: source[output.name] for output in outputs}
        if noise is None:
            noise = {n: v for n, v in self.noise.items() if values.get(n) is self.values.get(n)}
        noise = {name: noise[name] for name in values if name in noise}
        return attrs.evolve(self, outputs=tuple(outputs), values=values, noise=noise)

    def with_only(self, name: str) -> Self:
        """The same runs with only the output called `name`."""
        return self.with_outputs([output for output in self.outputs if output.name == name])

    def remade(self, output: Output, change: Callable[[Array], Array]) -> Self:
        """The table with `output` in place of the one of that name.

        `change` is applied to its values and to its noise alike, so it may only rearrange or
        scale them.
        """
        name = output.name
        outputs = [output if other.name == name else other for other in self.outputs]
        values = self.values | {name: change(self.values[name])}
        noise = self.noise | ({name: change(self.noise[name])} if name in self.noise else {})
        return self.with_outputs(outputs, values, noise)

    def keep_nodes(self, name: str, nodes: Array) -> Self:
        """The table with only these `nodes` (indices, in their new order) of the axis `name`."""
        table = self
        for output in self.outputs:
            if name not in output.dims:
                continue
            axes, place = list(output.axes), output.dims.index(name)
            axes[place] = attrs.evolve(axes[place], values=axes[place].values[nodes])
            keep = methodcaller("take", nodes, axis=1 + place)
            table = table.remade(attrs.evolve(output, axes=axes), keep)
        return table

    def trimmed(self) -> Self:
        """The table with ascending axes, and without the nodes that no run has."""
        table = self
        for name, axis in shared_axes(self.outputs).items():
            used = np.zeros(len(axis), bool)
            for output in (output for output in table.outputs if name in output.dims):
                others = tuple(i for i, dim in enumerate(("sample", *output.dims)) if dim != name)
                used |= ~np.isnan(table.values[output.name]).all(axis=others)
            order = np.argsort(axis.values)
            nodes = order[used[order]]
            if not np.array_equal(nodes, np.arange(len(axis))):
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
        """A number for each run, shared by those that no split may separate.

        Those are the runs of one `group`, or at one point. A parameter that some output ignores
        does not make another point.
        """
        ignored = [name for output in self.outputs for name in output.ignores]
        kept = ~np.isin(self.space.names, ignored)
        points = self.points[:, kept] if kept.any() else self.points
        return group_rows(points, self.labels.get("group"))

    def to_dataset(self) -> "xr.Dataset":
        """The table as an `xarray.Dataset`, in the layout of docs/formats.md."""
        import xarray as xr

        axes = shared_axes(self.outputs)
        errors = [f"{name}_error" for name in self.noise]
        names = [*self.space.ranges, *self.space.fixed, *axes, *self.values, *errors]
        for name in names:
            if names.count(name) > 1:
                raise DatasetError(
                    f"{name} names more than one of: a parameter, an axis, an output"
                )

        coords: dict[str, Any] = {}
        for name, column in self.space.stated(self.points).items():
            about = _range_attributes(self.space.ranges[name])
            coords[name] = ("sample", column, about | _stated(units=self.units.get(name)))
        for name, value in self.space.fixed.items():
            coords[name] = ((), value, _stated(units=self.units.get(name)))
        for name, column in self.labels.items():
            coords[name] = ("sample", column)
        for name, axis in axes.items():
            about = _stated(units=axis.units, log=int(axis.log), shift=axis.shift)
            coords[name] = (name, np.array(axis.values), about)

        variables = {}
        for output in self.outputs:
            dims, units = ("sample", *output.dims), output.units or "1"
            about = _stated(units=units, ignores=" ".join(output.ignores))
            if output.log is not None:
                about["log"] = int(output.log)
            variables[output.name] = (dims, self.values[output.name], about)
            if output.name in self.noise:
                variables[f"{output.name}_error"] = (
                    dims,
                    self.noise[output.name],
                    {"units": units},
                )

        notes = dict(self.notes)
        if self.space.constraints:
            notes["constraints"] = json.dumps([attrs.asdict(c) for c in self.space.constraints])
        return xr.Dataset(variables, coords, notes)


def _stated(**attributes: Any) -> dict[str, Any]:
    """The attributes that say something."""
    return {key: value for key, value in attributes.items() if value}


def _range_attributes(allowed: Range) -> dict[str, Any]:
    """How a dataset's coordinate states a parameter's range."""
    if isinstance(allowed, Choice):
        return {"choices": json.dumps(allowed.options)}
    return {"range": list(allowed)} | ({"scale": "log"} if isinstance(allowed, Log) else {})


def check_values(table: Table) -> None:
    """Refuse infinities, a logarithmic output that is not positive, and impossible noise."""
    for output in table.outputs:
        values = table.values[output.name]
        wrong = np.isinf(values) | (values <= 0) if output.log else np.isinf(values)
        if wrong.any():
            value = values[wrong][0]
            kind = "infinite" if np.isinf(value) else "negative" if value < 0 else "zero"
            raise DatasetError(
                f"{output.name} is {kind} ({value:.6g}) in {_first(table, output, wrong)}, and "
                f"must be {'positive' if output.log else 'finite'}; cut that range, or drop the run"
            )
        if output.name in table.noise:
            _check_noise(table, output)


def _check_noise(table: Table, output: Output) -> None:
    values, noise = table.values[output.name], table.noise[output.name]
    if noise.shape != values.shape:
        raise DatasetError(
            f"the noise of {output.name} has the shape {noise.shape}, and needs {values.shape}"
        )
    wrong = ~np.isnan(values) & ~(np.isfinite(noise) & (noise >= 0))
    if wrong.any():
        raise DatasetError(
            f"{output.name}_error is {noise[wrong][0]:.6g} in {_first(table, output, wrong)}; it "
            f"is the noise of {output.name}, one sigma, and must be finite and not negative"
        )


def _first(table: Table, output: Output, wrong: Array) -> str:
    """The run and the nodes of the first cell that is `wrong`."""
    run, *cell = np.unravel_index(np.argmax(wrong), wrong.shape)
    nodes = [f"{a.name}={a.values[i]:.6g}" for a, i in zip(output.axes, cell, strict=True)]
    return ", ".join([f"run {table.ids[run]}", *nodes])
