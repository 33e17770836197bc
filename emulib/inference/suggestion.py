"""Where to simulate next, for a simulator that Python can't call."""

import hashlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from emulib.arrays import Array
from emulib.data.arguments import flag
from emulib.data.ranges import Log
from emulib.data.space import ParameterSpace
from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.errors import SettingError
from emulib.generation.failure_regions import Failures
from emulib.inference.design import most_informative
from emulib.parts.settings import check_is_emulator, check_whole_number
from emulib.storage.datasets import Data

if TYPE_CHECKING:
    import xarray as xr

_DRAWS, _MOST_RUNS = 10_000, 500


def suggest(
    model: Emulator,
    n: int = 10,
    *,
    observations: Any = None,
    priors: Mapping[Any, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    seed: int = 0,
    data: Data | None = None,
    avoid_failures: bool = True,
) -> "xr.Dataset":
    """Points of a model's domain to simulate next, the most useful first.

    Among 1,000 random points of the domain, or of the posterior if there are observations, each is
    the one that would most lower the variance of a generic Gaussian process over them all, given
    the training runs and the earlier suggestions. With two fidelities, runs of either kind count.

    Parameters
    ----------
    model : Emulator
        A fitted model.
    n : int
        How many points, up to 500. A longer list begins with a shorter one.
    observations, priors, fixed : optional
        As for `infer`.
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
    space, failures = model.space, Failures.of(model, data) if avoid_failures else None
    if observations is not None:
        from emulib.inference.analysis import Analysis

        analysis, rng = Analysis(model, observations, priors, fixed), np.random.default_rng(seed)
        points = analysis.points(analysis.explore(analysis.local_covariance(rng), rng))
    elif priors or fixed:
        raise SettingError("priors and fixed values need observations to go with them")
    else:
        points = space.sample(_DRAWS, seed)
    points, notes = _rounded(space, points), {}
    points = points[space.contains(points)]
    if failures:
        notes["failures"] = f"{failures}{'; the suggestions avoid it' if failures.region else ''}"
    if failures and failures.region:
        points = points[~failures.region.contains(points)]
        if len(points) < n:
            raise SettingError(
                f"runs fail nearly everywhere, in {failures.region}; narrow the ranges, or pass "
                "avoid_failures=False (--no-avoid-failures)"
            )
    points = most_informative(space, points, model.training_points, n)
    if len(points) < n:
        raise SettingError(
            f"only {len(points)} points of the domain were found that have not been run, not {n}; "
            "ask for fewer, or widen the ranges"
        )
    digests = [hashlib.sha256(point.tobytes()).hexdigest()[:6] for point in points]
    ids = np.array([f"new{rank}-{digest}" for rank, digest in enumerate(digests, 1)])
    return Table(space, points, labels={"sample": ids}, notes=notes).to_dataset()


def _rounded(space: ParameterSpace, points: Array) -> Array:
    """To about a millionth of their spread, so that what is printed is what was checked."""
    spread = np.ptp(points, axis=0) if len(points) else 0
    logs = [isinstance(allowed, Log) for allowed in space.ranges.values()]
    sizes = np.where(logs, np.minimum(points, spread), spread)
    digits = 5 - np.floor(np.log10(np.maximum(sizes, 1e-300))).astype(int)
    return np.vectorize(lambda x, n: round(float(x), int(n)), otypes=[float])(points, digits)
