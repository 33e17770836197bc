"""The one place that uses the netCDF library: to read datasets, and to write them and models."""

import json
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from emulib.storage import checksum, hdf5

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "numpy.ndarray size changed")  # NumPy filters it too
    import netCDF4

ORDER = "emulib_order"
"""The attribute that lists the variables in order, in a file that has not kept their order."""


@contextmanager
def opened(content: bytes) -> Iterator[Any]:
    """A netCDF file from its bytes. Given a path, netCDF would fetch whatever looks like a URL."""
    if not content.startswith(b"CDF"):  # the classic formats, which have no links or groups
        hdf5.check_whole(content)
    with hdf5.LOCK, netCDF4.Dataset("memory", memory=content) as file:
        yield file


@contextmanager
def created(path: Path) -> Iterator[Any]:
    """A new netCDF-4 file, which gets its checksum at the end of the block."""
    path.touch()
    try:
        with hdf5.LOCK, _new_file(path) as file:
            yield file
    except (OSError, RuntimeError) as error:
        # HDF5 never closes a file that it failed to write, which would keep the disk full.
        os.truncate(path, 0)
        cause = getattr(error, "strerror", error)
        raise OSError(f"is the disk full? netCDF says only: {cause}") from error
    checksum.append(path)


def _new_file(path: Path) -> Any:
    try:
        return netCDF4.Dataset(os.fspath(path), "w")
    except PermissionError:  # how netCDF reports that the file system refused HDF5's flock
        return _made_in_memory(path)


@contextmanager
def _made_in_memory(path: Path) -> Iterator[Any]:
    """A file that needs no lock. netCDF sorts its variables by name, and can't edit it later."""
    file = netCDF4.Dataset("memory", "w", memory=1)
    try:
        yield file
        file.setncattr(ORDER, json.dumps(list(file.variables)))
    finally:
        content = bytes(file.close())
    path.write_bytes(content[: hdf5.stated_length(content)])
