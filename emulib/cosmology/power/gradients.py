"""Derivatives of a spectrum with respect to the parameters that the caller gave."""

import functools
import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from emulib.cosmology.power.request import Request
from emulib.cosmology.power.translation import Translation
from emulib.numerics.arrays import Array
from emulib.numerics.blocks import in_blocks

_STEP = 3e-3
"""Large enough to stand clear of single precision, and small enough to follow a moving baryon wiggle."""


class Gradient:
    """dP/dname for each of the `given` names that can change without changing what the model holds fixed.

    The emulator gives its own derivatives, and the chain rule takes them to the caller's spelling.
    Where k moves with h, or has tails, one batch of central differences is quicker than
    differentiating that too.
    """

    def __init__(self, translation: Translation, given: Collection[str]) -> None:
        self.translation, self.given, space = translation, list(given), translation.space
        routes = [step for name in translation.held for step in translation.routes[name]]
        pinned = {*translation.held, *(name for step in routes for name in step.inputs)}
        self.names = [name for name in given if name not in pinned]
        self._moves = np.eye(len(given))[[self.given.index(name) for name in self.names]]
        widths = {name: high - low for name, (low, high) in space.ranges.items()} | {"logA": 1 / 3}
        # The other spellings are positive, and step by a share of their value.
        self._absolute = np.array([_STEP * widths.get(name, 0) for name in self.names])
        self._relative = np.where(self._absolute, 0, _STEP / 3)
        # Where the caller's names are the model's own, no conversion needs differentiating.
        self._own_directions = None
        if set(self.names) <= set(space.names):
            self._own_directions = np.eye(len(space))[
                [space.names.index(name) for name in self.names]
            ][None]

    def __call__(self, request: Request, points: Array, values: Mapping[str, Any]) -> Array:
        """(n, names, z * k), for `points` and `values` that have been checked."""
        given = (
            np.array([values[name] for name in self.given], float).reshape(len(self.given), -1).T
        )
        evaluate = functools.partial(
            self._by_chain_rule if request.as_stored else self._by_differences, request
        )
        return in_blocks(evaluate, (len(self.names), math.prod(request.shape)))(points, given)

    def _by_differences(self, request: Request, points: Array, given: Array) -> Array:
        nearby, values, steps = self._nearby(given)
        ahead, behind = request.power(nearby, values).reshape(2, *steps.shape[:2], -1)
        return (ahead - behind) / (2 * steps)

    def _by_chain_rule(self, request: Request, points: Array, given: Array) -> Array:
        if self._own_directions is not None:
            directions = self._own_directions.repeat(len(points), axis=0)
        else:
            nearby, _, steps = self._nearby(given)
            ahead, behind = nearby.reshape(2, *steps.shape[:2], -1)
            directions = (ahead - behind) / (2 * steps)
        slopes = request.slope_function(points, directions).reshape(*directions.shape[:2], -1)
        return slopes * request.power(points, {}).reshape(len(points), 1, -1)

    def _nearby(self, given: Array) -> tuple[Array, dict[str, Any], Array]:
        """The points a step ahead in each name, then those a step behind; their values; and the steps (n, names, 1)."""
        steps = (self._absolute + self._relative * (given @ self._moves.T))[:, :, None]
        shifted = (given[:, None] + np.array([steps, -steps]) * self._moves).reshape(
            -1, len(self.given)
        )
        return *self.translation.unchecked(
            dict(zip(self.given, shifted.T, strict=True)), len(shifted)
        ), steps
