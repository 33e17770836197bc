"""The distillation set of `WideSpectra`: the points and redshifts at which its teacher is run."""

from collections.abc import Collection, Iterator

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.cosmology.power.wide.inputs import LAST_LATE_Z
from emulib.data.space import ParameterSpace
from emulib.emulators.distillation_set import points_with_edges

_SHARE_NEAR_RUNS, _REACH, _USUAL = 0.7, 0.3, 0.1
_STRETCHES, _ROUNDS = 3, 256
_SHARE_AT_AN_END = 0.04
_NEAREST_EARLY = 0.01
"""In ln(1 + z), past the last late redshift."""


def distillation_points(
    space: ParameterSpace, runs: Array, count: int, ignored: Collection[str]
) -> Array:
    """Points in random order: most near the runs, and the rest anywhere.

    A point near a run lies part of the way to another, but keeps a usual value, such as omk = 0.
    """
    rng, near = np.random.default_rng(0), round(_SHARE_NEAR_RUNS * count)
    starts, ends = rng.choice(runs, near), rng.choice(runs, near)
    moved = starts + rng.uniform(0, _REACH, starts.shape[:1])[:, None] * (ends - starts)
    for column, name in enumerate(space.names):
        values, counts = np.unique(runs[:, column], return_counts=True)
        kept = np.isin(starts[:, column], values[counts > _USUAL * len(runs)])
        kept |= name in space.discrete
        moved[kept, column] = starts[kept, column]
    # Models that differ only in the `ignored` parameters then learn the same linear spectrum.
    ranges = {name: allowed for name, allowed in space.ranges.items() if name not in ignored}
    anywhere = np.tile(runs[0], (count - near, 1))
    own = points_with_edges(attrs.evolve(space, ranges=ranges), count - near)
    anywhere[:, ~np.isin(space.names, list(ignored))] = own
    return rng.permutation(np.vstack([moved, anywhere]))


def redshifts(z: Array, points: Array, early: bool) -> Iterator[tuple[Array, Array, Array]]:
    """Some of the points at a time, with random redshifts, since a network must not see only a few.

    With them comes the matrix that gives values there from those at `z`. If `early`, it gives their
    mean slope in ln(1 + z) from the last late redshift.
    """
    from scipy.interpolate import make_interp_spline

    nodes, joint = np.log1p(z), np.log1p(LAST_LATE_Z)
    spline = make_interp_spline(nodes, np.eye(len(z)), min(3 if early else 5, len(z) - 1))
    ends = [joint + _NEAREST_EARLY if early else nodes[0], nodes[-1]]
    rng = np.random.default_rng(0)
    for some in np.array_split(points, min(len(points), _ROUNDS)):
        shares = (np.arange(_STRETCHES) + rng.random(_STRETCHES)) / _STRETCHES
        at = np.interp(shares, [_SHARE_AT_AN_END, 1 - _SHARE_AT_AN_END], ends)
        matrix = (spline(at) - spline(joint)) / (at[:, None] - joint) if early else spline(at)
        yield some, np.expm1(at), matrix
