"""Finds held-out runs that look corrupt, as opposed to merely hard to predict."""

from collections.abc import Iterator
from statistics import NormalDist

import attrs
import numpy as np

from emulib.data.table import Table
from emulib.numerics.arrays import Array
from emulib.uncertainty.validation import Validation, percent

FEWEST_RUNS = 8
_LEAST_RATIO = 6.0
"""Runs of clean N-body suites reach about five times the typical number of error bars."""
_LEAST_ERROR_RATIO = 4.0
_NEIGHBOURS = 3
_NEGLIGIBLE = 1e-4
_FALSE_ALARMS = 0.005


@attrs.frozen
class Suspect:
    """A run's identifier, the output in which it is odd, and how."""

    run: str
    output: str
    reason: str

    def __str__(self) -> str:
        return f"Run {self.run} looks corrupt: {self.reason}"


def find_suspects(validation: Validation, *, trained_on: bool = False) -> list[Suspect]:
    """The runs that miss by far more error bars than the others do, as a whole or in one value; worst first.

    A hard corner has wide error bars, and large errors in the runs nearby too, so a suspect must
    also stand out from its neighbours. That is not asked if the suspects were `trained_on`, since
    they then spoil their neighbours.
    """
    found = [
        (pull[row], row, name)
        for name, pull, error in _sizes(validation)
        for row in np.flatnonzero((error > _LEAST_ERROR_RATIO) & (pull > _limit(pull))).tolist()
        if trained_on
        or error[row]
        > _LEAST_ERROR_RATIO * error[_neighbours(validation.truth, row)].max(initial=0)
    ]
    once: dict[int, str] = {}
    for _, row, name in sorted(found, reverse=True):
        once.setdefault(row, name)
    return [
        Suspect(str(validation.truth.ids[row]), name, _reason(validation, name, row))
        for row, name in once.items()
    ]


def oddness(validation: Validation) -> Array:
    """For each run, how many times the typical run it misses by, in error and in error bars alike."""
    ratios = [np.minimum(pull, error) for _, pull, error in _sizes(validation)]
    return np.max([np.zeros(len(validation.truth)), *ratios], axis=0)


def _sizes(validation: Validation) -> Iterator[tuple[str, Array, Array]]:
    """An output's name, and each run's pull and error over the median run's: by their rms, then by their largest."""
    runs = len(validation.truth)
    for name in validation.sigmas if runs >= FEWEST_RUNS else ():
        both = np.abs([validation.pulls(name), validation.errors(name)]).reshape(2, runs, -1)
        for pull, error in (np.sqrt(np.nanmean(both**2, axis=2)), np.nanmax(both, axis=2)):
            yield name, pull / (np.median(pull) or 1.0), error / max(np.median(error), _NEGLIGIBLE)


def _limit(ratios: Array) -> float:
    """What the largest of so many log-normal ratios seldom reaches. A quartile is blind to a few corrupt runs."""
    normal = NormalDist()
    reach = normal.inv_cdf(1 - _FALSE_ALARMS / len(ratios)) / normal.inv_cdf(0.75)
    return max(_LEAST_RATIO, float(np.percentile(ratios, 75) ** reach))


def _neighbours(table: Table, row: int) -> Array:
    """The nearest rows of other groups."""
    unit, groups = table.space.to_unit(table.points), table.groups()
    order = np.argsort(np.linalg.norm(unit - unit[row], axis=1))
    return order[groups[order] != groups[row]][:_NEIGHBOURS]


def _reason(validation: Validation, name: str, row: int) -> str:
    output, pulls = (
        validation.output(name),
        np.abs(validation.pulls(name)).reshape(len(validation.truth), -1),
    )
    cell = np.unravel_index(np.nanargmax(pulls[row]), output.shape)
    place = ", ".join(
        f"{axis.name}={axis.values[i]:.4g}" for axis, i in zip(output.axes, cell, strict=True)
    )
    text = (
        f"its {name} is off by "
        f"{percent(abs(validation.errors(name)[row][cell]))}{place and ' at ' + place}, which is "
        f"{np.nanmax(pulls[row]):.0f} error bars, where a typical run reaches "
        f"{np.median(np.nanmax(pulls, axis=1)):.1f}"
    )
    if output.axes:
        text += f"; {np.sum(pulls[row] > 5)} of its {np.sum(~np.isnan(pulls[row]))} values miss by more than 5"
    return text
