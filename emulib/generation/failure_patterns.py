"""Whether failures depend on the parameters at all, on which, and by how curved a boundary."""

import itertools
import math
from typing import Any

import numpy as np

from emulib.arrays import Array
from emulib.parts.lookup import lookup

_FOLDS = 5
_DEGREES = (1, 2, 3)
_PENALTIES = (1.0, 0.03)
_PRICE = 2.0
"""The log loss that one more parameter must save, so that a region seldom names an idle one."""
_MOST_TERMS = 150


def dependence_p_value(x: Array, failed: Array, rng: np.random.Generator) -> float:
    """The p-value of the hypothesis that failures are independent of x (n, columns).

    It is a permutation test of the Hilbert-Schmidt independence criterion (Gretton et al. 2007,
    NeurIPS 20). Of its two kernels, that of each column and its square finds trends among many
    parameters, and the Gaussian one finds compact clusters.
    """
    from scipy.stats import permutation_test
    from sklearn.metrics.pairwise import linear_kernel, rbf_kernel
    from sklearn.preprocessing import KernelCenterer, scale

    x = scale(x)
    kernel = np.zeros((len(x), len(x)))
    for part in (linear_kernel(np.hstack([x, scale(x**2)])), rbf_kernel(x, gamma=2 / x.shape[1])):
        centred = KernelCenterer().fit_transform(part) * (1 - np.eye(len(x)))
        kernel += centred / (np.linalg.norm(centred) or 1)
    test = permutation_test(
        [failed - failed.mean()],
        lambda labels, axis: np.sum(labels @ kernel * labels, axis),
        permutation_type="pairings",
        alternative="greater",
        batch=500,
        rng=rng,
    )
    return float(test.pvalue)


def ranked_columns(x: Array, failed: Array) -> list[int]:
    """The columns of x, first the one in which a parabola fits the failures best."""
    parabolas = [np.vander(column, 3) for column in x.T]
    left = [np.var(failed - terms @ (np.linalg.pinv(terms) @ failed)) for terms in parabolas]
    return np.argsort(left).tolist()


def best_settings(x: Array, failed: Array) -> tuple[int, dict[str, Any], Array]:
    """How many ranked columns to use, the classifier's settings, and their held-out log odds.

    They have the least log loss in a cross-validation. The rows come sorted by label, so each fold
    has its share.
    """
    masks = [np.arange(len(x)) % _FOLDS == fold for fold in range(_FOLDS)]
    rankings = [ranked_columns(x[~held], failed[~held]) for held in masks]
    counts = sorted({min(count, x.shape[1]) for count in (1, 2, 3, 5, x.shape[1])})
    candidates = []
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
        candidates.append((loss + _PRICE * count, count, settings, scores))
    return min(candidates, key=lambda candidate: candidate[0])[1:]
