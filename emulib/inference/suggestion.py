"""Where to simulate next: where a run would most shrink a model's widest error bars."""

import hashlib
from typing import TYPE_CHECKING

import numpy as np

from emulib.arrays import Array
from emulib.data.arguments import flag
from emulib.data.outputs import Output
from emulib.data.ranges import Log, is_discrete
from emulib.data.space import ParameterSpace
from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.errors import SettingError
from emulib.generation.coordinates import coordinates, owners
from emulib.generation.failure_regions import FailureRegion, Failures
from emulib.parts.settings import check_is_emulator, check_whole_number
from emulib.storage.datasets import Data
from emulib.validation.result import node_sizes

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
    """Points of a model's domain to simulate next, the most useful first.

    Among 1,600 random points, each is the one that would most lower the fourth power of the
    relative error bars over the domain, given the training runs and the earlier suggestions. How
    far a run's influence reaches comes from a generic Gaussian process, whatever the learner, in
    which a parameter counts for more the more it moves the outputs. A model without error bars
    uses its learner's own uncertainty, or else the runs' positions alone. With two fidelities the
    error bars are those of the corrected model, and runs of either kind count.

    Parameters
    ----------
    model : Emulator
        A fitted model.
    n : int
        How many points, up to 500. Up to 400, a longer list begins with a shorter one.
    seed : int
        Another seed gives other points that are as good.
    data : dataset or path, optional
        Runs that show where the simulator fails. By default, the model's training runs.
    avoid_failures : bool
        Keep out of the region that the failed runs mark, if they mark one.

    Returns
    -------
    xarray.Dataset
        With no outputs. An identifier in `sample`, such as "new1-3fa29c", has the rank and a digest
        of the point, so those of the next round differ. Where runs failed, the attribute
        `failures` says what was done.

    Examples
    --------
    >>> emulib.suggest(emulib.load("coyote"), 5).to_dataframe()
    """
    avoid_failures = flag("avoid_failures", avoid_failures)
    check_is_emulator(model)
    model.check_fitted()
    check_whole_number("the number of runs", n, 1)
    check_whole_number("the seed", seed, 0)
    if n > _MOST_RUNS:
        raise SettingError(
            f"suggest gives at most {_MOST_RUNS} runs at once, not {n}; for more, extend the design"
        )
    failures = Failures.of(model, data) if avoid_failures else None
    region = failures.region if failures else None
    points = _candidates(model, region, n, np.random.default_rng(seed))
    error = np.max([_relative_error(model, output, points) for output in model.outputs], axis=0)

    space = model.space
    weights = _weights(model, points[:_PROBES])[owners(space)]
    places = weights * coordinates(space, points)
    runs = weights * coordinates(space, model.training_points)
    even = max(1, len(points) // 2)
    chosen = _most_informative(_covariance(places, runs), error / error.max(), even, n)

    rows = [[f"{value:.12g}" for value in point] for point in points[chosen]]
    digests = [hashlib.sha256(" ".join(row).encode()).hexdigest()[:6] for row in rows]
    ids = np.array([f"new{rank}-{digest}" for rank, digest in enumerate(digests, 1)])
    notes = {}
    if failures:
        notes["failures"] = f"{failures}{'; the suggestions avoid it' if region else ''}"
    return Table(space, np.array(rows, float), labels={"sample": ids}, notes=notes).to_dataset()


def _covariance(places: Array, runs: Array) -> Array:
    """That of a generic Gaussian process at `places`, given the `runs` nearest to them."""
    from scipy.spatial import KDTree
    from scipy.spatial.distance import cdist

    distances, nearest = KDTree(runs).query(places, k=[1, 2])
    runs = runs[np.unique(nearest)]
    length = _REACH * np.median(distances[:, 0])

    def kernel(a: Array, b: Array) -> Array:
        return np.exp(-0.5 * np.minimum(cdist(a, b, "sqeuclidean") / length**2, 100))

    across = kernel(runs, places)
    among_runs = kernel(runs, runs) + _JITTER * np.eye(len(runs))
    return kernel(places, places) - across.T @ np.linalg.solve(among_runs, across)


def _most_informative(covariance: Array, error: Array, judged: int, n: int) -> list[int]:
    """Greedy variance reduction (Cohn 1996) at the first `judged` candidates.

    Their variances start at the square of `error`.
    """
    # Error bars soar in a corner, and would draw run after run to the same spot. So they are
    # capped, and a candidate that is better known than most counts for less.
    error = np.minimum(error, 3 * np.median(error))
    scale = error**2 / (covariance.diagonal() + _JITTER)
    chosen: list[int] = []
    for _ in range(n):
        variance = covariance.diagonal() + _JITTER
        gain = (scale**2 * variance)[:judged] @ covariance[:judged] ** 2 / variance
        gain *= np.minimum(variance / np.median(variance), 1) ** 2
        gain[chosen] = -1
        best = int(gain.argmax())
        chosen.append(best)
        covariance = covariance - np.outer(covariance[best], covariance[best] / variance[best])
    return chosen


def _candidates(
    model: Emulator, avoided: FailureRegion | None, n: int, rng: np.random.Generator
) -> Array:
    """Distinct points that have not been run.

    The first half is even, and stands for the domain. The rest lean towards the faces, where
    errors are largest.
    """
    count = max(_CANDIDATES, 2 * n)
    drawn = [_drawn(model.space, avoided, count, evenness, rng) for evenness in (1.0, 0.5)]
    # Whole numbers and options alone give the same points again and again.
    known = len(model.training_points)
    points = np.vstack([model.training_points, *drawn])
    _, first = np.unique(points, axis=0, return_index=True)
    points = points[np.sort(first[first >= known])]
    if len(points) < n:
        raise SettingError(
            f"only {len(points)} points of the domain were found that have not been run, not {n}; "
            "ask for fewer, or widen the ranges"
        )
    return points


def _drawn(
    space: ParameterSpace,
    avoided: FailureRegion | None,
    count: int,
    evenness: float,
    rng: np.random.Generator,
) -> Array:
    """Points of the space: uniform with an `evenness` of 1, and denser at its faces with less."""
    discrete = np.array([is_discrete(allowed) for allowed in space.ranges.values()])
    found = np.empty((0, len(space)))
    allowed = 0
    for _ in range(_MOST_DRAWS):
        points = _rounded(space, space.from_unit(rng.beta(evenness, evenness, (count, len(space)))))
        off_the_faces = discrete | ((points > space.low) & (points < space.high))
        inside = space.contains(points) & off_the_faces.all(axis=1)
        allowed += inside.sum()
        if avoided is not None:
            inside &= ~avoided.contains(points)
        found = np.vstack([found, points[inside]])
        if len(found) >= count:
            return found[:count]
    if allowed >= count:
        raise SettingError(
            f"runs fail nearly everywhere, in {avoided}; narrow the ranges, or pass "
            "avoid_failures=False (--no-avoid-failures)"
        )
    raise SettingError(
        f"the constraints leave too little of the box to search; narrow the ranges: {space}"
    )


def _rounded(space: ParameterSpace, points: Array) -> Array:
    """To about a millionth of each range, so that what is printed is what was checked."""
    rounded = points.copy()
    for i, allowed in enumerate(space.ranges.values()):
        if is_discrete(allowed):
            continue
        width = allowed[1] - allowed[0]
        size = np.minimum(points[:, i], width) if isinstance(allowed, Log) else width
        step = 10 ** np.floor(np.log10(size) - 5)
        rounded[:, i] = np.round(points[:, i] / step) * step
    return rounded


def _sizes(model: Emulator, output: Output) -> Array | float:
    """What turns a change in an output's target into a relative one, at each node."""
    if output.log:
        return 1.0
    return node_sizes(model.function(output, output.grid)(model.training_points[:_PROBES]))


def _relative_error(model: Emulator, output: Output, points: Array) -> Array:
    """The rms of the error bars at each point; or else the emulator's spread, or a constant."""
    sizes = _sizes(model, output)
    if output.name in model.error_bars:
        relative = model._sigma(output, points, output.grid) / sizes
        return np.sqrt(np.mean(relative.reshape(len(points), -1) ** 2, axis=1))
    spread = model.spread(output, points)
    if spread is None or model.error_bars:
        return np.full(len(points), 1e-100)
    return spread / np.sqrt(np.mean(np.square(sizes)))


def _weights(model: Emulator, probes: Array) -> Array:
    """How much each parameter counts in a distance: runs that differ in an idle one are alike."""
    effects = np.zeros(len(model.space))
    for output in model.outputs:
        function = model.function(output, output.grid)
        sizes = _sizes(model, output)
        before = output.target(function(probes))
        for i in range(len(effects)):
            moved = probes.copy()
            moved[:, i] = np.roll(probes[:, i], 1)
            inside = model.space.contains(moved)
            if inside.any():
                change = output.target(function(moved[inside])) - before[inside]
                effects[i] += np.mean((change / sizes) ** 2)
    # The square root of the rms effect, since a large effect that is linear needs few runs.
    return np.maximum((effects / (effects.max() or 1.0)) ** 0.25, _LEAST_WEIGHT)
