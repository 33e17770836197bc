"""Chooses the runs that teach an emulator most about some region."""

import numpy as np
from scipy.spatial.distance import cdist

from emulib.arrays import Array
from emulib.data.space import ParameterSpace
from emulib.generation.coordinates import coordinates

_CANDIDATES = _NEAREST_RUNS = 1000
_JITTER = 1e-8


def unseen(points: Array, runs: Array) -> Array:
    """The distinct points that are not among `runs`, in their order."""
    _, first = np.unique(np.vstack([runs, points]), axis=0, return_index=True)
    return points[np.sort(first[first >= len(runs)]) - len(runs)]


def most_informative(space: ParameterSpace, region: Array, runs: Array, count: int) -> Array:
    """Up to `count` of the points `region`, not among `runs`, with the most useful first.

    Each most lowers the mean variance over the region of a generic Gaussian process (Cohn 1996).
    Its Matern 5/2 kernel is as wide as the region in every direction, however thin that is.
    """
    region = unseen(region, runs)[:_CANDIDATES]
    if len(region) < 2:
        return region
    places, known = coordinates(space, region), coordinates(space, runs)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(places.T)))
    scaled = axes / np.sqrt(np.maximum(variances, 1e-14) * len(variances))
    places, known = places @ scaled, known @ scaled
    known = known[np.argsort(cdist(known, places).min(axis=1))[:_NEAREST_RUNS]]

    def kernel(a: Array, b: Array) -> Array:
        distance = cdist(a, b)
        return (1 + distance + distance**2 / 3) * np.exp(-distance)

    across, among = kernel(known, places), kernel(known, known) + _JITTER * np.eye(len(known))
    covariance = kernel(places, places) - across.T @ np.linalg.solve(among, across)
    chosen: list[int] = []
    for _ in range(min(count, len(region))):
        variance = np.abs(covariance.diagonal()) + _JITTER
        gain = (covariance**2).sum(axis=0) / variance
        gain[chosen] = -1
        chosen.append(best := int(gain.argmax()))
        covariance -= np.outer(covariance[best], covariance[best] / variance[best])
    return region[chosen]
