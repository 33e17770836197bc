"""Markov chains for any likelihood of variables whose prior is a standard normal.

Tempering carries a population from the prior to the posterior, and so finds its modes (waste-free
sequential Monte Carlo; Dau and Chopin 2022). emcee then runs independent chains, with proposals
from a mixture that is fitted to the population. benchmarks/inference.py compares other samplers.
"""

import warnings
from collections.abc import Callable

import emcee
import numpy as np
from arviz_stats.base import array_stats
from scipy.special import logsumexp, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from emulib.arrays import Array
from emulib.errors import DomainError
from emulib.progress import track

LogLikelihood = Callable[[Array], Array]

RHAT, EFFECTIVE_SAMPLES = 1.01, 2000
"""Chains run until they reach these. The first is from Vehtari et al. 2021."""
_WALKERS, _CHAINS, _FIRST_DRAWS = 256, 16, 256
_POPULATION = 4096
_MOST_COMPONENTS = 8
_MOST_DRAWS_OF_THE_PRIOR, _MOST_STAGES = 100, 200


class _Proposal:
    """Steps that leave a mixture of Student's t distributions unchanged.

    Half are independent draws, which cross between modes. The rest are Crank-Nicolson steps of any
    length within one component (Cotter et al. 2013; for t distributions, Grumitt et al. 2024).
    """

    def __init__(self, points: Array, rng: np.random.Generator) -> None:
        points = np.unique(points[rng.integers(len(points), size=2 * _POPULATION)], axis=0)
        count, size = points.shape
        mean, scale = points.mean(axis=0), points.std(axis=0) + 1e-12
        components = np.clip(count // (20 + size**2), min(2, count), _MOST_COMPONENTS)
        mixture = GaussianMixture(
            components,
            tol=0.02,
            reg_covar=1e-9,
            init_params="k-means++",
            random_state=rng.integers(2**32),
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            mixture.fit((points - mean) / scale)
        self.rng, self.freedom = rng, 4 + size
        self.weights, self.means = mixture.weights_, mean + scale * mixture.means_
        self.factors = scale[:, None] * np.linalg.cholesky(mixture.covariances_)
        self.inverses = np.linalg.inv(self.factors).mT
        self.log_heights = np.log(self.weights) + np.linalg.slogdet(self.inverses)[1]

    def _components(self, points: Array) -> tuple[Array, Array]:
        """Each one's squared distance and log density, (components, points)."""
        distances = (((points - self.means[:, None]) @ self.inverses) ** 2).sum(axis=2)
        power = (self.freedom + points.shape[1]) / 2
        return distances, self.log_heights[:, None] - power * np.log1p(distances / self.freedom)

    def __call__(self, points: Array, _: object) -> tuple[Array, Array]:
        rng, (count, size) = self.rng, points.shape
        distances, before = self._components(points)
        local = rng.random(count) < 0.5
        odds = np.where(local, before, np.log(self.weights)[:, None])
        chosen = (odds + rng.gumbel(size=odds.shape)).argmax(axis=0)
        spread = self.freedom + local * distances[chosen, np.arange(count)]
        spread = np.sqrt(spread / rng.chisquare(self.freedom + local * size))
        noise = (self.factors[chosen] @ rng.normal(size=(count, size, 1)))[..., 0]
        step, centres = np.where(local, rng.random(count), 1.0)[:, None], self.means[chosen]
        new = centres + np.sqrt(1 - step**2) * (points - centres) + step * spread[:, None] * noise
        after = self._components(new)[1]
        return new, np.logaddexp.reduce(before) - np.logaddexp.reduce(after)


def _log_prior(points: Array) -> Array:
    return -0.5 * (points**2).sum(axis=-1)


def _advance(
    log_likelihood: LogLikelihood, power: float, start: Array, proposal: _Proposal, steps: int
) -> tuple[Array, Array]:
    """Chains (steps, walkers, variables) under a power of the likelihood, and its logarithm."""
    sampler = emcee.EnsembleSampler(
        *start.shape,
        lambda points: power * log_likelihood(points) + _log_prior(points),
        moves=emcee.moves.MHMove(proposal),
        vectorize=True,
    )
    random = np.random.RandomState(proposal.rng.integers(2**32)).get_state()
    state = emcee.State(start, random_state=random)
    states = sampler.sample(state, iterations=steps, skip_initial_state_check=True)
    for _ in track(states, "sampling" if power == 1 else "finding the posterior", steps):
        pass
    chains = sampler.get_chain()
    return chains, (sampler.get_log_prob() - _log_prior(chains)) / power


def temper(log_likelihood: LogLikelihood, size: int, rng: np.random.Generator) -> Array:
    """A few thousand rough draws from the posterior, (draws, size)."""
    points, values = np.empty((0, size)), np.empty(0)
    for _ in range(_MOST_DRAWS_OF_THE_PRIOR):
        drawn = rng.normal(size=(_POPULATION, size))
        inside = np.isfinite(found := log_likelihood(drawn))
        points, values = np.vstack([points, drawn[inside]]), np.append(values, found[inside])
        if len(points) >= _POPULATION / 2:
            break
    if len(points) <= size:
        raise DomainError("nearly all of the prior lies outside the domain; narrow the priors", "")
    power = 0.0
    for _ in range(_MOST_STAGES):
        # The longest step that keeps 40% of the effective samples. It comes from a fixed ladder, so
        # that rounding in the likelihood does not change the draws.
        step = 1 - power
        while 2 * logsumexp(step * values) - logsumexp(2 * step * values) < np.log(
            len(values) * 0.4
        ):
            step *= 0.7
        points = rng.choice(points, _POPULATION, p=softmax(step * values))
        power = 1.0 if step == 1 - power else power + step
        proposal, steps = _Proposal(points, rng), 12 + size // 2
        chains, values = _advance(log_likelihood, power, points[:_WALKERS], proposal, steps)
        points, values = chains.reshape(-1, size), values.ravel()
        if power == 1:
            break
    return points


def diagnose(chains: Array) -> tuple[Array, Array]:
    """The rank-normalised split R-hat and the bulk effective size of (..., chains, draws)."""
    with np.errstate(all="ignore"):
        return array_stats.rhat(chains), array_stats.ess(chains)


def sample(
    log_likelihood: LogLikelihood, population: Array, rng: np.random.Generator, most_calls: int
) -> tuple[Array, Array]:
    """Chains (chains, draws, variables) that start from what `temper` gave, and ln likelihood.

    They grow until they converge, or have evaluated `most_calls` points. Between two stretches the
    proposal is fitted again, and the first fifth of all the draws is dropped as warm-up.
    """
    size = population.shape[1]
    chains, values = rng.choice(population, (1, _CHAINS)), np.zeros((1, _CHAINS))
    while True:
        # The population stays in the fit, so that a mode which the chains have left is not lost.
        seen = rng.choice(chains.reshape(-1, size), min(values.size, 4 * len(population)))
        proposal = _Proposal(np.vstack([population, seen]), rng)
        steps = min(
            max(_FIRST_DRAWS, len(chains) // 3), max(most_calls // _CHAINS - len(chains), 8)
        )
        more, found = _advance(log_likelihood, 1.0, chains[-1], proposal, steps)
        chains, values = np.vstack([chains, more]), np.vstack([values, found])
        kept = slice(len(chains) // 5 + 1, None)
        rhat, effective = diagnose(chains[kept].T)
        converged = rhat.max() < RHAT and effective.min() >= EFFECTIVE_SAMPLES
        if converged or values.size + _CHAINS > most_calls:
            return chains[kept].swapaxes(0, 1), values[kept].T
