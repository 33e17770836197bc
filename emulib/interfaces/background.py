"""The background of one cosmology, in the forms that frameworks ask for. It has no domain."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.optimize import brentq

from emulib.cosmology import MatterPower, convert
from emulib.cosmology.parameters import (
    DEFAULTS,
    NAMES,
    STANDARD,
    has_three_masses,
    neutrino_density,
    unmentioned,
)
from emulib.cosmology.theory import background as theory
from emulib.errors import ParameterError
from emulib.interfaces.physics import Rejected
from emulib.numerics.arrays import Array

LIGHT = 100 * theory.HUBBLE_DISTANCE
"""In km/s."""
H0_RANGE = (10.0, 100.0)
"""Where CAMB looks for the H0 that gives an angle, unless it is told otherwise."""
_THETA_STARTS_AT = 1e-8
"""The scale factor from which CosmoMC integrates the sound horizon."""
_GIGAYEARS_PER_MPC = 3.085677581e22 / 299792458 / 3.1556926e16
_ASSUMED: dict[str, Any] = STANDARD | {name: DEFAULTS[name] for name in ("omk", "mass_split")}
_GAUSS = np.polynomial.legendre.leggauss(32)
_NODES, _WEIGHTS = (_GAUSS[0] + 1) / 2, _GAUSS[1] / 2


def spelled_out(model: MatterPower, cosmology: Mapping[str, Any]) -> dict[str, Any]:
    """A cosmology for `model`, with what that holds fixed, in the spellings that algebra gives."""
    values = unmentioned(_ASSUMED | model.space.fixed, cosmology) | dict(cosmology)
    return convert(**{name: value for name, value in values.items() if name in NAMES})


class Background:
    """The expansion of a cosmology that is spelled out. Redshifts are flat arrays."""

    def __init__(self, cosmology: Mapping[str, Any]) -> None:
        self.cosmology = c = _ASSUMED | dict(cosmology)
        self._row = theory.one_row({name: c[name] for name in (*theory.NEEDED, *_ASSUMED)})

    def hubble(self, z: Array) -> Array:
        """H(z) / c in 1/Mpc."""
        return theory.hubble_rate(self._row, z)[0]

    def comoving_distance(self, z: Array) -> Array:
        """Along the line of sight, in Mpc."""
        return theory.comoving_distance(self._row, z)[0]

    def transverse(self, distance: Array) -> Array:
        """The comoving size in Mpc of one radian, across a comoving distance."""
        return theory.transverse(self._row, distance[None])[0] if self._row["omk"] else distance

    def angular_diameter_distance(self, z: Array) -> Array:
        """In Mpc."""
        return self.transverse(self.comoving_distance(z)) / (1 + z)

    def age(self) -> float:
        """In gigayears. The integrand is smooth in the root of the scale factor."""
        return float(_GIGAYEARS_PER_MPC * _WEIGHTS @ (2 / _NODES / self.hubble(_NODES**-2 - 1)))

    def cosmomc_theta(self) -> float:
        """CosmoMC's angle of the sound horizon, at the z* of Hu and Sugiyama 1996, ApJ 471, 542."""
        baryons, matter = self.cosmology["ombh2"], self.cosmology["ommh2"]
        factor = 0.0783 * baryons**-0.238 / (1 + 39.5 * baryons**0.763)
        exponent = 0.56 / (1 + 21.1 * baryons**1.81)
        z = 1048 * (1 + 0.00124 * baryons**-0.738) * (1 + factor * matter**exponent)
        span = 1 / (1 + z) - _THETA_STARTS_AT
        a = _THETA_STARTS_AT + span * _NODES
        sound_speed = 1 / np.sqrt(3 * (1 + 3e4 * baryons * a))
        horizon = _WEIGHTS @ (sound_speed / (a**2 * self.hubble(1 / a - 1))) * span
        return float(horizon / self.transverse(self.comoving_distance(np.array([z])))[0])

    def massive_species(self) -> int:
        """How many neutrinos have a mass."""
        c = self.cosmology
        return 0 if c["mnu"] == 0 else 3 if has_three_masses(c["mnu"], c["mass_split"]) else 1

    def massless_number(self) -> float:
        """The part of `nnu` that has no mass."""
        return max(self.cosmology["nnu"] - self.massive_species() * STANDARD["nnu"] / 3, 0.0)

    def fractions(self, z: Array) -> dict[str, Array]:
        """The densities of baryons, cold dark matter and massive neutrinos, over the critical."""
        c, x = self.cosmology, 1 + z
        radiation = (theory.PHOTONS + theory.PER_NEUTRINO * self.massless_number()) * x
        neutrinos = theory.matter_and_radiation(self._row, x)[0] - radiation
        neutrinos = (neutrinos - c["ombh2"] - c["omch2"]) * (c["mnu"] > 0)
        scale = x**3 / (self.hubble(z) * theory.HUBBLE_DISTANCE) ** 2
        densities = {"Omega_b": c["ombh2"], "Omega_cdm": c["omch2"], "Omega_nu_massive": neutrinos}
        return {name: density * scale for name, density in densities.items()}

    def parameters(self) -> dict[str, float]:
        """Today's densities and the like, by CAMB's names."""
        c = self.cosmology
        h2, omnuh2 = c["h"] ** 2, float(neutrino_density(c["mnu"], c["nnu"], c["mass_split"]))
        radiation = theory.PHOTONS + theory.PER_NEUTRINO * self.massless_number()
        return {name: c[name] for name in ("H0", "h", "ombh2", "omch2", "omk")} | {
            "omnuh2": omnuh2,
            "omegam": c["ommh2"] / h2,
            "omegab": c["ombh2"] / h2,
            "omegac": c["omch2"] / h2,
            "omeganu": omnuh2 / h2,
            "omega_de": 1 - c["omk"] - (c["ommh2"] + radiation) / h2,
            "N_eff": c["nnu"],
        }


def hubble_constant(
    theta: float, model: MatterPower, cosmology: Mapping[str, Any], limits: Sequence[float]
) -> float:
    """The H0 within `limits` at which a cosmology for `model` has this `cosmomc_theta`.

    Raises
    ------
    Rejected
        If there is none, as CAMB rejects such a point.
    """
    spelled = spelled_out(model, cosmology)
    if not {"ombh2", "ommh2"} <= spelled.keys():
        raise ParameterError("cosmomc_theta gives H0 only beside ombh2 and omch2")

    def excess(log_h: float) -> float:
        return math.log(Background(spelled | {"h": math.exp(log_h)}).cosmomc_theta() / theta)

    try:
        with np.errstate(invalid="ignore"):
            return 100 * math.exp(brentq(excess, *np.log(np.divide(limits, 100)), xtol=1e-9))
    except (ValueError, TypeError, ZeroDivisionError):  # no root, or densities that aren't positive
        raise Rejected(
            f"no H0 from {limits[0]:g} to {limits[1]:g} gives cosmomc_theta={theta:.6g}",
            "cosmomc_theta",
        ) from None
