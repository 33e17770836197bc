"""Which redshifts of which runs each network of `WideSpectra` learns from."""

import numpy as np

from emulib.cosmology.power.wide.inputs import LAST_LATE_Z
from emulib.numerics.arrays import Array

_STRETCHES, _ROUNDS = 3, 256
_SHARE_AT_AN_END = 0.04
_NEAREST_EARLY = 0.01
"""In ln(1 + z), past the last late redshift."""


def between_nodes(z: Array, values: Array, early: bool) -> list[tuple[Array, Array, Array]]:
    """Values (runs, z, nodes) at random redshifts, since a network must not see only a few.

    Each item has some runs, their redshifts, and their values there. If `early`, those are the
    mean slope in ln(1 + z) from the last late redshift. Runs with gaps are left out.
    """
    from scipy.interpolate import make_interp_spline

    used = np.ones(len(z), bool) if early else z <= LAST_LATE_Z * (1 + 1e-9)
    places, joint = np.log1p(z[used]), np.log1p(LAST_LATE_Z)
    degree = min(3 if early else 5, len(places) - 1)
    spline = make_interp_spline(places, np.eye(len(places)), degree)
    ends = [joint + _NEAREST_EARLY if early else places[0], places[-1]]
    whole = np.flatnonzero(~np.isnan(values[:, used, 0]).any(axis=1))

    rng, examples = np.random.default_rng(0), []
    for runs in np.array_split(rng.permutation(whole), min(len(whole), _ROUNDS)):
        shares = (np.arange(_STRETCHES) + rng.random(_STRETCHES)) / _STRETCHES
        at = np.interp(shares, [_SHARE_AT_AN_END, 1 - _SHARE_AT_AN_END], ends)
        weights = (spline(at) - spline(joint)) / (at[:, None] - joint) if early else spline(at)
        examples.append((runs, np.expm1(at), weights @ values[runs][:, used]))
    return examples
