"""Whether failures depend on the parameters at all, on which, and by how curved a boundary."""

import itertools
import math
from typing import Any

import numpy as np

from emulib.emulators.features import Scaling
from emulib.numerics.arrays import Array
from emulib.numerics.blocks import row_blocks
from emulib.parts.lookup import lookup

_SHUFFLES = 10_000
_BUMP = 0.25
"""The squared width of a bump, as a share of the parameters' summed variance."""
_FOLDS = 5
_DEGREES = (1, 2, 3)
_PENALTIES = (1.0, 0.03)
_PRICE = 2.0
"""The log loss that one more parameter must save, so that a region seldom names an idle one."""
_MOST_TERMS = 150


def _basis(terms: Array) -> Array:
    """Orthonormal columns that span the terms, less their means."""
    u, sizes, _ = np.linalg.svd(terms - terms.mean(axis=0), full_matrices=False)
    return u[:, sizes > 1e-9 * math.sqrt(len(terms))]


def _parabola(column: Array) -> Array:
    return _basis(np.column_stack([column, column**2]))


def _explained(labels: Array, terms: Array) -> Array:
    return np.sum((labels @ terms) ** 2, axis=-1)


def chance(x: Array, failed: Array, rng: np.random.Generator) -> float:
    """The probability that random failures depend as much on x (n, columns): a permutation test.

    A measure is the variance of the labels that a set of terms explains, which is the score
    statistic of a logistic regression on them. The sets are the linear terms, those with the
    squares, the best parameter alone, and bumps around the runs, which find compact clusters. The
    rarest measure counts, for the true labels as for each shuffle.
    """
    from scipy.spatial.distance import cdist
    from scipy.stats import rankdata

    x = Scaling.of(x)(x)
    bumps = np.exp(-cdist(x, x, "sqeuclidean") / (_BUMP * x.shape[1]))
    together = [_basis(x), _basis(np.hstack([x, x**2])), bumps - bumps.mean(axis=0)]
    alone = [_parabola(column) for column in x.T]
    measures = []
    for block in row_blocks(_SHUFFLES, len(x), 1 << 20):
        shuffles = len(range(_SHUFFLES)[block])
        labels = rng.permuted(np.tile(failed.astype(float), (shuffles, 1)), axis=1)
        if block.start == 0:
            labels[0] = failed
        by_sets = [_explained(labels, terms) for terms in together]
        by_one = np.max([_explained(labels, terms) for terms in alone], axis=0)
        measures.append(np.column_stack([*by_sets, by_one]))
    ranks = rankdata(-np.concatenate(measures).round(9), "max", axis=0)
    rarest = ranks.min(axis=1)
    return float(np.mean(rarest <= rarest[0]))


def ranked_columns(x: Array, failed: Array) -> list[int]:
    """The columns, by how much a parabola in each explains of what those before it leave."""
    x = Scaling.of(x)(x)
    left = failed - failed.mean()
    bases = {i: _parabola(column) for i, column in enumerate(x.T)}
    order = []
    while bases:
        best = max(bases, key=lambda i: float(_explained(left, bases[i])))
        order.append(best)
        basis = bases.pop(best)
        left = left - basis @ (left @ basis)
    return order


def best_settings(x: Array, failed: Array) -> tuple[int, dict[str, Any], Array]:
    """How many ranked columns to use, the classifier's settings, and their held-out log odds.

    They have the least log loss in a cross-validation. The rows come sorted by label, so each fold
    has its share.
    """
    masks = [np.arange(len(x)) % _FOLDS == fold for fold in range(_FOLDS)]
    rankings = [ranked_columns(x[~held], failed[~held]) for held in masks]
    counts = sorted({min(count, x.shape[1]) for count in (1, 2, 3, 5, x.shape[1])})
    trials = []
    for count, degree, penalty in itertools.product(counts, _DEGREES, _PENALTIES):
        if degree > 1 and math.comb(count + degree, degree) > min(_MOST_TERMS, len(x) / 2):
            continue
        settings = {"degree": degree, "penalty": penalty}
        scores = np.empty(len(x))
        for held, ranking in zip(masks, rankings, strict=True):
            inputs = x[:, ranking[:count]]
            classifier = lookup("classifier", "logistic")(**settings)
            scores[held] = classifier.fit(inputs[~held], failed[~held]).log_odds(inputs[held])
        loss = np.logaddexp(0, np.where(failed, -scores, scores)).sum()
        trials.append((loss + _PRICE * count, count, settings, scores))
    _, count, settings, scores = min(trials, key=lambda trial: trial[0])
    return count, settings, scores
