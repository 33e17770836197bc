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


def chance(x: Array, failed: Array, rng: np.random.Generator) -> float:
    """The probability that failures which strike at random depend as much on the parameters: a permutation test.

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
        labels = rng.permuted(
            np.tile(failed.astype(float), (len(range(_SHUFFLES)[block]), 1)), axis=1
        )
        if block.start == 0:
            labels[0] = failed
        explained = [((labels @ terms) ** 2).sum(axis=1) for terms in (*together, *alone)]
        measures.append(
            np.column_stack(
                [*explained[: len(together)], np.max(explained[len(together) :], axis=0)]
            )
        )
    rarest = rankdata(-np.concatenate(measures).round(9), "max", axis=0).min(axis=1)
    return float(np.mean(rarest <= rarest[0]))


def ranked_columns(x: Array, failed: Array) -> list[int]:
    """The columns, by how much of the labels a parabola in each explains of what those before it leave."""
    x, order = Scaling.of(x)(x), []
    left = failed - failed.mean()
    bases = {i: _parabola(column) for i, column in enumerate(x.T)}
    while bases:
        order.append(best := max(bases, key=lambda i: np.sum((left @ bases[i]) ** 2)))
        basis = bases.pop(best)
        left = left - basis @ (left @ basis)
    return order


def best_settings(x: Array, failed: Array) -> tuple[int, dict[str, Any], Array]:
    """How many of the ranked columns to use, the classifier's settings, and their log odds for held-out rows.

    They have the least log loss in a cross-validation. The rows come sorted by label, so each fold
    has its share.
    """
    folds = np.arange(len(x)) % _FOLDS
    rankings = [ranked_columns(x[folds != fold], failed[folds != fold]) for fold in range(_FOLDS)]
    counts = sorted({min(count, x.shape[1]) for count in (1, 2, 3, 5, x.shape[1])})
    trials = []
    for count, degree, penalty in itertools.product(counts, (1, 2, 3), _PENALTIES):
        if degree > 1 and math.comb(count + degree, degree) > min(_MOST_TERMS, len(x) / 2):
            continue
        settings, scores = {"degree": degree, "penalty": penalty}, np.empty(len(x))
        for fold, ranking in enumerate(rankings):
            inputs, held = x[:, ranking[:count]], folds == fold
            classifier = lookup("classifier", "logistic")(**settings).fit(inputs[~held], failed[~held])
            scores[held] = classifier.log_odds(inputs[held])
        loss = np.logaddexp(0, np.where(failed, -scores, scores)).sum()
        trials.append((loss + _PRICE * count, count, settings, scores))
    return min(trials, key=lambda trial: trial[0])[1:]
