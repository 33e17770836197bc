"""What the likelihoods of a Cobaya model fetch at a point, in the forms of Cobaya's CAMB."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np
from cobaya.log import LoggedError
from cobaya.theories.cosmo import PowerSpectrumInterpolator
from cobaya.theory import Theory

from emulib.arrays import Array
from emulib.errors import EmulibError, SettingError
from emulib.interfaces import grids
from emulib.interfaces.background import LIGHT
from emulib.interfaces.cobaya.requests import checked_redshifts
from emulib.interfaces.cobaya.settings import Settings
from emulib.jit.caches import cached_property

_LOWEST_K = 1e-5
"""In 1/Mpc, where the tails start with the option `extrapolate`."""
_HUBBLE_UNITS = {"km/s/Mpc": LIGHT, "1/Mpc": 1.0}


class Interpolator(PowerSpectrumInterpolator):
    """Cobaya's, which would find the ends of a Limber integral's many k in a Python loop."""

    def check_ranges(self, z: Any, k: Any) -> None:
        super().check_ranges([np.min(z), np.max(z)], [np.min(k), np.max(k)])


def _once_a_point(getter: Callable[..., Any]) -> Callable[..., Any]:
    """Keep a getter's result in the point's state, by its arguments."""

    @functools.wraps(getter)
    def kept(self: "Products", *args: Any, **kwargs: Any) -> Any:
        state, key = self.current_state, repr((getter.__name__, args, kwargs))
        if key not in state:
            with self._aborting():
                state[key] = getter(self, *args, **kwargs)
        return state[key]

    return kept


class Products(Theory):
    """The getters. A subclass gathers the requests, and puts a `universe` in each state."""

    @cached_property
    def _settings(self) -> Settings:
        """They depend on the other theories, which don't yet exist in `initialize`."""
        with self._aborting():
            return Settings(self)

    @contextlib.contextmanager
    def _aborting(self, advice: str = "") -> Iterator[None]:
        """Cobaya would take any other error for a rejected point, and carry on in silence."""
        try:
            yield
        except EmulibError as error:
            raise LoggedError(self.log, "%s%s", error, advice) from error

    # Perturbations

    def _table(self, kind: grids.Kind, z: Array, kmin: float, kmax: float) -> tuple[Array, Array]:
        requests = self._settings.requests
        if kind.nonlinear and not requests.needs.nonlinear:  # or else set-up has checked
            self._settings.check_recipes()
        if requests.extrapolate:
            kmin = min(kmin or _LOWEST_K, _LOWEST_K)
        model, inputs, _ = self.current_state["universe"]
        return grids.table(model, kind, z, inputs, kmin, max(kmax, requests.k_max * (1 - 1e-9)))

    @_once_a_point
    def get_Pk_grid(
        self, var_pair: Sequence[str] = grids.MATTER, nonlinear: bool = True
    ) -> tuple[Array, Array, Array]:
        """k in 1/Mpc, the requested redshifts in ascending order, and P(z, k) in Mpc^3."""
        requests = self._settings.requests
        kind = requests.kind(nonlinear, var_pair)
        if kind not in requests.grids:
            raise SettingError(
                f"no requirement has nonlinear={nonlinear} and vars_pairs={list(var_pair)}"
            )
        k, power = self._table(kind, requests.grids[kind], 0.0, 0.0)
        return k, requests.grids[kind].copy(), power

    @_once_a_point
    def get_Pk_interpolator(
        self,
        var_pair: Sequence[str] = grids.MATTER,
        nonlinear: bool = True,
        extrap_kmin: float | None = None,
        extrap_kmax: float | None = None,
    ) -> Interpolator:
        """An interpolator from 5e-5/Mpc, as CAMB's is. Its tails are emulib's."""
        requests, (model, inputs, _) = self._settings.requests, self.current_state["universe"]
        kind, h = requests.kind(nonlinear, var_pair), inputs["H0"] / 100
        kmin = grids.optional_number("extrap_kmin", extrap_kmin, "1/Mpc")
        kmax = grids.optional_number("extrap_kmax", extrap_kmax, "1/Mpc")
        z = grids.redshifts(model, kind, requests.needs.zmax)
        # Where CAMB takes the model's place, tails make up the model's range.
        end = 0.0 if model is requests.model else grids.k_limits(requests.model, kind, h)[1]
        k, power = self._table(kind, z, kmin or grids.lowest_k(model, kind, h), kmax or end)
        return Interpolator(z, k, np.log(np.abs(power)), kmin, kmax, logP=True, logsign=kind.sign)

    @_once_a_point
    def get_sigma_R(self, var_pair: Sequence[str] = grids.MATTER) -> tuple[Array, Array, Array]:
        """The requested z, and R in Mpc, each in ascending order, and the linear sigma(z, R)."""
        requests, (model, inputs, _) = self._settings.requests, self.current_state["universe"]
        sigma = requests.sigma_R.get(requests.kind(False, var_pair))
        if sigma is None:
            raise SettingError(f"no requirement for sigma_R has vars_pairs={list(var_pair)}")
        if model is not sigma.model:
            sigma = attrs.evolve(sigma, model=model, extrapolate=True)
        return sigma.z.copy(), sigma.R.copy(), sigma(**inputs)

    def _growth(self, method: str, z: Any) -> Array:
        model, inputs, _ = self.current_state["universe"]
        with self._aborting():
            return np.atleast_1d(getattr(model, method)(z, **inputs))

    def get_sigma8_z(self, z: Any) -> Array:
        """sigma8 of all matter, in the order of `z`."""
        return self._growth("sigma8", z)

    def get_fsigma8(self, z: Any) -> Array:
        """f sigma8 as CAMB defines it, in the order of `z`."""
        return self._growth("fsigma8", z)

    # The background

    def _history(self, product: str, z: Any, method: str, *arguments: str) -> Array:
        """A method of the background at `z`. All the requested redshifts are computed at once."""
        with self._aborting():
            z = checked_redshifts(z)
        state, requested = self.current_state, self._settings.requests.distances.get(product, [0.0])
        compute = functools.partial(getattr(state["universe"].background, method), *arguments)
        places = np.searchsorted(requested[:-1], z)
        if (np.take(requested, places) != z).any():
            return compute(z.ravel()).reshape(z.shape)
        if product not in state:
            state[product] = compute(np.asarray(requested))
        return state[product][places]

    def get_Hubble(self, z: Any, units: str = "km/s/Mpc") -> Array:
        """H(z), in "km/s/Mpc" or "1/Mpc"."""
        if units not in _HUBBLE_UNITS:
            raise LoggedError(self.log, "the units of H are km/s/Mpc or 1/Mpc, not %r", units)
        return self._history("Hubble", z, "hubble") * _HUBBLE_UNITS[units]

    def get_comoving_radial_distance(self, z: Any) -> Array:
        """In Mpc."""
        return self._history("comoving_radial_distance", z, "comoving_distance")

    def get_angular_diameter_distance(self, z: Any) -> Array:
        """In Mpc."""
        return self._history("angular_diameter_distance", z, "angular_diameter_distance")

    def get_angular_diameter_distance_2(self, z_pairs: Any) -> Array:
        """In Mpc, from the first redshift of each pair to the second; 0 where that is nearer."""
        chi = self._history("angular_diameter_distance_2", z_pairs, "comoving_distance")
        if chi.shape[-1] != 2 or chi.ndim > 2:
            raise LoggedError(
                self.log, "z_pairs must be a list of pairs, not of shape %s", chi.shape
            )
        near, far = chi.reshape(-1, 2).T
        transverse = self.current_state["universe"].background.transverse(np.maximum(far - near, 0))
        return transverse / (1 + checked_redshifts(z_pairs).reshape(-1, 2)[:, 1])

    def get_Omega_b(self, z: Any) -> Array:
        """The baryons' share of the critical density."""
        return self._history("Omega_b", z, "fraction", "baryon")

    def get_Omega_cdm(self, z: Any) -> Array:
        """The cold dark matter's share of the critical density."""
        return self._history("Omega_cdm", z, "fraction", "cdm")

    def get_Omega_nu_massive(self, z: Any) -> Array:
        """The massive neutrinos' share of the critical density."""
        return self._history("Omega_nu_massive", z, "fraction", "nu")
