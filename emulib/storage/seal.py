"""A marker and a SHA-256 after a file's last byte. Damage can hang HDF5, so it is found before HDF5 sees it."""

import hashlib
from pathlib import Path

from emulib.errors import EmulibError

_MARKER = b"\nemulib-sha256:"
LENGTH = len(_MARKER) + 64


def append(path: Path) -> None:
    with path.open("r+b") as file:
        file.write(_MARKER + hashlib.file_digest(file, "sha256").hexdigest().encode())


def is_present(content: bytes) -> bool:
    return content[-LENGTH:].startswith(_MARKER)


def check(content: bytes) -> None:
    if (
        content[-LENGTH:]
        != _MARKER + hashlib.sha256(memoryview(content)[:-LENGTH]).hexdigest().encode()
    ):
        raise EmulibError("it is damaged, as its checksum does not match; copy it or make it again")
