"""The posterior of an emulator's parameters, with its error in the likelihood."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
import xarray as xr
from scipy import linalg
from scipy.spatial import KDTree

from emulib.arrays import Array
from emulib.emulator import Emulator
from emulib.errors import ParameterError, SettingError
from emulib.generation.coordinates import coordinates
from emulib.generation.failure_regions import Failures
from emulib.inference import sampling
from emulib.inference.observation import Measured, Observation
from emulib.inference.posterior import MOST_CALLS, Posterior, numeric, posterior_of
from emulib.inference.priors import Prior
from emulib.inference.target import Target
from emulib.inference.whitening import whitening

INFLATION = 3.0
"""Of the emulator's covariance. Its error is one smooth function, and mimics a shift in the
parameters more than random errors would. With 1, benchmarks/inference.py finds narrow intervals."""
_POINTS_FOR_THE_COVARIANCE, _DRAWS, _BATCH = 24, 1000, 256
_SHARE_AMONG_FAILURES = 0.03
"""Less moves no mean by 0.1 sigma, if it is the tail of a normal posterior that is cut."""

Columns = Mapping[str, Array]


class Analysis:
    """A model, observations and priors, checked against each other. The arguments are `infer`'s."""

    def __init__(
        self,
        model: Emulator,
        observations: Observation | Sequence[Observation],
        priors: Mapping[Any, Any] | None = None,
        fixed: Mapping[str, Any] | None = None,
        derived: Mapping[str, Callable[[Columns], Array]] | None = None,
    ) -> None:
        listed: Any = observations if isinstance(observations, list | tuple) else [observations]
        if not listed or not all(isinstance(each, Observation) for each in listed):
            raise SettingError(f"give an emulib.Observation or a list of them, not {listed!r:.60}")
        self.model, self.fixed, priors = model, dict(fixed or {}), dict(priors or {})
        self.measured = [each.resolve(model.output(each.output)) for each in listed]
        self.values = np.concatenate([each.values for each in self.measured])
        self.noise = linalg.block_diag(*(each.noise for each in self.measured))

        ranges = model.space.ranges
        stated = [name for key in priors for name in np.atleast_1d(key).tolist()]
        for name, value in self.fixed.items():
            if name in stated or np.ndim(value):
                raise SettingError(f"{name} is fixed, so it needs one value and no prior")
        for name in model.space.fixed.keys() & stated:
            raise SettingError(f"{name} can't have a prior: {model.label} holds it fixed")
        usual = {name: ranges[name] for name in self._unstated([*stated, *self.fixed])}
        self.prior, self.derived = Prior(priors | usual, ranges), dict(derived or {})
        for name in self.derived.keys() & {*ranges, *stated, *self.fixed}:
            raise SettingError(f"{name} is a parameter already; give the derived one another name")

        drawn = self.prior(np.random.default_rng(0).normal(size=(_DRAWS, len(self.prior.names))))
        inside = self.contains(**drawn)
        # If none is inside, `derive` raises the model's own error, which names the cause.
        self.probes = {name: column[inside | ~inside.any()] for name, column in drawn.items()}
        self.derive(**self.probes)

    def _unstated(self, stated: Sequence[str]) -> list[str]:
        """The model's parameters that those `stated` leave open, in whatever spelling they are."""
        space = self.model.space
        unstated = [name for name in space.names if name not in stated]
        respelled = sum(name not in space for name in stated)
        for count in range(len(unstated), max(len(unstated) - respelled, 0) - 1, -1):
            for kept in itertools.combinations(unstated, count):
                with contextlib.suppress(ParameterError):
                    self.model._validator([*stated, *kept])
                    return list(kept)
        return unstated

    def contains(self, **parameters: Array) -> Array:
        """Whether the model can answer at these values of the free parameters."""
        return self.model.contains(**parameters, **self.fixed)

    def points(self, parameters: Columns) -> Array:
        """Those of the model's own space."""
        return self.model._checked_points({**parameters, **self.fixed})[0]

    def derive(self, **free: Array) -> Columns:
        """The model's own parameters, in its order, and then the user's derived ones."""
        own = self.model.space.stated(self.points(free))
        own = {name: free.get(name, own[name]) for name in own if name not in self.fixed}
        known = self.model.space.fixed | self.fixed | own | free
        return own | free | {name: function(known) for name, function in self.derived.items()}

    def predict(self, parameters: Columns) -> Array:
        """The predictions for all the measured values, (n, values)."""
        starts = range(0, len(parameters[self.prior.names[0]]), _BATCH)
        batches = [
            {n: c[i : i + _BATCH] for n, c in parameters.items()} | self.fixed for i in starts
        ]
        return np.block(
            [[m.predict(self.model, batch) for m in self.measured] for batch in batches]
        )

    def emulator_covariance(self, parameters: Columns) -> Array:
        """The mean covariance of the emulator's error over the first few of some points.

        It is held fixed in the likelihood, which would otherwise favour wherever it is large.
        """
        rows = itertools.islice(zip(*parameters.values(), strict=True), _POINTS_FOR_THE_COVARIANCE)
        points = [dict(zip(parameters, row, strict=True)) | self.fixed for row in rows]
        total = 0 * self.noise
        for block, joined in self._by_output:
            if joined.output in self.model.error_bars:
                total[block] = sum(joined.emulator_covariance(self.model, at) for at in points)
        return total / len(points)

    @functools.cached_property
    def _by_output(self) -> list[tuple[Any, Measured]]:
        """Each output's block of the covariance, and its observations, which share one error."""
        found, owners = [], np.array([each.output for each in self.measured for _ in each.values])
        for name in dict.fromkeys(each.output for each in self.measured):
            own = [each.places for each in self.measured if each.output == name]
            places = {axis: np.concatenate([each[axis] for each in own]) for axis in own[0]}
            rows = owners == name
            block = np.ix_(rows, rows)
            found.append((block, Measured(name, self.values[rows], self.noise[block], places)))
        return found

    def target(self, added: Array) -> Target:
        """The normal likelihood, with a covariance `added` to the noise's."""
        white = whitening(self.noise + added, len(added))
        return Target(
            lambda **parameters: (self.predict(parameters) - self.values) @ white,
            len(self.values),
            self.prior,
            self.contains,
        )

    def explore(self, added: Array, rng: np.random.Generator) -> Columns:
        """Rough draws from the posterior, in random order."""
        return self.prior(rng.permutation(sampling.temper(self.target(added), rng)[0]))

    def local_covariance(self, rng: np.random.Generator) -> Array:
        """That of the emulator's error at the best fit, then over the posterior that gives."""
        near = self.emulator_covariance(self.explore(0 * self.noise, rng))
        return self.emulator_covariance(self.explore(INFLATION * near, rng))

    def shares(self, quantities: Array, predicted: Array, added: Array) -> Array:
        """The share of each quantity's standard deviation that would go if `added` did.

        It is an ensemble Kalman update of draws (n, quantities), with the precision thus gained.
        """
        white = whitening(self.noise, len(added))
        variances, axes = np.linalg.eigh(white.T @ added @ white)
        gains = np.sqrt(1 - 1 / (1 + np.maximum(variances, 0)))
        x, y = (own - own.mean(axis=0) for own in (quantities, predicted @ white @ axes * gains))
        cross, own = y.T @ x / len(x), y.T @ y / len(y)
        drop = (cross * np.linalg.solve(np.eye(len(own)) + own, cross)).sum(axis=0)
        return 1 - np.sqrt(1 - drop / (x.var(axis=0) + 1e-300))

    def posterior(self, seed: int = 0, most_calls: int = MOST_CALLS) -> Posterior:
        """Sample it."""
        rng = np.random.default_rng([seed, 1])
        added = INFLATION * self.local_covariance(rng)
        found = posterior_of(self.target(added), self.derive, seed=seed, most_calls=most_calls)
        rows = rng.integers(found.log_likelihood.size, size=_DRAWS)
        draws = {name: found.samples[name].values.flat[rows] for name in self.prior.names}
        predicted = self.predict(draws)
        numbers = {name: values.flat[rows] for name, values in numeric(found.samples).items()}
        shares = self.shares(np.reshape([*numbers.values()], (-1, _DRAWS)).T, predicted, added)
        untested = sorted({each.output for each in self.measured} - self.model.error_bars.keys())
        notes = [f"the emulator's error in {name} is unknown, and left out" for name in untested]
        return attrs.evolve(
            found,
            notes=(*found.notes, *notes, *self._among_failures(self.points(draws))),
            emulator_share={} if untested else dict(zip(numbers, shares.tolist(), strict=True)),
            fits=self._fits(predicted),
            model=self.model,
        )

    def _among_failures(self, points: Array) -> list[str]:
        """A note if many of some points are nearest to a failed run, or are likely to fail."""
        if (failures := Failures.of(self.model, None)) is None:
            return []
        runs, own = (coordinates(self.model.space, p) for p in (failures.runs.points, points))
        share = failures.runs.failed[KDTree(runs).query(own)[1]].mean()
        if failures.region:  # among many parameters, the nearest run says little
            share = max(
                share, failures.region.probability(**self.model.space.stated(points)).mean()
            )
        note = (
            f"about {share:.0%} of the posterior lies among failed runs, where the emulator has "
            "none to learn from; if those values are impossible, exclude them by a prior"
        )
        return [note] if share > _SHARE_AMONG_FAILURES else []

    def _fits(self, predicted: Array) -> tuple[xr.Dataset, ...]:
        levels, ends = [0.025, 0.16, 0.84, 0.975], np.cumsum([len(m.values) for m in self.measured])
        parts = np.split(np.quantile(predicted, levels, axis=0), ends[:-1], axis=1)
        return tuple(
            xr.Dataset(
                {
                    "measured": ("value", each.values),
                    "error": ("value", np.sqrt(each.noise.diagonal())),
                    "predicted": (("quantile", "value"), part),
                },
                {"quantile": levels} | {name: ("value", at) for name, at in each.places.items()},
                {"output": each.output},
            )
            for each, part in zip(self.measured, parts, strict=True)
        )
