"""The physics that a model takes for granted, and the settings of CAMB that depart from it."""

import fnmatch
import functools
import math
from collections.abc import Mapping
from typing import Any

from emulib.cosmology import MatterPower
from emulib.cosmology.parameters import STANDARD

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

CAMB_MNU = 0.06
"""In eV: the neutrinos' mass that CAMB takes, unless it is given."""
CAMB_LOGT_AGN = 7.8
"""The feedback of CAMB's "mead2020_feedback", unless it is given."""
FEEDBACK = {
    "HMCode_logT_AGN": "logT_AGN",
    "HMCode_A_baryon": "A_baryon",
    "HMCode_eta_baryon": "eta_baryon",
}
"""From CAMB's names to ours."""

# These three are shell patterns of CAMB's keywords.
THERMAL = (
    "cosmomc_theta thetastar theta_H0_range setter_H0 bbn_predictor recombination_model "
    "tau zrei deltazrei max_zrei reionization_model Reion.* reion_*"
)
"""Those that only find H0, or set the thermal history. They leave P alone."""
_HARMLESS = (
    # The CMB and tensors.
    "Alens r At nt ntrun pivot_tensor parameterization DoLensing Source* "
    "lmax max_l* min_l* lens_* Log_lvalues use_cl_spline_template OutputNormalization "
    # What to compute, and how accurately.
    "Want* want_* NonLinear nonlinear z_outputs redshifts silent *Boost Accura* accurate_* "
    "Transfer.* kmax k_per_logint k_eta_fac max_eta_k* DoLateRadTruncation MassiveNuMethod "
    "Evolve_delta_xe"
)
PERTURBATIONS = (
    "As logA sigma8 S8 ns nrun nrunrun pivot_scalar initial_power_model InitPower.* "
    "external_primordial_pk scalar_initial_condition cs2 Do21cm Evolve_* "
    "logT_AGN A_baryon eta_baryon HMCode_* non_linear_model NonLinearModel.*"
)
"""Those, and our parameters, that change P but neither the expansion nor the thermal history."""

FLUID = ("fluid", "DarkEnergyFluid")
"""The names of CAMB's default `dark_energy_model`."""
_USUAL = {
    "dark_energy_model": (("ppf", "DarkEnergyPPF", *FLUID), "dark energy with w0 and wa"),
    "use_tabulated_w": ((False,), "dark energy with w0 and wa"),
    "initial_power_model": (("InitialPowerLaw",), "a power-law primordial spectrum"),
    "external_primordial_pk": ((False,), "a power-law primordial spectrum"),
    "non_linear_model": (("Halofit",), "its own non-linear spectrum"),
    "scalar_initial_condition": (("initial_adiabatic", 1), "adiabatic initial conditions"),
    "Do21cm": ((False,), "no 21 cm line"),
}
"""CAMB's settings that a model follows only at these values, and what those stand for."""

_HELIUM_PER_NEUTRINO, _HELIUM_PER_E_FOLD, _USUAL_OMBH2 = 0.013, 0.011, 0.0224
"""The rise of the helium fraction with `nnu`, and with ln ombh2, in nucleosynthesis."""


@functools.cache
def matches(name: str, patterns: str) -> bool:
    """Whether `name` fits any of the shell patterns, which spaces separate."""
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns.split())


def defaults(model: MatterPower) -> dict[str, Any]:
    """What CAMB and CCL take for those parameters of `model` that a user may leave out."""
    usual = STANDARD | {name: value for name, (value, _, _) in ASSUMED.items()}
    return {name: value for name, value in usual.items() if name in model.space and name != "mnu"}


def against_assumption(
    model: MatterPower, name: str, values: Mapping[str, Any], theirs: str
) -> str | None:
    """Why `model` can't follow the value of one of `ASSUMED`, which the user calls `theirs`."""
    value, allowed, meaning = ASSUMED[name]
    shift = 0.0
    if name == "YHe":  # analyses either hold it, or follow nucleosynthesis as the models do
        value += _HELIUM_PER_NEUTRINO * (values.get("nnu", STANDARD["nnu"]) - STANDARD["nnu"])
        baryons = max(values.get("ombh2", _USUAL_OMBH2), 1e-3)
        shift = _HELIUM_PER_E_FOLD * math.log(baryons / _USUAL_OMBH2)
    if min(shift, 0) - allowed <= values[name] - value <= max(shift, 0) + allowed:
        return None
    return (
        f"{theirs}={values[name]:.6g} can't be used: {model.label} has no {meaning}; "
        f"set {theirs} to {value:.5g}"
    )


def against_setting(model: MatterPower, name: str, value: Any, way_out: str) -> str | None:
    """Why `model` can't follow a setting of CAMB; None if that is known to leave P alone."""
    if name in _USUAL:
        usual, meaning = _USUAL[name]
        if getattr(value, "__name__", value) in usual:  # it may be given as a class
            return None
        return (
            f"{model.label} has {meaning}, and can't follow CAMB's {name} = {value!r}; set it to "
            f"{usual[0]}"
        )
    if matches(name, THERMAL) or matches(name, _HARMLESS):
        return None
    return (
        f"CAMB's setting {name} may change the matter power spectrum, and {model.label} can't "
        f"follow it; {way_out}"
    )
