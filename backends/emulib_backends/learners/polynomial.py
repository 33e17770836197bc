"""Least-squares polynomials."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, Self

import attrs
import numpy as np

from emulib import Learner, SettingError
from emulib.arrays import Array
from emulib.emulators.features import Scaling
from emulib.jit.blocks import in_blocks
from emulib.jit.formulas import formula
from emulib.jit.namespace import xp
from emulib.learner import checked_examples
from emulib.parts.settings import whole_number

_MOST_TERMS = 5000
_MOST_TERMS_FOR_A_SPREAD = 1000
"""The spread costs the square of the terms, in time and in the file."""


@attrs.define(eq=False)
class Polynomial(Learner):
    """A polynomial in all the inputs, by least squares.

    Parameters
    ----------
    degree : int, optional
        Its total degree. By default, the one up to 8 with the least leave-one-out error.
    """

    name = "polynomial"
    standardises = True
    degree: int | None = attrs.field(
        default=None, validator=attrs.validators.optional(whole_number(0))
    )
    scaling: Scaling = attrs.field(init=False, repr=False)
    powers: Array = attrs.field(init=False, repr=False)
    weights: Array = attrs.field(init=False, repr=False)
    whitener: Array | None = attrs.field(init=False, default=None, repr=False)
    """From a row's terms to numbers whose squares add up to its leverage. Format 1 has none."""
    scatter: Array | None = attrs.field(init=False, default=None, repr=False)

    def fit(self, x: Array, y: Array) -> Self:
        x, y = checked_examples(x, y)
        self.scaling = Scaling.of(x)
        x = self.scaling(x)
        fits = (_least_squares(x, y, degree) for degree in self._degrees(*x.shape))
        _, self.powers, self.weights, whitener = min(fits, key=lambda fit: fit[0])
        squares = np.sum((y - polynomial_values(x, self.powers, self.weights)) ** 2, axis=0)
        spare_rows = len(x) - whitener.shape[1]
        # With no row to spare, the fit is exact, and only the outputs' own size is known.
        self.scatter = np.sqrt(squares / spare_rows) if spare_rows else y.std(axis=0)
        self.whitener = whitener if len(self.powers) <= _MOST_TERMS_FOR_A_SPREAD else None
        return self

    def _degrees(self, rows: int, inputs: int) -> list[int]:
        if self.degree is None:
            # To leave rows over, and to bound time and memory.
            most_terms = min(0.8 * rows, 1000, 3e7 / rows)
            return [1, *(d for d in range(2, 9) if math.comb(inputs + d, d) <= most_terms)]
        terms = math.comb(inputs + self.degree, inputs)
        if terms > _MOST_TERMS:
            raise SettingError(
                f"degree={self.degree} in {inputs} inputs has {terms} terms; the limit is "
                f"{_MOST_TERMS}"
            )
        return [self.degree]

    def choices(self, inputs: Sequence[str]) -> str:
        return f"degree {self.powers.sum(axis=1).max()}" if self.degree is None else ""

    @formula
    def predict(self, x: Array) -> Array:
        return polynomial_values(self.scaling(x), self.powers, self.weights)

    @formula
    def std(self, x: Array) -> Array | None:
        """The standard deviation of a new run, (n, outputs), by the theory of least squares."""
        if self.whitener is None or self.scatter is None:
            return None
        whitened = polynomial_values(self.scaling(x), self.powers, self.whitener)
        return xp.sqrt(1 + (whitened**2).sum(axis=1))[:, None] * self.scatter


def _least_squares(x: Array, y: Array, degree: int) -> tuple[float, Array, Array, Array]:
    """One degree's mean square leave-one-out error, and its powers, weights and whitener."""
    powers = term_powers(x.shape[1], degree)
    u, sizes, vt = np.linalg.svd(term_values(x, powers), full_matrices=False)
    kept = sizes > 1e-11 * sizes[0]
    u, projected = u[:, kept], u[:, kept].T @ y
    leverage = (u**2).sum(axis=1, keepdims=True)
    error = np.mean(((y - u @ projected) / np.maximum(1 - leverage, 1e-9)) ** 2)
    weights = vt[kept].T @ (projected / sizes[kept, None])
    return error, powers, weights, np.ascontiguousarray(vt[kept].T / sizes[kept])


def term_powers(inputs: int, degree: int) -> Array:
    """The power of each input in each term, (terms, inputs). The constant term is the first."""
    terms = itertools.combinations_with_replacement(range(inputs + 1), degree)
    return np.array([np.bincount(np.array(term, int), minlength=inputs + 1)[1:] for term in terms])


def term_values(x: Array, powers: Array) -> Array:
    """The value of each term in each row, (n, terms)."""
    if powers.max(initial=0) > len(powers):  # as only a forged file has it; the table would be huge
        raise SettingError(
            f"a polynomial of {len(powers)} terms can't have the power {powers.max()}"
        )
    terms: Any = np.ones((len(x), len(powers)))
    for column, own in zip(x.T, powers.T, strict=True):
        table = [np.ones(len(x)), column]
        while len(table) <= own.max():
            table.append(table[-1] * column)
        # A product with 0s and 1s picks each term's power, on any kind of array.
        terms = terms * (xp.stack(table, axis=1) @ np.eye(len(table))[:, own])
    return terms


def polynomial_values(x: Array, powers: Array, weights: Array) -> Array:
    """The weighted sums of the terms, a few rows at a time."""
    return in_blocks(lambda rows: term_values(rows, powers) @ weights, len(powers), x)
