"""Finds a class by its kind and name, and a package that comes with an extra."""

import functools
import importlib
from collections.abc import Iterator
from importlib.metadata import EntryPoint, entry_points
from types import ModuleType
from typing import Any

from emulib.errors import BackendError
from emulib.parts.part import Part
from emulib.parts.settings import refuse_classifier

_GROUPS = {"features": "emulib.features"}
_entry_points = functools.cache(entry_points)


@functools.cache
def _installed(kind: str) -> dict[str, EntryPoint]:
    group = _GROUPS.get(kind, f"emulib.{kind}s")
    return {point.name: point for point in _entry_points().select(group=group)}


def _defined(kind: str, base: type[Part] = Part) -> Iterator[type[Part]]:
    for cls in base.__subclasses__():
        if cls.kind == kind and isinstance(vars(cls).get("name"), str):
            yield cls
        yield from _defined(kind, cls)


def names(kind: str) -> list[str]:
    """The names of all the classes of one kind that are installed or already defined."""
    return sorted({*_installed(kind), *(cls.name for cls in _defined(kind))})


def lookup(kind: str, name: str) -> Any:
    """The class called `name`: an installed entry point, or else a class that is already defined.

    Parameters
    ----------
    kind : {"sampler", "simulator", "learner", "classifier", "emulator", "features"}
        What the class is.
    name : str
        It is only ever compared, never imported, so it may come from an untrusted file.

    Examples
    --------
    >>> emulib.lookup("learner", "gp")(kernels=2)
    """
    if name in _installed(kind):
        return _installed(kind)[name].load()
    # The last definition wins, since attrs and notebooks both define a class again.
    found = {
        f"{cls.__module__}.{cls.__qualname__}": cls for cls in _defined(kind) if cls.name == name
    }
    if len(found) > 1:
        raise BackendError(
            f"{' and '.join(found)} are both called {name!r}; give one another `name`"
        )
    if not found and kind == "learner" and name in names("classifier"):
        refuse_classifier(lookup("classifier", name))
    if not found:
        raise BackendError(
            f"there is no {kind} called {name!r}; import the module that defines it (on the "
            f"command line, --plugin FILE.py), or choose from {', '.join(names(kind))}"
        )
    return found.popitem()[1]


def optional_import(module: str, extra: str) -> ModuleType:
    """Import a package that comes with one of emulib's extras, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise BackendError(
            f"{module} is needed here and can't be imported ({error}); install it with `pip "
            f"install {module}`, or install emulib with its [{extra}] extra"
        ) from error
