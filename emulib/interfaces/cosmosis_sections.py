"""Writes CosmoSIS's sections, with the names and units of the standard library's module `camb`."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
from cosmosis import DataBlock

from emulib.cosmology import MatterPower, SigmaR
from emulib.cosmology.theory.linear_theory import has_linear_theory
from emulib.errors import SettingError
from emulib.interfaces import grids, thermal
from emulib.interfaces.background import LIGHT, Background
from emulib.interfaces.cosmosis_options import DISTANCES, GROWTH, Plan
from emulib.interfaces.cosmosis_settings import COSMOLOGY
from emulib.interfaces.coverage import Universe
from emulib.interfaces.physics import ASSUMED
from emulib.numerics.arrays import Array

_DENSITIES = {
    "h0": "h",
    "hubble": "H0",
    "omnuh2": "omnuh2",
    "n_eff": "N_eff",
    "omega_b": "omegab",
    "omega_c": "omegac",
    "omega_nu": "omeganu",
    "omega_m": "omegam",
}
"""From CosmoSIS's names to CAMB's."""
_DEFAULTS = {"w": -1.0, "wa": 0.0, "cs2_de": 1.0}


def sigma_12(model: MatterPower) -> SigmaR | None:
    """Today's sigma in spheres of 12 Mpc, if the model has the linear spectrum for it."""
    if not model.has("power_linear") or not has_linear_theory(model.space):
        return None
    has_today = model.output("power_linear").axes[0].values[0] == 0
    return SigmaR(model, np.array(12.0), np.array(0.0), extrapolate=True) if has_today else None


def write(block: DataBlock, plan: Plan, universe: Universe, sigma: SigmaR | None) -> None:
    """Write all that the plan has, and the amplitudes, among which `sigma` gives `sigma_12`."""
    model, cosmology, derived = universe
    if plan.distances is not None:
        background = Background(derived)
        _write_new(block, DISTANCES, _distances(plan, background))
        _write(block, COSMOLOGY, _densities(background))
        for name, usual in _DEFAULTS.items():
            if not block.has_value(COSMOLOGY, name):
                block[COSMOLOGY, name] = usual
    if not plan.needs.spectra:
        return

    how = {"h_units": True, "extrapolate": plan.extrapolate}
    for section, kind in plan.spectra.items():
        power = grids.spectrum(model, kind, plan.k, plan.z, cosmology, **how)
        put = block.replace_grid if block.has_value(section, "p_k") else block.put_grid
        put(section, "z", plan.z, "k_h", plan.k, "p_k", power)
    for section, kind in plan.transfers.items():
        _write(block, section, _transfer_function(universe, kind, plan.z[0]))
    if plan.growth:
        _write_new(block, GROWTH, _growth(plan.z, universe))

    names = {"sigma_8": "sigma8", "S_8": "S8", "A_s": "As"}
    amplitudes = {theirs: derived[ours] for theirs, ours in names.items() if ours in derived}
    if sigma is not None:
        sigma = sigma if sigma.model is model else attrs.evolve(sigma, model=model)
        amplitudes["sigma_12"] = float(sigma(**cosmology))
    _write(block, COSMOLOGY, amplitudes)


def _write(block: DataBlock, section: str, values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        # A value keeps its type, and a values file makes "3" a whole number and "3.0" not.
        was_float = isinstance(value, int) and isinstance(_held(block, section, name), float)
        block[section, name] = float(value) if was_float else value


def _held(block: DataBlock, section: str, name: str) -> Any:
    return block[section, name] if block.has_value(section, name) else None


def _write_new(block: DataBlock, section: str, values: Mapping[str, Any]) -> None:
    """Write a section whose arrays must not be mixed with those of another grid."""
    if block.has_value(section, "z"):
        raise SettingError(
            f"an earlier module wrote {section}; remove that module, or leave {section} out of "
            "the option `sections`"
        )
    _write(block, section, values)


def _densities(background: Background) -> dict[str, Any]:
    found, c = background.parameters(), background.cosmology
    massive, massless = background.massive_species(), background.massless_number()
    return {theirs: float(found[name]) for theirs, name in _DENSITIES.items()} | {
        "ommh2": float(c["ommh2"]),
        "omega_lambda": float(1 - found["omegam"] - c["omk"]),
        **dict.fromkeys(("num_nu_massive", "massive_nu"), massive),
        **dict.fromkeys(("num_nu_massless", "massless_nu"), massless),
    }


def _expansion(background: Background, z: Array) -> dict[str, Array]:
    """In Mpc, and H in 1/Mpc."""
    radial, hubble = background.comoving_distance(z), background.hubble(z)
    transverse = background.transverse(radial)
    luminosity, volume = transverse * (1 + z), np.cbrt(z * transverse**2 / hubble)
    found = {"z": z, "a": 1 / (1 + z), "H": hubble, "F_AP": transverse * hubble}
    found |= {"D_C": radial, "D_M": transverse, "D_A": transverse / (1 + z)}
    with np.errstate(divide="ignore"):
        found |= {"D_L": luminosity, "MU": 5 * np.log10(luminosity) + 25, "D_V": volume}
        return found | {"rs_DV": background.cosmology["rdrag"] / volume}


def _distances(plan: Plan, background: Background) -> dict[str, Any]:
    assert plan.distances is not None
    c = background.cosmology
    found: dict[str, Any] = {"nz": len(plan.distances), "age": background.age()}
    if plan.thermal:
        history = thermal.ThermalHistory(c)
        found |= {name: history[name] for name in (*thermal.AT_LAST_SCATTERING, "chistar")}
        last_scattering = background.comoving_distance(np.array([found["zstar"]]))
        rate = 100 * np.sqrt(c["ommh2"]) / LIGHT
        found["cmbshift"] = float(rate * background.transverse(last_scattering)[0])
    found |= dict.fromkeys(("rdrag", "rs_zdrag"), c["rdrag"])
    return found | _expansion(background, plan.distances)


def _growth(z: Array, universe: Universe) -> dict[str, Array]:
    model, cosmology, derived = universe
    sigma8 = model.sigma8(z, **cosmology)
    found = {"z": z, "a": 1 / (1 + z), "sigma_8": sigma8, "fsigma_8": model.fsigma8(z, **cosmology)}
    found["f_z"] = found["fsigma_8"] / sigma8
    # The module camb takes this at its first k, past the horizon, where dark energy clusters.
    found["d_z"] = sigma8 / model.sigma8(0.0, **cosmology)
    if "rdrag" in derived:
        expansion = _expansion(Background(derived), z)
        found |= {name: expansion[name] for name in ("rs_DV", "F_AP")}
        found |= {"H": LIGHT * expansion["H"], "DA": expansion["D_A"]}
    return found


def _transfer_function(universe: Universe, kind: grids.Kind, z: float) -> dict[str, Array]:
    """CAMB's: a field over k^2, for a primordial curvature of 1."""
    model, cosmology, c = universe
    k, power = grids.table(model, kind, np.array(z), cosmology)
    ln_k = np.log(k / ASSUMED["pivot_scalar"][0])
    primordial = c["As"] * np.exp((c["ns"] - 1 + c.get("nrun", 0.0) * ln_k / 2) * ln_k)
    sign = -1 if "Weyl" in kind.fields else 1
    return {"k_h": k / c["h"], "t_k": sign * np.sqrt(power / (2 * np.pi**2 * k * primordial))}
