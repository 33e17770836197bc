"""Any scikit-learn regressor as a learner."""

import contextlib
from typing import Any, Self

import attrs
import numpy as np

from emulib import Learner, SettingError
from emulib.arrays import Array
from emulib.learner import checked_examples
from emulib.parts.part import Part
from emulib_backends.learners.trees import Trees


@attrs.frozen(eq=False)
class Affine(Part):
    """The weights of a linear model."""

    name = "affine"
    weights: Array
    intercept: Array

    def predict(self, x: Array) -> Array:
        return x @ self.weights + self.intercept


@attrs.define(eq=False)
class ScikitLearn(Learner):
    """Fits a copy of `regressor`, or one for each output if it takes only one.

    Linear models, trees, forests and histogram boosting become arrays, and can be saved. Any other
    works in memory, and saving it is an error.

    Parameters
    ----------
    regressor : sklearn.base.RegressorMixin
        Unfitted. A saved model does not keep it.

    Examples
    --------
    >>> emulib.ReducedBasis(ScikitLearn(Ridge(alpha=0.01))).fit("runs.nc")
    """

    name = "sklearn"
    smooth = False
    regressor: Any = attrs.field(default=None, metadata={"saved": False})
    fitted: list[Any] = attrs.field(init=False, repr=False)

    def fit(self, x: Array, y: Array) -> Self:
        from sklearn.base import clone
        from sklearn.utils import get_tags

        x, y = checked_examples(x, y)
        if not hasattr(self.regressor, "get_params"):
            raise SettingError(
                "ScikitLearn needs a scikit-learn regressor to fit, as in ScikitLearn(Ridge()); "
                "a saved model does not keep it"
            )
        together = y.shape[1] > 1 and get_tags(self.regressor).target_tags.multi_output
        targets = [y] if together else list(y.T)
        self.fitted = [_as_arrays(clone(self.regressor).fit(x, target), x) for target in targets]
        return self

    def predict(self, x: Array) -> Array:
        return np.hstack([np.reshape(model.predict(x), (len(x), -1)) for model in self.fitted])


def _as_arrays(regressor: Any, x: Array) -> Any:
    """The first form in arrays that predicts what the regressor does, or else the regressor."""
    rng = np.random.default_rng(0)
    scattered = x.mean(axis=0) + 2 * x.std(axis=0) * rng.normal(size=(256, x.shape[1]))
    probes = np.vstack([x[:64], scattered])
    expected = np.reshape(regressor.predict(probes), (len(probes), -1))
    for convert in (
        lambda: Affine(np.array(np.atleast_2d(regressor.coef_).T), np.ravel(regressor.intercept_)),
        lambda: Trees.from_forest(getattr(regressor, "estimators_", [regressor])),
        lambda: Trees.from_boosting(regressor),
    ):
        with contextlib.suppress(AttributeError, ValueError):
            arrays = convert()
            found, tolerance = arrays.predict(probes), 1e-9 * np.abs(expected).max()
            if found.shape == expected.shape and np.abs(found - expected).max() <= tolerance:
                return arrays
    return regressor
