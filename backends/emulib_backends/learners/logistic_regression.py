"""Regularised logistic regression on polynomial features, as in Calderon (2011), chapter 1."""

import math

import attrs
import numpy as np

from emulib import DatasetError, SettingError
from emulib.arrays import Array
from emulib.classifier import Classifier, Examples
from emulib.emulators.features import Scaling
from emulib.parts.settings import positive_number, whole_number
from emulib_backends.learners.polynomial import polynomial_values, term_powers, term_values

_MOST_TERMS = 1000
_MOST_VALUES = 100_000_000
"""Rows times terms: 800 MB, of which the solver makes a copy."""
_HELD_OUT = 0.25


@attrs.define(eq=False)
class LogisticRegression(Classifier):
    """A classifier whose log odds are a polynomial in all the inputs.

    It minimises the log loss, summed over rows with their `stakes`. Weighting by the costs makes
    the fit best near the boundary that they set. scikit-learn fits it; NumPy alone predicts.

    Parameters
    ----------
    degree : int, optional
        The total degree. The limit is 1,000 terms, and 10^8 rows times terms. By default, the
        lowest whose mistakes cost least on the validation set given to `fit`; without one, it
        holds out a quarter of each class, chooses, and then learns all the rows. In a small
        validation set, one row can tip the choice to a higher degree than the boundary needs.
    penalty : float
        Half of this, times the squared coefficients of the standardised terms, adds to the loss.
    most_degree : int
        The highest degree to try.
    seed : int
        Picks the rows to hold out.
    false_positive_cost, false_negative_cost : float
        As for any `Classifier`.

    Examples
    --------
    >>> x = np.random.default_rng(0).uniform(-1, 1, (400, 2))
    >>> LogisticRegression(2).fit(x, np.hypot(*x.T) < 0.7).predict([[0, 0], [1, 1]])
    array([ True, False])
    """

    name = "logistic"
    degree: int | None = attrs.field(
        default=None, validator=attrs.validators.optional(whole_number(1))
    )
    penalty: float = attrs.field(default=0.1, validator=positive_number)
    most_degree: int = attrs.field(default=3, validator=whole_number(1))
    seed: int = attrs.field(default=0, validator=whole_number(0))
    scaling: Scaling = attrs.field(init=False, repr=False)
    powers: Array = attrs.field(init=False, repr=False)
    coefficients: Array = attrs.field(init=False, repr=False)
    validation_errors: Array = attrs.field(init=False, repr=False)
    """For the degrees 1, 2, ... that were tried, the error rate, weighted by the costs."""

    @property
    def chosen_degree(self) -> int:
        """The degree of a fitted classifier."""
        self.check_fitted()
        return int(self.powers.max())

    def learn(self, training: Examples, validation: Examples | None) -> None:
        rows, inputs = training.x.shape
        most_terms = min(_MOST_TERMS, _MOST_VALUES // rows)
        degree = self.degree or 1
        terms = math.comb(inputs + degree, inputs)
        if terms > most_terms:
            raise SettingError(
                f"degree {degree} in {inputs} inputs has {terms} terms, and the limit for {rows} "
                f"rows is {most_terms}; use a lower degree, or fewer inputs or rows"
            )
        errors = []
        if self.degree is None:
            highest = min(self.most_degree, most_terms)
            degrees = [d for d in range(1, highest + 1) if math.comb(inputs + d, d) <= most_terms]
            part, held = self._split(training) if validation is None else (training, validation)
            for degree in degrees:
                self._solve(part, degree)
                wrong = (self.score(held.x) > self.threshold) != held.y
                errors.append(np.mean(self.stakes(held) * wrong))
            degree = degrees[int(np.argmin(np.round(errors, 12)))]
        self.validation_errors = np.array(errors)
        self._solve(training, degree)

    def score(self, x: Array) -> Array:
        return polynomial_values(self.scaling(x), self.powers, self.coefficients)

    def _split(self, examples: Examples) -> tuple[Examples, Examples]:
        rng = np.random.default_rng(self.seed)
        held = np.zeros(len(examples.y), bool)
        for label in (False, True):
            rows = np.flatnonzero(examples.y == label)
            if len(rows) < 2:
                raise DatasetError(
                    f"only one row is {'positive' if label else 'negative'}, so none can be held "
                    "out to choose the degree; set `degree`, or pass a validation set"
                )
            held[rng.permutation(rows)[: math.ceil(_HELD_OUT * len(rows))]] = True
        return examples.take(~held), examples.take(held)

    def _solve(self, examples: Examples, degree: int) -> None:
        from sklearn import linear_model

        self.scaling = Scaling.of(examples.x)
        self.powers = term_powers(examples.x.shape[1], degree)
        terms = term_values(self.scaling(examples.x), self.powers[1:])
        standard = Scaling.of(terms)
        solver = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-8, max_iter=200)
        # Its own penalty is 1 by default, under a name that differs between releases.
        solver.fit(standard(terms), examples.y, sample_weight=self.stakes(examples) / self.penalty)
        slopes = solver.coef_[0] * standard.factor
        # Weighting by the costs lowered the log odds by the threshold.
        intercept = solver.intercept_[0] - slopes @ standard.mean + self.threshold
        self.coefficients = np.append(intercept, slopes)
