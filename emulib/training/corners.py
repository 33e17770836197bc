"""Finds the corners of a box that a suite of simulations left empty."""

import itertools
import math

import numpy as np

from emulib.data.space import Constraint, ParameterSpace, logarithmic
from emulib.numerics.arrays import Array

_ANGLES = np.radians(np.arange(10, 81, 5))
_FALSE_ALARMS = 1e-3
"""How often a design that fills its box evenly is thought to have an empty corner."""
_MARGIN = 6.0
"""A cut leaves room for this many more runs, so that it all but never falls inside the design's true edge."""
_PROBES = 1 << 15
_MOST_CUTS = 8


def empty_corners(space: ParameterSpace, points: Array, n: int) -> list[Constraint]:
    """Bounds on weighted sums of two parameters that cut off what is too large to be empty by chance.

    If n distinct runs fill a region evenly, a given share f of it is empty with probability (1 -
    f)^n. The region here is the part of the space that the runs span, so a range declared wider on
    purpose is left alone.
    """
    low, width = points.min(axis=0), np.ptp(points, axis=0)
    pairs = list(itertools.combinations(np.flatnonzero(width).tolist(), 2))
    if not pairs:
        return []
    # The least share that can't be empty by chance. Neighbouring directions see nearly the same
    # corner, so each of a pair's four corners counts as about four trials.
    smallest = 1 - math.exp(math.log(_FALSE_ALARMS / (16 * len(pairs))) / n)
    probes = low + width * np.random.default_rng(0).random((_PROBES, len(space)))
    for i in np.flatnonzero(logarithmic(points)).tolist():
        probes[:, i] = low[i] * (1 + width[i] / low[i]) ** ((probes[:, i] - low[i]) / width[i])
    probes = probes[space.contains(probes)]
    cuts: list[Constraint] = []
    while len(cuts) < _MOST_CUTS and len(probes) > 1000:
        best = (smallest, 0, 0, 0.0, 0.0)
        for i, j in pairs:
            # The last slope is that of the plain sum, such as w0 + wa, which wins a near tie.
            slopes = np.append(np.tan(_ANGLES) * width[i] / width[j], 1.0)
            weights = np.array(
                [(a, b * slope) for a in (1, -1) for b in (1, -1) for slope in slopes]
            )
            last = (points[:, [i, j]] @ weights.T).max(axis=0)
            empty = (probes[:4096, [i, j]] @ weights.T > last).mean(axis=0)
            merit = np.where((empty > smallest) & (np.abs(weights[:, 1]) == 1), 1.2 * empty, empty)
            best = max(best, (merit.max(), i, j, *weights[merit.argmax()]))  # type: ignore[assignment]
        share, i, j, a, b = best
        if share <= smallest:
            break
        values = a * probes[:, i] + b * probes[:, j]
        last_run = (a * points[:, i] + b * points[:, j]).max()
        filled = np.mean(values <= last_run)
        bound = float(np.quantile(values, min(1, filled * (1 + _MARGIN / n))))
        terms = {space.names[i]: 1.0, space.names[j]: b / a}
        cuts.append(Constraint(terms, high=bound) if a > 0 else Constraint(terms, low=-bound))
        # The margin is empty too, and must not be found again.
        probes = probes[values <= last_run]
    return cuts
