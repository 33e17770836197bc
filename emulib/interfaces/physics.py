"""Refuses physics that a framework was asked for and a model lacks, by the name of the framework's setting."""

from collections.abc import Mapping
from typing import Any

from emulib.cosmology import MatterPower, convert
from emulib.cosmology.parameters import own_names, tolerance
from emulib.errors import UnsupportedError

_ASSUMED = {
    "omk": (0.0, 1e-6, "curvature"),
    "TCMB": (2.7255, 0.001, "other CMB temperature"),
    "YHe": (0.245, 0.01, "other helium fraction"),
    "standard_neutrino_neff": (3.044, 0.005, "other neutrino temperature"),
    "meffsterile": (0.0, 0.0, "sterile neutrino"),
    "nrunrun": (0.0, 0.0, "running of the running"),
    "pivot_scalar": (0.05, 1e-9, "other pivot scale"),
    "cs2": (1.0, 0.0, "clustering dark energy"),
    "HMCode_A_baryon": (3.13, 0.0, "feedback of HMcode-2016"),
    "HMCode_eta_baryon": (0.603, 0.0, "feedback of HMcode-2016"),
}
"""By CAMB's names, what no model can vary: its value, a tolerance, and what another value would mean."""
ASSUMED = tuple(_ASSUMED)


def supported(
    model: MatterPower, settings: Mapping[str, Any], names: Mapping[str, str]
) -> dict[str, float]:
    """The cosmology to give `model`, from its parameters and any of `ASSUMED`.

    `names` holds the framework's name for each of them, where that differs. A value that the model
    holds fixed is an error here, and not a point to reject: a chain must not quietly lose a whole
    dimension.
    """
    for name in settings.keys() & _ASSUMED.keys():
        value, allowed, meaning = _ASSUMED[name]
        if not abs(settings[name] - value) <= allowed:
            theirs = names.get(name, name)
            raise UnsupportedError(
                f"{theirs}={settings[name]:.6g} can't be used: {model.label} has no {meaning}; "
                f"set {theirs} to {value:g}"
            )
    cosmology = {name: float(value) for name, value in settings.items() if name not in _ASSUMED}
    if "logT_AGN" in cosmology and "logT_AGN" not in model.space:
        raise UnsupportedError(
            f"{model.label} has no baryonic feedback; remove {names.get('logT_AGN', 'logT_AGN')}, "
            "or use a model that has it"
        )
    spelled = convert(
        **{name: v for name, v in cosmology.items() if name not in own_names(model.space)}
    )
    for name, value in model.space.fixed.items():
        if name in spelled and not abs(spelled[name] - value) <= tolerance(name, value):
            theirs = names.get(name, name)
            raise UnsupportedError(
                f"{theirs}={spelled[name]:.6g} can't be used: {model.label} holds it fixed; set "
                f"{theirs} to {value:g}, or use a model that varies it"
            )
        if name in ("nnu", "nrun"):
            cosmology.pop(name, None)
    return cosmology


def check_neutrinos(
    model: MatterPower, mnu: float, equal: bool, approximate: bool, change: str, opt_in: str
) -> None:
    """Refuse a mass, in eV, that is not split as in the model, unless the caller chose to `approximate`.

    A model has three equal masses, unless its dataset states another number of species; `equal`
    says whether the framework has too. `change` and `opt_in` are the ways out, in the framework's
    words.
    """
    if approximate or not mnu > 0:
        return
    way_out = f"{opt_in} to accept an error in P of up to 0.8% at 0.06 eV and 2.7% at 0.3 eV"
    for name in ("N_ncdm", "num_massive_neutrinos"):
        if (species := model.space.fixed.get(name, 3)) != 3:
            raise UnsupportedError(
                f"{model.label} has {name} = {species:g}, which emulib can't compare with this "
                f"split; match it yourself, and set {way_out} if you don't"
            )
    if not equal:
        raise UnsupportedError(
            f"{model.label} has three neutrinos of equal mass, and these {mnu:.3g} eV are split "
            f"another way; set {change}, or set {way_out}"
        )
