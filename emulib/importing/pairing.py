"""Makes sure that results and the table's rows are numbered alike, before they are paired."""

from collections.abc import Collection, Mapping

from emulib.errors import DatasetError, listed
from emulib.importing.design import Design
from emulib.importing.identifiers import identifier, offset, positions
from emulib.importing.options import Options


def paired_rows(
    source: object,
    ids: list[str] | None,
    places: list[str],
    design: Design,
    known: Collection[str],
    options: Options,
    notes: list[str],
) -> dict[str, int]:
    """The row of results for each run: by their `ids` if they have any, or else in order."""
    count = len(design.rows if ids is None else ids)
    if count != len(places):
        raise DatasetError(
            f"{source} has {len(places)} rows, but "
            f"{design.source if ids is None else '--row-ids'} has {count}, so they can't be "
            "paired; give each run a row in both, or give the results identifiers (a first "
            "column, or --row-ids)"
        )
    if ids is None:
        if not design.numbering.by_row:
            notes.append("the results have no identifiers, so they were taken in the table's order")
        return design.rows
    rows = positions(map(identifier, ids), places.__getitem__)
    if rows.keys().isdisjoint(design.rows):
        raise DatasetError(
            f"the rows of {source} were taken to be called {listed(rows, 3)}, but {design.source} "
            "has none of those runs; check the identifiers, and that any --k has a value for each "
            "column"
        )
    check_pairing({name: places[row] for name, row in rows.items()}, design, known, options, notes)
    return rows


def check_pairing(
    places: Mapping[str, str],
    design: Design,
    known: Collection[str],
    options: Options,
    notes: list[str],
) -> None:
    """Refuse results that may belong to other rows, and note those that have none.

    `places` says where each run's results are. `known` are the runs of the dataset that these will
    join, whose results need no row.
    """
    excluded = set(map(identifier, options.exclude))
    expected = {*design.rows, *excluded, *known}
    rowless = [name for name in places if name not in expected]
    first, last = next(iter(design.rows)), next(reversed(design.rows))
    numbering = design.numbering

    own = [name for name in places if name in design.rows or name in rowless]
    is_named = numbering.is_stated and numbering.column is not None
    shift = 0 if is_named else offset(design.rows, own)
    # Without its first run, a suite that counts from 0 looks just like one that counts from 1.
    in_doubt = numbering.by_row and not numbering.is_stated and (first, shift) == ("0", 1)
    if shift and (rowless or (in_doubt and first not in excluded)):
        start = min(map(int, own))
        drop = f" --drop {numbering.column}" if numbering.column else ""
        excluding = f"--exclude {(rowless or [first])[0]}"
        other = excluding if numbering.column is None else f"--id '{numbering.column}'"
        raise DatasetError(
            f"the rows of {design.source} are numbered {first} to {last}, but the results from "
            f"{start}, an offset of {shift}, so each run may be paired with the wrong row. If the "
            f"first row is run {start} and the rest follow in order, give --first-row "
            f"{start}{drop}; if the numbers are right, give {other}"
        )
    if rowless and numbering.by_row:
        raise DatasetError(
            f"{places[rowless[0]]} is run {rowless[0]}, but the rows of {design.source} are "
            f"numbered {first} to {last}, so runs may be paired with the wrong rows; give the "
            f"table a column `sample`, or use --first-row, or --exclude {rowless[0]}"
        )
    if rowless:
        notes.append(
            f"left out, because they have results but no row in the table: {listed(rowless)}"
        )
