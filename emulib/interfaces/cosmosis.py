"""The matter power spectrum as a CosmoSIS module.

CosmoSIS imports a module by its bare file name, which here would be its own. So give it a file of
one line:

    from emulib.interfaces.cosmosis import cleanup
    from emulib.interfaces.cosmosis import execute
    from emulib.interfaces.cosmosis import setup
"""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
from cosmosis import DataBlock, LikelihoodPipeline, logs, option_section

from emulib.cosmology import MatterPower, convert
from emulib.cosmology.parameters import own_names
from emulib.errors import DomainError, ParameterError, SettingError, UnsupportedError
from emulib.interfaces import grids
from emulib.interfaces.physics import check_neutrinos, supported
from emulib.interfaces.rejections import EDGE, PRIOR_DRAWS, Rejections, prior_warning
from emulib.numerics.arrays import Array, slack

_COSMOLOGY, _HALOS = "cosmological_parameters", "halo_model_parameters"
_SPELLINGS = (
    {"h0": "h", "hubble": "H0"},
    {"ombh2": "ombh2", "omega_b": "Omega_b"},
    {"omch2": "omch2", "ommh2": "ommh2", "omega_m": "Omega_m"},
    {
        "sigma_8_input": "sigma8",
        "sigma_8": "sigma8",
        "s_8_input": "S8",
        "s_8": "S8",
        "a_s": "As",
        "log1e10as": "logA",
    },
    *(
        {name.lower(): name}
        for name in ("wa", "mnu", "nnu", "nrunrun", "TCMB", "YHe", "meffsterile")
    ),
    *(
        {theirs: ours}
        for theirs, ours in (("n_s", "ns"), ("w", "w0"), ("omega_k", "omk"), ("cs2_de", "cs2"))
    ),
    {"nrun": "nrun", "n_run": "nrun"},
    {"standard_neutrino_neff": "standard_neutrino_neff"},
)
"""From CosmoSIS's names to ours. Its consistency module fills in several of a group, and the first counts."""
_FEEDBACK = {"logt_agn": "logT_AGN", "a": "HMCode_A_baryon", "eta": "HMCode_eta_baryon"}
_SECTIONS = {
    "matter_power_nl": (True, ("delta_tot", "delta_tot")),
    "matter_power_lin": (False, ("delta_tot", "delta_tot")),
    "cdm_baryon_power_lin": (False, ("delta_nonu", "delta_nonu")),
}
_GROWTH = "growth_parameters"


@attrs.define
class _Module:
    model: MatterPower
    spectra: dict[str, str]
    growth: bool
    z: Array
    k: Array
    extrapolate: bool
    approximate_neutrinos: bool
    rejections: Rejections

    def cosmology(self, values: Mapping[tuple[str, str], Any]) -> dict[str, float]:
        given = {name: value for (section, name), value in values.items() if section == _COSMOLOGY}
        if "w0" in given and "w" not in given:
            raise SettingError("the parameter w0 would have no effect; call it w, as CosmoSIS does")
        settings, names = {}, {}
        for group in (*_SPELLINGS, *({name.lower(): name} for name in own_names(self.model.space))):
            if theirs := next((name for name in group if name in given), None):
                settings[group[theirs]], names[group[theirs]] = given[theirs], theirs
        if "omega_c" in given and not settings.keys() & {"omch2", "ommh2", "Omega_m"}:
            h = convert(**{name: settings[name] for name in settings.keys() & {"h", "H0"}}).get(
                "h", np.nan
            )
            settings["omch2"] = given["omega_c"] * h**2
        if "mnu" not in given:
            raise ParameterError(
                f"set mnu in [{_COSMOLOGY}]; 0 and 0.06 eV differ by several per cent in P"
            )
        if "logt_agn" in given:
            raise SettingError(
                f"logT_AGN would have no effect in [{_COSMOLOGY}]; move it to [{_HALOS}]"
            )
        for theirs, ours in _FEEDBACK.items():
            if (_HALOS, theirs) in values:
                settings[ours], names[ours] = values[_HALOS, theirs], f"{_HALOS}--{theirs}"
        cosmology = supported(self.model, settings, names)
        # CosmoSIS's CAMB has one massive species unless it is told otherwise.
        equal = given.get("num_massive_neutrinos") == 3
        check_neutrinos(
            self.model,
            given["mnu"],
            equal,
            self.approximate_neutrinos,
            "num_massive_neutrinos = 3",
            "approximate_neutrinos = T",
        )
        return cosmology

    def check(self, values: Mapping[tuple[str, str], Any]) -> dict[str, float]:
        return self.model.derived(**self.cosmology(values))

    def fill(self, block: DataBlock) -> None:
        values = {
            key: block[key] for section in (_COSMOLOGY, _HALOS) for key in block.keys(section)
        }
        cosmology = self.cosmology(values)
        spelled = self.model.derived(**cosmology)
        for section, name in self.spectra.items():
            power = grids.spectrum(
                self.model,
                name,
                self.k,
                self.z,
                cosmology,
                h_units=True,
                extrapolate=self.extrapolate,
            )
            put = block.replace_grid if block.has_value(section, "p_k") else block.put_grid
            put(section, "z", self.z, "k_h", self.k, "p_k", power)
        if self.growth:
            if block.has_section(_GROWTH):
                raise SettingError(
                    f"an earlier module wrote {_GROWTH}; remove it from the option `sections`"
                )
            sigma8, fsigma8 = (
                self.model.sigma8(self.z, **cosmology),
                self.model.fsigma8(self.z, **cosmology),
            )
            today = self.model.sigma8(0.0, **cosmology)
            columns = {"z": self.z, "a": 1 / (1 + self.z), "sigma_8": sigma8, "fsigma_8": fsigma8}
            for name, column in (
                columns | {"d_z": sigma8 / today, "f_z": fsigma8 / sigma8}
            ).items():
                block[_GROWTH, name] = column
        for theirs, ours in (("sigma_8", "sigma8"), ("S_8", "S8"), ("A_s", "As")):
            if ours in spelled:
                block[_COSMOLOGY, theirs] = spelled[ours]


def setup(options: DataBlock) -> _Module:
    """Read the options, and warn where the prior exceeds the model's domain."""
    model = grids.matter_power(options.get_string(option_section, "model", "hmcode"))
    usual = "matter_power_nl matter_power_lin" if model.has("power_linear") else "matter_power_nl"
    sections = options.get_string(option_section, "sections", usual).split()
    if unknown := [section for section in sections if section not in (*_SECTIONS, _GROWTH)]:
        raise UnsupportedError(
            f"`sections` can't have {unknown[0]}; choose from {', '.join([*_SECTIONS, _GROWTH])}"
        )
    spectra = {
        name: grids.spectrum_name(model, *_SECTIONS[name]) for name in sections if name != _GROWTH
    }
    for name in ("sigma8_z", "fsigma8") if _GROWTH in sections else ():
        model.output(name)

    def number(name: str, default: float) -> float:
        return (
            float(options[option_section, name])
            if options.has_value(option_section, name)
            else default
        )

    def grid(name: str, low: float, high: float, count: int) -> tuple[float, float, int]:
        low, high, count = (
            number(f"{name}min", low),
            number(f"{name}max", high),
            int(number(f"n{name}", count)),
        )
        if not (0 <= low < high and count > 1 and (low > 0 or name == "z")):
            raise SettingError(
                f"{name}min={low:g}, {name}max={high:g} and n{name}={count} do not make a grid"
            )
        return low, high, count

    first = next(iter(spectra.values()), "power")
    axis = model.output(first).axes[0]
    z = np.linspace(*grid("z", axis.values[0], axis.values[-1], 150))
    axis.check(z, model.trained_range)
    limits = _k_limits(model, first)
    k = np.geomspace(*grid("k", *limits, 500))
    extrapolate = options.get_bool(option_section, "extrapolate", False)
    if not extrapolate and (k[0] < slack(*limits)[0] or k[-1] > slack(*limits)[1]):
        raise DomainError(
            f"kmin to kmax reaches outside {limits[0]:.6g} to {limits[1]:.6g} h/Mpc, "
            f"{model.trained_range} at every h; set extrapolate = T to add tails"
        )
    approximate = options.get_bool(option_section, "approximate_neutrinos", False)
    _check_other_modules(options, model.label, approximate)
    module = _Module(
        model, spectra, _GROWTH in sections, z, k, extrapolate, approximate, Rejections(model.label)
    )
    for pipeline in LikelihoodPipeline.pipeline_being_set_up:
        if warning := _prior_warning(module, pipeline.parameters):
            logs.warning(warning)
    return module


def _check_other_modules(options: DataBlock, label: str, approximate_neutrinos: bool) -> None:
    """CosmoSIS's CAMB takes some physics as options, and not as parameters."""
    assumed = {"use_tabulated_w": False, "pivot_scalar": 0.05, "initial": "adiabatic"}
    assumed |= {} if approximate_neutrinos else {"neutrino_hierarchy": "degenerate"}
    for section in options.get_string("pipeline", "modules", "").split():
        for name, value in assumed.items():
            if options.has_value(section, name) and (found := options[section, name]) != value:
                raise UnsupportedError(
                    f"{label} can't follow {name} = {found} in [{section}]; set it to {value}"
                )


def _k_limits(model: MatterPower, name: str) -> tuple[float, float]:
    """The range in h/Mpc that the model covers at every h of its domain."""
    space = model.space
    ends = {
        key: np.array(space.ranges.get(key) or [space.fixed[key]])
        for key in ("h", "H0")
        if key in space
    }
    if not ends:
        raise UnsupportedError(f"{model.label} does not know h, as its dataset did not state it")
    lows, highs = np.transpose([grids.k_limits(model, name, h) / h for h in convert(**ends)["h"]])
    return lows.max(), highs.min()


def _prior_warning(module: _Module, parameters: list[Any]) -> str:
    def at(quantiles: Array) -> dict[tuple[str, str], Any]:
        return {
            (p.section.lower(), p.name.lower()): p.start
            if p.is_fixed()
            else p.denormalize_from_prior(quantile)
            for p, quantile in zip(parameters, quantiles, strict=True)
        }

    draws = np.random.default_rng(0).random((PRIOR_DRAWS, len(parameters)))
    edges = [
        np.where(one, end, 0.5)
        for one in np.eye(len(parameters), dtype=bool)
        for end in (EDGE, 1 - EDGE)
    ]
    try:
        return prior_warning(module.model.label, module.check, map(at, draws), map(at, edges))
    except ParameterError as error:
        # An earlier module may still supply it, as when H0 follows from theta.
        return f"The prior can't be compared with the domain of {module.model.label}, from the values alone: {error}"


def execute(block: DataBlock, module: _Module) -> int:
    """Write the spectra, or return 1 for a point outside the domain."""
    return 0 if module.rejections.admits(module.fill, block) else 1


def cleanup(module: _Module) -> int:
    """Say how many points were rejected."""
    (logs.warning if module.rejections.causes else logs.overview)(f"emulib {module.rejections}")
    return 0
