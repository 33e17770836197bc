"""Reads .npy and .npz files, without pickles and within the limits."""

import zipfile
from typing import IO

from numpy.lib import format as npy

from emulib.arrays import Array
from emulib.errors import EmulibError
from emulib.storage.limits import Allowance


def read_array(file: IO[bytes], allowance: Allowance, name: str = "its array") -> Array:
    """The array in a .npy file, which messages call `name`."""
    if npy.read_magic(file) == (1, 0):
        shape, _, dtype = npy.read_array_header_1_0(file)
    else:
        shape, _, dtype = npy.read_array_header_2_0(file)
    if dtype.hasobject:
        raise EmulibError("it is not plain arrays, and pickles are never loaded")
    allowance.take(name, shape, dtype.itemsize)
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def read_archive(file: IO[bytes], allowance: Allowance, only: str = "") -> dict[str, Array]:
    """The arrays of a .npz file by name, or `only` one of them."""
    with zipfile.ZipFile(file) as archive:
        entries = {entry.filename.removesuffix(".npy"): entry for entry in archive.infolist()}
        if only and only not in entries:
            raise EmulibError(f"it has no array {only!r}; it has {', '.join(entries):.500}")
        arrays = {}
        for name in [only] if only else entries:
            # Python inflates the other methods without a bound.
            if entries[name].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise EmulibError(
                    f"{name} is not compressed as NumPy does it; save it with numpy.savez"
                )
            with archive.open(entries[name]) as stream:
                arrays[name] = read_array(stream, allowance, name)
        return arrays
