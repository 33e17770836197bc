"""How much a file may hold or declare. docs/formats.md states these limits."""

import math
import stat
from collections.abc import Iterable
from typing import Any

from emulib.errors import EmulibError
from emulib.storage.atomic import PathLike, expanded

LARGEST_FILE = 16 * 10**9
MOST_VALUES = 2 * 10**9
DEEPEST = 64
_VALUES_IN_ANY_FILE = 5 * 10**7
_VALUES_PER_BYTE = 100


def check_limit(count: int, most: int, what: str) -> None:
    """Refuse a file that has more than `most` of `what`."""
    if count > most:
        raise EmulibError(f"it has {count:,} {what}, and the limit is {most:,}")


def check_format(version: Any, newest: int) -> None:
    """Refuse a file of a later format than `newest`."""
    if version not in range(1, newest + 1):
        raise EmulibError(
            f"it has the format {version}, and this emulib reads those up to {newest}; upgrade"
        )


def file_size(path: PathLike, most: float = math.inf) -> int:
    """The size of an ordinary file. A device or a pipe might never end, and is refused."""
    status = expanded(path).stat()
    if not stat.S_ISREG(status.st_mode):
        raise EmulibError("it is a folder, a pipe or a device, not a file")
    check_limit(status.st_size, int(min(most, status.st_size)), "bytes")
    return status.st_size


def read_file(path: PathLike, most: int = LARGEST_FILE) -> bytes:
    """The content of an ordinary file of at most `most` bytes."""
    file_size(path, most)
    return expanded(path).read_bytes()


def least_size(values: int) -> int:
    """The bytes that a file needs, to be allowed so many values."""
    return math.ceil((values - _VALUES_IN_ANY_FILE) / _VALUES_PER_BYTE)


class Allowance:
    """The values that a file of `size` bytes may declare. One of over 8 bytes counts as several."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._used = 0
        self._most = min(MOST_VALUES, _VALUES_IN_ANY_FILE + _VALUES_PER_BYTE * size)

    def take(self, name: object, shape: Iterable[int], itemsize: int = 8) -> None:
        """Count an array before it is read, and refuse it if it passes the allowance."""
        width = math.ceil(itemsize / 8)  # a value of over 8 bytes counts as several
        # An empty array can still have a huge dimension.
        self._used += math.prod(max(1, n) for n in (*shape, width))
        if self._used > self._most:
            raise EmulibError(
                f"with {name}, it declares {self._used:,} values, and the limit for a file of "
                f"{self._size:,} bytes is {self._most:,}"
            )
