"""Joins the runs of several tables, of one fidelity or of two."""

from collections.abc import Sequence

import attrs
import numpy as np

from emulib.data.outputs import Axis, shared_axes
from emulib.data.space import Constraint, ParameterSpace
from emulib.data.table import Table
from emulib.errors import DatasetError
from emulib.numerics.arrays import Array, slack


def join_tables(tables: Sequence[Table], *, as_fidelities: bool = False) -> Table:
    """All the runs of `tables`, in a space that holds them all.

    Runs of one kind must share their grids. Fidelities need not: each axis then has the nodes of
    all, with NaN where a run lacks one.
    """
    first = tables[0]
    for table in tables[1:]:
        if differing := {*first.space.ranges, *first.space.fixed} ^ {
            *table.space.ranges,
            *table.space.fixed,
        }:
            raise DatasetError(
                f"only one of the datasets has the parameter {', '.join(sorted(differing))}"
            )
        if differing := first.values.keys() ^ table.values.keys():
            raise DatasetError(
                f"only one of the datasets has the output {', '.join(sorted(differing))}"
            )
    space = _joined_space(tables)
    axes = {name: _joined_axis(tables, name, as_fidelities) for name in shared_axes(first.outputs)}
    starts = np.cumsum([0, *map(len, tables)])
    outputs, values = [], {}
    for output in first.outputs:
        outputs.append(joined := attrs.evolve(output, axes=[axes[dim] for dim in output.dims]))
        values[output.name] = np.full((starts[-1], *joined.shape), np.nan)
        for table, start in zip(tables, starts, strict=False):
            own = next(other for other in table.outputs if other.name == output.name)
            if own.units != output.units or set(own.dims) != set(output.dims):
                raise DatasetError(
                    f"{output.name} is in {output.units} over {output.dims} in one dataset, and "
                    f"in {own.units} over {own.dims} in another; convert one"
                )
            nodes = [_nearest(axes[dim].values, own.grid[dim]) for dim in output.dims]
            rows = table.values[own.name].transpose(
                0, *(1 + own.dims.index(dim) for dim in output.dims)
            )
            values[output.name][np.ix_(start + np.arange(len(table)), *nodes)] = rows
    points = np.concatenate([
        np.column_stack([np.broadcast_to(t.space.columns(t.points)[name], len(t)) for name in space.names])
        for t in tables
    ])  # fmt: skip
    notes = {}
    for key in ("source", "citations"):
        if texts := list(
            dict.fromkeys(str(table.notes[key]) for table in tables if key in table.notes)
        ):
            notes[key] = "\n".join(texts)
    assumptions = dict.fromkeys(
        a for t in tables for a in t.assumptions if a.split()[0] not in space.ranges
    )
    labels = _joined_labels(tables, as_fidelities)
    return Table(space, points, tuple(outputs), values, labels, notes, tuple(assumptions))


def _joined_space(tables: Sequence[Table]) -> ParameterSpace:
    ranges, fixed = {}, {}
    for name in (*tables[0].space.ranges, *tables[0].space.fixed):
        ends = np.array([t.space.ranges.get(name) or (t.space.fixed[name],) * 2 for t in tables])
        if ends.max() > slack(ends.min(), ends.min())[1]:
            ranges[name] = (ends.min(), ends.max())
        else:
            fixed[name] = ends.min()
    if not ranges:
        raise DatasetError("no parameter varies among the runs")

    def holds(constraint: Constraint, table: Table) -> bool:
        with np.errstate(all="ignore"):
            value = constraint.value(table.space.columns(table.points))
        low, high = slack(*constraint.bounds)
        return bool(np.all((value >= low) & (value <= high)))

    constraints = dict.fromkeys(
        constraint for table in tables for constraint in table.space.constraints
    )
    return ParameterSpace(
        ranges, [c for c in constraints if all(holds(c, t) for t in tables)], fixed
    )


def _joined_axis(tables: Sequence[Table], name: str, may_differ: bool) -> Axis:
    found = [shared_axes(table.outputs).get(name) for table in tables]
    axes = [axis for axis in found if axis is not None]
    if len(axes) < len(found) or len({axis.units for axis in axes}) > 1:
        raise DatasetError(
            f"the datasets differ in the axis {name} or in its units; convert one (power spectra, "
            "with emulib.cosmology.convert_units)"
        )
    nodes = np.sort(axes[0].values)
    for axis in axes[1:]:
        new = ~np.isclose(nodes[_nearest(nodes, axis.values)], axis.values, rtol=1e-6, atol=0)
        if not may_differ and (new.any() or len(axis) != len(nodes)):
            raise DatasetError(
                f"the datasets have different grids in {name} ({len(nodes)} nodes, {axes[0]}; and "
                f"{len(axis)} nodes, {axis}); import them together, which brings them to one grid"
            )
        nodes = np.union1d(nodes, axis.values[new])
    return attrs.evolve(axes[0], values=nodes)


def _nearest(nodes: Array, values: Array) -> Array:
    return np.searchsorted((nodes[1:] + nodes[:-1]) / 2, values)


def _joined_labels(tables: Sequence[Table], as_fidelities: bool) -> dict[str, Array]:
    labels = {}
    present = {name for table in tables for name in table.labels}
    if "sample" in present:
        ids = np.concatenate([table.ids.astype(str) for table in tables])
        if not as_fidelities and len(set(ids)) < len(ids):
            ids = np.array([f"{i}:{run}" for i, table in enumerate(tables) for run in table.ids])
        labels["sample"] = ids
    if "group" in present:
        keys = [
            f"{i}:{g}"
            for i, t in enumerate(tables)
            for g in t.labels.get("group", np.arange(len(t)))
        ]
        labels["group"] = np.unique(keys, return_inverse=True)[1]
    if "failure" in present:
        labels["failure"] = np.concatenate(
            [t.labels.get("failure", np.full(len(t), "")) for t in tables]
        )
    if as_fidelities:
        labels["fidelity"] = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    elif "fidelity" in present:
        if not all("fidelity" in table.labels for table in tables):
            raise DatasetError(
                "only one of the datasets has a coordinate `fidelity`; give it to all"
            )
        labels["fidelity"] = np.concatenate([table.labels["fidelity"] for table in tables])
    return labels
