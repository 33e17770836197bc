"""The base of every class that files, recipes and the command line refer to by name."""

import copy
from typing import Any, ClassVar, TypeVar

import attrs

P = TypeVar("P", bound="Part")


class Part:
    """An attrs class that files, recipes and the command line refer to by `kind` and `name`."""

    __slots__ = ()
    kind: ClassVar[str] = "part"
    name: ClassVar[str]

    def __reduce__(self) -> tuple[Any, ...]:
        # attrs' own pickling fails on a field that `fit` has not set.
        return _restored, (type(self), state_of(self))


def state_of(part: Any) -> dict[str, Any]:
    """The attributes of an attrs object that are set."""
    fields = [field.name for field in attrs.fields(type(part)) if hasattr(part, field.name)]
    return {name: getattr(part, name) for name in fields} | getattr(part, "__dict__", {})


def fresh(part: P) -> P:
    """A part with the same settings, which shares nothing that fitting could change."""
    if getattr(part, "__dict__", None):  # not a slotted attrs class, so its settings are unknown
        return copy.deepcopy(part)
    cls: Any = type(part)
    settings = {field.alias: getattr(part, field.name) for field in attrs.fields(cls) if field.init}
    # Parts among the settings are copied in their turn, when they are fitted.
    copies = {key: copy.deepcopy(v) for key, v in settings.items() if not isinstance(v, Part)}
    return cls(**settings | copies)


def _restored(cls: type, state: dict[str, Any]) -> Any:
    part: Any = object.__new__(cls)
    for name, value in state.items():
        object.__setattr__(part, name, value)
    return part
