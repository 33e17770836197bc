"""Values as text for people to read."""

import unicodedata
from typing import Any


def printable(text: object, *, keep: str = "\n") -> str:
    r"""Text that can't drive a terminal: each control character not in `keep` is spelled out.

    Examples
    --------
    >>> print(printable("\x1b[2Jm"))
    \x1b[2Jm
    """
    return "".join(
        letter if letter in keep or _is_visible(letter) else ascii(letter)[1:-1]
        for letter in str(text)
    )


def _is_visible(letter: str) -> bool:
    return letter.isprintable() or unicodedata.category(letter) == "Zs"


def one_line(text: object) -> str:
    """Like `printable`, for a name or a cell, in which a line break would forge another line."""
    return printable(text, keep="")


def shown(value: Any, digits: int = 4) -> str:
    """A parameter's value: a float with so many digits, and a whole number or a word in full."""
    return f"{value:.{digits}g}" if isinstance(value, float) else one_line(value)


def assignments(values: dict[str, Any], digits: int = 4) -> str:
    """Values by name, as "h=0.68, wind=on"."""
    return ", ".join(f"{name}={shown(value, digits)}" for name, value in values.items())
