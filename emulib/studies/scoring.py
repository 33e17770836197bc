"""What the studies share: fits without a card, and errors as sums that can be pooled over runs."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Self

import attrs
import numpy as np

from emulib.data.outputs import Output
from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.emulators.pointwise import Pointwise
from emulib.errors import SettingError
from emulib.numerics.arrays import Array
from emulib.parts.settings import check_whole_number
from emulib.uncertainty.validation import node_sizes, reaches_zero, zero_note

if TYPE_CHECKING:
    import xarray as xr

STATISTICS = {"mean_abs": "mean size of error", "rms": "rms error", "sigma": "σ of the error"}  # noqa: RUF001
"""Each has the meaning that it has in `Validation.summary`. The values label plots."""


def learned(emulator: Emulator, table: Table) -> Emulator:
    """A copy that has learned a prepared table, over its whole space, and knows its runs."""
    model = emulator.fitted_copy(table)
    model.training_points = table.points
    model.training_groups = table.groups()
    return model


def at_most(table: Table, most: int | None, seed: int) -> Table:
    """The runs of the highest fidelity; or `most` of them at random, the same for the same seed."""
    if most is not None:
        check_whole_number("most_tested", most, 1)
    groups = table.groups()
    best = table.highest_fidelity()
    chosen = np.random.default_rng(seed).permutation(np.unique(groups[best]))[:most]
    kept = best & np.isin(groups, chosen)
    return table if kept.all() else table.take(kept)


def _pays_by_the_cell(part: object) -> bool:
    """Whether a part is a `Pointwise` or holds one, so that each cell asked for takes time."""
    if not isinstance(part, Emulator):
        return False
    settings = [getattr(part, field.name) for field in attrs.fields(type(part)) if field.init]
    return isinstance(part, Pointwise) or any(map(_pays_by_the_cell, settings))


def predictions(model: Emulator, truth: Table, output: Output) -> Array:
    """The model's values where a comparable table has values, in the order of `values[~isnan]`."""
    own = model.output(output.name)
    points = model.points_of(truth)
    known = ~np.isnan(truth.values[output.name])
    if known.mean() > 0.5 or not _pays_by_the_cell(model):
        return model.function(own, output.grid)(points)[known]
    found = [np.empty(0)]
    for point, cells in zip(points, known, strict=True):
        if not cells.any():
            continue
        nodes = [np.unique(indices) for indices in np.nonzero(cells)]
        axes = {axis.name: axis.values[used] for axis, used in zip(output.axes, nodes, strict=True)}
        values = model.function(own, axes)(point[None])[0]
        found.append(values[cells[np.ix_(*nodes)]])
    return np.concatenate(found)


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
        known: dict[str, list[xr.DataArray]] = {}
        for table in tables:
            for output in table.outputs:
                values = table.values[output.name][table.highest_fidelity()]
                labelled = xr.DataArray(values, output.grid, ("sample", *output.dims))
                known.setdefault(output.name, []).append(labelled)
        sizes = {}
        for name, parts in known.items():
            if reaches_zero(np.concatenate([part.values.ravel() for part in parts])):
                pooled = xr.concat(parts, "sample", join="outer")
                sizes[name] = pooled[0].copy(data=node_sizes(pooled.values))
        return cls(statistic, list(known), sizes)

    def sums(self, model: Emulator, truth: Table) -> Array:
        """(4, outputs, rows): the count of errors, and the sums of errors, sizes and squares."""
        sums = np.zeros((4, len(self.outputs), len(truth)))
        for output in truth.outputs:
            values = truth.values[output.name]
            known = ~np.isnan(values)
            divisors = values
            if output.name in self.sizes:
                sizes = self.sizes[output.name].sel(output.grid, method="nearest")
                divisors = np.broadcast_to(sizes.transpose(*output.dims).values, values.shape)
            errors = (values[known] - predictions(model, truth, output)) / divisors[known]
            rows = np.nonzero(known)[0]
            for i, weights in enumerate((None, errors, np.abs(errors), errors**2)):
                sums[i, self.outputs.index(output.name)] = np.bincount(rows, weights, len(truth))
        return sums

    def value(self, sums: Array) -> Array:
        """The statistic from pooled sums (4, ...); NaN where there were no values."""
        mean, size, square = sums[1:] / np.where(sums[0] > 0, sums[0], np.nan)
        if self.statistic == "mean_abs":
            return size
        if self.statistic == "rms":
            return np.sqrt(square)
        return np.sqrt(np.maximum(square - mean**2, 0))

    def overall(self, model: Emulator, truth: Table) -> Array:
        """The statistic over all the runs of a comparable table, for each output."""
        return self.value(self.sums(model, truth).sum(axis=-1))

    def about(self, method: str, notes: Iterable[str]) -> dict[str, str]:
        """The attributes of a result. `notes` has a line for each thing that was left out."""
        lines = dict.fromkeys([*notes, *map(zero_note, self.sizes)])
        return {"statistic": self.statistic, "method": method, "notes": "\n".join(lines)}
