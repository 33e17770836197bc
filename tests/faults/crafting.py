"""Small good files, and ways to spoil them."""

import contextlib
import json
from pathlib import Path

import h5py
import numpy as np

import emulib
from emulib.importing import import_runs
from emulib.storage import checksum

POINT = {"omega": 1.5, "damping": 0.2}
UNITS = {"k_units": "h/Mpc", "units": "(Mpc/h)^3"}


@contextlib.contextmanager
def edited(path):
    """Edit a file with h5py, which drops its checksum, and add a new one as a forger would."""
    with h5py.File(path, "r+") as file:
        yield file
    checksum.append(Path(path))


@contextlib.contextmanager
def settings_of(path, group="/"):
    """Edit the JSON of one of a model's groups."""
    with edited(path) as file:
        yield (part := json.loads(file[group].attrs["part"]))
        file[group].attrs["part"] = np.bytes_(json.dumps(part))


def point_elsewhere(file, name, way, other):
    """Replace a member of an HDF5 file by one whose 40 values are in the file `other`."""
    file.pop(name, None)
    if way == "storage":
        file.create_dataset(name, (40,), float, external=other)
    elif way == "virtual":
        layout = h5py.VirtualLayout((40,), float)
        layout[:] = h5py.VirtualSource(other, "values", (40,))
        file.create_virtual_dataset(name, layout)
    else:
        file["outside"] = h5py.ExternalLink(other, "/")
        file[name] = (
            h5py.ExternalLink(other, "/values")
            if way == "link"
            else h5py.SoftLink("/outside/values")
        )


def predictions(path):
    return emulib.load(path).predict(error=True, **POINT)


def import_matrix(source):
    return import_runs("table.csv", source, k=[0.1, 0.2], z=[0], scale="linear", **UNITS)


def import_files(table="table.csv", pattern="run{sample}.txt"):
    return import_runs(table, pattern, z=[0] if pattern == "run{sample}.txt" else None, **UNITS)


def outcomes(read, path, contents):
    """What `read` makes of each content: "same" as of the file itself, "refused" or "other"."""
    expected, found = read(path), []
    for content in contents:
        Path(path).write_bytes(content)
        try:
            found.append("same" if read(path).identical(expected) else "other")
        except emulib.EmulibError:
            found.append("refused")
    return found
