"""What the studies share: fits without a card, and their errors as sums that can be pooled over any runs."""

from collections.abc import Iterable, Sequence
from typing import Self

import attrs
import numpy as np

from emulib.data.outputs import Output
from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.emulators.pointwise import Pointwise
from emulib.errors import SettingError
from emulib.numerics.arrays import Array
from emulib.parts.settings import check_whole_number
from emulib.uncertainty.validation import divisor

STATISTICS = {"mean_abs": "mean size of error", "rms": "rms error", "sigma": "σ of the error"}  # noqa: RUF001
"""Each has the meaning that it has in `Validation.summary`. The values label plots."""


def learned(emulator: Emulator, table: Table) -> Emulator:
    """A copy that has learned a prepared table and knows its runs. Its domain is the table's whole space."""
    model = emulator.fitted_copy(table)
    model.training_points, model.training_groups = table.points, table.groups()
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


def _pays_by_the_cell(emulator: Emulator) -> bool:
    """Whether an emulator is a `Pointwise` or holds one, so that each cell asked for takes time."""
    settings = [
        getattr(emulator, field.name) for field in attrs.fields(type(emulator)) if field.init
    ]
    return isinstance(emulator, Pointwise) or any(
        isinstance(s, Emulator) and _pays_by_the_cell(s) for s in settings
    )


def predictions(model: Emulator, truth: Table, output: Output) -> Array:
    """The model's values in the cells where a comparable table has values, in the order of `values[~isnan]`."""
    own, points = model.output(output.name), model.points_of(truth)
    known = ~np.isnan(truth.values[output.name])
    if known.mean() > 0.5 or not _pays_by_the_cell(model):
        return model.function(own, output.grid)(points)[known]
    found = []
    for point, cells in zip(points, known, strict=True):
        nodes = [np.unique(indices) for indices in np.nonzero(cells)]
        axes = {axis.name: axis.values[used] for axis, used in zip(output.axes, nodes, strict=True)}
        found.append(
            model.function(own, axes)(point[None])[0][cells[np.ix_(*nodes)]] if cells.any() else []
        )
    return np.concatenate(found)


@attrs.frozen
class Scorer:
    """One statistic of the relative errors. A study has one, so that all its errors are relative to the same thing."""

    statistic: str
    divisors: dict[str, float | None]

    @classmethod
    def of(cls, statistic: str, tables: Sequence[Table]) -> Self:
        if statistic not in STATISTICS:
            raise SettingError(f"statistic={statistic!r} must be one of {', '.join(STATISTICS)}")
        known: dict[str, list[Array]] = {}
        for table in tables:
            for name, values in table.values.items():
                best = values[table.highest_fidelity()]
                known.setdefault(name, []).append(best[~np.isnan(best)])
        return cls(
            statistic, {name: divisor(np.concatenate(parts)) for name, parts in known.items()}
        )

    @property
    def outputs(self) -> list[str]:
        return list(self.divisors)

    def sums(self, model: Emulator, truth: Table) -> Array:
        """(4, outputs, rows): each row's number of values, and the sums of their errors, sizes and squares."""
        sums = np.zeros((4, len(self.outputs), len(truth)))
        for output in truth.outputs:
            values = truth.values[output.name].reshape(len(truth), -1)
            rows, cells = np.nonzero(~np.isnan(values))
            true = values[rows, cells]
            errors = (true - predictions(model, truth, output)) / (
                self.divisors[output.name] or true
            )
            for i, weights in enumerate((None, errors, np.abs(errors), errors**2)):
                sums[i, self.outputs.index(output.name)] = np.bincount(rows, weights, len(truth))
        return sums

    def value(self, sums: Array) -> Array:
        """The statistic from sums (4, ...) that have been pooled; NaN where there were no values."""
        mean, size, square = sums[1:] / np.where(sums[0] > 0, sums[0], np.nan)
        if self.statistic == "mean_abs":
            return size
        return np.sqrt(np.maximum(square - (mean**2 if self.statistic == "sigma" else 0), 0))

    def about(self, method: str, notes: Iterable[str]) -> dict[str, str]:
        """The attributes of a result. `notes` has a line for each thing that was left out."""
        signed = [
            f"{name} reaches zero, so its errors are shares of its rms"
            for name, d in self.divisors.items()
            if d
        ]
        return {
            "statistic": self.statistic,
            "method": method,
            "notes": "\n".join(dict.fromkeys([*notes, *signed])),
        }
