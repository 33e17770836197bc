"""Small datasets with known answers."""

import numpy as np

from emulib import Axis, Output, ParameterSpace, Table
from emulib_backends.samplers import Sobol

SPACE = ParameterSpace({"omega": (1, 2), "damping": (0.1, 0.5)})
T = Axis("t", np.linspace(0, 5, 40), units="s")


def swing(points, t=T.values):
    """A damped oscillation about 2, so that it stays positive."""
    return 2 + np.exp(-np.outer(points[:, 1], t)) * np.cos(np.outer(points[:, 0], t))


def swings(n=48, seed=0, noise=0.0, points=None, t=T):
    points = Sobol(seed=seed).points(SPACE, n) if points is None else points
    values = swing(points, t.values) + noise * np.random.default_rng(seed).normal(
        size=(len(points), len(t))
    )
    return Table(SPACE, points, (Output("x", [t], units="m"),), {"x": values}).to_dataset()
