"""Caches that are safe among threads and across a fork, since they take no lock."""

import functools
from collections.abc import Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class Memo(dict[Hashable, Any]):
    """A bounded cache, which is empty again after pickling or saving."""

    def keep(self, key: Hashable, value: Any, most: int = 32) -> Any:
        """Store `value` and return it. Past `most` entries, the oldest go."""
        self[key] = value
        for oldest in list(self)[:-most]:
            self.pop(oldest, None)
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, ()


class cached_property(functools.cached_property[T]):
    """Python 3.12's. That of 3.11 has a lock, which a forked child may inherit while it is held."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        return vars(instance).setdefault(self.attrname, self.func(instance))
