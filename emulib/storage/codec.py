"""Turns a tree of attrs objects into netCDF and back: settings as JSON, arrays as variables.

Each emulator and learner has a group, whose attribute `part` is its JSON. Smaller parts lie inside
their owner's, and equal arrays are stored once, because every group and variable delays the opening
of a file. The root also has the attributes `emulib_model_format`, `card` and `predictions`.

A part is `{"kind", "class", "fields"}`. A field is a JSON scalar, a nested part, or one of
`{"list": [...]}`, `{"tuple": [...]}`, `{"dict": {...}}`, `{"group": NAME}`,
`{"variable": PATH, "dtype"}` and, for a small array, `{"numbers", "shape", "dtype"}`.
"""

import functools
import hashlib
import json
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.data.outputs import Axis, Output
from emulib.data.ranges import Choice, Integer, Log
from emulib.data.space import Constraint, ParameterSpace
from emulib.errors import BackendError, ModelFileError
from emulib.jit.caches import Memo
from emulib.parts.lookup import lookup
from emulib.parts.part import Part, state_of
from emulib.storage import hdf5
from emulib.storage.limits import DEEPEST, Allowance, check_limit
from emulib.storage.migrations import Stored, migrated

_VALUES = {"Axis": Axis, "Output": Output}
_WITH_A_GROUP = ("emulator", "learner", "classifier")
_KINDS = (*_WITH_A_GROUP, "features", "part")
_CONSTRUCTED = {("value", name): cls for name, cls in _VALUES.items()} | {
    ("part", cls.name): cls for cls in (ParameterSpace, Constraint, Log, Integer, Choice)
}
_DTYPES = (
    "bool",
    "float32",
    "float64",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
)
_LARGEST_ARRAY_IN_JSON = 32
_MOST_ENTRIES = 1_000_000
_MOST_JSON = 100_000_000


class Writer:
    """Stores one object in an empty netCDF file."""

    def __init__(self) -> None:
        self._stored: dict[tuple[Any, ...], str] = {}

    def write(self, group: Any, part: Any) -> None:
        """Store `part` in `group`, and its emulators and learners in groups below."""
        group.setncattr("part", json.dumps(self._part(group, part)))

    def _part(self, group: Any, part: Any) -> dict[str, Any]:
        cls, state = type(part), state_of(part)
        if cls in _VALUES.values():
            kind, name = "value", cls.__name__
        else:
            kind, name = cls.kind, _findable_name(cls)
        fields = attrs.fields_dict(cls)
        extra = [key for key in state if key not in fields]
        if extra:
            raise ModelFileError(
                f"{cls.__name__}.{extra[0]} would be lost in a file; declare it as "
                "attrs.field(init=False), in a class with @attrs.define"
            )
        saved = {
            key: self._encode(group, value, key, cls)
            for key, value in state.items()
            if _is_saved(fields[key])
        }
        return {"kind": kind, "class": name, "fields": saved}

    def _encode(self, group: Any, value: Any, key: str, owner: type) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, str | int | float):
            return value
        if type(value) is np.ndarray and value.dtype.name in _DTYPES:
            if value.size <= _LARGEST_ARRAY_IN_JSON:
                return {
                    "numbers": value.ravel().tolist(),
                    "shape": value.shape,
                    "dtype": value.dtype.name,
                }
            return {"variable": self._variable(group, value, key), "dtype": value.dtype.name}
        if type(value) in (list, tuple):
            return {type(value).__name__: [self._encode(group, item, key, owner) for item in value]}
        if isinstance(value, dict) and all(isinstance(name, str) for name in value):
            items = {name: self._encode(group, item, key, owner) for name, item in value.items()}
            return {"dict": items}
        if isinstance(value, Part) and value.kind in _WITH_A_GROUP:
            child = group.createGroup(f"{key}_{len(group.groups)}")
            self.write(child, value)
            return {"group": child.name}
        if isinstance(value, Part) or type(value) in _VALUES.values():
            return self._part(group, value)
        raise ModelFileError(
            f"{owner.__name__}.{key} holds a {type(value).__name__}, which can't be stored as "
            "arrays and JSON, and model files hold no pickles; use the model in memory, or "
            "choose a learner that can be saved"
        )

    def _variable(self, group: Any, array: Array, key: str) -> str:
        array = np.ascontiguousarray(array, np.uint8 if array.dtype == bool else array.dtype)
        identity = (array.dtype, array.shape, hashlib.sha256(array.data).digest())
        if identity not in self._stored:
            sizes = {f"dim{i}_{n}": n for i, n in enumerate(array.shape)}
            dims = [
                group.dimensions.get(dim) or group.createDimension(dim, n)
                for dim, n in sizes.items()
            ]
            name = f"{key}.{len(group.variables)}"
            # Floats hardly compress, and inflating them would delay the first prediction.
            variable = group.createVariable(
                name, array.dtype, dims, zlib=array.dtype.kind != "f", complevel=1, fill_value=False
            )
            variable[...] = array
            self._stored[identity] = f"{group.path.rstrip('/')}/{name}"
        return self._stored[identity]


def _is_saved(field: Any) -> bool:
    return field.metadata.get("saved", True) and getattr(field.default, "factory", None) is not Memo


def _findable_name(cls: Any) -> str:
    """The name by which a reader will find this very class."""
    name = vars(cls).get("name")
    if not isinstance(name, str) or cls.kind not in _KINDS:
        raise ModelFileError(
            f'{cls.__name__} can\'t be saved without its own class attribute, name = "..."'
        )
    try:
        found = lookup(cls.kind, name)
    except BackendError as error:
        raise ModelFileError(f"{cls.__name__} can't be saved: {error}") from error
    if (found.__module__, found.__qualname__) != (cls.__module__, cls.__qualname__):
        raise ModelFileError(
            f"{cls.__name__} can't be saved: the name {name!r} is {found.__name__}'s"
        )
    return name


class Reader:
    """Rebuilds the object in a file that h5py has opened, and that may have been made to mislead.

    Axes, outputs and spaces are constructed, which checks their names and ranges. Of any other
    class only the validators run, since a converter could change a number.
    """

    def __init__(self, root: Any, allowance: Allowance, version: int) -> None:
        self._root = root
        self._version = version
        self._allowance = allowance
        self._entries = 0
        self._text = 0
        self._values: dict[str, Any] = {}
        self._lookup = functools.cache(lookup)

    def read(self, field: str | None = None) -> Any:
        """The whole object, or one of its fields."""
        stored = self._stored(self._root)
        tree = self._decode(self._root, 1, stored if field is None else stored["fields"][field])
        return self._built(tree)

    def _stored(self, group: Any) -> Any:
        text = hdf5.attribute(group, "part")
        self._text += len(text)
        check_limit(self._text, _MOST_JSON, "bytes of settings")
        try:
            return json.loads(text)
        except RecursionError:
            raise ModelFileError(
                f"it has more than {DEEPEST} levels of nesting, which is the limit"
            ) from None

    def _decode(self, group: Any, depth: int, value: Any) -> Any:
        self._entries += 1
        check_limit(self._entries, _MOST_ENTRIES, "entries or more")
        if not isinstance(value, dict | list):
            return value
        check_limit(depth, DEEPEST, "levels of nesting or more")
        inner = functools.partial(self._decode, group, depth + 1)
        match value:
            case {"numbers": list(numbers), "shape": list(shape), "dtype": dtype} if (
                dtype in _DTYPES
            ):
                self._allowance.take("a small array", shape)
                return np.array(numbers, dtype).reshape(shape)
            case {"variable": str(path), "dtype": dtype} if dtype in _DTYPES:
                array = hdf5.read_array(hdf5.member(self._root, path), path, self._allowance)
                if array.dtype.name == ("uint8" if dtype == "bool" else dtype):
                    return array.astype(dtype, copy=False)
            case {"list": list(items)}:
                return list(map(inner, items))
            case {"tuple": list(items)}:
                return tuple(map(inner, items))
            case {"dict": dict(items)}:
                return {name: inner(item) for name, item in items.items()}
            case {"group": str(name)}:
                child = hdf5.member(group, name)
                return self._decode(child, depth + 1, self._stored(child))
            case {"kind": kind, "class": str(), "fields": dict()} if kind in (*_KINDS, "value"):
                return self._part(value, inner)
        raise ModelFileError(f"it holds the entry {json.dumps(value):.100}, which no model has")

    def _part(self, entry: Any, decode: Callable[[Any], Any]) -> Any:
        """A part as `Stored`, or the finished object if it is an axis, an output or a space."""

        def stored() -> Stored:
            fields = {name: decode(item) for name, item in entry["fields"].items()}
            return migrated(Stored(entry["kind"], entry["class"], fields), self._version)

        cls = _CONSTRUCTED.get((entry["kind"], entry["class"]))
        if cls is None:
            return stored()
        text = repr(entry)
        if text not in self._values:  # these are frozen, and most come many times
            self._values[text] = cls(**stored().fields)
        return self._values[text]

    def _built(self, value: Any) -> Any:
        """`value`, with an object in the place of each `Stored`."""
        if isinstance(value, Stored):
            return _rebuilt(self._lookup(value.kind, value.name), self._built(value.fields))
        if isinstance(value, dict):
            return {name: self._built(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self._built, value))
        return value


def _rebuilt(cls: Any, stored: dict[str, Any]) -> Any:
    """An instance with these fields, and with the defaults of those that the file lacks."""
    fields = attrs.fields_dict(cls)
    unknown = [name for name in stored if name not in fields or not _is_saved(fields[name])]
    if unknown:
        raise ModelFileError(
            f"it gives {cls.__name__} the field {unknown[0]}, which that class does not save"
        )
    part = object.__new__(cls)
    for name, field in fields.items():
        default: Any = field.default
        if name in stored:
            object.__setattr__(part, name, stored[name])
        elif hasattr(default, "factory"):
            object.__setattr__(part, name, default.factory(*[part] * default.takes_self))
        elif default is not attrs.NOTHING:
            object.__setattr__(part, name, default)
        elif field.init:
            raise ModelFileError(f"{cls.__name__} needs the setting {name}, which the file lacks")
    for name, value in stored.items():
        validate = fields[name].validator
        if validate is not None:
            validate(part, fields[name], value)
    return part
