"""Priors, as a map from independent standard normal variables to named parameters."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
from scipy import special, stats

from emulib.arrays import Array
from emulib.data.ranges import Choice, Integer, Log, Range, as_range, is_discrete, unit_ends
from emulib.errors import SettingError
from emulib.inference.whitening import symmetric

_NODES = 3 * np.sinh(np.linspace(-3, 3, 4001))
"""Where quantiles are tabulated, out to 30 sigma: SciPy takes longer than an emulator does."""
_LOG_LAWS = ("loguniform", "reciprocal", "lognorm")


@attrs.frozen(eq=False)
class _Marginal:
    """One parameter's quantiles and log density at `_NODES`."""

    quantiles: Array
    log_density: Array
    discrete: bool
    options: tuple[str, ...]

    def __call__(self, normal: Array) -> Array:
        values: Array = np.interp(normal, _NODES, self.quantiles)
        values = np.rint(values).astype(int) if self.discrete else values
        return np.array(self.options)[values] if self.options else values


class Prior:
    """The joint prior of some parameters.

    Parameters
    ----------
    priors : dict
        By name: a SciPy distribution; a range, over which it is uniform; or for a choice, a dict
        of each word's weight. A tuple of names takes a `scipy.stats.multivariate_normal`.
    ranges : dict, optional
        The domain of some of the parameters, to which their priors are cut.

    Attributes
    ----------
    names : list of str
    kept : dict
        For each parameter with a prior of its own, the share of it that lies within `ranges`.
    flat : array of bool
        Whether each parameter's prior is a range.
    logs : set of str
        The parameters whose prior is uniform or normal in the logarithm.
    """

    def __init__(self, priors: Mapping[Any, Any], ranges: Mapping[str, Range] = {}) -> None:
        self.names = [name for key in priors for name in np.atleast_1d(key).tolist()]
        if not self.names or len(set(self.names)) < len(self.names):
            raise SettingError(f"each free parameter needs one prior, and these have: {self.names}")
        self.kept: dict[str, float] = {}
        ranged = [key for key, given in priors.items() if not hasattr(given, "pdf")]
        self.flat = np.array([name in ranged for name in self.names])
        self.logs = {
            key
            for key, given in priors.items()
            if isinstance(key, str)
            and getattr(getattr(_distribution(key, given)[0], "dist", None), "name", "")
            in _LOG_LAWS
        }
        self._marginals: dict[str, _Marginal] = {}
        self._mean, self._factor = np.zeros(len(self.names)), np.eye(len(self.names))
        for key, given in priors.items():
            if isinstance(key, str):
                self._marginals[key], self.kept[key] = _tabulate(key, given, ranges.get(key))
                continue
            if getattr(getattr(given, "cov", None), "shape", ()) != (len(key),) * 2 or hasattr(
                given, "df"
            ):
                raise SettingError(
                    f"the prior of {key} must be a multivariate_normal of {len(key)} variables"
                )
            columns = [self.names.index(name) for name in key]
            self._mean[columns] = given.mean
            self._factor[np.ix_(columns, columns)] = np.linalg.cholesky(
                symmetric(given.cov, f"the covariance of the prior of {key}")
            )

    def __call__(self, normal: Array) -> dict[str, Array]:
        """The parameters by name, from standard normal variables (n, len(names))."""
        columns = dict(zip(self.names, (self._mean + normal @ self._factor.T).T, strict=True))
        return columns | {name: own(columns[name]) for name, own in self._marginals.items()}

    def log_density(self, normal: Array) -> Array:
        """That of the parameters at these variables, up to a constant. A range counts as flat."""
        terms = [
            np.interp(column, _NODES, own.log_density) if own else -0.5 * column**2
            for own, column in zip(map(self._marginals.get, self.names), normal.T, strict=True)
        ]
        return np.sum(terms, axis=0)


def _tabulate(name: str, given: Any, allowed: Range | None) -> tuple[_Marginal, float]:
    """A prior that is cut to a range, and the share of it that is left."""
    law, options = _distribution(name, given)
    if allowed and (bool(options) != isinstance(allowed, Choice)):
        raise SettingError(f"the prior of {name} must be over values such as its own, {allowed}")
    if isinstance(allowed, Choice):
        allowed.positions(name, options)
    low, high = (-np.inf, np.inf) if options or not allowed else allowed
    low, high = unit_ends(allowed) if isinstance(allowed, Integer) else (low, high)
    new = hasattr(law, "icdf")  # SciPy's newer classes have other names
    ppf, isf, sf = (law.icdf, law.iccdf, law.ccdf) if new else (law.ppf, law.isf, law.sf)
    below, above = law.cdf(low), sf(high)
    kept = 1 - below - above
    if np.ndim(kept) or not kept > 1e-9:
        raise SettingError(f"the prior of {name} has no probability from {low:g} to {high:g}")
    tail = kept * special.ndtr(-np.abs(_NODES))
    with np.errstate(all="ignore"):
        quantiles = np.where(_NODES < 0, ppf(below + tail), isf(above + tail))
        quantiles = _finite(
            np.clip(quantiles, *(allowed if allowed and not options else (low, high)))
        )
        counts = not hasattr(law, "logpdf") or np.any(getattr(law, "pmf", np.zeros_like)(quantiles))
        flat = law is not given and not isinstance(given, Mapping)
        density = 0 * tail if flat else (law.logpmf if counts else law.logpdf)(quantiles)
    discrete = bool(counts or (allowed and is_discrete(allowed)))
    return _Marginal(quantiles, _finite(density), discrete, options), float(kept)


def _finite(table: Array) -> Array:
    """A table whose far tails, where SciPy overflows, repeat the last finite value."""
    known = np.isfinite(table)
    return np.interp(_NODES, _NODES[known], table[known])


def _distribution(name: str, given: Any) -> tuple[Any, tuple[str, ...]]:
    """A SciPy distribution, and for a choice the words that its values 0, 1, ... stand for."""
    if (listed := np.array(getattr(given, "xk", [0])))[0] % 1 or (np.diff(listed) != 1).any():
        raise SettingError(f"the prior of {name} must list whole numbers with none left out")
    if hasattr(given, "ppf") or hasattr(given, "icdf"):
        return given, ()
    if isinstance(given, Mapping) and all(isinstance(w, int | float) for w in given.values()):
        weights = {word: weight for word, weight in given.items() if weight}
        if not weights or min(weights.values()) < 0:
            raise SettingError(f"the prior of {name} needs positive weights, not {given}")
        shares = np.array([*weights.values()]) / sum(weights.values())
        return stats.rv_discrete(values=(range(len(shares)), shares)), tuple(weights)
    if hasattr(given, "rvs") or np.isscalar(given):
        raise SettingError(
            f"the prior of {name} must be a distribution of one variable or a range, not "
            f"{given!r:.60}; one value goes in `fixed`"
        )
    low, high = allowed = as_range(name, given)
    if is_discrete(allowed):
        return stats.randint(low, high + 1), getattr(allowed, "options", ())
    if isinstance(allowed, Log):
        return stats.loguniform(low, high), ()
    return stats.uniform(low, high - low), ()
