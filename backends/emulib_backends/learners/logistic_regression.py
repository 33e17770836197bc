"""Regularised logistic regression on polynomial features, as in Calderon (2011), chapter 1."""

import math

import attrs
import numpy as np

from emulib import DatasetError, SettingError
from emulib.emulators.features import Scaling
from emulib.numerics.arrays import Array
from emulib.parts.settings import positive_number, whole_number
from emulib.planning.classifier import Classifier, Examples
from emulib_backends.learners.polynomial import polynomial_values, term_powers, term_values

_MOST_TERMS = 1000
_MOST_VALUES = 100_000_000
"""Rows times terms: 800 MB, of which the solver makes a copy."""
_HELD_OUT = 0.25


@attrs.define(eq=False)
class LogisticRegression(Classifier):
    """The log odds are a polynomial in all the inputs, of total degree `degree`.

    Without a degree, it takes the lowest, up to `most_degree`, whose mistakes cost least on a
    validation set: the one given to `fit`, or else a quarter of each class, chosen by `seed`, after
    which it learns all the rows.

    It minimises the log loss, summed over rows with their `stakes`, plus `penalty` / 2 times the
    sum of the squared coefficients of the standardised terms. Weighting by the costs makes the fit
    best near the boundary that they set.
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
    """For the degrees 1, 2, ... that were tried, the share of the validation set's stakes that was lost."""

    @property
    def chosen_degree(self) -> int:
        """The degree of a fitted classifier."""
        self.check_fitted()
        return int(self.powers.max())

    def learn(self, training: Examples, validation: Examples | None) -> None:
        rows, inputs = training.x.shape
        most_terms = min(_MOST_TERMS, _MOST_VALUES // rows)
        if (terms := math.comb(inputs + (degree := self.degree or 1), inputs)) > most_terms:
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
                errors.append(
                    np.mean(self.stakes(held) * ((self.score(held.x) > self.threshold) != held.y))
                )
            degree = degrees[int(np.argmin(np.round(errors, 12)))]
        self.validation_errors = np.array(errors)
        self._solve(training, degree)

    def score(self, x: Array) -> Array:
        return polynomial_values(self.scaling(x), self.powers, self.coefficients)

    def _split(self, examples: Examples) -> tuple[Examples, Examples]:
        rng, held = np.random.default_rng(self.seed), np.zeros(len(examples.y), bool)
        for label in (False, True):
            if len(rows := np.flatnonzero(examples.y == label)) < 2:
                raise DatasetError(
                    f"only one row is {'positive' if label else 'negative'}, so none can be held "
                    "out to choose the degree; set `degree`, or pass a validation set"
                )
            held[rng.permutation(rows)[: math.ceil(_HELD_OUT * len(rows))]] = True
        return examples.take(~held), examples.take(held)

    def _solve(self, examples: Examples, degree: int) -> None:
        from sklearn import linear_model

        self.scaling, self.powers = Scaling.of(examples.x), term_powers(examples.x.shape[1], degree)
        terms = term_values(self.scaling(examples.x), self.powers[1:])
        standard = Scaling.of(terms)
        solver = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-8, max_iter=200)
        # Its own penalty is 1 by default, under a name that differs between releases.
        solver.fit(standard(terms), examples.y, sample_weight=self.stakes(examples) / self.penalty)
        slopes = solver.coef_[0] * standard.factor
        # Weighting by the costs lowered the log odds by the threshold.
        self.coefficients = np.append(
            solver.intercept_[0] - slopes @ standard.mean + self.threshold, slopes
        )
