"""Makes sure that results and the table's rows are numbered alike, before they are paired."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from emulib.errors import DatasetError, listed
from emulib.importing.design import Design
from emulib.importing.identifiers import identifier, is_whole, positions
from emulib.importing.options import Options
from emulib.importing.sheet import Sheet


def paired_rows(
    results: Sheet, ids: list[str] | None, design: Design, options: Options, notes: list[str]
) -> dict[str, int]:
    """The row of `results` for each run: by their `ids` if they have any, or else in order."""
    count = len(design.rows if ids is None else ids)
    if count != len(results.lines):
        raise DatasetError(
            f"{results.source} has {len(results.lines)} rows, but "
            f"{design.table.source if ids is None else '--row-ids'} has {count}, so they can't be "
            "paired; give each run a row in both, or give the results identifiers (a first "
            "column, or --row-ids)"
        )
    if ids is None:
        gaps = [np.searchsorted(s.lines, [*s.commented]).tolist() for s in (design.table, results)]
        if all(gaps) and len({tuple(gap for gap in own if gap < count) for own in gaps}) > 1:
            raise DatasetError(
                f"{design.table.source} and {results.source} comment out different rows (the first "
                f"on lines {min(design.table.commented)} and {min(results.commented)}), and are "
                "paired in order; comment out the same runs in both, or delete the comments"
            )
        if not design.is_by_row:
            notes.append("the results have no identifiers, so they were taken in the table's order")
        return design.rows
    rows = positions(ids, results)
    if rows.keys().isdisjoint(design.rows):
        raise DatasetError(
            f"the rows of {results.source} were taken to be called {listed(rows, 3)}, but "
            f"{design.table.source} has none of those runs; check the identifiers, and that any "
            "--k has a value for each column"
        )
    check_pairing({name: results.place(row) for name, row in rows.items()}, design, options, notes)
    return rows


def check_order(place: str, cells: Sequence[str], design: Design) -> None:
    """Refuse results that would be taken in order, if these cells list the runs in another."""
    for spelling in (str.lower, _number_in):
        known = {spelling(run): run for run in design.rows}
        runs = [known[run] for run in map(spelling, map(identifier, cells)) if run in known]
        if runs != list(design.rows) and sorted(runs) == sorted(design.rows):
            raise DatasetError(
                f"{place} has the runs of {design.table.source} in another order "
                f"({listed(runs, 3)}); if these are the identifiers, write them as the table does, "
                "in a column called sample or in a header with a cell for each column"
            )


def _number_in(name: str) -> str:
    """The first number in a name such as run_007.out; or else the name."""
    return identifier(found[1]) if (found := re.match(r"[^\d.+-]\D*(\d+)", name)) else name


def check_pairing(
    places: Mapping[str, str], design: Design, options: Options, notes: list[str]
) -> None:
    """Refuse results that seem to be numbered otherwise than the table's rows.

    `places` has the file or line of each result, by identifier. Results without a row are noted.
    """
    for line in design.table.commented if design.id_column is None else ():
        if line < design.table.lines[-1]:
            raise DatasetError(
                f"{design.table.source}, line {line} is a row that is commented out, and runs are "
                "called by their rows; if it counts, restore it and use --exclude, and if not, "
                "delete it"
            )
    expected = {*design.rows, *options.excluded, *design.known}
    rowless = [name for name in places if name not in expected]
    first, last = next(iter(design.rows)), next(reversed(design.rows))
    rows = f"the rows of {design.table.source} are numbered {first} to {last}"
    own = {*rowless, *(places.keys() & design.rows.keys())}
    shift = _offset(design.rows, own) if options.id is None else 0
    # Without its first run, a suite that counts from 0 looks just like one that counts from 1.
    in_doubt = design.is_by_row and options.first_row is None and (first, shift) == ("0", 1)
    if shift and (rowless or (in_doubt and first not in options.excluded)):
        start, column = min(map(int, own)), design.id_column
        other = f"--exclude {(rowless or [first])[0]}" if column is None else f"--id '{column}'"
        raise DatasetError(
            f"{rows}, but the results from {start}, an offset of {shift}, so each run may be "
            f"paired with the wrong row. If the first row is run {start} and the rest follow in "
            f"order, give --first-row {start}{f' --drop {column}' if column else ''}; if the "
            f"numbers are right, give {other}"
        )
    if rowless and design.is_by_row:
        raise DatasetError(
            f"{places[rowless[0]]} is run {rowless[0]}, but {rows}, so runs may be paired with the "
            "wrong rows; give the table a column `sample`, or use --first-row, or --exclude "
            f"{rowless[0]}"
        )
    if rowless:
        notes.append(
            f"left out, because they have results but no row in the table: {listed(rowless)}"
        )


def _offset(rows: Collection[str], results: Collection[str]) -> int:
    """How much later the results' numbers start than the rows', if that looks like a slip."""
    if not results or not all(map(is_whole, [*rows, *results])):
        return 0
    numbers, others = set(map(int, rows)), set(map(int, results))
    shift = min(others) - min(numbers)
    in_step = {number - shift for number in others} <= numbers
    return shift if in_step or (abs(shift) == 1 and not numbers <= others) else 0
