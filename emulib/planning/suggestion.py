"""Where to simulate next: where a run would most shrink a model's widest error bars."""

import hashlib
from typing import TYPE_CHECKING

import numpy as np

from emulib.data.outputs import Output
from emulib.data.space import ParameterSpace
from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.errors import SettingError
from emulib.numerics.arrays import Array
from emulib.parts.settings import check_is_emulator, check_whole_number
from emulib.planning.failures import FailureRegion, Failures
from emulib.storage.datasets import Data

if TYPE_CHECKING:
    import xarray as xr

_CANDIDATES = 800
_MOST_RUNS = 500
_MOST_DRAWS = 256
_PROBES = 24
_LEAST_WEIGHT = 0.1
"""What an idle parameter counts in a distance, beside 1 for the most telling."""
_REACH = 2.0
"""How far a run's influence reaches, in typical distances from a point to its nearest run."""
_JITTER = 1e-6


def suggest(
    model: Emulator,
    n: int = 10,
    *,
    seed: int = 0,
    data: Data | None = None,
    avoid_failures: bool = True,
) -> "xr.Dataset":
    """n points of a fitted model's domain, the most useful first, as a dataset with no outputs.

    Each is the candidate that would most lower the fourth power of the relative error bars over the
    domain, given the training runs and the earlier suggestions. The identifiers in `sample` come
    from the points' values, so those of another round of suggestions differ.

    They avoid the region where the simulator fails, if the failed runs of `data`, or else of the
    model's training, make one. Where runs failed, the result's attribute `failures` says what was
    done.
    """
    check_is_emulator(model)
    model.check_fitted()
    check_whole_number("the number of runs", n, 1)
    check_whole_number("the seed", seed, 0)
    if n > _MOST_RUNS:
        raise SettingError(
            f"suggest gives at most {_MOST_RUNS} runs at once, not {n}; for more, extend the design"
        )
    region, notes = _to_avoid(model, data) if avoid_failures else (None, {})
    space, rng, count = model.space, np.random.default_rng(seed), max(_CANDIDATES, 2 * n)
    # Half the candidates lean towards the faces, where errors are largest; the even half also
    # stands for the domain.
    points = np.vstack(
        [_candidates(space, region, count, evenness, rng) for evenness in (1.0, 0.5)]
    )
    error = np.max([_relative_error(model, output, points) for output in model.outputs], axis=0)
    weights = _weights(model, points[:_PROBES])
    places, runs = (weights * space.to_unit(x) for x in (points, model.training_points))
    chosen = _most_informative(_covariance(places, runs), error / error.max(), count, n)
    rows = [[f"{value:.12g}" for value in point] for point in points[chosen]]
    ids = [
        f"new{rank}-{hashlib.sha256(' '.join(row).encode()).hexdigest()[:6]}"
        for rank, row in enumerate(rows, 1)
    ]
    return Table(
        space, np.array(rows, float), labels={"sample": np.array(ids)}, notes=notes
    ).to_dataset()


def _to_avoid(model: Emulator, data: Data | None) -> tuple[FailureRegion | None, dict[str, str]]:
    """The region where runs fail, and the dataset's attribute that tells of it."""
    if (failures := Failures.of(model, data)) is not None:
        return failures.region, {
            "failures": f"{failures}{'; the suggestions avoid it' if failures.region else ''}"
        }
    return None, {}


def _covariance(places: Array, runs: Array) -> Array:
    """That of a generic Gaussian process at `places`, given the `runs` nearest to them. It suits any learner."""
    from scipy.spatial import KDTree
    from scipy.spatial.distance import cdist

    distances, nearest = KDTree(runs).query(places, k=[1, 2])
    runs, length = runs[np.unique(nearest)], _REACH * np.median(distances[:, 0])

    def kernel(a: Array, b: Array) -> Array:
        return np.exp(-0.5 * np.minimum(cdist(a, b, "sqeuclidean") / length**2, 100))

    across = kernel(runs, places)
    return kernel(places, places) - across.T @ np.linalg.solve(
        kernel(runs, runs) + _JITTER * np.eye(len(runs)), across
    )


def _most_informative(covariance: Array, error: Array, judged: int, n: int) -> list[int]:
    """Greedy variance reduction (Cohn 1996) at the first `judged` candidates, whose variances start at `error`^2."""
    scale = error**2 / (covariance.diagonal() + _JITTER)
    chosen: list[int] = []
    for _ in range(n):
        variance = covariance.diagonal() + _JITTER
        gain = (scale**2 * variance)[:judged] @ covariance[:judged] ** 2 / variance
        gain[chosen] = -1
        chosen.append(best := int(gain.argmax()))
        covariance = covariance - np.outer(covariance[best], covariance[best] / variance[best])
    return chosen


def _candidates(
    space: ParameterSpace,
    avoided: FailureRegion | None,
    count: int,
    evenness: float,
    rng: np.random.Generator,
) -> Array:
    """Points of the space: uniform with an `evenness` of 1, and denser towards its faces with less.

    They are rounded to about a millionth of each range first, so that what is printed is what was
    checked.
    """
    steps = 10 ** np.floor(np.log10(space.high - space.low) - 5)
    found = np.empty((0, len(space)))
    allowed = 0
    for _ in range(_MOST_DRAWS):
        points = (
            np.round(space.from_unit(rng.beta(evenness, evenness, (count, len(space)))) / steps)
            * steps
        )
        inside = space.contains(points) & ((points > space.low) & (points < space.high)).all(axis=1)
        allowed += inside.sum()
        if avoided is not None:
            inside &= ~avoided.contains(points)
        if len(found := np.vstack([found, points[inside]])) >= count:
            return found[:count]
    if allowed >= count:
        raise SettingError(
            f"runs fail nearly everywhere, in {avoided}; narrow the ranges, or pass "
            "avoid_failures=False (--no-avoid-failures)"
        )
    raise SettingError(
        f"the constraints leave too little of the box to search; narrow the ranges: {space}"
    )


def _size(model: Emulator, output: Output) -> float:
    """What turns a change in an output's target into a relative one."""
    if output.log:
        return 1.0
    return (
        float(
            np.sqrt(
                np.mean(model.function(output, output.grid)(model.training_points[:_PROBES]) ** 2)
            )
        )
        or 1.0
    )


def _relative_error(model: Emulator, output: Output, points: Array) -> Array:
    """The rms of the error bars at each point. Without them, the emulator's own spread, or else a constant."""
    spread = model.spread(output, points)
    if (bars := model.error_bars.get(output.name)) is not None:
        error = bars.scale(model.space.to_unit(points), spread) * np.sqrt(np.mean(bars.profile**2))
    elif spread is None or model.error_bars:
        return np.full(len(points), 1e-100)
    else:
        error = spread
    return error / _size(model, output)


def _weights(model: Emulator, probes: Array) -> Array:
    """How much each parameter counts in a distance: two runs that differ only in an idle one are nearly alike."""
    effects = np.zeros(len(model.space))
    for output in model.outputs:
        function, size = model.function(output, output.grid), _size(model, output)
        before = output.target(function(probes))
        for i in range(len(effects)):
            moved = probes.copy()
            moved[:, i] = np.roll(probes[:, i], 1)
            if (inside := model.space.contains(moved)).any():
                effects[i] += (
                    np.mean((output.target(function(moved[inside])) - before[inside]) ** 2)
                    / size**2
                )
    # The square root of the rms effect, since a large effect that is linear needs few runs.
    return np.maximum((effects / (effects.max() or 1.0)) ** 0.25, _LEAST_WEIGHT)
