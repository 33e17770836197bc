"""Which rows are one run, so that no split separates them and no test counts them as unseen."""

import numpy as np

from emulib.arrays import Array

_ROUNDING = 1e-3
"""Tables are often written with four digits."""
_SHARE_OF_THE_SPACING = 0.1
_NEIGHBOURS = 5
_DECADES = 100.0


def group_rows(points: Array, labels: Array | None) -> Array:
    """A number for each row, shared by rows with one label, and by rows at one rounded point.

    Where the rows of a label differ in some parameters, those are draws, and the others alone make
    the point.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    rows = np.arange(len(points))
    links: list[tuple[Array, ...]] = []
    if labels is not None:
        leader = first_equal_row(np.unique(labels, return_inverse=True)[1])
        links.append((rows, leader))
        shared = points[:, (points == points[leader]).all(axis=0)]
        # Unless the labels mean something else, and what they share would lump most runs together.
        if shared.size and 4 * len(np.unique(shared, axis=0)) > len(np.unique(leader)):
            points = shared
    if not points.size:
        return np.zeros(len(rows), int)
    leader = first_equal_row(points)
    links.append((rows, leader))
    distinct = np.unique(leader)
    links.append(tuple(distinct[ends] for ends in _rounded_copies(points[distinct])))
    a, b = np.concatenate(links, axis=1)
    graph = coo_array((np.ones(len(a)), (a, b)), shape=(len(rows), len(rows)))
    return connected_components(graph)[1]


def first_equal_row(rows: Array) -> Array:
    """For each row, the first that equals it."""
    _, first, same = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    return first[same.ravel()]


def _rounded_copies(points: Array) -> tuple[Array, Array]:
    """Pairs that agree to four digits, and lie far closer together than the runs around them."""
    from scipy.spatial import KDTree

    # Over decades, distances are ratios, or all the small values would seem to be one.
    low, high = points.min(axis=0), points.max(axis=0)
    wide = (low > 0) & (high > _DECADES * low)
    places = np.where(wide, np.log(np.where(wide, points, 1.0)), points)
    width = np.where(high > low, np.ptp(places, axis=0), 1.0)
    distances, others = KDTree(places / width).query(places / width, k=[2, _NEIGHBOURS])
    own = np.flatnonzero(distances[:, 0] < _SHARE_OF_THE_SPACING * distances[:, 1])
    a, b = points[own], points[others[own, 0]]
    alike = (np.abs(a - b) <= _ROUNDING * np.abs(a) + 1e-9 * width * ~wide).all(axis=1)
    return own[alike], others[own[alike], 0]
