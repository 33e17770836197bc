"""The consensus of some suites, and its error on a suite that was left out of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from emulib.arrays import Array
from emulib.cosmology.power.base_model import SpectrumBase
from emulib.cosmology.power.nbody.bands import NODES, RATIO, Bands, examples
from emulib.cosmology.power.nbody.spectra import smooth_step
from emulib.cosmology.power.nbody.suites import Ratios, Suite, ratios_of
from emulib.data.outputs import Axis, Output
from emulib.emulators.consensus import Consensus, combined
from emulib.errors import SettingError
from emulib.jit import splines
from emulib.jit.blocks import in_blocks
from emulib.parts.lookup import lookup
from emulib.progress import track
from emulib.validation.correlation import Correlation
from emulib.validation.result import Validation

_FLOOR, _FLOOR_RISES = 0.01, (0.07, 0.7)
"""An error that all the codes may share, and the k in 1/Mpc over which it sets in."""
_LEAVES_LINEAR_THEORY = (0.0065, 0.03)
_LEAST_ERROR = 5e-4
_EDGES = np.geomspace(0.02, 10, 28)
BINS = np.sqrt(_EDGES[1:] * _EDGES[:-1])
"""In h/Mpc, 0.1 dex apart. A suite is tested in bins, as single modes of a box are noisy."""
_TYPICAL_H, _RUNS_FOR_CORRELATION = 0.68, 36


class Sources:
    """Some suites, each with its ratios to a base and a model of those."""

    def __init__(self, suites: Sequence[Suite], base: SpectrumBase) -> None:
        if not all(isinstance(suite, Suite) for suite in suites):
            raise SettingError("each suite must be an emulib.cosmology.Suite(name, runs)")
        if len({suite.family for suite in suites}) < 2:
            raise SettingError(
                "a consensus needs suites of two families or more; for one suite, use "
                "`emulib train RUNS.nc --base hmcode`"
            )
        self.base, self.ratios = base, [ratios_of(suite, base) for suite in suites]
        self.models = {
            each.suite: Bands(lookup("learner", "matern")()).fit(
                examples(each), folds=0, empty_corners=True
            )
            for each in track(self.ratios, "fitting each suite")
        }

    def consensus(self, without: str | None = None) -> Consensus:
        """That of all the suites, or of all but one family."""
        kept = [suite for suite in self.models if suite.family != without]
        models: Any = [self.models[suite] for suite in kept]
        return Consensus(models, [suite.scatter for suite in kept])

    def validation(self, ratios: Ratios, held_out: bool = True) -> Validation:
        """A suite's binned spectra, beside the base times the consensus of the other families."""
        suite, runs = ratios.suite, ratios.runs
        without = suite.family if held_out else None
        ratio, sigma = correction(self.consensus(without), ratios.features)
        found = np.array([row @ onto(k) for row, k in zip(ratio, ratios.stretched, strict=True)])
        sigma = splines.linear(np.log(NODES), sigma, 2, np.log(ratios.stretched))
        true = np.exp(binned(ratios, np.log(runs.values["power"])))
        output = Output("power", [Axis("z", ratios.z), Axis("k", BINS, "h/Mpc")], log=True)
        return Validation(
            runs.with_outputs([output], {"power": true}),
            {"power": true * np.exp(binned(ratios, found - ratios.values))},
            {"power": binned(ratios, sigma)},
            f"on {suite.name}, in bins of 0.1 dex, by the consensus without {without}",
        )


def correction(consensus: Consensus, features: Array) -> Array:
    """From features (n, z, :), the ln ratio and the correction's error: (2, n, z, nodes)."""

    def both(rows: Array) -> Array:
        found = combined(consensus.models, consensus.scatter, RATIO.name, rows, RATIO.grid)
        return np.stack(found, axis=1)

    ratio, sigma = in_blocks(both, len(NODES), np.concatenate(features)).swapaxes(0, 1)
    sigma = np.hypot(sigma, _FLOOR * smooth_step(NODES, *_FLOOR_RISES))
    sigma = np.hypot(sigma * smooth_step(NODES, *_LEAVES_LINEAR_THEORY), _LEAST_ERROR)
    return np.reshape([ratio, sigma], (2, *features.shape[:2], -1))


def onto(k: Array) -> Array:
    """The matrix from a ratio at the `NODES` to the correction at some stretched k, (nodes, *k).

    The correction is zero in the linear regime, and level past the last node.
    """
    from scipy.interpolate import CubicSpline

    spline = CubicSpline(np.log(NODES), np.eye(len(NODES)), axis=1, bc_type="clamped")
    return spline(np.log(k.clip(NODES[0], NODES[-1]))) * smooth_step(k, *_LEAVES_LINEAR_THEORY)


def binned(ratios: Ratios, values: Array) -> Array:
    """The mean in each bin of values (runs, z, k), where the suite has any: (runs, z, bins)."""
    inside = np.digitize(ratios.k, _EDGES)[:, :, None] == 1 + np.arange(len(BINS))
    known = ~np.isnan(ratios.values + values)
    with np.errstate(invalid="ignore"):
        return np.where(known, values, 0) @ inside / (1.0 * known @ inside)


def correlation_of(tests: Sequence[Validation]) -> Correlation:
    """The correlation across z and k of the residuals on suites that were left out.

    A suite's runs mostly err alike, so each suite counts as one run in choosing how far to trust
    the pattern.
    """
    z, pulls = Axis("z", [0, 0.5, 1, 2, 3], log=True, shift=1.0), []
    for test in tests:
        distances = np.abs(np.log1p(test.output().grid["z"]) - np.log1p(z.values)[:, None])
        rows = (test.residuals() / test.sigmas["power"])[:, distances.argmin(axis=1)]
        rows = rows[~np.isnan(rows).all(axis=(1, 2))]
        pulls.append(np.random.default_rng(0).permutation(rows)[:_RUNS_FOR_CORRELATION])
    groups = np.repeat(np.arange(len(pulls)), [len(rows) for rows in pulls])
    output = Output("power", [z, Axis("k", _TYPICAL_H * BINS, "1/Mpc", log=True)])
    return Correlation.fit(output, np.concatenate(pulls), groups)
