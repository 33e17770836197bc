"""Learns from a dataset's failed runs where a simulator fails."""

import math
from typing import Any, Self

import attrs
import numpy as np

from emulib.data.runs import Runs
from emulib.data.space import ParameterSpace, logarithmic
from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.errors import DatasetError, ParameterError
from emulib.numerics.arrays import Array
from emulib.parts.lookup import lookup
from emulib.planning.classifier import Classifier
from emulib.planning.failure_patterns import best_settings, chance, ranked_columns
from emulib.storage.datasets import Data, as_table
from emulib.training.held_out import usable

FEWEST_RUNS = 4
"""A region needs so many failed runs, and so many others."""
_FALSE_ALARMS = 1e-3
"""How often failures that strike at random are thought to depend on the parameters."""
_RISK = 0.25
"""The region is where this share of the runs fail that would succeed elsewhere. Below a half, it leaves a margin."""
_MOST_RUNS = 1500
"""Of more runs, so many test for chance and choose the classifier's settings."""


@attrs.frozen(eq=False)
class FailureRegion:
    """Where runs are likely to fail. `parameters` are those that it depends on, the most telling first."""

    runs: Runs
    parameters: tuple[str, ...]
    classifier: Classifier

    @property
    def space(self) -> ParameterSpace:
        return self.runs.space

    def contains(self, points: Array) -> Array:
        """Whether each row of `points`, with a column for each of `space.names`, lies in the region."""
        return self.classifier.predict(self._inputs(points))

    def probability(self, /, **parameters: Any) -> Array:
        """The probability that a run fails, for parameters by name, in the shape that they broadcast to."""
        points, shape = self.space.stack(parameters, "the dataset", "the range of the dataset")
        return self.classifier.probability(self._inputs(points)).reshape(shape)

    def _inputs(self, points: Array) -> Array:
        if np.ndim(points) != 2 or np.shape(points)[1] != len(self.space):
            raise ParameterError(
                f"points must have a column for each of {', '.join(self.space.names)}, not the "
                f"shape {np.shape(points)}"
            )
        return _coordinates(self.runs, points)[
            :, [self.space.names.index(name) for name in self.parameters]
        ]

    def __str__(self) -> str:
        runs, inside = self.runs, self.contains(self.runs.points)
        others = ~np.isin(runs.groups, runs.groups[runs.failed])
        shares = [
            f"{runs.count(rows & inside)} of the {runs.count(rows)}"
            for rows in (runs.failed, others)
        ]
        return f"a region in {', '.join(self.parameters)} that holds {shares[0]} failed runs and {shares[1]} others"


def failure_region(data: Data) -> FailureRegion | None:
    """Where the simulator of a dataset fails; None if its failed runs are too few, or could have struck at random.

    A run has failed if all of some output is NaN. The rows of one `group` count as one run.
    """
    return _learn_region(Runs.of(as_table(data)))


@attrs.frozen(eq=False)
class Failures:
    """The failed runs that bear on a model, and their region if they make one. `source` says whose runs they are."""

    runs: Runs
    source: str
    region: FailureRegion | None

    @classmethod
    def of(cls, model: Emulator, data: Data | None) -> Self | None:
        """Those of `data`, in the model's parameters, or else of its training; whichever first make a region."""
        sources = {"runs given": None if data is None else _given_runs(model, as_table(data))}
        found = []
        for source, runs in (sources | {"training runs": _training_runs(model)}).items():
            if runs is not None and runs.failed.any():
                found.append(cls(runs, source, _learn_region(runs)))
                if found[-1].region is not None:
                    return found[-1]
        return found[0] if found else None

    def __str__(self) -> str:
        failed, runs = self.runs.count(self.runs.failed), self.runs.count()
        if self.region is not None:
            pattern = f"they mark {self.region}"
        elif min(failed, self.runs.count(~self.runs.failed)) < FEWEST_RUNS:
            pattern = f"a region needs at least {FEWEST_RUNS} failed runs and {FEWEST_RUNS} others"
        else:
            pattern = "they are too scattered to make a region"
        return f"{failed} of the {runs} {self.source} failed; {pattern}"


def _given_runs(model: Emulator, table: Table) -> Runs:
    # A model may assume values that the dataset does not state.
    points = model.points_of(attrs.evolve(table, space=usable(model, table)[0].space))
    return Runs.of(attrs.evolve(table, space=model.space, points=points))


def _training_runs(model: Emulator) -> Runs | None:
    """None unless the model has a record of runs that failed."""
    if (failed := model.failed_points) is None:
        return None
    points = np.vstack([model.training_points, failed])
    groups = np.append(model.training_groups, -1 - model.failed_groups)
    groups = Table(model.space, points, model.outputs, labels={"group": groups}).groups()
    return Runs(model.space, points, np.arange(len(points)) >= len(model.training_points), groups)


def _learn_region(runs: Runs) -> FailureRegion | None:
    if runs.failed.all():
        raise DatasetError(
            "every run of the dataset has failed, so nothing shows where the failures end"
        )
    if not len(runs.space) or min(runs.count(runs.failed), runs.count(~runs.failed)) < FEWEST_RUNS:
        return None
    rng = np.random.default_rng(0)
    x = _coordinates(runs, runs.points)
    # One row stands for each run, since its draws are not independent.
    shuffled = rng.permutation(len(x))
    rows = rng.permutation(shuffled[np.unique(runs.groups[shuffled], return_index=True)[1]])
    rows = np.concatenate(
        [rows[runs.failed[rows] == label][: _MOST_RUNS // 2] for label in (True, False)]
    )
    if (
        min((y := runs.failed[rows]).sum(), (~y).sum()) < FEWEST_RUNS
        or chance(x[rows], y, rng) > _FALSE_ALARMS
    ):
        return None

    count, settings, scores = best_settings(x[rows], y)
    weights = 1 / np.bincount(runs.groups)[runs.groups]
    # Where the runs were thinned, each stands for several of its class.
    stands_for = np.where(
        y, weights[runs.failed].sum() / y.sum(), weights[~runs.failed].sum() / (~y).sum()
    )
    safest = np.argsort(scores)[: math.ceil((~y).sum() / 2)]
    background = np.average(y[safest], weights=stands_for[safest])
    if (risk := background + _RISK * (1 - background)) >= 1:
        return None
    columns = ranked_columns(x[rows], y)[:count]
    classifier = lookup("classifier", "logistic")(
        **settings, false_positive_cost=risk, false_negative_cost=1 - risk
    )
    classifier.fit(x[:, columns], runs.failed, weights)
    region = FailureRegion(runs, tuple(runs.space.names[i] for i in columns), classifier)
    return region if runs.count(runs.failed & region.contains(runs.points)) >= FEWEST_RUNS else None


def _coordinates(runs: Runs, points: Array) -> Array:
    """Logarithms of what was sampled in its logarithm. Past the outermost runs, the answer is that at their edge."""
    x = np.clip(points, runs.points.min(axis=0), runs.points.max(axis=0))
    return np.log(x, out=x, where=logarithmic(runs.points))
