"""What a dataset leaves uncovered: refusals where a model would be wrong, and lines for a card."""

from collections.abc import Iterator, Sequence

import numpy as np

from emulib.arrays import Array
from emulib.data.outputs import Output
from emulib.data.ranges import is_discrete
from emulib.data.table import Table
from emulib.errors import DatasetError
from emulib.validation.domain_coverage import DomainCoverage
from emulib.validation.error_bars import ErrorBars
from emulib.validation.factorial import factorial_levels
from emulib.validation.one_at_a_time import one_at_a_time_centre
from emulib.validation.predictions import HeldOut
from emulib.validation.result import percent
from emulib.validation.test_sets import count_runs
from emulib.validation.trainable import Trainable

_FEW_VALUES = 3
_RUNS_FOR_SURE_BARS = 52
"""With fewer, two binomial errors of a share of 68% reach past 55%."""


def check_no_hole(table: Table) -> None:
    """Refuse cells that no run has, unless random subsets might leave as many by chance."""
    for is_best in (False, True):
        rows = table.highest_fidelity() == is_best
        if rows.any():
            runs = table.take(rows).trimmed()
            for output in runs.outputs:
                _check_output_has_no_hole(output, np.isnan(runs.values[output.name]))


def _check_output_has_no_hole(output: Output, absent: Array) -> None:
    by_chance = absent.reshape(len(absent), -1).mean(axis=1).prod() * absent[0].size
    hole = np.argwhere(absent.all(axis=0))
    if len(hole) <= min(3 * by_chance + 20, 100 * by_chance):
        return
    spans = []
    for axis, nodes in zip(output.axes, hole.T, strict=True):
        spans.append(
            f"{axis.name} {axis.values[nodes.min()]:.6g} to {axis.values[nodes.max()]:.6g}"
        )
    raise DatasetError(
        f"no run has {output.name} in {len(hole)} cells within {', '.join(spans)}, so a model "
        "would be wrong there; cut the axes to what all outputs have, or train a model for each "
        "part"
    )


def caveats(model: Trainable, table: Table, tests: Sequence[HeldOut]) -> Iterator[str]:
    """Why the error that was measured on a table's own runs may not hold over the whole domain."""
    best = table.take(table.highest_fidelity())
    kind = "runs" if len(best) == len(table) else "high-fidelity runs"
    if len(best) < len(table):
        yield f"{len(best)} runs are of high fidelity, and correct {len(table) - len(best)} others"
    coverage = DomainCoverage(model.space, model.outputs, best, best.points, own=True)
    if coverage.partial:
        yield f"the {kind} cover only {coverage}; the error beyond was not measured"
    tested = sum(count_runs(test.truth) for test in tests if test.typical)
    if model.error_bars and tested < _RUNS_FOR_SURE_BARS:
        yield f"the error bars rest on only {tested} held-out runs, and may be off by half or twice"
    yield from _design_caveats(model, table)
    for name, bars in model.error_bars.items():
        yield from _interpolation_caveats(bars, best.values[name])


def _design_caveats(model: Trainable, table: Table) -> Iterator[str]:
    estimate = ", but the error bars estimate it" if model.error_bars else ""
    if one_at_a_time_centre(table.points) is not None:
        yield f"no run varies two parameters at once; the error then was not measured{estimate}"
        return
    levels = factorial_levels(table.space, table.points, model.training_groups)
    for column, (name, allowed) in enumerate(table.space.ranges.items()):
        count = len(np.unique(table.points[:, column]))
        has_every_value = is_discrete(allowed) and count > allowed[1] - allowed[0]
        if column in levels or (count <= _FEW_VALUES < len(table) and not has_every_value):
            ending = estimate if column in levels else ""
            line = f"{name} takes only {count} values; the error between them was not measured"
            yield line + ending


def _interpolation_caveats(bars: ErrorBars, values: Array) -> Iterator[str]:
    output = bars.output
    size = 1.0 if output.log else np.sqrt(np.nanmean(values**2)) or 1.0
    measured = bars.typical_scale * np.sqrt(np.mean(bars.profile**2))
    for name, middles in bars.between.middles.items() if bars.between else ():
        error = np.sqrt(np.mean(middles**2))
        is_index = output.axes[output.dims.index(name)].is_index
        if error > 2 * measured and error > 1e-4 * size and not is_index:
            yield (
                f"between the nodes of {name}, {output.name} is off by roughly "
                f"{percent(error / size)} more than measured; the error bars include that"
            )
