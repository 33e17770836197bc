"""Checks what a dataset states of its cosmology, and settles what may be assumed beside that."""

from typing import Any

import attrs
import numpy as np

from emulib.cosmology.other_names import may_set
from emulib.cosmology.parameters import (
    MASS_SPLITS,
    NAMES,
    STANDARD,
    check_names,
    misspelled,
    unmentioned,
)
from emulib.data.converting import with_parameter_units
from emulib.data.ranges import Choice, Integer
from emulib.data.space import ParameterSpace
from emulib.data.table import Table
from emulib.data.units import match
from emulib.errors import DatasetError, ParameterError

_POSSIBLE = {
    "h": (0.1, 3, "if it is in km/s/Mpc, call it H0"),
    "H0": (10, 300, "it is in km/s/Mpc, so if it is a hundredth of that, call it h"),
    "Omega_m": (1e-3, 3, "it is a fraction of the critical density"),
    "Omega_b": (0, 1, "it is a fraction of the critical density"),
    "ommh2": (1e-3, 3, "it is Omega_m h^2"),
    "omch2": (0, 3, "it is Omega_c h^2"),
    "ombh2": (0, 1, "it is Omega_b h^2, about 0.022, and not 100 times that"),
    "sigma8": (1e-3, 10, "it is about 0.8"),
    "S8": (1e-3, 10, "it is about 0.8"),
    "As": (1e-13, 1e-6, "it is about 2.1e-9, so if it is ln(1e10 As), call it logA"),
    "logA": (-5, 10, "it is ln(1e10 As), about 3"),
    "ns": (-4, 4, "it is about 0.96"),
    "nrun": (-1, 1, "it is d ns / d ln k"),
    "w0": (-10, 0.5, "it is -1 for a cosmological constant"),
    "wa": (-30, 30, "it is 0 for a cosmological constant"),
    "mnu": (0, 20, "it is the sum of the masses in eV"),
    "nnu": (0, 20, "it is the whole effective number, about 3.044"),
    "omk": (-1, 1, "it is a fraction of the critical density"),
    "logT_AGN": (5, 11, "it is log10 of a temperature in K, about 7.8"),
    "z": (-0.999, np.inf, "it is a redshift"),
}
"""Far wider than any suite: they catch another quantity, or another unit, under our name."""

_UNITS = {"H0": ["km/s/Mpc"], "h": ["dimensionless", "100 km/s/Mpc"], "mnu": ["eV", "eV/c^2"]}
_LOGARITHMS = ("logA", "logT_AGN")
_DARK_ENERGY_FRACTIONS = ("Omega_Lambda", "OmegaLambda", "Omega_lambda", "Omega_L", "Omega_de")
_CURVED = 0.02
"""Above what radiation, or neutrinos left out of Omega_m, could account for."""


def check_spellings(space: ParameterSpace) -> None:
    """Refuse other codes' names for our parameters, and two spellings of one thing."""
    names = [*space.ranges, *space.fixed]
    for name, hint in misspelled(names).items():
        raise DatasetError(f"the dataset's parameter {name!r} must be renamed; {hint}")
    try:
        check_names(names, names)
    except ParameterError as error:
        raise DatasetError(f"in the dataset, {error}") from None


def checked_parameters(table: Table) -> Table:
    """The table with the parameters that emulib knows in its units, and with possible values."""
    _check_words(table.space)
    table = with_parameter_units(table, _our_units(table))
    # Whole numbers under one of our names, such as H0 from 60 to 80, are still real numbers.
    ranges = {
        name: tuple(allowed) if name in NAMES and isinstance(allowed, Integer) else allowed
        for name, allowed in table.space.ranges.items()
    }
    table = attrs.evolve(table, space=attrs.evolve(table.space, ranges=ranges))
    columns = table.space.columns(table.points)
    for name in (name for name in columns if name in _POSSIBLE):
        _check_possible(name, columns[name])
    _check_densities(columns)
    return table


def with_assumptions(table: Table) -> Table:
    """The table with the standard value of each parameter that nothing in it may set."""
    names = [*table.space.ranges, *table.space.fixed]
    unknown = [name for name in names if name not in NAMES]
    doubtful = {ours for name in unknown for ours in may_set(name)}
    assumed = {n: v for n, v in unmentioned(STANDARD, names).items() if n not in doubtful}
    if not assumed:
        return table
    values = [f"{n} = {v if isinstance(v, str) else f'{v:g}'}" for n, v in assumed.items()]
    line = f"{', '.join(values)}, which the dataset does not state"
    if unknown:
        line += f" (if {' or '.join(unknown)} sets one of them, rename it and train again)"
    space = attrs.evolve(table.space, fixed=table.space.fixed | assumed)
    return attrs.evolve(table, space=space, assumptions=(*table.assumptions, line))


def _check_words(space: ParameterSpace) -> None:
    for name, allowed in (space.ranges | space.fixed).items():
        words = allowed.options if isinstance(allowed, Choice) else [allowed]
        if name == "mass_split" and not all(word in MASS_SPLITS for word in words):
            raise DatasetError(
                f"mass_split is {' or '.join(map(repr, words))}, and must be among "
                f"{', '.join(MASS_SPLITS)}"
            )
        if name in (*NAMES, "z") and name != "mass_split" and isinstance(words[0], str):
            raise DatasetError(f"{name} is the text {words[0]!r}, and must be a number")


def _our_units(table: Table) -> dict[str, str]:
    """For each known parameter that states its units, ours of that kind."""
    wanted = {}
    for name, stated in table.units.items():
        if name in _POSSIBLE and name not in _LOGARITHMS:
            ours = _UNITS.get(name, ["dimensionless"])
            found = match(stated, ours)
            wanted[name] = found[0] if found else ours[0]
    return wanted


def _check_possible(name: str, values: Any) -> None:
    low, high, meaning = _POSSIBLE[name]
    least, most = np.min(values), np.max(values)
    if least < low or most > high:
        span = " to ".join(dict.fromkeys([f"{least:.6g}", f"{most:.6g}"]))
        raise DatasetError(
            f"{name} is {span}, and can only be {low:g} to {high:g}: {meaning}. Mend its values, "
            "state its units, or give it another name (in an import, with --rename)"
        )


def _check_densities(columns: dict[str, Any]) -> None:
    for baryons, matter in (("Omega_b", "Omega_m"), ("ombh2", "ommh2")):
        if np.any(columns.get(baryons, 0) > columns.get(matter, np.inf)):
            raise DatasetError(
                f"{baryons} is above {matter}, which includes it; check which column is which"
            )
    if "Omega_m" not in columns or any("omk" in may_set(name) for name in columns):
        return
    for name in (name for name in _DARK_ENERGY_FRACTIONS if name in columns):
        if np.any(np.abs(1 - columns["Omega_m"] - columns[name]) > _CURVED):
            raise DatasetError(
                f"Omega_m and {name} don't add up to 1, and a model would be taken for flat; "
                f"give omk = 1 - Omega_m - {name} in place of {name}"
            )
