"""Reads the arrays of NumPy, HDF5 and FITS files, with the units and redshift that they state."""

import math
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from emulib.arrays import Array
from emulib.errors import EmulibError
from emulib.storage import hdf5, numpy_file
from emulib.storage.limits import Allowance, file_size

_UNIT_KEYS = ("units", "unit")
_TITLE_KEYS = ("z", "redshift")


class Arrays(NamedTuple):
    """Arrays and their units by name, which is empty for a lone array, and lines about them."""

    named: dict[str, Array]
    units: dict[str, str]
    titles: list[str]


def read_numpy(path: Path, name: str) -> Arrays:
    """A .npy file, a .npz file, or the array `name` in one."""
    allowance = Allowance(file_size(path))
    with path.open("rb") as file:
        if path.suffix.lower() == ".npy":
            return Arrays({"": numpy_file.read_array(file, allowance)}, {}, [])
        arrays = numpy_file.read_archive(file, allowance, name)
    return Arrays({"": arrays[name]} if name else arrays, {}, [])


def read_hdf5(path: Path, name: str) -> Arrays:
    """The array called `name`; or if that is a group, its arrays."""
    allowance = Allowance(file_size(path))
    named, units = {}, {}
    with hdf5.opened(path) as root:
        node = hdf5.member(root, name)
        for key, array in ({"": node} if hdf5.is_array(node) else hdf5.members(node)).items():
            if hdf5.is_array(array):
                _check_type(array, key or name)
                named[key] = hdf5.read_array(array, key or name, allowance)
                units[key] = next(iter(_attributes(array, _UNIT_KEYS).values()), "")
        stated = _attributes(node, _TITLE_KEYS) or _attributes(root, _TITLE_KEYS)
    return Arrays(named, units, [f"{key} = {text}" for key, text in stated.items()])


def _attributes(node: Any, keys: tuple[str, ...]) -> dict[str, str]:
    """Those of a node's attributes that have one value and one of these names, in any case."""
    attributes = (h5py.Dataset(node) if hdf5.is_array(node) else h5py.Group(node)).attrs
    found = {}
    for key in (key for key in attributes if str(key).lower() in keys):
        _check_type(attributes.get_id(key), key)
        words = as_words(np.asarray(attributes[key]))
        if len(words) == 1:
            found[str(key).lower()] = words[0]
    return found


def _check_type(stored: Any, name: str) -> None:
    """Refuse lists of varying length. Damage turns text into those, and HDF5 crashes on them."""
    if stored.dtype.kind == "O" and h5py.check_string_dtype(stored.dtype) is None:
        raise EmulibError(f"{name} holds neither numbers nor text, and may be damaged")


def read_fits(path: Path, name: str) -> Arrays:
    """The only extension with data; or the extension, or the column of a table, called `name`."""
    from astropy.io import fits

    allowance = Allowance(file_size(path))
    with warnings.catch_warnings(), path.open("rb") as file:
        warnings.filterwarnings("error", "File may have been truncated")
        with fits.open(file, memmap=False) as extensions:
            filled = [extension for extension in extensions if extension.size]
            for extension in filled:
                shape = getattr(extension, "shape", ())
                allowance.take(extension.name, [max(extension.size // 8, math.prod(shape))])
            extension, column = _fits_part(filled, name)
            header = {**extensions[0].header, **extension.header}
            if extension.is_image:
                named, units = {"": extension.data}, {"": str(header.get("BUNIT", ""))}
            else:
                chosen = {"": column} if column else {c.name: c for c in extension.columns}
                named = {key: np.asarray(extension.data[c.name]) for key, c in chosen.items()}
                units = {key: c.unit or "" for key, c in chosen.items()}
    titles = [f"{key} = {header[key.upper()]}" for key in _TITLE_KEYS if key.upper() in header]
    return Arrays(named, units, titles)


def _fits_part(extensions: list[Any], name: str) -> tuple[Any, Any]:
    parts = [(extension.name, extension, None) for extension in extensions]
    if name:
        tables = [extension for extension in extensions if not extension.is_image]
        parts += [(column.name, table, column) for table in tables for column in table.columns]
    fitting = [part for part in parts if not name or part[0].lower() == name.lower()]
    if len(fitting) != 1:
        held = ", ".join(part[0] for part in parts) or "no data"
        raise EmulibError(f"it has {held:.500}; name just one of them, as in FILE:NAME")
    return fitting[0][1:]


def as_words(array: Array) -> list[str]:
    """The values of an array as text."""
    values = array.ravel().tolist()
    return [
        (v.decode(errors="replace") if isinstance(v, bytes) else str(v)).strip() for v in values
    ]
