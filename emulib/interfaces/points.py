"""From a framework's parameters to a model's: each is used, or refused by its name."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from emulib.cosmology import MatterPower, convert
from emulib.cosmology.other_names import renaming
from emulib.cosmology.parameters import MASS_SPLITS, NAMES, STANDARD, UNITS, spellings, tolerance
from emulib.data.arguments import in_units
from emulib.errors import ParameterError, SettingError
from emulib.interfaces import background, physics
from emulib.interfaces.physics import ASSUMED, PERTURBATIONS, matches
from emulib.text import shown

ANGLES = ("cosmomc_theta", "thetastar")
"""CAMB's keywords that may take the place of H0."""
_SPLIT = ("num_massive_neutrinos", "neutrino_hierarchy")
_NOT_EXPANSION = f"{PERTURBATIONS} YHe Recomb.*"
_OF_THE_BACKGROUND = f"{physics.THERMAL} {' '.join(_SPLIT)} TCMB YHe standard_neutrino_neff"
_PARTS = {
    "massless_nu": "nnu",
    "n_ur": "nnu",
    "m_ncdm": "mnu",
    "t_cmb": "TCMB",
    "log10_t_agn": "logT_AGN",
    "log10t_heat": "logT_AGN",
}
"""Other codes' names. Some are for a part of our quantity, so renaming them would be wrong."""


class Framework(NamedTuple):
    """How a framework spells things: its parameters, and the ways out that an error suggests."""

    names: Mapping[str, str]
    """From its names to ours. Of several for one quantity, the first that is given counts."""
    splits: Mapping[str, str]
    """How to ask it for each of `MASS_SPLITS`."""
    approximate: str = ""
    """How to accept the model's split in the place of another."""
    ignore: str = ""
    """How to keep a setting for CAMB alone."""
    reject: str | None = None
    """How to have points outside the domain rejected, if it has a prior."""


class Point(NamedTuple):
    """A cosmology that a framework asks for, held against a model."""

    cosmology: dict[str, Any]
    """By our names."""
    inputs: dict[str, Any]
    """Those of them that the model takes."""
    settings: dict[str, Any]
    """CAMB's other keywords that bear on the background."""
    refusals: dict[str, str]
    """By name, why the model can't follow a parameter or a setting."""
    needs_camb: bool
    """Whether the formulae for the expansion can't follow it either."""


def resolve(
    model: MatterPower,
    framework: Framework,
    given: Mapping[str, Any],
    defaults: Mapping[str, Any],
    approximate: bool = False,
) -> Point:
    """Translate what a framework gives, fill in what is missing, and check it against `model`.

    Parameters
    ----------
    given : dict
        By the framework's names, or else by ours or CAMB's. None stands for a value left out.
    defaults : dict
        By our names, or CAMB's.
    approximate : bool
        Whether the model's split of the neutrinos' mass may take the place of one that it lacks.

    Raises
    ------
    Rejected
        If an angle takes the place of H0, and no H0 gives it.
    """
    table, given = framework.names, {name: v for name, v in given.items() if v is not None}
    first = {spellings(table[name]): name for name in reversed(list(table)) if name in given}
    values = {**defaults, **{name: v for name, v in given.items() if name not in table}}
    values |= {table[name]: given[name] for name in first.values()}
    theirs = {table[name]: name for name in (*reversed(list(table)), *first.values())}

    units = {**model.space.units, **UNITS}
    ours = [name for name in values if name in NAMES or name in model.space]
    values |= {n: _scalar(n, values[n], units.get(n)) for n in values if n in ours or n in ASSUMED}
    cosmology = {name: values[name] for name in ours}
    refusals = {
        name: physics.against_assumption(model, name, values, theirs.get(name, name))
        if name in ASSUMED
        else physics.against_setting(model, name, value, f"remove it, or {framework.ignore}")
        for name, value in values.items()
        if name not in model.space and name not in _SPLIT and (name in ASSUMED or name not in ours)
    }
    refused = [name for name, reason in refusals.items() if reason and name not in ours]
    settings = {
        name: value
        for name, value in values.items()
        if matches(name, f"{_OF_THE_BACKGROUND} dark_energy_model")
        or (name in refused and not matches(name, PERTURBATIONS))
    }

    mnu = values.get("mnu", model.space.fixed.get("mnu", 0))
    split, offered = _split(values), _offered_splits(model)
    if split not in offered and (split is None or approximate or not mnu > 0):
        split = offered[0]
    elif split not in offered:
        refusals["mass_split"] = _against_split(model, framework, mnu, split, offered)
    cosmology["mass_split"] = split
    needs_camb = not all(matches(name, _NOT_EXPANSION) for name in refused)
    needs_camb |= split not in MASS_SPLITS and mnu > 0

    if settings.keys() & ANGLES and not cosmology.keys() & {"h", "H0"}:
        cosmology["H0"] = _hubble_constant(model, cosmology, settings, needs_camb)
    settings = {name: value for name, value in settings.items() if name not in ANGLES}

    refusals |= _against_fixed(model, cosmology, theirs)
    unused = {*model.space.fixed, *(n for n in (*ASSUMED, "mass_split") if n not in model.space)}
    inputs = {name: v for name, v in cosmology.items() if name not in unused or name == "H0"}
    return Point(cosmology, inputs, settings, {n: r for n, r in refusals.items() if r}, needs_camb)


def _scalar(name: str, value: Any, units: str | None) -> Any:
    """One number in `units`, or one word. Text in the place of a number is refused."""
    may_be_a_word = name == "mass_split" or name not in (*NAMES, *ASSUMED)
    if type(value) is float or (may_be_a_word and isinstance(value, str)):
        return value
    number = in_units(name, value, units)
    if number.ndim:
        raise ParameterError(f"this is for one cosmology, and {name} is an array")
    return float(number)


def _split(values: Mapping[str, Any]) -> str | None:
    """How the neutrinos' mass is shared, by our word or by CAMB's two keywords."""
    if "num_massive_neutrinos" not in values:
        return values.get("mass_split")
    species, hierarchy = values[_SPLIT[0]], str(values.get(_SPLIT[1], "degenerate"))
    alike = {1: "single", 3: "equal"}.get(species, f"among {species:g}")
    return {"1": "normal", "2": "inverted", "3": alike, "degenerate": alike}.get(
        hierarchy, hierarchy
    )


def _offered_splits(model: MatterPower) -> list[str]:
    """Those that a model has, with the usual one first. One that says nothing has "equal"."""
    fixed = model.space.fixed
    unknown = [f"{n} = {fixed[n]:g}" for n in ("N_ncdm", _SPLIT[0]) if fixed.get(n, 3) != 3]
    return unknown or sorted(model.space.options("mass_split") or ["equal"])


def _against_split(
    model: MatterPower, framework: Framework, mnu: float, split: Any, offered: list[str]
) -> str:
    change = framework.splits.get(offered[0], "the split to match")
    accept = f", or set {framework.approximate}" if framework.approximate else ""
    return (
        f"the neutrinos' {mnu:.3g} eV are split as {split!r}, and {model.label} has only "
        f"{' or '.join(map(repr, offered))}, which differs in P by up to 0.8% at 0.06 eV and 2.7% "
        f"at 0.3 eV; set {change}{accept}"
    )


def _hubble_constant(
    model: MatterPower, cosmology: dict[str, Any], settings: dict[str, Any], needs_camb: bool
) -> float:
    spelled = background.possible(model, cosmology)
    if not {"ombh2", "omch2"} <= spelled.keys():
        raise ParameterError("cosmomc_theta gives H0 only beside ombh2 and omch2")
    if needs_camb or "thetastar" in settings:
        return background.CambBackground(spelled | {"H0": None}, settings).camb_parameters.H0
    return background.hubble_constant(spelled, settings)


def _against_fixed(
    model: MatterPower, cosmology: Mapping[str, Any], theirs: Mapping[str, str]
) -> dict[str, str | None]:
    """The refusals of what a model holds at another value, or lacks.

    They are errors, and not points to reject: a chain must not quietly lose a whole dimension.
    """
    refusals: dict[str, str | None] = {}
    if "logT_AGN" in cosmology and "logT_AGN" not in model.space:
        refusals["logT_AGN"] = (
            f"{model.label} has no baryonic feedback; remove "
            f"{theirs.get('logT_AGN', 'logT_AGN')}, or use a model that has it"
        )
    if any(len(spellings(name)) > 1 for name in model.space.fixed):
        cosmology = {**cosmology, **convert(**{n: v for n, v in cosmology.items() if n in NAMES})}
    for name, held in model.space.fixed.items():
        value = held if name == "mass_split" else cosmology.get(name, held)
        is_word = isinstance(value, str) or isinstance(held, str)
        if not (value == held if is_word else abs(value - held) <= tolerance(name, held)):
            refusals[name] = (
                f"{theirs.get(name, name)}={shown(value, 6)} can't be used: {model.label} holds it "
                f"fixed; set {theirs.get(name, name)} to {shown(held, 6)}, or use a model that "
                "varies it"
            )
    return refusals


def check_spellings(stated: Collection[str], understood: Mapping[str, str]) -> None:
    """Refuse a parameter that would have no effect, as the framework spells it otherwise.

    `understood` goes from the framework's names to ours. Only a quantity with a default is checked,
    as no other error would say that it is missing. A misspelled parameter may stand beside the
    right one, which may be defined from it.
    """
    for name in (name for name in stated if name not in understood):
        # CosmoSIS has put its names in lower case.
        ours = renaming(name.capitalize()) or _PARTS.get(name.lower())
        right = [theirs for theirs in understood if understood[theirs] == ours]
        if ours in (*STANDARD, *ASSUMED, "logT_AGN") and right and not set(right) & set(stated):
            way_out = "in its place, set" if name.lower() in _PARTS else "call it"
            raise SettingError(
                f"the parameter {name} would have no effect; {way_out} {right[0]}, which the "
                "framework reads"
            )
