"""How large a recipe may be, and how much it may ask for. docs/formats.md states these limits."""

import contextlib
import math
import re
import tomllib
from pathlib import Path
from typing import Any

from emulib.errors import SettingError
from emulib.generation.recipe import Recipe
from emulib.storage.limits import DEEPEST, MOST_VALUES, read_file

_LARGEST_FILE = 2 * 10**6
_MOST_ROWS = 10**7
# tomllib's time and memory grow as the square of the parts of a key.
_LONG_KEY = re.compile(
    rf"""(?:\.[ \t]*(?:[\w-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')[ \t]*){{{DEEPEST}}}"""
)


def read_toml(path: Path) -> dict[str, Any]:
    text = read_file(path, _LARGEST_FILE).decode("utf-8-sig")
    with contextlib.suppress(RecursionError):
        if not _LONG_KEY.search(text) and _depth(tables := tomllib.loads(text)) <= DEEPEST:
            return tables
    raise SettingError(f"it has more than {DEEPEST} levels of nesting, which is the limit")


def _depth(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)


def check_size(recipe: Recipe) -> None:
    """Refuse a dataset that could not be read back, before any run."""
    rows = int(recipe.samples) * int(recipe.draws)
    values = rows * (
        len(recipe.space) + sum(math.prod(output.shape) for output in recipe.simulator.outputs)
    )
    if rows > _MOST_ROWS or values > MOST_VALUES:
        raise SettingError(
            f"the recipe asks for {rows:,} rows and {values:,} values, and the limits are "
            f"{_MOST_ROWS:,} and {MOST_VALUES:,}; take fewer samples or nodes"
        )
