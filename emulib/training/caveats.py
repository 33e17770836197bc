"""What a dataset leaves uncovered: refusals where a model would be wrong, and lines for its card."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from emulib.data.outputs import shared_axes
from emulib.data.ranges import is_discrete
from emulib.data.table import Table
from emulib.errors import DatasetError
from emulib.uncertainty.validation import percent

if TYPE_CHECKING:
    from emulib.emulator import Emulator

_LEAST_SPAN = 0.6
_FEW_VALUES = 3
_PROBES = 256


def check_no_hole(table: Table) -> None:
    """Refuse cells that no run has, unless there are no more than random subsets would leave by chance."""
    for level in (False, True):
        if not (rows := table.highest_fidelity() == level).any():
            continue
        runs = table.take(rows).trimmed()
        for output in runs.outputs:
            absent = np.isnan(runs.values[output.name])
            expected = absent.reshape(len(runs), -1).mean(axis=1).prod() * absent[0].size
            if len(hole := np.argwhere(absent.all(axis=0))) > min(
                3 * expected + 20, 100 * expected
            ):
                spans = [
                    (a.name, a.values[i.min()], a.values[i.max()])
                    for a, i in zip(output.axes, hole.T, strict=True)
                ]
                place = ", ".join(f"{name} {low:.6g} to {high:.6g}" for name, low, high in spans)
                raise DatasetError(
                    f"no run has {output.name} in {len(hole)} cells within {place}, so a model "
                    "would be wrong there; cut the axes to what all outputs have, or train a "
                    "model for each part"
                )


def _spans(model: Emulator, table: Table) -> Iterator[str]:
    """The ranges of a model of which a table's runs span only a small part."""
    points, runs = model.points_of(table), len(table)
    for (name, (low, high)), column in zip(model.space.ranges.items(), points.T, strict=True):
        # Even a fair sample of n runs spans only (n - 1) / (n + 1) of a range.
        if np.ptp(column) < _LEAST_SPAN * (high - low) * max(runs - 1, 1) / (runs + 1):
            yield f"{name} {column.min():.4g} to {column.max():.4g}"


def partial_cover(model: Emulator, test: Table) -> list[str]:
    """In what a test set falls short of a model's domain."""
    own = shared_axes(model.outputs)
    axes = [
        str(axis)
        for name, axis in shared_axes(test.outputs).items()
        if np.ptp(axis.coordinate(axis.values)) < 0.9 * np.ptp(axis.coordinate(own[name].values))
    ]
    outputs = [] if len(test.outputs) == len(model.outputs) else [", ".join(test.values)]
    return [*_spans(model, test), *axes, *outputs]


def caveats(model: Emulator, table: Table) -> Iterator[str]:
    """Reasons why the error that was measured on a table's own runs may not hold over the whole domain."""
    best = table.take(table.highest_fidelity())
    kind = "runs" if len(best) == len(table) else "high-fidelity runs"
    if len(best) < len(table):
        yield f"{len(best)} runs are of high fidelity, and correct {len(table) - len(best)} others"
    if spans := list(_spans(model, best)):
        yield f"the {kind} span only {', '.join(spans)}; the error beyond was not measured"
    for name, column in zip(table.space.names, table.points.T, strict=True):
        count, allowed = len(np.unique(column)), table.space.ranges[name]
        has_every_value = is_discrete(allowed) and count > allowed[1] - allowed[0]
        if count <= _FEW_VALUES < len(table) and not has_every_value:
            yield f"{name} takes only {count} values; the error between them was not measured"

    probes = model.space.from_unit(np.random.default_rng(0).random((_PROBES, len(model.space))))
    probes = probes[model.space.contains(probes)]
    for output in model.outputs:
        values = best.values[output.name]
        if (
            not output.log
            and np.nanmin(values) > 0
            and np.nanmax(values) > 1000 * np.nanmin(values)
        ):
            yield f"{output.name} is learned as it is, though it spans decades; its attribute log = 1 would suit it"
        if (bars := model.error_bars.get(output.name)) is None:
            continue
        if len(probes):
            scale = bars.scale(model.space.to_unit(probes), model.spread(output, probes))
            if (ratio := np.median(scale) / bars.typical_scale) > 3:
                yield (
                    f"the runs don't fill the domain: over it, the error bars of {output.name} "
                    f"are {ratio:.0f} times those of the runs"
                )
        size = 1.0 if output.log else np.sqrt(np.nanmean(values**2)) or 1.0
        measured = bars.typical_scale * np.sqrt(np.mean(bars.profile**2))
        for name, middles in bars.between.middles.items() if bars.between else ():
            if (error := np.sqrt(np.mean(middles**2))) > 2 * measured and error > 1e-4 * size:
                yield (
                    f"between the nodes of {name}, {output.name} is off by roughly "
                    f"{percent(error / size)} more than measured; the error bars include that"
                )
