"""The Cobaya theory: its options, what it offers, and its work at each point."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from cobaya.theories.cosmo import BoltzmannBase
from cobaya.theory import Provider, Theory

from emulib.cosmology.parameters import own_names
from emulib.data.arguments import flag
from emulib.interfaces import recipes
from emulib.interfaces.background import Rejected
from emulib.interfaces.cobaya.products import Products
from emulib.interfaces.cobaya.requests import (
    AMPLITUDES,
    BACKGROUND,
    BACKGROUND_PARAMETERS,
    PRODUCTS,
    RENAMES,
)
from emulib.interfaces.cobaya.settings import COBAYA, IN_PLACE_OF_CAMB
from emulib.registry import load_card
from emulib.version import __version__


class MatterPowerTheory(Products):
    """A model as a theory, in the place of Cobaya's `camb` or beside it.

    It takes the parameters and options of Cobaya's CAMB, and also `S8` or `sigma8_input` as the
    amplitude. It provides these, with k in 1/Mpc, R in Mpc and P in Mpc^3:

    - From the model: `Pk_grid` and `Pk_interpolator`, for any pair of `delta_tot`, `delta_nonu` and
      `Weyl`; `sigma_R`, `sigma8_z`, `fsigma8`; and `sigma8`, `S8`, `As`, `logA` and `rdrag`.
    - Unless another theory does, from formulae: `Hubble`, `comoving_radial_distance`,
      `angular_diameter_distance` and its `_2`, `Omega_b`, `Omega_cdm`, `Omega_nu_massive`; and
      `H0`, `omegam`, `omegab`, `omegac`, `omeganu`, `omnuh2`, `omegal`, `N_eff` and `age`.
    - From CAMB's thermal history, if that is installed: `zstar`, `thetastar`, `zdrag` and their
      kin; `zrei`, `yheused`, `YpBBN` and `DH`.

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
        self._warned: set[str] = set()

    def _left_to_us(self, names: Iterable[str]) -> list[str]:
        """Those parts of the background that no other theory offers."""
        offered: set[str] = set()
        for theory in self._settings.others:
            if isinstance(theory, BoltzmannBase):
                return []
            offered.update(theory.get_can_provide(), theory.get_can_provide_methods())
            offered.update(theory.get_can_provide_params())
        return [name for name in names if name not in offered]

    def get_version(self) -> str:
        return __version__

    def get_can_support_params(self) -> list[str]:
        alone = () if self._settings.camb else IN_PLACE_OF_CAMB
        return [*COBAYA.names, *alone, *own_names(self._settings.model.space)]

    def get_can_provide_params(self) -> list[str]:
        names = [name for name in AMPLITUDES if name in self.provides]
        names += self._left_to_us(BACKGROUND_PARAMETERS)
        return [name for name in names if name not in self.input_params]

    def get_can_provide_methods(self) -> dict[str, Callable[..., Any]]:
        methods = super().get_can_provide_methods()
        lacking = () if self._settings.model.has("power_linear") else ("sigma_R",)
        offered = [name for name in PRODUCTS if name in self.provides and name not in lacking]
        return {name: methods[name] for name in (*offered, *self._left_to_us(BACKGROUND))}

    def must_provide(self, **requirements: Any) -> dict[str, None] | None:
        super().must_provide(**requirements)
        for product, options in requirements.items():
            way_out = "; the option `provides` can leave it to CAMB" if product in PRODUCTS else ""
            with self._aborting(f" (the run asks for {product}{way_out})"):
                self._settings.requests.add(product, options or {})
        # With theta in its place, or H0 in its extra_args, another theory may know it.
        return None if "H0" in self.input_params or self._left_to_us(["H0"]) else {"H0": None}

    def initialize_with_provider(self, provider: Provider) -> None:
        """Check the whole run. Cobaya calls this again when a requirement is added."""
        super().initialize_with_provider(provider)
        with self._aborting():
            found = self._settings.check(provider.model)
        for warning in (warning for warning in found if warning not in self._warned):
            self.mpi_warning("%s", warning)
        self._warned.update(found)

    # Each point

    def calculate(self, state: dict[Any, Any], want_derived: bool = True, **params: float) -> bool:
        """Place the point. Each spectrum waits until a likelihood says how far in k it needs it."""
        settings, requests = self._settings, self._settings.requests
        with self._aborting():
            try:
                universe = settings.coverage.universe(settings.point(params), requests.needs)
                found = universe.background.parameters(requests.parameters)
            except Rejected:
                return False
        state |= {"universe": universe, "parameters": found}
        state["derived"] = {name: found[RENAMES.get(name, name)] for name in self.output_params}
        return True

    def get_param(self, p: str) -> float:
        return self.current_state["parameters"][RENAMES.get(p, p)]

    def close(self, *args: Any) -> None:
        if "_settings" in vars(self):
            coverage = self._settings.coverage
            is_notable = coverage.computed or coverage.rejected
            (self.log.warning if is_notable else self.log.info)("%s", coverage)
