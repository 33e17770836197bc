"""What a cell of text holds: a number in any of its spellings, a word, a label or nothing."""

import re

import numpy as np

from emulib.arrays import Array
from emulib.data.units import is_unit

NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
MISSING = frozenset(("", "NA", "N/A", "n/a", "#N/A", "<NA>", "null", "NULL", "None", "missing"))
"""What R, pandas, Julia, databases and spreadsheets write for no value, beside NaN."""
_NUMERIC = re.compile(
    r"[-+\u2212]?(?:[.,]?\d[\d.,]*(?:[ed][-+\u2212]?\d+)?|\d*\.\d+[-+]\d{3}|nan|inf(?:inity)?)",
    re.IGNORECASE,
)
_LIKE_A_NUMBER = re.compile(r"[-+\u2212~<>=$\u20ac\xa3(' ]*[.,]?\d|#|(nan|inf|n/a)$", re.IGNORECASE)
_WITH_UNITS = re.compile(r"(?P<name>[^\[(]*[^\[( ])(?: *\[(?P<a>.*)\]| +\((?P<b>.*)\))")
# Without a space, brackets may hold an argument, as in log(g), x(t) and x(1).
_JOINED_UNITS = re.compile(r"(?!(?i:log|ln|lg|exp|sqrt)\d*\()([^\[(]+)\((?![ktz]\)|\d+\))(.+)\)")


def is_numeric(cell: str) -> bool:
    """Whether a cell is a number, in any of the ways in which people write one."""
    return bool(_NUMERIC.fullmatch(cell))


def as_number(cell: str) -> float | None:
    """A cell's value: NaN if it is missing, and None unless it is one plain number."""
    try:
        return np.nan if cell in MISSING else float(cell.replace("_", "?"))  # Python reads 1_2
    except ValueError:
        # Fortran writes D for the E of an exponent, and leaves it out before three digits.
        text = re.sub(r"(?<=\.)(\d+)([-+]\d{3})$", r"\1e\2", cell)
        text = text.translate(str.maketrans("\u2212dD", "-ee"))
        return float(text) if re.fullmatch(NUMBER, text) else None


def as_words(array: Array) -> Array:
    """An array of the same shape, with each value as text."""
    values = array.ravel().tolist()
    words = [
        (v.decode(errors="replace") if isinstance(v, bytes) else str(v)).strip() for v in values
    ]
    return np.array(words, object).reshape(array.shape)


def is_missing(cells: list[str]) -> bool:
    """Whether a row has no value, but for a first cell that may name its run."""
    return bool(cells) and all(cell and cell in MISSING for cell in cells[len(cells) > 1 :])


def holds_words(column: list[str]) -> bool:
    """Whether a column is text. One of numbers with a slip, such as "0.3 eV", is not."""
    cells = [cell for cell in column if cell]
    if any(map(is_numeric, cells)) or MISSING.issuperset(cells):
        return False
    return 2 * sum(bool(_LIKE_A_NUMBER.match(cell)) for cell in cells) < len(cells)


def trimmed(cells: list[str]) -> list[str]:
    """A row without the empty cells at its end."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def split_units(label: str) -> tuple[str, str]:
    """The name and the units in a label such as "mass [kg]", "mass (kg)" or "mass(kg)"."""
    match = _WITH_UNITS.fullmatch(label[:1000])
    if match:
        return match["name"], match["a"] or match["b"] or ""
    match = _JOINED_UNITS.fullmatch(label[:1000])
    return (match[1], match[2]) if match and is_unit(match[2]) else (label, "")


def as_name(label: str) -> str:
    """A label with underscores between its words, which people part by spaces, and R by points."""
    return re.sub(r"(?<=\w)[ .-](?=\w)", "_", label)
