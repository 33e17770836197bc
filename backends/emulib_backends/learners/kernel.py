"""The kernel of `GaussianProcess`, and its tuning by marginal likelihood."""

import attrs
import numpy as np

from emulib.numerics.arrays import Array
from emulib.numerics.blocks import row_blocks
from emulib.numerics.namespace import xp
from emulib.parts.part import Part

_LEAST_NOISE = 1e-10
_FARTHEST_TO_FACTOR = 30.0
_LENGTH_PRIOR = (np.log(4.0), 1.5)
"""The mean and width of a normal prior on ln(length), in standard deviations of the input. It steadies small sets."""


@attrs.frozen(eq=False)
class Kernel(Part):
    """k(a, b) = exp(-|(a - b) / lengths|^2 / 2) + linear (1 + a.b), with the variance `noise` on each row."""

    name = "kernel"
    lengths: Array
    linear: float
    noise: float

    def correlation(self, a: Array, b: Array) -> Array:
        """The exponential term alone, (len(a), len(b))."""
        a, b = a * (1 / self.lengths), b / self.lengths
        # -|a - b|^2 / 2 as one matrix product.
        left = xp.concatenate([a, (a * a).sum(axis=1)[:, None], np.ones((len(a), 1))], axis=1)
        right = np.vstack([b.T, np.full(len(b), -0.5), -0.5 * (b * b).sum(axis=1)])
        # The floor keeps subnormal numbers, which are very slow, out of the linear algebra.
        return xp.exp(xp.maximum(left @ right, -60.0))

    def weighted(self, x: Array, centres: Array, weights: Array) -> Array:
        """`correlation(x, centres) @ weights`, with less rounding noise.

        Long lengths bring huge weights that cancel. Then exp(-|a - b|^2 / 2) is taken as
        g(a) g(b) (1 + expm1(a.b)), and the sum over the 1, which is most of it, is a constant.
        """
        a, b = x * (1 / self.lengths), centres / self.lengths
        squares = (b * b).sum(axis=1)
        if squares.max() > _FARTHEST_TO_FACTOR:
            return self.correlation(x, centres) @ weights
        scaled = weights * np.exp(-0.5 * squares)[:, None]
        return (xp.expm1(a @ b.T) @ scaled + scaled.sum(axis=0)) * xp.exp(
            -0.5 * (a * a).sum(axis=1)
        )[:, None]

    def covariance(self, a: Array, b: Array) -> Array:
        return self.correlation(a, b) + self.linear * (1 + a @ b.T)

    def prior_variance(self, x: Array) -> Array:
        return 1 + self.linear * (1 + (x**2).sum(axis=1))

    def whitener(self, x: Array) -> Array:
        """W, such that W W^T is the inverse of the covariance of noisy rows at x."""
        return np.linalg.inv(
            np.linalg.cholesky(self.covariance(x, x) + self.noise * np.eye(len(x)))
        ).T

    def leave_one_out(self, x: Array, y: Array) -> Array:
        """The error at each row when it is predicted from the others (Rasmussen and Williams, equation 5.12)."""
        whitener = self.whitener(x)
        return whitener @ (whitener.T @ y) / (whitener**2).sum(axis=1, keepdims=True)

    def solve(self, x: Array, y: Array, centres: Array) -> tuple[Array, Array]:
        """The weights of the correlations with `centres`, and of [x, 1], in the posterior mean."""
        from scipy.linalg import cho_factor, cho_solve, cholesky, solve_triangular

        identity = np.eye(len(centres))
        if len(centres) == len(x):
            weights = cho_solve(cho_factor(self.covariance(x, x) + self.noise * identity), y)
        else:
            root = cholesky(
                self.covariance(centres, centres) + 100 * _LEAST_NOISE * identity, lower=True
            )
            gram, moment = max(self.noise, 1e-12 * len(x) * (1 + self.linear)) * identity, 0.0
            for rows in row_blocks(len(x), len(centres), 1 << 23):
                features = solve_triangular(root, self.covariance(centres, x[rows]), lower=True)
                gram += features @ features.T
                moment = moment + features @ y[rows]
            weights = solve_triangular(root.T, cho_solve(cho_factor(gram), moment))
        return np.ascontiguousarray(weights), self.linear * np.vstack(
            [centres.T @ weights, weights.sum(axis=0)]
        )


def _kernel(logs: Array) -> Kernel:
    """From the logarithms of [*lengths, linear, noise]."""
    return Kernel(np.exp(logs[:-2]), float(np.exp(logs[-2])), float(np.exp(logs[-1])))


def _cost(logs: Array, x: Array, y: Array, linear: Array) -> tuple[float, Array, Array]:
    """-ln(posterior) / y.size, with each column's amplitude at its best; its gradient in `logs`; those amplitudes.

    `linear` is 1 + x x^T.
    """
    from scipy.linalg import lapack

    kernel, (n, columns) = _kernel(logs), y.shape
    correlation = kernel.correlation(x, x)
    covariance = correlation + kernel.linear * linear
    covariance.flat[:: n + 1] += kernel.noise
    root, failed = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)
    if failed:
        return 1e3, np.zeros_like(logs), np.ones(columns)
    log_determinant = 2 * np.log(root.diagonal()).sum()
    alpha = lapack.dpotrs(root, y, lower=True)[0]
    variance = (alpha * y).sum(axis=0) / n + 1e-300
    inverse = lapack.dpotri(root, lower=True, overwrite_c=True)[0]
    inverse = inverse + inverse.T
    inverse.flat[:: n + 1] /= 2

    # Equation 5.9 of Rasmussen and Williams: d cost = tr(w dK) / 2.
    w = inverse - (alpha / variance / columns) @ alpha.T
    rest = [kernel.linear * np.vdot(w, linear), kernel.noise * np.trace(w)]
    w *= correlation
    lengths = 2 * (w.sum(axis=0) @ x**2 - (x * (w @ x)).sum(axis=0)) / kernel.lengths**2
    pull = (logs[:-2] - _LENGTH_PRIOR[0]) / _LENGTH_PRIOR[1]
    cost = n * np.log(variance).mean() + log_determinant + pull @ pull / columns
    gradient = np.append(lengths + 2 * pull / _LENGTH_PRIOR[1] / columns, rest)
    return cost / (2 * n), gradient / (2 * n), np.sqrt(variance)


def best_kernel(x: Array, y: Array) -> tuple[Kernel, Array]:
    """The likeliest kernel for standardised x and the columns of y, and each column's amplitude."""
    from scipy.optimize import minimize

    inputs, linear, size = x.shape[1], 1 + x @ x.T, np.where(y.std(axis=0) > 0, y.std(axis=0), 1.0)
    y = y / size
    bounds = np.log([(0.02, 300)] * inputs + [(1e-6, 100), (_LEAST_NOISE, 100)])
    # Wiggly and smooth data have different optima, and a search from the wrong side ends at pure
    # noise.
    starts = [
        np.log([length * np.sqrt(inputs)] * inputs + [0.1, noise])
        for length in (0.15, 0.5, 2)
        for noise in (1e-4, 0.03)
    ]
    start = min(starts, key=lambda logs: _cost(logs, x, y, linear)[0])
    best = minimize(
        lambda logs: _cost(logs, x, y, linear)[:2],
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        options={"maxfun": 60, "ftol": 1e-4, "gtol": 1e-4},
    ).x
    return _kernel(best), _cost(best, x, y, linear)[2] * size
