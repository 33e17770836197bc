"""Parameter spaces: ranges, fixed values and constraints."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

import attrs
import numpy as np

from emulib.data.ranges import (
    Choice,
    Range,
    as_range,
    as_stated,
    describe_range,
    from_unit,
    is_discrete,
    to_unit,
)
from emulib.errors import DomainError, ParameterError, SettingError
from emulib.numerics.arrays import Array, ArrayFunction, numbers, show, slack
from emulib.parts.part import Part
from emulib.text import one_line

RESERVED = ("sample", "group", "fidelity", "failure", "error")


def check_name(name: Any) -> None:
    """Refuse a name that can't be both a keyword argument and a netCDF variable."""
    if not isinstance(name, str) or not name.isidentifier():
        raise SettingError(f"{name!r} can't be a name: use letters, digits and underscores")
    if name in RESERVED:
        raise SettingError(f"{name!r} can't be a name: emulib reserves {', '.join(RESERVED)}")


def _values(values: Mapping[str, Any]) -> dict[str, float]:
    result = {}
    for name, value in dict(values).items():
        check_name(name)
        array = numbers(name, value)
        if array.ndim or not np.isfinite(array):
            raise SettingError(f"{name} must be one finite number, not {value!r}")
        result[name] = float(array)
    return result


def _held(values: Mapping[str, Any]) -> dict[str, Any]:
    """Fixed values: numbers, or the word of a choice."""
    words = {name: str(value) for name, value in dict(values).items() if isinstance(value, str)}
    for name in words:
        check_name(name)
    return {
        name: words.get(name) or _values({name: value})[name]
        for name, value in dict(values).items()
    }


def as_ranges(given: Mapping[str, Any]) -> dict[str, Range]:
    """Checked ranges by name."""
    for name in dict(given):
        check_name(name)
    return {name: as_range(name, allowed) for name, allowed in dict(given).items()}


@attrs.frozen
class Constraint(Part):
    """Bounds on a weighted sum of parameters, or on a product of their powers.

    `Constraint({"w0": 1, "wa": 1}, high=-0.3)` is w0 + wa <= -0.3, and `Constraint({"ommh2": 1,
    "h": -2}, 0.1, 0.7, form="product", label="Omega_m")` bounds ommh2 / h^2.
    """

    name = "constraint"
    terms: dict[str, float] = attrs.field(converter=_values, hash=False)
    low: float | None = attrs.field(default=None, converter=attrs.converters.optional(float))
    high: float | None = attrs.field(default=None, converter=attrs.converters.optional(float))
    form: Literal["sum", "product"] = "sum"
    label: str = attrs.field(default="", converter=str)

    def __attrs_post_init__(self) -> None:
        if self.form not in ("sum", "product"):
            raise SettingError(f"a constraint's form is 'sum' or 'product', not {self.form!r}")
        low, high = self.bounds
        if not self.terms or not low < high or (self.low is None and self.high is None):
            raise SettingError(
                f"a constraint needs terms, and a low or a high bound with low < high: {self!r}"
            )

    @property
    def bounds(self) -> tuple[float, float]:
        return (
            -math.inf if self.low is None else self.low,
            math.inf if self.high is None else self.high,
        )

    @property
    def quantity(self) -> str:
        """What is bounded, as text."""
        if self.label:
            return one_line(self.label)
        if self.form == "product":
            return " * ".join(name if p == 1 else f"{name}^{p:g}" for name, p in self.terms.items())
        text = " + ".join(name if w == 1 else f"{w:.4g} {name}" for name, w in self.terms.items())
        return text.replace("+ -", "- ")

    def value(self, point: Mapping[str, Any]) -> Any:
        """The bounded quantity, for numbers or arrays by name."""
        if self.form == "sum":
            total = 0.0
            for name, weight in self.terms.items():
                total = total + weight * point[name]
            return total
        total = 1.0
        for name, power in self.terms.items():
            total = total * point[name] ** power
        return total

    def __str__(self) -> str:
        low = "" if self.low is None else f"{self.low:.6g} <= "
        return low + self.quantity + ("" if self.high is None else f" <= {self.high:.6g}")


def _constraints(constraints: Iterable[Constraint]) -> tuple[Constraint, ...]:
    return tuple(constraints)


@attrs.frozen
class ParameterSpace(Part):
    """A box of named parameters, cut by constraints, beside parameters that are held fixed.

    An array of points has a row for each point and a column for each name in `names`. Edges are
    inside.
    """

    name = "space"
    ranges: dict[str, Range] = attrs.field(converter=as_ranges, hash=False)
    constraints: tuple[Constraint, ...] = attrs.field(default=(), converter=_constraints)
    fixed: dict[str, Any] = attrs.field(factory=dict, converter=_held, hash=False)

    def __attrs_post_init__(self) -> None:
        if both := self.ranges.keys() & self.fixed.keys():
            raise SettingError(f"{', '.join(sorted(both))} can't both have a range and be fixed")
        for constraint in self.constraints:
            for name in constraint.terms:
                if name not in self:
                    raise SettingError(
                        f"the constraint {constraint} uses {name}, which is not a parameter"
                    )
                lowest = self.ranges[name][0] if name in self.ranges else self.fixed[name]
                if constraint.form == "product" and lowest <= 0:
                    raise SettingError(f"the product in {constraint} needs {name} to be positive")

    def __len__(self) -> int:
        return len(self.ranges)

    def __contains__(self, name: object) -> bool:
        return name in self.ranges or name in self.fixed

    def __str__(self) -> str:
        ranges = [f"{name} {describe_range(allowed)}" for name, allowed in self.ranges.items()]
        return ", ".join([*ranges, *map(str, self.constraints)])

    @property
    def names(self) -> tuple[str, ...]:
        """The parameters that vary, in the order of an array's columns."""
        return tuple(self.ranges)

    @property
    def low(self) -> Array:
        return np.array([low for low, _ in self.ranges.values()])

    @property
    def high(self) -> Array:
        return np.array([high for _, high in self.ranges.values()])

    def from_unit(self, unit: Array) -> Array:
        """Points of the box, from points of the unit cube."""
        return self._by_column(from_unit, unit)

    def to_unit(self, points: Array) -> Array:
        """Points of the unit cube, from points of the box."""
        return self._by_column(to_unit, points)

    def _by_column(self, function: Any, points: Array) -> Array:
        result = np.empty(np.shape(points))
        for column, allowed in enumerate(self.ranges.values()):
            result[..., column] = function(allowed, np.asarray(points)[..., column])
        return result

    def stated(self, points: Array) -> dict[str, Array]:
        """The columns of `points` by name, with words for a choice and integers for an integer."""
        pairs = zip(self.ranges.items(), points.T, strict=True)
        return {name: as_stated(allowed, column) for (name, allowed), column in pairs}

    def difference(
        self, function: ArrayFunction, points: Array, directions: Array, step: float
    ) -> Array:
        """Central differences at points (n, d) along directions (n, t, d), over a share `step` of the ranges."""
        reach = np.abs(directions / [high - low for low, high in self.ranges.values()]).max(
            axis=2, keepdims=True
        )
        lengths = step / (reach + (reach == 0))
        moves = lengths * directions
        values = function((points[:, None] + np.array([moves, -moves])).reshape(-1, len(self)))
        ahead, behind = values.reshape(2, *directions.shape[:2], -1)
        return ((ahead - behind) / (2 * lengths)).reshape(*directions.shape[:2], *values.shape[1:])

    def columns(self, points: Array) -> dict[str, Any]:
        """The columns of `points` by name, with the fixed values."""
        return dict(zip(self.ranges, points.T, strict=True)) | self.fixed

    def contains(self, points: Array) -> Array:
        """Whether each point lies in the space."""
        low, high = np.reshape([slack(*pair) for pair in self.ranges.values()], (-1, 2)).T
        inside = ((points >= low) & (points <= high)).all(axis=1)
        with np.errstate(all="ignore"):
            for constraint in self.constraints:
                value, (lowest, highest) = (
                    constraint.value(self.columns(points)),
                    slack(*constraint.bounds),
                )
                inside &= (value >= lowest) & (value <= highest)
        return inside

    def check(self, points: Array, where: str = "the parameter space") -> None:
        """Raise `DomainError` for the first point outside the space, which `where` describes."""
        inside = self.contains(points)
        if inside.all():
            return
        index = int(np.argmin(inside))
        point = self.columns(points[index])
        place = f" (point {index} of {len(points)})" if len(points) > 1 else ""
        for name, (low, high) in self.ranges.items():
            lowest, highest = slack(low, high)
            if not lowest <= point[name] <= highest:
                value = show(point[name], low, high)
                raise DomainError(
                    f"{name}={value}{place} is outside {low:.6g} to {high:.6g}, {where}"
                )
        for constraint in self.constraints:
            value, (lowest, highest) = constraint.value(point), slack(*constraint.bounds)
            if not lowest <= value <= highest:
                text = show(value, *constraint.bounds)
                raise DomainError(
                    f"{constraint.quantity}={text}{place} is outside {constraint}, {where}"
                )

    def check_fixed(self, name: str, value: Any, owner: str, tolerance: float = 0.0) -> None:
        """Raise `DomainError` unless `value` is what `name` is held at."""
        held, values = self.fixed[name], np.ravel(value)
        wrong = ~(np.abs(values - held) <= max(tolerance, 1e-6 * abs(held)))
        if wrong.any():
            raise DomainError(
                f"{name}={show(values[wrong][0], held)} can't be used: {owner} holds {name} fixed "
                f"at {held:.6g}; leave it out, or use a model that varies it"
            )

    def stack(
        self, values: Mapping[str, Any], owner: str, where: str
    ) -> tuple[Array, tuple[int, ...]]:
        """Checked points from values by name, and the shape that the values broadcast to."""
        if unknown := [name for name in values if name not in self]:
            raise ParameterError(
                f"{owner} has no parameter {unknown[0]!r}; it takes {', '.join(self.names)}"
            )
        if missing := [name for name in self.ranges if name not in values]:
            raise ParameterError(f"{owner} needs a value for {', '.join(missing)}")
        arrays = broadcast(values)
        for name in self.fixed.keys() & arrays.keys():
            self.check_fixed(name, arrays[name], owner)
        shape = next(iter(arrays.values())).shape if arrays else ()
        points = np.empty((math.prod(shape), len(self)))
        for column, name in enumerate(self.ranges):
            points[:, column] = arrays[name].ravel()
        self.check(points, where)
        return points, shape

    def narrowed(
        self,
        ranges: Mapping[str, Any],
        fixed: Mapping[str, float] | None = None,
        constraints: Iterable[Constraint] = (),
    ) -> Self:
        """A part of this space: some ranges made smaller, some parameters fixed, some constraints added."""
        inner, held = as_ranges(ranges), _held(fixed or {})
        for name, part in (inner | {name: (value, value) for name, value in held.items()}).items():
            if name not in self:
                raise SettingError(f"{name} is not among the parameters, {', '.join(self.names)}")
            outer = self.ranges.get(name) or (self.fixed[name],) * 2
            _check_within(name, part, outer)
            if name in inner and type(part) is tuple and type(outer) is not tuple:
                inner[name] = type(outer)(*part)  # type: ignore[call-arg]
        kept = {name: pair for name, pair in self.ranges.items() if name not in held}
        added = [constraint for constraint in constraints if constraint not in self.constraints]
        return type(self)(kept | inner, (*self.constraints, *added), self.fixed | held)


def _check_within(name: str, part: Any, whole: Any) -> None:
    """Refuse a range, or a fixed value given as a pair, that reaches outside another."""
    part_words, whole_words = (
        set(getattr(ends, "options", ends))
        if isinstance(ends, Choice) or isinstance(ends[0], str)
        else None
        for ends in (part, whole)
    )
    if part_words or whole_words:
        if not (part_words and whole_words and part_words <= whole_words):
            raise SettingError(
                f"{name} can't be {sorted(part_words or part)}; it takes "
                f"{sorted(whole_words or whole)}"
            )
        return
    lowest, highest = slack(*whole)
    if part[0] < lowest or part[1] > highest:
        raise SettingError(
            f"{name} {part[0]:g} to {part[1]:g} reaches outside {whole[0]:g} to {whole[1]:g}"
        )
    if is_discrete(whole) and (part[0] % 1 or part[1] % 1):
        raise SettingError(f"{name} takes whole numbers, not {part[0]:g} to {part[1]:g}")


def broadcast(values: Mapping[str, Any]) -> dict[str, Array]:
    """The values as float arrays of one shape."""
    arrays = {name: numbers(name, value) for name, value in values.items()}
    try:
        return dict(zip(arrays, np.broadcast_arrays(*arrays.values()), strict=True))
    except ValueError:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items() if array.ndim)
        raise ParameterError(f"the parameters' shapes don't broadcast together: {shapes}") from None


def logarithmic(points: Array) -> Array:
    """Whether each parameter spans over a factor of 3, and is spread evenly in its logarithm rather than itself."""
    low, high, median = points.min(axis=0), points.max(axis=0), np.median(points, axis=0)
    wide = (low > 0) & (high > 3 * low)
    # Three standard errors of a uniform sample's median.
    return wide & (median < (low + high) / 2 - 1.5 * (high - low) / np.sqrt(len(points)))
