"""A model as a Cobaya theory, in the place of CAMB or beside it."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from cobaya.theories.camb import CAMB
from cobaya.theories.cosmo import BoltzmannBase
from cobaya.theory import Provider, Theory

from emulib.cosmology import MatterPower
from emulib.cosmology.parameters import own_names
from emulib.data.arguments import flag
from emulib.errors import SettingError, UnsupportedError
from emulib.interfaces import cobaya_settings, grids, recipes
from emulib.interfaces.background import Background
from emulib.interfaces.cobaya_prior import draws_and_edges
from emulib.interfaces.cobaya_products import Products
from emulib.interfaces.cobaya_requests import (
    AMPLITUDES,
    BACKGROUND,
    BACKGROUND_PARAMETERS,
    PRODUCTS,
    RENAMES,
    Requests,
)
from emulib.interfaces.coverage import Coverage, check_choice
from emulib.interfaces.physics import Rejected
from emulib.numerics.arrays import slack
from emulib.storage.registry import load_card
from emulib.version import __version__


class MatterPowerTheory(Products):
    """A model as a theory, in the place of Cobaya's `camb` or beside it.

    It provides `Pk_grid`, `Pk_interpolator`, `sigma_R`, `sigma8_z`, `fsigma8` and the derived
    `sigma8`, `S8`, `As` and `logA`, with k in 1/Mpc, R in Mpc and P in Mpc^3. Unless another theory
    does, it also provides `Hubble`, the distances and the derived parameters of the background. It
    takes the parameters and options of Cobaya's CAMB, and also `S8` or `sigma8_input` as the
    amplitude.

    Attributes
    ----------
    model : str or MatterPower, optional
        What `emulib.load` takes, or a loaded model. By default it is the shipped one for the
        `halofit_version`, or else `hmcode`.
    extra_args : dict
        As for `camb`. Beside `camb`, give them to that.
    outside : {"compute", "reject"}
        Whether a point outside the domain is computed by the model's source, or gets zero
        likelihood.
    extrapolate : bool
        Give grids tails, down to 1e-5/Mpc and up to a `k_max` past the trained range, and accept a
        `sigma_R` that leans on them.
    approximate_neutrinos : bool
        Treat any split of `mnu` that the model lacks as its own.
    ignore : list of str
        Settings of CAMB that need not reach the spectrum.
    choices : dict
        The word for each of the model's own parameters that is a `Choice`.
    provides : list of str
        List fewer to leave the other products to CAMB.

    Examples
    --------
    >>> info["theory"] = {
    ...     "emulib.interfaces.cobaya.MatterPowerTheory": {
    ...         "extra_args": {"halofit_version": "takahashi", "num_massive_neutrinos": 3}
    ...     }
    ... }
    """

    bibtex_file = "cobaya.bibtex"

    model: Any = None
    extra_args: Mapping[str, Any] | None = None
    outside: str = "compute"
    extrapolate: bool = False
    approximate_neutrinos: bool = False
    ignore: Sequence[str] = ()
    choices: Mapping[str, str] | None = None
    provides: Sequence[str] = (*PRODUCTS, *AMPLITUDES)
    speed: float = 500

    # The other options of camb, so that its block is taken as it stands.
    path: str | None = None
    ignore_obsolete: bool = False
    external_primordial_pk: bool = False
    use_non_linear_ratio: bool = False
    renames: Mapping[str, str] = RENAMES
    get_auto_covmat = BoltzmannBase.get_auto_covmat

    _at_resume_prefer_new = (*Theory._at_resume_prefer_new, "outside")

    @classmethod
    def get_desc(cls, info: Mapping[str, Any] | None = None) -> str:
        """For `cobaya-bib`, which shows the chosen model to this method alone."""
        version = ((info or {}).get("extra_args") or {}).get("halofit_version")
        model = (info or {}).get("model") or recipes.model_for(version)
        card = model.card if hasattr(model, "card") else load_card(model)
        papers = "; ".join(card.citations) or "its card names no paper"
        return rf"The matter power spectrum from emulib \cite{{emulib}}. For the model: {papers}."

    # Setting up

    def initialize(self) -> None:
        for name in ("extrapolate", "approximate_neutrinos"):
            flag(name, getattr(self, name))
        with self._aborting():
            check_choice(self.outside)
        self.ignored = np.ravel(self.ignore or []).tolist()
        self._prior_checked_for: Any = None

    @functools.cached_property
    def _others(self) -> list[Theory]:
        return cobaya_settings.other_theories(MatterPowerTheory)

    @functools.cached_property
    def _camb(self) -> CAMB | None:
        return next((theory for theory in self._others if isinstance(theory, CAMB)), None)

    @functools.cached_property
    def _model(self) -> MatterPower:
        with self._aborting():
            extra = cobaya_settings.extra_args(self.extra_args, self._camb)
            version = None if "halofit_version" in self.ignored else extra.get("halofit_version")
            model = grids.matter_power(self.model or recipes.model_for(version))
            for name in self.choices or {}:
                if name not in own_names(model.space):
                    raise SettingError(f"`choices` has {name}, which is not the model's own")
            return model

    @functools.cached_property
    def _requests(self) -> Requests:  # type: ignore[override]
        return Requests(self._model, self.extrapolate)

    @functools.cached_property
    def _coverage(self) -> Coverage:
        return Coverage(self._model, self.outside, "`outside: reject`")

    def _left_to_us(self, names: Iterable[str]) -> list[str]:
        """Those parts of the background that no other theory offers."""
        if any(isinstance(theory, BoltzmannBase) for theory in self._others):
            return []
        offered: set[str] = set()
        for theory in self._others:
            offered.update(theory.get_can_provide(), theory.get_can_provide_methods())
            offered.update(theory.get_can_provide_params())
        return [name for name in names if name not in offered]

    def get_version(self) -> str:
        return __version__

    def get_can_support_params(self) -> list[str]:
        alone = () if self._camb else cobaya_settings.IN_PLACE_OF_CAMB
        return [*cobaya_settings.INPUTS, *alone, *own_names(self._model.space)]

    def get_can_provide_params(self) -> list[str]:
        names = [name for name in AMPLITUDES if name in self.provides]
        names += self._left_to_us(BACKGROUND_PARAMETERS)
        return [name for name in names if name not in self.input_params]

    def get_can_provide_methods(self) -> dict[str, Callable[..., Any]]:
        methods = super().get_can_provide_methods()
        offered = [name for name in PRODUCTS if name in self.provides]
        if "sigma_R" in offered and not self._model.has("power_linear"):
            offered.remove("sigma_R")
        return {name: methods[name] for name in (*offered, *self._left_to_us(BACKGROUND))}

    def must_provide(self, **requirements: Any) -> dict[str, None] | None:
        super().must_provide(**requirements)
        for product, options in requirements.items():
            way_out = "; the option `provides` can leave it to CAMB" if product in PRODUCTS else ""
            with self._aborting(f" (the run asks for {product}{way_out})"):
                self._requests.add(product, options or {})
        # With theta in its place, or H0 in its extra_args, another theory may know it.
        return None if "H0" in self.input_params or self._left_to_us(["H0"]) else {"H0": None}

    def initialize_with_provider(self, provider: Provider) -> None:
        super().initialize_with_provider(provider)
        with self._aborting():
            self._settings = cobaya_settings.read_settings(
                self._model, provider.model, self, self._camb
            )
            if any(kind.nonlinear for kind in self._requests.k_max):
                self._settings.check_nonlinear()
            notes = self._settings.notes if self._prior_checked_for is None else []
            for note in filter(None, [*notes, self._check_prior(provider.model)]):
                self.mpi_warning("%s", note)

    def _check_prior(self, whole: Any) -> str:
        """Try the prior, which also refuses at set-up what would stop the run at its first step."""
        needs = self._requests.needs
        if self._prior_checked_for == (needs.spectra, needs.rdrag):
            return ""
        self._prior_checked_for = needs.spectra, needs.rdrag
        names = {*self.input_params, "cosmomc_theta", "thetastar"}
        if not {"H0", "cosmomc_theta", "thetastar"} & {
            *whole.input_params,
            *self._settings.constants,
        }:
            return "H0 comes from another theory, so the prior can't be held against the domain."

        def cosmologies(points: Iterable[Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
            for point in points:
                params = {name: point[name] for name in names if name in whole.input_params}
                with contextlib.suppress(Rejected):  # no H0 gives its angle
                    cosmology = self._settings.cosmology(params, rough=True)
                    self._check_k_max(cosmology)
                    yield cosmology

        self._check_amplitudes()
        draws, edges = draws_and_edges(whole)
        return self._coverage.check_prior(cosmologies(draws), cosmologies(edges), needs)

    def _check_amplitudes(self) -> None:
        model = self._model
        if not (model.has("As") or model.has("sigma8")):
            lacks = (
                ("sigma8", "S8") if "As" in model.space or "logA" in model.space else ("As", "logA")
            )
            for name in self._requests.parameters.intersection(lacks):
                raise UnsupportedError(
                    f"{model.label} can't derive {name}; remove it, or use another model"
                )

    def _check_k_max(self, cosmology: Mapping[str, Any]) -> None:
        for kind, k_max in self._requests.k_max.items():
            highest = grids.k_limits(self._model, kind, cosmology["H0"] / 100)[1]
            if not self.extrapolate and k_max > slack(0, highest)[1]:
                raise UnsupportedError(
                    f"a likelihood asks for k_max={k_max:g}/Mpc, and {self._model.label} ends at "
                    f"{highest:.6g}; set `extrapolate: true` to add tails"
                )

    # Each point

    def calculate(self, state: dict[Any, Any], want_derived: bool = True, **params: float) -> bool:
        """Place the point. Each spectrum waits until a likelihood says how far in k it needs it."""
        with self._aborting():
            try:
                cosmology = self._settings.cosmology(params)
                self._check_k_max(cosmology)
                state["universe"] = self._coverage.universe(cosmology, self._requests.needs)
                state["parameters"] = self._parameters(state["universe"].derived, params)
            except Rejected:
                return False
        state["derived"] = {name: self._named(state, name) for name in self.output_params}
        return True

    def _parameters(self, spelled: dict[str, Any], params: Mapping[str, float]) -> dict[str, Any]:
        """The derived parameters, by CAMB's names. Those that cost time come only if asked for."""
        wanted = self._requests.parameters
        if wanted <= spelled.keys():
            return spelled
        background = Background(spelled)
        found = spelled | background.parameters()
        if "age" in wanted:
            found["age"] = background.age()
        history = self._settings.history(background.cosmology, params)
        return found | {name: history[name] for name in wanted - found.keys()}

    @staticmethod
    def _named(state: Mapping[Any, Any], name: str) -> float:
        return state["parameters"][RENAMES.get(name, name)]

    def get_param(self, p: str) -> float:
        return self._named(self.current_state, p)

    def close(self, *args: Any) -> None:
        coverage = self.__dict__.get("_coverage")
        if coverage is not None:
            is_notable = coverage.computed or coverage.rejected
            (self.log.warning if is_notable else self.log.info)("%s", coverage)
