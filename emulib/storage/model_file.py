"""The model file: sealed netCDF. h5py reads it, because netCDF can't tell whether a file points at others."""

from typing import Any

from emulib.errors import ModelFileError, reading
from emulib.storage import codec, hdf5, seal
from emulib.storage.atomic import PathLike, writing
from emulib.storage.limits import Allowance, read_file

FORMAT = 1
MISMATCH = "can't be read: its parts don't fit together; train it again"


def write_model(model: Any, path: PathLike, overwrite: bool) -> None:
    from emulib.storage import netcdf

    with writing(path, overwrite) as temporary:
        with netcdf.created(temporary) as file:
            file.setncatts({"emulib_model_format": FORMAT, "card": str(getattr(model, "card", ""))})
            codec.Writer().write(file, model)
        with reading(f"{path} was not saved, as it", ModelFileError, MISMATCH):
            _decoded(read_file(temporary))


def read_model(path: PathLike, field: str | None = None) -> Any:
    """The model in a file, or one of its fields, which needs none of the model's other classes."""
    with reading(path, ModelFileError, MISMATCH):
        return _decoded(read_file(path), field)


def _decoded(content: bytes, field: str | None = None) -> Any:
    if not seal.is_present(content):
        raise ModelFileError(
            "it is not an emulib model, or was cut short or rewritten; if it is a dataset, train "
            "on it first"
        )
    seal.check(content)
    with hdf5.opened(content) as root:
        if (version := hdf5.attribute(root, "emulib_model_format")) is None:
            raise ModelFileError("it is not an emulib model; if it is a dataset, train on it first")
        if version.item() != FORMAT:
            raise ModelFileError(
                f"it has the format {version.item()}, and this emulib reads {FORMAT}; upgrade"
            )
        return codec.Reader(root, Allowance(len(content))).read(field)
