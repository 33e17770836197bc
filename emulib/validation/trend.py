"""How the size of the error changes over the domain, and grows towards its faces and corners."""

import numpy as np

from emulib.arrays import Array
from emulib.data.ranges import Log, unit_ends
from emulib.data.space import ParameterSpace
from emulib.jit.namespace import xp
from emulib.validation.residuals import deal, row_weights

_WIDTH = 0.1
"""The prior width of one parameter's term. In benchmarks/error_bars.py, 0.2 does as well."""
_SHARED_WIDTH = 0.5
"""The prior width of the growth towards the boundary that all parameters have in common."""
_LEAST_VARIANCE = 0.05
_FOLDS = 20


def with_constraints(space: ParameterSpace | None, unit: Array) -> Array:
    """Points of the unit cube, with a column for each constraint, as it makes faces too.

    That column runs from 0 to 1 over the values that the bounded quantity can take.
    """
    if space is None or not space.constraints:
        return unit
    ends = {name: np.array(unit_ends(allowed)) for name, allowed in space.ranges.items()}
    values = {}
    for column, (name, (low, high)) in enumerate(ends.items()):
        values[name] = low + (high - low) * unit[:, column, None]
        if isinstance(space.ranges[name], Log):
            values[name] = xp.exp(values[name])

    columns = [unit]
    for constraint in space.constraints:
        # In the box, the quantity is least where each parameter is at one end, and most opposite.
        corners = dict(space.fixed)
        for name, weight in constraint.terms.items():
            if name in space.ranges:
                corners[name] = np.array(list(space.ranges[name]))[:: 1 if weight > 0 else -1]
        if constraint.terms.keys() & space.ranges.keys():
            low, high = np.clip(constraint.value(corners), *constraint.bounds)
            place = (constraint.value(values | space.fixed) - low) / (high - low + 1e-300)
            columns.append(xp.clip(place, 0.0, 1.0))
    return xp.concatenate(columns, axis=1)


def trend_at(unit: Array, weights: Array) -> Array:
    """The logarithm of the trend, (n,). Models of format 1 have no weights for the last power."""
    return (_terms(unit, len(weights) // unit.shape[1]) @ weights[:, None])[:, 0]


def _terms(unit: Array, powers: int = 3) -> Array:
    """Each parameter from -1 to 1, its square, and its eighth power, which marks a face."""
    centred = 2 * unit - 1
    return xp.concatenate([centred, centred**2, centred**8][:powers], axis=1)


def fit_trend(unit: Array, log_sizes: Array, groups: Array, growth: Array) -> tuple[Array, Array]:
    """Bayesian linear regression of the log error on `_terms` (Bishop 2006, section 3.3).

    Parameters
    ----------
    unit : (n, parameters) array
    log_sizes : (n,) array
        The logarithm of each row's error.
    groups : (n,) array
    growth : (parameters,) array
        The weight that each square is expected to have before any run is seen.

    Returns
    -------
    weights : (3 * parameters,) array
        For `trend_at`.
    unseen : (n,) array
        The trend at each row, as fitted without that row's run.
    """
    terms, shares = _terms(unit), row_weights(groups)
    expected = np.concatenate([0 * growth, growth, 0 * growth])
    centre = np.average(terms, axis=0, weights=shares)
    excess = log_sizes - terms @ expected
    excess = excess - np.average(excess, weights=shares)
    variance = max(np.average(excess**2, weights=shares), _LEAST_VARIANCE)
    design = np.column_stack([terms - centre, np.ones(len(terms))])

    # The normal equations are sums over rows, so leaving out a fold is a subtraction.
    folds, weighted = deal(groups, _FOLDS), design * (shares / variance)[:, None]
    parts = [folds == fold for fold in range(folds.max() + 1)]
    grams = np.array([weighted[rows].T @ design[rows] for rows in parts])
    moments = np.array([weighted[rows].T @ excess[rows] for rows in parts])
    gram, moment = grams.sum(axis=0) + _prior_precision(growth > 0), moments.sum(axis=0)
    weights = np.linalg.solve(gram, moment)[:-1]
    without = np.linalg.solve(gram - grams, (moment - moments)[..., None])[folds, :-1, 0]
    unseen = terms @ expected + centre @ weights + ((terms - centre) * without).sum(axis=1)
    return expected + weights, unseen


def _prior_precision(has_faces: Array) -> Array:
    """The inverse of the prior covariance of the terms' weights, and then of a constant's."""
    shared = _SHARED_WIDTH**2 / max(1, has_faces.sum()) * np.outer(has_faces, has_faces)
    widths = np.repeat([_WIDTH, _WIDTH, _WIDTH / 2], len(has_faces))
    covariance = np.diag(np.append(widths**2, 1e6))
    covariance[:-1, :-1] += np.kron(np.diag([0, 1, 0.5]), shared)
    return np.linalg.inv(covariance)
