"""Spectra from CLASS (Blas, Lesgourgues and Tram 2011), through classy."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

import attrs
import numpy as np

from emulib import SimulationError
from emulib.arrays import Array
from emulib.cosmology.parameters import STANDARD
from emulib.cosmology.power.simulator import RECIPES, SpectrumSimulator
from emulib.data.arguments import flag
from emulib.parts.lookup import optional_import

_MODELS = {
    "hmcode": {"non_linear": "hmcode", "hmcode_version": "2020"},
    "halofit": {"non_linear": "halofit"},
    "none": {},
}
# Three neutrinos at this share of the photons' temperature make up the standard nnu, as in CAMB.
_NEUTRINO_TEMPERATURE = (4 / 11) ** (1 / 3) * (STANDARD["nnu"] / 3) ** (1 / 4)
_FULL_NEUTRINO_HIERARCHY = {"ncdm_fluid_approximation": 3, "l_max_ncdm": 30}


@attrs.frozen
class CLASS(SpectrumSimulator):
    """Linear and non-linear spectra, sigma8(z), and As or sigma8.

    Parameters
    ----------
    space, k, z
        As for `CAMB`, but flat, with three equal neutrinos.
    nonlinear : {"hmcode", "halofit", "none"}
        The model of `power`.
    kmax : float
        Where the linear calculation ends, in 1/Mpc, whatever k is asked for.
    fluid_neutrinos : bool
        CLASS's own default for massive neutrinos. It is about 5 times as fast, and its linear
        spectrum is 0.3% from CAMB's at mnu = 0.06, and 0.9% or more at 0.6.
    """

    name = "class"
    nonlinear: str = "hmcode"
    kmax: float = attrs.field(default=100.0, converter=float)
    fluid_neutrinos: bool = False

    def __attrs_post_init__(self) -> None:
        self.check_among("nonlinear", _MODELS)
        flag("fluid_neutrinos", self.fluid_neutrinos)
        super().__attrs_post_init__()
        self.check_kmax(self.kmax)

    def spectra(self) -> Sequence[str]:
        linear = ["power_linear", "power_linear_cold", "sigma8_z"]
        return linear if self.nonlinear == "none" else ["power", *linear]

    def provenance(self) -> dict[str, str]:
        optional_import("classy", "class")
        recipe = RECIPES[self.nonlinear]
        fluid = ", neutrinos as a fluid" if self.fluid_neutrinos else ""
        return self.origin(
            f"CLASS {version('classy')}, {recipe.title}; flat, PPF dark energy, "
            f"three degenerate neutrinos, pivot 0.05/Mpc, linear kmax {self.kmax:g}/Mpc{fluid}",
            ["Blas, Lesgourgues and Tram 2011, JCAP 07, 034", recipe.citation],
            halofit_version=recipe.version,
        )

    def solve(self, cosmology: Mapping[str, float]) -> Mapping[str, Any]:
        classy = optional_import("classy", "class")
        code = classy.Class()
        try:
            code.set(self._settings(cosmology))
            code.compute()
            return self._spectra(code, cosmology)
        except classy.CosmoError as error:
            raise SimulationError(f"CLASS failed: {' '.join(str(error).split())[-400:]}") from error
        finally:
            code.struct_cleanup()

    def _settings(self, c: Mapping[str, float]) -> dict[str, Any]:
        settings: dict[str, Any] = {
            "output": "mPk",
            "P_k_max_1/Mpc": self.kmax,
            "z_max_pk": self.z.max() + 1,  # its spline in time needs nodes on both sides
            "h": c["h"],
            "omega_b": c["ombh2"],
            "omega_cdm": c["omch2"],
            "n_s": c["ns"],
            "alpha_s": c["nrun"],
            "N_ur": c["nnu"],
        }
        settings |= {"sigma8": c["sigma8"]} if "sigma8" in c else {"A_s": c["As"]}
        if c["mnu"] > 0:
            settings |= {
                "N_ur": max(0.0, c["nnu"] - STANDARD["nnu"]),
                "N_ncdm": 1,
                "deg_ncdm": 3,
                "m_ncdm": c["mnu"] / 3,
                "T_ncdm": _NEUTRINO_TEMPERATURE,
            }
            if not self.fluid_neutrinos:
                settings |= _FULL_NEUTRINO_HIERARCHY
        if (c["w0"], c["wa"]) != (-1, 0):
            settings |= {"Omega_Lambda": 0, "w0_fld": c["w0"], "wa_fld": c["wa"], "use_ppf": "yes"}
        return settings | _MODELS[self.nonlinear]

    def _spectra(self, code: Any, c: Mapping[str, float]) -> dict[str, Any]:
        def spectrum(nonlinear: bool = False, cold: bool = False, k: Array = self.k) -> Array:
            options = {"nonlinear": nonlinear, "cdmbar": cold}
            return np.array([code.get_pk_all(k, z, **options) for z in self.z.tolist()])

        found = {
            "As": code.get_current_derived_parameters(["A_s"])["A_s"],
            "sigma8": code.sigma8(),
            "sigma8_z": [code.sigma(8 / c["h"], z) for z in self.z],
            "power_linear": spectrum(),
            "power_linear_cold": spectrum(cold=True),
        }
        if self.nonlinear != "none":
            # Where the non-linear scale lies past kmax, CLASS answers with the linear spectrum.
            end = np.array([self.kmax])
            linear = np.isclose(
                spectrum(nonlinear=True, k=end), spectrum(k=end), rtol=1e-6, atol=0
            ).ravel()
            if linear.any():
                raise SimulationError(
                    f"CLASS finds no non-linear scale at z={self.z[linear].min():g} below "
                    f"kmax={self.kmax:g}/Mpc; raise kmax"
                )
            found["power"] = spectrum(nonlinear=True)
        return found
