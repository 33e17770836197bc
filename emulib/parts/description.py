"""A part's settings as JSON data, for records and messages."""

import hashlib
import json
import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np


def class_name(cls: type) -> str:
    """What files and messages call a class."""
    name = vars(cls).get("name")
    return name if isinstance(name, str) else cls.__qualname__


def hidden(data: Any) -> str:
    """A digest of JSON data, which can be compared and shared, but not read."""
    return f"hidden {hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]}"


def describe(value: Any) -> Any:
    """The settings of a part as JSON data. Large arrays and private fields appear as digests."""
    if attrs.has(type(value)):
        settings = {"class": class_name(type(value))}
        for field in attrs.fields(type(value)):
            if field.init and field.metadata.get("described", True):
                setting = describe(getattr(value, field.name))
                settings[field.alias] = (
                    hidden(setting) if field.metadata.get("private") else setting
                )
        return settings
    if isinstance(value, np.ndarray | np.generic):
        if value.size <= 16 or value.dtype.kind not in "fiu":
            return describe(value.tolist())
        # Single precision hides the last-digit differences between machines' exp and log.
        digest = hashlib.sha256(np.ascontiguousarray(value, np.float32).tobytes()).hexdigest()
        return f"array{list(value.shape)} {digest[:16]}"
    if isinstance(value, Mapping):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if callable(value):
        return getattr(value, "__qualname__", type(value).__qualname__)
    return str(value) if type(value).__repr__ is not object.__repr__ else type(value).__qualname__
