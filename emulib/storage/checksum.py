"""A marker and a SHA-256 after a file's last byte. Damage can hang HDF5, so it is found first."""

import hashlib
from pathlib import Path

from emulib.errors import EmulibError

_MARKER = b"\nemulib-sha256:"
LENGTH = len(_MARKER) + 64


def append(path: Path) -> None:
    """Add the checksum to a finished file."""
    with path.open("r+b") as file:
        file.write(_MARKER + hashlib.file_digest(file, "sha256").hexdigest().encode())


def is_present(content: bytes) -> bool:
    """Whether the content ends in a checksum, right or wrong."""
    return content[-LENGTH:].startswith(_MARKER)


def check(content: bytes) -> None:
    """Refuse content that does not end in its own checksum."""
    digest = hashlib.sha256(memoryview(content)[:-LENGTH]).hexdigest()
    if content[-LENGTH:] != _MARKER + digest.encode():
        raise EmulibError("it is damaged, as its checksum does not match; copy it or make it again")
