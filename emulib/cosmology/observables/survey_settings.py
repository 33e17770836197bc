"""From the measurements in a survey's file to the settings of the `TwoPoint` that predicts them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from emulib.arrays import Array
from emulib.cosmology.observables import scales
from emulib.cosmology.observables.redshifts import distributions
from emulib.cosmology.observables.survey_files import Contents, Point, natural_order
from emulib.cosmology.observables.transforms import HARMONIC, REAL, STATISTICS
from emulib.errors import DatasetError

_WIDEST_STEP, _LARGEST_BIAS = 0.4, 0.3
"""In ln theta, and in sigma. The mean of 1 / theta over a bin differs from its value at the middle
by step^2 / 8, which is 2% at this step."""
_LARGEST_RMS = {"sources": 0.1, "cmb": 0.3, "lenses": 10.0}
"""Far above any survey's (ell^2 C_ell / 2 pi)^(1/2), and far below what ell^2 C_ell would give."""


def bins_of(
    contents: Contents, z: Any, given: Mapping[str, Any]
) -> tuple[dict[str, tuple[str, ...]], dict[str, Any]]:
    """The tracers of each kind that some point uses, and `z`, `sources` and `lenses` for those.

    The n(z) that are `given`, by kind, take the place of the file's.
    """
    if (z is None) != all(nz is None for nz in given.values()):
        raise DatasetError("give z together with sources, lenses or both")
    names, tables = {}, {}
    for kind, nz in given.items():
        used = {
            name
            for point in contents.points
            for name, own in zip(point[1:3], STATISTICS[point.statistic][:2], strict=True)
            if own == kind
        }
        lacking = sorted(used - contents.tracers.keys(), key=natural_order)
        names[kind] = (*(name for name in contents.tracers if name in used), *lacking)
        if nz is None and lacking:
            raise DatasetError(f"it has no n(z) for {lacking[0]}; give z and {kind}")
        if nz is None:
            tables[kind] = [contents.tracers[name] for name in names[kind]]
        else:
            own_z, nz = distributions(z, nz, kind)
            tables[kind] = [(own_z, row) for row in np.atleast_2d(nz)]
        if len(tables[kind]) != len(used):
            raise DatasetError(
                f"it has {len(used)} bins of {kind}, and {len(tables[kind])} are given"
            )

    grids = [np.round(own, 9) for table in tables.values() for own, _ in table]
    if not all((np.diff(grid) > 0).all() for grid in grids):
        raise DatasetError("the redshifts of each n(z) must ascend")
    z = np.unique(np.concatenate(grids))
    return names, {"z": z} | {
        kind: [np.interp(z, np.round(own, 9), nz, 0, 0) for own, nz in table]
        for kind, table in tables.items()
        if table
    }


def scales_of(
    points: Sequence[Point], edges: Mapping[str, Any]
) -> tuple[dict[str, Any], list[int]]:
    """The keywords of `TwoPoint` for the distinct scales or windows, and each point's index.

    `edges` has the user's `theta_edges` or `ell_edges`, if any.
    """
    modes = [round(point.scale) for point in points if point.statistic == "cosebis"]
    if modes:
        others = [point for point in points if point.statistic != "cosebis"]
        settings, found = scales_of(others, edges) if others else (dict(edges), [])
        rest = iter(found)
        indices = [round(p.scale) - 1 if p.statistic == "cosebis" else next(rest) for p in points]
        return settings | {"cosebis": max(modes)}, indices
    if len({(point.statistic in REAL, type(point.window)) for point in points}) > 1:
        raise DatasetError(
            "it mixes multipoles and angles, or kinds of window; leave one kind out with skip"
        )
    name = "theta" if points[0].statistic in REAL else "ell"
    if edges:
        return dict(edges), _bin_indices(points, f"{name}_edges", edges)
    keys: list[Any] = [point.window or point.scale for point in points]
    index = {key: place for place, key in enumerate(sorted(set(keys)))}
    indices = [index[key] for key in keys]
    if not isinstance(keys[0], bytes):
        return {name if points[0].window is None else f"{name}_edges": list(index)}, indices
    tables = [np.frombuffer(key).reshape(2, -1) for key in index]
    union = np.unique(np.concatenate([table[0] for table in tables]))
    windows = np.zeros((len(tables), len(union)))
    for row, (own, weights) in zip(windows, tables, strict=True):
        row[np.searchsorted(union, own)] = weights
    return {name: union, "windows": windows}, indices


def _bin_indices(points: Sequence[Point], name: str, edges: Mapping[str, Any]) -> list[int]:
    """The bin of each point, among the user's."""
    if edges.keys() != {name}:
        raise DatasetError(f"its bins can be given as {name}, and not as {' and '.join(edges)}")
    bins, indices = scales.checked(name, edges[name]), []
    taken: dict[tuple[Any, ...], float] = {}
    for point in points:
        (inside,) = np.nonzero((bins[:, 0] <= point.scale) & (point.scale < bins[:, 1]))
        where = f"its {point.statistic} at {point.scale:.4g}"
        if len(inside) != 1 or taken.setdefault((*point[:3], *inside), point.scale) != point.scale:
            raise DatasetError(
                f"{name} has no bin of its own for {where}; check the number of bins"
            )
        if point.window and (
            isinstance(point.window, bytes) or not np.allclose(bins[inside], point.window, 1e-3)
        ):
            raise DatasetError(f"{where} has a window that differs from {name}; leave that out")
        indices.append(int(inside[0]))
    return indices


def check_angles_are_points(contents: Contents) -> None:
    """Refuse angles without edges, where they are so far apart that bins would bias a fit."""
    curves = defaultdict(list)
    for point in contents.points:
        if point.statistic in REAL and point.window is None:
            curves[point[:3]].append(point.scale)
    steps = [np.diff(np.log(sorted(angles))).min() for angles in curves.values() if len(angles) > 2]
    step = np.median(steps) if steps else 0.0
    values: Array = np.array([point.value for point in contents.points])
    with np.errstate(all="ignore"):
        errors = 0.0 if contents.covariance is None else np.sqrt(np.diag(contents.covariance))
        bias = step**2 / 8 * np.sqrt(np.nansum((values / errors) ** 2))
    if step > _WIDEST_STEP and bias > _LARGEST_BIAS:
        raise DatasetError(
            f"its angles are {step / np.log(10):.2f} dex apart and have no edges, and the mean "
            f"over such a bin is about {step**2 / 8:.0%} from the value at its middle; give "
            "theta_edges in arcminutes, or points=True to take the values at the angles"
        )


def check_are_spectra(points: Sequence[Point]) -> None:
    """Refuse values far too large to be C_ell. No keyword of either format marks ell^2 C_ell."""
    for name, statistic in HARMONIC.items():
        powers = [abs(p.value) * p.scale**2 / (2 * np.pi) for p in points if p.statistic == name]
        if powers and np.median(powers) > np.prod([_LARGEST_RMS[kind] for kind in statistic[:2]]):
            raise DatasetError(
                f"its {name} is far too large to be C_ell, and may be band powers of ell^2 C_ell; "
                "for those of KiDS, give ell_edges and theta_range"
            )
