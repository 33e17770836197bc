"""Reads the cosmology out of a CosmoSIS pipeline, by the rules of its standard library."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from cosmosis import DataBlock, option_section

from emulib.cosmology import MatterPower
from emulib.cosmology.parameters import NAMES, NEUTRINO_MASS_PER_DENSITY
from emulib.errors import ParameterError, SettingError, UnsupportedError
from emulib.interfaces import physics, recipes
from emulib.interfaces.background import H0_RANGE, hubble_constant
from emulib.interfaces.cosmosis_options import GROWTH

COSMOLOGY, HALOS = "cosmological_parameters", "halo_model_parameters"
Values = Mapping[tuple[str, str], Any]
"""Parameters by their section and name, both in lower case."""

_AMPLITUDES = {
    "sigma_8_input": "sigma8",
    "sigma8_input": "sigma8",
    "sigma_8": "sigma8",
    "s_8_input": "S8",
    "s8_input": "S8",
    "s_8": "S8",
    "sigma8": "sigma8",
    "s8": "S8",
    "a_s": "As",
    "log1e10as": "logA",
}
_OVERWRITTEN = ("sigma_8", "s_8")
"""A Boltzmann code writes these, whether or not they were given."""
_AMPLITUDES_OF_CAMB = {"sigma_8_input", "sigma_8", "s_8", "a_s", "a_s_1e9", "log1e10as"}
"""Those that reach CAMB, after the consistency module."""
_SPELLINGS = (
    {"h0": "h", "hubble": "H0"},
    {"ombh2": "ombh2", "omega_b": "Omega_b"},
    {"omch2": "omch2", "ommh2": "ommh2", "omega_m": "Omega_m"},
    {"nrun": "nrun", "n_run": "nrun"},
    {"n_s": "ns"},
    {"w": "w0"},
    {"omega_k": "omk"},
    {"cs2_de": "cs2"},
    *({name.lower(): name} for name in ("wa", "mnu", "nnu", "nrunrun", "TCMB", "YHe")),
    *({name: name} for name in ("meffsterile", "standard_neutrino_neff", "pivot_scalar")),
)
"""From CosmoSIS's names to ours. The consistency module fills in a group, and the first counts."""
_FEEDBACK = {"logt_agn": "logT_AGN", "a": "A_baryon", "eta": "eta_baryon"}
_THEIRS = {"w0": "w", "omk": "omega_k"} | {ours: f"{HALOS}--{n}" for n, ours in _FEEDBACK.items()}
_NNU_OF_A_MASSIVE_SPECIES = 1.0132
_SPLITS = {
    "equal": "num_massive_neutrinos = 3, with no neutrino_hierarchy",
    "single": "num_massive_neutrinos = 1, with no neutrino_hierarchy",
    "normal": "neutrino_hierarchy = normal in CAMB's section",
}

_USUAL_OPTIONS = {"use_tabulated_w": False, "pivot_scalar": 0.05, "initial": "adiabatic"}
_HARMLESS_TO_CLASS = (
    "class_l_* class_*_l_max class_lensing class_accurate_lensing class_modes class_r class_n_t "
    "class_*reio* class_recombination class_output class_*verbose class_*tol* class_*sampling* "
    "class_*k_max* class_k_* class_z_* class_ncdm_fluid_* class_*precision* class_gauge"
)
"""The options of the CLASS module for the CMB, the output and accuracy."""
_MODIFIED_GRAVITY = ("mgcamb", "isitgr")
_RESCALERS = ("owls", "amod", "baryon_power_scaling", "nlfactor")
"""The standard library's folders of modules that multiply the non-linear spectrum."""


@attrs.define
class Settings:
    """What stays the same from point to point.

    `stated` has the names of the cosmological parameters in the values file, `choices` the words
    for the model's own parameters, and `versions` each recipe asked for, by the option's name.
    `stands_in` is whether the module takes the place of CAMB, and `mnu` the default mass, if any.
    """

    model: MatterPower
    approximate_neutrinos: bool
    stated: Collection[str]
    stands_in: bool
    ignore: Collection[str]
    mnu: float | None = attrs.field(init=False)
    H0_range: tuple[float, ...] = H0_RANGE
    choices: dict[str, str] = attrs.field(factory=dict)
    hierarchy: str = "degenerate"
    versions: dict[str, str] = attrs.field(factory=dict)

    @mnu.default
    def _usual_mnu(self) -> float | None:
        return physics.CAMB_MNU if self.stands_in else None

    def in_block(self, block: DataBlock) -> dict[str, Any]:
        """The model's parameters at a point, after the earlier modules."""
        values = {key: block[key] for name in (COSMOLOGY, HALOS) for key in block.keys(name)}
        return self.cosmology(values, _redshift_of_computed_sigma8(block))

    def cosmology(self, values: Values, computed_at: float | None = None) -> dict[str, Any]:
        """The model's parameters. A Boltzmann code wrote `sigma_8` at the z `computed_at`."""
        given = {name: value for (section, name), value in values.items() if section == COSMOLOGY}
        given = _completed(given)
        space = self.model.space
        own = [name for name in (*space.ranges, *space.fixed) if name not in NAMES]
        groups = [*_SPELLINGS, self._amplitudes(given, computed_at)]
        groups += [{name.lower(): name} for name in own]

        settings: dict[str, Any] = physics.defaults(self.model) | self.choices
        names = dict(_THEIRS)
        for group in groups:
            theirs = next((name for name in group if name in given), None)
            if theirs is not None:
                settings[group[theirs]] = given[theirs]
                names[group[theirs]] = theirs
        for theirs, ours in _FEEDBACK.items():
            if (HALOS, theirs) in values and theirs not in self.ignore:
                settings[ours] = values[HALOS, theirs]
        if settings.setdefault("mnu", self.mnu) is None:
            raise ParameterError(
                f"set mnu in [{COSMOLOGY}]; 0 and 0.06 eV differ by several per cent in P"
            )
        self.check_recipes(feedback="logT_AGN" in settings)

        # CosmoSIS's CAMB has one massive species unless it is told otherwise.
        name = physics.camb_split(given.get("num_massive_neutrinos", 1), self.hierarchy)
        opt_in = "approximate_neutrinos = T"
        split = physics.Split(name, self.approximate_neutrinos, _SPLITS, opt_in)
        neutrinos = split.keyword(self.model, settings["mnu"])
        self._follow_theta(given, settings, neutrinos)
        return physics.supported(self.model, settings, names) | neutrinos

    def _follow_theta(
        self, given: Mapping[str, Any], settings: dict[str, Any], neutrinos: dict[str, str]
    ) -> None:
        """Set H0 from a `cosmomc_theta`, which here is 100 times the angle, as CAMB would."""
        is_open = not {"h", "H0"} & settings.keys()
        is_ours = self.stands_in and "cosmomc_theta" in self.stated
        if "cosmomc_theta" in given and (is_open or is_ours):
            settings.pop("h", None)
            settings.pop("H0", None)
            theta = given["cosmomc_theta"] / 100
            settings["H0"] = hubble_constant(theta, self.model, settings | neutrinos, self.H0_range)

    def _amplitudes(self, given: Mapping[str, Any], computed_at: float | None) -> dict[str, str]:
        """The names that may set the amplitude: not a Boltzmann code's result, where avoidable."""
        if computed_at is None:
            return _AMPLITUDES
        if computed_at == 0 and any(name in self.stated for name in _OVERWRITTEN):
            return _AMPLITUDES
        takes_As = self.model.has("As") or "As" in self.model.space or "logA" in self.model.space
        inputs = {
            name: ours
            for name, ours in _AMPLITUDES.items()
            if name in given and name not in _OVERWRITTEN and (takes_As or ours in ("sigma8", "S8"))
        }
        if not inputs and computed_at > 0:
            raise SettingError(
                f"{self.model.label} needs today's sigma_8, and CAMB has written that at "
                f"z={computed_at:g}; set CAMB's zmin to 0, or give sigma_8_input"
            )
        return inputs or _AMPLITUDES

    def check_recipes(self, feedback: bool) -> None:
        for where, version in self.versions.items():
            opt_in = "list it in emulib's option `ignore` to keep it for the lensing of the CMB"
            recipes.check_recipe(self.model, version, feedback, where, opt_in)
            if version == "mead2020_feedback" and not feedback:
                raise ParameterError(f"{where} asks for feedback; set logT_AGN in [{HALOS}]")


def _redshift_of_computed_sigma8(block: DataBlock) -> float | None:
    """Where a Boltzmann code computed the block's `sigma_8`, if one did. CAMB's is at its zmin."""
    if not block.has_value(COSMOLOGY, "sigma_8"):
        return None
    is_first_row = (
        block.has_value(GROWTH, "sigma_8")
        and block[GROWTH, "sigma_8"][0] == block[COSMOLOGY, "sigma_8"]
    )
    if is_first_row:
        return float(block[GROWTH, "z"][0])
    return 0.0 if block.has_section("matter_power_lin") else None


def _completed(given: Mapping[str, Any]) -> dict[str, Any]:
    """The values, with what the consistency module would work out from the less usual ones."""
    found = dict(given)
    h = given.get("h0", given.get("hubble", np.nan) / 100)
    has_matter = any(name in given for name in ("omch2", "ommh2", "omega_m"))
    if "omega_c" in given and not has_matter and np.isfinite(h):
        found["omch2"] = given["omega_c"] * h**2
    if "omega_nu" in given and np.isfinite(h):
        found.setdefault("omnuh2", given["omega_nu"] * h**2)
    # CAMB, which writes num_nu_massive, has replaced any omnuh2 with that of its default mass.
    if "omnuh2" in found and "num_nu_massive" not in given:
        found.setdefault("mnu", found["omnuh2"] * NEUTRINO_MASS_PER_DENSITY)
    if "omega_lambda" in given and "omega_m" in given:
        found.setdefault("omega_k", 1 - given["omega_m"] - given["omega_lambda"])
    elif "omega_lambda" in given and not has_matter and "omega_c" not in given:
        found["omega_m"] = 1 - given["omega_lambda"] - given.get("omega_k", 0.0)
    if "baryon_fraction" in given and "omega_m" in found:
        found.setdefault("omega_b", given["baryon_fraction"] * found["omega_m"])
    if "a_s_1e9" in given:
        found.setdefault("a_s", 1e-9 * given["a_s_1e9"])
    if "n_ur" in given:  # the CLASS module reads this, and not nnu
        massive = given.get("num_massive_neutrinos", 0)
        found["nnu"] = given["n_ur"] + _NNU_OF_A_MASSIVE_SPECIES * massive
    return found


def check_values(label: str, stated: Collection[tuple[str, str]], ignore: Collection[str]) -> None:
    """Refuse what the values file states, and a model would not hear of."""
    names = [name for section, name in stated if section == COSMOLOGY and name not in ignore]
    understood = {theirs: ours for group in _SPELLINGS for theirs, ours in group.items()}
    physics.check_spellings(names, understood | {"n_ur": "nnu"})
    if "logt_agn" in names:
        raise SettingError(f"logT_AGN would have no effect in [{COSMOLOGY}]; move it to [{HALOS}]")
    halos = [name for section, name in stated if section == HALOS and name not in ignore]
    physics.check_spellings(halos, _FEEDBACK)
    for section, name in stated:
        if section == "recfast" and name not in ignore:
            raise UnsupportedError(
                f"{label} has the standard recombination; remove {name} from [recfast], or list "
                "it in the option `ignore`"
            )


def _all_options(options: DataBlock, ignore: Collection[str]) -> dict[str, dict[str, Any]]:
    """Those of each module in the pipeline, by its section."""
    sections = options.get_string("pipeline", "modules", "").split() or [option_section]
    return {
        section: {key[1]: options[key] for key in options.keys(section) if key[1] not in ignore}
        for section in sections
    }


def versions(options: DataBlock, ignore: Collection[str]) -> dict[str, str]:
    """CAMB's name for each non-linear recipe that a module asks for, by where that stands."""
    asked: dict[str, str] = {}
    for section, found in _all_options(options, ignore).items():
        of_class = {
            "hmcode": f"mead{found.get('class_hmcode_version', 2016)}",
            "halofit": "takahashi",
        }.get(str(found.get("class_non_linear")).lower())
        named = {"halofit_version": found.get("halofit_version"), "class_non_linear": of_class}
        asked |= {f"{name} in [{section}]": version for name, version in named.items() if version}
    return asked


def read_options(settings: Settings, options: DataBlock, nonlinear: bool) -> None:
    """Add the physics that the Boltzmann modules take as options, and not as parameters."""
    label = settings.model.label
    for section, found in _all_options(options, settings.ignore).items():
        usual = _USUAL_OPTIONS | ({"min_kh_nonlinear": 0.005} if nonlinear else {})
        for name, value in usual.items():
            if found.get(name, value) != value:
                raise UnsupportedError(
                    f"{label} can't follow {name} = {found[name]} in [{section}]; set it to {value}"
                )
        settings.hierarchy = found.get("neutrino_hierarchy", settings.hierarchy)
        if "theta_h0_range" in found:
            settings.H0_range = tuple(map(float, str(found["theta_h0_range"]).strip("[]").split()))
        _check_class(label, found)
    if nonlinear:
        settings.versions = versions(options, settings.ignore)
    settings.check_recipes(feedback="mead2020_feedback" in settings.versions.values())


def _check_class(label: str, found: Collection[str]) -> None:
    """Refuse an option of a CLASS module that may be other physics."""
    recipe = ("class_non_linear", "class_hmcode_version")
    for name in found:
        is_unknown = name.startswith("class_") and name not in recipe
        if is_unknown and not physics.matches(name, _HARMLESS_TO_CLASS):
            raise UnsupportedError(
                f"{name} may change the matter power spectrum, and {label} can't follow it; remove "
                "it, or list it in the option `ignore` if it leaves the spectrum alone"
            )


def read_modules(settings: Settings, earlier: Mapping[str, Path], options: DataBlock) -> None:
    """Take the earlier modules' default mass, and refuse one that loses, or would lose, its work.

    `earlier` has the file of each, by its section.
    """
    label = settings.model.label
    files = [path.name for path in earlier.values()]
    if "consistency_interface.py" in files:
        settings.mnu = 0.0
    elif "camb_interface.py" in files:
        settings.mnu = physics.CAMB_MNU
    for section, path in earlier.items():
        if path.parent.name in _RESCALERS:
            raise SettingError(
                f"emulib would replace the spectrum that [{section}] has changed; put it later"
            )
        unused = []
        if path.name == "class_interface.py" and options.get_bool(section, "mpk", True):
            unused = ["sigma_8", "s_8"]
        elif _computes_power(path, options, section) and "consistency_interface.py" not in files:
            unused = ["s_8"]
        for name in unused:
            if name in settings.stated:
                raise SettingError(
                    f"[{section}] overwrites {name} without using it, so {label} would not get "
                    f"it; call it {name}_input"
                )


def check_gravity(label: str, modules: Mapping[str, Path]) -> None:
    """Refuse a pipeline with a Boltzmann code for modified gravity."""
    for section, path in modules.items():
        if path.parent.name in _MODIFIED_GRAVITY:
            raise UnsupportedError(f"{label} has no modified gravity; replace [{section}] by CAMB")


def _computes_power(path: Path, options: DataBlock, section: str) -> bool:
    """Whether a module is the standard library's CAMB, and computes perturbations."""
    if path.name != "camb_interface.py":
        return False
    return options.get_string(section, "mode", "all") not in ("background", "thermal")


def camb_lacks_an_amplitude(
    stated: Collection[str], earlier: Mapping[str, Path], options: DataBlock
) -> bool:
    """Whether an earlier CAMB would stop for want of an amplitude that it has no use for."""
    if _AMPLITUDES_OF_CAMB.intersection(stated) or not _AMPLITUDES.keys() & set(stated):
        return False
    cambs = {name: path for name, path in earlier.items() if path.name == "camb_interface.py"}
    computes = [_computes_power(path, options, section) for section, path in cambs.items()]
    return bool(cambs) and not any(computes)
