"""The one place that uses the netCDF library: to read datasets, and to write datasets and models."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from emulib.storage import hdf5, seal

with warnings.catch_warnings():
    warnings.filterwarnings(
        "ignore", "numpy.ndarray size changed"
    )  # harmless; NumPy filters it too
    import netCDF4


@contextmanager
def opened(content: bytes) -> Iterator[Any]:
    """A netCDF file from its bytes. Given a path, netCDF would fetch anything that looks like a URL."""
    if not content.startswith(b"CDF"):  # the classic formats, which have no links or groups
        hdf5.check_whole(content)
    with hdf5.LOCK, netCDF4.Dataset("memory", memory=content) as file:
        yield file


@contextmanager
def created(path: Path) -> Iterator[Any]:
    """A new netCDF-4 file, which is sealed at the end of the block."""
    path.touch()
    try:
        with hdf5.LOCK, netCDF4.Dataset(os.fspath(path), "w") as file:
            yield file
    except (OSError, RuntimeError) as error:
        os.truncate(
            path, 0
        )  # HDF5 never closes a file that it failed to write, which would keep the disk full
        raise OSError(
            f"is the disk full? netCDF says only: {getattr(error, 'strerror', error)}"
        ) from error
    seal.append(path)
