"""Datasets on disk: plain netCDF, with a seal after those that emulib writes."""

from typing import TYPE_CHECKING, Any

import numpy as np

from emulib.errors import DatasetError, reading
from emulib.storage import netcdf, packing, seal
from emulib.storage.atomic import PathLike, writing
from emulib.storage.limits import Allowance, read_file

if TYPE_CHECKING:
    import xarray as xr

FORMAT = 1
_UNWRITTEN = 9.969209968386869e36
_HDF5_LENGTH = slice(28, 36)
"""Where the header of a file that netCDF-4 wrote states its length."""


def open_dataset(path: PathLike) -> "xr.Dataset":
    """Read a whole netCDF dataset into memory. A packed one is unpacked."""
    import xarray as xr

    with reading(path, DatasetError, "is not a netCDF file, or is damaged or cut short"):
        content = read_file(path)
        if _was_sealed(content):
            seal.check(content)
        allowance = Allowance(len(content))
        with netcdf.opened(content) as file:
            if "emulib_model_format" in file.ncattrs():
                raise DatasetError("it is a model, not a dataset")
            _count_values(file, allowance)
            store = xr.backends.NetCDF4DataStore(file)
            dataset = xr.open_dataset(store, decode_times=False, decode_timedelta=False).load()
        dataset.set_close(None)
        if dataset.attrs.pop("emulib_dataset_format", FORMAT) != FORMAT:
            raise DatasetError("it was written by a newer emulib; upgrade")
        for variable in dataset.variables.values():
            if variable.dtype.kind == "f" and (unwritten := variable.values == _UNWRITTEN).any():
                variable.values[unwritten] = np.nan
        return packing.unpack(dataset.drop_encoding(), Allowance(len(content)))


def _was_sealed(content: bytes) -> bool:
    """Whether the file ends in a seal, or in just the room for one.

    An attribute could not say so, since xarray copies attributes. HDF5 cuts the seal off a file
    that it opens for editing, and a file that lost only its seal is whole.
    """
    return (
        seal.is_present(content)
        or int.from_bytes(content[_HDF5_LENGTH], "little") == len(content) - seal.LENGTH
    )


def _count_values(file: Any, allowance: Allowance) -> None:
    for name, variable in file.variables.items():
        allowance.take(name, variable.shape)
        if variable.dtype is str:  # xarray pads each text to the longest, at four bytes a letter
            allowance.take(
                name, variable.shape, 4 * max(map(len, np.ravel(variable[...])), default=0)
            )


def save_dataset(
    dataset: "xr.Dataset",
    path: PathLike,
    *,
    overwrite: bool = False,
    precision: float | None = None,
) -> None:
    """Write a dataset as compressed netCDF, sealed with its checksum.

    With `precision`, logarithmic outputs are packed to that rms relative error. That takes about a
    tenth of the space, and only `open_dataset` reads them back.
    """
    import xarray as xr

    stored = dataset if precision is None else packing.pack(dataset, precision)
    stored = stored.drop_encoding().assign_attrs(emulib_dataset_format=FORMAT)
    encoding = {}
    for name, variable in stored.variables.items():
        # netCDF's own quantisation leaves this behind, and then refuses to write it.
        variable.attrs = {
            key: value for key, value in variable.attrs.items() if not key.startswith("_Quantize")
        }
        if variable.ndim and variable.dtype.kind in "fiu":
            encoding[name] = {"zlib": True, "complevel": 6 if precision else 1, "fletcher32": True}
    with writing(path, overwrite) as temporary:
        with netcdf.created(temporary) as file:
            stored.dump_to_store(xr.backends.NetCDF4DataStore(file), encoding=encoding)
        with (
            reading(f"{path} was not saved, as it", DatasetError),
            netcdf.opened(content := read_file(temporary)) as file,
        ):
            _count_values(file, Allowance(len(content)))
