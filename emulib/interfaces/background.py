"""The expansion and thermal history of one cosmology. They are not emulated, and have no domain.

Formulae give the expansion wherever they have its physics. CAMB computes the rest.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np
from scipy.integrate import trapezoid
from scipy.optimize import brentq

from emulib.arrays import Array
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
from emulib.errors import BackendError, DomainError, SettingError
from emulib.jit.caches import cached_property
from emulib.parts.lookup import optional_import

LIGHT = 100 * theory.HUBBLE_DISTANCE
"""In km/s."""
AT_LAST_SCATTERING = (
    *("zstar", "rstar", "thetastar", "DAstar", "zdrag", "rdrag"),
    *("kd", "thetad", "zeq", "keq", "thetaeq", "thetarseq"),
)
FROM_CAMB = (*AT_LAST_SCATTERING, "zrei", "YHe", "Y_p", "DH", "TCMB")
"""The derived parameters that only CAMB can give."""

_H0_RANGE = (10.0, 100.0)
"""Where CAMB looks for the H0 that gives an angle, unless it is told otherwise."""
_THETA_STARTS_AT = 1e-8
"""The scale factor from which CosmoMC integrates the sound horizon."""
_GIGAYEARS_PER_MPC = 3.085677581e22 / 299792458 / 3.1556926e16
_ASSUMED: dict[str, Any] = STANDARD | {name: DEFAULTS[name] for name in ("omk", "mass_split")}
_GAUSS = np.polynomial.legendre.leggauss(32)
_NODES, _WEIGHTS = (_GAUSS[0] + 1) / 2, _GAUSS[1] / 2
_LEAST = {"H0": 1, "h": 0.01, "ombh2": 5e-4, "ommh2": 5e-4, "Omega_m": 1e-6, "mnu": 0, "nnu": 0}
"""CAMB fails below these, but for a negative mass, which it silently takes for 0."""
_PAST = np.geomspace(1, 1e7, 200)
"""The values of 1 + z at which to look for a bounce, and over which to integrate the horizon."""


class Rejected(DomainError):
    """A point that is to get zero likelihood."""


def has_camb() -> bool:
    """Whether CAMB is installed. It is not imported, which is slow."""
    return find_spec("camb") is not None


def check_camb(wanted: str, way_out: str) -> None:
    """Refuse what only CAMB can give, if it is not installed."""
    if not has_camb():
        raise BackendError(
            f"{wanted} needs CAMB, which is not installed; `pip install camb`, or {way_out}"
        )


@contextmanager
def camb_may_fail() -> Iterator[ModuleType]:
    """Import CAMB, and turn its refusal of a cosmology into a rejected point."""
    camb = optional_import("camb", "camb")
    try:
        yield camb
    except (camb.baseconfig.CAMBError, camb.baseconfig.CAMBValueError) as error:
        raise Rejected(f"CAMB failed: {error}") from error
    except camb.baseconfig.CAMBUnknownArgumentError as error:
        raise SettingError(f"CAMB refuses a setting: {error}") from error


def spelled_out(model: MatterPower, cosmology: Mapping[str, Any]) -> dict[str, Any]:
    """A cosmology for `model`, with what that holds fixed, in the spellings that algebra gives."""
    values = unmentioned(_ASSUMED | model.space.fixed, cosmology) | dict(cosmology)
    return convert(**{name: value for name, value in values.items() if name in NAMES})


def possible(model: MatterPower, cosmology: Mapping[str, Any]) -> dict[str, Any]:
    """The cosmology, spelled out. One for which CAMB has no background is `Rejected`."""
    _check_values(cosmology)
    c = spelled_out(model, cosmology)
    _check_values(c)
    if c["w0"] + c["wa"] > 0:
        raise Rejected(f"w0 + wa={c['w0'] + c['wa']:.6g} is positive", "w0 + wa")
    # Only positive curvature, or a negative dark energy, can halt the expansion.
    may_bounce = c["omk"] < 0 or c.get("Omega_m", 0) + c["omk"] > 0.99
    if may_bounce and c.keys() >= set(theory.NEEDED):
        with np.errstate(invalid="ignore"):
            horizon = trapezoid(_PAST / Background(c, {}).hubble(_PAST - 1), np.log(_PAST))
        # CAMB also refuses a closed universe whose horizon lies past the antipode.
        if not horizon * math.sqrt(max(-c["omk"], 0)) * c["h"] / theory.HUBBLE_DISTANCE <= 3.14:
            raise Rejected(
                f"with Omega_m={c['Omega_m']:.6g} and omk={c['omk']:.6g} there is no big bang, or "
                "light has gone half way round the universe since",
                "no big bang",
            )
    return c


def _check_values(values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        if not isinstance(value, str) and not _LEAST.get(name, -1e300) <= value < math.inf:
            raise Rejected(f"{name}={value:.6g} is impossible", name)


class CambBackground:
    """The background from CAMB, which runs only when it is first needed.

    `cosmology` is spelled out, and `settings` has CAMB's other keywords. Redshifts are flat arrays.
    """

    def __init__(self, cosmology: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
        self.cosmology, self._settings = _ASSUMED | dict(cosmology), settings

    @cached_property
    def camb_parameters(self) -> Any:
        """CAMB's `CAMBparams`. An angle among the settings may take the place of H0."""
        c = self.cosmology
        given: dict[str, Any] = {
            n: c[n] for n in ("H0", "ombh2", "omch2", "mnu", "nnu", "omk", "wa") if n in c
        }
        given |= {"w": c["w0"], "dark_energy_model": "ppf", "WantCls": False, **self._settings}
        with camb_may_fail() as camb:
            return camb.set_params(**given)

    @cached_property
    def camb_results(self) -> Any:
        """CAMB's `CAMBdata`, with the thermal history and no perturbations."""
        with camb_may_fail() as camb:
            return camb.get_background(self.camb_parameters)

    def hubble(self, z: Array) -> Array:
        """H(z) / c in 1/Mpc."""
        return self.camb_results.h_of_z(z)

    def comoving_distance(self, z: Array) -> Array:
        """Along the line of sight, in Mpc."""
        return self.camb_results.comoving_radial_distance(z)

    def fraction(self, species: str, z: Array) -> Array:
        """The share of the critical density in "baryon", "cdm" or massive neutrinos, "nu"."""
        return self.camb_results.get_Omega(species, z)

    def transverse(self, distance: Array) -> Array:
        """The comoving size in Mpc of one radian, across a comoving distance."""
        curvature = theory.one_row({name: self.cosmology[name] for name in ("omk", "h")})
        return theory.transverse(curvature, distance[None])[0] if curvature["omk"] else distance

    def angular_diameter_distance(self, z: Array) -> Array:
        """In Mpc."""
        return self.transverse(self.comoving_distance(z)) / (1 + z)

    def parameters(self, names: Collection[str]) -> dict[str, Any]:
        """Derived parameters, by CAMB's names. `chistar` is the distance to last scattering."""
        c = self.cosmology
        return {name: c[name] if name in c else self._derived(name) for name in names}

    def _derived(self, name: str) -> Any:
        if name in ("zrei", "Y_p", "DH"):
            with camb_may_fail():
                return getattr(self.camb_parameters, f"get_{name}")()
        if hasattr(self.camb_parameters, name):
            return getattr(self.camb_parameters, name)
        results = self.camb_results
        chistar = results.conformal_time(0) - results.tau_maxvis
        return dict(results.get_derived_params(), chistar=chistar, omega_de=results.omega_de)[name]


class Background(CambBackground):
    """The expansion from formulae, which need no CAMB. The thermal history is still CAMB's."""

    @cached_property
    def _row(self) -> dict[str, Any]:
        return theory.one_row({name: self.cosmology[name] for name in (*theory.NEEDED, *_ASSUMED)})

    @cached_property
    def _today(self) -> dict[str, Any]:
        """Densities and numbers of neutrinos, by CAMB's names; and radiation's Omega h^2."""
        c = self.cosmology
        h2, omnuh2 = c["h"] ** 2, float(neutrino_density(c["mnu"], c["nnu"], c["mass_split"]))
        massive = 0 if not c["mnu"] else 3 if has_three_masses(c["mnu"], c["mass_split"]) else 1
        massless = max(c["nnu"] - massive * STANDARD["nnu"] / 3, 0.0)
        radiation = theory.PHOTONS + theory.PER_NEUTRINO * massless
        return {
            "omnuh2": omnuh2,
            "omegam": c["ommh2"] / h2,
            "omegab": c["ombh2"] / h2,
            "omegac": c["omch2"] / h2,
            "omeganu": omnuh2 / h2,
            "omega_de": 1 - c["omk"] - (c["ommh2"] + radiation) / h2,
            "N_eff": c["nnu"],
            "num_nu_massive": massive,
            "num_nu_massless": massless,
            "radiation": radiation,
        }

    def hubble(self, z: Array) -> Array:
        return theory.hubble_rate(self._row, z)[0]

    def comoving_distance(self, z: Array) -> Array:
        return theory.comoving_distance(self._row, z)[0]

    def fraction(self, species: str, z: Array) -> Array:
        c, x = self.cosmology, 1 + z
        matter = theory.matter_and_radiation(self._row, x)[0] - self._today["radiation"] * x
        neutrinos = (matter - c["ombh2"] - c["omch2"]) * (c["mnu"] > 0)
        density = {"baryon": c["ombh2"], "cdm": c["omch2"], "nu": neutrinos}[species]
        return density * x**3 / (self.hubble(z) * theory.HUBBLE_DISTANCE) ** 2

    def _derived(self, name: str) -> Any:
        if name == "age":  # in gigayears; the integrand is smooth in the root of the scale factor
            return _GIGAYEARS_PER_MPC * _WEIGHTS @ (2 / _NODES / self.hubble(_NODES**-2 - 1))
        if name == "chistar" and not has_camb():  # within 0.03% of CAMB's
            return self.comoving_distance(self._last_scattering())[0]
        return self._today[name] if name in self._today else super()._derived(name)

    def _last_scattering(self) -> Array:
        """Its redshift, by the fit of Hu and Sugiyama 1996, ApJ 471, 542."""
        baryons, matter = self.cosmology["ombh2"], self.cosmology["ommh2"]
        factor = 0.0783 * baryons**-0.238 / (1 + 39.5 * baryons**0.763)
        exponent = 0.56 / (1 + 21.1 * baryons**1.81)
        return np.array([1048 * (1 + 0.00124 * baryons**-0.738) * (1 + factor * matter**exponent)])

    def cosmomc_theta(self) -> float:
        """CosmoMC's approximation to the angle of the sound horizon at last scattering."""
        z = self._last_scattering()
        span = 1 / (1 + z[0]) - _THETA_STARTS_AT
        a = _THETA_STARTS_AT + span * _NODES
        sound_speed = 1 / np.sqrt(3 * (1 + 3e4 * self.cosmology["ombh2"] * a))
        horizon = _WEIGHTS @ (sound_speed / (a**2 * self.hubble(1 / a - 1))) * span
        return float(horizon / self.transverse(self.comoving_distance(z))[0])


def hubble_constant(cosmology: Mapping[str, Any], settings: Mapping[str, Any]) -> float:
    """The H0 that gives the `cosmomc_theta` of `settings`. Without one, the point is `Rejected`."""
    theta, limits = settings["cosmomc_theta"], settings.get("theta_H0_range", _H0_RANGE)

    def excess(log_h: float) -> float:
        return math.log(Background({**cosmology, "h": math.exp(log_h)}, {}).cosmomc_theta() / theta)

    try:
        with np.errstate(invalid="ignore"):
            return 100 * math.exp(brentq(excess, *np.log(np.divide(limits, 100)), xtol=1e-9))
    except ValueError:
        raise Rejected(
            f"no H0 from {limits[0]:g} to {limits[1]:g} gives cosmomc_theta={theta:.6g}",
            "cosmomc_theta",
        ) from None
