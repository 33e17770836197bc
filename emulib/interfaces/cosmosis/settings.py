"""Reads the cosmology out of a CosmoSIS pipeline, by the rules of its standard library."""

from collections.abc import Mapping
from typing import Any

from cosmosis import DataBlock, LikelihoodPipeline, option_section

from emulib.cosmology.parameters import NAMES, NEUTRINO_MASS_PER_DENSITY, Rule
from emulib.errors import ParameterError, SettingError
from emulib.interfaces import grids, physics, recipes
from emulib.interfaces.cosmosis.options import GROWTH
from emulib.interfaces.points import Framework, Point, resolve

COSMOLOGY, HALOS = "cosmological_parameters", "halo_model_parameters"
FEEDBACK = {"logt_agn": "logT_AGN", "a": "A_baryon", "eta": "eta_baryon"}
AMPLITUDES = {
    **dict.fromkeys(("sigma_8_input", "sigma8_input", "sigma_8"), "sigma8"),
    **dict.fromkeys(("s_8_input", "s8_input", "s_8"), "S8"),
    "sigma8": "sigma8",
    "s8": "S8",
    "a_s": "As",
    "log1e10as": "logA",
}
_AS_OURS = "wa mnu nnu nrun nrunrun TCMB YHe meffsterile standard_neutrino_neff pivot_scalar"
COSMOSIS = Framework(
    names={"h0": "h", "hubble": "H0", "ombh2": "ombh2", "omega_b": "Omega_b"}
    | {"omch2": "omch2", "ommh2": "ommh2", "omega_m": "Omega_m"}
    | {name.lower(): name for name in (*_AS_OURS.split(), "num_massive_neutrinos")}
    | {"n_run": "nrun", "n_s": "ns", "w": "w0", "omega_k": "omk", "cs2_de": "cs2"}
    | {f"{HALOS}--{name}": ours for name, ours in FEEDBACK.items()}
    | AMPLITUDES,
    splits={
        "equal": "num_massive_neutrinos = 3, with no neutrino_hierarchy",
        "single": "num_massive_neutrinos = 1, with no neutrino_hierarchy",
        "normal": "neutrino_hierarchy = normal in CAMB's section",
    },
    approximate="approximate_neutrinos = T",
    ignore="list it in emulib's option `ignore` to keep it for CAMB alone",
    reject="outside = reject",
)

_OVERWRITTEN = {"sigma_8", "s_8"}
"""A Boltzmann code writes these, whether or not they were given."""
_MATTER = {"omch2", "ommh2", "omega_m"}
_CONSISTENCY = (
    Rule("h0", ("hubble",), lambda hubble: hubble / 100),
    Rule("omch2", ("omega_c", "h0"), lambda omega_c, h: omega_c * h**2),
    Rule("omnuh2", ("omega_nu", "h0"), lambda omega_nu, h: omega_nu * h**2),
    Rule("mnu", ("omnuh2",), lambda omnuh2: omnuh2 * NEUTRINO_MASS_PER_DENSITY),
    Rule("omega_k", ("omega_m", "omega_lambda"), lambda matter, dark: 1 - matter - dark),
    Rule("omega_m", ("omega_lambda", "omega_k"), lambda dark, curvature: 1 - dark - curvature),
    Rule("omega_m", ("omega_lambda",), lambda dark: 1 - dark),
    Rule("omega_b", ("baryon_fraction", "omega_m"), lambda fraction, matter: fraction * matter),
    Rule("a_s", ("a_s_1e9",), lambda scaled: 1e-9 * scaled),
)
"""What the consistency module would work out from the less usual values."""
_NNU_OF_A_MASSIVE_SPECIES = 1.0132
_OF_CLASS = {"halofit": "takahashi"}


class Settings:
    """What stays the same from point to point.

    Attributes
    ----------
    own, modules : dict
        This module's options; and, by its section, those of each module that are not ignored.
    stands_in : bool
        Whether this module takes the place of `camb`, and so has its defaults.
    stated : set
        The section and name of each parameter in the values file.
    unused : set
        Those of them that are not to be read.
    versions : dict
        CAMB's name for each non-linear recipe that a module asks for, by where that stands.
    defaults : dict
        For `resolve`: by our names, and by CAMB's.
    """

    def __init__(self, options: DataBlock, pipeline: LikelihoodPipeline | None) -> None:
        self.own = own = {key[1]: options[key] for key in options.keys(option_section)}
        self.ignore = options.get_string(option_section, "ignore", "").lower().split()
        self.approximate = options.get_bool(option_section, "approximate_neutrinos", False)
        self.section = options.get_string("pipeline", "current_module", "")
        self.stands_in = "mode" in own or self.section == "camb"
        parameters = pipeline.parameters if pipeline else []
        self.stated = {(each.section.lower(), each.name.lower()) for each in parameters}
        self.unused = {(HALOS, name) for name in self.ignore}
        self.modules = {
            section: {k[1]: options[k] for k in options.keys(section) if k[1] not in self.ignore}
            for section in options.get_string("pipeline", "modules", "").split() or [option_section]
        }

        self.versions: dict[str, str] = {}
        self.defaults: dict[str, Any] = {"num_massive_neutrinos": 1}
        for section, found in self.modules.items():
            of_class = _OF_CLASS | {"hmcode": f"mead{found.get('class_hmcode_version', 2016)}"}
            named = {
                "halofit_version": found.get("halofit_version"),
                "class_non_linear": of_class.get(str(found.get("class_non_linear")).lower()),
            }
            self.versions |= {f"{name} in [{section}]": v for name, v in named.items() if v}
            if "neutrino_hierarchy" in found:
                self.defaults["neutrino_hierarchy"] = found["neutrino_hierarchy"]
            if "theta_h0_range" in found:
                limits = str(found["theta_h0_range"]).strip("[]").split()
                self.defaults["theta_H0_range"] = [float(limit) for limit in limits]
        version = next(iter(self.versions.values()), None)
        self.model = grids.matter_power(str(own.get("model", recipes.model_for(version))))
        self.defaults |= physics.defaults(self.model)
        if self.stands_in:
            dark_energy = "ppf" if options.get_bool(option_section, "use_ppf_w", False) else "fluid"
            self.defaults |= {"mnu": physics.CAMB_MNU, "dark_energy_model": dark_energy}

    def in_block(self, block: DataBlock) -> Point:
        """The point that a block describes, after the earlier modules."""
        values = {key: block[key] for name in (COSMOLOGY, HALOS) for key in block.keys(name)}
        for name in self._results_among_amplitudes(block):
            del values[COSMOLOGY, name]
        return self.point(values)

    def point(self, values: Mapping[tuple[str, str], Any]) -> Point:
        """The point that these describe. They go by section and name, both in lower case."""
        found = _completed(
            {
                name if section == COSMOLOGY else f"{section}--{name}": value
                for (section, name), value in values.items()
                if (section, name) not in self.unused
            }
        )
        space = self.model.space
        own = [name for name in (*space.ranges, *space.fixed) if name not in NAMES]
        given = {name: found.get(name) for name in COSMOSIS.names}
        given |= {name: found.get(name.lower()) for name in own if name.lower() not in given}
        if "cosmomc_theta" in found:  # here, it is 100 times the angle
            given["cosmomc_theta"] = found["cosmomc_theta"] / 100
        if self.stands_in and (COSMOLOGY, "cosmomc_theta") in self.stated:  # then CAMB prefers it
            given |= {"h0": None, "hubble": None}

        if "mnu" not in found and "mnu" not in self.defaults:
            raise ParameterError(
                f"set mnu in [{COSMOLOGY}]; 0 and 0.06 eV differ by several per cent in P"
            )
        feedback = f"{HALOS}--logt_agn" in found
        recipes.check_recipes(self.model, self.versions, feedback, COSMOSIS.ignore)
        if "mead2020_feedback" in self.versions.values() and not feedback:
            raise ParameterError(f"mead2020_feedback asks for feedback; set logT_AGN in [{HALOS}]")
        return resolve(self.model, COSMOSIS, given, self.defaults, self.approximate)

    def _results_among_amplitudes(self, block: DataBlock) -> set[str]:
        """The amplitudes to pass over, so that the user's counts and not a Boltzmann code's."""
        present = {name for name in (*AMPLITUDES, "a_s_1e9") if block.has_value(COSMOLOGY, name)}
        if "sigma_8" not in present:
            return set()
        grown = block[GROWTH, "sigma_8"][0] if block.has_value(GROWTH, "sigma_8") else None
        is_first_row = grown == block[COSMOLOGY, "sigma_8"]
        z = block[GROWTH, "z"][0] if is_first_row else 0.0  # CAMB's is at its zmin
        was_given = any((COSMOLOGY, name) in self.stated for name in _OVERWRITTEN)
        if not (is_first_row or block.has_section("matter_power_lin")) or (was_given and z == 0):
            return set()
        model, unusable = self.model, set(_OVERWRITTEN)
        if not (model.has("As") or "As" in model.space or "logA" in model.space):
            unusable |= {"a_s", "a_s_1e9", "log1e10as"}
        if z > 0 and present <= unusable:
            raise SettingError(
                f"{model.label} needs today's sigma_8, and CAMB has written that at z={z:g}; set "
                "CAMB's zmin to 0, or give sigma_8_input"
            )
        return set() if present <= unusable else present & unusable


def _completed(given: dict[str, Any]) -> dict[str, Any]:
    """The values, with those that follow from them."""
    # CAMB, which writes num_nu_massive, has replaced any omnuh2 with that of its default mass.
    known = {"mnu"} if "num_nu_massive" in given else set()
    for target, inputs, formula in _CONSISTENCY:
        rivals = _MATTER if target in _MATTER else {target}
        if not rivals & {*given, *known} and given.keys() >= set(inputs):
            given[target] = formula(*(given[name] for name in inputs))
    if "n_ur" in given:  # the CLASS module reads this, and not nnu
        massive = given.get("num_massive_neutrinos", 0)
        given["nnu"] = given["n_ur"] + _NNU_OF_A_MASSIVE_SPECIES * massive
    return given
