"""The model file: netCDF with a checksum. h5py reads it, as netCDF would follow links out of it."""

import json
from typing import Any

from emulib.errors import ModelFileError, reading
from emulib.storage import checksum, codec, hdf5, load_check
from emulib.storage.atomic import PathLike, writing
from emulib.storage.limits import Allowance, check_format, read_file

FORMAT = 3
_MISMATCH = "can't be read: its parts don't fit together; train it again"


def write_model(model: Any, path: PathLike, overwrite: bool) -> None:
    """Store an emulator or a learner, and prove that the file can be read."""
    from emulib.storage import netcdf

    with writing(path, overwrite) as temporary:
        with netcdf.created(temporary) as file:
            file.setncattr("emulib_model_format", FORMAT)
            file.setncattr("card", str(getattr(model, "card", "")))
            codec.Writer().write(file, model)
            if model.kind == "emulator":
                file.setncattr("predictions", json.dumps(load_check.predictions_to_keep(model)))
        with reading(f"{path} was not saved, as it", ModelFileError, _MISMATCH):
            _decoded(read_file(temporary))


def read_model(path: PathLike, *, checked: bool = False) -> Any:
    """The emulator or learner in a file. With `checked`, it must be an emulator that works."""
    with reading(path, ModelFileError, _MISMATCH):
        model, kept = _decoded(read_file(path))
        if checked:
            load_check.check_model(model, json.loads(kept or "{}"))
        return model


def read_card(path: PathLike) -> Any:
    """The card of the model in a file, which needs none of the model's other classes."""
    with reading(path, ModelFileError, _MISMATCH):
        card, _ = _decoded(read_file(path), "card")
        load_check.check_card(card)
        return card


def _decoded(content: bytes, field: str | None = None) -> tuple[Any, Any]:
    """The stored object, or one of its fields, and the JSON of its kept predictions, if any."""
    if not checksum.is_present(content):
        raise ModelFileError(
            "it is not an emulib model, or was cut short or rewritten; if it is a dataset, train "
            "on it first"
        )
    checksum.check(content)
    with hdf5.opened(content) as root:
        version = hdf5.attribute(root, "emulib_model_format")
        if version is None:
            raise ModelFileError("it is not an emulib model; if it is a dataset, train on it first")
        check_format(version.item(), FORMAT)
        stored = codec.Reader(root, Allowance(len(content)), version.item()).read(field)
        return stored, hdf5.attribute(root, "predictions")
