"""How much a file may hold or declare. docs/formats.md states these limits."""

import math
import stat
from collections.abc import Iterable

from emulib.errors import EmulibError
from emulib.storage.atomic import PathLike, expanded

LARGEST_FILE = 16 * 10**9
MOST_VALUES = 2 * 10**9
DEEPEST = 64
_VALUES_IN_ANY_FILE = 5 * 10**7
_VALUES_PER_BYTE = 100


def check_limit(count: int, most: int, what: str) -> None:
    if count > most:
        raise EmulibError(f"it has {count:,} {what}, and the limit is {most:,}")


def file_size(path: PathLike, most: float = math.inf) -> int:
    """The size of an ordinary file. A device or a pipe might never end, and a URL is only an odd path."""
    status = expanded(path).stat()
    if not stat.S_ISREG(status.st_mode):
        raise EmulibError("it is a folder, a pipe or a device, not a file")
    check_limit(status.st_size, int(min(most, status.st_size)), "bytes")
    return status.st_size


def read_file(path: PathLike, most: int = LARGEST_FILE) -> bytes:
    file_size(path, most)
    return expanded(path).read_bytes()


class Allowance:
    """The values that a file of `size` bytes may declare. Each array is counted before it is read."""

    def __init__(self, size: int) -> None:
        self._size, self._used = size, 0
        self._most = min(MOST_VALUES, _VALUES_IN_ANY_FILE + _VALUES_PER_BYTE * size)

    def take(self, name: object, shape: Iterable[int], itemsize: int = 8) -> None:
        # An empty array can still have a huge dimension, and a value wider than 8 bytes counts as
        # several.
        self._used += math.prod(max(1, n) for n in (*shape, -(-itemsize // 8)))
        if self._used > self._most:
            raise EmulibError(
                f"with {name}, it declares {self._used:,} values, and the limit for a file of "
                f"{self._size:,} bytes is {self._most:,}"
            )
