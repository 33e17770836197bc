"""Finds the held-out runs that a model misses by far more than the others."""

from collections.abc import Iterator
from statistics import NormalDist

import attrs
import numpy as np

from emulib.numerics.arrays import Array
from emulib.report.evidence import own_evidence
from emulib.text import assignments, one_line
from emulib.uncertainty.validation import Validation, percent
from emulib.uncertainty.verdicts import describe_pull

FEWEST_RUNS = 8
_LEAST_RATIO = 6.0
"""Runs of clean N-body suites reach about five times the typical number of error bars."""
_LEAST_ERROR_RATIO = 4.0
_LEAST_PULL = 3.0
"""Where error bars are wide, a run can stand out and still lie within them."""
_NEIGHBOURS = 3
_NEGLIGIBLE = 1e-4
_FALSE_ALARMS = 0.005


@attrs.frozen
class Outlier:
    """A run that is far from its prediction in `output`, as `miss` describes.

    The miss is the model's, unless `evidence` says what is wrong with the run's own values.
    """

    run: str
    output: str
    miss: str
    evidence: str

    @property
    def title(self) -> str:
        if self.evidence:
            return f"Run {one_line(self.run)} looks corrupt:"
        return f"The model misses run {one_line(self.run)}:"

    @property
    def reason(self) -> str:
        if self.evidence:
            return f"{self.miss}. {self.evidence}."
        return (
            f"{self.miss}. Nothing in the run's own values shows it to be wrong, so this counts "
            "as the model's error."
        )

    def __str__(self) -> str:
        return f"{self.title} {self.reason}"


def find_outliers(validation: Validation, *, trained_on: bool = False) -> list[Outlier]:
    """The runs that miss by far more error bars than the others, as a whole or in one value.

    A hard corner has wide error bars, and large errors in the runs nearby too, so an outlier must
    also stand out from its neighbours. That is not asked if it was `trained_on`, since a corrupt
    run then spoils its neighbours. Each run comes once, and the worst first.
    """
    found = []
    for name, pull, error in _sizes(validation):
        pulls = np.abs(validation.pulls(name)).reshape(len(pull), -1)
        missed = np.nanmax(pulls, axis=1) > _LEAST_PULL
        odd = missed & (error > _LEAST_ERROR_RATIO) & (pull > _limit(pull))
        for row in np.flatnonzero(odd).tolist():
            nearby = error[_neighbours(validation, row)].max(initial=0)
            if trained_on or error[row] > _LEAST_ERROR_RATIO * nearby:
                found.append((pull[row], row, name))

    groups = validation.groups
    ordinary = ~np.isin(groups, [groups[row] for _, row, _ in found])
    by_run: dict[int, Outlier] = {}
    for row, name in dict.fromkeys((row, name) for _, row, name in sorted(found, reverse=True)):
        evidence = own_evidence(validation, name, row, ordinary)
        known = by_run.get(groups[row])
        if known is None or (evidence and not known.evidence):
            run = str(validation.truth.ids[row])
            by_run[groups[row]] = Outlier(run, name, _miss(validation, name, row), evidence)
    return list(by_run.values())


def oddness(validation: Validation) -> Array:
    """For each row, how many times the typical run it misses by, in error and error bars alike."""
    ratios = [np.minimum(pull, error) for _, pull, error in _sizes(validation)]
    return np.max([np.zeros(len(validation.truth)), *ratios], axis=0)


def _sizes(validation: Validation) -> Iterator[tuple[str, Array, Array]]:
    """An output's name, and each row's pull and error over the median's: by rms, then largest."""
    if validation.runs < FEWEST_RUNS:
        return
    for name in validation.sigmas:
        both = np.abs([validation.pulls(name), validation.errors(name)])
        both = both.reshape(2, len(validation.truth), -1)
        for pull, error in (np.sqrt(np.nanmean(both**2, axis=2)), np.nanmax(both, axis=2)):
            yield name, pull / (np.median(pull) or 1.0), error / max(np.median(error), _NEGLIGIBLE)


def _limit(ratios: Array) -> float:
    """What the largest of so many log-normal ratios seldom reaches.

    Their width comes from a quartile, which is blind to a few corrupt runs.
    """
    normal = NormalDist()
    reach = normal.inv_cdf(1 - _FALSE_ALARMS / len(ratios)) / normal.inv_cdf(0.75)
    return max(_LEAST_RATIO, float(np.percentile(ratios, 75) ** reach))


def _neighbours(validation: Validation, row: int) -> Array:
    """The nearest rows of other runs."""
    unit = validation.truth.space.to_unit(validation.truth.points)
    order = np.argsort(np.linalg.norm(unit - unit[row], axis=1))
    return order[validation.groups[order] != validation.groups[row]][:_NEIGHBOURS]


def _miss(validation: Validation, name: str, row: int) -> str:
    output = validation.output(name)
    pulls = np.abs(validation.pulls(name)).reshape(len(validation.truth), -1)
    largest = np.nanmax(pulls, axis=1)
    cell = np.unravel_index(np.nanargmax(pulls[row]), output.shape)
    nodes = {axis.name: axis.values[i] for axis, i in zip(output.axes, cell, strict=True)}
    place = f" at {assignments(nodes)}" if nodes else ""
    text = (
        f"its {name} is off by {percent(abs(validation.errors(name)[row][cell]))}{place}, which is "
        f"{describe_pull(largest[row])} error bars, where a typical run reaches "
        f"{np.median(largest):.1f}"
    )
    if output.axes:
        known = np.sum(~np.isnan(pulls[row]))
        text += f"; {np.sum(pulls[row] > 5)} of its {known} values miss by more than 5"
    return text
