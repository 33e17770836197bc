"""The abstract classifier, which tells two classes apart."""

import contextlib
import math
from abc import ABC, abstractmethod
from typing import Any, Self

import attrs
import numpy as np

from emulib.arrays import Array, numbers
from emulib.errors import DatasetError, NotFittedError, ParameterError
from emulib.learner import read_instance
from emulib.parts.part import Part
from emulib.parts.settings import positive_number
from emulib.storage.atomic import PathLike
from emulib.storage.model_file import write_model


@attrs.frozen(eq=False)
class Examples:
    """Checked rows: inputs `x` (n, inputs), boolean labels `y` (n,) and positive `weights` (n,)."""

    x: Array
    y: Array
    weights: Array

    @classmethod
    def checked(cls, x: Any, y: Any, weights: Any = None, *, role: str) -> Self:
        """Rows of weight 0 are left out. `role` is what messages call the set."""
        x = _inputs(x, f"{role} x")
        y = _column(y, f"{role} y", len(x))
        wrong = (y != 0) & (y != 1)
        if wrong.any():
            raise DatasetError(
                f"{role} y is {y[wrong][0]:g} in row {wrong.argmax()}; a label must be 0 or 1, or "
                "False or True"
            )
        if weights is None:
            weights = np.ones(len(x))
        weights = _column(weights, f"{role} weights", len(x))
        wrong = ~np.isfinite(weights) | (weights < 0)
        if wrong.any():
            raise DatasetError(
                f"{role} weight of row {wrong.argmax()} is {weights[wrong][0]:g}, and must be "
                "finite and not negative"
            )
        examples = cls(x, y == 1, weights).take(weights > 0)
        if len(np.unique(examples.y)) < 2:
            raise DatasetError(
                f"{role} set has {examples.y.sum()} positive and {(~examples.y).sum()} negative "
                "rows of any weight; it needs both classes"
            )
        return examples

    def take(self, rows: Array) -> Self:
        """Some of the rows."""
        return type(self)(self.x[rows], self.y[rows], self.weights[rows])


@attrs.define(eq=False)
class Classifier(Part, ABC):
    """Tells positive rows (1, True) from negative ones. A subclass writes `learn` and `score`.

    Checks, costs and saving are handled here. Settings are constructor fields, and what `learn`
    finds goes in fields with `init=False`; both are saved.

    Parameters
    ----------
    false_positive_cost, false_negative_cost : float
        The cost of each kind of mistake. Only their ratio matters.

    Examples
    --------
    >>> classifier = LogisticRegression(false_positive_cost=3).fit(x, y)
    >>> classifier.predict([[0, 0], [1, 1]])
    array([ True, False])
    """

    kind = "classifier"
    false_positive_cost: float = attrs.field(default=1.0, kw_only=True, validator=positive_number)
    false_negative_cost: float = attrs.field(default=1.0, kw_only=True, validator=positive_number)
    inputs: int | None = attrs.field(init=False, default=None, repr=False)

    @abstractmethod
    def learn(self, training: Examples, validation: Examples | None) -> None:
        """Learn from `training`. `validation`, if the user gave one, is for choosing among fits."""

    @abstractmethod
    def score(self, x: Array) -> Array:
        """The log odds of a positive, (n,), for checked rows x (n, inputs), whatever the costs."""

    def fit(
        self, x: Any, y: Any, weights: Any = None, *, validation: tuple[Any, ...] | None = None
    ) -> Self:
        """Learn from labelled rows, and return self.

        Parameters
        ----------
        x : array_like, (n, inputs)
        y : array_like, (n,)
            Labels: 0 and 1, or False and True.
        weights : array_like, (n,), optional
            Only their ratios matter.
        validation : tuple, optional
            (x, y) or (x, y, weights) of other rows, which choose among fits and are not learned.
        """
        training = Examples.checked(x, y, weights, role="the training")
        held = None
        if validation is not None:
            if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
                raise ParameterError("validation must be (x, y) or (x, y, weights)")
            held = Examples.checked(*validation, role="the validation")
            if held.x.shape[1] != training.x.shape[1]:
                raise DatasetError(
                    f"the validation x has {held.x.shape[1]} columns, and the training x "
                    f"{training.x.shape[1]}"
                )
        self.inputs = None  # so that a fit that fails midway leaves nothing to predict with
        self.learn(training, held)
        self.inputs = training.x.shape[1]
        return self

    def check_fitted(self) -> None:
        """Raise `NotFittedError` if `fit` has not been called."""
        if self.inputs is None:
            raise NotFittedError(
                f"this {type(self).__name__} has not been fitted; call fit(x, y) first"
            )

    def log_odds(self, x: Any) -> Array:
        """ln(p / (1 - p)), (n,), for x (n, inputs). It keeps its digits where p is near 0 or 1."""
        self.check_fitted()
        x = _inputs(x, "x")
        if x.shape[1] != self.inputs:
            raise ParameterError(
                f"x has {x.shape[1]} columns, and the classifier was trained on {self.inputs}"
            )
        with np.errstate(over="ignore", invalid="ignore"):
            scores = self.score(x) if len(x) else np.empty(0)
        if np.isnan(scores).any():
            raise DatasetError(
                f"row {np.isnan(scores).argmax()} of x has no score; it is far from the training "
                "rows"
            )
        return scores

    def probability(self, x: Any) -> Array:
        """The probability p, (n,), that each row of x (n, inputs) is positive.

        The classes are taken to be as common as in the weighted training set.
        """
        return np.exp(-np.logaddexp(0, -self.log_odds(x)))

    def predict(self, x: Any) -> Array:
        """Whether to call each row of x (n, inputs) positive: the answer expected to cost less."""
        return self.log_odds(x) > self.threshold

    @property
    def threshold(self) -> float:
        """The log odds at which the two answers cost the same."""
        return math.log(self.false_positive_cost) - math.log(self.false_negative_cost)

    def stakes(self, examples: Examples) -> Array:
        """What a mistake on each row would cost, with its weight, scaled to a mean of 1."""
        costs = np.where(examples.y, self.false_negative_cost, self.false_positive_cost)
        stakes = examples.weights / examples.weights.max() * (costs / costs.max())
        return stakes / stakes.mean()

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a model file. An existing file is replaced only with `overwrite`."""
        write_model(self, path, overwrite)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a file that `save` wrote. It must hold a classifier of this class."""
        return read_instance(cls, path)


def _real(values: Any, name: str) -> Array:
    """Like `numbers`, but False and True count as 0 and 1."""
    with contextlib.suppress(ValueError):  # a ragged array, which `numbers` explains
        array = np.ma.asanyarray(values)
        if array.dtype == bool:
            values = array.astype(float)
    return numbers(name, values)


def _inputs(x: Any, name: str) -> Array:
    x = _real(x, name)
    if x.ndim != 2 or not x.shape[1]:
        raise ParameterError(
            f"{name} must be shaped (rows, inputs), not {x.shape}; for one input, pass x[:, None]"
        )
    if not np.isfinite(x).all():
        row, column = np.argwhere(~np.isfinite(x))[0]
        raise DatasetError(
            f"{name} is {x[row, column]} in row {row}, column {column}; mend it, or drop the row"
        )
    return x


def _column(values: Any, name: str, rows: int) -> Array:
    values = _real(values, name)
    if values.shape not in ((rows,), (rows, 1)):
        raise ParameterError(
            f"{name} must have one value for each of the {rows} rows of x, not the shape "
            f"{values.shape}"
        )
    return values.ravel()
