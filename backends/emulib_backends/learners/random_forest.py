"""A random forest (Breiman 2001), as in Mohammed and Verma (2015), section 2.2.1."""

from typing import Self

import attrs

from emulib import Learner
from emulib.arrays import Array
from emulib.learner import checked_examples
from emulib.parts.settings import whole_number
from emulib_backends.learners.trees import Trees


@attrs.define(eq=False)
class RandomForest(Learner):
    """The mean of trees that are each grown on a bootstrap sample.

    Parameters
    ----------
    trees : int
        How many.
    leaf : int
        The fewest rows in a leaf.
    seed : int
    """

    name = "rf"
    slow = True
    smooth = False
    trees: int = attrs.field(default=100, validator=whole_number(1))
    leaf: int = attrs.field(default=1, validator=whole_number(1))
    seed: int = attrs.field(default=0, validator=whole_number(0))
    forest: Trees = attrs.field(init=False, repr=False)

    def fit(self, x: Array, y: Array) -> Self:
        from sklearn.ensemble import RandomForestRegressor

        x, y = checked_examples(x, y)
        regressor = RandomForestRegressor(
            self.trees, min_samples_leaf=self.leaf, random_state=self.seed, n_jobs=-1
        )
        regressor.fit(x, y[:, 0] if y.shape[1] == 1 else y)
        self.forest = Trees.from_forest(regressor.estimators_)
        return self

    def predict(self, x: Array) -> Array:
        return self.forest.predict(x)
