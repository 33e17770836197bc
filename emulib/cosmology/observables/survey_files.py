"""Reads the field's two formats of two-point data: SACC, and the FITS layout of DES and KiDS."""

import re
from collections.abc import Collection, Hashable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from emulib.cosmology.observables.scales import REAL, STATISTICS
from emulib.data.units import factor
from emulib.errors import BackendError, DatasetError
from emulib.numerics.arrays import Array

_QUANTITIES = {
    ("GEF", "GEF"): "shear",
    ("GPF", "GEF"): "galaxy_shear",
    ("GPF", "GPF"): "galaxy",
    ("G+R", "G+R"): "xi_plus",
    ("G-R", "G-R"): "xi_minus",
    ("GPR", "G+R"): "gamma_t",
    ("GPR", "GPR"): "w",
}
_DATA_TYPES = {
    "shear": ("galaxy_shear_cl_ee", "cl_ee"),
    "galaxy_shear": ("galaxy_shearDensity_cl_e", "cl_0e", "cl_e0"),
    "galaxy": ("galaxy_density_cl", "cl_00"),
    "xi_plus": ("galaxy_shear_xi_plus", "xi_plus_re"),
    "xi_minus": ("galaxy_shear_xi_minus", "xi_minus_re"),
    "gamma_t": ("galaxy_shearDensity_xi_t", "xi_0e", "xi_e0"),
    "w": ("galaxy_density_xi", "xi_00"),
}
_STATISTIC_OF = {theirs: ours for ours, names in _DATA_TYPES.items() for theirs in names}
_KIND_OF = {"galaxy_shear": "sources", "galaxy_density": "lenses"}


class Point(NamedTuple):
    """One measurement of two tracers, lens first.

    `window` is None, the two edges of a bin, or the bytes of multipoles and then of their weights.
    """

    statistic: str
    first: str
    second: str
    scale: float
    window: Hashable
    value: float


class Contents(NamedTuple):
    """The points, their covariance if there is one, and the z and n(z) of each tracer."""

    points: list[Point]
    covariance: Array | None
    tracers: dict[str, tuple[Array, Array]]


def read(path: Path, skip: Collection[str]) -> Contents:
    """What a file of either format holds, less the tables, data types or tracers in `skip`."""
    from astropy.io import fits

    with path.open("rb") as file:
        is_hdf5 = file.read(4) == b"\x89HDF"
    if not is_hdf5:
        with fits.open(path, memmap=False) as tables:
            if any(table.header.get("2PTDATA") for table in tables):
                return _from_fits(tables, skip)
    return _from_sacc(path, is_hdf5, skip)


def _unknown(name: str) -> DatasetError:
    return DatasetError(f"TwoPoint can't predict {name}; leave it out with skip=[{name!r}]")


def _check_skipped(skip: Collection[str], known: Collection[str]) -> None:
    for name in skip:
        if name not in known:
            raise DatasetError(f"it has no {name!r} to skip; it has {', '.join(known)}")


def _from_fits(tables: Any, skip: Collection[str]) -> Contents:
    tracers = {}
    for table in (table for table in tables if table.header.get("NZDATA")):
        for column in (name for name in table.columns.names if name.upper().startswith("BIN")):
            pair = (np.array(table.data[name], float) for name in ("Z_MID", column))
            tracers[f"{table.name.lower()}_{column[3:]}"] = (next(pair), next(pair))

    measured = {t.header["EXTNAME"]: t for t in tables if t.header.get("2PTDATA")}
    _check_skipped(skip, measured)
    kept = {name: table for name, table in measured.items() if name not in skip}
    points = [point for name, table in kept.items() for point in _rows(name, table)]
    image = next((table for table in tables if table.header.get("COVDATA")), None)
    if image is None:
        return Contents(points, None, tracers)

    header, numbers = image.header, [key[5:] for key in image.header if key.startswith("NAME_")]
    starts = {header[f"NAME_{number}"].lower(): header[f"STRT_{number}"] for number in numbers}
    rows: list[int] = []
    for name, table in kept.items():
        start = starts.get(name.lower(), len(image.data))
        end = min((other for other in starts.values() if other > start), default=len(image.data))
        if end - start != len(table.data):
            raise DatasetError(
                f"{name} has {len(table.data)} rows, and the covariance has {end - start} for it"
            )
        rows += range(start, end)
    return Contents(points, np.array(image.data, float)[np.ix_(rows, rows)], tracers)


def _rows(name: str, table: Any) -> list[Point]:
    header, data = table.header, table.data
    quantities = header["QUANT1"], header["QUANT2"]
    sides = (1, 2) if quantities in _QUANTITIES else (2, 1)
    statistic = _QUANTITIES.get(quantities) or _QUANTITIES.get(quantities[::-1])
    if statistic is None or header.get("WINDOWS", "SAMPLE") != "SAMPLE":
        raise _unknown(name)

    def scales(column: str) -> list[float]:
        unit = table.columns[column].unit or table.columns["ANG"].unit
        scale = factor(unit or "1", "arcmin") if statistic in REAL else 1.0
        if scale is None or (statistic in REAL and not unit):
            raise DatasetError(f"{column} of {name} has the unit {unit!r}, and needs one of angle")
        return (scale * np.array(data[column], float)).tolist()

    windows: list[Any] = [None] * len(data)
    if "ANGLEMIN" in table.columns.names:
        windows = list(zip(scales("ANGLEMIN"), scales("ANGLEMAX"), strict=True))
    first, second = (
        [f"{header[f'KERNEL_{side}'].lower()}_{index}" for index in data[f"BIN{side}"]]
        for side in sides
    )
    rows = zip(first, second, scales("ANG"), windows, data["VALUE"].tolist(), strict=True)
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
    data = [file.data[row] for row in rows]
    # HDF5 does not keep the order of tracers, so they go by name, with lens_10 after lens_9.
    names = sorted(file.tracers, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(9), name))
    ordered = {name: file.tracers[name] for name in names}
    tracers = {name: (own.z, own.nz) for name, own in ordered.items() if hasattr(own, "nz")}
    kinds = {name: _KIND_OF.get(file.tracers[name].quantity) for name in tracers}
    for datum in data:
        for name in (datum.data_type, *datum.tracers):
            if name not in _STATISTIC_OF and name not in tracers:
                raise _unknown(name)
        statistic = STATISTICS[_STATISTIC_OF[datum.data_type]]
        if statistic.first == statistic.second:
            kinds |= dict.fromkeys(datum.tracers, statistic.first)

    def point(datum: Any) -> Point:
        statistic = _STATISTIC_OF[datum.data_type]
        scale = datum.get_tag("theta" if statistic in REAL else "ell")
        window = datum.get_tag("window")
        if type(window) is sacc.TopHatWindow:
            window = (float(window.min), float(window.max))
        elif isinstance(window, sacc.BandpowerWindow) and statistic not in REAL:
            weights = window.weight[:, datum.get_tag("window_ind")]
            window = np.array([window.values, weights], float).tobytes()
        elif window is not None:
            raise DatasetError(
                f"{datum.data_type} has a {type(window).__name__}; TwoPoint takes a TopHatWindow, "
                "or a BandpowerWindow in ell"
            )
        first, second = _lens_first(statistic, datum, kinds)
        return Point(statistic, first, second, float(scale), window, float(datum.value))

    covariance = file.covariance.dense[np.ix_(rows, rows)] if file.has_covariance() else None
    return Contents(list(map(point, data)), covariance, tracers)


def _lens_first(statistic: str, datum: Any, kinds: dict[str, Any]) -> tuple[str, str]:
    """Pipelines write a lens and a source in either order."""
    first, second = datum.tracers
    if STATISTICS[statistic].first == STATISTICS[statistic].second or "_0e" in datum.data_type:
        return first, second
    as_written = kinds[first] == "lenses" or kinds[second] == "sources"
    turned = kinds[first] == "sources" or kinds[second] == "lenses"
    if "_e0" not in datum.data_type and as_written == turned:
        raise DatasetError(
            f"it does not say which of {first} and {second} is the lens; set the quantity of one "
            "to 'galaxy_density', and of the other to 'galaxy_shear'"
        )
    return (second, first) if turned or "_e0" in datum.data_type else (first, second)
