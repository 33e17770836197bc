"""A plain Gaussian process, for a small correction that must be carried beyond its runs."""

from typing import Self

import attrs
import numpy as np

from emulib import Learner
from emulib.arrays import Array
from emulib.jit.formulas import formula
from emulib.jit.namespace import xp
from emulib.learner import checked_examples
from emulib_backends.learners.evidence import Evidence, Settings
from emulib_backends.learners.kernel import MATERN, Kernel

_MOST_ROWS_TO_TUNE, _MOST_STEPS = 400, 40
_LN_LENGTH = np.log(5.0)
"""The centre of a normal prior, of width 1, on the logarithm of each length."""
_LN_NOISES = (np.log(1e-4), 0.0)
_INDEPENDENT_OUTPUTS = 3
"""Neighbouring outputs are much alike, so against the prior they count as at most so many."""


@attrs.define(eq=False)
class MaternProcess(Learner):
    """A Gaussian process with mean zero, no trend and one Matern 5/2 kernel for all its outputs.

    Far from its rows it gives zero, and `std` gives the outputs' size. It takes its inputs as they
    come, and a prior keeps each length near 5 of their units unless the rows say otherwise.
    `GaussianProcess` is the better choice between the rows.

    Examples
    --------
    >>> x = np.linspace(-2, 2, 12)[:, None]
    >>> MaternProcess().fit(x, np.sin(x)).predict(np.array([[0.5]])).round(2)
    array([[0.48]])
    """

    name = "matern"
    standardises = True
    kernel: Kernel = attrs.field(init=False, repr=False)
    points: Array = attrs.field(init=False, repr=False)
    weights: Array = attrs.field(init=False, repr=False)
    whitener: Array = attrs.field(init=False, repr=False)
    amplitude: Array = attrs.field(init=False, repr=False)

    def fit(self, x: Array, y: Array) -> Self:
        from scipy.optimize import minimize

        x, y = checked_examples(x, y)
        sizes = np.sqrt(np.mean(y**2, axis=0)) + 1e-100
        rows = np.random.default_rng(0).permutation(len(x))[:_MOST_ROWS_TO_TUNE]
        logs = np.append(np.full(x.shape[1], _LN_LENGTH), np.log(0.01))
        if y[rows].any():
            bounds = [(-5.0, 8.0)] * x.shape[1] + [_LN_NOISES]
            data, options = (x[rows], y[rows] / sizes), {"maxfun": _MOST_STEPS, "ftol": 1e-5}
            logs = minimize(_cost, logs, data, jac=True, bounds=bounds, options=options).x
        self.kernel = Kernel(np.exp(logs[:-1]), 0.0, float(np.exp(logs[-1])), MATERN)
        self.points, self.whitener = x.copy(), self.kernel.whitener(x)
        white = self.whitener.T @ y
        self.weights, self.amplitude = self.whitener @ white, np.sqrt(np.mean(white**2, axis=0))
        return self

    @formula
    def predict(self, x: Array) -> Array:
        return self.kernel.correlation(x, self.points) @ self.weights

    @formula
    def std(self, x: Array) -> Array:
        """The standard deviation of a new run, (n, outputs), with the noise that it has learned."""
        explained = ((self.kernel.correlation(x, self.points) @ self.whitener) ** 2).sum(axis=1)
        return xp.sqrt(xp.maximum(1 - explained, 0) + self.kernel.noise)[:, None] * self.amplitude


def _cost(logs: Array, x: Array, y: Array) -> tuple[float, Array]:
    """Minus twice the log posterior, and its gradient in `logs`: ln(lengths), then ln(noise)."""
    evidence = Evidence(x, y, np.zeros(len(x)), np.zeros(x.shape[1]), pooled=True)
    settings = Settings(-np.inf, logs[-1], 0.0, logs[:-1], evidence.raw_warps, 0.0)
    cost, gradient = evidence.likelihood(MATERN, settings, with_gradient=True)
    by, count = Settings.of(gradient), 2 * min(y.shape[1], _INDEPENDENT_OUTPUTS)
    pulls = np.append(logs[:-1] - _LN_LENGTH, 0)
    return count * cost + pulls @ pulls, count * np.append(by.lengths, by.noise) + 2 * pulls
