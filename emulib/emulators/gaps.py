"""Fills the cells that some runs lack, so that a basis can use every run and every node."""

import numpy as np

from emulib.arrays import Array
from emulib.emulators.features import Scaling
from emulib.progress import track

_NEIGHBOURS = 8
_FEWEST_RUNS_TO_REGRESS = 4
_MOST_INPUTS_FOR_PRODUCTS = 12
_WEIGHT_OF_THE_INPUTS = 0.03
_PENALTIES = np.logspace(-12, 3, 16)


def filled(values: Array, inputs: Array) -> Array:
    """`values` with an estimate in the place of each NaN.

    Node by node, outwards from the complete ones, the runs that have the node show how it follows
    from the nodes nearby and from the inputs: a ridge regression, tuned by leave-one-out.

    Parameters
    ----------
    values : (runs, *nodes) array
    inputs : (runs, inputs) array
    """
    from scipy.ndimage import distance_transform_edt

    missing = np.isnan(values).reshape(len(values), -1)
    if not missing.any():
        return values
    shape, table = values.shape[1:], values.reshape(len(values), -1).copy()
    gaps = missing.sum(axis=0)
    distance = distance_transform_edt(gaps.reshape(shape) > gaps.min()).ravel()
    order = [node for node in np.lexsort([distance, gaps]) if gaps[node]]
    places, terms = np.indices(shape).reshape(len(shape), -1).T, _terms(inputs)
    done = gaps == 0
    # The second round has neighbours on both sides.
    for node in track(order * 2, "filling gaps"):
        if done[node] and missing[:, node].all():
            continue
        done[node] = False
        others = np.flatnonzero(done)
        offsets = places[others] - places[node]
        nearest = np.argsort((offsets**2).sum(axis=1), kind="stable")[:_NEIGHBOURS]
        known = ~missing[:, node]
        estimate = _estimate(
            table[:, node], known, table[:, others[nearest]], offsets[nearest], terms
        )
        table[~known, node], done[node] = estimate[~known], True
    return table.reshape(values.shape)


def _terms(inputs: Array) -> Array:
    """The inputs, and their products if those are not too many."""
    x = Scaling.of(inputs)(inputs)
    if x.shape[1] > _MOST_INPUTS_FOR_PRODUCTS:
        return x
    first, second = np.triu_indices(x.shape[1])
    return np.hstack([x, 0.3 * x[:, first] * x[:, second]])


def _estimate(column: Array, known: Array, nearby: Array, offsets: Array, terms: Array) -> Array:
    """One node's value in every run, from the values (runs, m) at nodes `offsets` away."""
    from sklearn.linear_model import RidgeCV

    guesses = _guesses(nearby, offsets)
    if known.sum() < _FEWEST_RUNS_TO_REGRESS:
        if not known.any():
            return guesses[0]
        guess = min(guesses, key=lambda each: np.abs(column - each)[known].sum())
        return guess + (column - guess)[known].mean()
    guess = min(guesses, key=lambda each: np.std((column - each)[known]))
    x = np.hstack([Scaling.of(nearby)(nearby), _WEIGHT_OF_THE_INPUTS * terms])
    return guess + RidgeCV(_PENALTIES).fit(x[known], (column - guess)[known]).predict(x)


def _guesses(nearby: Array, offsets: Array) -> list[Array]:
    """First guesses at a node: a line or a parabola through its neighbours, the nearest, and 0."""
    if not len(offsets):
        return [np.zeros(len(nearby))]
    first = nearby[:, 0]
    second, third = (nearby.T[(offsets == steps * offsets[0]).all(axis=1)] for steps in (2, 3))
    parabola = 3 * (first - second) + third if len(second) else []
    return [*(2 * first - second), *parabola, first, 0 * first]
