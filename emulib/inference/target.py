"""A normal likelihood, as a function of the standard normal variables of its prior."""

from collections import deque
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.inference.hamiltonian import Polynomial
from emulib.inference.priors import Prior
from emulib.jit.compiler import KERNELS

_REMEMBERED, _ITERATIONS, _STEP = 4096, 25, 1e-5


@attrs.frozen(eq=False)
class Target:
    """A call gives -chi^2 / 2 at some variables, (n, variables).

    Parameters
    ----------
    residuals : callable
        Independent and of unit variance, (n, values), from each of the prior's parameters by name,
        as an array (n,).
    values : int
    prior : Prior
    contains : callable
        With the same arguments, whether each point is in the domain. The residuals are asked only
        there.
    """

    residuals: Callable[..., Array]
    values: int
    prior: Prior
    contains: Callable[..., Any] = lambda **_: True
    _seen: deque[tuple[Array, Array]] = attrs.field(factory=lambda: deque(maxlen=_REMEMBERED))

    def __attrs_post_init__(self) -> None:
        # The kernels round otherwise than NumPy, so the clock must not choose when they take over.
        KERNELS.want()

    def _at(self, points: Array) -> Array:
        """The residuals, with NaN outside the domain."""
        found, columns = np.full((len(points), self.values), np.nan), self.prior(points)
        inside = np.broadcast_to(self.contains(**columns), len(points))
        if inside.any():
            found[inside] = self.residuals(**{n: c[inside] for n, c in columns.items()})
        return found

    def __call__(self, points: Array) -> Array:
        found = -0.5 * ((residuals := self._at(points)) ** 2).sum(axis=1)
        inside = np.isfinite(found)
        self._seen.extend(zip(points[inside], residuals[inside], strict=True))
        return np.where(inside, found, -np.inf)

    def fitted(self, power: float, floor: float) -> Polynomial:
        """To the latest calls. Those far under a `floor` in ln likelihood count for little."""
        points, residuals = map(np.array, zip(*self._seen, strict=True))
        excess = power * np.maximum(floor + 0.5 * (residuals**2).sum(axis=1), 0)
        return Polynomial(points, residuals, 1 / (1 + excess), self.prior.flat)

    def peaks(self, points: Array) -> tuple[Array, Array, Array]:
        """Where Levenberg and Marquardt's method takes each point.

        With each go the curvature, and the logarithm of the mass in Laplace's approximation.
        """
        unit, damping = np.eye(points.shape[1]), np.full((len(points), 1, 1), 0.1)
        for _ in range(_ITERATIONS):
            near = points[:, None] + _STEP * np.vstack([0 * unit[0], unit])
            found = self._at(near.reshape(-1, len(unit))).reshape(*near.shape[:2], -1)
            slopes = np.nan_to_num((found[:, 1:] - found[:, :1]) / _STEP)
            curvature, cost = slopes @ slopes.mT + unit, _cost(found[:, 0], points)
            downhill = -points[..., None] - slopes @ np.nan_to_num(found[:, 0, :, None])
            ridge = (damping + 1e-14) * curvature.max(axis=(1, 2), keepdims=True) * unit
            trial = points + np.linalg.solve(curvature + ridge, downhill)[..., 0]
            better = (_cost(self._at(trial), trial) < cost)[:, None]
            points = np.where(better, trial, points)
            damping *= np.where(better, 0.2, 5)[..., None]
        return points, curvature, -(cost + np.linalg.slogdet(curvature)[1]) / 2


def _cost(residuals: Array, points: Array) -> Array:
    return np.nan_to_num((residuals**2).sum(axis=1) + (points**2).sum(axis=1), nan=np.inf)
