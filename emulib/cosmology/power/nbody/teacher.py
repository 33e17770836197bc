"""The consensus of some suites: exact, and too slow for a likelihood."""

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.cosmology.power.nbody.bands import NODES, RATIO
from emulib.cosmology.power.nbody.spectra import smooth_step
from emulib.emulators.consensus import Consensus, combined

_FLOOR, _FLOOR_RISES = 0.01, (0.07, 0.7)
"""An error that all the codes may share, and the k in 1/Mpc over which it sets in."""
_LEAVES_LINEAR_THEORY = (0.0065, 0.03)
_LEAST_ERROR = 5e-4
_ROWS_AT_ONCE = 1000


def onto(k: Array) -> Array:
    """The matrix from a ratio at the `NODES` to the correction at some stretched k, (nodes, *k).

    The correction is zero in the linear regime, and level past the last node.
    """
    from scipy.interpolate import CubicSpline

    spline = CubicSpline(np.log(NODES), np.eye(len(NODES)), axis=1, bc_type="clamped")
    return spline(np.log(k.clip(NODES[0], NODES[-1]))) * smooth_step(k, *_LEAVES_LINEAR_THEORY)


@attrs.frozen(eq=False)
class Teacher:
    """From rows of features: the ratio, and the error of the correction, each (..., nodes)."""

    consensus: Consensus

    def __call__(self, features: Array) -> tuple[Array, Array]:
        rows, models = features.reshape(-1, features.shape[-1]), self.consensus.models
        parts = [
            combined(models, self.consensus.scatter, RATIO.name, some, RATIO.grid)
            for some in np.array_split(rows, 1 + len(rows) // _ROWS_AT_ONCE)
        ]
        ratio, sigma = np.concatenate(parts, axis=1).reshape(2, *features.shape[:-1], -1)
        sigma = np.hypot(sigma, _FLOOR * smooth_step(NODES, *_FLOOR_RISES))
        return ratio, np.hypot(sigma * smooth_step(NODES, *_LEAVES_LINEAR_THEORY), _LEAST_ERROR)
