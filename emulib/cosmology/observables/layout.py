"""What a data vector holds: its multipoles or angles, the order of its entries, and cuts."""

import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.linalg import LinAlgError, cholesky, solve_triangular

from emulib.cosmology.observable import finite_array
from emulib.cosmology.observables import scales
from emulib.data.arguments import in_units
from emulib.errors import ParameterError, SettingError
from emulib.numerics.arrays import Array

SCALES = ("ell", "theta", "ell_edges", "theta_edges")
ENTRY = np.dtype([("statistic", "U12"), ("i", int), ("j", int), ("index", int), ("scale", float)])
_MOST_ASYMMETRY = 0.05
"""In correlation. The numerical integrals in KiDS-1000's covariance leave 0.017."""
Shapes = Mapping[str, tuple[int, int, int]]


def scale_array(name: str, low: float, high: float, units: str) -> Callable[[Any], Array | None]:
    """An attrs converter for numbers from `low` to `high`, or None."""
    return lambda value: None if value is None else finite_array(name, value, low, high, units)


def edges(name: str, low: float, high: float, units: str) -> Callable[[Any], Array | None]:
    """An attrs converter for the edges of bins, or None. They become (bins, 2)."""

    def convert(value: Any) -> Array | None:
        found = scale_array(name, low, high, units)(value)
        if found is None:
            return None
        if found.ndim == 1 and len(found) > 1:
            found = np.lib.stride_tricks.sliding_window_view(found, 2)
        if found.ndim != 2 or found.shape[1] != 2:
            raise SettingError(f"{name} has the shape {found.shape}; give (bins + 1,) or (bins, 2)")
        is_band = name == "ell_edges"
        for start, end in found:
            if (np.ceil(start) if is_band else start) >= end:
                needs = "hold a whole ell" if is_band else "ascend"
                raise SettingError(f"{name} has a bin from {start:g} to {end:g}; each must {needs}")
        return found

    return convert


EDGES: dict[str, Any] = {
    "ell_edges": edges("ell_edges", 2, 1e5, "1"),
    "theta_edges": edges("theta_edges", 0.1, 600, "arcmin"),
}


def chosen_scales(options: Mapping[str, Any], windows: Array | None) -> scales.Scales:
    """The scales for the one of `SCALES` that was given."""
    given = [name for name in SCALES if options[name] is not None]
    if len(given) != 1:
        raise SettingError(f"give one of {', '.join(SCALES)}, not {' and '.join(given) or 'none'}")
    name, values = given[0], options[given[0]]
    if windows is not None:
        if name in EDGES or windows.ndim != 2 or windows.shape[1:] != values.shape:
            raise SettingError(
                f"windows has the shape {windows.shape}; it needs (bands, len(ell)), or len(theta)"
            )
        if not (np.isfinite(windows).all() and windows.sum(axis=1).all()):
            raise SettingError("each row of windows must be finite, with a sum that is not zero")
        return (scales.bands if name == "ell" else scales.angles)(values, windows)
    if name == "ell":
        return scales.multipoles(finite_array("ell", values, 2, 1e6, "1").ravel())
    if name == "ell_edges":
        return scales.bands(*scales.band_windows(values))
    return scales.angles(values.ravel() if name == "theta" else values)


def entries(shapes: Shapes, centres: Array, given: Any) -> Array:
    """The `given` entries, checked, or else one for each value that differs from the others."""
    if given is None:
        rows = [
            (name, i, j, index, centres[index])
            for name, shape in shapes.items()
            for i, j, index in np.ndindex(shape)
            if i <= j or not _is_symmetric(name)
        ]
        return np.array(rows, ENTRY)
    if getattr(given, "dtype", None) != ENTRY or given.ndim != 1:
        raise SettingError("entries must be some of another survey's entries")
    if not len(given):
        raise SettingError("no entry is left in the vector; widen the cuts")
    for name, *place, _ in given.tolist():
        if name not in shapes or not all(
            0 <= a < b for a, b in zip(place, shapes[name], strict=True)
        ):
            raise SettingError(f"the survey has no entry {name}{place}; its shapes are {shapes}")
    return given


def _is_symmetric(name: str) -> bool:
    return scales.STATISTICS[name].first == scales.STATISTICS[name].second


def starts(shapes: Shapes) -> dict[str, int]:
    """Where each statistic starts in the flat array of them all."""
    return dict(
        zip(shapes, itertools.accumulate(map(math.prod, shapes.values()), initial=0), strict=False)
    )


def places(shapes: Shapes, entries: Array) -> Array:
    """Where each entry lies in that array."""
    found = np.empty(len(entries), int)
    for name, start in starts(shapes).items():
        rows = entries["statistic"] == name
        place = tuple(entries[field][rows] for field in ("i", "j", "index"))
        found[rows] = start + np.ravel_multi_index(place, shapes[name])
    return found


def within(shapes: Shapes, entries: Array, units: str, limits: Mapping[str, Any]) -> Array:
    """What `TwoPoint.within` gives."""
    kept = np.ones(len(entries), bool)
    for name, pair in limits.items():
        if name not in shapes:
            raise ParameterError(f"the survey has no {name} to cut; it has {', '.join(shapes)}")
        rows = entries["statistic"] == name
        if pair is None:
            kept[rows] = False
            continue
        if not hasattr(pair, "__len__") or len(pair) != 2:
            raise ParameterError(f"the cut on {name} must be (least, greatest), or None")
        # The entries of a labelled array lose its unit.
        pair = in_units(name, pair, units) if hasattr(pair, "attrs") else pair
        own = entries[rows]
        low, high = (_limit(name, limit, units, shapes[name])[own["i"], own["j"]] for limit in pair)
        kept[rows] = (low <= own["scale"]) & (own["scale"] <= high)
    return kept


def _limit(name: str, limit: Any, units: str, shape: tuple[int, ...]) -> Array:
    found = in_units(f"the cut on {name}", limit, units)
    if found.shape not in ((), shape[:1], shape[:2]) or np.isnan(found).any():
        raise ParameterError(
            f"a limit of {name} must be a number, or numbers shaped {shape[:1]} or {shape[:2]}, "
            f"not {limit!r:.60}"
        )
    return np.broadcast_to(found[:, None] if found.ndim == 1 else found, shape[:2])


def symmetric(covariance: Any) -> Array:
    """The mean of a covariance and its transpose, unless the two differ by much."""
    matrix = in_units("the covariance", covariance, "1")
    if matrix.shape != matrix.shape[:1] * 2:
        return matrix  # the caller knows which shape it needs
    sigma = np.sqrt(np.abs(np.diag(matrix)))
    if (np.abs(matrix - matrix.T) > _MOST_ASYMMETRY * np.outer(sigma, sigma)).any():
        raise ParameterError(
            f"the covariance is not symmetric: a correlation differs from its transpose's by over "
            f"{_MOST_ASYMMETRY}; check that both triangles are filled, in one order"
        )
    return (matrix + matrix.T) / 2


def whitened(covariance: Any, columns: Array) -> Array:
    """Columns (entries, m), in the directions in which a covariance of the entries is 1."""
    matrix = symmetric(covariance)
    if matrix.shape != (len(columns),) * 2:
        raise ParameterError(
            f"the covariance has the shape {matrix.shape}, and the vector has {len(columns)} "
            "entries; give both the same cuts"
        )
    try:
        return solve_triangular(cholesky(matrix, lower=True), columns, lower=True)
    except (LinAlgError, ValueError):
        raise ParameterError("the covariance must be finite and positive definite") from None
