"""A factor and a shot noise for each run, and the mean of repeated realisations."""

import re

import attrs
import numpy as np

from emulib.data.table import Table
from emulib.errors import DatasetError
from emulib.importing.curves import Run
from emulib.importing.design import Design
from emulib.importing.options import Options
from emulib.importing.patterns import find_files
from emulib.importing.sources import Source
from emulib.importing.text import NUMBER
from emulib.numerics.arrays import Array


def correct(
    runs: list[Run], rows: Array, design: Design, options: Options, notes: list[str]
) -> None:
    """Replace each value by `factor * value - shot_noise`. `rows` place the runs in the design."""
    if options.factor is None and options.shot_noise is None:
        return
    factors, noises = np.ones(len(runs)), np.zeros(len(runs))
    if options.factor is not None:
        factors = _for_each_run("--factor", options.factor, runs, rows, design)
        notes.append(f"multiplied by {_span(factors)}")
    if options.shot_noise is not None:
        noises = _for_each_run("--shot-noise", options.shot_noise, runs, rows, design)
        notes.append(f"subtracted a shot noise of {_span(noises)}")
    for run, factor, noise in zip(runs, factors, noises, strict=True):
        for z, curve in run.curves.items():
            errors = None if curve.errors is None else factor * curve.errors
            run.curves[z] = attrs.evolve(curve, values=factor * curve.values - noise, errors=errors)


def _span(values: Array) -> str:
    return " to ".join(dict.fromkeys(f"{end:.6g}" for end in (values.min(), values.max())))


def _for_each_run(
    flag: str, given: float | str, runs: list[Run], rows: Array, design: Design
) -> Array:
    """A number; or a column of the table; or a pattern of files that hold one number each."""
    if given in design.extras:
        values = design.extras[str(given)][rows]
    elif re.fullmatch(NUMBER, str(given)):
        values = np.full(len(runs), float(given))
    elif "{sample}" in str(given):
        values = _from_files(flag, str(given), runs)
    else:
        raise DatasetError(
            f"{flag} {given} is not a number, a column of {design.source}, or a pattern of files"
        )
    wrong = ~(values >= 0)
    if wrong.any():
        raise DatasetError(
            f"{flag} is {values[wrong][0]:g} for run {runs[wrong.argmax()].label}, and must be >= 0"
        )
    return values


def _from_files(flag: str, pattern: str, runs: list[Run]) -> Array:
    source = Source.parse(pattern)
    files = find_files(source.path, Options(), [])
    paths = {(found.sample, found.realisation): found.path for found in files}
    values = []
    for run in runs:
        path = paths.get((run.name, run.realisation), paths.get((run.name, "")))
        is_unique = len(paths) == len(files)
        held = source._replace(path=path).numbers() if path and is_unique else np.empty(0)
        if held.size != 1:
            raise DatasetError(
                f"{flag} {pattern} must fit one file with one number for run {run.label}"
            )
        values.append(held.item())
    return np.array(values)


def merge_realisations(table: Table, names: list[str], options: Options, notes: list[str]) -> Table:
    """Give runs with the same parameters one `group`, or average them under the first's name."""
    _, first, same = np.unique(table.points, axis=0, return_index=True, return_inverse=True)
    if len(first) == len(table):
        if options.average:
            notes.append("no two runs have the same parameters, so nothing was averaged")
        return table
    first, group = np.unique(first[same.ravel()], return_inverse=True)
    count = f"{len(table)} runs are realisations of {len(first)} sets of parameters"
    if not options.average:
        notes.append(f"{count}; each set is one `group`, which --average would turn into its mean")
        return attrs.evolve(table, labels=table.labels | {"group": group})
    notes.append(f"{count}, and were averaged")

    def mean(rows: Array, values: Array, power: int = 1) -> Array:
        """The mean over the runs that have `values`; with a power of 2, the noise of that mean."""
        sums = np.zeros((2, len(first), *values.shape[1:]))
        np.add.at(sums, (slice(None), group), np.where(np.isnan(values), 0, [rows**0, rows**power]))
        return sums[1] ** (1 / power) / np.where(sums[0], sums[0], np.nan)

    return attrs.evolve(
        table.take(first),
        values={name: mean(values, values) for name, values in table.values.items()},
        noise={name: mean(noise, table.values[name], 2) for name, noise in table.noise.items()},
        labels={"sample": np.array(names)[first]},
    )
