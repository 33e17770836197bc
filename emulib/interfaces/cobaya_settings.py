"""Reads the cosmology out of a Cobaya model, as Cobaya's CAMB would."""

import inspect
from collections.abc import Collection, Mapping
from typing import Any

import attrs
from cobaya.model import Model
from cobaya.theories.camb import CAMB
from cobaya.theories.cosmo import BoltzmannBase
from cobaya.theory import Theory

from emulib.cosmology import MatterPower
from emulib.errors import SettingError, UnsupportedError
from emulib.interfaces import physics, recipes, thermal
from emulib.interfaces.background import H0_RANGE, hubble_constant, spelled_out
from emulib.interfaces.physics import CAMB_NAMES

_OURS = ("H0", "ombh2", "omch2", "ns", "As", "sigma8", "S8", "w0", "wa", "mnu", "nnu", "nrun")
INPUTS = {CAMB_NAMES.get(name, name): name for name in (*_OURS, "logT_AGN", *physics.ASSUMED)}
"""From Cobaya's names to ours."""
INPUTS |= {
    "sigma8_input": "sigma8",
    "omegabh2": "ombh2",
    "omegach2": "omch2",
    "omegak": "omk",
    "yhe": "YHe",
}
_ANGLES = ("cosmomc_theta", "thetastar")
IN_PLACE_OF_CAMB = (*_ANGLES, "tau", "zrei", "deltazrei", "Alens", "r", "At", "nt", "ntrun")
"""CAMB's other parameters, which the adapter takes where it runs alone. They leave P(H0) alone."""
_FOR_THE_HISTORY = (
    *IN_PLACE_OF_CAMB,
    *("theta_H0_range", "bbn_predictor", "recombination_model", "reionization_model"),
)

_AMPLITUDES = ("As", "sigma8", "S8")
_SPLITS = {
    "equal": "`num_massive_neutrinos: 3` in extra_args, with no neutrino_hierarchy",
    "single": "`num_massive_neutrinos: 1` in extra_args, with no neutrino_hierarchy",
    "normal": "`neutrino_hierarchy: normal` in extra_args",
}
_TO_IGNORE = "remove it, or list it under the option `ignore` if it leaves the spectrum alone"


def other_theories(kind: type[Theory]) -> list[Theory]:
    """The theories, other than of `kind`, of the model that is calling.

    Cobaya asks what a theory provides before it says what runs beside it, and the answer depends
    on that. So the model is found among the callers.
    """
    frame = inspect.currentframe()
    while frame is not None:
        caller = frame.f_locals.get("self")
        if isinstance(caller, Model):
            return [theory for theory in caller.theory.values() if not isinstance(theory, kind)]
        frame = frame.f_back
    return []


def extra_args(own: Mapping[str, Any] | None, camb: CAMB | None) -> dict[str, Any]:
    """The `extra_args` that hold: CAMB's where it runs, and else the adapter's own."""
    if camb is None:
        return dict(own or {})
    if own:
        raise SettingError(
            f"beside camb, the settings are camb's; move {', '.join(own)} to its extra_args"
        )
    # Cobaya moves some of extra_args to the other two.
    return {**camb.extra_args, **camb.initial_power_args, **camb.nonlin_args}


@attrs.define
class Settings:
    """What stays the same from point to point: `extra_args` and CAMB's defaults.

    `constants` has Cobaya's names, and `defaults` ours.
    """

    model: MatterPower
    split: physics.Split
    constants: dict[str, Any] = attrs.field(factory=dict)
    defaults: dict[str, float] = attrs.field(factory=dict)
    halofit_version: str | None = None
    feedback: bool = False
    non_linear_ratio: bool = False
    notes: list[str] = attrs.field(factory=list)

    def cosmology(self, params: Mapping[str, Any], rough: bool = False) -> dict[str, Any]:
        """The model's parameters at a point. `rough` takes `thetastar` for `cosmomc_theta`."""
        given = {**self.constants, **params}
        others = {name: given.pop(name) for name in _FOR_THE_HISTORY if name in given}

        names = CAMB_NAMES | {INPUTS.get(name, name): name for name in given}
        values = self.defaults | {INPUTS.get(name, name): value for name, value in given.items()}
        neutrinos = self.split.keyword(self.model, values["mnu"])
        if "H0" not in values:
            angle = {name: others[name] for name in (*_ANGLES, "theta_H0_range") if name in others}
            values["H0"] = self._H0(values | neutrinos, angle, rough)
        return physics.supported(self.model, values, names) | neutrinos

    def _H0(self, values: Mapping[str, Any], angle: Mapping[str, Any], rough: bool) -> float:
        if "thetastar" in angle and not rough:
            spelled = spelled_out(self.model, values)
            spelled.pop("H0", None)
            return thermal.ThermalHistory(spelled, **angle)["H0"]
        theta = next(angle[name] for name in _ANGLES if name in angle)
        return hubble_constant(theta, self.model, values, angle.get("theta_H0_range", H0_RANGE))

    def history(self, spelled: Mapping[str, Any], params: Mapping[str, Any]) -> Any:
        """The `ThermalHistory` at a point."""
        given = {INPUTS.get(name, name): v for name, v in {**self.constants, **params}.items()}
        settings = {name: given[name] for name in thermal.SETTINGS if name in given}
        return thermal.ThermalHistory(spelled, **settings)

    def check_nonlinear(self) -> None:
        """Refuse what was said of the non-linear spectrum, if the model's is another."""
        if self.non_linear_ratio:
            raise UnsupportedError(
                f"{self.model.label} has its own non-linear spectrum; remove "
                "use_non_linear_ratio, or list it under the option `ignore`"
            )
        if self.halofit_version is not None:
            opt_in = "list it under the option `ignore` to keep it for CAMB alone"
            where = "halofit_version"
            recipes.check_recipe(self.model, self.halofit_version, self.feedback, where, opt_in)


def read_settings(model: MatterPower, whole: Model, adapter: Any, camb: CAMB | None) -> Settings:
    """The settings of `whole`, for the `adapter` that runs in it, alone or beside `camb`."""
    inputs, ignore = adapter.input_params, adapter.ignored
    _check_reach(whole, inputs, ignore)
    _check_options(model, camb or adapter, ignore)
    extra = extra_args(adapter.extra_args, camb)
    extra = {name: value for name, value in extra.items() if value is not None}
    species = extra.pop("num_massive_neutrinos", 1)
    name = physics.camb_split(species, extra.pop("neutrino_hierarchy", "degenerate"))
    opt_in = "`approximate_neutrinos: true`"
    split = physics.Split(name, adapter.approximate_neutrinos, _SPLITS, opt_in)
    settings = Settings(model, split, dict(adapter.choices or {}))
    settings.defaults = physics.defaults(model) | {"mnu": physics.CAMB_MNU}

    if (camb or adapter).use_non_linear_ratio:
        extra.pop("non_linear_model", None)
        settings.non_linear_ratio = "use_non_linear_ratio" not in ignore
    version = extra.pop("halofit_version", None)
    settings.halofit_version = None if "halofit_version" in ignore else version
    settings.feedback = "HMCode_logT_AGN" in (*inputs, *extra)
    if settings.halofit_version == "mead2020_feedback" and "logT_AGN" in model.space:
        settings.defaults["logT_AGN"] = physics.CAMB_LOGT_AGN

    for name, value in extra.items():
        if name in (*INPUTS, *_FOR_THE_HISTORY):
            settings.constants[name] = value
        elif name not in inputs and name not in ignore:
            physics.check_camb_setting(model, name, value, _TO_IGNORE)
    if camb is not None:
        _check_camb(model, camb, inputs, ignore)
        _keep_to_the_background(camb)
        if version is None and settings.feedback and camb.needs_perts:
            settings.notes.append(
                f"HMCode_logT_AGN applies only to the spectra of {model.label}; for CAMB's own, "
                "set its halofit_version to mead2020_feedback"
            )
    _check_given_once(inputs, settings.constants)
    if camb is None:
        _check_enough(model, (*inputs, *settings.constants))
    return settings


def _check_reach(whole: Model, inputs: Collection[str], ignore: Collection[str]) -> None:
    """Refuse a parameter, or another Boltzmann code, whose cosmology the adapter would miss."""
    foreign = [name for name in whole.input_params if name in INPUTS or name not in inputs]
    physics.check_spellings([name for name in foreign if name not in ignore], INPUTS)
    withheld = [name for name in foreign if name in INPUTS and name not in inputs]
    if withheld:
        raise SettingError(
            f"{', '.join(withheld)} would not reach the spectrum; remove the option input_params"
        )
    for theory in whole.theory.values():
        if isinstance(theory, BoltzmannBase) and not isinstance(theory, CAMB):
            raise UnsupportedError(
                f"{theory} names its parameters otherwise, so its cosmology could differ from the "
                "spectrum's; remove it, or use camb"
            )


def _check_options(model: MatterPower, owner: Any, ignore: Collection[str]) -> None:
    """Refuse those of CAMB's own options that ask for other physics."""
    if owner.external_primordial_pk:
        raise UnsupportedError(
            f"{model.label} has a power-law primordial spectrum; remove external_primordial_pk"
        )
    if not isinstance(owner, CAMB) and owner.path not in (None, "global") and "path" not in ignore:
        raise UnsupportedError(
            f"{model.label} can't follow the CAMB at {owner.path}; remove `path` if that is an "
            "unmodified one"
        )


def _check_given_once(inputs: Collection[str], constants: Collection[str]) -> None:
    first: dict[str, str] = {}
    for name in (*inputs, *constants):
        ours = "H0" if name in _ANGLES else INPUTS.get(name, name)
        quantity = "the amplitude" if ours in _AMPLITUDES else ours
        if first.get(quantity) == name:
            raise SettingError(f"{name} is both a parameter and in extra_args; remove one of them")
        if quantity in first:
            raise SettingError(
                f"{first[quantity]} and {name} set the same thing; remove one, or give it "
                "`drop: true` if it only defines the other"
            )
        first[quantity] = name


def _check_enough(model: MatterPower, stated: Collection[str]) -> None:
    """Refuse to run without a parameter that CAMB would quietly give a default."""
    ours = {"H0" if name in _ANGLES else INPUTS.get(name) for name in stated}
    for name in ("H0", "ombh2", "omch2"):
        if name not in ours and name not in spelled_out(model, {}):
            others = " or ".join(_ANGLES) if name == "H0" else "define it from what you sample"
            raise SettingError(f"{model.label} needs the parameter {name}; give it, or {others}")
    if "thetastar" in stated:
        thermal.check_camb("thetastar", "sample cosmomc_theta or H0")


def _check_camb(
    model: MatterPower, camb: CAMB, inputs: Collection[str], ignore: Collection[str]
) -> None:
    """Refuse a CAMB that is idle, or that would work with another cosmology."""
    if not camb._must_provide and not camb.get_attr_list_with_helpers("output_params"):
        raise SettingError(
            f"{model.label} supplies all that this run needs, and Cobaya can't run a camb that has "
            "nothing to do; remove camb, and move its extra_args to MatterPowerTheory"
        )
    for name in ("S8", "sigma8_input"):
        if camb.needs_perts and name in inputs:
            raise SettingError(
                "CAMB computes perturbations for this run, and would use its default amplitude in "
                f"place of {name}; sample As or sigma8, which it understands"
            )
    for name in camb.get_attr_list_with_helpers("input_params"):
        if name not in (*INPUTS, *inputs, *ignore):
            physics.check_camb_setting(model, name, None, _TO_IGNORE)
    # CAMB gets these from another theory, and the adapter never hears of them.
    for name in (*camb.requires, *camb._transfer_requires):
        if name not in ("H0", *inputs, *ignore):
            physics.check_camb_setting(model, name, None, f"make it a parameter, {_TO_IGNORE}")


def _keep_to_the_background(camb: CAMB) -> None:
    """With `kmax` or its kin in extra_args, CAMB would crash on spectra that it never computed."""
    if not camb.needs_perts:
        camb.extra_attrs["WantTransfer"] = False
    elif camb.extra_attrs.get("WantTransfer") is False:  # a later requirement needs them
        del camb.extra_attrs["WantTransfer"]
