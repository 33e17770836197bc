"""From a survey's settings for its multipoles or angles to the transforms that give them."""

from collections.abc import Collection
from typing import Any

import numpy as np

from emulib.arrays import Array
from emulib.cosmology.integral import NEIGHBOURS
from emulib.cosmology.observable import finite_array
from emulib.cosmology.observables import transforms
from emulib.errors import SettingError

RANGES = {
    "ell": (0, 1e6, "1"),
    "theta": (0.1, 600, "arcmin"),
    "ell_edges": (2, 1e5, "1"),
    "theta_edges": (0.1, 600, "arcmin"),
    "theta_range": (0.1, 600, "arcmin"),
    "apodisation": (0, 1, "1"),
    "windows": (-np.inf, np.inf, "1"),
}
"""The least and the greatest value of each setting, and its unit."""
EDGES = ("ell_edges", "theta_edges")
_SCALES = ("ell", "theta", *EDGES)
_APODISATION, _MOST_COSEBIS = 0.5, 20
"""Both are KiDS-1000's."""


def checked(name: str, value: Any) -> Any:
    """One of the `RANGES` as a frozen array, or None. Edges and a range become (bins, 2)."""
    found = None if value is None else finite_array(name, value, *RANGES[name])
    if found is None or name not in (*EDGES, "theta_range"):
        return found
    if found.ndim == 1 and len(found) > 1:
        found = np.lib.stride_tricks.sliding_window_view(found, 2)
    if found.ndim != 2 or found.shape[1] != 2:
        raise SettingError(f"{name} has the shape {found.shape}; give (bins + 1,) or (bins, 2)")
    for start, end in found:
        if (np.ceil(start) if name == "ell_edges" else start) >= end:
            needs = "hold a whole ell" if name == "ell_edges" else "ascend"
            raise SettingError(f"{name} has a bin from {start:g} to {end:g}; each must {needs}")
    return found


def _chosen(survey: Any) -> str:
    """Which of `_SCALES` a survey has, if any, once its settings are known to go together."""
    given = [name for name in _SCALES if getattr(survey, name) is not None]
    if len(given) > 1 or not (given or survey.cosebis):
        raise SettingError(f"give one of {', '.join(_SCALES)}, not {' and '.join(given) or 'none'}")
    name, windows, limits = "".join(given), survey.windows, survey.theta_range
    if windows is not None:
        if name not in ("ell", "theta") or windows.shape != (
            *windows.shape[:1],
            *getattr(survey, name).shape,
        ):
            raise SettingError(
                f"windows has the shape {windows.shape}; it needs (bands, len(ell)), or len(theta)"
            )
        if windows.ndim != 2 or not windows.sum(axis=1).all():
            raise SettingError("windows must have rows, each with a sum that is not zero")
    if survey.cosebis and (
        limits is None or survey.sources is None or survey.cosebis > _MOST_COSEBIS
    ):
        raise SettingError(f"cosebis is at most {_MOST_COSEBIS}, and needs sources and theta_range")
    if survey.cosebis and name == "ell" and windows is None:
        raise SettingError("COSEBIs can't stand beside single multipoles; make two surveys")
    if limits is not None and (len(limits) > 1 or not (survey.cosebis or name == "ell_edges")):
        raise SettingError("theta_range is two angles, and goes with cosebis or with ell_edges")
    if survey.apodisation is not None and (
        limits is None or name != "ell_edges" or survey.apodisation.ndim
    ):
        raise SettingError("apodisation is one number, and goes with ell_edges and theta_range")
    return name


def transforms_of(survey: Any, tracers: Collection[str]) -> tuple[Array, transforms.Transforms]:
    """The multipoles at which a `TwoPoint` needs C_ell, and the transform for each statistic."""
    name, windows = _chosen(survey), survey.windows
    values: Any = getattr(survey, name, None)
    if name == "ell" and windows is None:
        ell = finite_array("ell", values, 2, 1e6, "1").ravel()
        return ell, transforms.multipoles(ell, tracers)

    angles = (survey.theta, survey.theta_edges, survey.theta_range)
    least = min((each.min() for each in angles if each is not None), default=np.inf)
    at = transforms.nodes(values.max() if "ell" in name else 0, NEIGHBOURS.min() * least)
    found = {}
    if name == "ell_edges" and survey.theta_range is not None:
        width = _APODISATION if survey.apodisation is None else survey.apodisation.item()
        found = transforms.band_powers(values, survey.theta_range[0], width, at, tracers)
    elif "ell" in name:
        ell, windows = transforms.band_windows(values) if windows is None else (values, windows)
        found = transforms.bands(ell, windows, at, tracers)
    elif name:
        theta, windows = transforms.annuli(values) if name in EDGES else (values.ravel(), windows)
        found = transforms.angles(theta, windows, at, tracers)
    if survey.cosebis:
        found |= transforms.cosebis(survey.cosebis, survey.theta_range[0], at)
    return at, found
