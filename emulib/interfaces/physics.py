"""Holds a framework's physics against a model's: each setting is used, or refused by its name."""

import math
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from typing import Any

import attrs

from emulib.cosmology import MatterPower, convert
from emulib.cosmology.other_names import renaming
from emulib.cosmology.parameters import NAMES, STANDARD, UNITS, spellings, tolerance
from emulib.data.arguments import in_units
from emulib.data.ranges import Choice
from emulib.errors import DomainError, ParameterError, SettingError, UnsupportedError

ASSUMED = {
    "omk": (0.0, 1e-6, "curvature"),
    "TCMB": (2.7255, 0.001, "other CMB temperature"),
    "YHe": (0.245, 0.01, "other helium fraction"),
    "standard_neutrino_neff": (3.044, 0.005, "other neutrino temperature"),
    "meffsterile": (0.0, 0.0, "sterile neutrino"),
    "nrunrun": (0.0, 0.0, "running of the running"),
    "pivot_scalar": (0.05, 1e-9, "other pivot scale"),
    "cs2": (1.0, 0.0, "clustering dark energy"),
    "A_baryon": (3.13, 0.0, "feedback of HMcode-2016, which 'hmcode2016' has"),
    "eta_baryon": (0.603, 0.0, "feedback of HMcode-2016, which 'hmcode2016' has"),
    "HMCode_wiggle_max_fnu": (0.01, 0.0, "other smoothing of HMcode's wiggles"),
}
"""What holds for a model that does not mention it: a value, a tolerance, and what else it means."""

CAMB_NAMES = {
    "w0": "w",
    "logT_AGN": "HMCode_logT_AGN",
    "A_baryon": "HMCode_A_baryon",
    "eta_baryon": "HMCode_eta_baryon",
}
"""From our names to CAMB's, where they differ."""

CAMB_MNU = 0.06
"""In eV: the neutrinos' mass that CAMB takes, unless it is given."""
CAMB_LOGT_AGN = 7.8
"""The feedback of CAMB's "mead2020_feedback", unless it is given."""

_HELIUM_PER_NEUTRINO, _HELIUM_PER_E_FOLD, _USUAL_OMBH2 = 0.013, 0.011, 0.0224
"""The rise of the helium fraction with `nnu`, and with ln ombh2, in nucleosynthesis."""

_LEAVES_POWER_ALONE = (
    # Those that only find H0, and the thermal history.
    "cosmomc_theta thetastar theta_H0_range setter_H0 bbn_predictor recombination_model "
    "tau zrei deltazrei max_zrei reionization_model Reion.* reion_* "
    # The CMB and tensors.
    "Alens r At nt ntrun pivot_tensor parameterization DoLensing Source* "
    "lmax max_l* min_l* lens_* Log_lvalues use_cl_spline_template OutputNormalization "
    # What to compute, and how accurately.
    "Want* want_* NonLinear nonlinear z_outputs redshifts silent *Boost Accura* accurate_* "
    "Transfer.* kmax k_per_logint k_eta_fac max_eta_k* DoLateRadTruncation MassiveNuMethod "
    "Evolve_delta_xe"
)
_USUAL = {
    "dark_energy_model": ("ppf", "fluid", "DarkEnergyPPF", "DarkEnergyFluid"),
    "initial_power_model": ("InitialPowerLaw",),
    "non_linear_model": ("Halofit",),
    "scalar_initial_condition": ("initial_adiabatic", 1),
    "use_tabulated_w": (False,),
    "Do21cm": (False,),
}
"""CAMB's settings that a model follows only at these values."""

_HAVE_DEFAULTS = (*STANDARD, *ASSUMED, "logT_AGN")
"""Where one of these is misspelled, no error would say that it is missing."""
_OTHER_NAMES = {
    "massless_nu": "nnu",
    "n_ur": "nnu",
    "m_ncdm": "mnu",
    "t_cmb": "TCMB",
    "log10_t_agn": "logT_AGN",
    "log10t_heat": "logT_AGN",
}


class Rejected(DomainError):
    """A point that is to get zero likelihood."""


def defaults(model: MatterPower) -> dict[str, float]:
    """What CAMB and CCL take for those parameters of `model` that a user may leave out."""
    usual = {name: value for name, value in STANDARD.items() if name != "mnu"}
    usual |= {name: value for name, (value, _, _) in ASSUMED.items()}
    return {name: value for name, value in usual.items() if name in model.space}


def supported(
    model: MatterPower, settings: Mapping[str, Any], names: Mapping[str, str]
) -> dict[str, Any]:
    """The cosmology to give `model`, from its parameters and any of `ASSUMED`.

    `names` holds the framework's name for each of them, where that differs. A value that the model
    holds fixed is an error here, and not a point to reject: a chain must not quietly lose a whole
    dimension.
    """
    units = {**model.space.units, **UNITS}
    cosmology = {name: _plain(name, value, units.get(name)) for name, value in settings.items()}
    for name in settings:
        if name in ASSUMED and name not in model.space:
            _check_assumed(model, name, cosmology, names.get(name, name))
            del cosmology[name]
    if "logT_AGN" in cosmology and "logT_AGN" not in model.space:
        raise UnsupportedError(
            f"{model.label} has no baryonic feedback; remove {names.get('logT_AGN', 'logT_AGN')}, "
            "or use a model that has it"
        )

    spelled = dict(cosmology)
    if any(len(spellings(name)) > 1 for name in model.space.fixed):
        spelled |= convert(**{name: cosmology[name] for name in cosmology if name in NAMES})
    for name, held in model.space.fixed.items():
        if name in spelled and not _agrees(name, spelled[name], held):
            theirs = names.get(name, name)
            raise UnsupportedError(
                f"{theirs}={_shown(spelled[name])} can't be used: {model.label} holds it fixed; "
                f"set {theirs} to {_shown(held)}, or use a model that varies it"
            )
        if name != "H0":  # the tables need H0
            cosmology.pop(name, None)
    return cosmology


def _plain(name: str, value: Any, units: str | None) -> Any:
    """One number or word. Text in the place of a number is refused."""
    may_be_a_word = name == "mass_split" or name not in (*NAMES, *ASSUMED)
    if may_be_a_word and isinstance(value, str):
        return value
    number = in_units(name, value, units)
    if number.ndim:
        raise ParameterError(f"this is for one cosmology, and {name} is an array")
    return float(number)


def _check_assumed(model: MatterPower, name: str, settings: Mapping[str, Any], theirs: str) -> None:
    value, allowed, meaning = ASSUMED[name]
    shift = 0.0
    if name == "YHe":  # analyses either hold it, or follow nucleosynthesis as the models do
        value += _HELIUM_PER_NEUTRINO * (settings.get("nnu", STANDARD["nnu"]) - STANDARD["nnu"])
        baryons = max(settings.get("ombh2", _USUAL_OMBH2), 1e-3)
        shift = _HELIUM_PER_E_FOLD * math.log(baryons / _USUAL_OMBH2)
    if not min(shift, 0) - allowed <= settings[name] - value <= max(shift, 0) + allowed:
        raise UnsupportedError(
            f"{theirs}={settings[name]:.6g} can't be used: {model.label} has no {meaning}; "
            f"set {theirs} to {value:.5g}"
        )


def _agrees(name: str, value: float | str, held: float | str) -> bool:
    if isinstance(value, str) or isinstance(held, str):
        return value == held
    return abs(value - held) <= tolerance(name, held)


def _shown(value: float | str) -> str:
    return repr(value) if isinstance(value, str) else f"{value:.6g}"


def check_spellings(stated: Collection[str], understood: Mapping[str, str]) -> None:
    """Refuse a parameter that would have no effect, as the framework spells it otherwise.

    `understood` goes from the framework's names to ours. A misspelled parameter may stand beside
    the right one, which may be defined from it.
    """
    for name in stated:
        # CosmoSIS has put its names in lower case.
        ours = renaming(name.capitalize()) or _OTHER_NAMES.get(name.lower())
        if name in understood or ours not in _HAVE_DEFAULTS:
            continue
        right = [theirs for theirs in understood if understood[theirs] == ours]
        if right and not any(theirs in stated for theirs in right):
            # Some of the other names are for a part of the quantity, so renaming would be wrong.
            way_out = "call it" if name.lower() not in _OTHER_NAMES else "in its place, set"
            raise SettingError(
                f"the parameter {name} would have no effect; {way_out} {right[0]}, which the "
                "framework reads"
            )


def camb_split(species: int, hierarchy: str | int) -> str:
    """How CAMB shares the neutrinos' mass, from `num_massive_neutrinos` and the hierarchy."""
    named = {"1": "normal", "2": "inverted", "3": "degenerate"}.get(str(hierarchy), str(hierarchy))
    if named != "degenerate":
        return named
    return {1: "single", 3: "equal"}.get(species, f"among {species:g}")


@attrs.frozen
class Split:
    """How a framework shares `mnu` among the neutrinos, and whether to `approximate` that.

    `changes` says how to ask the framework for each split, and `opt_in` how to accept another. With
    no `name`, the framework has no split of its own.
    """

    name: str | None = None
    approximate: bool = False
    changes: Mapping[str, str] = attrs.field(factory=dict)
    opt_in: str = ""

    def keyword(self, model: MatterPower, mnu: float) -> dict[str, str]:
        """The keyword that gives `model` this split, if it needs one. `mnu` is in eV."""
        varied = model.space.ranges.get("mass_split")
        held = model.space.fixed.get("mass_split", "equal")
        offered = varied.options if isinstance(varied, Choice) else (held,)
        usual = "equal" if "equal" in offered else offered[0]
        if self.name is not None and mnu > 0 and not self.approximate:
            self._check(model, mnu, offered, usual)
        if varied is None:
            return {}
        return {"mass_split": self.name if self.name and self.name in offered else usual}

    def _check(self, model: MatterPower, mnu: float, offered: Collection[str], usual: str) -> None:
        way_out = (
            f"set {self.opt_in} to accept an error in P of up to 0.8% at 0.06 eV and 2.7% at 0.3 eV"
        )
        for name in ("N_ncdm", "num_massive_neutrinos"):
            species = model.space.fixed.get(name, 3)
            if species != 3:
                raise UnsupportedError(
                    f"{model.label} has {name} = {species:g}, which emulib can't compare with "
                    f"this split; match it yourself, and {way_out} if you don't"
                )
        if self.name not in offered:
            change = self.changes.get(usual, f"the split to {usual!r}")
            raise UnsupportedError(
                f"the neutrinos' {mnu:.3g} eV are split as {self.name!r}, and {model.label} has "
                f"only {' or '.join(map(repr, offered))}; set {change}, or {way_out}"
            )


def check_camb_setting(model: MatterPower, name: str, value: Any, way_out: str) -> None:
    """Refuse a setting of CAMB that no adapter reads, unless it is known to leave P alone."""
    if name in _USUAL:
        if getattr(value, "__name__", value) not in _USUAL[name]:  # it may be given as a class
            raise UnsupportedError(
                f"{model.label} can't follow CAMB's {name} = {value!r}; set it to {_USUAL[name][0]}"
            )
    elif not matches(name, _LEAVES_POWER_ALONE):
        raise UnsupportedError(
            f"CAMB's setting {name} may change the matter power spectrum, and {model.label} can't "
            f"follow it; {way_out}"
        )


def matches(name: str, patterns: str) -> bool:
    """Whether `name` fits any of the shell patterns, which spaces separate."""
    return any(fnmatchcase(name, pattern) for pattern in patterns.split())
