"""Spectra from the Core Cosmology Library (Chisari et al. 2019), and its N-body emulators."""

import contextlib
import functools
import itertools
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any, ClassVar, NamedTuple

import attrs
import numpy as np

from emulib import Constraint, DomainError, ParameterSpace, SettingError, SimulationError
from emulib.cosmology.parameters import STANDARD, convert
from emulib.cosmology.power.simulator import RECIPES, SpectrumSimulator
from emulib.parts.lookup import optional_import
from emulib_backends.simulators.camb import accuracy_target


class _Model(NamedTuple):
    ccl_name: str
    title: str
    citation: str
    ignores: tuple[str, ...] = ("nrun",)
    # Where CCL's table ends. Past it, CCL extrapolates without a word.
    k_range: tuple[float, float] = (1e-4, 50)
    z_max: float = 9


_fit = functools.partial(_Model, ignores=("nrun", "mnu", "nnu"))
_mira_titan = functools.partial(_Model, ignores=("nrun", "nnu"), k_range=(1e-3, 5), z_max=2.02)
_EISENSTEIN_HU = "Eisenstein and Hu 1998, ApJ 496, 605"
_LINEAR = {
    "camb": _Model(
        "boltzmann_camb",
        "CAMB",
        "Lewis, Challinor and Lasenby 2000, ApJ 538, 473",
        k_range=(1e-4, 10),
    ),
    "class": _Model(
        "boltzmann_class",
        "CLASS",
        "Blas, Lesgourgues and Tram 2011, JCAP 07, 034",
        k_range=(1e-4, 45),
    ),
    "eisenstein_hu": _fit("eisenstein_hu", "Eisenstein and Hu's fit", _EISENSTEIN_HU),
    "eisenstein_hu_nowiggles": _fit(
        "eisenstein_hu_nowiggles", "Eisenstein and Hu's smooth fit", _EISENSTEIN_HU
    ),
    "bbks": _fit("bbks", "the BBKS fit", "Bardeen, Bond, Kaiser and Szalay 1986, ApJ 304, 15"),
}
_BOLTZMANN_PACKAGES = {"camb": "camb", "class": "classy"}
_EMULATORS = {
    "mira_titan_iv": _mira_titan(
        "CosmicemuMTIVPk", "Mira-Titan IV", "Moran et al. 2022, arXiv:2207.12345"
    ),
    "mira_titan_ii": _mira_titan(
        "CosmicemuMTIIPk", "Mira-Titan II", "Lawrence et al. 2017, arXiv:1705.03388"
    ),
}
_NONLINEAR = {
    "halofit": _Model("halofit", RECIPES["halofit"].title, RECIPES["halofit"].citation)
} | _EMULATORS

# The emulators bound (-w0 - wa)^(1/4) by 0.3 and 1.29, and Omega_nu h^2 by 0.01.
_EARLY_W = Constraint({"w0": 1, "wa": 1}, -(1.29**4), -(0.3**4))
_MIRA_TITAN = ParameterSpace(
    {
        "ommh2": (0.12, 0.155),
        "ombh2": (0.0215, 0.0235),
        "h": (0.55, 0.85),
        "ns": (0.85, 1.05),
        "sigma8": (0.7, 0.9),
        "w0": (-1.3, -0.7),
        "wa": (-2.07, 1.292),
        "mnu": (0, 0.93),
    },
    [_EARLY_W],
)


@functools.cache
def _emulator(ccl_name: str) -> Any:
    return getattr(optional_import("pyccl", "ccl"), ccl_name)("tot")


@attrs.frozen
class CCL(SpectrumSimulator):
    """Total-matter spectra from pyccl. What a model would ignore or extrapolate is refused.

    No model takes `nrun`. Mira-Titan and the fitting formulae need `sigma8` or `S8` and the
    standard `nnu`, and the formulae need `mnu = 0`.

    Parameters
    ----------
    space, k, z
        As for `CAMB`, but flat, with three equal neutrinos. k starts at 1e-4/Mpc and ends at 10
        with "camb", 45 with "class" and 50 with a formula; z ends at 9. Mira-Titan needs k from
        1e-3 to 5, z up to 2.02 and a space inside `CCL.MIRA_TITAN`.
    nonlinear : {"halofit", "mira_titan_iv", "mira_titan_ii", "none"}
        The model of `power`.
    linear : {"camb", "class", "eisenstein_hu", "eisenstein_hu_nowiggles", "bbks", "none"}
        The model of `power_linear`: by default "camb", or "none" beside Mira-Titan. The first two
        need emulib's extras of those names.

    Examples
    --------
    >>> nbody = CCL(CCL.MIRA_TITAN, nonlinear="mira_titan_iv", z=[0, 1])
    """

    name = "ccl"
    MIRA_TITAN: ClassVar = _MIRA_TITAN
    nonlinear: str = "halofit"
    linear: str = attrs.Factory(
        lambda self: "none" if self.nonlinear in _EMULATORS else "camb", takes_self=True
    )

    def __attrs_post_init__(self) -> None:
        self.check_among("linear", [*_LINEAR, "none"])
        self.check_among("nonlinear", [*_NONLINEAR, "none"])
        if self.linear == "none" and self.nonlinear not in _EMULATORS:
            raise SettingError(
                f"nonlinear={self.nonlinear!r} needs a linear model: {', '.join(_LINEAR)}"
            )
        super().__attrs_post_init__()
        for model in self._models.values():
            self.check_grid(*model.k_range, model.z_max)
            self.check_held(
                {name: STANDARD[name] for name in model.ignores}, f"With {model.title}, CCL"
            )
            if "nnu" in model.ignores and self.amplitude:  # those are fits, in terms of sigma8
                raise SettingError(
                    f"{model.title} needs the amplitude as sigma8 or S8, not as As or logA"
                )
        if self.nonlinear in _EMULATORS:
            self._check_space()

    @property
    def _models(self) -> dict[str, _Model]:
        """By the output's name."""
        chosen = {"power": _NONLINEAR.get(self.nonlinear), "power_linear": _LINEAR.get(self.linear)}
        return {name: model for name, model in chosen.items() if model}

    @property
    def amplitude(self) -> str | None:
        """sigma8, if the space sets As. CCL does not report As."""
        return "sigma8" if super().amplitude == "sigma8" else None

    def spectra(self) -> Sequence[str]:
        return list(self._models)

    def provenance(self) -> dict[str, str]:
        optional_import("pyccl", "ccl")
        titles = [model.title for model in self._models.values()]
        if self.linear in _BOLTZMANN_PACKAGES:
            package = _BOLTZMANN_PACKAGES[self.linear]
            optional_import(package, self.linear)
            titles[-1] += f" {version(package)}"
        return self.origin(
            f"CCL {version('pyccl')}, {' and '.join(titles)}; flat, three degenerate neutrinos",
            ["Chisari et al. 2019, ApJS 242, 2", *(m.citation for m in self._models.values())],
            halofit_version=RECIPES.get(self.nonlinear, RECIPES["none"]).version,
        )

    def solve(self, cosmology: Mapping[str, float]) -> Mapping[str, Any]:
        ccl = optional_import("pyccl", "ccl")
        self.provenance()  # says how to install a missing Boltzmann code
        if self.nonlinear in _EMULATORS:
            cosmology = self._inside_emulator(cosmology)
        # CCL sets CAMB's accuracy to this, for the whole process.
        restoring = accuracy_target(0) if self.linear == "camb" else contextlib.nullcontext()
        try:
            with restoring:
                return self._spectra(self._universe(ccl, cosmology))
        except (ccl.CCLError, ValueError) as error:
            raise SimulationError(f"CCL failed: {error}") from error

    def _spectra(self, universe: Any) -> dict[str, Any]:
        methods = {
            "power": universe.nonlin_matter_power,
            "power_linear": universe.linear_matter_power,
        }
        found = {
            name: [methods[name](self.k, 1 / (1 + z)) for z in self.z] for name in self._models
        }
        return found | ({"sigma8": universe.sigma8()} if self.amplitude else {})

    def _universe(self, ccl: Any, c: Mapping[str, float]) -> Any:
        h2 = c["h"] ** 2
        settings = {
            "Omega_b": c["ombh2"] / h2,
            "h": c["h"],
            "n_s": c["ns"],
            "w0": c["w0"],
            "wa": c["wa"],
            "Neff": c["nnu"],
            "m_nu": c["mnu"],
            "mass_split": "equal",
        } | ({"sigma8": c["sigma8"]} if "sigma8" in c else {"A_s": c["As"]})
        # CCL's neutrino density is 0.1% below ours; cold matter makes up for it, so that ommh2
        # holds.
        neutrinos = ccl.Cosmology(Omega_c=c["omch2"] / h2, **settings)["Omega_nu_mass"]
        if self.linear != "none":
            settings["transfer_function"] = _LINEAR[self.linear].ccl_name
        if self.nonlinear in _EMULATORS:
            settings["matter_power_spectrum"] = _emulator(_EMULATORS[self.nonlinear].ccl_name)
        return ccl.Cosmology(
            Omega_c=(c["ommh2"] - c["ombh2"]) / h2 - neutrinos,
            extra_parameters={
                "camb": {"dark_energy_model": "ppf", "kmax": _LINEAR["camb"].k_range[1]}
            },
            **settings,
        )

    def _check_space(self) -> None:
        """Refuse a space that reaches outside the emulator's now, rather than run by run."""
        steps = np.eye(len(self.space)) / 2
        corners = list(itertools.product((0, 1), repeat=len(self.space)))
        # The faces' centres too, since constraints can cut off every corner.
        points = self.space.from_unit(np.vstack([0.5 - steps, 0.5 + steps, corners]))
        for point in points[self.space.contains(points)]:
            try:
                self._inside_emulator(convert(**self.space.columns(point)))
            except DomainError as error:
                raise SettingError(f"{error}; narrow the space to within {_MIRA_TITAN}") from None

    def _inside_emulator(self, cosmology: Mapping[str, float]) -> dict[str, float]:
        """The cosmology, checked, and moved off the edges, where CCL refuses rounding errors."""
        point = np.array([[cosmology[name] for name in _MIRA_TITAN.names]])
        _MIRA_TITAN.check(point, f"the range of {_EMULATORS[self.nonlinear].title}")
        margin = 1e-10
        inside = np.clip(point[0], _MIRA_TITAN.low + margin, _MIRA_TITAN.high - margin)
        c = dict(cosmology) | dict(zip(_MIRA_TITAN.names, inside.tolist(), strict=True))
        low, high = _EARLY_W.bounds
        return c | {"wa": min(max(c["wa"], low + margin - c["w0"]), high - margin - c["w0"])}
