"""Which kernels `GaussianProcess` tries, and which of them it keeps."""

import attrs
import numpy as np

from emulib.arrays import Array
from emulib_backends.learners.evidence import Candidate, Evidence, Settings
from emulib_backends.learners.kernel import ANOVA, MATERN, ROUGH, SMOOTH

ROWS_TO_EXPLORE = 160
"""The search runs on so many rows, and only its two best finds are tuned on more."""
_MOST_NUMBERS_FOR_ANOVA = 4000
"""Rows times inputs. A prediction takes that many exponentials."""
_STEPS_OF_A_PILOT, _STEPS_TO_REFINE = 20, 40
_EXACT, _HOPELESS_NOISE = 1e-7, 0.3
"""Below the first, a noise is none. Above the second, a kernel that explains it has overfitted."""
_CLOSE, _LOOSE = 1e-5, 3e-4
"""The tolerances of a search, and of a short one."""
_COST_OF_WARPING, _COST_OF_A_WARP = 2.0, 0.5
"""Tuned warps pay the first once and the second for each input, or they would always win."""
_MOST_TO_AVERAGE, _LEAST_SHARE = 3, 0.1


def quick_kernel(evidence: Evidence, alone: bool) -> Candidate:
    """A squared exponential, tuned on a part of the rows. `alone` says that y is a scalar."""
    few = evidence.first(ROWS_TO_EXPLORE)
    if alone:
        return min(_with_warps(few, _plain(few)))
    return few.tuned(SMOOTH, _smooth_starts(few), False, 5 * _LOOSE, _STEPS_OF_A_PILOT)


def best_kernels(evidence: Evidence, alone: bool) -> list[tuple[Candidate, float]]:
    """The kernels to average, each with its share, the largest first.

    A scalar (`alone`) gets the wider search, and several kernels where the evidence is weak.
    The groups of a longer output get one each, so that its predictions stay quick.
    """
    few = evidence.first(ROWS_TO_EXPLORE)
    with_anova = evidence.x.size <= _MOST_NUMBERS_FOR_ANOVA
    found = sorted(_wide_search(few, with_anova) if alone else _lean_search(few))
    if len(evidence.x) > len(few.x):
        best = found[0]
        other = next(each for each in found if each.family != best.family)
        first = _refined(evidence, best.family, [best.settings])
        found = sorted([first, _refined(evidence, other.family, [other.settings], first)])
    if found[0].family == MATERN:
        rough = _refined(evidence, ROUGH, _longer(found[0]), found[0])
        found = sorted([*found, _charged(rough) if alone else rough])
    return _shared(found[: _MOST_TO_AVERAGE if alone else 1], evidence.x.shape[1])


def _wide_search(evidence: Evidence, with_anova: bool) -> list[Candidate]:
    """Each family, with fixed warps and with tuned ones."""
    smooth = _plain(evidence)
    families = [MATERN, ANOVA] if with_anova else [MATERN]
    others = [_unwarped(evidence, family, smooth.settings.warps) for family in families]
    return [each for plain in (smooth, *others) for each in _with_warps(evidence, plain)]


def _lean_search(evidence: Evidence) -> list[Candidate]:
    """A squared exponential and a Matern kernel, with tuned warps."""
    smooth = evidence.tuned(SMOOTH, _smooth_starts(evidence), True, _CLOSE)
    if not _EXACT < smooth.kernel.noise < _HOPELESS_NOISE:
        return [smooth, _refined(evidence, MATERN, _longer(smooth), smooth)]
    # What a smooth kernel takes for noise, a rough one may be able to learn.
    fresh = evidence.starts(MATERN, smooth.settings.warps)
    searches = _longer(smooth), [each._replace(noise=np.log(_EXACT)) for each in fresh]
    near, afresh = (evidence.tuned(MATERN, starts, True, _CLOSE) for starts in searches)
    # With few rows and many inputs, a kernel that threads the noise can win by chance.
    return [smooth, near, _charged(afresh)]


def _refined(
    evidence: Evidence, family: str, starts: list[Settings], rival: Candidate | None = None
) -> Candidate:
    """A short search from starts that are near the best."""
    return evidence.tuned(family, starts, True, _LOOSE, _STEPS_TO_REFINE, rival)


def _smooth_starts(evidence: Evidence) -> list[Settings]:
    return [start for warps in _fixed_warps(evidence) for start in evidence.starts(SMOOTH, warps)]


def _fixed_warps(evidence: Evidence) -> list[Array]:
    """Every input raw; and, if that differs, the logarithm of every one that is positive."""
    raw_warps = evidence.raw_warps
    return [raw_warps, 0 * raw_warps] if raw_warps.any() else [raw_warps]


def _plain(evidence: Evidence) -> Candidate:
    """The best squared exponential with fixed warps."""
    return min(_unwarped(evidence, SMOOTH, warps) for warps in _fixed_warps(evidence))


def _unwarped(evidence: Evidence, family: str, warps: Array) -> Candidate:
    """The best kernel of a family, with the input warping held at `warps`."""
    return evidence.tuned(family, evidence.starts(family, warps), False, _CLOSE)


def _with_warps(evidence: Evidence, plain: Candidate) -> list[Candidate]:
    """A kernel with fixed warps, and the same with tuned ones."""
    return [plain, _charged(evidence.tuned(plain.family, [plain.settings], True, _CLOSE))]


def _charged(candidate: Candidate) -> Candidate:
    charge = _COST_OF_WARPING + _COST_OF_A_WARP * len(candidate.settings.warps)
    return attrs.evolve(candidate, cost=candidate.cost + charge)


def _longer(candidate: Candidate) -> list[Settings]:
    """Starts for a rougher family, which needs longer lengths and less noise for the same data."""
    settings = candidate.settings
    return [
        settings._replace(
            lengths=settings.lengths + step,
            linear=settings.linear - 2 * step,
            noise=settings.noise - 4 * step,
            gain=settings.gain - 3 * step,
        )
        for step in (0.3, 1.0)
    ]


def _shared(found: list[Candidate], inputs: int) -> list[tuple[Candidate, float]]:
    """Shares by posterior probability, tempered: tuning overstates it, more so in many inputs."""
    costs = np.array([each.cost for each in found])
    odds = np.exp((costs[0] - costs) / np.sqrt(inputs))
    odds = odds[odds > _LEAST_SHARE]
    return list(zip(found, odds / odds.sum(), strict=False))
