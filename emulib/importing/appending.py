"""Adds imported runs to a dataset, or an imported output to the runs that it has."""

import os

import attrs
import numpy as np

from emulib.data.outputs import Output, shared_axes
from emulib.data.table import Table
from emulib.errors import DatasetError, listed
from emulib.importing.headings import plain_units
from emulib.importing.identifiers import identifier
from emulib.importing.options import Options
from emulib.storage.dataset_file import open_dataset
from emulib.storage.datasets import Data, as_table, concatenate


def whole_table(data: Data) -> Table:
    """The runs of a dataset that is to be written again, which must then lose no variable."""
    data = open_dataset(data) if isinstance(data, str | os.PathLike) else data
    table = as_table(data)
    kept = {
        *table.space.ranges,
        *table.space.fixed,
        *table.labels,
        *table.values,
        *shared_axes(table.outputs),
    }
    if lost := [name for name in getattr(data, "variables", ()) if name not in kept]:
        raise DatasetError(
            f"appending would lose the dataset's {listed(lost)}; import into another file, and "
            "join the two with xarray"
        )
    return table


def matching_output(old: Table, new: Output, options: Options) -> Output:
    """The dataset's own form of the imported output, whose units must be the same."""
    axes = shared_axes(old.outputs)
    own = next((output for output in old.outputs if output.name == new.name), None)
    if own and set(own.dims) != set(new.dims):
        raise DatasetError(
            f"{new.name} runs along {own.dims} in the dataset, and {new.dims} in the new runs"
        )
    pairs = [("--units", own.units, new.units)] if own else []
    if options.axis in axes:
        pairs.append(("--k-units", axes[options.axis].units, new.axes[-1].units))
    for flag, has, given in pairs:
        if plain_units(has, flag, options) != given:
            raise DatasetError(
                f"the dataset is in {has}, and the new runs in {given} ({flag}); convert them"
            )
    shared = [axes.get(axis.name, axis) for axis in new.axes]
    ascending = [attrs.evolve(axis, values=np.sort(axis.values)) for axis in shared]
    return attrs.evolve(own or new, axes=ascending)


def append(old: Table, new: Table, notes: list[str]) -> Table:
    known = {identifier(str(run)): row for row, run in enumerate(old.ids)}
    if new.outputs[0].name not in old.values:
        return _with_output(old, new, known, notes)
    if repeated := [run for run in new.ids if identifier(run) in known]:
        raise DatasetError(
            f"the dataset already has the runs {listed(repeated)}; leave them out with --exclude, "
            "or if they are other runs, tell them apart with --prefix"
        )
    if others := [name for name in old.values if name not in new.values]:
        raise DatasetError(
            f"the dataset also has {', '.join(others)}, which the new runs would lack; import "
            "each output of theirs into another file, and join the two with emulib.concatenate"
        )
    if unstated := {
        name: value for name, value in old.space.fixed.items() if name not in new.space
    }:
        held = ", ".join(f"{name}={value:g}" for name, value in unstated.items())
        notes.append(f"the new runs are taken to have the dataset's {held}")
        new = attrs.evolve(new, space=attrs.evolve(new.space, fixed=new.space.fixed | unstated))
    joined = as_table(concatenate(old, new))
    notes.append(f"the dataset grew from {len(old)} to {len(joined)} runs, on the grid that it had")
    if wider := [
        name for name, ends in joined.space.ranges.items() if ends != old.space.ranges.get(name)
    ]:
        notes.append(f"the new runs widen the range of {', '.join(wider)}")
    if broken := [c for c in old.space.constraints if c not in joined.space.constraints]:
        notes.append(f"the new runs lie outside {listed(broken)}, which no longer holds")
    # The recipe no longer describes all the runs.
    return attrs.evolve(
        joined, notes={key: note for key, note in old.notes.items() if key != "recipe"}
    )


def _with_output(old: Table, new: Table, known: dict[str, int], notes: list[str]) -> Table:
    output = new.outputs[0]
    rows = {identifier(run): row for row, run in enumerate(new.ids)}
    if differing := rows.keys() ^ known.keys():
        raise DatasetError(
            f"the dataset has {', '.join(old.values)}, but no {output.name}. To add that output, "
            f"import it for the same runs (only one side has {listed(sorted(differing))}); to add "
            "runs, check --name"
        )
    new = new.take(np.array([rows[run] for run in known]))
    before = old.space.columns(old.points)
    for name, values in new.space.columns(new.points).items():
        if name not in before or not np.allclose(values, before[name], rtol=1e-6, atol=0):
            raise DatasetError(
                f"the table and the dataset differ in {name}; {output.name} needs the same runs"
            )
    for axis in shared_axes(old.outputs).values():
        old = old.keep_nodes(axis.name, np.argsort(axis.values))
    notes.append(f"added {output.name} to the runs that it had, on its grid")
    return old.with_outputs([*old.outputs, output], old.values | new.values)
