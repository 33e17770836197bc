"""Tests a correction on a suite, in bins of 0.1 dex."""

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.cosmology.power.nbody.bands import NODES
from emulib.cosmology.power.nbody.suites import Ratios
from emulib.cosmology.power.nbody.teacher import Teacher, onto
from emulib.data.outputs import Axis, Output
from emulib.jit import splines
from emulib.validation.correlation import Correlation
from emulib.validation.result import Validation

_EDGES = np.geomspace(0.02, 10, 28)
BINS = np.sqrt(_EDGES[1:] * _EDGES[:-1])
"""In h/Mpc."""
_TYPICAL_H, _RUNS_FOR_CORRELATION = 0.68, 36
_CORRELATED = Output(
    "power",
    [
        Axis("z", [0, 0.5, 1, 2, 3], log=True, shift=1.0),
        Axis("k", _TYPICAL_H * BINS, "1/Mpc", log=True),
    ],
)


def binned(ratios: Ratios, values: Array) -> Array:
    """The mean in each bin of values (runs, z, k), where the suite has any: (runs, z, bins)."""
    inside = np.digitize(ratios.k, _EDGES)[:, :, None] == 1 + np.arange(len(BINS))
    known = ~np.isnan(ratios.values + values)
    with np.errstate(invalid="ignore"):
        return np.where(known, values, 0) @ inside / (1.0 * known @ inside)


@attrs.frozen(eq=False)
class Misses:
    """ln of a prediction over a suite's spectra, and its error: each (runs, z, bins)."""

    ratios: Ratios
    values: Array
    sigma: Array

    @classmethod
    def of(cls, teacher: Teacher, ratios: Ratios) -> "Misses":
        """Those of the base with the teacher's correction."""
        ratio, sigma = teacher(ratios.features)
        found = np.array([row @ onto(k) for row, k in zip(ratio, ratios.stretched, strict=True)])
        sigma = splines.linear(np.log(NODES), sigma, 2, np.log(ratios.stretched))
        return cls(ratios, binned(ratios, found - ratios.values), binned(ratios, sigma))

    def validation(self, method: str) -> Validation:
        """These misses, beside the suite's binned spectra."""
        runs, axes = self.ratios.runs, [Axis("z", self.ratios.z), Axis("k", BINS, "h/Mpc")]
        true = np.exp(binned(self.ratios, np.log(runs.values["power"])))
        truth = runs.with_outputs([Output("power", axes, log=True)], {"power": true})
        predicted = {"power": true * np.exp(self.values)}
        return Validation(truth, predicted, {"power": self.sigma}, method)


def correlation_of(trials: list[Misses]) -> Correlation:
    """How the misses on suites that were left out go together.

    A suite's runs mostly miss alike, so each suite counts as one run in choosing how far to trust
    the pattern.
    """
    pulls = []
    for trial in trials:
        nearest = np.abs(np.log1p(trial.ratios.z) - np.log1p(_CORRELATED.grid["z"])[:, None])
        rows = (trial.values / trial.sigma)[:, nearest.argmin(axis=1)]
        rows = rows[~np.isnan(rows).all(axis=(1, 2))]
        pulls.append(np.random.default_rng(0).permutation(rows)[:_RUNS_FOR_CORRELATION])
    groups = np.repeat(np.arange(len(pulls)), [len(rows) for rows in pulls])
    return Correlation.fit(_CORRELATED, np.concatenate(pulls), groups)
