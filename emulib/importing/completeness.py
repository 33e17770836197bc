"""Settles the dataset's redshifts, and makes sure that every run has each."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from emulib.errors import DatasetError, listed
from emulib.importing.curves import ROUNDED_Z, Curve, Run, at, check_redshift_count
from emulib.importing.design import Design
from emulib.importing.identifiers import identifier
from emulib.importing.options import Options


def drop_redshifts(runs: list[Run], design: Design) -> None:
    """Where z is a parameter, a run has one curve, and its file's redshift must be the table's."""
    table = dict(zip(design.ids, design.values["z"], strict=True))
    for run in runs:
        for z, curve in run.curves.items():
            if z is not None and (len(run.curves) > 1 or abs(z - table[run.name]) > ROUNDED_Z):
                raise DatasetError(
                    f"{curve.origin} is at z={z:g}, but {design.place(run.name)} has "
                    f"z={table[run.name]:g}; z is either a parameter or an axis, so mend one, or "
                    "use --drop z"
                )
        run.curves = {None: next(iter(run.curves.values()))}


def redshifts_of(runs: list[Run], wanted: Sequence[float], needed: bool) -> list[float | None]:
    """The nodes of the z axis: those wanted, or all that any run has; or [None] for no axis."""
    found = {z for run in runs for z in run.curves}
    check_redshift_count(len(wanted or found), "the import")
    if None in found and (len(found) > 1 or wanted or needed):
        origin = next(run.curves[None].origin for run in runs if None in run.curves)
        raise DatasetError(
            f"nothing states the redshift of {origin}; give --z, or put {{z}} in the pattern"
        )
    return [*sorted(wanted or (z for z in found if z is not None))] or [None]


def complete_runs(
    runs: list[Run],
    redshifts: list[float | None],
    pattern: str,
    design: Design,
    options: Options,
    notes: list[str],
) -> list[Run]:
    """The runs with curves at just the `redshifts`. One that lacks any is refused, or left out."""
    realisations = defaultdict(list)
    for run in runs:
        realisations[run.name].append(run)
    excluded = set(map(identifier, options.exclude))
    unknown = excluded - {run.label for run in runs} - design.rows.keys()
    if unknown:
        notes.append(f"--exclude names what is not in the table: {listed(sorted(unknown))}")
    complete, lacking = [], {}
    for name in design.ids:
        for run in realisations[name] or [Run(name)]:
            if run.label in excluded:
                continue
            curves = _usable_curves(run, redshifts)
            gaps = [z for z in redshifts if z not in curves]
            if gaps:
                lacking[run.label] = _gap(run, gaps[0], pattern, design, options)
            else:
                complete.append(Run(name, run.realisation, curves))
    if lacking and not (options.skip_missing and complete):
        label, gap = next(iter(lacking.items()))
        count = len(lacking)
        more = f" ({count} runs are incomplete: {listed(lacking)})" if count > 1 else ""
        choose = ", or choose redshifts with --z" if len(redshifts) > 1 else ""
        raise DatasetError(
            f"{gap}{more}; supply it, or use --exclude {label} or --skip-missing{choose}"
        )
    if not complete:
        raise DatasetError("--exclude leaves no run")
    if lacking:
        notes.append(
            f"left out, because results are missing for these {len(lacking)}: {listed(lacking)}"
        )
    return complete


def _usable_curves(run: Run, redshifts: list[float | None]) -> dict[float | None, Curve]:
    curves = {z: run.curves.get(z) or run.curves.get(_nearly(z, run)) for z in redshifts}
    return {z: c for z, c in curves.items() if c is not None and not np.isnan(c.values).all()}


def _nearly(z: float | None, run: Run) -> float | None:
    near = (
        own
        for own in run.curves
        if z is not None and own is not None and abs(own - z) <= 1e-6 * (1 + z)
    )
    return next(near, z)


def _gap(run: Run, z: float | None, pattern: str, design: Design, options: Options) -> str:
    start = f"run {run.label} ({design.place(run.name)}) is missing{at(z)}"
    if z in run.curves:
        return f"{start}: {run.curves[z].origin} holds only NaN"
    if "{sample}" not in pattern or (run.curves and "{z}" not in pattern):
        return f"{start}: {next((c.origin for c in run.curves.values()), pattern)} does not have it"
    meanings = options.z if isinstance(options.z, dict) else {}
    labels = {value: label for label, value in meanings.items()}
    fields = {
        "sample": run.name,
        "realisation": run.realisation or "*",
        "z": labels.get(z, f"{z or 0:g}"),
    }
    for field, text in fields.items():
        pattern = pattern.replace(f"{{{field}}}", str(text))
    return f"{start}: there is no file {pattern}"
