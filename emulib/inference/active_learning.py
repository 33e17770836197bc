"""Runs a simulator where a posterior needs it, until the emulator's error no longer matters.

Each round depends only on the runs so far and the seed, so that a killed analysis resumes.
benchmarks/inference.py measures the effect of the constants.
"""

import copy
from collections.abc import Callable

import attrs
import numpy as np

from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.emulators.reduced_basis import ReducedBasis
from emulib.generation.failure_regions import Failures
from emulib.inference.analysis import Analysis, Columns
from emulib.inference.campaign import Campaign
from emulib.inference.design import most_informative
from emulib.inference.posterior import Posterior
from emulib.inference.rotation import Rotation
from emulib.parts.lookup import lookup
from emulib.validation.cross_validation import FEWEST_RUNS, out_of_fold, refit

TOLERANCE = 0.2
"""Of the length of the emulator's error, in units of the noise. It is about the scatter of the
error in ln likelihood, which bounds the shift of any mean, in sigma."""
_AIM = 0.1
"""The share of the emulator's covariance with which the next runs are aimed."""
_CAVEAT = "its runs crowd into one posterior, so the error elsewhere is larger than that measured"


def learn_posterior(
    runs: Campaign, analyse: Callable[[Emulator], Analysis], seed: int, most_calls: int
) -> Posterior:
    """Add runs until the error is under `TOLERANCE`, or the budget is spent, and then sample."""
    blank = analyse(runs.blank)
    batch = max(2 * len(blank.prior.names), FEWEST_RUNS)
    runs.begin()
    while (lacking := 2 * batch - (~runs.table.failed()).sum()) > 0:
        if not _add(runs, blank, blank.probes, lacking):
            break
    while True:
        rng = np.random.default_rng([seed, len(runs.table)])
        model = _fitted(runs.table, batch)
        draws = (analysis := analyse(model)).explore(0 * blank.noise, rng)
        scales = _scales(analysis, runs.table, batch, draws)
        analysis = analyse(_rescaled(model, scales))
        covariance = analysis.emulator_covariance(draws)
        # More runs don't help the interpolation between an axis's nodes, which scales of 0 leave.
        lasting = analyse(_rescaled(model, dict.fromkeys(model.error_bars, 0.0)))
        reducible = covariance - lasting.emulator_covariance(draws)
        matters = np.trace(np.linalg.solve(blank.noise, reducible)) > TOLERANCE**2
        count = max(batch, len(runs.table) // 8)
        if not matters or not _add(runs, analysis, analysis.explore(_AIM * covariance, rng), count):
            break
    found = analysis.posterior(seed, most_calls)
    note = (
        f"after {len(runs.table)} runs the emulator's error still matters, and widens the intervals"
    ) + "; with a larger budget, the same call goes on" * runs.is_spent
    notes = (*found.notes, note) if matters else found.notes
    return attrs.evolve(found, model=model, runs=runs.dataset, notes=notes)


def _add(runs: Campaign, analysis: Analysis, draws: Columns, count: int) -> bool:
    """Run the most useful of some draws, and say whether any was run.

    The failure region is rough until runs have tried the posterior, so it counts once most fail.
    """
    space, failures = analysis.model.space, Failures.of(analysis.model, None)
    region = analysis.points(draws)
    if failures and runs.table.failed()[-count:].mean() > 0.5 and failures.region:
        region = region[~failures.region.contains(region)]
    return runs.run(most_informative(space, region, runs.table.points, count))


def _fitted(table: Table, batch: int) -> Emulator:
    """A Gaussian process, along the axes of the last two batches."""
    features = Rotation.of(table.space, table.outputs, table.points[~table.failed()][-2 * batch :])
    table = attrs.evolve(table, assumptions=(*table.assumptions, _CAVEAT))
    return ReducedBasis(lookup("learner", "gp")(), features=features).fit(
        table, folds=3, empty_corners=True
    )


def _scales(analysis: Analysis, table: Table, batch: int, draws: Columns) -> dict[str, float]:
    """For each output, the ratio of its error to its error bars, among the posterior's `draws`.

    Bars that suit the whole domain are far too wide where runs crowd. The error is that of the last
    batch, held out from a fit, if it lies in the posterior and is not noisy.
    """
    model, table = analysis.model, table.take(~table.failed())
    last = np.arange(len(table)) >= max(len(table) - batch, len(table) / 2)
    newest, fit = model.space.stated(table.points[last]), analysis.target(0 * analysis.noise)
    distances = np.linalg.norm(fit.residuals(**{name: newest[name] for name in draws}), axis=1)
    if np.median(distances) > np.linalg.norm(fit.residuals(**draws), axis=1).max():
        return {}
    held, points = out_of_fold(refit(model, table), table, [last]), analysis.points(draws)[:256]
    return {
        output.name: np.sqrt(
            np.nanmean(held.residuals(output.name).errors ** 2)
            / np.mean(model._sigma(output, points, output.grid) ** 2)
        )
        for output in model.outputs
        if output.name not in table.noise
    }


def _rescaled(model: Emulator, scales: dict[str, float]) -> Emulator:
    scaled = copy.copy(model)
    scaled.error_bars = {
        name: attrs.evolve(bars, profile=bars.profile * scales.get(name, 1))
        for name, bars in model.error_bars.items()
    }
    return scaled
