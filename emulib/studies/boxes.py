"""The largest box inside a constrained space: a part of it where parameters are independent."""

import math

import numpy as np

from emulib.data.ranges import Choice, Integer, Log, Range
from emulib.data.space import ParameterSpace
from emulib.errors import SettingError
from emulib.numerics.arrays import Array, slack

_PROBES = 1024
_THINNEST = 1e-6
_MARGIN = 1e-7
"""By this share of a constraint's spread the box stays inside it, as the search is not exact."""


def inner_box(space: ParameterSpace) -> ParameterSpace:
    """The space itself if its constraints cut nothing off; else the largest box that they allow."""
    names = [
        name
        for name, allowed in space.ranges.items()
        if not isinstance(allowed, Choice)
        and any(name in constraint.terms for constraint in space.constraints)
    ]
    if _obeys_constraints(space):
        return space
    probes = space.sample(_PROBES)
    if names and len(probes) > 1:
        ranges = _search(space, names, probes)
        if all(low < high for low, high in ranges.values()):
            box = space.narrowed(ranges)
            if _obeys_constraints(box):
                return box
    raise SettingError(
        f"no box was found inside the domain, {space}; choose ranges that obey the constraints "
        "with `within` (--within NAME=LOW:HIGH)"
    )


def _extremes(space: ParameterSpace, ranges: dict[str, Range]) -> list[tuple[float, float]]:
    """The least and greatest value of each constraint in a box. Each term is monotonic."""
    extremes = []
    for constraint in space.constraints:
        least, greatest = dict(space.fixed), dict(space.fixed)
        for name in constraint.terms.keys() & ranges.keys():
            low, high = ranges[name]
            rising = constraint.terms[name] > 0
            least[name], greatest[name] = (low, high) if rising else (high, low)
        extremes.append((constraint.value(least), constraint.value(greatest)))
    return extremes


def _obeys_constraints(space: ParameterSpace) -> bool:
    pairs = zip(space.constraints, _extremes(space, space.ranges), strict=True)
    for constraint, (least, greatest) in pairs:
        low, high = slack(*constraint.bounds)
        if least < low or greatest > high:
            return False
    return True


def _search(space: ParameterSpace, names: list[str], probes: Array) -> dict[str, Range]:
    """The ranges of `names` with the largest volume. The unknowns are their ends, from 0 to 1."""
    from scipy.optimize import minimize

    spreads = [np.ptp(rule.value(space.columns(probes))) or 1.0 for rule in space.constraints]

    def ranges_at(ends: Array) -> dict[str, Range]:
        return {
            name: (_between(space.ranges[name], low), _between(space.ranges[name], high))
            for name, (low, high) in zip(names, ends.reshape(-1, 2), strict=True)
        }

    def room(ends: Array) -> Array:
        extremes = _extremes(space, space.ranges | ranges_at(ends))
        gaps = []
        for rule, (least, greatest), spread in zip(
            space.constraints, extremes, spreads, strict=True
        ):
            gaps += [(least - rule.bounds[0]) / spread, (rule.bounds[1] - greatest) / spread]
        return np.array([gap - _MARGIN for gap in gaps if math.isfinite(gap)])

    def cost(ends: Array) -> float:
        widths = ends[1::2] - ends[::2]
        return -float(np.sum(np.log(np.maximum(widths, _THINNEST))))

    unit = space.to_unit(probes)[:, [space.names.index(name) for name in names]]
    start = np.quantile(unit, [0.45, 0.55], axis=0).T + np.array([-1e-3, 1e-3])
    found = minimize(
        cost,
        start.ravel().clip(0, 1),
        method="SLSQP",
        bounds=[(0, 1)] * start.size,
        constraints={"type": "ineq", "fun": room},
        tol=1e-10,
    )
    ranges = ranges_at(found.x.round(9))
    for name, (low, high) in ranges.items():
        if isinstance(space.ranges[name], Integer):
            ranges[name] = (math.ceil(low - _THINNEST), math.floor(high + _THINNEST))
    return ranges


def _between(allowed: Range, share: float) -> float:
    low, high = allowed
    if share == 1:
        return high
    return low * (high / low) ** share if isinstance(allowed, Log) else low + share * (high - low)
