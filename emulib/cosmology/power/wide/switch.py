"""Where CAMB's Halofit gives the linear spectrum: wherever k_nl would be over 100 h/Mpc.

The spectrum jumps there, by a factor of 30 at k = 50/Mpc, which no network can follow.
"""

from collections.abc import Callable
from typing import Self

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.jit.namespace import xp
from emulib.parts.part import Part

_LN_X = np.linspace(-9, 1, 21)
"""ln(k R), for the variance in a Gaussian window of R = 0.01 Mpc/h."""
_WEIGHTS = 0.5 * np.exp(3 * _LN_X - np.exp(2 * _LN_X)) * 100**3 / (2 * np.pi**2)
_NEAR = 0.1
"""The rows whose ln(variance) is within this of 0 show where the switch is."""


def predictors(log_linear: Callable[[Array], Array], h: Array, last_k: float) -> Array:
    """The switch's inputs, (n, z, 3): ln of the variance in 0.01 Mpc/h, the last slope, ln h.

    `log_linear` takes k (n, m) and gives ln P (n, z, m). Past `last_k`, P is a power law.
    """
    ln_k, end = _LN_X + xp.log(100 * h), np.log(last_k)
    last = np.broadcast_to([end - 1, end], (len(ln_k), 2))
    logs = log_linear(xp.exp(xp.concatenate([xp.minimum(ln_k, end), last], axis=1)))
    slope = logs[:, :, -1:] - logs[:, :, -2:-1]
    logs = logs[:, :, :-2] + slope * xp.maximum(ln_k - end, 0.0)[:, None]
    ln_h = xp.broadcast_to(xp.log(h)[:, None], slope.shape)
    variance = xp.log(xp.exp(logs) @ _WEIGHTS[:, None]) + 3 * ln_h
    return xp.concatenate([variance, slope, ln_h], axis=2)


@attrs.frozen(eq=False)
class Switch(Part):
    """The plane in `predictors` that best parts the rows with a boost from those without."""

    name = "halofit_switch"
    weights: Array
    offset: float

    @classmethod
    def fit(cls, predictors: Array, boosted: Array) -> Self:
        """From predictors (rows, 3), and whether each row has a boost."""
        from sklearn.linear_model import LogisticRegression

        near = np.abs(predictors[:, 0]) < _NEAR
        if min(boosted[near].sum(), (~boosted[near]).sum()) < 10 * predictors.shape[1]:
            return cls(np.eye(predictors.shape[1])[:, :1], 0.0)
        centre = predictors[near].mean(axis=0)
        found = LogisticRegression(C=1e6, max_iter=1000).fit(
            predictors[near] - centre, boosted[near]
        )
        return cls(found.coef_.T, float(found.intercept_[0] - found.coef_[0] @ centre))

    def __call__(self, predictors: Array) -> Array:
        """Whether there is a boost, (n, z, 1)."""
        return predictors @ self.weights + self.offset > 0
