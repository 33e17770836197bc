"""Points of a Cobaya model's prior, to hold against a model's domain."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from cobaya.model import Model

from emulib.interfaces.coverage import EDGE, PRIOR_DRAWS
from emulib.numerics.arrays import Array


def draws_and_edges(whole: Model) -> tuple[Iterator[dict[str, Any]], Iterator[dict[str, Any]]]:
    """The inputs at random points, and at those with one parameter at an end and the rest typical.

    Points that an external prior excludes are left out.
    """
    prior = whole.prior

    def inputs(points: Iterable[Array]) -> Iterator[dict[str, Any]]:
        for point in points:
            params = whole.parameterization.to_input(point)
            if -np.inf not in prior.logps_external(params):
                yield dict(params)

    if not prior.d():
        return inputs(np.empty((1, 0))), inputs([])
    draws = prior.sample(PRIOR_DRAWS, ignore_external=True, random_state=np.random.default_rng(0))
    ends = np.where(np.isfinite(prior.bounds()), prior.bounds(), prior.bounds(1 - 2 * EDGE))
    middle = np.median(draws, axis=0)
    edges = [np.where(one, end, middle) for one in np.eye(prior.d(), dtype=bool) for end in ends.T]
    return inputs(draws), inputs(edges)
