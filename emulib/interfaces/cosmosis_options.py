"""Reads what the CosmoSIS module is to write: its own options, and those of the module `camb`."""

from collections.abc import Collection
from typing import Any

import attrs
import numpy as np
from cosmosis import DataBlock, option_section

from emulib.cosmology import MatterPower, convert
from emulib.data.arguments import flag
from emulib.errors import DomainError, SettingError, UnsupportedError
from emulib.interfaces import grids, physics, thermal
from emulib.interfaces.coverage import Needs
from emulib.interfaces.grids import Kind
from emulib.numerics.arrays import Array, numbers, slack
from emulib.parts.settings import check_whole_number

DISTANCES, GROWTH = "distances", "growth_parameters"
_STEMS = {
    "delta_tot": "matter_power",
    "delta_nonu": "cdm_baryon_power",
    "Weyl": "weyl_curvature_power",
}
_SPECTRA = {
    f"{stem}_{ending}": Kind(ending == "nl", (field, field))
    for field, stem in _STEMS.items()
    for ending in ("nl", "lin")
}
_TRANSFERS = {f"{stem}_transfer_func": _SPECTRA[f"{stem}_lin"] for stem in _STEMS.values()}

_OWN = "model sections zmin zmax nz kmin kmax nk extrapolate outside approximate_neutrinos ignore"
_OF_CAMB = (
    # Those that are followed.
    "mode nonlinear halofit_version neutrino_hierarchy power_spectra zmid nz_mid kmax_extrapolate "
    "zmin_background zmax_background nz_background n_logz zmax_logz want_chistar do_bao "
    "theta_h0_range "
    # Those that are refused unless they have their usual value.
    "use_tabulated_w pivot_scalar initial min_kh_nonlinear "
    # Those for the CMB, accuracy and printing.
    "lmax max_eta_k lens_* k_eta_fac min_l_logl_sampling do_tensors do_vectors do_lensing "
    "pivot_tensor do_reionization use_optical_depth include_helium_fullreion tau_* use_ppf_w "
    "recombination_model *accuracyboost lsampleboost dolateradtruncation k_per_logint "
    "accurate_massive_neutrino_transfers feedback max_printed_errors"
)
_OF_ANY_MODULE = "file setup function cleanup"
_SHORT_TAIL = 2.0
"""In the place of `camb`, the grid may reach this factor past the range unasked, and below it."""
_GRID_OF_CAMB = {"zmin": 0.0, "zmax": 3.01, "nz": 150, "kmin": 7e-5, "kmax": 10.0, "nk": 200}


@attrs.frozen
class Plan:
    """What to write at each point. k is in h/Mpc, and `spectra` and `transfers` go by section."""

    stands_in: bool
    """Whether the module takes the place of `camb`, and so has its defaults."""
    spectra: dict[str, Kind]
    transfers: dict[str, Kind]
    growth: bool
    z: Array
    k: Array
    extrapolate: bool
    distances: Array | None
    """The redshifts of that section, if it is written."""
    thermal: bool

    @property
    def needs(self) -> Needs:
        """What the model must give for it."""
        kinds = [*self.spectra.values(), *self.transfers.values()]
        return Needs(
            spectra=bool(kinds) or self.growth or self.distances is None,
            weyl=any("Weyl" in kind.fields for kind in kinds),
            rdrag=self.distances is not None,
            zmax=self.z[-1],
        )


def own_options(options: DataBlock) -> dict[str, Any]:
    """The options in the module's section, by their names in lower case."""
    return {name: options[section, name] for section, name in options.keys(option_section)}


def check_names(options: DataBlock, others: Collection[str]) -> None:
    """CosmoSIS itself lets an unknown option pass."""
    shared = [name for _, name in options.keys("_cosmosis_default_section")]
    for name in own_options(options):
        is_known = physics.matches(name, f"{_OWN} {_OF_CAMB} {_OF_ANY_MODULE}")
        if not is_known and name not in (*shared, *others):
            raise SettingError(
                f"emulib has no option {name}; it has {', '.join(_OWN.split())}, and those of the "
                "module camb. List it in the option `ignore` if it leaves the spectrum alone"
            )


def read_plan(model: MatterPower, options: DataBlock) -> Plan:
    """The plan that the options describe."""
    given = own_options(options)
    stands_in = "mode" in given or options.get_string("pipeline", "current_module", "") == "camb"
    sections = str(given.get("sections", "")).split() or _usual_sections(model, given, stands_in)
    for section in sections:
        if section not in (*_SPECTRA, *_TRANSFERS, GROWTH, DISTANCES):
            known = ", ".join([*_SPECTRA, *_TRANSFERS, GROWTH, DISTANCES])
            raise UnsupportedError(f"`sections` can't have {section}; choose from {known}")
    spectra, transfers = (
        {name: grids.kind_of(model, *table[name]) for name in sections if name in table}
        for table in (_SPECTRA, _TRANSFERS)
    )
    if GROWTH in sections:
        model.output("sigma8_z")
        model.output("fsigma8")

    kind = next(iter(spectra.values()), Kind(model.has("power"), grids.MATTER))
    first, last = grids.axes(model, kind)[0].values[[0, -1]]
    limits = _k_limits(model, kind)
    usual = {"zmin": first, "zmax": min(last, max(grids.LATE_TIMES, 2 * first)), "nz": 150}
    usual |= {"kmin": limits[0], "kmax": limits[1], "nk": 500}
    given = (_GRID_OF_CAMB if stands_in else usual) | given
    z, k = _redshifts(given), _wavenumbers(given)
    if set(sections) != {DISTANCES}:
        grids.axes(model, kind)[0].check(z, model.trained_range)

    extrapolate = flag("extrapolate", given.get("extrapolate", "kmax_extrapolate" in given))
    lowest, highest = (0, _SHORT_TAIL * limits[1]) if stands_in else slack(*limits)
    if spectra and not extrapolate and (k[0] < lowest or k[-1] > highest):
        raise DomainError(
            f"kmin to kmax reaches outside {limits[0]:.6g} to {limits[1]:.6g} h/Mpc, "
            f"{model.trained_range} at every h; set extrapolate = T to add tails"
        )

    distances = _background_redshifts(given) if DISTANCES in sections else None
    is_thermal = distances is not None and _wants_thermal_history(model, given)
    tails = extrapolate or stands_in
    return Plan(
        stands_in, spectra, transfers, GROWTH in sections, z, k, tails, distances, is_thermal
    )


def _usual_sections(model: MatterPower, given: dict[str, Any], stands_in: bool) -> list[str]:
    """In the place of `camb`, what that would write, as far as the model has it."""
    mode = given.get("mode", "all")
    if mode in ("background", "thermal"):
        return [DISTANCES]
    if mode not in ("power", "all"):
        raise UnsupportedError(
            f"emulib has no mode {mode}, and no spectra of the CMB; choose from background, "
            "thermal and power, or run camb before it"
        )
    nonlinear = given.get("nonlinear", "pk")
    if nonlinear not in ("none", "pk", "lens", "both"):
        raise SettingError(f"nonlinear must be none, pk, lens or both, not {nonlinear!r}")

    endings = [] if nonlinear == "none" else ["nl"]
    endings += ["lin"] if model.has("power_linear") or not endings else []
    endings += ["transfer_func"] if stands_in and "lin" in endings and model.has("As") else []
    stems = {field.lower(): stem for field, stem in _STEMS.items()}
    sections = []
    for field in str(given.get("power_spectra", "delta_tot")).split():
        if field not in stems:
            raise UnsupportedError(
                f"power_spectra can't have {field}; choose from {', '.join(stems)}"
            )
        sections += [f"{stems[field]}_{ending}" for ending in endings]
    if stands_in:
        sections += [DISTANCES, GROWTH] if model.has("fsigma8") else [DISTANCES]
    return sections


def _wants_thermal_history(model: MatterPower, given: dict[str, Any]) -> bool:
    """Whether the options reach for last scattering. Only CAMB knows where that is."""
    if not model.has("rdrag"):
        thermal.check_camb(f"With {model.label}, rdrag", f"leave {DISTANCES} out of `sections`")
    by_default = given.get("n_logz", 0) > 0
    wanted = given.get("mode") == "thermal" or given.get("want_chistar", by_default)
    if wanted:
        thermal.check_camb("Last scattering", "set want_chistar = F, and a mode other than thermal")
    return bool(wanted)


def _grid(given: dict[str, Any], low: str, high: str, count: str) -> tuple[float, float, int]:
    """The ends and the length of a grid, from the options with these names."""
    start, end = (float(numbers(name, given[name])) for name in (low, high))
    check_whole_number(count, given[count], 1)
    starts_well = start > 0 if low == "kmin" else start >= 0
    if not (starts_well and start < end and given[count] > 1):
        raise SettingError(
            f"{low}={start:g}, {high}={end:g} and {count}={given[count]} do not make a grid"
        )
    return start, end, given[count]


def _redshifts(given: dict[str, Any]) -> Array:
    if "zmid" not in given:
        return np.linspace(*_grid(given, "zmin", "zmax", "nz"))
    if "nz_mid" not in given:
        raise SettingError("zmid needs nz_mid, the number of redshifts below it")
    near = np.linspace(*_grid(given, "zmin", "zmid", "nz_mid"), endpoint=False)
    rest = "nz - nz_mid"
    far = _grid(given | {rest: given["nz"] - len(near)}, "zmid", "zmax", rest)
    return np.append(near, np.linspace(*far))


def _wavenumbers(given: dict[str, Any]) -> Array:
    ends = [name for name in ("kmax", "kmax_extrapolate") if name in given]
    last = max(ends, key=lambda name: float(numbers(name, given[name])))
    return np.geomspace(*_grid(given, "kmin", last, "nk"))


def _background_redshifts(given: dict[str, Any]) -> Array:
    usual = {f"{name}_background": given[name] for name in ("zmin", "zmax", "nz")}
    given = usual | {"zmax_logz": 1100.0} | given
    z = np.linspace(*_grid(given, *usual))
    if not given.get("n_logz"):
        return z
    return np.append(z, np.geomspace(*_grid(given, "zmax_background", "zmax_logz", "n_logz"))[1:])


def _k_limits(model: MatterPower, kind: Kind) -> tuple[float, float]:
    """The range in h/Mpc that the model covers at every h of its domain."""
    space = model.space
    key = next((key for key in ("h", "H0") if key in space), None)
    if key is None:
        raise UnsupportedError(f"{model.label} does not know h, as its dataset did not state it")
    ends = np.array(list(space.ranges[key]) if key in space.ranges else [space.fixed[key]])
    limits = [grids.k_limits(model, kind, h) / h for h in convert(**{key: ends})["h"]]
    lows, highs = np.transpose(limits)
    return lows.max(), highs.min()
