"""What the likelihoods of a Cobaya model fetch at a point, in the forms of Cobaya's CAMB."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np
from cobaya.log import LoggedError
from cobaya.theories.cosmo import PowerSpectrumInterpolator
from cobaya.theory import Theory

from emulib.errors import EmulibError, ParameterError, SettingError
from emulib.interfaces import grids
from emulib.interfaces.background import LIGHT, Background
from emulib.interfaces.cobaya_requests import Requests, checked_redshifts
from emulib.interfaces.cobaya_settings import Settings
from emulib.interfaces.coverage import Universe
from emulib.interfaces.grids import Kind
from emulib.numerics.arrays import Array

_LOWEST_K = 1e-5
_HUBBLE_UNITS = {"km/s/Mpc": LIGHT, "1/Mpc": 1.0}


class Interpolator(PowerSpectrumInterpolator):
    """Cobaya's, which would find the ends of a Limber integral's many k in a Python loop."""

    def check_ranges(self, z: Any, k: Any) -> None:
        super().check_ranges([np.min(z), np.max(z)], [np.min(k), np.max(k)])


class Products(Theory):
    """The getters. A subclass gathers the requests, and puts a `universe` in each state."""

    _requests: Requests
    _settings: Settings

    @contextlib.contextmanager
    def _aborting(self, advice: str = "") -> Iterator[None]:
        """Cobaya would take any other error for a rejected point, and carry on in silence."""
        try:
            yield
        except EmulibError as error:
            if isinstance(error, ParameterError) and self._lacks_amplitude():
                advice += (
                    " (here, the amplitude is As, sigma8, S8, or sigma8_input for sigma8 beside a "
                    "background-only camb)"
                )
            raise LoggedError(self.log, "%s%s", error, advice) from error

    def _lacks_amplitude(self) -> bool:
        inputs = getattr(self, "input_params", None) or ()
        return bool(inputs) and not {"S8", "sigma8", "sigma8_input"}.intersection(inputs)

    def _kept(self, key: Any, compute: Callable[[Universe], Any]) -> Any:
        """A product at the current point, which is computed once."""
        state = self.current_state
        if key not in state:
            state[key] = compute(state["universe"])
        return state[key]

    # Perturbations

    def _table(
        self, kind: Kind, z: Array, kmin: float | None = None, kmax: float | None = None
    ) -> tuple[Array, Array]:
        if kind.nonlinear and kind not in self._requests.k_max:  # or start-up has checked
            self._settings.check_nonlinear()
        if self._requests.extrapolate:
            kmin = min(kmin or _LOWEST_K, _LOWEST_K)
            kmax = max(kmax or 0.0, self._requests.k_max.get(kind, 0.0))
        model, cosmology, _ = self.current_state["universe"]
        return grids.table(model, kind, z, cosmology, kmin, kmax)

    def get_Pk_grid(
        self, var_pair: Sequence[str] = grids.MATTER, nonlinear: bool = True
    ) -> tuple[Array, Array, Array]:
        """k in 1/Mpc, the requested redshifts in ascending order, and P(z, k) in Mpc^3."""

        def grid(_: Universe) -> tuple[Array, Array, Array]:
            kind = self._requests.kind(nonlinear, var_pair)
            if kind not in self._requests.z:
                raise SettingError(
                    f"no requirement has nonlinear={nonlinear} and vars_pairs={list(var_pair)}"
                )
            z = self._requests.z[kind].copy()
            k, power = self._table(kind, z)
            return k, z, power

        with self._aborting():
            return self._kept(("Pk_grid", nonlinear, *var_pair), grid)

    def get_Pk_interpolator(
        self,
        var_pair: Sequence[str] = grids.MATTER,
        nonlinear: bool = True,
        extrap_kmin: float | None = None,
        extrap_kmax: float | None = None,
    ) -> Interpolator:
        """An interpolator up to z = 5, or as far as was requested. Its tails are emulib's."""

        def interpolator(_: Universe) -> Interpolator:
            kind = self._requests.kind(nonlinear, var_pair)
            z = grids.redshifts(self._requests.model, kind, self._requests.needs.zmax)
            k, power = self._table(kind, z, kmin, kmax)
            log_power = np.log(np.abs(power))
            return Interpolator(z, k, log_power, kmin, kmax, logP=True, logsign=kind.sign)

        with self._aborting():
            kmin = grids.optional_number("extrap_kmin", extrap_kmin, "1/Mpc")
            kmax = grids.optional_number("extrap_kmax", extrap_kmax, "1/Mpc")
            return self._kept(("Pk_interpolator", nonlinear, *var_pair, kmin, kmax), interpolator)

    def get_sigma_R(self, var_pair: Sequence[str] = grids.MATTER) -> tuple[Array, Array, Array]:
        """The requested z, and R in Mpc, each in ascending order, and the linear sigma(z, R)."""

        def sigma_R(universe: Universe) -> tuple[Array, Array, Array]:
            sigma = self._requests.sigma_R.get(self._requests.kind(False, var_pair))
            if sigma is None:
                raise SettingError(f"no requirement for sigma_R has vars_pairs={list(var_pair)}")
            if universe.model is not sigma.model:
                sigma = attrs.evolve(sigma, model=universe.model)
            return sigma.z.copy(), sigma.R.copy(), sigma(**universe.cosmology)

        with self._aborting():
            return self._kept(("sigma_R", *var_pair), sigma_R)

    def get_sigma8_z(self, z: Any) -> Array:
        """sigma8 of all matter, in the order of `z`."""
        model, cosmology, _ = self.current_state["universe"]
        with self._aborting():
            return np.atleast_1d(model.sigma8(z, **cosmology))

    def get_fsigma8(self, z: Any) -> Array:
        """f sigma8 as CAMB defines it, in the order of `z`."""
        model, cosmology, _ = self.current_state["universe"]
        with self._aborting():
            return np.atleast_1d(model.fsigma8(z, **cosmology))

    # The background

    def _history(self, product: str, z: Any, of: Callable[[Background, Array], Array]) -> Array:
        """A function of the background at `z`. All the requested redshifts are computed at once."""
        with self._aborting():
            z = checked_redshifts(z)
        background = self._kept("background", lambda universe: Background(universe.derived))
        requested = self._requests.z.get(product, np.zeros(1))
        places = np.searchsorted(requested[:-1], z)
        if (requested[places] != z).any():
            return of(background, z.ravel()).reshape(z.shape)
        return self._kept(product, lambda _: of(background, requested))[places]

    def get_Hubble(self, z: Any, units: str = "km/s/Mpc") -> Array:
        """H(z), in "km/s/Mpc" or "1/Mpc"."""
        if units not in _HUBBLE_UNITS:
            raise LoggedError(self.log, "the units of H are km/s/Mpc or 1/Mpc, not %r", units)
        return self._history("Hubble", z, Background.hubble) * _HUBBLE_UNITS[units]

    def get_comoving_radial_distance(self, z: Any) -> Array:
        """In Mpc."""
        return self._history("comoving_radial_distance", z, Background.comoving_distance)

    def get_angular_diameter_distance(self, z: Any) -> Array:
        """In Mpc."""
        return self._history("angular_diameter_distance", z, Background.angular_diameter_distance)

    def get_angular_diameter_distance_2(self, z_pairs: Any) -> Array:
        """In Mpc, from the first redshift of each pair to the second; 0 where that is nearer."""
        with self._aborting():
            z = checked_redshifts(z_pairs)
            if z.shape[-1] != 2 or z.ndim > 2:
                raise SettingError(f"z_pairs must be a list of pairs, and has the shape {z.shape}")
        background, z = Background(self.current_state["universe"].derived), z.reshape(-1, 2)
        near, far = background.comoving_distance(z.ravel()).reshape(z.shape).T
        return background.transverse(np.maximum(far - near, 0)) / (1 + z[:, 1])

    def _fraction(self, name: str, z: Any) -> Array:
        return self._history(name, z, lambda background, z: background.fractions(z)[name])

    def get_Omega_b(self, z: Any) -> Array:
        """The baryons' share of the critical density."""
        return self._fraction("Omega_b", z)

    def get_Omega_cdm(self, z: Any) -> Array:
        """The cold dark matter's share of the critical density."""
        return self._fraction("Omega_cdm", z)

    def get_Omega_nu_massive(self, z: Any) -> Array:
        """The massive neutrinos' share of the critical density."""
        return self._fraction("Omega_nu_massive", z)
