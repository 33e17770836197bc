"""Reads the cosmology out of a Cobaya model, so that the spectrum's is always that of CAMB."""

from collections.abc import Collection, Mapping
from typing import Any

import attrs
from cobaya.model import Model
from cobaya.theories.camb import CAMB
from cobaya.theories.cosmo import BoltzmannBase

from emulib.cosmology import MatterPower
from emulib.errors import SettingError, UnsupportedError
from emulib.interfaces import physics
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

_AMPLITUDES = ("As", "sigma8", "S8")
_CAMB_MNU = 0.06
_SPLITS = {
    "equal": "`num_massive_neutrinos: 3` in CAMB's extra_args, with no neutrino_hierarchy",
    "single": "`num_massive_neutrinos: 1` in CAMB's extra_args, with no neutrino_hierarchy",
    "normal": "`neutrino_hierarchy: normal` in CAMB's extra_args",
}


@attrs.define
class Settings:
    """What stays the same from point to point: CAMB's `extra_args` and defaults.

    `constants` has Cobaya's names, and `defaults` ours.
    """

    model: MatterPower
    constants: dict[str, Any] = attrs.field(factory=dict)
    defaults: dict[str, float] = attrs.field(factory=dict)
    split: physics.Split = attrs.field(factory=physics.Split)
    halofit_version: str | None = None
    feedback: bool = False
    non_linear_ratio: bool = False
    notes: list[str] = attrs.field(factory=list)

    def cosmology(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """The model's parameters at a point."""
        given = {**self.constants, **params}
        names = CAMB_NAMES | {INPUTS.get(name, name): name for name in given}
        values = self.defaults | {INPUTS.get(name, name): value for name, value in given.items()}
        cosmology = physics.supported(self.model, values, names)
        return cosmology | self.split.keyword(self.model, given.get("mnu", 0))

    def check_nonlinear(self) -> None:
        """Refuse what CAMB was told of the non-linear spectrum, if the model's is another."""
        if self.non_linear_ratio:
            raise UnsupportedError(
                f"{self.model.label} has its own non-linear spectrum; remove CAMB's "
                "use_non_linear_ratio, or list it under the option `ignore`"
            )
        if self.halofit_version is not None:
            where = "CAMB's halofit_version"
            opt_in = "list it under the option `ignore` to keep it for the lensing of the CMB"
            physics.check_recipe(self.model, self.halofit_version, self.feedback, where, opt_in)


def read_settings(
    model: MatterPower, whole: Model, inputs: Collection[str], ignore: Collection[str]
) -> Settings:
    """The settings of `whole`, in which the adapter receives the parameters `inputs`."""
    foreign = [name for name in whole.input_params if name in INPUTS or name not in inputs]
    physics.check_spellings([name for name in foreign if name not in ignore], INPUTS)
    withheld = [name for name in foreign if name in INPUTS and name not in inputs]
    if withheld:
        raise SettingError(
            f"{', '.join(withheld)} would not reach the spectrum; remove the option input_params"
        )

    settings = Settings(model)
    for theory in whole.theory.values():
        if isinstance(theory, CAMB):
            _check_role(model, theory, inputs)
            settings = _read_camb(model, theory, inputs, ignore)
            _keep_to_the_background(theory)
        elif isinstance(theory, BoltzmannBase):
            raise UnsupportedError(
                f"{theory} names its parameters otherwise, so its cosmology could differ from the "
                "spectrum's; use camb for the background"
            )
    _check_given_once(inputs, settings.constants)
    return settings


def _check_given_once(inputs: Collection[str], constants: Collection[str]) -> None:
    first: dict[str, str] = {}
    for name in (*inputs, *constants):
        ours = INPUTS.get(name, name)
        quantity = "the amplitude" if ours in _AMPLITUDES else ours
        if first.get(quantity) == name:
            raise SettingError(
                f"{name} is both a parameter and in CAMB's extra_args; remove one of them"
            )
        if quantity in first:
            raise SettingError(
                f"{first[quantity]} and {name} set the same thing; remove one, or give it "
                "`drop: true` if it only defines the other"
            )
        first[quantity] = name


def _check_role(model: MatterPower, camb: CAMB, inputs: Collection[str]) -> None:
    """Refuse a CAMB that is idle, or that would work with another primordial spectrum."""
    if not camb._must_provide and not camb.get_attr_list_with_helpers("output_params"):
        raise SettingError(
            f"{model.label} supplies all that this run needs, and Cobaya can't run a camb that has "
            "nothing to do; remove camb, and give its extra_args, such as w, as parameters"
        )
    if camb.external_primordial_pk:
        raise UnsupportedError(
            f"{model.label} has a power-law primordial spectrum; remove CAMB's "
            "external_primordial_pk"
        )
    for name in ("S8", "sigma8_input"):
        if camb.needs_perts and name in inputs:
            raise SettingError(
                "CAMB computes perturbations for this run, and would use its default amplitude in "
                f"place of {name}; sample As or sigma8, which it understands"
            )


def _keep_to_the_background(camb: CAMB) -> None:
    """With `kmax` or its kin in extra_args, CAMB would crash on spectra that it never computed."""
    if not camb.needs_perts:
        camb.extra_attrs["WantTransfer"] = False
    elif camb.extra_attrs.get("WantTransfer") is False:  # a later requirement needs them
        del camb.extra_attrs["WantTransfer"]


def _read_camb(
    model: MatterPower, camb: CAMB, inputs: Collection[str], ignore: Collection[str]
) -> Settings:
    # Cobaya moves some of extra_args to the other two.
    extra = {**camb.extra_args, **camb.initial_power_args, **camb.nonlin_args}
    settings = Settings(model, defaults=physics.defaults(model))
    species = extra.pop("num_massive_neutrinos", 1)
    split = physics.camb_split(species, extra.pop("neutrino_hierarchy", "degenerate"))
    settings.split = physics.Split(split, changes=_SPLITS, opt_in="`approximate_neutrinos: true`")
    if "mnu" not in inputs:
        extra.setdefault("mnu", _CAMB_MNU)

    if getattr(camb, "use_non_linear_ratio", False):
        del extra["non_linear_model"]
        settings.non_linear_ratio = "use_non_linear_ratio" not in ignore
    version = extra.pop("halofit_version", None)
    if "halofit_version" not in ignore:
        settings.halofit_version = version
    settings.feedback = "HMCode_logT_AGN" in (*inputs, *extra)
    if settings.halofit_version == "mead2020_feedback" and "logT_AGN" in model.space:
        settings.defaults["logT_AGN"] = physics.CAMB_LOGT_AGN
    if version is None and settings.feedback and camb.needs_perts:
        settings.notes.append(
            f"HMCode_logT_AGN applies only to the spectra of {model.label}; for CAMB's own, set "
            "its halofit_version to mead2020_feedback"
        )

    way_out = "remove it, or list it under the option `ignore` if it leaves the spectrum alone"
    varied = dict.fromkeys(camb.get_attr_list_with_helpers("input_params"))
    for name, value in (varied | extra).items():
        if name not in INPUTS and name not in inputs and name not in ignore:
            physics.check_camb_setting(model, name, value, way_out)
    # CAMB gets these from another theory, and the adapter never hears of them.
    for name in (*camb.requires, *camb._transfer_requires):
        if name not in ("H0", *inputs, *ignore):
            physics.check_camb_setting(model, name, None, f"make it a parameter, {way_out}")

    known = [name for name in extra if name in INPUTS and extra[name] is not None]
    settings.constants = {name: extra[name] for name in known}
    return settings
