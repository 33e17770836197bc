"""The spellings of cosmological parameters, and the conversions between them."""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from emulib.cosmology.other_names import advice, may_set
from emulib.data.space import ParameterSpace
from emulib.errors import ParameterError, UnsupportedError
from emulib.jit.guards import unless_none
from emulib.jit.namespace import xp

NEUTRINO_MASS_PER_DENSITY = 93.03
"""The sum of the neutrino masses, in eV, that gives Omega_nu h^2 = 1."""

SPELLINGS = (
    ("ommh2", "omch2", "Omega_m"),
    ("ombh2", "Omega_b"),
    ("h", "H0"),
    ("sigma8", "S8", "As", "logA"),
    *((name,) for name in ("ns", "w0", "wa", "mnu", "nnu", "nrun", "omk", "mass_split")),
    *((name,) for name in ("logT_AGN", "A_baryon", "eta_baryon")),
)
"""Each group holds the spellings of one degree of freedom."""

_GROUP = {name: group for group in SPELLINGS for name in group}
NAMES = tuple(_GROUP)

UNITS = {name: "1" for name in NAMES if name != "logT_AGN"}
"""The unit of each parameter. That of logT_AGN, the logarithm of kelvins, has no spelling."""
UNITS |= {"H0": "km/s/Mpc", "mnu": "eV"}

STANDARD = {"w0": -1.0, "wa": 0.0, "mnu": 0.0, "nnu": 3.044, "nrun": 0.0}
"""What is assumed of a dataset or a simulator's space that does not mention a parameter."""

DEFAULTS: dict[str, Any] = {"w0": -1.0, "wa": 0.0, "omk": 0.0, "nnu": 3.044, "mass_split": "equal"}
"""What a call may leave out, where a model varies it. HMcode-2016's are those without feedback."""
DEFAULTS |= {"A_baryon": 3.13, "eta_baryon": 0.603}

BARYONS_2016 = ("A_baryon", "eta_baryon")
"""The parameters of HMcode-2016's feedback."""

MASS_SPLITS = ("equal", "single", "normal")
"""How `mnu` is shared: among three neutrinos alike, by one alone, or in the normal hierarchy."""

LIGHTEST_HIERARCHY = 0.0601
"""In eV. Up to this sum, CAMB takes the normal hierarchy as one massive neutrino."""
_SQUARED_MASS_GAPS = (7.54e-5, 2.46e-3)
"""In eV^2, of the second and third neutrinos above the first."""


class Rule(NamedTuple):
    """`target = formula(*inputs)`, for numbers and arrays alike."""

    target: str
    inputs: tuple[str, ...]
    formula: Callable[..., Any]


class Words(NamedTuple):
    """A choice's positions in an array of points, which compare with words as the words would."""

    options: tuple[str, ...]
    positions: Any

    def __eq__(self, word: object) -> Any:
        return self.positions == (self.options.index(word) if word in self.options else -1)


def with_words(space: ParameterSpace, values: Mapping[str, Any]) -> dict[str, Any]:
    """A point's values by name, with `mass_split` as the rules take it."""
    if not space.options("mass_split") or isinstance(values["mass_split"], str):
        return dict(values)
    return {**values, "mass_split": Words(space.options("mass_split"), values["mass_split"])}


def has_three_masses(mnu: Any, mass_split: Any) -> Any:
    """Whether all three neutrinos are massive, and not one alone."""
    return (mass_split == "equal") | ((mass_split == "normal") & (mnu > LIGHTEST_HIERARCHY))


def neutrino_density(mnu: Any, nnu: Any, mass_split: Any) -> Any:
    """Omega_nu h^2. Below the standard `nnu`, three massive neutrinos are colder, and so fewer."""
    colder = has_three_masses(mnu, mass_split) & (nnu < STANDARD["nnu"])
    return mnu / NEUTRINO_MASS_PER_DENSITY * (nnu / STANDARD["nnu"]) ** (0.75 * colder)


def mass_gap(mnu: Any, mass_split: Any) -> Any:
    """In eV, by how much the heaviest neutrino outweighs each of the other two, taken as alike."""

    def less_light_ones() -> Any:
        # The lightest mass, as if the two light ones were equal, and then a step of Newton's.
        light = (2 * mnu - xp.sqrt(mnu**2 + 3 * _SQUARED_MASS_GAPS[1])) / 3
        second, third = (xp.sqrt(light**2 + gap) for gap in _SQUARED_MASS_GAPS)
        light = light - (light + second + third - mnu) / (1 + light / second + light / third)
        return xp.where(is_normal & (mnu > LIGHTEST_HIERARCHY), -3 * light, 0.0)

    is_normal = np.ones(1, bool) & (mass_split == "normal")
    return xp.where(mass_split == "equal", 0.0, mnu) + unless_none(is_normal, less_light_ones)


_NEUTRINOS = ("mnu", "nnu", "mass_split")
RULES = (
    Rule("h", ("H0",), lambda H0: H0 / 100),
    Rule("H0", ("h",), lambda h: 100 * h),
    Rule("ombh2", ("Omega_b", "h"), lambda Omega_b, h: Omega_b * h * h),
    Rule("Omega_b", ("ombh2", "h"), lambda ombh2, h: ombh2 / (h * h)),
    Rule("ommh2", ("Omega_m", "h"), lambda Omega_m, h: Omega_m * h * h),
    Rule("ommh2", ("omch2", "ombh2", *_NEUTRINOS), lambda c, b, *nu: c + b + neutrino_density(*nu)),
    Rule("omch2", ("ommh2", "ombh2", *_NEUTRINOS), lambda m, b, *nu: m - b - neutrino_density(*nu)),
    Rule(
        "ommh2",
        ("omch2", "ombh2", "mnu"),
        lambda c, b, mnu: c + b + mnu / NEUTRINO_MASS_PER_DENSITY,
    ),
    Rule(
        "omch2",
        ("ommh2", "ombh2", "mnu"),
        lambda m, b, mnu: m - b - mnu / NEUTRINO_MASS_PER_DENSITY,
    ),
    Rule("Omega_m", ("ommh2", "h"), lambda ommh2, h: ommh2 / (h * h)),
    Rule("sigma8", ("S8", "Omega_m"), lambda S8, Omega_m: S8 / xp.sqrt(Omega_m / 0.3)),
    Rule("S8", ("sigma8", "Omega_m"), lambda sigma8, Omega_m: sigma8 * xp.sqrt(Omega_m / 0.3)),
    Rule("As", ("logA",), lambda logA: 1e-10 * xp.exp(logA)),
    Rule("logA", ("As",), lambda As: xp.log(1e10 * As)),
)


def spellings(name: str) -> tuple[str, ...]:
    """All the names of the degree of freedom that `name` sets."""
    return _GROUP.get(name, (name,))


def unmentioned(values: Mapping[str, float], names: Collection[str]) -> dict[str, float]:
    """Those of `values` that no spelling in `names` sets."""
    return {
        name: v
        for name, v in values.items()
        if not any(other in names for other in spellings(name))
    }


def tolerance(name: str, held: float) -> float:
    """How far a caller's value may lie from the one that a model holds fixed.

    N_eff of 3.044 and 3.046 are both in use, and differ by 0.05% in P. The others allow for
    rounding in a conversion.
    """
    return 0.005 if name == "nnu" else 1e-4 * abs(held)


def check_names(names: Collection[str], others: Collection[str] = ()) -> None:
    """Refuse a name that is neither ours nor in `others`, and two spellings at once."""
    for name in names:
        if name not in _GROUP and name not in others:
            known = "; ".join(" or ".join(group) for group in SPELLINGS)
            extra = "".join(f"; {other}" for other in others if other not in _GROUP)
            hint = advice(name) or f"the names are {known}{extra}"
            raise ParameterError(f"{name!r} is not a parameter; {hint}")
        if len(given := [other for other in spellings(name) if other in names]) > 1:
            raise ParameterError(f"{' and '.join(given)} set the same thing; give only one of them")


def own_names(space: ParameterSpace) -> list[str]:
    """The parameters that vary in a space and are not among ours, such as A_SN1."""
    return [name for name in space.names if name not in _GROUP]


def check_flat(space: ParameterSpace, owner: str) -> None:
    """Refuse a model of curved universes, where it would be taken for flat."""
    for name in (*space.ranges, *space.fixed):
        if "omk" in may_set(name) and space.fixed.get(name) != 0:
            raise UnsupportedError(
                f"{owner} has curvature, {name}, and this works only in a flat universe"
            )


def misspelled(names: Iterable[str]) -> dict[str, str]:
    """Those of `names` that are other codes' spellings of ours, each with what to write."""
    hints = {name: advice(name) for name in names if name not in _GROUP}
    return {name: hint for name, hint in hints.items() if hint}


def derivations(given: Iterable[str], rules: Iterable[Rule] = RULES) -> dict[str, list[Rule]]:
    """For each name that follows from `given`, the rules to apply, in order."""
    # Other rules may hold on to a model, so only ours are kept.
    return (_kept_routes if rules is RULES else _routes)(tuple(given), tuple(rules))


def _routes(given: tuple[str, ...], rules: tuple[Rule, ...]) -> dict[str, list[Rule]]:
    routes: dict[str, list[Rule]] = {name: [] for name in given}
    while ready := [
        r for r in rules if r.target not in routes and all(name in routes for name in r.inputs)
    ]:
        rule = ready[0]
        routes[rule.target] = [
            *dict.fromkeys(step for name in rule.inputs for step in routes[name]),
            rule,
        ]
    return routes


_kept_routes = functools.lru_cache(maxsize=64)(_routes)


def convert(**cosmology: Any) -> dict[str, Any]:
    """The given parameters, and every other spelling that follows from them by algebra.

    Matter includes massive neutrinos, so `omch2` converts only beside `mnu`. Going between `As` and
    `sigma8` needs a spectrum: see `MatterPower.derived`.

    Parameters
    ----------
    **cosmology : float or array
        `mnu` is in eV, and `H0` in km/s/Mpc.

    Returns
    -------
    dict

    Examples
    --------
    >>> convert(H0=70, Omega_b=0.05)["ombh2"]
    0.0245
    """
    check_names(cosmology)
    values = dict(cosmology)
    for *_, rule in filter(None, derivations(cosmology).values()):
        values[rule.target] = rule.formula(*(values[name] for name in rule.inputs))
    return values
