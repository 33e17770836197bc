"""Reads the cosmology out of a Cobaya model, so that the spectrum's is always the one that CAMB has."""

from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from typing import Any

import attrs
from cobaya.model import Model
from cobaya.theories.camb import CAMB
from cobaya.theories.cosmo import BoltzmannBase

from emulib.cosmology import MatterPower
from emulib.errors import SettingError, UnsupportedError
from emulib.interfaces.physics import ASSUMED, check_neutrinos, supported

INPUTS = {
    **{
        name: name
        for name in ("H0", "ombh2", "omch2", "ns", "As", "sigma8", "S8", "wa", "mnu", "nnu", "nrun")
    },
    **{name: name for name in ASSUMED},
    "w": "w0",
    "HMCode_logT_AGN": "logT_AGN",
    "sigma8_input": "sigma8",
    "omegabh2": "ombh2",
    "omegach2": "omch2",
    "omegak": "omk",
    "yhe": "YHe",
}
"""From Cobaya's names to ours."""
_THEIRS = {"w0": "w", "logT_AGN": "HMCode_logT_AGN"}
_AMPLITUDES = ("As", "sigma8", "sigma8_input", "S8")
_CAMB_MNU, _CAMB_LOGT_AGN = 0.06, 7.8
_IRRELEVANT = (
    *("cosmomc_theta", "thetastar", "theta_H0_range", "bbn_predictor", "recombination_model"),
    *("tau", "zrei", "deltazrei", "max_zrei", "reionization_model", "Reion.*", "Alens"),
    *(
        "r",
        "nt",
        "ntrun",
        "pivot_tensor",
        "parameterization",
        "Want*",
        "Do*",
        "NonLinear",
        "nonlinear",
    ),
    *(
        "*Boost",
        "Accura*",
        "accurate_*",
        "Transfer.*",
        "Source*",
        "HMCode_wiggle_max_fnu",
        "silent",
    ),
    *(
        "redshifts",
        "kmax",
        "k_per_logint",
        "k_eta_fac",
        "max_eta_k*",
        "lmax",
        "max_l*",
        "min_l",
        "lens_*",
    ),
)
"""CAMB's settings for accuracy and for the CMB, and those that only find H0."""


@attrs.define
class Settings:
    """What stays the same from point to point: CAMB's `extra_args` and defaults, under Cobaya's names."""

    model: MatterPower
    constants: dict[str, Any] = attrs.field(factory=dict)
    equal_masses: bool = True
    approximate_neutrinos: bool = False
    notes: list[str] = attrs.field(factory=list)

    def cosmology(self, params: Mapping[str, float]) -> dict[str, float]:
        """The model's parameters at a point."""
        given = {**self.constants, **params}
        names = _THEIRS | {INPUTS.get(name, name): name for name in given}
        cosmology = supported(
            self.model, {INPUTS.get(name, name): value for name, value in given.items()}, names
        )
        change = "`num_massive_neutrinos: 3` in CAMB's extra_args, with no neutrino_hierarchy"
        check_neutrinos(
            self.model,
            given.get("mnu", 0),
            self.equal_masses,
            self.approximate_neutrinos,
            change,
            "`approximate_neutrinos: true`",
        )
        return cosmology


def read_settings(
    model: MatterPower, whole: Model, inputs: Collection[str], ignore: Collection[str]
) -> Settings:
    """The settings of `whole`, in which the adapter receives the parameters `inputs`."""
    for ours, theirs in _THEIRS.items():
        if ours in whole.input_params and theirs not in whole.input_params:
            raise SettingError(
                f"the parameter {ours} would have no effect; call it {theirs}, as CAMB does"
            )
    if withheld := [name for name in whole.input_params if name in INPUTS and name not in inputs]:
        raise SettingError(
            f"{', '.join(withheld)} would not reach the spectrum; remove the option input_params"
        )
    settings = Settings(model)
    for theory in whole.theory.values():
        if isinstance(theory, CAMB):
            _read_camb(settings, theory, inputs, ignore)
        elif isinstance(theory, BoltzmannBase):
            raise UnsupportedError(
                f"{theory} names its parameters otherwise, so its cosmology could differ from the "
                "spectrum's; use camb for the background"
            )
    if twice := [name for name in inputs if name in settings.constants]:
        raise SettingError(
            f"{twice[0]} is both a parameter and in CAMB's extra_args; remove one of them"
        )
    given = [*inputs, *settings.constants]
    for group in (
        _AMPLITUDES,
        *([name for name in INPUTS if INPUTS[name] == ours] for ours in INPUTS.values()),
    ):
        if len(both := [name for name in given if name in group]) > 1:
            raise SettingError(
                f"{' and '.join(both)} set the same thing; remove one, or give it `drop: true` if "
                "it only defines the other"
            )
    return settings


def _read_camb(
    settings: Settings, camb: CAMB, inputs: Collection[str], ignore: Collection[str]
) -> None:
    label = settings.model.label
    # Cobaya moves some of extra_args to the other two.
    extra = {**camb.extra_args, **camb.initial_power_args, **camb.nonlin_args}
    if not camb._must_provide and not camb.get_attr_list_with_helpers("output_params"):
        raise SettingError(
            f"{label} supplies all that this run needs, and Cobaya can't run a camb that has "
            "nothing to do; remove camb, and give its extra_args, such as w, as parameters"
        )
    if camb.external_primordial_pk:
        raise UnsupportedError(
            f"{label} has a power-law primordial spectrum; remove CAMB's external_primordial_pk"
        )
    if (energy := extra.pop("dark_energy_model", "fluid")) not in (
        "fluid",
        "ppf",
        "DarkEnergyFluid",
        "DarkEnergyPPF",
    ):
        raise UnsupportedError(
            f"{label} has no dark energy {energy!r}; set CAMB's dark_energy_model to ppf"
        )
    species, hierarchy = (
        extra.pop("num_massive_neutrinos", 1),
        extra.pop("neutrino_hierarchy", "degenerate"),
    )
    settings.equal_masses = species == 3 and hierarchy == "degenerate"

    varied = camb.get_attr_list_with_helpers("input_params")
    version = extra.pop("halofit_version", "mead2020" if camb.needs_perts else None)
    if version == "mead2020_feedback" and "logT_AGN" not in settings.model.space:
        raise UnsupportedError(
            f"{label} has no baryonic feedback; remove CAMB's halofit_version, or use another model"
        )
    if version == "mead2020_feedback" and "HMCode_logT_AGN" not in inputs:
        extra.setdefault("HMCode_logT_AGN", _CAMB_LOGT_AGN)
    if version not in (None, "mead2020_feedback") and (
        version != "mead2020" or "HMCode_logT_AGN" in [*extra, *varied]
    ):
        settings.notes.append(
            f"CAMB's halofit_version, {version}, does not apply to the spectra of {label}"
        )
    if "mnu" not in (*inputs, *extra):
        extra["mnu"] = _CAMB_MNU

    for name in (*extra, *varied):
        if (
            name not in INPUTS
            and name not in ignore
            and not any(fnmatchcase(name, other) for other in _IRRELEVANT)
        ):
            raise UnsupportedError(
                f"CAMB's setting {name} may change the matter power spectrum, and {label} can't "
                "follow it; remove it, or list it under the option `ignore` if it leaves the "
                "spectrum alone"
            )
    settings.constants = {
        name: value for name, value in extra.items() if name in INPUTS and value is not None
    }
    if camb.needs_perts and (own := [name for name in ("S8", "sigma8_input") if name in inputs]):
        raise SettingError(
            "CAMB computes perturbations for this run, and would use its default amplitude in "
            f"place of {own[0]}; sample As or sigma8, which it understands"
        )
