"""Digests of a simulator's code and settings, so that a resume notices an edit.

A module of the user's counts by its source files, and a library only by its names. The simulator's
own functions count by their code and the values that they name, and not by their file: a notebook
has none, and a script also holds the number of runs, which must be free to change.
"""

import ast
import contextlib
import copyreg
import dis
import functools
import hashlib
import os
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import attrs
import numpy as np

from emulib.data.outputs import Output
from emulib.simulator import Simulator

_OURS = ("emulib", "emulib_backends")
_LIBRARIES = (sysconfig.get_path("stdlib") + os.sep, "site-packages", "dist-packages", "<frozen")


def fingerprint(simulator: Simulator) -> dict[str, str]:
    """A digest of the simulator's class and of each of its settings, by what messages call it."""
    settings = {f"the setting {name}": value for name, value in _settings(simulator).items()}
    digest = _Digests(type(simulator).__module__.partition(".")[0]).of
    return {k: digest(v) for k, v in ({"the simulator's code": type(simulator)} | settings).items()}


def source_files(
    files: Iterable[Path], roots: Sequence[Path], wanted: Callable[[Path], bool] = bool
) -> list[Path]:
    """Python files, and the `wanted` ones under `roots` that they import, directly or not."""
    found = list(filter(wanted, files))
    for path in found:
        with contextlib.suppress(OSError, SyntaxError, ValueError):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    module, level = getattr(node, "module", "") or "", getattr(node, "level", 0)
                    names = [module, *(f"{module}.{alias.name}" for alias in node.names)]
                    folders = path.parents[level - 1 : level] if level else roots
                    found += [f for f in _modules(names, folders) if f not in found and wanted(f)]
    return found


def _modules(names: Iterable[str], roots: Sequence[Path]) -> list[Path]:
    """The files of those modules that lie under `roots`, other than emulib's."""
    stems = [n.strip(".").replace(".", "/") for n in names if n and n.split(".")[0] not in _OURS]
    ends = (".py", "/__init__.py")
    places = ([root / f"{stem}{end}" for root in roots for end in ends] for stem in stems)
    return [file for files in places if (file := next(filter(Path.is_file, files), None))]


def _settings(part: Any) -> dict[str, Any]:
    """The attributes of an attrs object, without its caches."""
    state = {
        name: value
        for name, value in getattr(part, "__dict__", {}).items()
        if not isinstance(getattr(type(part), name, None), functools.cached_property)
    }
    for field in attrs.fields(type(part)):
        state.pop(field.name, None)
        is_cache = not field.init and (field.name.startswith("_") or isinstance(part, Simulator))
        is_kept = field.metadata.get("described", True) and field.metadata.get("saved", True)
        if is_kept and not is_cache and hasattr(part, field.name):
            state[field.name] = getattr(part, field.name)
    # Whether an output's `log` is false or unstated changes no run.
    return state | {"log": bool(part.log)} if isinstance(part, Output) else state


def _instructions(code: CodeType) -> Iterator[tuple[str, Any]]:
    """What a function and those inside it do, without their line numbers and docstrings."""
    for step in dis.get_instructions(code):
        value = code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval
        yield from _instructions(value) if isinstance(value, CodeType) else [(step.opname, value)]


@attrs.define
class _Digests:
    """Digests values. Code in `package` counts as the user's, even where it is installed."""

    package: str
    folders: list[str] = attrs.Factory(list)
    seen: dict[int, tuple[Any, str]] = attrs.Factory(dict)

    def of(self, value: Any) -> str:
        if isinstance(value, str | os.PathLike):  # the code's own folder may move
            inside = (f for f in self.folders if f"{value}{os.sep}".startswith(f + os.sep))
            return _hashed(str(value).removeprefix(next(inside, "")))
        if value is None or isinstance(value, bool | int | float | complex | bytes):
            return _hashed(repr(value))
        if id(value) not in self.seen:
            self.seen[id(value)] = (value, "itself")  # holding the value keeps its id its own
            with contextlib.suppress(RecursionError):  # of an endless chain, the start will do
                parts = list(map(self.of, self._parts(value)))
                text = " ".join(sorted(parts) if isinstance(value, set | frozenset) else parts)
                self.seen[id(value)] = (value, _hashed(text))
        return self.seen[id(value)][1]

    def _parts(self, value: Any) -> Iterable[Any]:
        """The smaller values that decide what `value` is."""
        match value:
            case list() | tuple() | set() | frozenset():
                return value
            case Mapping():  # the environment differs from one job to the next
                return [] if value is os.environ else value.items()
            case np.ndarray() | np.generic():
                return _array_parts(np.asarray(value))
            case ModuleType():
                return [value.__name__, *self._module_parts(value)]
            case type():
                return [p for cls in value.__mro__ for p in self._class_parts(cls)] or [
                    value.__name__
                ]
            case FunctionType():
                return self._function_parts(value)
            case MethodType():
                return [value.__func__, value.__self__]
            case property(fget=inner) | functools.cached_property(func=inner):
                return [inner]
            case object(__wrapped__=inner) if callable(inner):  # as by a cache or a compiler
                return [inner]
        return [type(value), _settings(value)] if attrs.has(type(value)) else _pickled_parts(value)

    def _is_users(self, module: str, file: str | None) -> bool:
        package = module.partition(".")[0]
        is_installed = package != self.package and _is_installed(file)
        if package in _OURS or is_installed or (not file and package in sys.stdlib_module_names):
            return False
        self.folders += [str(Path(file).parent)] if file and Path(file).is_absolute() else []
        return True

    def _sources(self, files: list[Path], names: Iterable[str] = ()) -> list[bytes]:
        """The text of some files and of the modules `names`, with the user's that they import."""
        roots = [Path(folder) for folder in sys.path if not _is_installed(folder)]
        # The simulator's own package may be installed, beside libraries that are not followed.
        roots += [Path(p).parent for p in getattr(sys.modules.get(self.package), "__path__", ())]

        def is_own(file: Path) -> bool:
            return self.package in file.parts or not _is_installed(file)

        files = source_files(files + _modules(names, roots), roots, is_own)
        return [file.read_bytes() for file in files]

    def _module_parts(self, module: ModuleType) -> list[Any]:
        file = getattr(module, "__file__", None)
        if not file or not self._is_users(module.__name__, file):
            return []
        data = (float, np.ndarray, dict)  # these may have been read from other files
        held = {k: v for k, v in vars(module).items() if isinstance(v, data) and k[0] != "_"}
        return [self._sources([Path(file)]), held]

    def _class_parts(self, cls: type) -> list[Any]:
        file = getattr(sys.modules.get(cls.__module__), "__file__", None)
        members = sorted(vars(cls).items()) if self._is_users(cls.__module__, file) else []
        kept = [
            (k, v) for k, v in members if not k.startswith(("__", "_abc_")) or _is_handwritten(v)
        ]
        return [part for member in kept for part in member]

    def _function_parts(self, function: FunctionType) -> list[Any]:
        code, scope = function.__code__, function.__globals__
        closure = []
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # a variable may have no value yet
                closure.append(cell.cell_contents)
        if not self._is_users(scope.get("__name__") or "", code.co_filename):
            return [function.__qualname__, [each for each in closure if callable(each)]]
        steps = [step for step in _instructions(code) if step[0] != "NOP"]
        used = [scope.get(name) for kind, name in steps if kind in ("LOAD_GLOBAL", "LOAD_NAME")]
        used += [self._sources([], [name]) for kind, name in steps if kind == "IMPORT_NAME"]
        arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        return [steps, arguments, [function.__defaults__, function.__kwdefaults__], closure, used]


def _is_installed(path: object) -> bool:
    return any(mark in f"{path}{os.sep}" for mark in _LIBRARIES)


def _is_handwritten(member: Any) -> bool:
    """Whether this is a function, and not one that attrs writes."""
    file = member.__code__.co_filename if isinstance(member, FunctionType) else "<attrs"
    return not file.startswith("<attrs") and Path(file).parent.name != "attr"


def _array_parts(array: np.ndarray) -> list[Any]:
    if array.dtype.kind == "f":
        # Single precision hides the last-digit differences between machines' exp and log.
        fraction, exponent = np.frexp(array * np.float64(1 + 1e-9))
        array = np.array([np.float32(fraction), exponent], np.float32)
    is_plain = not array.dtype.hasobject
    return [array.shape, hashlib.sha256(array.tobytes()).digest() if is_plain else array.tolist()]


def _pickled_parts(value: Any) -> list[Any]:
    """What pickle would keep of any other object, or else its name alone."""
    try:
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception:
        return [type(value).__name__, getattr(value, "__name__", None)]
    parts = [reduced] if isinstance(reduced, str) else reduced
    return [list(part) if isinstance(part, Iterator) else part for part in parts]


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]
