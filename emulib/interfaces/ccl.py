"""The matter power spectrum inside the Core Cosmology Library."""

import warnings
from typing import Any

import numpy as np
import pyccl

from emulib.cosmology import MatterPower
from emulib.cosmology.parameters import own_names
from emulib.cosmology.theory.linear_theory import cosmologies, log_no_wiggle
from emulib.errors import SettingError, UnsupportedError
from emulib.interfaces import grids
from emulib.interfaces.physics import check_neutrinos, supported
from emulib.numerics.arrays import Array, numbers
from emulib.storage.atomic import PathLike

_THEIRS = {
    "omk": "Omega_k",
    "TCMB": "T_CMB",
    "nnu": "Neff",
    "mnu": "m_nu",
    "ns": "n_s",
    "As": "A_s",
}
_K_RANGE = (1e-5, 1e4)
"""In 1/Mpc. It is wider than CCL's integrals, so that CCL's own quadratic extrapolation is never used."""
_EARLY_ENOUGH = 4.0
"""Few galaxies lie past this redshift, and the lensing of the CMB from there is nearly linear."""
_EARLIEST = 0.012


def _towards_linear(power: Array, linear: Array, growth: Array, next_growth: float) -> Array:
    """P where the growth factor is `growth` times that of `power[0]`; `power[1]` is at `next_growth`.

    The linear part goes as D^2. The rest starts with the model's own exponent, and soon goes as
    D^4, as at one loop.
    """
    excess = power - np.outer([1, next_growth**2], linear)
    large = (excess > 0.1 * linear).all(axis=0)
    exponent = np.full(len(linear), 4.0)
    exponent[large] = np.clip(
        np.log(excess[1, large] / excess[0, large]) / np.log(next_growth), 2, 6
    )
    D = growth[:, None]
    return linear * D**2 + excess[0] * D**4 * np.exp((exponent - 4) * (D**6 - 1) / 6)


class PowerSpectrum(pyccl.EmulatorPk):
    """A model as CCL's `matter_power_spectrum=` or, with `linear`, as its `transfer_function=`.

    `model` is what `emulib.load` takes, or a loaded model. `logT_AGN` adds baryonic feedback.
    `approximate_neutrinos` treats any split of `m_nu` as three equal masses. `parameters` are the
    model's own, which CCL does not know, such as `A_SN1`.
    """

    def __init__(
        self,
        model: MatterPower | PathLike = "hmcode",
        linear: bool = False,
        logT_AGN: float | None = None,
        approximate_neutrinos: bool = False,
        **parameters: float,
    ) -> None:
        self.model, self.linear, self.logT_AGN = grids.matter_power(model), linear, logT_AGN
        self.approximate_neutrinos, self.parameters = approximate_neutrinos, parameters
        if wrong := [name for name in parameters if name not in own_names(self.model.space)]:
            raise SettingError(
                f"PowerSpectrum has no setting {wrong[0]}; the cosmology comes from CCL"
            )
        self._name = grids.spectrum_name(self.model, not linear)
        if linear and logT_AGN is not None:
            raise SettingError(
                "the linear spectrum has no feedback; remove logT_AGN or linear=True"
            )

    def __repr__(self) -> str:
        return f"PowerSpectrum({self.model.label}, linear={self.linear}, logT_AGN={self.logT_AGN}, **{self.parameters})"

    def _get_pk_at_a(self, cosmo: pyccl.Cosmology, a: Any) -> tuple[Array, Array]:
        return grids.table(self.model, self._name, 1 / numbers("a", a) - 1, self._cosmology(cosmo))

    def _get_pk2d(self, cosmo: pyccl.Cosmology) -> pyccl.Pk2D:
        z, cosmology = grids.redshifts(self.model)[::-1], self._cosmology(cosmo)
        k, power = grids.table(self.model, self._name, z, cosmology, *_K_RANGE)
        if z[0] < _EARLY_ENOUGH:
            warnings.warn(
                f"{self.model.label} ends at z={z[0]:g}, and CCL can't refuse a higher z: P there "
                "is only a rough continuation towards linear theory",
                stacklevel=2,
            )
        a = 1 / (1 + z)
        earlier = a[0] * np.exp(np.log(a[0] / a[1]) * np.cumsum(1.2 ** np.arange(16)))[::-1]
        earlier = earlier[earlier > _EARLIEST]
        growth = cosmo.growth_factor(np.append(earlier, a[:2])) / cosmo.growth_factor(a[0])
        linear = power[0] if self.linear else self._linear(k, z[0], cosmology, power[0])
        table = np.vstack([_towards_linear(power[:2], linear, growth[:-2], growth[-1]), power])
        return pyccl.Pk2D(
            a_arr=np.append(earlier, a), lk_arr=np.log(k), pk_arr=np.log(table), extrap_order_hik=1
        )

    def _linear(self, k: Array, z: float, cosmology: dict[str, float], power: Array) -> Array:
        """The model's linear spectrum, or else one without wiggles that meets `power` on large scales."""
        if self.model.has("power_linear"):
            return self.model.linear_power(k, z, extrapolate=True, **cosmology)  # type: ignore[arg-type]
        smooth = np.exp(
            log_no_wiggle(cosmologies(self.model.space, self.model.points(cosmology)[0]), k)[0]
        )
        return smooth * np.median((power / smooth)[(k > 1e-3) & (k < 0.03)])

    def _cosmology(self, cosmo: pyccl.Cosmology) -> dict[str, float]:
        self._check_use(cosmo)
        h, masses = cosmo["h"], np.array(cosmo["m_nu"], float)
        # CCL fills in sigma8 once it has computed it, so only A_s tells which of the two was given.
        amplitude = "sigma8" if np.isnan(cosmo["A_s"]) else "As"
        settings = {
            name: cosmo[_THEIRS.get(name, name)]
            for name in ("omk", "TCMB", "nnu", "ns", "w0", "wa", amplitude)
        }
        settings |= {
            "H0": 100 * h,
            "ombh2": cosmo["Omega_b"] * h**2,
            "omch2": cosmo["Omega_c"] * h**2,
        }
        settings["mnu"] = masses.sum()
        if self.logT_AGN is not None:
            settings["logT_AGN"] = self.logT_AGN
        cosmology = supported(self.model, settings | self.parameters, _THEIRS)
        # CCL leaves out masses below the neutrinos' temperature, so a tiny equal split has none.
        equal = len(masses) == 3 and np.allclose(masses, masses[0], rtol=1e-3)
        check_neutrinos(
            self.model,
            settings["mnu"],
            equal,
            self.approximate_neutrinos,
            'mass_split="equal"',
            "approximate_neutrinos=True",
        )
        return cosmology

    def _check_use(self, cosmo: pyccl.Cosmology) -> None:
        label, given = self.model.label, cosmo.to_dict()
        if cosmo.lin_pk_emu is self and not self.linear:
            raise SettingError(
                "transfer_function needs the linear spectrum; pass PowerSpectrum(..., linear=True)"
            )
        if cosmo.nl_pk_emu is self and self.linear:
            raise SettingError(
                'matter_power_spectrum needs linear=False; for linear theory, set it to "linear"'
            )
        if self.logT_AGN is not None and cosmo.baryons is not None:
            raise SettingError(
                "logT_AGN and baryonic_effects would count feedback twice; remove one of them"
            )
        camb = (given["extra_parameters"] or {}).get("camb", {})
        feedback = camb.get("halofit_version") == "mead2020_feedback" or "HMCode_logT_AGN" in camb
        if feedback and not self.linear and self.logT_AGN != camb.get("HMCode_logT_AGN", 7.8):
            raise SettingError(
                "the feedback in extra_parameters applies only to CAMB; pass logT_AGN to "
                "PowerSpectrum"
            )
        if cosmo.mg_parametrization.mu_0 != 0:
            raise UnsupportedError(f"{label} has no modified gravity; remove mg_parametrization")
        if given["Omega_g"] is not None:
            raise UnsupportedError(f"{label} has the standard density of radiation; remove Omega_g")
        if abs(cosmo["T_ncdm"] - pyccl.DefaultParams.T_ncdm) > 3e-4:
            raise UnsupportedError(
                f"{label} has the standard temperature of neutrinos; remove T_ncdm"
            )
