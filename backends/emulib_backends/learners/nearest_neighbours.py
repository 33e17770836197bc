"""K nearest neighbours (Altman 1992), as in Mohammed and Verma (2015), section 2.2.3."""

from typing import Any, Self

import attrs
import numpy as np

from emulib import Learner
from emulib.arrays import Array
from emulib.jit.caches import Memo
from emulib.learner import checked_examples
from emulib.parts.settings import whole_number


@attrs.define(eq=False)
class NearestNeighbours(Learner):
    """The mean of the nearest training rows. The one learner that needs scikit-learn to predict.

    Parameters
    ----------
    neighbours : int
        How many rows.
    """

    name = "knn"
    smooth = False
    neighbours: int = attrs.field(default=5, validator=whole_number(1))
    x: Array = attrs.field(init=False, repr=False)
    y: Array = attrs.field(init=False, repr=False)
    _index: Memo = attrs.field(init=False, factory=Memo, repr=False)

    def fit(self, x: Array, y: Array) -> Self:
        self.x, self.y = map(np.array, checked_examples(x, y))
        self._index.clear()
        return self

    def _regressor(self) -> Any:
        from sklearn.neighbors import KNeighborsRegressor

        regressor = KNeighborsRegressor(min(self.neighbours, len(self.x)), algorithm="kd_tree")
        return self._index.keep("regressor", regressor.fit(self.x, self.y))

    def predict(self, x: Array) -> Array:
        return (self._index.get("regressor") or self._regressor()).predict(x).reshape(len(x), -1)
