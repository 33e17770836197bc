"""Digests of a simulator's code and of all that it holds, so that a resume notices an edit.

A digest follows functions into their defaults, closures and globals, and so into the user's other
functions. It leaves out comments, line numbers and the code's own folder. Of a library it takes
only names.
"""

import ast
import contextlib
import copyreg
import dis
import functools
import hashlib
import importlib.util
import os
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import attrs
import numpy as np

from emulib.simulator import Simulator

_OURS = ("emulib", "emulib_backends")
_LIBRARIES = (sysconfig.get_path("stdlib") + os.sep, "site-packages", "dist-packages", "<frozen")


def fingerprint(simulator: Simulator) -> dict[str, str]:
    """A digest of the simulator's class and of each of its settings, by what messages call it."""
    cls = type(simulator)
    walk = _Walk(cls.__module__.partition(".")[0])
    digests = {"the simulator's code": walk.digest(cls)}
    for name, value in _state(simulator).items():
        digests[f"the setting {name}"] = walk.digest(value)
    return digests


def imported_siblings(script: Path) -> list[Path]:
    """A Python file, and the files beside it that it imports, directly or not."""
    found = [script]
    for path in found:
        try:
            nodes = list(ast.walk(ast.parse(path.read_bytes())))
        except (OSError, SyntaxError, ValueError):
            continue
        names = [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
        names += [node.name for node in nodes if isinstance(node, ast.alias)]
        for name in names:
            sibling = script.parent / f"{name.replace('.', '/')}.py"
            if sibling not in found and sibling.is_file():
                found.append(sibling)
    return found


def _state(part: Any) -> dict[str, Any]:
    """The attributes of an attrs object, without its caches."""
    cls = type(part)
    state = {
        name: value
        for name, value in getattr(part, "__dict__", {}).items()
        if not isinstance(getattr(cls, name, None), functools.cached_property)
    }
    for field in attrs.fields(cls):
        state.pop(field.name, None)
        is_cache = not field.init and (field.name.startswith("_") or isinstance(part, Simulator))
        is_kept = field.metadata.get("described", True) and field.metadata.get("saved", True)
        if is_kept and not is_cache and hasattr(part, field.name):
            state[field.name] = getattr(part, field.name)
    return state


def _instructions(code: CodeType) -> Iterator[tuple[str, Any]]:
    """What a function does, and what the functions inside it do."""
    for instruction in dis.get_instructions(code):
        if isinstance(instruction.argval, CodeType):
            yield from _instructions(instruction.argval)
        elif instruction.opname == "KW_NAMES":  # Python 3.11 does not look these up
            yield instruction.opname, code.co_consts[instruction.arg or 0]
        elif instruction.opname != "NOP":
            yield instruction.opname, instruction.argval


class _Walk:
    """Digests values. Code in `package` counts as the user's, even where it is installed."""

    def __init__(self, package: str) -> None:
        self._package = package
        self._folders: list[str] = []
        self._seen: dict[int, tuple[Any, str]] = {}

    def digest(self, value: Any) -> str:
        if isinstance(value, str | os.PathLike):
            return _hashed(self._without_folders(str(value)))
        if value is None or isinstance(value, bool | int | float | complex | bytes):
            return _hashed(repr(value))
        if id(value) not in self._seen:
            self._seen[id(value)] = (value, "itself")  # holding the value keeps its id its own
            parts = []
            with contextlib.suppress(RecursionError):  # of an endless chain, the start will do
                parts = [self.digest(part) for part in self._parts(value)]
            if isinstance(value, set | frozenset):
                parts.sort()
            self._seen[id(value)] = (value, _hashed(" ".join(parts)))
        return self._seen[id(value)][1]

    def _without_folders(self, text: str) -> str:
        for folder in self._folders:
            if text == folder or text.startswith(folder + os.sep):
                return text.removeprefix(folder)
        return text

    def _is_users(self, module: str | None, file: str | None) -> bool:
        package = (module or "").partition(".")[0]
        if package in _OURS or (not file and package in sys.stdlib_module_names):
            return False
        if package != self._package and any(mark in (file or "") for mark in _LIBRARIES):
            return False
        if file and Path(file).is_absolute():
            self._folders.append(str(Path(file).parent))
        return True

    def _parts(self, value: Any) -> list[Any]:
        """The smaller values that decide what `value` is."""
        if isinstance(value, list | tuple | set | frozenset):
            return list(value)
        if value is os.environ:  # it differs from one job to the next
            return []
        if isinstance(value, Mapping):
            return list(value.items())
        if isinstance(value, np.ndarray | np.generic):
            return _array_parts(np.asarray(value))
        if isinstance(value, ModuleType):
            return [value.__name__]
        if isinstance(value, type):
            return self._class_parts(value)
        if isinstance(value, FunctionType):
            return self._function_parts(value)
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, property):
            return [value.fget]
        if isinstance(value, functools.cached_property):
            return [value.func]
        if callable(getattr(value, "__wrapped__", None)):  # as by a cache or a compiler
            return [value.__wrapped__]
        if attrs.has(type(value)):
            return [type(value), _state(value)]
        return _pickled_parts(value)

    def _class_parts(self, cls: type) -> list[Any]:
        parts: list[Any] = []
        for owner in cls.__mro__:
            file = getattr(sys.modules.get(owner.__module__), "__file__", None)
            if not self._is_users(owner.__module__, file):
                continue
            for name, member in sorted(vars(owner).items()):
                is_hidden = name.startswith(("__", "_abc_"))
                if not is_hidden or _is_handwritten(member):
                    parts += [name, member]
        return parts or [cls.__name__]

    def _function_parts(self, function: FunctionType) -> list[Any]:
        code = function.__code__
        closure = []
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # a variable may have no value yet
                closure.append(cell.cell_contents)
        if not self._is_users(function.__globals__.get("__name__"), code.co_filename):
            return [function.__qualname__, [each for each in closure if callable(each)]]

        instructions = list(_instructions(code))
        names = [name for operation, name in instructions if operation.startswith("LOAD_")]
        used = [
            function.__globals__.get(name)
            for operation, name in instructions
            if operation in ("LOAD_GLOBAL", "LOAD_NAME")
        ]
        # Of the user's own module, take the members that the function may name.
        modules = [each for each in (*used, *closure) if isinstance(each, ModuleType)]
        for module in modules:
            if self._is_users(module.__name__, getattr(module, "__file__", None)):
                members = [vars(module).get(name) for name in names if isinstance(name, str)]
                modules += [m for m in members if isinstance(m, ModuleType) and m not in modules]
                used += members
        imports = [name for operation, name in instructions if operation == "IMPORT_NAME"]
        used += map(self._source, imports)
        arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        defaults = [function.__defaults__, function.__kwdefaults__]
        return [instructions, arguments, defaults, closure, used]

    def _source(self, module: str) -> list[bytes]:
        """The text of a user's module that a function imports only once it runs."""
        package = module.partition(".")[0]
        try:
            spec = importlib.util.find_spec(package)
        except (ImportError, ValueError):
            return []
        if spec is None or not spec.origin or not self._is_users(package, spec.origin):
            return []
        named = Path(spec.origin).parent / f"{module.partition('.')[2].replace('.', '/')}.py"
        files = imported_siblings(named if named.is_file() else Path(spec.origin))
        return [file.read_bytes() for file in files if file.is_file()]


def _is_handwritten(member: Any) -> bool:
    """Whether this is a function, and not one that attrs writes."""
    if not isinstance(member, FunctionType):
        return False
    file = member.__code__.co_filename
    return not file.startswith("<attrs") and Path(file).parent.name != "attr"


def _array_parts(array: np.ndarray) -> list[Any]:
    if array.dtype.hasobject:
        return [array.shape, array.tolist()]
    if array.dtype.kind == "f":
        # Single precision hides the last-digit differences between machines' exp and log.
        fraction, exponent = np.frexp(array * np.float64(1 + 1e-9))
        array = np.array([np.float32(fraction), exponent], np.float32)
    return [array.shape, hashlib.sha256(array.tobytes()).digest()]


def _pickled_parts(value: Any) -> list[Any]:
    """What pickle would keep of any other object, or else its name alone."""
    try:
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception:
        return [type(value).__name__, getattr(value, "__name__", None)]
    if isinstance(reduced, str):
        return [reduced]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]
