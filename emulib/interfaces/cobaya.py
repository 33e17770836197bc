"""The matter power spectrum as a Cobaya theory."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from cobaya.log import LoggedError
from cobaya.theories.cosmo import PowerSpectrumInterpolator
from cobaya.theory import Provider, Theory

from emulib.cosmology.parameters import own_names
from emulib.errors import EmulibError, ParameterError, SettingError, UnsupportedError
from emulib.interfaces import grids
from emulib.interfaces.cobaya_settings import INPUTS, read_settings
from emulib.interfaces.rejections import EDGE, PRIOR_DRAWS, Rejections, prior_warning
from emulib.numerics.arrays import Array, slack
from emulib.version import __version__

_MATTER = ("delta_tot", "delta_tot")
_DERIVED = ("sigma8", "S8", "As", "logA")
_LOWEST_K = 1e-5
_TYPICAL_H0 = 68.0


class MatterPowerTheory(Theory):
    """Provides `Pk_grid`, `Pk_interpolator`, `sigma8_z`, `fsigma8` and the derived `sigma8`, `S8`, `As` and `logA`.

    It takes the parameters of Cobaya's CAMB, and `S8` or `sigma8_input` as the amplitude. Its
    options:

    - `model`: what `emulib.load` takes.
    - `extrapolate`: grids get tails, down to 1e-5/Mpc and up to a `k_max` past the trained range.
    - `approximate_neutrinos`: treat any split of CAMB's `mnu` as three equal masses.
    - `ignore`: settings of CAMB, unknown to emulib, that leave the spectrum alone.
    """

    model: Any = "hmcode"
    extrapolate: bool = False
    approximate_neutrinos: bool = False
    ignore: Sequence[str] = ()
    provides: Sequence[str] = ("Pk_grid", "Pk_interpolator", "sigma8_z", "fsigma8", *_DERIVED)
    speed: float = 500

    @contextlib.contextmanager
    def _aborting(self, advice: str = "") -> Iterator[None]:
        """Cobaya would take any other error for a rejected point, and carry on in silence."""
        try:
            yield
        except EmulibError as error:
            if isinstance(error, ParameterError) and "sigma8" in str(error):
                advice += " (here, the amplitude is As, S8, or sigma8_input for sigma8 beside a background-only camb)"
            raise LoggedError(self.log, "%s%s", error, advice) from error

    def initialize(self) -> None:
        with self._aborting():
            self._model = grids.matter_power(self.model)
        self._redshifts: dict[str, Array] = {}
        self._k_max: dict[str, float] = {}
        self._derived: set[str] = set()
        self._rejections = Rejections(self._model.label)
        self._prior_checked = False

    def get_version(self) -> str:
        return __version__

    def get_can_support_params(self) -> list[str]:
        return [*INPUTS, *own_names(self._model.space)]

    def get_can_provide_params(self) -> list[str]:
        return [
            name for name in _DERIVED if name not in self.input_params and name in self.provides
        ]

    def must_provide(self, **requirements: Any) -> dict[str, None] | None:
        super().must_provide(**requirements)
        for product, options in requirements.items():
            with self._aborting(
                f" (a likelihood asks for {product}; the option `provides` can leave it to CAMB)"
            ):
                self._promise(product, options)
        # With theta in its place, or H0 in extra_args, CAMB knows it.
        return None if "H0" in self.input_params else {"H0": None}

    def _promise(self, product: str, options: Mapping[str, Any] | None) -> None:
        if product in _DERIVED:
            self._derived.add(product)
            return
        is_spectrum = product.startswith("Pk_")
        if missing := [
            key for key in ("z", "k_max")[: 1 + is_spectrum] if key not in (options or {})
        ]:
            raise SettingError(f"the requirement needs {' and '.join(missing)}")
        assert options
        z, names = np.ravel(options["z"]).astype(float), [product]
        if is_spectrum:
            if options.get("hubble_units") or options.get("k_hunit"):
                raise SettingError(
                    "Cobaya's spectra have no h in their units; remove hubble_units and k_hunit"
                )
            pairs = np.reshape(list(options.get("vars_pairs") or _MATTER), (-1, 2)).tolist()
            kinds = np.ravel(options.get("nonlinear", True))
            names = [
                grids.spectrum_name(self._model, kind, tuple(pair))
                for kind in kinds
                for pair in pairs
            ]
        for name in names:
            self._model.output(name).axes[0].check(z, self._model.trained_range)
            if is_spectrum:
                self._redshifts[name] = np.union1d(self._redshifts.get(name, []), z)
                self._k_max[name] = max(self._k_max.get(name, 0.0), options["k_max"])

    def initialize_with_provider(self, provider: Provider) -> None:
        super().initialize_with_provider(provider)
        with self._aborting():
            self._settings = read_settings(
                self._model, provider.model, self.input_params, np.ravel(self.ignore or [])
            )
            self._settings.approximate_neutrinos = self.approximate_neutrinos
            if not self._prior_checked:
                self._prior_checked = True
                for note in filter(None, [*self._settings.notes, self._prior_warning()]):
                    self.mpi_warning("%s", note)

    def _prior_warning(self) -> str:
        prior, parameterization = self.provider.model.prior, self.provider.model.parameterization
        unknown = (
            {} if "H0" in (*self.input_params, *self._settings.constants) else {"H0": _TYPICAL_H0}
        )

        def allowed(points: Any) -> Iterator[dict[str, float]]:
            for point in points:
                params = parameterization.to_input(point)
                if -np.inf not in prior.logps_external(params):
                    yield {name: params[name] for name in self.input_params} | unknown

        draws, edges = np.empty((1, 0)), []
        if prior.d():
            draws = prior.sample(
                PRIOR_DRAWS, ignore_external=True, random_state=np.random.default_rng(0)
            )
            ends = np.where(np.isfinite(prior.bounds()), prior.bounds(), prior.bounds(1 - 2 * EDGE))
            middle = np.median(draws, axis=0)
            edges = [
                np.where(one, end, middle)
                for one in np.eye(prior.d(), dtype=bool)
                for end in ends.T
            ]
        text = prior_warning(
            self._model.label,
            lambda point: self._evaluate({}, point),
            allowed(draws),
            allowed(edges),
        )
        return (
            f"{text}\n  H0 comes from CAMB, and was taken as {_TYPICAL_H0:g} here."
            if text and unknown
            else text
        )

    def calculate(self, state: dict[Any, Any], want_derived: bool = True, **params: float) -> bool:
        with self._aborting():
            return self._rejections.admits(self._evaluate, state, params)

    def _evaluate(self, state: dict[Any, Any], params: Mapping[str, float]) -> None:
        """Check the point. Each spectrum waits until a likelihood asks for it, and says how far in k."""
        cosmology = state["cosmology"] = self._settings.cosmology(params)
        spelled = self._model.derived(**cosmology)
        if lacking := sorted(self._derived - spelled.keys()):
            raise UnsupportedError(
                f"{self._model.label} can't derive {lacking[0]}; remove it, or use another model"
            )
        state["amplitudes"] = spelled
        state["derived"] = {name: spelled[name] for name in self.output_params}
        for name, k_max in self._k_max.items():
            highest = grids.k_limits(self._model, name, spelled["h"])[1]
            if not self.extrapolate and k_max > slack(0, highest)[1]:
                raise UnsupportedError(
                    f"a likelihood asks for k_max={k_max:g}/Mpc, and {self._model.label} ends at "
                    f"{highest:.6g}; set `extrapolate: true` to add tails"
                )

    def get_param(self, p: str) -> float:
        return self.current_state["amplitudes"][p]

    def _table(
        self, name: str, z: Array, kmin: float | None = None, kmax: float | None = None
    ) -> tuple[Array, Array]:
        if self.extrapolate:
            kmin, kmax = (
                min(kmin or _LOWEST_K, _LOWEST_K),
                max(kmax or 0.0, self._k_max.get(name, 0.0)),
            )
        return grids.table(self._model, name, z, self.current_state["cosmology"], kmin, kmax)

    def get_Pk_grid(
        self, var_pair: Sequence[str] = _MATTER, nonlinear: bool = True
    ) -> tuple[Array, Array, Array]:
        """k in 1/Mpc, the requested redshifts in ascending order, and P(z, k) in Mpc^3."""
        with self._aborting():
            if (
                name := grids.spectrum_name(self._model, nonlinear, tuple(var_pair))
            ) not in self._redshifts:
                raise SettingError(
                    f"no requirement has nonlinear={nonlinear} and vars_pairs={list(var_pair)}"
                )
            if (key := ("Pk_grid", name)) not in (state := self.current_state):
                k, power = self._table(name, self._redshifts[name])
                state[key] = k, self._redshifts[name].copy(), power
            return state[key]

    def get_Pk_interpolator(
        self,
        var_pair: Sequence[str] = _MATTER,
        nonlinear: bool = True,
        extrap_kmin: float | None = None,
        extrap_kmax: float | None = None,
    ) -> PowerSpectrumInterpolator:
        """An interpolator over all of the model's redshifts. It extrapolates with emulib's tails."""
        with self._aborting():
            name = grids.spectrum_name(self._model, nonlinear, tuple(var_pair))
            if (key := ("Pk_interpolator", name, extrap_kmin, extrap_kmax)) not in (
                state := self.current_state
            ):
                k, power = self._table(
                    name, z := grids.redshifts(self._model), extrap_kmin, extrap_kmax
                )
                state[key] = PowerSpectrumInterpolator(
                    z, k, np.log(power), extrap_kmin, extrap_kmax, logP=True
                )
            return state[key]

    def get_sigma8_z(self, z: Any) -> Array:
        """sigma8 of all matter, in the order of `z`."""
        with self._aborting():
            return self._model.sigma8(np.atleast_1d(z), **self.current_state["cosmology"])

    def get_fsigma8(self, z: Any) -> Array:
        """f sigma8 as CAMB defines it, in the order of `z`."""
        with self._aborting():
            return self._model.fsigma8(np.atleast_1d(z), **self.current_state["cosmology"])

    def close(self, *args: Any) -> None:
        (self.log.warning if self._rejections.causes else self.log.info)("%s", self._rejections)
