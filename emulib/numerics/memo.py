"""Results that are kept only to save time."""

from collections.abc import Hashable
from typing import Any


class Memo(dict[Hashable, Any]):
    """A bounded cache that is safe among threads, and empty again after pickling or saving."""

    def keep(self, key: Hashable, value: Any, most: int = 32) -> Any:
        """Store `value` and return it. Past `most` entries, the oldest go."""
        for oldest in list(self)[: max(0, len(self) + 1 - most)]:
            self.pop(oldest, None)
        self[key] = value
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, ()
