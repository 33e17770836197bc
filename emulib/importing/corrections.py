"""A factor and a shot noise for each run, and the mean of repeated realisations."""

import functools
import re
from collections.abc import Iterator

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.data.table import Table
from emulib.errors import DatasetError
from emulib.importing.curves import Curve
from emulib.importing.design import Design
from emulib.importing.options import Options
from emulib.importing.patterns import find_files
from emulib.importing.sources import Source
from emulib.importing.text import NUMBER


def corrected(
    curves: list[Curve], design: Design, options: Options, notes: list[str]
) -> list[Curve]:
    """The curves with each value replaced by `factor * value - shot_noise`."""
    factors, noises = np.ones(len(curves)), np.zeros(len(curves))
    if options.factor is not None:
        factors = _for_each("--factor", options.factor, curves, design)
        notes.append(f"multiplied by {_span(factors)}")
    if options.shot_noise is not None:
        noises = _for_each("--shot-noise", options.shot_noise, curves, design)
        notes.append(f"subtracted a shot noise of {_span(noises)}")
    return [
        c
        if (f, n) == (1, 0)
        else attrs.evolve(
            c, values=f * c.values - n, errors=None if c.errors is None else f * c.errors
        )
        for c, f, n in zip(curves, factors, noises, strict=True)
    ]


def _span(values: Array) -> str:
    return " to ".join(dict.fromkeys(f"{end:.6g}" for end in (values.min(), values.max())))


def _for_each(flag: str, given: float | str, curves: list[Curve], design: Design) -> Array:
    """A number; or a column of the table; or a pattern of files that hold one number each."""
    if given in design.extras:
        column = dict(zip(design.ids, design.extras[str(given)], strict=True))
        values = [column[curve.run] for curve in curves]
    elif re.fullmatch(NUMBER, str(given)):
        values = [float(given)] * len(curves)
    elif "{sample}" in str(given):
        values = list(_from_files(flag, str(given), curves))
    else:
        raise DatasetError(
            f"{flag} {given} is not a number, a column of {design.source}, or a pattern of files"
        )
    for row in np.flatnonzero(~(np.array(values) >= 0)):
        raise DatasetError(
            f"{flag} is {values[row]:g} for run {curves[row].label}, and must be >= 0"
        )
    return np.array(values)


def _from_files(flag: str, pattern: str, curves: list[Curve]) -> Iterator[float]:
    source = Source.parse(pattern)
    files = find_files(source.path, Options(), [])
    paths = {(found.sample, found.realisation): found.path for found in files}
    read = functools.cache(lambda path: source._replace(path=path).numbers())
    for curve in curves:
        path = paths.get((curve.run, curve.realisation), paths.get((curve.run, "")))
        if not path or len(paths) < len(files) or read(path).size != 1:
            raise DatasetError(
                f"{flag} {pattern} must fit one file with one number for run {curve.label}"
            )
        yield read(path).item()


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
        sums = np.zeros((len(first), *values.shape[1:], 2))
        terms = np.stack([rows**power, np.ones(rows.shape)], axis=-1)
        np.add.at(sums, group, np.where(np.isnan(values)[..., None], 0, terms))
        return sums[..., 0] ** (1 / power) / np.where(sums[..., 1], sums[..., 1], np.nan)

    return attrs.evolve(
        table.take(first),
        values={name: mean(values, values) for name, values in table.values.items()},
        noise={name: mean(noise, table.values[name], 2) for name, noise in table.noise.items()},
        labels={"sample": np.array(names)[first]},
    )
