"""Writes CosmoSIS's sections, with the names and units of the standard library's module `camb`."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
from cosmosis import DataBlock

from emulib.arrays import Array
from emulib.errors import SettingError
from emulib.interfaces import grids
from emulib.interfaces.background import AT_LAST_SCATTERING, LIGHT, CambBackground
from emulib.interfaces.cosmosis.options import DISTANCES, GROWTH, Plan
from emulib.interfaces.cosmosis.settings import COSMOLOGY
from emulib.interfaces.coverage import Universe
from emulib.interfaces.physics import ASSUMED

_DENSITIES = {
    "h0": "h",
    "hubble": "H0",
    "omnuh2": "omnuh2",
    "ommh2": "ommh2",
    "n_eff": "N_eff",
    "omega_b": "omegab",
    "omega_c": "omegac",
    "omega_nu": "omeganu",
    "omega_m": "omegam",
    **dict.fromkeys(("num_nu_massive", "massive_nu"), "num_nu_massive"),
    **dict.fromkeys(("num_nu_massless", "massless_nu"), "num_nu_massless"),
}
"""From CosmoSIS's names to CAMB's."""
_AMPLITUDES = {"sigma_8": "sigma8", "S_8": "S8", "A_s": "As"}
_DEFAULTS = {"w": -1.0, "wa": 0.0, "cs2_de": 1.0}


def write(block: DataBlock, plan: Plan, universe: Universe) -> None:
    """Write all that the plan has, with the densities and the amplitudes."""
    model, inputs, background = universe
    c = background.cosmology
    for section in (
        s for s in (DISTANCES, GROWTH) if s in plan.sections and block.has_value(s, "z")
    ):
        raise SettingError(
            f"an earlier module wrote {section}, on another grid; remove that module, or leave "
            f"{section} out of the option `sections`"
        )
    if DISTANCES in plan.sections:
        _write(block, DISTANCES, _distances(plan, background))
        found = background.parameters(_DENSITIES.values())
        densities = {theirs: found[name] for theirs, name in _DENSITIES.items()}
        usual = {name: v for name, v in _DEFAULTS.items() if not block.has_value(COSMOLOGY, name)}
        _write(
            block, COSMOLOGY, densities | usual | {"omega_lambda": 1 - found["omegam"] - c["omk"]}
        )
    if GROWTH in plan.sections:
        _write(block, GROWTH, _growth(plan, universe))

    # A run of CAMB, which takes the model's place outside its domain, may end at a lower k.
    how = {"h_units": True, "extrapolate": plan.extrapolate or model is not plan.model}
    for section, kind in plan.kinds.items():
        if section.endswith("transfer_func"):
            _write(block, section, _transfer_function(universe, kind, plan.z[0]))
        else:
            power = grids.spectrum(model, kind, plan.k, plan.z, inputs, **how)
            put = block.replace_grid if block.has_value(section, "p_k") else block.put_grid
            put(section, "z", plan.z, "k_h", plan.k, "p_k", power)
    if plan.needs.spectra:
        _write(block, COSMOLOGY, {name: c[ours] for name, ours in _AMPLITUDES.items() if ours in c})
    if plan.needs.spectra and plan.sigma_12 is not None:
        sigma = plan.sigma_12 if model is plan.model else attrs.evolve(plan.sigma_12, model=model)
        block[COSMOLOGY, "sigma_12"] = float(sigma(**inputs))


def _write(block: DataBlock, section: str, values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        # A value can't change its type, and a values file makes "3" a whole number and "3.0" not.
        held = block[section, name] if block.has_value(section, name) else None
        block[section, name] = float(value) if isinstance(held, float) else value


def _expansion(background: CambBackground, z: Array) -> dict[str, Array]:
    """In Mpc, and H in 1/Mpc."""
    radial, hubble = background.comoving_distance(z), background.hubble(z)
    transverse, rdrag = background.transverse(radial), background.parameters(["rdrag"])["rdrag"]
    luminosity, volume = transverse * (1 + z), np.cbrt(z * transverse**2 / hubble)
    with np.errstate(divide="ignore"):
        return {
            "z": z,
            "a": 1 / (1 + z),
            "H": hubble,
            "F_AP": transverse * hubble,
            "D_C": radial,
            "D_M": transverse,
            "D_A": transverse / (1 + z),
            "D_L": luminosity,
            "MU": 5 * np.log10(luminosity) + 25,
            "D_V": volume,
            "rs_DV": rdrag / volume,
        }


def _distances(plan: Plan, background: CambBackground) -> dict[str, Any]:
    names = ["age", "rdrag", *["chistar"] * plan.chistar, *AT_LAST_SCATTERING * plan.thermal]
    found = background.parameters(names)
    if plan.thermal:
        distance = background.transverse(background.comoving_distance(np.array([found["zstar"]])))
        found["cmbshift"] = 100 * np.sqrt(background.cosmology["ommh2"]) / LIGHT * distance[0]
    found |= {"nz": len(plan.background_z), "rs_zdrag": found["rdrag"]}
    return found | _expansion(background, plan.background_z)


def _growth(plan: Plan, universe: Universe) -> dict[str, Array]:
    z, (model, inputs, background) = plan.z, universe
    sigma8, fsigma8 = model.sigma8(z, **inputs), model.fsigma8(z, **inputs)
    found = {"z": z, "a": 1 / (1 + z), "sigma_8": sigma8, "fsigma_8": fsigma8}
    # The module camb takes d_z at its first k, past the horizon, where dark energy clusters.
    found |= {"f_z": fsigma8 / sigma8, "d_z": sigma8 / model.sigma8(0.0, **inputs)}
    if "rdrag" in background.cosmology or plan.needs.rdrag:
        expansion = _expansion(background, z)
        found |= {name: expansion[name] for name in ("rs_DV", "F_AP")}
        found |= {"H": LIGHT * expansion["H"], "DA": expansion["D_A"]}
    return found


def _transfer_function(universe: Universe, kind: grids.Kind, z: float) -> dict[str, Array]:
    """CAMB's: a field over k^2, for a primordial curvature of 1."""
    c = universe.background.cosmology
    k, power = grids.table(universe.model, kind, np.array(z), universe.inputs)
    ln_k = np.log(k / ASSUMED["pivot_scalar"][0])
    primordial = c["As"] * np.exp((c["ns"] - 1 + c["nrun"] * ln_k / 2) * ln_k)
    sign = -1 if "Weyl" in kind.fields else 1
    return {"k_h": k / c["h"], "t_k": sign * np.sqrt(power / (2 * np.pi**2 * k * primordial))}
