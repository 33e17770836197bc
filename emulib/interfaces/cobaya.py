"""The matter power spectrum as a Cobaya theory."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from cobaya.log import LoggedError
from cobaya.theories.cosmo import PowerSpectrumInterpolator
from cobaya.theory import Provider, Theory

from emulib.cosmology import SigmaR
from emulib.cosmology.parameters import own_names
from emulib.data.arguments import flag, in_units
from emulib.errors import EmulibError, ParameterError, SettingError, UnsupportedError
from emulib.interfaces import grids
from emulib.interfaces.cobaya_settings import INPUTS, read_settings
from emulib.interfaces.rejections import EDGE, PRIOR_DRAWS, Rejections, prior_warning
from emulib.numerics.arrays import Array, slack
from emulib.storage.registry import load_card
from emulib.version import __version__

_KEYS = {
    "Pk_grid": ("z", "k_max"),
    "Pk_interpolator": ("z", "k_max"),
    "sigma_R": ("z", "R"),
    "sigma8_z": ("z",),
    "fsigma8": ("z",),
}
"""The products, and what a requirement for each must state."""
_DERIVED = ("sigma8", "S8", "As", "logA")
_FIELDS = {"power_linear": "linear", "power_linear_cold": "cold"}
_LOWEST_K = 1e-5
_TYPICAL_H0 = 68.0


class MatterPowerTheory(Theory):
    """A model as a theory, beside Cobaya's `camb` or alone.

    It provides `Pk_grid`, `Pk_interpolator`, `sigma_R`, `sigma8_z`, `fsigma8` and the derived
    `sigma8`, `S8`, `As` and `logA`, with k in 1/Mpc, R in Mpc and P in Mpc^3. It takes the
    parameters of Cobaya's CAMB, and also `S8` or `sigma8_input` as the amplitude.

    Attributes
    ----------
    model : str or MatterPower
        What `emulib.load` takes, or a loaded model.
    extrapolate : bool
        Give grids tails, down to 1e-5/Mpc and up to a `k_max` past the trained range, and accept a
        `sigma_R` that leans on them.
    approximate_neutrinos : bool
        Treat any split of CAMB's `mnu` as the model's own.
    ignore : list of str
        Settings of CAMB that need not reach the spectrum.
    choices : dict
        The word for each of the model's own parameters that is a `Choice`.
    provides : list of str
        List fewer to leave the other products to CAMB.

    Examples
    --------
    >>> info["theory"] = {
    ...     "camb": {"extra_args": {"num_massive_neutrinos": 3}},
    ...     "emulib.interfaces.cobaya.MatterPowerTheory": {"model": "hmcode"},
    ... }
    """

    bibtex_file = "cobaya.bibtex"

    model: Any = "hmcode"
    extrapolate: bool = False
    approximate_neutrinos: bool = False
    ignore: Sequence[str] = ()
    choices: Mapping[str, str] | None = None
    provides: Sequence[str] = (*_KEYS, *_DERIVED)
    speed: float = 500

    @classmethod
    def get_desc(cls, info: Mapping[str, Any] | None = None) -> str:
        """For `cobaya-bib`, which shows the chosen model to this method alone."""
        model = (info or {}).get("model", cls.model)
        card = model.card if hasattr(model, "card") else load_card(model)
        papers = "; ".join(card.citations) or "its card names no paper"
        return rf"The matter power spectrum from emulib \cite{{emulib}}. For the model: {papers}."

    @contextlib.contextmanager
    def _aborting(self, advice: str = "") -> Iterator[None]:
        """Cobaya would take any other error for a rejected point, and carry on in silence."""
        try:
            yield
        except EmulibError as error:
            if isinstance(error, ParameterError) and self._lacks_amplitude():
                advice += (
                    " (here, the amplitude is As, S8, or sigma8_input for sigma8 beside a "
                    "background-only camb)"
                )
            raise LoggedError(self.log, "%s%s", error, advice) from error

    def _lacks_amplitude(self) -> bool:
        inputs = getattr(self, "input_params", None) or ()
        return bool(inputs) and not {"S8", "sigma8", "sigma8_input"}.intersection(inputs)

    def initialize(self) -> None:
        for name in ("extrapolate", "approximate_neutrinos"):
            flag(name, getattr(self, name))
        with self._aborting():
            self._model = grids.matter_power(self.model)
            for name in self.choices or {}:
                if name not in own_names(self._model.space):
                    raise SettingError(f"`choices` has {name}, which is not the model's own")
        self._redshifts: dict[str, Array] = {}
        self._k_max: dict[str, float] = {}
        self._sigma_R: dict[str, SigmaR] = {}
        self._derived: set[str] = set()
        self._rejections = Rejections(self._model.label)
        self._prior_checked = False

    def get_version(self) -> str:
        return __version__

    def get_can_support_params(self) -> list[str]:
        return [*INPUTS, *own_names(self._model.space)]

    def get_can_provide_params(self) -> list[str]:
        return [
            name for name in _DERIVED if name in self.provides and name not in self.input_params
        ]

    def get_can_provide_methods(self) -> dict[str, Callable[..., Any]]:
        methods = super().get_can_provide_methods()
        offered = [name for name in _KEYS if name in self.provides]
        if "sigma_R" in offered and not self._model.has("power_linear"):
            offered.remove("sigma_R")
        return {name: methods[name] for name in offered}

    def must_provide(self, **requirements: Any) -> dict[str, None] | None:
        super().must_provide(**requirements)
        for product, options in requirements.items():
            way_out = "the option `provides` can leave it to CAMB"
            with self._aborting(f" (a likelihood asks for {product}; {way_out})"):
                self._promise(product, options or {})
        # With theta in its place, or H0 in extra_args, CAMB knows it.
        return None if "H0" in self.input_params else {"H0": None}

    def _promise(self, product: str, options: Mapping[str, Any]) -> None:
        """Check a requirement, and add it to the earlier ones."""
        if product in _DERIVED:
            self._derived.add(product)
            return
        missing = [key for key in _KEYS[product] if key not in options]
        if missing:
            raise SettingError(f"the requirement needs {' and '.join(missing)}")
        for key in ("hubble_units", "k_hunit"):
            if flag(key, options.get(key, False)):
                raise SettingError(f"Cobaya's products have no h in their units; remove {key}")

        z = in_units("z", options["z"], "1").ravel()
        for name in self._outputs(product, options):
            self._model.output(name).axes[0].check(z, self._model.trained_range)
            if product == "sigma_R":
                self._promise_sigma_R(name, in_units("R", options["R"], "Mpc"), z)
            elif product.startswith("Pk_"):
                k_max = float(in_units("k_max", options["k_max"], "1/Mpc"))
                self._redshifts[name] = np.union1d(self._redshifts.get(name, []), z)
                self._k_max[name] = max(self._k_max.get(name, 0.0), k_max)

    def _outputs(self, product: str, options: Mapping[str, Any]) -> list[str]:
        """The outputs of the model that a requirement needs."""
        if product in ("sigma8_z", "fsigma8"):
            return [product]
        pairs = np.reshape(list(options.get("vars_pairs") or grids.MATTER), (-1, 2)).tolist()
        kinds = [False] if product == "sigma_R" else np.ravel(options.get("nonlinear", True))
        return [self._output(kind, pair) for kind in kinds for pair in pairs]

    def _output(self, nonlinear: Any, pair: Sequence[str]) -> str:
        return grids.spectrum_name(self._model, flag("nonlinear", nonlinear), tuple(pair))

    def _promise_sigma_R(self, name: str, radii: Array, z: Array) -> None:
        if name in self._sigma_R:
            earlier = self._sigma_R[name]
            radii, z = np.append(earlier.R, radii), np.append(earlier.z, z)
        self._sigma_R[name] = SigmaR(
            self._model,
            np.unique(radii),
            np.unique(z),
            field=_FIELDS[name],
            extrapolate=self.extrapolate,
        )

    def initialize_with_provider(self, provider: Provider) -> None:
        super().initialize_with_provider(provider)
        with self._aborting():
            ignore = np.ravel(self.ignore or []).tolist()
            self._settings = read_settings(self._model, provider.model, self.input_params, ignore)
            self._settings.constants |= self.choices or {}
            split = attrs.evolve(self._settings.split, approximate=self.approximate_neutrinos)
            self._settings.split = split
            if "power" in self._redshifts:
                self._settings.check_nonlinear()
            if not self._prior_checked:
                self._prior_checked = True
                for note in filter(None, [*self._settings.notes, self._prior_warning()]):
                    self.mpi_warning("%s", note)

    def _prior_warning(self) -> str:
        prior = self.provider.model.prior
        parameterization = self.provider.model.parameterization
        knows_H0 = "H0" in (*self.input_params, *self._settings.constants)
        guessed = {} if knows_H0 else {"H0": _TYPICAL_H0}

        def allowed(points: Any) -> Iterator[dict[str, float]]:
            for point in points:
                params = parameterization.to_input(point)
                if -np.inf not in prior.logps_external(params):
                    yield {name: params[name] for name in self.input_params} | guessed

        def evaluate(params: Mapping[str, float]) -> None:
            self._evaluate({}, params)

        draws, edges = _draws_and_edges(prior)
        text = prior_warning(self._model.label, evaluate, allowed(draws), allowed(edges))
        if text and guessed:
            return f"{text}\n  H0 comes from CAMB, and was taken as {_TYPICAL_H0:g} here."
        return text

    def calculate(self, state: dict[Any, Any], want_derived: bool = True, **params: float) -> bool:
        with self._aborting():
            return self._rejections.admits(self._evaluate, state, params)

    def _evaluate(self, state: dict[Any, Any], params: Mapping[str, float]) -> None:
        """Check the point. Each spectrum waits until a likelihood says how far in k it needs it."""
        state["cosmology"] = self._settings.cosmology(params)
        spelled = self._model.derived(**state["cosmology"])
        lacking = sorted(self._derived - spelled.keys())
        if lacking:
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
        if name == "power" and name not in self._redshifts:  # or start-up has checked
            self._settings.check_nonlinear()
        if self.extrapolate:
            kmin = min(kmin or _LOWEST_K, _LOWEST_K)
            kmax = max(kmax or 0.0, self._k_max.get(name, 0.0))
        return grids.table(self._model, name, z, self.current_state["cosmology"], kmin, kmax)

    def get_Pk_grid(
        self, var_pair: Sequence[str] = grids.MATTER, nonlinear: bool = True
    ) -> tuple[Array, Array, Array]:
        """k in 1/Mpc, the requested redshifts in ascending order, and P(z, k) in Mpc^3."""
        with self._aborting():
            name = self._output(nonlinear, var_pair)
            if name not in self._redshifts:
                raise SettingError(
                    f"no requirement has nonlinear={nonlinear} and vars_pairs={list(var_pair)}"
                )
            state, key = self.current_state, ("Pk_grid", name)
            if key not in state:
                z = self._redshifts[name].copy()
                k, power = self._table(name, z)
                state[key] = k, z, power
            return state[key]

    def get_Pk_interpolator(
        self,
        var_pair: Sequence[str] = grids.MATTER,
        nonlinear: bool = True,
        extrap_kmin: float | None = None,
        extrap_kmax: float | None = None,
    ) -> PowerSpectrumInterpolator:
        """An interpolator over all the model's redshifts. It extrapolates with emulib's tails."""
        with self._aborting():
            name = self._output(nonlinear, var_pair)
            kmin = grids.optional_number("extrap_kmin", extrap_kmin, "1/Mpc")
            kmax = grids.optional_number("extrap_kmax", extrap_kmax, "1/Mpc")
            state, key = self.current_state, ("Pk_interpolator", name, kmin, kmax)
            if key not in state:
                z = grids.redshifts(self._model)
                k, power = self._table(name, z, kmin, kmax)
                state[key] = PowerSpectrumInterpolator(z, k, np.log(power), kmin, kmax, logP=True)
            return state[key]

    def get_sigma_R(self, var_pair: Sequence[str] = grids.MATTER) -> tuple[Array, Array, Array]:
        """The requested z, and R in Mpc, each in ascending order, and the linear sigma(z, R)."""
        with self._aborting():
            name = self._output(False, var_pair)
            if name not in self._sigma_R:
                raise SettingError(f"no requirement for sigma_R has vars_pairs={list(var_pair)}")
            state, key = self.current_state, ("sigma_R", name)
            if key not in state:
                sigma = self._sigma_R[name]
                state[key] = sigma.z.copy(), sigma.R.copy(), sigma(**state["cosmology"])
            return state[key]

    def get_sigma8_z(self, z: Any) -> Array:
        """sigma8 of all matter, in the order of `z`."""
        with self._aborting():
            return np.atleast_1d(self._model.sigma8(z, **self.current_state["cosmology"]))

    def get_fsigma8(self, z: Any) -> Array:
        """f sigma8 as CAMB defines it, in the order of `z`."""
        with self._aborting():
            return np.atleast_1d(self._model.fsigma8(z, **self.current_state["cosmology"]))

    def close(self, *args: Any) -> None:
        report = self.log.warning if self._rejections.causes else self.log.info
        report("%s", self._rejections)


def _draws_and_edges(prior: Any) -> tuple[Array, list[Array]]:
    """Random points of a prior, and those with one parameter at an end and the rest typical."""
    if not prior.d():
        return np.empty((1, 0)), []
    draws = prior.sample(PRIOR_DRAWS, ignore_external=True, random_state=np.random.default_rng(0))
    ends = np.where(np.isfinite(prior.bounds()), prior.bounds(), prior.bounds(1 - 2 * EDGE))
    middle = np.median(draws, axis=0)
    edges = [np.where(one, end, middle) for one in np.eye(prior.d(), dtype=bool) for end in ends.T]
    return draws, edges
