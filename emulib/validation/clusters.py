"""Finds the runs of a design that lie so close together that they must be held out together."""

import numpy as np

from emulib.arrays import Array
from emulib.data.space import logarithmic
from emulib.data.table import Table

_MOST_RUNS_TO_CLUSTER, _FEWEST_CLUSTERS = 2000, 8
_CLUSTERED = 0.6
"""Runs count as clustered if they make no more than this many clusters for each run."""


def clusters_of(table: Table, groups: Array) -> Array:
    """A number for each row, shared by runs far closer together than a new point is to any.

    Left out alone, such a run would be predicted from its neighbours, and flatter the model.
    Unless much of the design is like that, the result is `groups`.
    """
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial import KDTree

    _, first, run = np.unique(groups, return_index=True, return_inverse=True)
    if not 1 < len(first) <= _MOST_RUNS_TO_CLUSTER or not table.highest_fidelity().all():
        return groups
    points = table.points[first]
    points = np.log(points, out=points.astype(float), where=logarithmic(points))
    unit = (points - points.min(axis=0)) / (np.ptp(points, axis=0) + 1e-300)
    # Each parameter's own values, shuffled, make points of a design with no clusters.
    rng = np.random.default_rng(0)
    probes = np.column_stack([rng.choice(column, 256) for column in unit.T])
    usual = np.median(KDTree(unit).query(probes)[0])
    clusters = fcluster(linkage(unit, "complete"), 0.6 * usual, "distance")
    return (
        clusters[run] if _FEWEST_CLUSTERS <= clusters.max() <= _CLUSTERED * len(first) else groups
    )
