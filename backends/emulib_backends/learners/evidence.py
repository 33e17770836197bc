"""How probable a kernel is, given some rows, and the most probable kernel of a family.

The marginal likelihood and its gradient are equations 5.8 and 5.9 of Rasmussen and Williams (2006).
"""

from functools import cached_property
from typing import Any, NamedTuple

import attrs
import numpy as np

from emulib.arrays import Array
from emulib_backends.learners.kernel import ANOVA, LEAST_NOISE, MATERN, SMOOTH, Kernel

_LEAST_WARP = 1e-7
"""A warp of 0 would be divided by."""
_TRUST_IN_KNOWN_NOISE = 0.3
"""The width of a normal prior on ln(the noise's variance / the stated one)."""
_HOPELESS = 1.5
"""In the cost of a row: about ln of the ratio of two kernels' errors."""
_FAILED = 1e6
_ROWS_PER_LEVEL, _MANY_LEVELS = 3, 10
_GAPS_IN_A_LENGTH = (1.0, 2.5)
"""The least length on a grid, with many levels and with few."""


class Settings(NamedTuple):
    """What the search varies: the logarithms of a `Kernel`'s fields, but for the last two.

    `gain` turns the known noise into the kernel's units. `shares` are log-odds.
    """

    linear: Any
    noise: Any
    gain: Any
    lengths: Any
    warps: Any
    shares: Any

    @classmethod
    def of(cls, vector: Array) -> "Settings":
        return cls(*vector[:3], *vector[3:].reshape(3, -1))

    def vector(self, inputs: int) -> Array:
        """All in a row. One number may stand for every input's."""
        vector = np.empty(3 + 3 * inputs)
        vector[:3] = self[:3]
        for row, values in zip(vector[3:].reshape(3, -1), self[3:], strict=True):
            row[:] = values
        return vector

    def kernel(self, family: str) -> Kernel:
        warps = np.where(np.abs(self.warps) < _LEAST_WARP, _LEAST_WARP, self.warps)
        shares = 1 / (1 + np.exp(-self.shares)) if family == ANOVA else None
        linear, noise = float(np.exp(self.linear)), float(np.exp(self.noise))
        return Kernel(np.exp(self.lengths), linear, noise, family, warps, shares)


_LOWEST = Settings(np.log(1e-6), np.log(LEAST_NOISE), -30, np.log(0.02), -1.5, -14)
_HIGHEST = Settings(np.log(100), np.log(100), 15, np.log(300), 2.5, 8)


@attrs.frozen(order=True)
class Candidate:
    """A tuned kernel. Candidates sort by `cost`: -ln(posterior probability), up to a constant."""

    family: str = attrs.field(eq=False)
    settings: Settings = attrs.field(eq=False)
    cost: float

    @property
    def kernel(self) -> Kernel:
        return self.settings.kernel(self.family)

    @property
    def gain(self) -> float:
        return float(np.exp(self.settings.gain))


@attrs.frozen(eq=False)
class Evidence:
    """Rows to tune a kernel on, by their marginal likelihood.

    Parameters
    ----------
    x : (n, inputs) array
        Standardised.
    y : (n, columns) array
        With columns of like size.
    known : (n,) array
        The known variance of each row's noise.
    raw_warps : (inputs,) array
        The warp that gives back each raw input: 0, unless x holds its logarithm.
    pooled : bool
        Whether the columns of y share one amplitude. Otherwise each has its own.
    """

    x: Array
    y: Array
    known: Array
    raw_warps: Array
    pooled: bool = False

    def first(self, rows: int) -> "Evidence":
        """The evidence of the first rows alone."""
        return attrs.evolve(self, x=self.x[:rows], y=self.y[:rows], known=self.known[:rows])

    def starts(self, family: str, warps: Array) -> list[Settings]:
        """Wiggly and smooth data have different optima, and from the wrong side all looks noise."""
        reach = 1.5 if family == ANOVA else np.sqrt(len(warps))
        return [
            Settings(np.log(0.1), np.log(noise), 0.0, np.log(length * reach), warps, -1.0)
            for length, noise in (
                (0.2, 1e-4),
                (0.7, 1e-6),
                (0.7, 0.01),
                (2, 1e-4),
                (2, 0.02),
                (1, 3),
            )
        ]

    def tuned(
        self,
        family: str,
        starts: list[Settings],
        warp: bool,
        tolerance: float,
        steps: int = 120,
        rival: Candidate | None = None,
    ) -> Candidate:
        """The best kernel that L-BFGS finds from the best start. Warps vary only if `warp`.

        A start that is hopelessly behind a `rival` is returned as it is.
        """
        from scipy.optimize import minimize

        rows, inputs = self.x.shape
        varied = Settings(1, 1, self.known.any(), 1, warp, family == ANOVA).vector(inputs) > 0
        centre, width = self._prior(family)
        lowest = _LOWEST._replace(lengths=self._least_lengths).vector(inputs)
        bounds = np.column_stack([lowest, _HIGHEST.vector(inputs)])

        def posterior(vector: Array, with_gradient: bool = True) -> tuple[float, Array]:
            cost, gradient = self.likelihood(family, Settings.of(vector), with_gradient)
            # The columns are not independent, so the cost is their mean; the prior is shared out.
            pull = varied * (vector - centre) / width / self.y.shape[1]
            return cost + pull @ ((vector - centre) / width) / 2, gradient + pull / width

        vectors = [np.maximum(start.vector(inputs), lowest) for start in starts]
        costs = [posterior(vector, False)[0] for vector in vectors]
        vector = vectors[np.argmin(costs)]
        if rival is not None and min(costs) > rival.cost + _HOPELESS * rows:
            return Candidate(family, Settings.of(vector), min(costs))

        def objective(values: Array) -> tuple[float, Array]:
            vector[varied] = values
            cost, gradient = posterior(vector)
            return cost / rows, gradient[varied] / rows

        options = {"maxfun": steps, "ftol": tolerance, "gtol": 1e-3, "maxcor": 20}
        found = minimize(
            objective,
            vector[varied],
            jac=True,
            method="L-BFGS-B",
            bounds=bounds[varied],
            options=options,
        )
        vector[varied] = found.x
        return Candidate(family, Settings.of(vector), found.fun * rows)

    @cached_property
    def _least_lengths(self) -> Array:
        """ln of each input's shortest length.

        The runs of a grid can't speak against a length that is shorter than the gap between its
        levels, and predicts nothing there. An input with two levels may be a choice, with no gap.
        """
        least = np.full(self.x.shape[1], _LOWEST.lengths)
        for number, column in enumerate(self.x.T):
            levels = np.unique(column.round(3))
            if 2 < len(levels) <= len(column) / _ROWS_PER_LEVEL:
                gaps = np.clip(_MANY_LEVELS / len(levels), *_GAPS_IN_A_LENGTH)
                least[number] = max(least[number], np.log(gaps * np.median(np.diff(levels))))
        return least

    def _prior(self, family: str) -> tuple[Array, Array]:
        """The centre and width of a normal prior on the settings. It steadies small sets.

        It leans towards no noise, since most simulations have none.
        """
        # Distances grow as the root of the number of inputs.
        length, length_width = max(4.0, 2 * np.sqrt(len(self.raw_warps))), 1.25
        if family == ANOVA:
            length, length_width = 2.5, 1.0
        centre = Settings(0, _LOWEST.noise, 0, np.log(length), self.raw_warps / 2, -1)
        width = Settings(1e3, 9, 1e3, length_width, 0.15 + self.raw_warps / 2, 3)
        return centre.vector(len(self.raw_warps)), width.vector(len(self.raw_warps))

    def likelihood(self, family: str, settings: Settings, with_gradient: bool) -> tuple[float, Any]:
        """-ln(likelihood) of a column, with its amplitude at the best; and the gradient of that."""
        from scipy.linalg import lapack

        kernel, (rows, columns) = settings.kernel(family), self.y.shape
        x, known = kernel.warped(self.x), np.exp(settings.gain) * self.known
        correlation, backward = (_anova if family == ANOVA else _radial)(kernel, x)
        trend = kernel.linear * x @ x.T + kernel.linear
        covariance = correlation + trend
        covariance.flat[:: rows + 1] += kernel.noise + known
        root, failed = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)
        if failed:
            return _FAILED, 0.0
        alpha = lapack.dpotrs(root, self.y, lower=True)[0]
        variance = (alpha * self.y).sum(axis=0) / rows + 1e-200
        variance = variance.mean() if self.pooled else variance
        log_variance = np.log(variance).mean()
        mismatch = self.known.any() * (settings.gain + log_variance) / _TRUST_IN_KNOWN_NOISE
        cost = rows * log_variance / 2 + np.log(root.diagonal()).sum() + mismatch**2 / 2
        if not with_gradient:
            return cost, 0.0

        # The cost changes by the sum of w times the change in the covariance.
        inverse = lapack.dpotri(root, lower=True, overwrite_c=True)[0]
        w = inverse + inverse.T
        w.flat[:: rows + 1] /= 2
        pull = mismatch / _TRUST_IN_KNOWN_NOISE
        w -= alpha * ((1 + 2 * pull / rows) / columns / variance) @ alpha.T
        w /= 2
        by_x, by_shares = backward(w)
        by_lengths = -(by_x * x).sum(axis=0)
        by_x += 2 * kernel.linear * (w @ x)
        by_warps = (by_x * (self.x * (1 + kernel.warps * x) - x)).sum(axis=0) / kernel.warps
        by_scalars = np.vdot(w, trend), kernel.noise * w.trace(), w.diagonal() @ known + pull
        return cost, np.concatenate([by_scalars, by_lengths, by_warps, by_shares])


def _radial(kernel: Kernel, x: Array) -> tuple[Array, Any]:
    """The correlations, and a function from w to the derivatives of sum(w correlation).

    Those are in x, and in the log-odds of the shares.
    """
    correlation = kernel.correlation(x, x)

    def backward(w: Array) -> tuple[Array, Array]:
        # The steepness is -2 d correlation / d r^2.
        steepness = correlation
        if kernel.family == MATERN:
            s = np.sqrt(np.abs(kernel.squares(x, x, 5)))
            steepness = correlation * (5 + 5 * s) / (3 + s * (3 + s))
        elif kernel.family != SMOOTH:
            steepness = correlation * 3 / (1 + np.sqrt(np.abs(kernel.squares(x, x, 3))))
        pulls = w * steepness
        by_x = 2 * (pulls @ x - pulls.sum(axis=1)[:, None] * x) / kernel.lengths**2
        return by_x, np.zeros(x.shape[1])

    return correlation, backward


def _anova(kernel: Kernel, x: Array) -> tuple[Array, Any]:
    """As `_radial`. It keeps each input's factor, which `Kernel.correlation` does not."""
    assert kernel.shares is not None
    shares = kernel.shares
    scaled = (x / kernel.lengths).T
    gaps = scaled[:, :, None] - scaled[:, None]
    factors = np.exp(np.maximum(-0.5 * gaps * gaps, -60))
    factors *= shares[:, None, None]
    factors += 1 - shares[:, None, None]
    correlation = factors.prod(axis=0)

    def backward(w: Array) -> tuple[Array, Array]:
        whole = w * correlation
        # The part of `whole` that comes through each input's exponential.
        through = whole - whole * (1 - shares[:, None, None]) / factors
        by_x = -2 * np.einsum("dij,dij->id", through, gaps) / kernel.lengths
        return by_x, through.sum(axis=(1, 2)) - shares * whole.sum()

    return correlation, backward
