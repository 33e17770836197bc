"""The kernels of `GaussianProcess`, and the linear algebra of a posterior."""

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.jit.blocks import row_blocks
from emulib.jit.namespace import xp
from emulib.parts.part import Part

LEAST_NOISE = 1e-10
"""The least variance of the noise, as a share of the kernel's. It keeps the matrix invertible."""
SMOOTH = "squared exponential"
MATERN = "Matern 5/2"
ROUGH = "Matern 3/2"
ANOVA = "ANOVA"

_FARTHEST_TO_FACTOR = 30.0
_NOISE_FACTORS = 10.0 ** (np.arange(-24, 29) / 2)
_MOST_NOISE = 1e4
_HIGHEST_EXPONENT = 300.0
"""Past it g(a) in `weighted` is 0, and must not meet an infinity."""
_LOWEST_EXPONENT = -60.0
"""It keeps subnormal numbers, which are very slow, out of the linear algebra."""


@attrs.frozen(eq=False)
class Kernel(Part):
    """k(a, b) = correlation(a, b) + linear (1 + a.b), with the variance `noise` on each row.

    Its methods take inputs that `warped` has given. Where r = |(a - b) / lengths|, the correlation
    is, by `family` (Rasmussen and Williams 2006, section 4.2):

    - squared exponential: exp(-r^2 / 2);
    - Matern 5/2: (1 + s + s^2 / 3) exp(-s), with s^2 = 5 r^2;
    - Matern 3/2: (1 + s) exp(-s), with s^2 = 3 r^2;
    - ANOVA: the product over the inputs of 1 - share + share exp(-r_i^2 / 2). Small `shares` give
      a sum of functions of one input, then of two, and so on, which takes far fewer runs to learn.
    """

    name = "kernel"
    lengths: Array
    linear: float
    noise: float
    family: str = attrs.field(
        default=SMOOTH, validator=attrs.validators.in_((SMOOTH, MATERN, ROUGH, ANOVA))
    )
    warps: Array | None = None
    shares: Array | None = None

    def warped(self, x: Array) -> Array:
        """Input warping: (exp(warp x) - 1) / warp. Of a logarithm, that is Box and Cox's power."""
        if self.warps is None:
            return x
        return xp.expm1(x * self.warps) * (1 / self.warps)

    def correlation(self, a: Array, b: Array) -> Array:
        """The first term of the kernel, (len(a), len(b))."""
        if self.family == ANOVA:
            return 1 + self._product_less_one(a, b)
        if self.family == SMOOTH:
            return xp.exp(xp.maximum(self.squares(a, b, -0.5), _LOWEST_EXPONENT))
        # Rounding can make a square negative, and at 0 its root has no slope.
        squares = xp.maximum(self.squares(a, b, 5 if self.family == MATERN else 3), 1e-30)
        s = xp.sqrt(squares)
        polynomial = 1 + s + squares * (1 / 3) if self.family == MATERN else 1 + s
        return polynomial * xp.exp(-s)

    def squares(self, a: Array, b: Array, factor: float) -> Array:
        """`factor` r^2 for each pair of rows, as one matrix product."""
        a, b = a * (1 / self.lengths), b / self.lengths
        left = xp.concatenate([a, (a * a).sum(axis=1)[:, None], np.ones((len(a), 1))], axis=1)
        right = np.vstack([-2 * b.T, np.ones(len(b)), (b * b).sum(axis=1)])
        return left @ (factor * right)

    def _product_less_one(self, a: Array, b: Array) -> Array:
        """The ANOVA correlation less 1, with no digits lost where that is small."""
        assert self.shares is not None
        gaps = (a * (1 / self.lengths)).T[:, :, None] - (b / self.lengths).T[:, None]
        terms = xp.expm1(-0.5 * gaps * gaps) * self.shares[:, None, None]
        while len(terms) > 1:
            half = len(terms) // 2
            first, second = terms[:half], terms[half : 2 * half]
            pairs = first + second + first * second
            terms = xp.concatenate([pairs, terms[-1:]], axis=0) if len(terms) % 2 else pairs
        return terms[0]

    def weighted(self, x: Array, centres: Array, weights: Array) -> Array:
        """`correlation(x, centres) @ weights`, with less rounding noise.

        Long lengths bring huge weights that cancel. Then exp(-|a - b|^2 / 2) is taken as
        g(a) g(b) (1 + expm1(a.b)), and the sum over the 1, which is most of it, is a constant.
        """
        if self.family == ANOVA:
            return self._product_less_one(x, centres) @ weights + weights.sum(axis=0)
        b = centres / self.lengths
        squares = (b * b).sum(axis=1)
        if self.family != SMOOTH or squares.max() > _FARTHEST_TO_FACTOR:
            return self.correlation(x, centres) @ weights
        a = x * (1 / self.lengths)
        scaled = weights * np.exp(-0.5 * squares)[:, None]
        total = xp.expm1(xp.minimum(a @ b.T, _HIGHEST_EXPONENT)) @ scaled + scaled.sum(axis=0)
        return total * xp.exp(-0.5 * (a * a).sum(axis=1))[:, None]

    def covariance(self, a: Array, b: Array) -> Array:
        """The whole kernel, without the noise, (len(a), len(b))."""
        return self.correlation(a, b) + self.linear * (1 + a @ b.T)

    def prior_variance(self, x: Array) -> Array:
        """The diagonal of `covariance(x, x)`."""
        return 1 + self.linear * (1 + (x**2).sum(axis=1))

    def whitener(self, x: Array, known: Array | float = 0.0) -> Array:
        """Upper triangular W, such that W W^T is the inverse of the covariance of noisy rows.

        `known` is each row's variance beyond `noise`.
        """
        return np.linalg.inv(np.linalg.cholesky(self._noisy(x, known))).T

    def leave_one_out(self, x: Array, y: Array, known: Array) -> Array:
        """Each row's error when the others predict it (Rasmussen and Williams, equation 5.12)."""
        from scipy.linalg import cholesky, lapack

        inverse_root = lapack.dtrtri(cholesky(self._noisy(x, known), lower=True), lower=True)[0]
        return inverse_root.T @ (inverse_root @ y) / (inverse_root**2).sum(axis=0)[:, None]

    def solve(self, x: Array, y: Array, known: Array, count: int) -> Array:
        """The weights of the covariances with the first `count` rows, in the posterior mean."""
        from scipy.linalg import cho_factor, cho_solve, cholesky, solve_triangular

        if count >= len(x):
            return np.ascontiguousarray(cho_solve(cho_factor(self._noisy(x, known)), y))
        centres, identity = x[:count], np.eye(count)
        jitter = 100 * LEAST_NOISE * identity
        root = cholesky(self.covariance(centres, centres) + jitter, lower=True)
        noise = np.sqrt(max(self.noise, 1e-12 * len(x) * (1 + self.linear)) + known)
        gram, moment = identity, np.zeros((count, y.shape[1]))
        for rows in row_blocks(len(x), count, 1 << 23):
            features = solve_triangular(root, self.covariance(centres, x[rows]), lower=True)
            features /= noise[rows]
            gram += features @ features.T
            moment += features @ (y[rows] / noise[rows, None])
        return np.ascontiguousarray(solve_triangular(root.T, cho_solve(cho_factor(gram), moment)))

    def noise_factors(self, x: Array, y: Array, known: Array) -> Array:
        """For each column of y, the likeliest factor on the noise, among half powers of 10."""
        root = np.sqrt(self.noise + known)
        signal, vectors = np.linalg.eigh(self._noisy(x, known) / np.outer(root, root))
        noises = _NOISE_FACTORS * self.noise
        factors = _NOISE_FACTORS[(noises > 0.99 * LEAST_NOISE) & (noises < _MOST_NOISE)]
        variances = np.maximum(signal - 1, 0) + factors[:, None]
        squares = (1 / variances) @ (vectors.T @ (y / root[:, None])) ** 2
        costs = len(x) * np.log(squares + 1e-300) + np.log(variances).sum(axis=1)[:, None]
        # The shared noise stands unless a column speaks clearly against it.
        return factors[np.argmin(costs + 2 * (factors != 1)[:, None], axis=0)]

    def _noisy(self, x: Array, known: Array | float) -> Array:
        covariance = np.vstack([self.covariance(x[rows], x) for rows in row_blocks(len(x), x.size)])
        covariance.flat[:: len(x) + 1] += self.noise + known
        return covariance
