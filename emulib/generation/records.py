"""Compares records of recipes, so that runs of different recipes or codes are never mixed."""

import json
from pathlib import Path
from typing import Any

from emulib.errors import OverwriteError, listed
from emulib.parts.description import hidden

Record = dict[str, Any]
"""What `Recipe.record` gives, and under `code` the digests of the simulator's code and files."""


def is_given(record: Record) -> bool:
    """Whether the points were given, and so may join any runs of the same simulator."""
    return bool(record.get("sampler", {}).get("class") == "given")


def of_simulator(record: Record) -> Record:
    """The part of a record that decides the result at a point."""
    return {key: record[key] for key in ("simulator", "outputs", "source", "code") if key in record}


def check_same(old: Record, new: Record, place: Path) -> None:
    """Refuse an `old` record that differs from `new` in any of its keys but `samples`."""
    # Whether an output's `log` is false or unstated changes no run.
    old, new = (
        json.loads(json.dumps(r).replace('"log": null', '"log": false')) for r in (old, new)
    )
    compared = new.keys() - {"samples"}
    if "code" not in old and dict(old.get("simulator", {})).get("source") == "":
        compared -= {"source"}  # in format 1, a program's source repeated its command
    changed = [
        name for key in sorted(compared) for name in _differences(old.get(key), new[key], key)
    ]
    # Dicts are equal in any order, but the order of the ranges is that of the design's columns.
    if not changed and "space" in new and [*old["space"]["ranges"]] != [*new["space"]["ranges"]]:
        changed = ["the order of the ranges"]
    if changed:
        raise OverwriteError(
            f"{place} was begun with another recipe (it differs in: {listed(changed, 6)}); "
            "use that recipe, choose another output, or delete it to start again"
        )


def _differences(old: Any, new: Any, place: str) -> list[str]:
    """The dotted names of the settings that differ."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return [] if new in (old, hidden(old)) else [place]  # format 1 hid no setting
    keys = list(new | old)
    if "class" in new and "." in place:
        # A part of a simulator, such as a model, may have gained settings in a later emulib.
        keys = [key for key in keys if key in old and key in new]
    return [
        name for key in keys for name in _differences(old.get(key), new.get(key), f"{place}.{key}")
    ]
