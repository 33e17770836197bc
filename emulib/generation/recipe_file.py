"""Reads a recipe from TOML. `Recipe.read` describes the format."""

from pathlib import Path
from typing import Any

import attrs
import numpy as np

from emulib.arrays import Array, numbers
from emulib.data.outputs import Axis, Output
from emulib.data.space import Constraint, ParameterSpace
from emulib.errors import EmulibError, SettingError
from emulib.generation.toml_file import read_toml
from emulib.parts.lookup import lookup, names
from emulib.parts.settings import build, setting_names
from emulib.storage.atomic import expanded

_NUMBERS = ("samples", "draws", "timeout", "precision")
_TABLES = ("simulator", "sampler", "ranges", "fixed", "grid", "subset")
_MOST_NODES = 1_000_000
_MOST_AXES = 50


def read_fields(path: Path) -> dict[str, Any]:
    """The arguments of `Recipe` that a TOML file states. Paths in it start from its folder."""
    text = _extended(read_toml(path), path.parent)
    folder = path.absolute().parent
    known = (*_NUMBERS, "seed", *_TABLES, "constraints", "extends")
    _check_keys(text, known, ("simulator", "sampler"), "a recipe")
    for key in _TABLES:
        if not isinstance(text.setdefault(key, {}), dict):
            raise SettingError(f"{key} must be a table, [{key}], not {text[key]!r}")

    constraints = _constraints(text.get("constraints", []))
    simulator = _simulator(text, constraints, folder)
    seed = {"seed": text["seed"]} if "seed" in text else {}
    if seed and "seed" in text["sampler"]:
        raise SettingError("the seed is given twice, at the top and under [sampler]")
    sampler = _part("sampler", seed | text["sampler"], folder)

    fields = {key: text[key] for key in (*_NUMBERS, "subset") if key in text}
    space = simulator.space.narrowed(text["ranges"], text["fixed"], constraints)
    return fields | {"simulator": simulator, "sampler": sampler, "space": space}


def _extended(text: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A recipe with the keys of the file that it `extends`. Its own tables replace those, whole."""
    if "extends" not in text:
        return text
    name = text.pop("extends")
    # In the same folder, so that a path means the same in both files.
    if not isinstance(name, str) or Path(name).name != name or not (folder / name).is_file():
        raise SettingError(
            f"extends={name!r} must be the name of a file in the recipe's own folder"
        )
    try:
        base = read_toml(folder / name)
    except (EmulibError, ValueError) as error:
        raise SettingError(f"in {name}, which it extends: {error}") from error
    if "extends" in base:
        raise SettingError(f"{name} extends a file in its turn; only one level is allowed")
    return base | text


def _check_keys(table: Any, known: tuple[str, ...], needed: tuple[str, ...], what: str) -> None:
    if not isinstance(table, dict):
        raise SettingError(f"{what} must be a table, not {table!r}")
    for key in table:
        if key not in known:
            raise SettingError(f"{what} has no key {key!r}; its keys are {', '.join(known)}")
    for key in needed:
        if key not in table:
            raise SettingError(f"{what} needs {key!r}")


def _constraints(tables: Any) -> list[Constraint]:
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise SettingError("each constraint needs a table of its own, headed [[constraints]]")
    return [build(Constraint, table) for table in tables]


def _simulator(text: dict[str, Any], constraints: list[Constraint], folder: Path) -> Any:
    """The simulator, which is given the grid and the space if it takes them."""
    if len(text["grid"]) > _MOST_AXES:
        raise SettingError(f"[grid] has {len(text['grid'])} axes, and the limit is {_MOST_AXES}")
    grid = {name: _nodes(name, spec) for name, spec in text["grid"].items()}
    settings = dict(text["simulator"])
    takes = setting_names(_class("simulator", settings))
    if "outputs" in takes and isinstance(settings.get("outputs"), dict):
        settings["outputs"] = _outputs(settings["outputs"], grid)
    elif grid:
        for name in grid:
            if name in settings:
                raise SettingError(f"{name} is given twice, under [simulator] and under [grid]")
        settings |= {"grid": grid} if "grid" in takes else grid
    if "space" in settings:
        raise SettingError("the space goes under [ranges] and [fixed], not under [simulator]")
    if "space" in takes and text["ranges"]:
        settings["space"] = ParameterSpace(text["ranges"], constraints, text["fixed"])
    return _part("simulator", settings, folder)


def _class(kind: str, table: Any) -> Any:
    if not isinstance(table, dict) or not isinstance(table.get("name"), str):
        raise SettingError(f"the {kind} needs a name, one of: {', '.join(names(kind))}")
    return lookup(kind, table["name"])


def _part(kind: str, table: dict[str, Any], folder: Path) -> Any:
    """A sampler or a simulator. Its fields marked `path` or `folder` start from the recipe's."""
    cls = _class(kind, table)
    settings = {key: value for key, value in table.items() if key != "name"}
    for field in attrs.fields(cls):
        value = settings.get(field.alias)
        if field.metadata.get("path") and isinstance(value, str) and (folder / value).exists():
            settings[field.alias] = folder / value
        elif field.metadata.get("folder"):
            settings[field.alias] = folder / expanded(value or "")
        elif field.alias == "parts" and value is not None:
            settings["parts"] = [_part(kind, part, folder) for part in value]
    return build(cls, settings)


def _outputs(tables: dict[str, Any], grid: dict[str, Array]) -> list[Output]:
    """Outputs that the recipe declares, whose axes have their nodes under [grid]."""
    outputs = []
    for name, table in tables.items():
        _check_keys(table, ("axes", "units", "log", "ignores"), (), f"the output {name}")
        axes = table.get("axes", [])
        if not isinstance(axes, list):
            raise SettingError(f"the axes of {name} must be a list, not {axes!r}")
        outputs.append(Output(name, **table | {"axes": [_axis(spec, grid) for spec in axes]}))
    for name in grid:
        if not any(name in output.dims for output in outputs):
            raise SettingError(f"[grid] has {name}, which is no output's axis")
    return outputs


def _axis(spec: Any, grid: dict[str, Array]) -> Axis:
    table = {"name": spec} if isinstance(spec, str) else spec
    _check_keys(table, ("name", "units", "log", "shift"), ("name",), "an axis")
    if table["name"] not in grid:
        raise SettingError(f"the axis {table['name']} needs its nodes under [grid]")
    return Axis(values=grid[table["name"]], **table)


def _nodes(name: str, spec: Any) -> Array:
    """From a list of numbers, a span, or a list of spans that may share their ends."""
    if isinstance(spec, dict):
        return _span(name, spec)
    if not isinstance(spec, list) or not any(isinstance(item, dict) for item in spec):
        return np.atleast_1d(numbers(f"the grid of {name}", spec))
    nodes = np.empty(0)
    for item in spec:
        nodes = np.append(nodes, _nodes(name, item))
        if len(nodes) > _MOST_NODES:
            raise SettingError(
                f"the spans of {name} have more than {_MOST_NODES} nodes, which is the limit"
            )
    return np.unique(nodes)


def _span(name: str, span: dict[str, Any]) -> Array:
    needed = ("from", "to", "n")
    _check_keys(span, (*needed, "log", "shift"), needed, f"a span of {name}")
    if not isinstance(span["n"], int) or not 2 <= span["n"] <= _MOST_NODES:
        raise SettingError(f"a span of {name} needs n from 2 to {_MOST_NODES}, not {span['n']!r}")
    scale = {key: span[key] for key in ("log", "shift") if key in span}
    ends = Axis(name, [span["from"], span["to"]], **scale)
    first, last = ends.coordinate(ends.values)
    nodes = ends.from_coordinate(np.linspace(first, last, span["n"]))
    nodes[[0, -1]] = ends.values
    return nodes
