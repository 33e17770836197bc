"""Reads the field's two formats of two-point data: SACC, and the FITS layout of DES and KiDS."""

import re
from collections.abc import Collection, Hashable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from emulib.arrays import Array
from emulib.cosmology.observables.transforms import REAL, STATISTICS
from emulib.data.units import factor
from emulib.errors import BackendError, DatasetError

# The CMB at an angle is absent: its maps are filtered, and neither format says how.
_QUANTITIES = {
    ("GEF", "GEF"): "shear",
    ("GPF", "GEF"): "galaxy_shear",
    ("GPF", "GPF"): "galaxy",
    ("CKF", "GEF"): "cmb_shear",
    ("CKF", "GPF"): "cmb_galaxy",
    ("CKF", "CKF"): "cmb",
    ("G+R", "G+R"): "xi_plus",
    ("G-R", "G-R"): "xi_minus",
    ("GPR", "G+R"): "gamma_t",
    ("GPR", "GPR"): "w",
}
_DATA_TYPES = {
    "shear": ("galaxy_shear_cl_ee", "cl_ee"),
    "galaxy_shear": ("galaxy_shearDensity_cl_e", "cl_0e", "cl_e0"),
    "galaxy": ("galaxy_density_cl", "cl_00"),
    "cmb_shear": ("cmbGalaxy_convergenceShear_cl_e", "cl_0e", "cl_e0"),
    "cmb_galaxy": ("cmbGalaxy_convergenceDensity_cl", "cl_00"),
    "cmb": ("cmb_convergence_cl", "cl_00"),
    "xi_plus": ("galaxy_shear_xi_plus", "xi_plus_re"),
    "xi_minus": ("galaxy_shear_xi_minus", "xi_minus_re"),
    "gamma_t": ("galaxy_shearDensity_xi_t", "xi_0e", "xi_e0"),
    "w": ("galaxy_density_xi", "xi_00"),
}
_KINDS = {
    "galaxy_shear": {"sources"},
    "galaxy_density": {"lenses"},
    "cmb_convergence": {"cmb"},
    "generic": {"sources", "lenses"},
}
"""What a SACC tracer may be, by its quantity."""


class Point(NamedTuple):
    """One measurement of two tracers, in the order of its statistic.

    `window` is None, the two edges of a bin, or the bytes of scales and then of their weights.
    `label` is the table and the bins, as in `xip_1_2`, where the file has those.
    """

    statistic: str
    first: str
    second: str
    scale: float
    window: Any
    value: float
    label: str = ""


class Contents(NamedTuple):
    """The points, their covariance if there is one, and the z and n(z) of each tracer."""

    points: list[Point]
    covariance: Array | None
    tracers: dict[str, tuple[Array, Array]]


def read(path: Path, skip: Collection[str], covariance: str | None) -> Contents:
    """What a file of either format holds, less the tables, data types or tracers in `skip`."""
    from astropy.io import fits

    with path.open("rb") as file:
        is_hdf5 = file.read(4) == b"\x89HDF"
    if not is_hdf5:
        with fits.open(path, memmap=False) as tables:
            if any(table.header.get("2PTDATA") for table in tables):
                return _from_fits(tables, skip, covariance)
    if covariance is not None:
        raise DatasetError(f"a SACC file has no covariance called {covariance!r}; leave that out")
    return _from_sacc(path, is_hdf5, skip)


def natural_order(name: str) -> str:
    """A key that sorts lens_10 after lens_9."""
    return re.sub(r"\d+", lambda number: number[0].zfill(9), name)


def _unknown(name: str, cause: str = "") -> DatasetError:
    return DatasetError(f"TwoPoint can't predict {name}{cause}; leave it out with skip=[{name!r}]")


def _check_skipped(skip: Collection[str], known: Collection[str]) -> None:
    for name in set(skip).difference(known):
        raise DatasetError(f"it has no {name!r} to skip; it has {', '.join(known)}")


def _from_fits(tables: Any, skip: Collection[str], covariance: str | None) -> Contents:
    distributions = {table.name.lower(): table for table in tables if table.header.get("NZDATA")}
    tracers = {
        f"{name}_{column[3:]}": (table.data["Z_MID"].astype(float), table.data[column])
        for name, table in distributions.items()
        for column in table.columns.names
        if column.upper().startswith("BIN")
    }
    measured = {t.header["EXTNAME"]: t for t in tables if t.header.get("2PTDATA")}
    _check_skipped(skip, measured)

    # Where files were joined, a table of n(z) may have gained a suffix that its users lack.
    kernels = {
        t.header.get(f"KERNEL_{side}", "").lower() for t in measured.values() for side in (1, 2)
    }
    renamed = {}
    for kernel in kernels - distributions.keys():
        unclaimed = [name for name in distributions.keys() - kernels if kernel in name]
        renamed[kernel] = unclaimed[0] if len(unclaimed) == 1 else kernel

    kept = {name: table for name, table in measured.items() if name not in skip}
    points = [point for name, table in kept.items() for point in _rows(name, table, renamed)]
    return Contents(points, _covariance(tables, kept, covariance), tracers)


def _covariance(tables: Any, kept: dict[str, Any], wanted: str | None) -> Array | None:
    """The `wanted` matrix, or else COVMAT or the only one, in the order of the `kept` tables."""
    images = {t.name.upper(): t for t in tables if "NAME_0" in t.header or "COV" in t.name.upper()}
    if not images and wanted is None:
        return None
    chosen = wanted or (next(iter(images)) if len(images) == 1 else "COVMAT")
    if chosen.upper() not in images:
        raise DatasetError(f"it has no {chosen}; give covariance= one of: {', '.join(images)}")

    header, matrix = images[chosen.upper()].header, images[chosen.upper()].data
    starts = {header[key].lower(): header[f"STRT_{key[5:]}"] for key in header["NAME_*"]}
    rows: list[int] = []
    for name, table in kept.items():
        start = starts.get(name.lower(), len(matrix))
        end = min((other for other in starts.values() if other > start), default=len(matrix))
        if end - start != len(table.data):
            raise DatasetError(
                f"{name} has {len(table.data)} rows, and the covariance has {end - start} for it"
            )
        rows += range(start, end)
    return matrix[np.ix_(rows, rows)].astype(float)


def _rows(name: str, table: Any, renamed: dict[str, str]) -> list[Point]:
    header, data = table.header, table.data
    units = {column.name.upper(): column.unit for column in table.columns}
    quantities = header["QUANT1"], header["QUANT2"]
    statistic = _QUANTITIES.get(quantities) or _QUANTITIES.get(quantities[::-1])
    if name.lower() == "en":  # KiDS marks its COSEBIs by this name alone
        statistic = "cosebis"
    if statistic is None or header.get("WINDOWS", "SAMPLE") not in ("SAMPLE", "LOG_MID"):
        raise _unknown(name)

    def scales(column: str) -> list[float]:
        unit = units[column] or units.get("ANG")
        scale = factor(unit or "1", "arcmin") if statistic in REAL else 1.0
        if scale is None or (statistic in REAL and not unit):
            raise DatasetError(f"{column} of {name} has the unit {unit!r}, and needs one of angle")
        return (scale * data[column].astype(float)).tolist()

    def tracers(side: int) -> list[str]:
        kernel = header.get(f"KERNEL_{side}", "").lower()
        return [f"{renamed.get(kernel, kernel)}_{index:g}" for index in data[f"BIN{side}"]]

    windows: list[Any] = [None] * len(data)
    if "ANGLEMIN" in units:
        windows = list(zip(scales("ANGLEMIN"), scales("ANGLEMAX"), strict=True))
    # A LOG_MID table may have the edges alone.
    is_middle = "ANG" not in units and "ANGLEMIN" in units
    centres = np.sqrt(np.prod(windows, axis=1)).tolist() if is_middle else scales("ANG")
    is_turned = quantities not in _QUANTITIES and statistic != "cosebis"
    first, second = map(tracers, (2, 1) if is_turned else (1, 2))
    labels = [
        f"{name.lower()}_{i:g}_{j:g}" for i, j in zip(data["BIN1"], data["BIN2"], strict=True)
    ]
    rows = zip(first, second, centres, windows, data["VALUE"].tolist(), labels, strict=True)
    return [Point(statistic, *row) for row in rows]


def _from_sacc(path: Path, is_hdf5: bool, skip: Collection[str]) -> Contents:
    try:
        import sacc
    except ImportError:
        raise BackendError(
            "it has no table marked 2PTDATA, and SACC needs emulib's [surveys] extra"
        ) from None
    file = (sacc.Sacc.load_hdf5 if is_hdf5 else sacc.Sacc.load_fits)(str(path))
    _check_skipped(skip, [*file.get_data_types(), *file.tracers])
    rows = [i for i, d in enumerate(file.data) if not {d.data_type, *d.tracers} & set(skip)]
    kinds = {name: _KINDS.get(tracer.quantity, set()) for name, tracer in file.tracers.items()}

    # A tracer of no stated quantity is what its correlations with its own kind make it.
    shown: dict[str, set[str]] = {name: set() for name in kinds}
    for datum in file.data:
        for statistic, *pair in _readings(datum, kinds):
            for name in pair if len(set(STATISTICS[statistic][:2])) == 1 else ():
                shown[name].add(STATISTICS[statistic].first)
    kinds = {name: shown[name] or kinds[name] for name in kinds}

    def point(datum: Any) -> Point:
        statistic, first, second = _reading(datum, kinds, file.tracers)
        scale = datum.get_tag("theta" if statistic in REAL else "ell")
        return Point(statistic, first, second, float(scale), _window(datum), float(datum.value))

    # HDF5 does not keep the order of tracers, so they go by name.
    ordered = {name: file.tracers[name] for name in sorted(file.tracers, key=natural_order)}
    tracers = {name: (own.z, own.nz) for name, own in ordered.items() if hasattr(own, "nz")}
    covariance = file.covariance.dense[np.ix_(rows, rows)] if file.has_covariance() else None
    return Contents([point(file.data[row]) for row in rows], covariance, tracers)


def _readings(datum: Any, kinds: dict[str, set[str]]) -> list[tuple[str, str, str]]:
    """Each statistic and order of tracers that a datum may be, the data type's own order first."""
    written = datum.tracers[::-1] if "_e0" in datum.data_type else datum.tracers
    return [
        (name, pair[0], pair[1])
        for name, types in _DATA_TYPES.items()
        if datum.data_type in types
        for pair in (written, written[::-1])
        if all(kind in kinds[own] for kind, own in zip(STATISTICS[name][:2], pair, strict=True))
    ]


def _reading(datum: Any, kinds: dict[str, set[str]], tracers: Any) -> tuple[str, str, str]:
    """Pipelines write a lens and a source in either order, so the tracers' quantities decide."""
    readings = _readings(datum, kinds)
    if not readings:
        quantities = " and ".join(f"{name} ({tracers[name].quantity})" for name in datum.tracers)
        raise _unknown(datum.data_type, f" of {quantities}")
    if "shearDensity" in datum.data_type and len(set(readings)) > 1:
        raise DatasetError(
            f"it does not say which of {' and '.join(datum.tracers)} is the lens; set the quantity "
            "of one to 'galaxy_density', and of the other to 'galaxy_shear'"
        )
    for name in (n for n in datum.tracers if np.any(getattr(tracers[n], "beam", 1) != 1)):
        raise _unknown(name, ", whose beam is not 1")
    return readings[0]


def _window(datum: Any) -> Hashable:
    """Pairs of galaxies fill a bin evenly in area, so a top hat in the logarithm is one too."""
    window = datum.get_tag("window")
    if not hasattr(window, "weight"):
        return None if window is None else (float(window.min), float(window.max))
    weights = window.weight
    if weights.ndim == 2:
        weights = weights[:, datum.get_tag("window_ind")]
    elif not np.isclose(weights.sum(), 1):  # a function of the scale, and not yet weights
        weights = weights * np.gradient(window.values)
        weights = weights / weights.sum()
    return np.array([window.values, weights], float).tobytes()
