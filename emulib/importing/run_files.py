"""Reads results that stand in a text file for each run, or for each run and redshift."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from emulib.errors import DatasetError, SettingError, listed
from emulib.importing.curves import ROUNDED_Z, Curve, Run, check_redshift_count, stated_redshifts
from emulib.importing.design import Design
from emulib.importing.headings import columns_of, redshifts_in, units_of
from emulib.importing.identifiers import identifier
from emulib.importing.options import Options, unscaled
from emulib.importing.patterns import Found, find_files
from emulib.importing.text import TextFile
from emulib.progress import track


def read_run_files(
    pattern: Path, design: Design, known: Iterable[object], options: Options, notes: list[str]
) -> tuple[list[Run], tuple[str, str]]:
    """The runs of `design` that have files, and the units of k and of the values.

    `known` are the runs of the dataset that these will join, whose files need no row.
    """
    if options.k is not None or options.row_ids is not None:
        raise SettingError(
            "--k and --row-ids describe a matrix, but the pattern has {sample}: a file a run"
        )
    files: dict[str, list[Found]] = defaultdict(list)
    wanted = stated_redshifts(options)
    for found in find_files(pattern, options, notes):
        if found.z is None or not wanted or np.isclose(found.z, wanted, rtol=1e-6, atol=1e-9).any():
            files[found.sample].append(found)
    _check_rowless(
        files, design, {identifier(str(run)) for run in (*options.exclude, *known)}, notes
    )

    runs: dict[tuple[str, str], Run] = {}
    units: dict[tuple[str, str], Path] = {}
    for found in track([found for name in design.ids for found in files.get(name, ())], "reading"):
        file = TextFile(found.path)
        units.setdefault(
            (units_of(file, "--k-units", options), units_of(file, "--units", options)), file.path
        )
        run = runs.setdefault(
            (found.sample, found.realisation), Run(found.sample, found.realisation)
        )
        for z, curve in _curves(file, found.z, wanted, options).items():
            run.add(z, curve)
    if len(units) > 1:
        said = " and ".join(f"{path} is in {', '.join(pair)}" for pair, path in units.items())
        raise DatasetError(f"the files differ in their units: {said}; convert one")
    order = sorted(runs, key=lambda key: (design.rows[key[0]], len(key[1]), key[1]))
    return [runs[key] for key in order], next(iter(units), ("", ""))


def _check_rowless(
    files: dict[str, list[Found]], design: Design, expected: set[str], notes: list[str]
) -> None:
    if rowless := [name for name in files if name not in design.rows and name not in expected]:
        if design.numbered:
            first, last = next(iter(design.rows)), next(reversed(design.rows))
            raise DatasetError(
                f"{files[rowless[0]][0].path} is run {rowless[0]}, but the rows of "
                f"{design.source} are numbered {first} to {last}, so runs may be paired with the "
                "wrong rows; give the table a column `sample`, or use --first-row, or --exclude "
                f"{rowless[0]}"
            )
        notes.append(
            f"left out, because they have files but no row in the table: {listed(rowless)}"
        )


def _curves(
    file: TextFile, z: float | None, wanted: list[float], options: Options
) -> dict[float | None, Curve]:
    """A file's curves by redshift. That is in its name (`z`), its title, a column of it, or the options."""
    columns = columns_of(file, options)
    data = dict(zip(columns, file.numbers(list(columns.values())).T, strict=True))
    k, values = unscaled(data["k"], options.k_scale), unscaled(data["value"], options.scale)
    curve = Curve(
        k, values, str(file.path), np.array([line.number for line in file.body], np.int32)
    )
    if "z" in data and (wrong := ~np.isfinite(data["z"])).any():
        raise DatasetError(
            f"{curve.place(int(wrong.argmax()))}: z is not finite; mend the line, or remove it"
        )
    if "z" in data and z is None:
        check_redshift_count(len(np.unique(data["z"])), file.path)
        return {float(value): curve.take(data["z"] == value) for value in np.unique(data["z"])}
    own = np.unique(data["z"]).tolist() if "z" in data else redshifts_in(file)
    if z is None and len(wanted) > 1:
        raise SettingError(
            "--z gives several redshifts, but the pattern has no {z} and the files no column z"
        )
    z = next(iter([*wanted, *own]), None) if z is None else z
    if other := [value for value in own if z is not None and abs(value - z) > ROUNDED_Z]:
        raise DatasetError(
            f"{file.path} says that it is at z={other[0]:g}, not z={z:g}; if {{z}} in the pattern is an "
            "index, give each its redshift, as in --z 1=0,2=0.5"
        )
    return {z: curve}
