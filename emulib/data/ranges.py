"""The values that one parameter may take: a plain interval, or a `Log`, `Integer` or `Choice`.

Each unpacks as `(low, high)`. In an array of points, a choice is the position of its option.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import attrs
import numpy as np

from emulib.arrays import Array, numbers, slack
from emulib.errors import DomainError, SettingError
from emulib.parts.part import Part


@attrs.frozen
class _Interval(Part):
    def __iter__(self) -> Iterator[float]:
        return iter((self.low, self.high))  # type: ignore[attr-defined]

    def __getitem__(self, end: int) -> float:
        return tuple(self)[end]


@attrs.frozen
class Log(_Interval):
    """A positive parameter that spans decades. It is sampled and learned in its logarithm.

    Parameters
    ----------
    low, high : float
        The ends of the range, as values and not as logarithms.

    Examples
    --------
    >>> space = ParameterSpace({"mass": Log(1e4, 1e8)})
    """

    name = "log"
    low: float = attrs.field(converter=float)
    high: float = attrs.field(converter=float)

    def __attrs_post_init__(self) -> None:
        if not 0 < self.low < self.high < np.inf:
            raise SettingError(f"{self!r} needs two finite numbers with 0 < low < high")


@attrs.frozen
class Integer(_Interval):
    """A parameter that takes whole numbers. A fraction is refused.

    Parameters
    ----------
    low, high : int
        The least and the greatest value, both allowed.

    Examples
    --------
    >>> space = ParameterSpace({"layers": Integer(1, 6)})
    """

    name = "integer"
    low: float = attrs.field(converter=float, repr="{:g}".format)
    high: float = attrs.field(converter=float, repr="{:g}".format)

    def __attrs_post_init__(self) -> None:
        if not (self.low.is_integer() and self.high.is_integer() and self.low < self.high):
            raise SettingError(f"{self!r} needs two whole numbers with low < high")


def _options(options: Iterable[str]) -> tuple[str, ...]:
    listed = () if isinstance(options, str) else tuple(options)
    if not 1 < len(listed) == len(set(listed)) or not all(isinstance(o, str) and o for o in listed):
        raise SettingError(f"a Choice needs two or more different words, not {options!r}")
    return tuple(map(str, listed))


@attrs.frozen
class Choice(_Interval):
    """A parameter that is one of several words, with no order among them.

    Parameters
    ----------
    options : sequence of str
        Two or more different words.

    Examples
    --------
    >>> space = ParameterSpace({"wind": Choice(["off", "on"])})
    """

    name = "choice"
    options: tuple[str, ...] = attrs.field(converter=_options)

    @property
    def low(self) -> float:
        """The position of the first option."""
        return 0.0

    @property
    def high(self) -> float:
        """The position of the last option."""
        return len(self.options) - 1.0

    def positions(self, name: str, words: Any) -> Array:
        """The position of each of `words`, which are values of the parameter `name`."""
        found = positions(self.options, words)
        if np.isnan(found).any():
            wrong = np.asarray(words, object)[np.isnan(found)][0]
            message = f"{name}={wrong!r} is not among its choices, {describe_range(self)}"
            raise DomainError(message, name)
        return found


def positions(options: Iterable[str], words: Any) -> Array:
    """The position of each of `words` among `options`, or NaN for one that is not there."""
    words = np.asarray(words, object)
    found = np.full(words.shape, np.nan)
    for position, option in enumerate(options):
        found[words == option] = position
    return found


Range: TypeAlias = tuple[float, float] | Log | Integer | Choice


def as_range(name: str, given: Any) -> Range:
    """A checked range, from a pair of numbers, a list of words, or a recipe's table."""
    if isinstance(given, Log | Integer | Choice):
        return given
    if isinstance(given, Mapping):
        return _from_table(name, given)
    if isinstance(given, list | tuple) and given and all(map(_is_word, given)):
        return Choice(given)
    ends = numbers(f"the range of {name}", given)
    if ends.shape != (2,) or not np.isfinite(ends).all() or not ends[0] < ends[1]:
        raise SettingError(
            f"the range of {name} must be two finite numbers, low < high, not {given!r}"
        )
    return float(ends[0]), float(ends[1])


def _is_word(value: Any) -> bool:
    """Whether a value is text, and not just a number in quotes."""
    return isinstance(value, str) and (value.isalpha() or bool(value.strip("0123456789.+-eE")))


def _from_table(name: str, table: Mapping[str, Any]) -> Range:
    kinds: dict[str, Any] = {"log": Log, "integer": Integer}
    if len(table) != 1 or not table.keys() <= kinds.keys():
        raise SettingError(
            f"the range of {name} must be [low, high], {{log = [low, high]}}, "
            f"{{integer = [low, high]}} or a list of words, not {table!r}"
        )
    [(kind, ends)] = table.items()
    return kinds[kind](*as_range(name, ends))


def describe_range(allowed: Range) -> str:
    """The range as text, such as "0.6 to 0.9"."""
    if isinstance(allowed, Choice):
        return " or ".join(map(repr, allowed.options))
    notes: dict[type, str] = {Log: " (log)", Integer: " (whole numbers)"}
    note = notes.get(type(allowed), "")
    return f"{allowed[0]:.6g} to {allowed[1]:.6g}{note}"


def is_discrete(allowed: Range) -> bool:
    """Whether the parameter takes only whole numbers in an array of points."""
    return isinstance(allowed, Integer | Choice)


def from_unit(allowed: Range, unit: Array) -> Array:
    """Values of the parameter, from 0 to 1. Each whole number and option has an equal share."""
    low, high = allowed
    if isinstance(allowed, Log):
        values = low * (high / low) ** unit
    elif is_discrete(allowed):
        values = low + np.floor(unit * (high - low + 1))
    else:
        values = low + unit * (high - low)
    return np.clip(values, low, high)


def unit_ends(allowed: Range) -> tuple[float, float]:
    """What `from_unit` makes of 0 and 1 before it rounds; for `Log`, their logarithms."""
    low, high = allowed
    if isinstance(allowed, Log):
        return np.log(low), np.log(high)
    return (low - 0.5, high + 0.5) if is_discrete(allowed) else (low, high)


def limits(allowed: Range) -> tuple[float, float]:
    """The least and the greatest value that count as inside."""
    low, high = allowed
    if isinstance(allowed, Log):
        return slack(low, low)[0], slack(high, high)[1]
    return (low, high) if is_discrete(allowed) else slack(low, high)


def check_within(name: str, part: Any, whole: Any) -> None:
    """Refuse a range that reaches outside another. A fixed value comes as a pair of itself."""
    part_words, whole_words = _words(part), _words(whole)
    if part_words or whole_words:
        if not part_words or not part_words <= whole_words:
            taken = sorted(whole_words or whole)
            raise SettingError(f"{name} can't be {sorted(part_words or part)}; it takes {taken}")
        return
    (low, high), (lowest, highest) = part, limits(whole)
    if low < lowest or high > highest:
        raise SettingError(
            f"{name} {low:g} to {high:g} reaches outside {whole[0]:g} to {whole[1]:g}"
        )
    if is_discrete(whole) and (low % 1 or high % 1):
        raise SettingError(f"{name} takes whole numbers, not {low:g} to {high:g}")


def _words(allowed: Any) -> set[str]:
    return {word for word in getattr(allowed, "options", allowed) if isinstance(word, str)}


def as_stated(allowed: Range, column: Array) -> Array:
    """A column of points as users write it: words for a choice, and integers for an integer."""
    if isinstance(allowed, Choice):
        return np.array(allowed.options)[np.asarray(column).astype(int)]
    return np.asarray(column).astype(int) if isinstance(allowed, Integer) else column
