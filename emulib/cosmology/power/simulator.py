"""What the simulators of the matter power spectrum share: names, units and checks on input."""

import json
from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.cosmology.parameters import (
    MASS_SPLITS,
    STANDARD,
    check_names,
    convert,
    derivations,
    spellings,
    unmentioned,
)
from emulib.data.arguments import in_units
from emulib.data.outputs import Axis, Output, as_grid
from emulib.data.space import Constraint, ParameterSpace
from emulib.errors import DomainError, SettingError
from emulib.simulator import Simulator

DEFAULT_SPACE = ParameterSpace(
    {
        "ommh2": (0.07, 0.29),
        "ombh2": (0.017, 0.028),
        "h": (0.55, 0.91),
        "ns": (0.84, 1.1),
        "sigma8": (0.4, 1.3),
        "w0": (-2, 0.2),
        "wa": (-3, 2),
        "mnu": (0, 0.6),
    },
    [Constraint({"w0": 1, "wa": 1}, high=-0.3)],
)


class Recipe(NamedTuple):
    """A fit for the non-linear spectrum, with its name in CAMB's `halofit_version`."""

    version: str
    title: str
    citation: str


RECIPES = {
    "hmcode2016": Recipe("mead2016", "HMcode-2016", "Mead et al. 2016, MNRAS 459, 1468"),
    "hmcode": Recipe(
        "mead2020", "HMcode-2020", "Mead, Brieden, Troester and Heymans 2021, MNRAS 502, 1401"
    ),
    "halofit": Recipe("takahashi", "Halofit (Takahashi)", "Takahashi et al. 2012, ApJ 761, 152"),
    "none": Recipe("none", "linear theory", ""),
}
"""By the simulators' setting `nonlinear`."""
_BEYOND_THE_USUAL = {"omk": 0.0, "mass_split": "equal"}
_FEEDBACK = ("logT_AGN", "A_baryon", "eta_baryon")
_UNITS = {"power_linear_weyl": "1/Mpc", "rdrag": "Mpc"}
_VOLUMES = {"1/Mpc": "Mpc^3", "h/Mpc": "(Mpc/h)^3"}
_SAME = attrs.cmp_using(np.array_equal)


def _wavenumbers(k: Any, simulator: Any) -> Array:
    return as_grid(in_units("k", k, simulator.k_units))


def _with_standard_values(space: ParameterSpace) -> ParameterSpace:
    names = [*space.ranges, *space.fixed]
    check_names(names)
    fixed = space.fixed | unmentioned(STANDARD, names)
    ends = space.ranges | {name: (value, value) for name, value in fixed.items()}
    if ends["nnu"][0] < STANDARD["nnu"] * (1 - 1e-6) and ends["mnu"][1] > 0:
        # The neutrinos' density then depends on their split, so a model must know it to get omch2.
        fixed |= unmentioned({"mass_split": "equal"}, names)  # type: ignore[dict-item]
    return attrs.evolve(space, fixed=fixed)


@attrs.frozen
class SpectrumSimulator(Simulator):
    """A code that computes P(k, z), in Mpc^3 at `k` in 1/Mpc.

    The space may use any of our spellings. A parameter that it leaves out is fixed at its standard
    value: w0 = -1, wa = 0, mnu = 0, nnu = 3.044, nrun = 0, omk = 0, and three equal neutrino
    masses.
    """

    general: ClassVar[bool] = False
    """Whether the code takes curvature, each `mass_split`, and massive neutrinos with any `nnu`."""
    k_units: ClassVar[str] = "1/Mpc"
    k_grid: ClassVar[tuple[float, float, int]] = (1e-3, 5, 200)
    """The ends and the length of the default `k`."""

    space: ParameterSpace = attrs.field(default=DEFAULT_SPACE, converter=_with_standard_values)
    k: Array = attrs.field(
        default=attrs.Factory(lambda self: np.geomspace(*self.k_grid), takes_self=True),
        converter=attrs.Converter(_wavenumbers, takes_self=True),  # type: ignore[misc]
        eq=_SAME,
        hash=False,
    )
    z: Array = attrs.field(
        factory=lambda: np.linspace(0, 2, 9), converter=as_grid, eq=_SAME, hash=False
    )

    def __attrs_post_init__(self) -> None:
        known = derivations([*self.space.ranges, *self.space.fixed])
        for name in ("h", "ombh2", "ommh2", "ns", "sigma8"):
            if not any(other in known for other in spellings(name)):
                raise SettingError(
                    f"the space needs a range or a value for {' or '.join(spellings(name))}"
                )
        for name in _FEEDBACK:
            if name in self.space and not any(name in self.feedback(o) for o in self.spectra()):
                raise SettingError(
                    f"{self.name} has no feedback with these settings; take {name} out"
                )
        self.check_held({} if self.general else _BEYOND_THE_USUAL, self.name)
        splits = set(self.space.options("mass_split"))
        if "mass_split" in self.space and not (splits and splits <= set(MASS_SPLITS)):
            raise SettingError(f"mass_split must be among {', '.join(MASS_SPLITS)}")
        if self.outputs[0].axes[0].values.min() < 0:
            raise SettingError(f"z={self.z.min():g} is negative")

    @abstractmethod
    def spectra(self) -> Sequence[str]:
        """The names of the outputs, a spectrum first."""

    @abstractmethod
    def solve(self, cosmology: Mapping[str, float]) -> Mapping[str, Any]:
        """The outputs, and the `amplitude`, for a checked cosmology in all its spellings."""

    def feedback(self, output: str) -> Sequence[str]:
        """The parameters of baryonic feedback that an output depends on."""
        return ["logT_AGN"] if output == "power_feedback" else []

    @property
    def amplitude(self) -> str | None:
        """The amplitude that is an output: whichever of As and sigma8 the space does not set."""
        return "As" if "sigma8" in self.space or "S8" in self.space else "sigma8"

    @property
    def outputs(self) -> Sequence[Output]:
        return [self.output_named(name) for name in (*self.spectra(), self.amplitude) if name]

    def output_named(self, name: str) -> Output:
        """The axes and units of a spectrum, of sigma8_z or fsigma8, or of one number."""
        z, k = Axis("z", self.z, log=True, shift=1.0), Axis("k", self.k, self.k_units, log=True)
        axes = [z, k] if name.startswith("power") else [z] * (name in ("sigma8_z", "fsigma8"))
        units = _UNITS.get(name, _VOLUMES[self.k_units] if name.startswith("power") else "1")
        ignores = [p for p in _FEEDBACK if p in self.space.ranges and p not in self.feedback(name)]
        return Output(name, axes, units, log=True, ignores=ignores)

    def run(self, **parameters: Any) -> Mapping[str, Any]:
        return self.solve(self.cosmology(parameters))

    def cosmology(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """All the spellings that follow from `parameters`, checked: the codes take any nonsense."""
        stated: dict[str, Any] = _BEYOND_THE_USUAL | self.space.fixed | dict(parameters)
        split = stated.pop("mass_split")
        with np.errstate(all="ignore"):
            converted = convert(**{n: np.float64(v) for n, v in stated.items()}, mass_split=split)
        values: dict[str, Any] = {n: float(v) for n, v in converted.items() if n != "mass_split"}
        for name, value in values.items():
            if not np.isfinite(value):
                raise DomainError(f"{name}={value} is not a finite number")
            if name in ("h", "ombh2", "omch2", "sigma8", "As", "nnu") and value <= 0:
                raise DomainError(f"{name}={value:.6g} must be positive")
        if values["mnu"] < 0:
            raise DomainError(f"mnu={values['mnu']:.6g} must not be negative")
        if not self.general and values["mnu"] > 0 and values["nnu"] < STANDARD["nnu"] * (1 - 1e-6):
            raise DomainError(
                f"nnu={values['nnu']:.6g} is too low for three massive neutrinos, 3.044"
            )
        if values["w0"] + values["wa"] > 0:
            raise DomainError(f"w0 + wa={values['w0'] + values['wa']:.6g} must not be positive")
        return values | {"mass_split": split}

    def origin(self, source: str, citations: Iterable[str], **physics: str) -> dict[str, str]:
        """What `provenance` returns. `physics` is for programs to read: see `Card.physics`."""
        papers = "\n".join(filter(None, citations))
        return {"source": source, "citations": papers, "physics": json.dumps(physics)}

    def check_held(self, held: Mapping[str, Any], model: str) -> None:
        """Refuse a space with other than these values, for parameters that `model` would ignore."""
        stated = {**_BEYOND_THE_USUAL, **self.space.fixed, **self.space.ranges}
        for name in (name for name in held if stated[name] != held[name]):
            raise SettingError(
                f"{model} would ignore {name}, and takes only {name}={held[name]!r}; fix it at "
                "that, or use the simulator camb"
            )

    def check_among(self, setting: str, known: Collection[str]) -> None:
        """Refuse a setting that is none of the `known` words."""
        (*others, last), value = known, getattr(self, setting)
        if value not in known:
            raise SettingError(f"{setting} must be {', '.join(others)} or {last}, not {value!r}")

    def check_kmax(self, kmax: float) -> None:
        """Refuse a linear calculation that ends too soon for sigma8's integral, or for `k`."""
        if not 1 <= kmax < np.inf:
            raise SettingError(
                f"kmax must be at least 1/Mpc, for sigma8 to be right, and finite, not {kmax:g}"
            )
        self.check_grid(1e-4, kmax)

    def check_grid(self, low: float, high: float, last_z: float = np.inf) -> None:
        """Refuse wavenumbers and redshifts that the code would answer by extrapolating."""
        if self.k.min() < low * (1 - 1e-9) or self.k.max() > high * (1 + 1e-9):
            raise SettingError(
                f"k runs from {self.k.min():g} to {self.k.max():g}, and {self.name} computes "
                f"{low:g} to {high:g} {self.k_units.removeprefix('1')} with these settings"
            )
        if self.z.max() > last_z * (1 + 1e-9):
            raise SettingError(f"z={self.z.max():g} is above {last_z:g}, where {self.name} ends")
