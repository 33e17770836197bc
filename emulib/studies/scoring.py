"""What the studies share: fits without a card, and errors as sums that can be pooled over runs."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.data.outputs import Axis, Output
from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.emulators.pointwise import Pointwise
from emulib.errors import SettingError
from emulib.parts.part import Part
from emulib.parts.settings import check_whole_number
from emulib.validation.result import node_sizes, reaches_zero, zero_note
from emulib.validation.test_sets import comparable

if TYPE_CHECKING:
    import xarray as xr

STATISTICS = {"mean_abs": "mean size of error", "rms": "rms error", "sigma": "σ of the error"}  # noqa: RUF001
"""Each has the meaning that it has in `Validation.summary`. The values label plots."""


def learned(emulator: Emulator, table: Table, seen: Sequence[Table] = ()) -> Emulator:
    """A copy that has learned a prepared table, over its whole space.

    Tests leave out the table's runs; or those of the tables `seen`, so that several copies are
    tested on the same runs.
    """
    model, seen = emulator.fitted_copy(table), seen or [table]
    model.training_points = np.vstack([model._points_of(each) for each in seen])
    model.training_groups = np.hstack(
        [len(seen) * each.groups() + i for i, each in enumerate(seen)]
    )
    return model


def at_most(table: Table, most: int | None, seed: int) -> Table:
    """The runs of the highest fidelity; or `most` of them at random, the same for the same seed."""
    if most is not None:
        check_whole_number("most_tested", most, 1)
    groups, best = table.groups(), table.highest_fidelity()
    kept = best & np.isin(
        groups, np.random.default_rng(seed).permutation(np.unique(groups[best]))[:most]
    )
    return table if kept.all() else table.take(kept)


def settings(part: Any) -> Iterator[tuple[tuple[str, ...], Any]]:
    """The path and the value of a part itself, and of each of its settings at any depth."""
    yield (), part
    cls: Any = type(part)
    # A plain part, such as a base model, is not fitted again.
    if isinstance(part, Part) and part.kind != "part" and attrs.has(cls):
        for field in (field for field in attrs.fields(cls) if field.init):
            yield from (
                ((field.alias, *path), value) for path, value in settings(getattr(part, field.name))
            )


def holds(emulator: Emulator, kind: type) -> bool:
    """Whether an emulator is of this kind, or has such a part."""
    return any(isinstance(part, kind) for _, part in settings(emulator))


def coordinate(dim: str, axis: Axis) -> tuple[str, Array, dict[str, Any]]:
    """An axis as the coordinate of a result, with what a plot needs to draw its scale."""
    return dim, axis.values, {"units": axis.units, "log": int(axis.log), "shift": axis.shift}


def predictions(model: Emulator, truth: Table, output: Output) -> Array:
    """A model's values for a comparable table. Where the table has NaN, they may be NaN too."""
    own, points = model.output(output.name), model._points_of(truth)
    known = ~np.isnan(truth.values[output.name])
    if known.mean() > 0.5 or not holds(model, Pointwise):
        return model.function(own, output.grid)(points)
    # A `Pointwise` takes time for each cell, so it is asked only for those that a run has.
    predicted = np.full(known.shape, np.nan)
    for row in np.unique(np.nonzero(known)[0]):
        nodes = [np.unique(indices) for indices in np.nonzero(known[row])]
        axes = {axis.name: axis.values[used] for axis, used in zip(output.axes, nodes, strict=True)}
        predicted[row][np.ix_(*nodes)] = model.function(own, axes)(points[[row]])[0]
    return predicted


@attrs.frozen
class Scorer:
    """One statistic of the relative errors.

    A study has one, so that all its errors are relative to the same thing: each value itself, or
    for an output in `sizes`, which reaches zero, its rms at each node over all the study's runs.
    """

    statistic: str
    outputs: list[str]
    sizes: dict[str, "xr.DataArray"]

    @classmethod
    def of(cls, statistic: str, tables: Sequence[Table]) -> Self:
        """The scorer for a study of some prepared tables."""
        import xarray as xr

        if statistic not in STATISTICS:
            raise SettingError(f"statistic={statistic!r} must be one of {', '.join(STATISTICS)}")
        datasets = [
            at_most(table, None, 0).to_dataset().reset_coords(drop=True) for table in tables
        ]
        names, sizes = list(dict.fromkeys(name for table in tables for name in table.values)), {}
        for name in names:
            parts = [
                data[name].drop_vars("sample", errors="ignore") for data in datasets if name in data
            ]
            if reaches_zero(np.concatenate([part.values.ravel() for part in parts])):
                pooled = xr.concat(parts, "sample", join="outer")
                sizes[name] = pooled[0].copy(data=node_sizes(pooled.values))
        return cls(statistic, names, sizes)

    def sums(self, model: Emulator, truth: Table) -> Array:
        """(4, outputs, rows): the count of errors, and the sums of errors, sizes and squares."""
        sums = np.zeros((4, len(self.outputs), len(truth)))
        for output in truth.outputs:
            divisors = values = truth.values[output.name]
            if output.name in self.sizes:
                divisors = (
                    self.sizes[output.name]
                    .sel(output.grid, method="nearest")
                    .transpose(*output.dims)
                    .values
                )
            known = ~np.isnan(values)
            errors, rows = (
                ((values - predictions(model, truth, output)) / divisors)[known],
                np.nonzero(known)[0],
            )
            sums[:, self.outputs.index(output.name)] = [
                np.bincount(rows, weights, len(truth))
                for weights in (None, errors, abs(errors), errors**2)
            ]
        return sums

    def in_sample(self, model: Emulator, table: Table) -> Array:
        """The `sums` over all of some training runs, as (4, outputs)."""
        return self.sums(model, comparable(model, table, in_sample=True)[0]).sum(axis=-1)

    def value(self, sums: Array) -> Array:
        """The statistic from pooled sums (4, ...); NaN where there were no values."""
        mean, size, square = sums[1:] / np.where(sums[0] > 0, sums[0], np.nan)
        centre = mean if self.statistic == "sigma" else 0
        return size if self.statistic == "mean_abs" else np.sqrt(np.maximum(square - centre**2, 0))

    def about(self, method: str, notes: Sequence[str]) -> dict[str, str]:
        """The attributes of a result. `notes` has a line for each thing that was left out."""
        lines = dict.fromkeys([*notes, *map(zero_note, self.sizes)])
        return {"statistic": self.statistic, "method": method, "notes": "\n".join(lines)}
