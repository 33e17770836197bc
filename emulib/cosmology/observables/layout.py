"""What a data vector holds: its multipoles or angles, the order of its entries, and cuts."""

from collections.abc import Callable, Collection, Mapping, Sized
from typing import Any

import numpy as np
from scipy.linalg import LinAlgError, cholesky, solve_triangular

from emulib.cosmology.integral import NEIGHBOURS
from emulib.cosmology.observable import finite_array
from emulib.cosmology.observables import transforms
from emulib.cosmology.observables.transforms import REAL, STATISTICS, Transforms
from emulib.data.arguments import in_units
from emulib.errors import ParameterError, SettingError
from emulib.numerics.arrays import Array

SCALES = ("ell", "theta", "ell_edges", "theta_edges")
ENTRY = np.dtype([("statistic", "U12"), ("i", int), ("j", int), ("index", int), ("scale", float)])
_MOST_ASYMMETRY = 0.05
"""In correlation. The numerical integrals in KiDS-1000's covariance leave 0.017."""
_TABLES = {"xip": "xi_plus", "xim": "xi_minus", "gammat": "gamma_t", "wtheta": "w", "en": "cosebis"}
"""The usual names of the tables in CosmoSIS's files."""
Shapes = Mapping[str, tuple[int, ...]]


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


def chosen_transforms(survey: Any, tracers: Collection[str]) -> tuple[Array, Transforms]:
    """The multipoles at which a `TwoPoint` needs C_ell, and its statistics' transforms."""
    given = [name for name in SCALES if getattr(survey, name) is not None]
    if len(given) > 1 or not (given or survey.cosebis):
        raise SettingError(f"give one of {', '.join(SCALES)}, not {' and '.join(given) or 'none'}")
    name, windows, limits = "".join(given), survey.windows, survey.theta_range
    values = getattr(survey, name, np.ones(0))
    if windows is not None:
        if name in EDGES or windows.ndim != 2 or windows.shape[1:] != values.shape:
            raise SettingError(
                f"windows has the shape {windows.shape}; it needs (bands, len(ell)), or len(theta)"
            )
        if not (np.isfinite(windows).all() and windows.sum(axis=1).all()):
            raise SettingError("each row of windows must be finite, with a sum that is not zero")
    if limits is None and survey.cosebis:
        raise SettingError("COSEBIs need theta_range, the least and greatest angle in arcminutes")
    if limits is not None and (len(limits) > 1 or not (survey.cosebis or name == "ell_edges")):
        raise SettingError("theta_range is two angles, and goes with cosebis or with ell_edges")
    if survey.cosebis and ("sources" not in tracers or (name == "ell" and windows is None)):
        raise SettingError("COSEBIs need sources, and can't stand beside single multipoles")

    if name == "ell" and windows is None:
        ell = finite_array("ell", values, 2, 1e6, "1").ravel()
        return ell, transforms.multipoles(ell, tracers)
    angles = [
        np.inf,
        *([] if limits is None else limits[0]),
        *(values.flat if "theta" in name else ()),
    ]
    at = transforms.nodes(values.max() if "ell" in name else 0, NEIGHBOURS.min() * min(angles))
    found = {}
    if name == "ell_edges" and limits is not None:
        found = transforms.band_powers(values, limits[0], survey.apodisation, at, tracers)
    elif name:
        if name in EDGES:
            values, windows = (transforms.band_windows if "ell" in name else transforms.annuli)(
                values
            )
        windows = np.eye(values.size) if windows is None else windows
        found = (transforms.bands if "ell" in name else transforms.angles)(
            values.ravel(), windows, at, tracers
        )
    return at, found | (transforms.cosebis(survey.cosebis, limits[0], at) if survey.cosebis else {})


def templates(given: Any, scales: Transforms, bins: Mapping[str, Sized]) -> dict[str, Any]:
    """Checked templates, as nested lists."""

    def checked(product: str, name: str, value: Any) -> Any:
        if name not in scales:
            raise SettingError(
                f"the template {product} has {name}, and the survey only {[*scales]}"
            )
        value = value(scales[name].centres) if callable(value) else value
        array = finite_array(f"the template {product}", value, -np.inf, np.inf, "1")
        shape = (
            *(len(bins.get(kind, [0])) for kind in STATISTICS[name][:2]),
            len(scales[name].centres),
        )
        if array.ndim > 3 or any(
            a not in (1, b) for a, b in zip(array.shape[::-1], shape[::-1], strict=False)
        ):
            raise SettingError(f"the template {product} is {array.shape}, and {name} is {shape}")
        return array.tolist()

    if not isinstance(given, Mapping) or not all(isinstance(v, Mapping) for v in given.values()):
        raise SettingError('templates must be as in {"c*c": {"xi_plus": 1}}')
    return {
        product.replace(" ", ""): {name: checked(product, name, v) for name, v in arrays.items()}
        for product, arrays in given.items()
    }


def all_entries(shapes: Shapes, scales: Transforms) -> Array:
    """An entry for every value of every statistic."""
    rows = [
        (name, i, j, index, scales[name].centres[index])
        for name, shape in shapes.items()
        for i, j, index in np.ndindex(shape)
    ]
    return np.array(rows, ENTRY)


def entries(shapes: Shapes, scales: Transforms, given: Any) -> Array:
    """The `given` entries, checked, or else one for each value that differs from the others."""
    if given is None:
        found = all_entries(shapes, scales)
        return found[(found["i"] <= found["j"]) | ~_is_symmetric(found)]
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


def _is_symmetric(entries: Array) -> Array:
    return np.isin(entries["statistic"], [n for n, s in STATISTICS.items() if s.first == s.second])


def within(shapes: Shapes, entries: Array, limits: Mapping[str, Any], labels: Any = ()) -> Array:
    """What `TwoPoint.within` gives. A file's `labels` are each entry's table and two bins."""
    kept = np.ones(len(entries), bool)
    for key, pair in limits.items():
        is_pair = key.startswith("angle_range_")
        if not is_pair and key not in shapes:
            raise ParameterError(f"the survey has no {key} to cut; it has {', '.join(shapes)}")
        rows = _labelled(key, shapes, entries, labels) if is_pair else entries["statistic"] == key
        if pair is None:
            kept[rows] = False
            continue
        pair = [float(word) for word in pair.split()] if isinstance(pair, str) else pair
        if not hasattr(pair, "__len__") or len(pair) != 2:
            raise ParameterError(f"the cut on {key} must be (least, greatest), or None")
        own = entries[rows]
        for name in set(own["statistic"]):
            units = "arcmin" if name in REAL else "1"
            # The entries of a labelled array lose its unit.
            pair = in_units(key, pair, units) if hasattr(pair, "attrs") else pair
            low, high = (_limit(key, end, units, shapes[name])[own["i"], own["j"]] for end in pair)
            kept[rows] &= (low <= own["scale"]) & (own["scale"] <= high)
    return kept


def _labelled(key: str, shapes: Shapes, entries: Array, labels: Any) -> Array:
    """The entries that CosmoSIS's `angle_range_TABLE_I_J` means. Its bins count from 1."""
    own = [f"{name}_{i + 1}_{j + 1}" for name, i, j, *_ in entries.tolist()]
    tables, first, second = np.transpose([label.rsplit("_", 2) for label in labels or own])
    table, i, j = f"__{key.removeprefix('angle_range_').lower()}".rsplit("_", 2)
    table = table.lstrip("_")
    name = _TABLES.get(table, table)
    is_turned = (first == j) & (second == i) & _is_symmetric(entries)
    in_table = (tables == table) | (entries["statistic"] == name)
    rows = in_table & (((first == i) & (second == j)) | is_turned)
    # A pair that is absent needs no cut, so that one list of cuts serves each part of a survey.
    most = max(count for shape in shapes.values() for count in shape[:2]) if in_table.any() else 99
    is_known = (in_table.any() or name in STATISTICS) and {i, j} <= {*map(str, range(1, most + 1))}
    if not (rows.any() or is_known):
        raise ParameterError(
            f"{key} names no pair of bins; the tables are {', '.join(np.unique(tables))}, and "
            "their bins count from 1"
        )
    return rows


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
