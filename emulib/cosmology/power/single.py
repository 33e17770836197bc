"""Converts and checks one cosmology in plain Python, which is much quicker than NumPy on so few numbers."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from emulib.cosmology.parameters import Rule, tolerance
from emulib.data.space import ParameterSpace
from emulib.numerics.arrays import slack

NUMBERS = frozenset((float, int, np.float64))


class Single:
    """The fast path of a `Translation`. It only accepts or declines: the general way explains what is wrong.

    Values sit in a list, in the order of `names`: those given, the defaults, and then the result of
    each step.
    """

    def __init__(
        self,
        space: ParameterSpace,
        given: Collection[str],
        defaults: Mapping[str, float],
        steps: Sequence[Rule],
        held: Collection[str],
    ) -> None:
        self.names = [*given, *defaults, *(step.target for step in steps)]
        place = self.names.index
        self.point = _picker(map(place, space.names))
        self.h: Callable[[list[float]], float] = (
            itemgetter(place("h")) if "h" in self.names else lambda values: 1.0
        )
        self._defaults = tuple(defaults.values())
        self._steps = [(step.formula, _picker(map(place, step.inputs))) for step in steps]
        self._ranges = [(place(name), *slack(*ends)) for name, ends in space.ranges.items()]
        for name in held:
            margin = tolerance(name, value := space.fixed[name])
            self._ranges.append((place(name), value - margin, value + margin))
        self._sums, self._products = (
            [
                (
                    [(place(name), weight) for name, weight in constraint.terms.items()],
                    *slack(*constraint.bounds),
                )
                for constraint in space.constraints
                if constraint.form == form
            ]
            for form in ("sum", "product")
        )

    def values(self, given: Mapping[str, Any]) -> list[float] | None:
        """All the values, if `given` are plain numbers, in the order that this was built for, and lie in the domain."""
        values = [*given.values(), *self._defaults]
        try:
            for value in values:
                if type(value) is not float:
                    if not NUMBERS.issuperset(map(type, values)):
                        return None
                    values = list(map(float, values))
                    break
            for formula, inputs in self._steps:
                values.append(formula(*inputs(values)))
            for place, low, high in self._ranges:
                if not low <= values[place] <= high:
                    return None
            for terms, low, high in self._sums:
                total = 0.0
                for place, weight in terms:
                    total += weight * values[place]
                if not low <= total <= high:
                    return None
            for terms, low, high in self._products:
                total = 1.0
                for place, power in terms:
                    total *= values[place] ** power
                if not low <= total <= high:
                    return None
        except (ArithmeticError, ValueError, TypeError):  # such as the root of a negative number
            return None
        return values


def _picker(places: Iterable[int]) -> Callable[[list[float]], Sequence[float]]:
    first, *rest = places
    return itemgetter(first, *rest) if rest else itemgetter(slice(first, first + 1))
