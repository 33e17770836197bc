"""The contracts of a learner and of a classifier."""

import copy
from typing import Any

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.classifier import Classifier
from emulib.jit.formulas import is_formula
from emulib.learner import Learner
from emulib.parts.description import describe
from emulib.parts.part import fresh
from emulib.testing.accuracy import require_learning
from emulib.testing.assertions import (
    SAME_COPIES,
    require,
    require_close,
    require_compiled_alike,
    require_least_at_runs,
    stored_copies,
)

_SLOPES = np.array([[1.0, -0.4, 0.2], [-0.5, 0.1, -1.0], [0.2, 0.9, 0.6]])


def check_learner(learner: Learner | Classifier) -> None:
    """Check that a learner learns a nearly linear function, and that its answers are consistent.

    It must keep to the shapes, leave its arguments and settings alone, start afresh at each fit,
    and survive saving and pickling. A batch must equal its rows within 1e-8, `gradient` must
    agree with `predict`, and `std` must not be largest at the examples. An `emulib.formula` must
    give the same numbers compiled as in NumPy, and a warning says why if it can't be compiled.

    Parameters
    ----------
    learner : Learner or Classifier
        What to check; copies of it are fitted. A classifier gets `check_classifier`.

    Examples
    --------
    >>> emulib.testing.check_learner(Linear())
    """
    if isinstance(learner, Classifier):
        check_classifier(learner)
        return
    rng = np.random.default_rng(0)
    x, new = rng.uniform(-1.7, 1.7, (120, 3)), rng.uniform(-1.2, 1.2, (30, 3))
    for width in (1, 3):
        y, truth = (rows @ _SLOPES[:, :width] + 0.1 * np.sin(rows[:, :1]) for rows in (x, new))
        model = _fitted(learner, "fit and predict", truth.shape, x, y, new)
        require_learning("the prediction", model.predict, new, truth, ["its columns"], 0.7)
        errors = np.std(model.predict(new) - truth, axis=0)
        require((errors < 0.7 * np.std(truth, axis=0)).all(), "it must learn every column of y")
        _check_std(model, x, new, truth.shape)
        if model.smooth:
            _check_gradient(model, new)
    for method in (model.predict, model.std):
        if is_formula(method) and method(new) is not None:
            require_compiled_alike(f"{type(model).__name__}.{method.__name__}", method, new)
    _check_state(fresh(learner), model, "predict", "fit", x, -y, new)


def _fitted(part: Any, methods: str, shape: tuple[int, ...], *arrays: Array) -> Any:
    """A copy that is fitted to x and y, and tried at new rows, by the user's two `methods`."""
    model, settings, given = fresh(part), describe(part), copy.deepcopy(arrays)
    predict = model.log_odds if isinstance(part, Classifier) else model.predict
    require(model.fit(*given[:2]) is model, "fit must return the learner")
    found, wanted = np.shape(predict(given[2])), "(rows, outputs)" if shape[1:] else "(rows,)"
    require(found == shape, f"{methods.split()[-1]} must return {wanted}, not {found}")
    require(all(map(np.array_equal, given, arrays)), f"{methods} must not change their arguments")
    require(describe(model) == settings, f"{methods.split()[0]} must not change the settings")
    batch = np.array(predict(arrays[2]))
    # All the answers are kept before any is read, so that a buffer which is used again shows.
    rows = [predict(row[None]) for row in arrays[2][:5]]
    require_close(np.concatenate(rows), batch[:5], "a batch must equal its rows")
    return model


def _check_std(model: Learner, x: Array, new: Array, shape: tuple[int, ...]) -> None:
    std = model.std(new)
    if std is not None:
        require(
            std.shape == shape and np.isfinite(std).all() and (std >= 0).all(),
            "std must be shaped like predict, finite, and not negative",
        )
        for elsewhere in (new, 6 * new / np.linalg.norm(new, axis=1, keepdims=True)):
            require_least_at_runs("std", *(np.asarray(model.std(at)) for at in (x, elsewhere)))


def _check_gradient(model: Learner, new: Array) -> None:
    predict = model.predict
    steps = 0.01 * np.eye(new.shape[1])
    differences = np.stack(
        [(predict(new + step) - predict(new - step)) / 0.02 for step in steps], 1
    )
    contract = "gradient must match predict; set smooth = False if there is none"
    require_close(model.gradient(new), differences, contract, 0.01)


def _check_state(
    unused: Any, model: Any, predict: str, fit: str, x: Array, y: Array, new: Array
) -> None:
    """A file and a pickle hold all that a model has learned, and a fit to a new y none of it."""
    expected = np.array(getattr(model, predict)(new))
    for twin in stored_copies(model, type(model).load):
        require(np.array_equal(getattr(twin, predict)(new), expected), SAME_COPIES)
    afresh, refitted = (getattr(each.fit(x, y), predict)(new) for each in (unused, model))
    require_close(refitted, afresh, f"{fit} must start afresh", 1e-5)


def check_classifier(classifier: Classifier) -> None:
    """Check that a classifier learns a straight boundary, and that its answers are consistent.

    It must heed weights, give odds that ignore the costs, leave its arguments and settings alone,
    start afresh at each fit, and survive saving and pickling.

    Parameters
    ----------
    classifier : Classifier
        What to check; copies of it are fitted.

    Examples
    --------
    >>> emulib.testing.check_classifier(LogisticRegression())
    """
    rng = np.random.default_rng(0)
    x, new = rng.uniform(-1.7, 1.7, (1000, 2)), rng.uniform(-1.2, 1.2, (200, 2))
    y = x @ [2, -1] > rng.logistic(size=len(x))
    truth = new @ [2, -1] > 0

    model = _fitted(classifier, "learn and score", truth.shape, x, y, new)

    def fitted(weights: Array | None = None, cost: float = 1.0) -> Classifier:
        costs: dict[str, Any] = {"false_positive_cost": cost, "false_negative_cost": 1.0}
        return attrs.evolve(fresh(classifier), **costs).fit(x, y, weights)

    plain = fitted()
    require(np.mean(plain.predict(new) == truth) > 0.8, "it must learn a straight boundary")
    usual = plain.probability(new).mean()
    weighted = fitted(np.where(y, 5.0, 1.0)).probability(new).mean()
    require(weighted > usual + 0.1, "learn must heed the weights")
    costly = fitted(cost=5).probability(new).mean()
    require(abs(costly - usual) < 0.1, "score must not depend on the costs")

    _check_state(fresh(classifier), model, "log_odds", "learn", x, ~y, new)
