"""Reads HDF5, which netCDF-4 is too, without letting one file point at another."""

import io
import math
import mmap
import os
import re
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from emulib.arrays import Array
from emulib.errors import EmulibError
from emulib.storage.limits import DEEPEST, Allowance, check_limit

LOCK = threading.RLock()
"""Held around all use of h5py and netCDF4, whose HDF5 crashes when threads use it at once."""
os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)

_MOST_MEMBERS = 10_000
_MOST_CHUNKS = 2_000_000
_NOT_COMPRESSIONS = (
    h5py.h5z.FILTER_SHUFFLE,
    h5py.h5z.FILTER_FLETCHER32,
    h5py.h5z.FILTER_SCALEOFFSET,
)
_HEAP = re.compile(b"GCOL\x01\0\0\0")


@contextmanager
def opened(source: bytes | Path) -> Iterator[Any]:
    """The root group, as one of h5py's low-level objects, which take a third of the time."""
    if isinstance(source, bytes):
        _check_heaps(source)
    elif source.stat().st_size:
        with source.open("rb") as raw, mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ) as view:
            _check_heaps(view)
    # Given a path, HDF5 would call flock, which some file systems refuse.
    stream = io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")
    with stream, LOCK, h5py.File(stream, "r") as file:
        yield h5py.h5g.open(file.id, b"/")


def stated_length(content: bytes) -> int:
    """The length that the header states, in a file that netCDF-4 wrote."""
    return int.from_bytes(content[28:36], "little")


def _check_heaps(content: bytes | mmap.mmap) -> None:
    """Walk each global heap as HDF5 will. It has no checksum, and an empty entry hangs HDF5.

    A heap and each of its entries begin with 16 bytes, of which the last 8 are a length. That of
    entry 0, the free space, includes those 16; the others' don't, and are padded to a multiple of
    8.
    """
    place = 0
    while heap := _HEAP.search(content, place):
        place = heap.start() + 16
        end = heap.start() + struct.unpack_from("<Q", content, heap.end())[0]
        while place + 16 <= end <= len(content):
            index, length = struct.unpack_from("<H6xQ", content, place)
            step = 16 + 8 * math.ceil(length / 8) if index else length
            if not 0 < step <= end - place:
                raise EmulibError("it is damaged; copy it or make it again")
            place += step


def is_group(node: Any) -> bool:
    return isinstance(node, h5py.h5g.GroupID)


def is_array(node: Any) -> bool:
    return isinstance(node, h5py.h5d.DatasetID)


def attribute(group: Any, name: str) -> Any:
    return h5py.Group(group).attrs.get(name)


def member(group: Any, path: str) -> Any:
    """The group or array at `path`. Links are refused, since they can lead out of the file."""
    for name in filter(None, path.encode().split(b"/")):
        if not is_group(group) or not group.links.exists(name):
            held = b", ".join(group).decode() if is_group(group) else "no such group"
            raise EmulibError(f"it has no array {path!r}; it has {held:.500}")
        if group.links.get_info(name).type != h5py.h5l.TYPE_HARD:
            raise EmulibError(
                f"{name.decode()} is a link, and links are never followed; use what it points to"
            )
        group = h5py.h5o.open(group, name)
    return group


def members(group: Any) -> dict[str, Any]:
    """The groups and arrays in a group, by name."""
    check_limit(len(group), _MOST_MEMBERS, "members in one group")
    names: list[bytes] = []
    # If the file has kept the order in which they were made, it is that of a table's columns.
    is_kept = group.get_create_plist().get_link_creation_order()
    order = h5py.h5.INDEX_CRT_ORDER if is_kept else h5py.h5.INDEX_NAME
    group.links.iterate(names.append, idx_type=order)
    return {name.decode(): member(group, name.decode()) for name in names}


def check_array(array: Any, name: str, allowance: Allowance) -> None:
    """Refuse an array whose values lie in other files, or that would cost too much to read."""
    storage = array.get_create_plist()
    if storage.get_layout() == h5py.h5d.VIRTUAL or storage.get_external_count():
        raise EmulibError(
            f"{name} keeps its values in other files, which are never read; copy them into it"
        )
    shape = array.shape or ()
    if storage.get_layout() == h5py.h5d.CHUNKED:
        # Each chunk costs time and memory, and is inflated whole, however little of it is used.
        chunk = storage.get_chunk()
        count = math.prod(math.ceil(n / step) for n, step in zip(shape, chunk, strict=True))
        check_limit(count, _MOST_CHUNKS, f"chunks in {name}")
        filters = [storage.get_filter(i)[0] for i in range(storage.get_nfilters())]
        compressions = sum(code not in _NOT_COMPRESSIONS for code in filters)
        check_limit(compressions, 1, f"compressions in a row in {name}")
        shape = max(shape, chunk, key=lambda sizes: math.prod(max(1, n) for n in sizes))
    allowance.take(name, shape, array.dtype.itemsize)


def read_array(array: Any, name: str, allowance: Allowance) -> Array:
    """The values of an array that passes `check_array`."""
    check_array(array, name, allowance)
    # By its name, a type of number is in this machine's byte order.
    dtype = array.dtype.name if array.dtype.kind in "fiu" else array.dtype
    values = np.zeros(array.shape or (), dtype)
    array.read(h5py.h5s.ALL, h5py.h5s.ALL, values)
    return values


def check_whole(content: bytes) -> None:
    """Check every member of a file, before netCDF follows its links and its cycles."""
    allowance, count = Allowance(len(content)), 0
    with opened(content) as root:
        groups = [(root, 1)]
        while groups:
            group, depth = groups.pop()
            check_limit(depth, DEEPEST, "levels of groups or more")
            count += len(group)
            check_limit(count, _MOST_MEMBERS, "variables, dimensions and groups or more")
            for name, node in members(group).items():
                if is_array(node):
                    check_array(node, name, allowance)
                elif is_group(node):
                    groups.append((node, depth + 1))
