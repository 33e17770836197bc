"""Rewrites the parts of an older model file as today's classes and fields.

When a saved class or field is removed or renamed, add a function here, or extend the one that the
class has. It gets the part as `Stored`, and returns what takes its place: the same part with other
fields, another class, one of its own children, or a new tree of `Stored`. A part's children are
migrated before it, and no class is looked up until the whole tree is done, so a parent can absorb
a child whose class is gone. A new field that has a default needs no migration.

The files in tests/storage/format_* hold every class that a release could save.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import attrs

from emulib.parts.lookup import names


@attrs.define(eq=False)
class Stored:
    """A part that has been read from a file, and not yet rebuilt.

    Attributes
    ----------
    kind, name : str
        Those of its class.
    fields : dict
        Scalars, arrays, other `Stored`, and lists, tuples and dicts of them. Axes, outputs and
        spaces are finished objects. A field that was never set, as before `fit`, is absent.
    """

    kind: str
    name: str
    fields: dict[str, Any]

    def without(self, *fields: str) -> "Stored":
        """This part, less any of these fields that it has."""
        kept = {key: value for key, value in self.fields.items() if key not in fields}
        return Stored(self.kind, self.name, kept)


Migration: TypeAlias = Callable[[Stored], Stored]
_MIGRATIONS: dict[tuple[str, str], list[tuple[int, Migration]]] = {}


def migration(kind: str, name: str, *, up_to: int) -> Callable[[Migration], Migration]:
    """Apply a function to each part of this kind and name, in files of formats up to `up_to`.

    Those of one class are applied in the order of this file, so one that replaces it comes last.
    """

    def register(function: Migration) -> Migration:
        _MIGRATIONS.setdefault((kind, name), []).append((up_to, function))
        return function

    return register


def migrated(part: Stored, version: int) -> Stored:
    """Today's form of a part from a file of the format `version`."""
    if version == 1 and part.kind == "learner" and part.name in names("classifier"):
        part.kind = "classifier"  # format 1 had no such kind, for our class or for a plugin's
    for up_to, migrate in _MIGRATIONS.get((part.kind, part.name), ()):
        if version <= up_to:
            part = migrate(part)
    return part


@migration("part", "basis", up_to=1)
def _basis(part: Stored) -> Stored:
    """These fields said where single precision would do."""
    return part.without("near", "single")
