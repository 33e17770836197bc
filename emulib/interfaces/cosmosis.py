"""The matter power spectrum as a CosmoSIS module.

CosmoSIS imports a module by its bare file name, which here would be its own. So give it a file of
one line::

    from emulib.interfaces.cosmosis import cleanup, execute, setup

It writes P(z, k) in (Mpc/h)^3, at k in h/Mpc. docs/frameworks.md lists the options.
"""

from pathlib import Path
from typing import Any

import attrs
import numpy as np
from cosmosis import DataBlock, LikelihoodPipeline, logs, option_section
from cosmosis.runtime.parameter import register_new_parameter

from emulib.cosmology import MatterPower, SigmaR, convert
from emulib.cosmology.parameters import own_names
from emulib.cosmology.theory.linear_theory import has_linear_theory
from emulib.data.ranges import Choice
from emulib.errors import DomainError, ParameterError, SettingError, UnsupportedError
from emulib.interfaces import cosmosis_settings, grids
from emulib.interfaces.cosmosis_settings import COSMOLOGY, GROWTH, Settings, Values
from emulib.interfaces.rejections import EDGE, PRIOR_DRAWS, Rejections, prior_warning
from emulib.numerics.arrays import Array, numbers, slack
from emulib.parts.settings import check_whole_number

_SECTIONS = {
    "matter_power_nl": (True, grids.MATTER),
    "matter_power_lin": (False, grids.MATTER),
    "cdm_baryon_power_lin": (False, grids.COLD),
}
_OPTIONS = (
    *("model", "sections", "zmin", "zmax", "nz", "kmin", "kmax", "nk"),
    *("extrapolate", "approximate_neutrinos", "ignore"),
)
_OPTIONS_OF_ANY_MODULE = ("file", "setup", "function", "cleanup")
_ANY_AMPLITUDE = 2.1e-9


@attrs.frozen
class _Module:
    """What `setup` has worked out. `spectra` has the model's output for each section."""

    settings: Settings
    spectra: dict[str, str]
    growth: bool
    z: Array
    k: Array
    extrapolate: bool
    sigma_12: SigmaR | None
    rejections: Rejections

    @property
    def model(self) -> MatterPower:
        return self.settings.model

    def check(self, values: Values) -> None:
        self.model.derived(**self.settings.cosmology(values))

    def fill(self, block: DataBlock) -> None:
        cosmology = self.settings.in_block(block)
        spelled = self.model.derived(**cosmology)
        how = {"h_units": True, "extrapolate": self.extrapolate}
        for section, name in self.spectra.items():
            power = grids.spectrum(self.model, name, self.k, self.z, cosmology, **how)
            put = block.replace_grid if block.has_value(section, "p_k") else block.put_grid
            put(section, "z", self.z, "k_h", self.k, "p_k", power)
        if self.growth:
            self._fill_growth(block, cosmology)
        for theirs, ours in (("sigma_8", "sigma8"), ("S_8", "S8"), ("A_s", "As")):
            if ours in spelled:
                block[COSMOLOGY, theirs] = spelled[ours]
        if self.sigma_12 is not None:
            block[COSMOLOGY, "sigma_12"] = float(self.sigma_12(**cosmology))

    def _fill_growth(self, block: DataBlock, cosmology: dict[str, Any]) -> None:
        if block.has_section(GROWTH):
            raise SettingError(
                f"an earlier module wrote {GROWTH}; remove it from the option `sections`"
            )
        sigma8 = self.model.sigma8(self.z, **cosmology)
        fsigma8 = self.model.fsigma8(self.z, **cosmology)
        block[GROWTH, "z"] = self.z
        block[GROWTH, "a"] = 1 / (1 + self.z)
        block[GROWTH, "sigma_8"] = sigma8
        block[GROWTH, "fsigma_8"] = fsigma8
        block[GROWTH, "d_z"] = sigma8 / self.model.sigma8(0.0, **cosmology)
        block[GROWTH, "f_z"] = fsigma8 / sigma8


def setup(options: DataBlock) -> _Module:
    """Read the options, refuse what the model can't follow, and warn of a prior that exceeds it."""
    model = grids.matter_power(options.get_string(option_section, "model", "hmcode"))
    spectra, growth = _read_sections(model, options)
    pipeline = next(iter(LikelihoodPipeline.pipeline_being_set_up), None)
    settings = _read_settings(model, options, pipeline, nonlinear="power" in spectra.values())
    _check_option_names(options, settings)
    extrapolate = options.get_bool(option_section, "extrapolate", False)
    z, k = _read_grids(model, next(iter(spectra.values()), "power"), options, extrapolate)

    rejections = Rejections(model.label)
    module = _Module(settings, spectra, growth, z, k, extrapolate, _sigma_12(model), rejections)
    warning = _prior_warning(module, pipeline.parameters) if pipeline else ""
    if warning:
        logs.warning(warning)
    return module


def execute(block: DataBlock, module: _Module) -> int:
    """Write the spectra, or return 1 for a point outside the domain."""
    return 0 if module.rejections.admits(module.fill, block) else 1


def cleanup(module: _Module) -> int:
    """Say how many points were rejected."""
    report = logs.warning if module.rejections.causes else logs.overview
    report(f"emulib {module.rejections}")
    return 0


def _read_sections(model: MatterPower, options: DataBlock) -> tuple[dict[str, str], bool]:
    """The model's output for each section of spectra, and whether to write the growth too."""
    usual = "matter_power_nl matter_power_lin" if model.has("power_linear") else "matter_power_nl"
    sections = options.get_string(option_section, "sections", usual).split()
    spectra = {}
    for section in sections:
        if section in _SECTIONS:
            spectra[section] = grids.spectrum_name(model, *_SECTIONS[section])
        elif section == GROWTH:
            model.output("sigma8_z")
            model.output("fsigma8")
        else:
            known = ", ".join([*_SECTIONS, GROWTH])
            raise UnsupportedError(f"`sections` can't have {section}; choose from {known}")
    return spectra, GROWTH in sections


def _read_settings(
    model: MatterPower, options: DataBlock, pipeline: LikelihoodPipeline | None, nonlinear: bool
) -> Settings:
    """The physics that the values file and the other modules state."""
    ignore = options.get_string(option_section, "ignore", "").lower().split()
    parameters = pipeline.parameters if pipeline else []
    stated = [(parameter.section.lower(), parameter.name.lower()) for parameter in parameters]
    cosmosis_settings.check_values(model.label, stated, ignore)

    approximate = options.get_bool(option_section, "approximate_neutrinos", False)
    names = [name for section, name in stated if section == COSMOLOGY]
    settings = Settings(model, approximate, names)
    cosmosis_settings.read_options(settings, options, nonlinear, ignore)
    if pipeline is None:
        return settings

    files = {module.name: Path(module.filename) for module in pipeline.modules}
    cosmosis_settings.check_gravity(model.label, files)
    own_section = options["pipeline", "current_module"]
    earlier = dict(list(files.items())[: list(files).index(own_section)])
    cosmosis_settings.check_modules(settings, earlier, options)
    if cosmosis_settings.camb_lacks_an_amplitude(settings.stated, earlier, options):
        register_new_parameter(options, COSMOLOGY, "A_s", *[_ANY_AMPLITUDE] * 3)

    # A values file holds only numbers. Among the options, "on" would have become True.
    for name in own_names(model.space):
        if isinstance(model.space.ranges[name], Choice) and options.has_value(own_section, name):
            settings.choices[name] = pipeline.options.get(own_section, name)
    return settings


def _check_option_names(options: DataBlock, settings: Settings) -> None:
    """CosmoSIS itself lets an unknown option pass."""
    shared = [name for _, name in options.keys("_cosmosis_default_section")]
    known = (*_OPTIONS, *_OPTIONS_OF_ANY_MODULE, *shared, *map(str.lower, settings.choices))
    for _, name in options.keys(option_section):
        if name not in known:
            raise SettingError(f"emulib has no option {name}; it has {', '.join(_OPTIONS)}")


def _read_grids(
    model: MatterPower, name: str, options: DataBlock, extrapolate: bool
) -> tuple[Array, Array]:
    """z, and k in h/Mpc."""
    redshifts = model.output(name).axes[0]
    z = np.linspace(*_read_grid(options, "z", redshifts.values[0], redshifts.values[-1], 150))
    redshifts.check(z, model.trained_range)

    limits = _k_limits(model, name)
    k = np.geomspace(*_read_grid(options, "k", *limits, 500))
    lowest, highest = slack(*limits)
    if not extrapolate and (k[0] < lowest or k[-1] > highest):
        raise DomainError(
            f"kmin to kmax reaches outside {limits[0]:.6g} to {limits[1]:.6g} h/Mpc, "
            f"{model.trained_range} at every h; set extrapolate = T to add tails"
        )
    return z, k


def _read_grid(
    options: DataBlock, axis: str, low: float, high: float, count: int
) -> tuple[float, float, int]:
    """The ends and the length of a grid, from the options and their defaults."""
    given = {name: options[section, name] for section, name in options.keys(option_section)}
    low = float(numbers(f"{axis}min", given.get(f"{axis}min", low)))
    high = float(numbers(f"{axis}max", given.get(f"{axis}max", high)))
    count = given.get(f"n{axis}", count)
    check_whole_number(f"n{axis}", count, 1)
    starts_well = low >= 0 if axis == "z" else low > 0
    if not (starts_well and low < high and count > 1):
        raise SettingError(
            f"{axis}min={low:g}, {axis}max={high:g} and n{axis}={count} do not make a grid"
        )
    return low, high, count


def _k_limits(model: MatterPower, name: str) -> tuple[float, float]:
    """The range in h/Mpc that the model covers at every h of its domain."""
    space = model.space
    key = next((key for key in ("h", "H0") if key in space), None)
    if key is None:
        raise UnsupportedError(f"{model.label} does not know h, as its dataset did not state it")
    ends = np.array(list(space.ranges[key]) if key in space.ranges else [space.fixed[key]])
    limits = [grids.k_limits(model, name, h) / h for h in convert(**{key: ends})["h"]]
    lows, highs = np.transpose(limits)
    return lows.max(), highs.min()


def _sigma_12(model: MatterPower) -> SigmaR | None:
    """Today's sigma in spheres of 12 Mpc, if the model has the linear spectrum for it."""
    if not model.has("power_linear") or not has_linear_theory(model.space):
        return None
    has_today = model.output("power_linear").axes[0].values[0] == 0
    return SigmaR(model, np.array(12.0), np.array(0.0), extrapolate=True) if has_today else None


def _prior_warning(module: _Module, parameters: list[Any]) -> str:
    def at(quantiles: Array) -> Values:
        values = {}
        for parameter, quantile in zip(parameters, quantiles, strict=True):
            is_fixed = parameter.is_fixed()
            value = parameter.start if is_fixed else parameter.denormalize_from_prior(quantile)
            values[parameter.section.lower(), parameter.name.lower()] = value
        return values

    label, count = module.model.label, len(parameters)
    draws = np.random.default_rng(0).random((PRIOR_DRAWS, count))
    edges = [np.where(one, end, 0.5) for one in np.eye(count) for end in (EDGE, 1 - EDGE)]
    try:
        return prior_warning(label, module.check, map(at, draws), map(at, edges))
    except ParameterError as error:
        # An earlier module may still supply it, as when H0 follows from theta.
        return (
            f"The prior can't be compared with the domain of {label}, from the values alone: "
            f"{error}"
        )
