"""What runs are called, and which column of a table says so."""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal

from emulib.errors import DatasetError
from emulib.importing.cells import holds_words, is_numeric
from emulib.importing.sheet import Sheet

USUAL_NAME = re.compile(
    r"(sample|run|sim|simulation|model)([ _]?(id|name|no|number|index))?|id|name|index|label|root"
    r"|(job|case|trial|experiment|member)[ _]?(id|no|number)",
    re.IGNORECASE,
)
_WHOLE = re.compile(r"\d{1,100}(\.0*)?|\d(\.\d{1,100})?[eE]\+\d\d")


def identifier(text: str) -> str:
    """One spelling for 7, 007 and 7.000e+00, which spreadsheets and NumPy turn into each other."""
    if _WHOLE.fullmatch(text) and Decimal(text) == int(Decimal(text)):
        return str(int(Decimal(text)))
    return text


def positions(ids: Iterable[str], sheet: Sheet) -> dict[str, int]:
    """The row of each identifier in a sheet."""
    rows: dict[str, int] = {}
    for row, run in enumerate(map(identifier, ids)):
        if not run:
            raise DatasetError(
                f"{sheet.place(row)}: the run has no identifier; give it one, or remove the row"
            )
        if rows.setdefault(run, row) != row:
            raise DatasetError(
                f"{sheet.place(row)}: the identifier {run} is repeated, from "
                f"{sheet.place(rows[run])}; give each run its own, remove one of the rows, or name "
                "another column with --id. If a run has a row for each time or place, name that "
                "column with --axis, and give all that varies along it to --outputs or --drop"
            )
    return rows


def identifier_column(
    columns: Mapping[str, list[str]],
    table: str,
    names_files: bool = True,
    only_by_name: bool = False,
) -> str | None:
    """The column of identifiers, or None if the table has none. An ambiguous table is refused.

    Parameters
    ----------
    columns : dict of str to list of str
        The cells of each column.
    table : str
        What messages call the table.
    names_files : bool
        Whether identifiers pair the runs with files. Any column of distinct words or whole numbers
        could then be meant, and makes the table ambiguous.
    only_by_name : bool
        Whether to return None, and not refuse, if no column is plainly the one.
    """
    if "sample" in columns:
        return "sample"
    distinct = {name: cells for name, cells in columns.items() if len(set(cells)) == len(cells)}
    # A column of fractions is a parameter whatever it is called, such as a spectral `index`.
    usual = [
        name
        for name, cells in columns.items()
        if USUAL_NAME.fullmatch(name)
        and all(is_whole(c) or not is_numeric(c) for c in cells)
        and (names_files or name in distinct or any(map(is_numeric, cells)))
    ]
    words = [name for name, cells in distinct.items() if not any(map(is_numeric, cells))]
    first = [
        name
        for name in words
        if name == next(iter(columns)) and (names_files or holds_words(columns[name]))
    ]
    # The index that pandas and R write has no name.
    found = usual or [name for name in columns if not name] or first
    if len(found) == 1 or (only_by_name and not found):
        return next(iter(found), None)
    counts = [n for n, cells in distinct.items() if len(cells) > 1 and all(map(is_whole, cells))]
    numbering = [name for name in counts if is_count(columns[name]) and len(columns) > 1]
    candidates = found or (words + counts if names_files else numbering)
    if candidates:
        raise DatasetError(
            f"{table}: {' or '.join(candidates)} may be what names the runs; say so with --id "
            f"{candidates[0]}, or number the rows with --first-row 0 (or 1)"
        )
    return None


def is_count(cells: list[str]) -> bool:
    """Whether a column only counts its rows, from 0 or from 1."""
    first = int(identifier(cells[0]) == "1")
    return all(identifier(cell) == str(row) for row, cell in enumerate(cells, first))


def is_whole(cell: str) -> bool:
    """Whether a cell is a whole number, in any spelling."""
    return _WHOLE.fullmatch(cell) is not None and identifier(cell).isdigit()
