"""The largest box inside a constrained space: a part of it where parameters are independent."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from emulib.arrays import Array, slack
from emulib.data.ranges import Integer, Log, from_unit
from emulib.data.space import ParameterSpace
from emulib.errors import SettingError

_PROBES = 1024
_THINNEST = 1e-6
_MARGIN = 1e-7
"""By this share of a constraint's spread the box stays inside it, as the search is not exact."""


def inner_box(space: ParameterSpace) -> ParameterSpace:
    """The space itself if its constraints cut nothing off; else the largest box that they allow."""
    if (_margins(space, {}) >= 0).all():
        return space
    probes = space.sample(_PROBES)
    ranges = _search(space, probes) if len(probes) > 1 else {}
    if all(low < high for low, high in ranges.values()) and (_margins(space, ranges) >= 0).all():
        return space.narrowed(ranges)
    raise SettingError(
        f"no box was found inside the domain, {space}; choose ranges that obey the constraints "
        "with `within` (--within NAME=LOW:HIGH)"
    )


def _margins(space: ParameterSpace, narrower: Mapping[str, Any], exact: bool = False) -> Array:
    """How far a box stays from each constraint's low and high bound, as (2, constraints).

    Each term is monotonic, so a constraint is least and greatest at two opposite corners. Unless
    `exact`, the bounds allow for rounding, as the space does.
    """
    ranges, margins = space.ranges | dict(narrower), []
    for constraint in space.constraints:
        varied = constraint.terms.keys() & ranges.keys()
        corners = {
            n: np.array([*ranges[n]], float)[:: 1 if constraint.terms[n] > 0 else -1]
            for n in varied
        }
        bounds = constraint.bounds if exact else slack(*constraint.bounds)
        margins.append((constraint.value(space.fixed | corners) - np.array(bounds)) * [1, -1])
    return np.transpose(margins)


def _search(space: ParameterSpace, probes: Array) -> dict[str, Any]:
    """The constrained parameters' ranges with the largest volume, given points of the space."""
    from scipy.optimize import minimize

    names = [name for name in space.names if any(name in each.terms for each in space.constraints)]
    # Whole numbers vary smoothly until the end.
    whole = [r if isinstance(r := space.ranges[name], Log) else (r[0], r[1]) for name in names]
    spreads = [np.ptp(each.value(space.columns(probes))) or 1.0 for each in space.constraints]

    def ranges_at(ends: Array) -> dict[str, Any]:
        """The unknowns are the ranges' ends, from 0 to 1."""
        return dict(zip(names, map(tuple, map(from_unit, whole, ends.reshape(-1, 2))), strict=True))

    bounded = np.isfinite(_margins(space, {}))
    unit = space.to_unit(probes)[:, [space.names.index(name) for name in names]]
    start = np.quantile(unit, [0.45, 0.55], axis=0).T + np.array([-1e-3, 1e-3])
    found = minimize(
        lambda ends: -np.log(np.maximum(ends[1::2] - ends[::2], _THINNEST)).sum(),
        start.ravel().clip(0, 1),
        method="SLSQP",
        bounds=[(0, 1)] * start.size,
        constraints={
            "type": "ineq",
            "fun": lambda ends: (
                (_margins(space, ranges_at(ends), True) / spreads)[bounded] - _MARGIN
            ),
        },
        tol=1e-10,
    )
    ranges = ranges_at(found.x.round(9))
    for name, (low, high) in ranges.items():
        if isinstance(space.ranges[name], Integer):
            ranges[name] = (math.ceil(low - _THINNEST), math.floor(high + _THINNEST))
    return ranges
