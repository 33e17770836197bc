"""Reads what the CosmoSIS module is to write: its own options, and those of the module `camb`."""

from typing import Any

import numpy as np

from emulib.arrays import Array, numbers, slack
from emulib.cosmology import MatterPower, SigmaR, convert
from emulib.cosmology.theory.linear_theory import has_linear_theory
from emulib.data.arguments import flag
from emulib.errors import DomainError, SettingError, UnsupportedError
from emulib.interfaces import background, grids
from emulib.interfaces.grids import Kind, Needs
from emulib.parts.settings import check_whole_number

DISTANCES, GROWTH = "distances", "growth_parameters"
_STEMS = {
    "delta_tot": "matter_power",
    "delta_nonu": "cdm_baryon_power",
    "Weyl": "weyl_curvature_power",
}
_KINDS = {
    f"{stem}_{ending}": Kind(ending == "nl", (field, field))
    for field, stem in _STEMS.items()
    for ending in ("nl", "lin", "transfer_func")
}
_SHORT_TAIL = 2.0
"""In the place of `camb`, the grid may reach this factor past the range unasked, and below it."""
_GRID_OF_CAMB = {"zmin": 0.0, "zmax": 3.01, "nz": 150, "kmin": 7e-5, "kmax": 10.0, "nk": 200}


class Plan:
    """What to write at each point, from the module's options, which are `given` in lower case.

    Attributes
    ----------
    sections : list of str
    kinds : dict
        The spectrum behind each section that has one.
    z, k, background_z : array
        The grids: k in h/Mpc, and the last for `distances`.
    chistar, thermal : bool
        Whether `distances` gets that, and CAMB's thermal history with it.
    sigma_12 : SigmaR or None
        Today's sigma in spheres of 12 Mpc, if the model has the linear spectrum for it.
    """

    def __init__(self, model: MatterPower, given: dict[str, Any], stands_in: bool) -> None:
        self.sections = sections = _sections(model, given, stands_in)
        self.kinds = {
            name: grids.kind_of(model, *_KINDS[name]) for name in sections if name in _KINDS
        }
        for name in ("sigma8_z", "fsigma8") if GROWTH in sections else ():
            model.output(name)

        kind = next(iter(self.kinds.values()), Kind(model.has("power"), grids.MATTER))
        redshifts, limits = grids.axes(model, kind)[0], _k_limits(model, kind)
        first, last = redshifts.values[[0, -1]]
        usual = {"zmin": first, "zmax": min(last, max(grids.LATE_TIMES, 2 * first)), "nz": 150}
        usual |= {"kmin": limits[0], "kmax": limits[1], "nk": 500}
        given = (_GRID_OF_CAMB if stands_in else usual) | given
        self.z, self.background_z = _redshifts(given), _background_redshifts(given)
        ends = {n: float(numbers(n, given[n])) for n in ("kmax", "kmax_extrapolate") if n in given}
        self.k = np.geomspace(*_grid(given, "kmin", max(ends, key=ends.__getitem__), "nk"))
        spectra = set(sections) != {DISTANCES}
        self.needs = Needs(
            set(self.kinds.values()), spectra, DISTANCES in sections, self.z[-1], ends["kmax"]
        )
        if spectra:
            redshifts.check(self.z, model._trained_range)

        lowest, highest = (0, _SHORT_TAIL * limits[1]) if stands_in else slack(*limits)
        extrapolate = flag("extrapolate", given.get("extrapolate", "kmax_extrapolate" in given))
        if self.kinds and not extrapolate and (self.k[0] < lowest or self.k[-1] > highest):
            raise DomainError(
                f"kmin to kmax reaches outside {limits[0]:.6g} to {limits[1]:.6g} h/Mpc, "
                f"{model._trained_range} at every h; set extrapolate = T to add tails"
            )
        self.model, self.extrapolate = model, extrapolate or stands_in

        insists = given.get("mode") == "thermal" or given.get("want_chistar", given.get("n_logz"))
        if insists and DISTANCES in sections:
            way_out = "set want_chistar = F, and a mode other than thermal"
            background.check_camb("Last scattering", way_out)
        self.chistar = bool(insists) or flag("want_chistar", given.get("want_chistar", True))
        self.thermal = self.chistar and background.has_camb()

        has_linear = model.has("power_linear") and has_linear_theory(model.space)
        has_today = has_linear and model.output("power_linear").axes[0].values[0] == 0
        today = np.array(12.0), np.array(0.0)
        self.sigma_12 = SigmaR(model, *today, extrapolate=True) if has_today else None


def _check_among(option: str, value: Any, known: list[str], advice: str = "") -> None:
    if value not in known:
        raise UnsupportedError(
            f"{option} can't have {value}; choose from {', '.join(known)}{advice}"
        )


def _sections(model: MatterPower, given: dict[str, Any], stands_in: bool) -> list[str]:
    """Those listed, if the other options agree; or what `camb` would write, if the model has it."""
    mode, nonlinear = given.get("mode", "all"), given.get("nonlinear", "pk")
    advice = ". emulib has no spectra of the CMB: for those, run camb before it"
    _check_among("mode", mode, ["background", "thermal", "power", "all"], advice)
    _check_among("nonlinear", nonlinear, ["none", "pk", "lens", "both"])
    listed = str(given.get("sections", "")).split()
    for section in listed:
        _check_among("`sections`", section, [*_KINDS, GROWTH, DISTANCES])
    if mode in ("background", "thermal"):
        _check_agrees("mode", given, set(listed) <= {DISTANCES})
        return [DISTANCES]

    stems = {field.lower(): stem for field, stem in _STEMS.items()}
    fields = str(given.get("power_spectra", "delta_tot")).split()
    for field in fields:
        _check_among("power_spectra", field, list(stems))
    if listed:
        kinds = [_KINDS[name] for name in listed if name in _KINDS]
        _check_agrees("power_spectra", given, {k.fields[0].lower() for k in kinds} == set(fields))
        _check_agrees(
            "nonlinear", given, nonlinear != "none" or not any(k.nonlinear for k in kinds)
        )
        return listed

    endings = [] if nonlinear == "none" else ["nl"]
    endings += ["lin"] if model.has("power_linear") or not endings else []
    endings += ["transfer_func"] if stands_in and "lin" in endings and model.has("As") else []
    sections = [DISTANCES] * stands_in + [GROWTH] * (stands_in and model.has("fsigma8"))
    return sections + [f"{stems[field]}_{ending}" for field in fields for ending in endings]


def _check_agrees(option: str, given: dict[str, Any], agrees: bool) -> None:
    if option in given and not agrees:
        raise SettingError(
            f"{option} = {given[option]} asks for other sections than sections = "
            f"{given['sections']}; make them agree, or leave one out"
        )


def _grid(given: dict[str, Any], low: str, high: str, count: str) -> tuple[float, float, int]:
    """The ends and the length of a grid, from the options with these names."""
    start, end = (float(numbers(name, given[name])) for name in (low, high))
    check_whole_number(count, given[count], 1)
    if not ((start > 0 if low == "kmin" else start >= 0) and start < end and given[count] > 1):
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
    far = _grid(given | {"nz - nz_mid": given["nz"] - len(near)}, "zmid", "zmax", "nz - nz_mid")
    return np.append(near, np.linspace(*far))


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
    name = "h" if "h" in space else "H0"
    if name not in space:
        raise UnsupportedError(f"{model.label} does not know h, as its dataset did not state it")
    ends = np.array(list(space.ranges[name]) if name in space.ranges else [space.fixed[name]])
    lows, highs = np.transpose(
        [grids.k_limits(model, kind, h) / h for h in convert(**{name: ends})["h"]]
    )
    return lows.max(), highs.min()
