"""What the likelihoods of a Cobaya model ask for, checked and merged."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from emulib.arrays import Array
from emulib.cosmology import MatterPower, SigmaR
from emulib.data.arguments import flag, in_units
from emulib.errors import SettingError, UnsupportedError
from emulib.interfaces import background, grids
from emulib.interfaces.grids import Kind, Needs

PRODUCTS = {
    "Pk_grid": ("z", "k_max"),
    "Pk_interpolator": ("z", "k_max"),
    "sigma_R": ("z", "R"),
    "sigma8_z": ("z",),
    "fsigma8": ("z",),
}
"""Those that need perturbations, and what a requirement for each must state."""
BACKGROUND = {
    **dict.fromkeys(("Hubble", "comoving_radial_distance", "angular_diameter_distance"), ("z",)),
    **dict.fromkeys(("Omega_b", "Omega_cdm", "Omega_nu_massive"), ("z",)),
    "angular_diameter_distance_2": ("z_pairs",),
}
AMPLITUDES = ("sigma8", "S8", "As", "logA")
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
    *("omegam", "omegab", "omegac", "omeganu", "omega_de", *background.FROM_CAMB, *RENAMES),
)

_FIELDS: dict[tuple[str, ...], str] = {grids.MATTER: "linear", grids.COLD: "cold"}


class Requests:
    """The requirements so far. `kmax` is the one in `extra_args`.

    `grids` has the redshifts of each spectrum, and `distances` those of each product of the
    background. `k_max` is the largest for a spectrum, in 1/Mpc.
    """

    def __init__(self, model: MatterPower, extrapolate: bool, kmax: float) -> None:
        self.model, self.extrapolate, self.k_max = model, extrapolate, 0.0
        self.needs = Needs(spectra=False, zmax=0.0, kmax=kmax)
        self.grids: dict[Kind, Array] = {}
        self.distances: dict[str, Array] = {}
        self.sigma_R: dict[Kind, SigmaR] = {}
        self.parameters: set[str] = set()

    def add(self, product: str, options: Mapping[str, Any]) -> None:
        """Check a requirement, and merge it with the earlier ones."""
        keys = (PRODUCTS | BACKGROUND).get(product, ())
        for key in (key for key in keys if key not in options):
            raise SettingError(f"the requirement needs {key}")
        if product in PRODUCTS:
            self._add_perturbations(product, options)
        elif product in BACKGROUND:
            z = checked_redshifts(options[keys[0]])
            self.distances[product] = np.union1d(self.distances.get(product, []), z)
        else:
            self._add_parameter(RENAMES.get(product, product))

    def kind(self, nonlinear: Any, pair: Sequence[str]) -> Kind:
        """The spectrum that Cobaya's arguments name."""
        return grids.kind_of(self.model, flag("nonlinear", nonlinear), pair)

    def _add_parameter(self, name: str) -> None:
        model = self.model
        self.parameters.add(name)
        self.needs.spectra |= name in AMPLITUDES
        self.needs.rdrag |= name == "rdrag"
        if name in background.FROM_CAMB and name != "rdrag":
            background.check_camb(f"The parameter {name}", "remove it")
        is_other = (name in ("As", "logA")) != ("As" in model.space or "logA" in model.space)
        if name in AMPLITUDES and is_other and not (model.has("As") or model.has("sigma8")):
            raise UnsupportedError(
                f"{model.label} can't derive {name}; remove it, or use another model"
            )

    def _add_perturbations(self, product: str, options: Mapping[str, Any]) -> None:
        for key in (
            key for key in ("hubble_units", "k_hunit") if flag(key, options.get(key, False))
        ):
            raise SettingError(f"Cobaya's products have no h in their units; remove {key}")
        needs, z = self.needs, in_units("z", options["z"], "1").ravel()
        k_max = float(in_units("k_max", options.get("k_max", 0.0), "1/Mpc"))
        needs.spectra, needs.kmax = True, max(needs.kmax, k_max)
        needs.zmax = z.max(initial=needs.zmax)
        if product in ("sigma8_z", "fsigma8"):
            self.model.output(product).axes[0].check(z, self.model._trained_range)
            return
        pairs = np.reshape(list(options.get("vars_pairs") or grids.MATTER), (-1, 2)).tolist()
        linearities = [False] if product == "sigma_R" else np.ravel(options.get("nonlinear", True))
        for kind in [self.kind(nonlinear, pair) for nonlinear in linearities for pair in pairs]:
            grids.axes(self.model, kind)[0].check(z, self.model._trained_range)
            needs.kinds.add(kind)
            if product == "sigma_R":
                self._add_sigma_R(kind, in_units("R", options["R"], "Mpc"), z)
            else:
                self.grids[kind] = np.union1d(self.grids.get(kind, []), z)
                self.k_max = max(self.k_max, k_max)

    def _add_sigma_R(self, kind: Kind, radii: Array, z: Array) -> None:
        if kind.fields not in _FIELDS:
            raise UnsupportedError(
                f"sigma_R is for delta_tot or delta_nonu, and not {' with '.join(kind.fields)}"
            )
        if kind in self.sigma_R:
            radii, z = np.append(self.sigma_R[kind].R, radii), np.append(self.sigma_R[kind].z, z)
        self.sigma_R[kind] = SigmaR(
            self.model,
            np.unique(radii),
            np.unique(z),
            field=_FIELDS[kind.fields],
            extrapolate=self.extrapolate,
        )
        self.needs.kmax = max(self.needs.kmax, 2 / radii.min())  # Cobaya's own default


def checked_redshifts(z: Any) -> Array:
    """Redshifts for the background, as an array with at least one dimension."""
    z = np.atleast_1d(in_units("z", z, "1"))
    for wrong in z[~((z >= 0) & (z < np.inf))]:
        raise SettingError(f"z={wrong:g} must be finite, and not negative")
    return z
