"""Compact storage of a dataset's logarithmic outputs.

A packed output `NAME` holds an xz-compressed `.npz` of integer arrays:

- `present`: 0 for each failed row.
- `counts`, or its `differences` from row to row: (components of each axis, last first; rows
  present).
- `basis_0`, `basis_1`, ...: (components, nodes of that axis), as differences from node to node.

Each is stored as byte planes, lowest first, with 0, -1, 1, ... written 0, 1, 2, ... ln(value) is
the attribute `packed_step` times the counts, contracted with each basis's vectors at unit length,
plus the logarithm of the output `packed_base`, if any. `packed_dims` names the dimensions, and
`DIM__position` indexes each.

In format 1, ln(value) is `packed_step` times `NAME @ NAME__basis`, where `NAME__present` is 1.
"""

import functools
import io
import lzma
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from emulib.arrays import Array
from emulib.errors import DatasetError
from emulib.storage import numpy_file
from emulib.storage.limits import Allowance
from emulib.storage.transform_coding import Code, bits, encode, estimated_bits

if TYPE_CHECKING:
    import xarray as xr

_MOST_COMPONENTS = 2048
_MOST_SIBLINGS = 10
_ROWS_TO_COMPARE = 32
_XZ = [{"id": lzma.FILTER_LZMA2, "lc": 0, "lp": 0, "pb": 0}]  # the bytes are not text
_FINER_FOR_A_ROOT = 0.5
"""Others are stored as ratios to a root, and would each pay to undo its rounding."""


def pack(dataset: "xr.Dataset", precision: float) -> "xr.Dataset":
    """Replace logarithmic outputs by integers, with at most this rms relative error in each.

    An output that has no axis, or has gaps other than whole rows, is left as it is.
    """
    packed = dataset.copy()
    for names, present in _families(dataset):
        logs = {name: np.log(dataset[name].values[present], dtype=float) for name in names}
        bases = _choose_bases(logs, precision)
        stored: dict[str | None, Any] = {None: 0.0}
        for name, base in bases.items():
            is_root = base is None and name in bases.values()
            base = base if base in stored else None
            share = _FINER_FOR_A_ROOT if is_root else 1
            code = encode(logs.pop(name) - stored[base], share * precision)
            if code is not None:
                stored[name] = code.rows() + stored[base]
                packed.update(_variables(dataset[name], present, code, base))
    return packed


def _families(dataset: "xr.Dataset") -> Iterator[tuple[list[str], Array]]:
    """Outputs that can be packed, grouped by their axes and by the rows that they have."""
    families: dict[Any, list[str]] = {}
    for name, variable in dataset.data_vars.items():
        if not variable.attrs.get("log") or variable.ndim < 2 or variable.dims[0] != "sample":
            continue
        present = ~np.isnan(variable.values).all(axis=tuple(range(1, variable.ndim)))
        rows = variable.values[present]
        if not rows.size or not (np.isfinite(rows) & (rows > 0)).all():
            continue
        if all(min(nodes, rows.size // nodes) <= _MOST_COMPONENTS for nodes in rows.shape[1:]):
            families.setdefault((variable.dims, present.tobytes()), []).append(str(name))
    for (_, mask), names in families.items():
        for start in range(0, len(names), _MOST_SIBLINGS):
            yield names[start : start + _MOST_SIBLINGS], np.frombuffer(mask, bool)


def _choose_bases(logs: dict[str, Array], precision: float) -> dict[str, str | None]:
    """For each output, the earlier one that is cheapest to divide it by, if any (Prim's tree)."""
    few = {name: rows[:: math.ceil(len(rows) / _ROWS_TO_COMPARE)] for name, rows in logs.items()}

    @functools.cache
    def cost(pair: tuple[str, str | None]) -> float:
        name, base = pair
        return estimated_bits(few[name] - (few[base] if base else 0), precision)

    bases: dict[str, str | None] = {}
    while len(bases) < len(logs):
        pairs = [(name, base) for name in logs if name not in bases for base in (None, *bases)]
        name, base = min(pairs, key=cost)
        bases[name] = base
    return bases


def _variables(
    output: "xr.DataArray", present: Array, code: Code, base: str | None
) -> dict[str, Any]:
    """What stands for one output in the file."""
    # The draws of one run follow each other, and may differ in only a few components.
    differences = np.diff(code.counts, axis=0, prepend=0)
    if bits(differences) < bits(code.counts):
        arrays = {"differences": differences.T}
    else:
        arrays = {"counts": code.counts.T}  # rows last, so that like sizes lie together
    arrays["present"] = present.astype(np.int64)
    for axis, basis in enumerate(code.bases):
        arrays[f"basis_{axis}"] = np.diff(basis, axis=1, prepend=0)
    archive = io.BytesIO()
    planes: dict[str, Any] = {key: _as_bytes(array) for key, array in arrays.items()}
    np.savez(archive, **planes)
    stream = np.frombuffer(lzma.compress(archive.getvalue(), filters=_XZ), np.uint8)

    about = output.attrs | {
        "packed_step": code.step,
        "packed_dims": " ".join(map(str, output.dims)),
        "packed_base": base or "",
        "packed_bytes": len(archive.getvalue()),
    }
    variables: dict[str, Any] = {str(output.name): (f"{output.name}__byte", stream, about)}
    for dim, size in output.sizes.items():
        variables[f"{dim}__position"] = (dim, np.arange(size, dtype=np.int32))
    return variables


def _as_bytes(numbers: Array) -> Array:
    """Whole numbers as (bytes, *shape), the lowest byte first.

    0, -1, 1, -2, ... become 0, 1, 2, 3, ..., so that the high bytes of small ones are all zero.
    """
    folded = (numbers << 1) ^ (numbers >> 63)
    shifts = range(0, max(1, int(folded.max()).bit_length()), 8)
    return np.ascontiguousarray([(folded >> shift).astype(np.uint8) for shift in shifts])


def _from_bytes(planes: Array) -> Array:
    folded = np.zeros(planes.shape[1:], np.int64)
    for plane in planes[::-1]:
        folded = (folded << 8) | plane
    return (folded >> 1) ^ -(folded & 1)


def unpack(dataset: "xr.Dataset", allowance: Allowance) -> "xr.Dataset":
    """Undo `pack`. Dimensions go by name, as a user may have sliced or transposed the dataset."""
    import xarray as xr

    @functools.cache
    def whole(name: str) -> Array:
        base = dataset[name].attrs["packed_base"]
        values = _decoded(_needed(dataset, name, name, f"{name}__byte"), dataset[name], allowance)
        if base:
            _needed(dataset, name, base, f"{base}__byte")
            values *= whole(base)
        return values

    outputs, used = {}, set()
    for key, variable in dataset.data_vars.items():
        name, about = str(key), variable.attrs
        if "packed_dims" in about:
            dims = about["packed_dims"].split()
            places = [_needed(dataset, name, f"{dim}__position", dim) for dim in dims]
            values = whole(name)
            if not all(map(np.array_equal, places, map(np.arange, values.shape))):
                allowance.take(name, map(len, places))
                values = values[np.ix_(*places)]
            used |= {f"{dim}__position" for dim in dims}
        elif "packed_step" in about:
            dims, values = _read_format_1(dataset, name, allowance)
            used |= {f"{name}__basis", f"{name}__present"}
        else:
            continue
        kept = {key: value for key, value in about.items() if not key.startswith("packed_")}
        outputs[name] = xr.Variable(dims, values, kept)
    return dataset.assign(outputs).drop_vars(used)


def _needed(dataset: "xr.Dataset", owner: str, name: str, *dims: str) -> Array:
    """The values, with these dimensions, of a variable that the packed output `owner` needs."""
    if name not in dataset or set(dataset[name].dims) != set(dims):
        raise DatasetError(
            f"{owner} is packed, and needs the whole of {name}; to change a packed dataset, open "
            "it with emulib.open_dataset"
        )
    return dataset[name].transpose(*dims).values


def _decoded(stream: Array, output: "xr.DataArray", allowance: Allowance) -> Array:
    """The values in one output's bytes, or their ratios to its base."""
    size = int(output.attrs["packed_bytes"])
    allowance.take(output.name, (size // 8,))
    archive = lzma.LZMADecompressor().decompress(stream.tobytes(), max(1, size))
    planes = numpy_file.read_archive(io.BytesIO(archive), Allowance(size))
    arrays = {key: _from_bytes(array) for key, array in planes.items()}

    present = arrays["present"] != 0
    counts = arrays["counts"].T if "counts" in arrays else arrays["differences"].T.cumsum(axis=0)
    bases = [arrays[f"basis_{axis}"].cumsum(axis=1) for axis in range(counts.ndim - 1)]
    shape = (len(present), *(max(basis.shape) for basis in bases))
    allowance.take(output.name, shape)
    values = np.full(shape, np.nan)
    values[present] = np.exp(Code(counts, output.attrs["packed_step"], bases).rows())
    return values


def _read_format_1(dataset: "xr.Dataset", name: str, allowance: Allowance) -> tuple[Any, Array]:
    """The dimensions and values of an output of which only the last axis was rotated."""
    variable = dataset[name]
    component = next(str(dim) for dim in variable.dims if str(dim).endswith("__component"))
    axis = component.removesuffix("__component")
    basis = _needed(dataset, name, f"{name}__basis", component, axis)
    present = _needed(dataset, name, f"{name}__present", "sample")
    counts = variable.transpose("sample", ..., component)
    allowance.take(name, (*counts.shape[:-1], basis.shape[1]))
    values = np.exp(counts.values @ (variable.attrs["packed_step"] * basis))
    values[present == 0] = np.nan
    return (*counts.dims[:-1], axis), values
