"""Compact storage of smooth outputs, by transform coding.

The logarithm is turned to its principal axes along the last dimension, and rounded to a fixed step
there. The turn is orthogonal, so the rounding error is the same on both sides of it, and most
components round to zero.
"""

from typing import TYPE_CHECKING

import numpy as np

from emulib.errors import DatasetError
from emulib.storage.limits import Allowance

if TYPE_CHECKING:
    import xarray as xr

_MOST_NODES = 2048


def pack(dataset: "xr.Dataset", precision: float) -> "xr.Dataset":
    """Replace each logarithmic output that has an axis, and no gaps but whole runs, by integers and a basis."""
    dataset = dataset.copy()
    step = precision * np.sqrt(12)
    for name, variable in list(dataset.data_vars.items()):
        if not variable.attrs.get("log") or variable.ndim < 2 or variable.dims[0] != "sample":
            continue
        logs, last = np.log(variable.values, dtype=float), variable.dims[-1]
        present = ~np.isnan(logs).all(axis=tuple(range(1, logs.ndim)))
        rows = logs[present].reshape(-1, logs.shape[-1])
        if (
            not rows.size
            or not np.isfinite(rows).all()
            or rows.shape[1] > min(_MOST_NODES, len(rows))
        ):
            continue
        basis = np.linalg.eigh(rows.T @ rows)[1].T[::-1]
        logs[~present] = 0
        # Components first: each compresses best beside numbers of its own size.
        counts = np.moveaxis(np.rint(logs @ basis.T / step), -1, 0)
        counts = counts.astype(np.int32 if np.abs(counts).max() < 2**31 else np.int64)
        component = f"{last}__component"
        dataset[name] = (
            (component, *variable.dims[:-1]),
            counts,
            variable.attrs | {"packed_step": step},
        )
        dataset[f"{name}__basis"] = ((component, last), basis)
        dataset[f"{name}__present"] = ("sample", present.astype(np.int8))
    return dataset


def unpack(dataset: "xr.Dataset", allowance: Allowance) -> "xr.Dataset":
    """Undo `pack`. Dimensions go by name, since a user may have cut or turned the dataset with xarray."""
    for name, variable in list(dataset.data_vars.items()):
        if "packed_step" not in variable.attrs:
            continue
        basis, present = dataset.get(f"{name}__basis"), dataset.get(f"{name}__present")
        if basis is None or present is None or basis.ndim != 2 or present.dims != ("sample",):
            raise DatasetError(
                f"{name} is packed, and needs the whole of {name}__basis and {name}__present; to "
                "change a packed dataset, open it with emulib.open_dataset"
            )
        basis = basis.transpose(*(dim for dim in basis.dims if dim in variable.dims), ...)
        about, counts = dict(variable.attrs), variable.transpose("sample", ..., basis.dims[0])
        allowance.take(name, (*counts.shape[:-1], basis.shape[1]))
        values = np.exp(counts.values @ (about.pop("packed_step") * basis.values))
        values[present.values == 0] = np.nan
        dataset[name] = ((*counts.dims[:-1], basis.dims[1]), values, about)
        dataset = dataset.drop_vars([f"{name}__basis", f"{name}__present"])
    return dataset
