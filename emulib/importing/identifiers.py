"""What runs are called, and which column of a table says so."""

import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal

from emulib.errors import DatasetError
from emulib.importing.text import is_numeric

_USUAL = re.compile(
    r"(sample|run|sim|simulation|model)([ _]?(id|name|no|number|index))?|id|name|index|label|root",
    re.IGNORECASE,
)
_WHOLE = re.compile(r"\d{1,100}(\.0*)?|\d\.\d{1,100}[eE]\+\d\d")


def identifier(text: str) -> str:
    """One spelling for 7, 007 and 7.000e+00, which spreadsheets and NumPy turn into each other."""
    if _WHOLE.fullmatch(text) and (value := Decimal(text)) == int(value):
        return str(int(value))
    return text


def positions(ids: Iterable[str], place: Callable[[int], str]) -> dict[str, int]:
    """The row of each identifier. `place` describes a row, for the message about a repeat."""
    rows: dict[str, int] = {}
    for row, run in enumerate(ids):
        if not run:
            raise DatasetError(
                f"{place(row)}: the run has no identifier; give it one, or remove the row"
            )
        if rows.setdefault(run, row) != row:
            raise DatasetError(
                f"{place(row)}: the identifier {run} is repeated, from {place(rows[run])}; "
                "give each run its own, or remove one of the rows"
            )
    return rows


def identifier_column(columns: Mapping[str, list[str]], table: str) -> str | None:
    """The column that names the runs, where that is beyond doubt; None where the table has none."""
    if "sample" in columns:
        return "sample"
    # A column of fractions is a parameter whatever it is called, such as a spectral `index` or its
    # `run`.
    usual = [
        name
        for name, cells in columns.items()
        if _USUAL.fullmatch(name)
        and all(identifier(c).isdigit() or not is_numeric(c) for c in cells)
    ]
    if len(usual) == 1:
        return usual[0]
    if not usual and "" in columns:  # the index that pandas and R write
        return ""
    distinct = {name: cells for name, cells in columns.items() if len(set(cells)) == len(cells)}
    words = [name for name, cells in distinct.items() if not any(map(is_numeric, cells))]
    if not usual and words and words == list(columns)[:1]:
        return words[0]
    counts = [
        name
        for name, cells in distinct.items()
        if len(cells) > 1 and all(identifier(c).isdigit() for c in cells)
    ]
    if doubtful := usual or words + counts:
        raise DatasetError(
            f"{table}: {' or '.join(doubtful)} may be what names the runs; say so with --id "
            f"{doubtful[0]}, or number the rows with --first-row 0 (or 1)"
        )
    return None
