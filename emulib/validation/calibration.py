"""Fits error bars to the residuals of held-out runs, so that they hold for any learner.

Each factor of `ErrorBars` is fitted to what the earlier ones leave. The overall level comes last,
from pulls in which no run has had a say in its own trend or hot spot.
"""

import itertools

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.data.ranges import Choice
from emulib.data.space import ParameterSpace
from emulib.validation.correlation import Correlation
from emulib.validation.error_bars import ErrorBars, size_of
from emulib.validation.hot_spots import HotSpots
from emulib.validation.residuals import Residuals, mean_of_known, row_weights
from emulib.validation.trend import fit_trend, with_constraints

_TINY = 1e-100
_SHARES_OF_THE_SPREAD, _PRICE_OF_A_FLOOR = (0.2, 1.0), 6.0
_POWERS = (0.0, 0.25, 0.5, 0.75, 1.0)
_GROWTH = 1.5
"""How much ln(error) is expected to grow towards a face, times the root of the dimension."""
_SHRINKAGE = 4
"""A cell's own residuals are blended with this many runs' worth of the separable profile."""
_COVERAGES = (0.68, 0.93)
_SCARCE, _RUNS_FOR_A_NODE = 0.2, 6
_MOST_PULLS = 20_000


def calibrate(space: ParameterSpace, held: Residuals, correlated: bool = True) -> ErrorBars:
    """The error bars that suit some held-out runs.

    Parameters
    ----------
    space : ParameterSpace
        The model's domain.
    held : Residuals
    correlated : bool
        Whether to fit the correlation along the axes too, which only a covariance needs.
    """
    pulls, least_spread = held.errors, 0.0
    if held.spread is not None:
        least_spread = _least_spread(held, held.spread)
        pulls = _per_row(pulls, np.hypot(held.spread, least_spread))

    power, floor = _dependence_on_size(held, pulls)
    if floor is not None:
        pulls = pulls / size_of(held.predicted, floor) ** power

    shape = _shape(pulls)
    pulls = pulls / shape

    sizes = _row_sizes(pulls)
    # A run's residual may be tiny by luck, and its logarithm would then outweigh all others.
    log_sizes = np.log(np.maximum(sizes, 0.2 * np.median(sizes)))
    places = with_constraints(space, held.unit)
    growth = _expected_growth(space, held, places.shape[1])
    trend, unseen = fit_trend(places, log_sizes, held.groups, growth)
    pulls = _per_row(pulls, np.exp(unseen))

    hot_spots = None
    found = HotSpots.find(held, pulls)
    if found is not None:
        hot_spots, unseen = found
        pulls = pulls / unseen

    # Runs from one part of the domain may widen the bars everywhere, but not narrow them.
    level = _level(pulls, held.groups)
    if held.typical.any() and not held.typical.all():
        level = max(level, _level(pulls[held.typical], held.groups[held.typical]))

    profile = np.asarray(np.maximum(shape * level * _for_scarce_nodes(held), _TINY))
    bars = ErrorBars(
        held.output,
        trend,
        profile,
        hot_spots=hot_spots,
        power=power,
        floor=floor,
        space=space,
        least_spread=least_spread,
    )
    bars = attrs.evolve(bars, typical_scale=float(np.median(bars.scale(held.unit, held.spread))))
    if not correlated or not held.output.axes:
        return bars
    return attrs.evolve(bars, correlation=Correlation.fit(held.output, pulls / level, held.groups))


def _per_row(values: Array, divisors: Array) -> Array:
    return (values.T / divisors).T


def _row_sizes(pulls: Array) -> Array:
    return np.sqrt(mean_of_known(pulls.reshape(len(pulls), -1) ** 2, 1)) + _TINY


def _least_spread(held: Residuals, spread: Array) -> float:
    """The likeliest floor under the spread, for residuals with a Laplace distribution."""
    sizes = _row_sizes(held.errors / (mean_of_known(np.abs(held.errors), 0) + _TINY))
    typical = np.median(spread) + _TINY

    def cost(share: float) -> float:
        floored = np.hypot(spread, share * typical)
        level = np.log(np.mean(sizes / floored)) + np.mean(np.log(floored))
        return held.runs * level + _PRICE_OF_A_FLOOR * share

    return float(min(_SHARES_OF_THE_SPREAD, key=cost) * typical)


def _expected_growth(space: ParameterSpace, held: Residuals, columns: int) -> Array:
    """The weight of each column's square in the trend, before any run is seen."""
    has_faces = np.ones(columns, bool)
    for column, (name, allowed) in enumerate(space.ranges.items()):
        has_faces[column] = not isinstance(allowed, Choice) and name not in held.output.ignores
    return _GROWTH * has_faces / np.sqrt(max(1, has_faces.sum()))


def _dependence_on_size(held: Residuals, pulls: Array) -> tuple[float, Array | None]:
    """The likeliest `power` of `ErrorBars`, for Laplace residuals, and its `floor`."""
    if held.output.log:
        return 0.0, None
    # A residual shows how the error falls only down to the size of its prediction or its truth.
    sizes = np.maximum(np.abs(held.predicted), np.abs(held.predicted + held.errors))
    known = ~np.isnan(pulls)
    sizes = np.where(known.any(axis=0), sizes, np.abs(held.predicted))
    quantile = np.quantile if known.all() else np.nanquantile
    least, small, middle, most = quantile(sizes, [0, 0.1, 0.5, 1], axis=0)
    # Where the output passes through zero, its error does not.
    one_sign = np.abs(np.sign(held.predicted).mean(axis=0)) == 1
    floors = [np.where(one_sign, low, middle) + 1e-12 * most for low in (least, small)]

    def cost(power: float, floor: Array) -> float:
        factors = size_of(held.predicted, floor + _TINY) ** power
        levels = mean_of_known(np.abs(pulls) / factors, 0) + _TINY
        logs = mean_of_known(np.where(known, np.log(factors), np.nan), 0)
        return held.runs * np.mean(np.log(levels) + logs) + power

    power, floor = min(itertools.product(_POWERS, floors), key=lambda option: cost(*option))
    return (power, np.asarray(floor + _TINY)) if power else (0.0, None)


def _shape(pulls: Array) -> Array:
    """The rms at each node. Each run counts alike, so that one corrupt run does not set it."""
    from scipy.ndimage import maximum_filter

    if pulls.ndim == 1:
        return np.ones(())
    # Else the nodes with the largest errors would decide alone how large each run's are.
    rough = mean_of_known(np.abs(pulls), 0) + _TINY
    squares = _per_row(pulls, _row_sizes(pulls / rough)) ** 2
    variance = rough**2 * _steadied_mean(squares / rough**2)
    # Where a few runs err by far, as where a moving step ends, a new one may err a node further.
    rare = variance - 9 * np.quantile(np.nan_to_num(squares), 0.75, axis=0)
    return np.sqrt(np.maximum(variance, 0.1 * maximum_filter(rare, 3))) + _TINY


def _for_scarce_nodes(held: Residuals) -> Array:
    """A factor for nodes that far fewer runs reach than others. Those runs are no fair sample."""
    runs = np.tensordot(row_weights(held.groups), ~np.isnan(held.errors), 1)
    scarce = runs < _SCARCE * np.quantile(runs, 0.75)
    return np.hypot(1, scarce * _RUNS_FOR_A_NODE / np.maximum(runs, 1))


def _steadied_mean(squares: Array) -> Array:
    """The mean of each cell over the runs, steadied where few runs have the cell."""
    count, total = (~np.isnan(squares)).sum(axis=0), np.nansum(squares, axis=0)
    overall = total.sum() / count.sum() + _TINY
    separable = np.full(np.shape(total), overall)
    for dim in range(np.ndim(total)):
        others = tuple(other for other in range(total.ndim) if other != dim)
        along = total.sum(others, keepdims=True) / overall + 0.1
        separable = separable * along / (count.sum(others, keepdims=True) + 0.1)
    return (total + _SHRINKAGE * separable) / (count + _SHRINKAGE)


def _level(pulls: Array, groups: Array) -> float:
    """The least factor that puts 68% of the pulls within 1, and 93% within 2.

    Errors have heavier tails than a normal distribution, so asking for 95% would put far more than
    68% within 1. The quantiles are those of Harrell and Davis (1982), which are steady on few runs.
    """
    from scipy.special import betainc

    sizes = np.abs(pulls).reshape(len(pulls), -1)
    weights = np.broadcast_to(row_weights(groups)[:, None], sizes.shape)
    known = np.flatnonzero(~np.isnan(sizes))
    known = known[np.linspace(0, len(known) - 1, min(len(known), _MOST_PULLS)).astype(int)]
    order = known[np.argsort(sizes.flat[known])]
    ranks, count = np.append(0, np.cumsum(weights.flat[order])), len(np.unique(groups)) + 1
    inner, outer = (
        np.diff(betainc(share * count, (1 - share) * count, ranks / ranks[-1])) @ sizes.flat[order]
        for share in _COVERAGES
    )
    return float(max(inner, outer / 2)) + _TINY
