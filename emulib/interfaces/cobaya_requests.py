"""What the likelihoods of a Cobaya model ask for, checked and merged."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from emulib.cosmology import MatterPower, SigmaR
from emulib.cosmology.power.layout import WEYL
from emulib.data.arguments import flag, in_units
from emulib.errors import SettingError, UnsupportedError
from emulib.interfaces import grids, thermal
from emulib.interfaces.coverage import Needs
from emulib.interfaces.grids import Kind
from emulib.numerics.arrays import Array

PRODUCTS = {
    "Pk_grid": ("z", "k_max"),
    "Pk_interpolator": ("z", "k_max"),
    "sigma_R": ("z", "R"),
    "sigma8_z": ("z",),
    "fsigma8": ("z",),
}
"""Those that need perturbations, and what a requirement for each must state."""
AMPLITUDES = ("sigma8", "S8", "As", "logA")

BACKGROUND = (
    *("Hubble", "comoving_radial_distance", "angular_diameter_distance"),
    *("angular_diameter_distance_2", "Omega_b", "Omega_cdm", "Omega_nu_massive"),
)
RENAMES = {
    "omegabh2": "ombh2",
    "omegach2": "omch2",
    "omegal": "omega_de",
    "omegak": "omk",
    "yhe": "YHe",
    "yheused": "YHe",
    "YpBBN": "Y_p",
}
"""From Planck's names to CAMB's."""
BACKGROUND_PARAMETERS = (
    *("H0", "h", "ombh2", "omch2", "omnuh2", "omk", "N_eff", "age"),
    *("omegam", "omegab", "omegac", "omeganu", "omega_de", *thermal.NAMES, *RENAMES),
)

_FIELDS: dict[tuple[str, ...], str] = {grids.MATTER: "linear", grids.COLD: "cold"}


@attrs.define
class Requests:
    """The requirements so far. `z` has the redshifts of each spectrum, and of each distance."""

    model: MatterPower
    extrapolate: bool
    z: dict[Kind | str, Array] = attrs.field(factory=dict)
    k_max: dict[Kind, float] = attrs.field(factory=dict)
    sigma_R: dict[Kind, SigmaR] = attrs.field(factory=dict)
    parameters: set[str] = attrs.field(factory=set)
    needs: Needs = attrs.field(default=Needs(spectra=False, zmax=grids.LATE_TIMES))

    def add(self, product: str, options: Mapping[str, Any]) -> None:
        """Check a requirement, and merge it with the earlier ones."""
        if product in PRODUCTS:
            self._add_perturbations(product, options)
        elif product == "angular_diameter_distance_2":
            _redshifts(options, "z_pairs")
        elif product in BACKGROUND:
            self._add_redshifts(product, _redshifts(options, "z"))
        else:
            self._add_parameter(RENAMES.get(product, product))

    def kind(self, nonlinear: Any, pair: Sequence[str]) -> Kind:
        """The spectrum that Cobaya's arguments name."""
        return grids.kind_of(self.model, flag("nonlinear", nonlinear), pair)

    def _add_redshifts(self, key: Kind | str, z: Array) -> None:
        self.z[key] = np.union1d(self.z.get(key, []), z)

    def _add_parameter(self, name: str) -> None:
        self.parameters.add(name)
        if name in AMPLITUDES:
            self.needs = self.needs._replace(spectra=True)
        if name == "rdrag":
            self.needs = self.needs._replace(rdrag=True)
        if name in thermal.NAMES and not (name == "rdrag" and self.model.has(name)):
            thermal.check_camb(f"With {self.model.label}, the parameter {name}", "remove it")

    def _add_perturbations(self, product: str, options: Mapping[str, Any]) -> None:
        missing = [key for key in PRODUCTS[product] if key not in options]
        if missing:
            raise SettingError(f"the requirement needs {' and '.join(missing)}")
        for key in ("hubble_units", "k_hunit"):
            if flag(key, options.get(key, False)):
                raise SettingError(f"Cobaya's products have no h in their units; remove {key}")

        z = in_units("z", options["z"], "1").ravel()
        self.needs = self.needs._replace(spectra=True, zmax=z.max(initial=self.needs.zmax))
        if product in ("sigma8_z", "fsigma8"):
            self.model.output(product).axes[0].check(z, self.model.trained_range)
            return
        pairs = np.reshape(list(options.get("vars_pairs") or grids.MATTER), (-1, 2)).tolist()
        linearities = [False] if product == "sigma_R" else np.ravel(options.get("nonlinear", True))
        for kind in [self.kind(nonlinear, pair) for nonlinear in linearities for pair in pairs]:
            grids.axes(self.model, kind)[0].check(z, self.model.trained_range)
            if product == "sigma_R":
                self._add_sigma_R(kind, in_units("R", options["R"], "Mpc"), z)
                continue
            self._add_redshifts(kind, z)
            k_max = float(in_units("k_max", options["k_max"], "1/Mpc"))
            self.k_max[kind] = max(self.k_max.get(kind, 0.0), k_max)
            if WEYL in kind.outputs:
                self.needs = self.needs._replace(weyl=True)

    def _add_sigma_R(self, kind: Kind, radii: Array, z: Array) -> None:
        if kind.fields not in _FIELDS:
            raise UnsupportedError(
                f"sigma_R is for delta_tot or delta_nonu, and not {' with '.join(kind.fields)}"
            )
        if kind in self.sigma_R:
            earlier = self.sigma_R[kind]
            radii, z = np.append(earlier.R, radii), np.append(earlier.z, z)
        self.sigma_R[kind] = SigmaR(
            self.model,
            np.unique(radii),
            np.unique(z),
            field=_FIELDS[kind.fields],
            extrapolate=self.extrapolate,
        )


def _redshifts(options: Mapping[str, Any], key: str) -> Array:
    if key not in options:
        raise SettingError(f"the requirement needs {key}")
    return checked_redshifts(options[key]).ravel()


def checked_redshifts(z: Any) -> Array:
    """Redshifts for the background, as an array with at least one dimension."""
    z = np.atleast_1d(in_units("z", z, "1"))
    wrong = z[~((z >= 0) & (z < np.inf))]
    if wrong.size:
        raise SettingError(f"z={wrong[0]:g} must be finite, and not negative")
    return z
