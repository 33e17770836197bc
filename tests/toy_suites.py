"""Small suites from formulas, for the tests of reports, learning curves and suggestions."""

import numpy as np

import emulib
from emulib_backends.learners import GaussianProcess, Polynomial
from emulib_backends.samplers import LatinHypercube

SPACE = emulib.ParameterSpace({"omega": (1, 2), "damping": (0.1, 0.5)})
T = np.linspace(0, 3, 16)
X = emulib.Output("x", [emulib.Axis("t", T, units="s")], units="m", log=True)


def design(n, seed=0, space=SPACE):
    return LatinHypercube(seed=seed).points(space, n)


def runs(points, noise=0.0, space=SPACE, **labels):
    """A damped oscillation about 2, with relative noise."""
    x = 2 + np.exp(-points[:, 1:2] * T) * np.cos(points[:, :1] * T)
    x *= 1 + noise * np.random.default_rng(len(points)).standard_normal(x.shape)
    return emulib.Table(
        space, points, (X,), {"x": x}, {name: np.array(values) for name, values in labels.items()}
    )


def two_fidelities(cheap, expensive):
    low, high = runs(cheap), runs(expensive)
    high.values["x"] *= 1 + 0.1 * expensive[:, :1] ** 2
    return low, high


def gp():
    return emulib.ReducedBasis(GaussianProcess(kernels=1), components=8)


def polynomial():
    return emulib.ReducedBasis(Polynomial())
