"""Reads TOML within the limits of docs/formats.md."""

import contextlib
import re
import tomllib
from pathlib import Path
from typing import Any

from emulib.errors import SettingError
from emulib.storage.limits import DEEPEST, read_file

_LARGEST_FILE = 2 * 10**6
# tomllib's time and memory grow as the square of the parts of a key.
_LONG_KEY = re.compile(
    rf"""(?:\.[ \t]*(?:[\w-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')[ \t]*){{{DEEPEST}}}"""
)


def read_toml(path: Path) -> dict[str, Any]:
    """The tables in a file."""
    text = read_file(path, _LARGEST_FILE).decode("utf-8-sig")
    if not _LONG_KEY.search(text):
        with contextlib.suppress(RecursionError):
            tables = tomllib.loads(text)
            if _depth(tables) <= DEEPEST:
                return tables
    raise SettingError(f"it has more than {DEEPEST} levels of nesting, which is the limit")


def _depth(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    members = value.values() if isinstance(value, dict) else value
    return 1 + max(map(_depth, members), default=0)
