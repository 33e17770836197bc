"""Reads a recipe from TOML. docs/generating.md describes the format."""

from pathlib import Path
from typing import Any

import attrs
import numpy as np

from emulib.data.outputs import Axis, Output
from emulib.data.space import Constraint, ParameterSpace
from emulib.errors import EmulibError, SettingError
from emulib.generation.limits import read_toml
from emulib.generation.recipe import Recipe
from emulib.numerics.arrays import Array, numbers
from emulib.parts.lookup import lookup, names
from emulib.parts.settings import build, setting_names
from emulib.storage.atomic import PathLike, expanded

_NUMBERS = ("samples", "draws", "timeout", "precision")
_TABLES = ("simulator", "sampler", "ranges", "fixed", "grid", "subset")
_MOST_NODES = 1_000_000
_MOST_AXES = 50


def read_recipe(path: PathLike) -> Recipe:
    """The recipe in a TOML file. Paths in it are relative to that file."""
    path = expanded(path)
    try:
        return _recipe(_extended(read_toml(path), path.parent), path.absolute().parent)
    except (
        Exception
    ) as error:  # a backend's constructor may raise anything on a setting of the wrong type
        if isinstance(error, OSError) and error.filename == str(path):
            raise SettingError(f"the recipe {path} can't be read: {error.strerror}") from error
        raise SettingError(f"{path}: {error}") from error


def _extended(text: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A recipe with the keys of the file that it `extends`. Its own keys and tables replace those, whole."""
    if (name := text.pop("extends", None)) is None:
        return text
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
    if unknown := [key for key in table if key not in known]:
        raise SettingError(f"{what} has no key {unknown[0]!r}; its keys are {', '.join(known)}")
    if missing := [key for key in needed if key not in table]:
        raise SettingError(f"{what} needs {missing[0]!r}")


def _recipe(text: dict[str, Any], folder: Path) -> Recipe:
    _check_keys(
        text,
        (*_NUMBERS, "seed", *_TABLES, "constraints", "extends"),
        ("simulator", "sampler"),
        "a recipe",
    )
    for key in _TABLES:
        if not isinstance(text.setdefault(key, {}), dict):
            raise SettingError(f"{key} must be a table, [{key}], not {text[key]!r}")
    tables = text.get("constraints", [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise SettingError("each constraint needs a table of its own, headed [[constraints]]")
    constraints = [build(Constraint, table) for table in tables]
    if len(text["grid"]) > _MOST_AXES:
        raise SettingError(f"[grid] has {len(text['grid'])} axes, and the limit is {_MOST_AXES}")
    grid = {name: _nodes(name, spec) for name, spec in text["grid"].items()}

    settings = dict(text["simulator"])
    takes = setting_names(_class("simulator", settings))
    if "outputs" in takes and isinstance(settings.get("outputs"), dict):
        settings["outputs"] = _outputs(settings["outputs"], grid)
    elif grid:
        if twice := [name for name in grid if name in settings]:
            raise SettingError(f"{twice[0]} is given twice, under [simulator] and under [grid]")
        settings |= {"grid": grid} if "grid" in takes else grid
    if "space" in settings:
        raise SettingError("the space goes under [ranges] and [fixed], not under [simulator]")
    if "space" in takes and text["ranges"]:
        settings["space"] = ParameterSpace(text["ranges"], constraints, text["fixed"])
    simulator = _part("simulator", settings, folder)

    seed = {"seed": text["seed"]} if "seed" in text else {}
    if seed and "seed" in text["sampler"]:
        raise SettingError("the seed is given twice, at the top and under [sampler]")
    sampler = _part("sampler", seed | text["sampler"], folder)
    if "samples" not in text and not hasattr(sampler, "__len__"):
        raise SettingError("a recipe needs 'samples', the number of runs")
    return Recipe(
        simulator,
        sampler,
        space=simulator.space.narrowed(text["ranges"], text["fixed"], constraints),
        subset=text["subset"],
        **({} if "samples" in text else {"samples": len(sampler)}),
        **{key: text[key] for key in _NUMBERS if key in text},
    )


def _class(kind: str, table: Any) -> Any:
    if not isinstance(table, dict) or not isinstance(table.get("name"), str):
        raise SettingError(f"the {kind} needs a name, one of: {', '.join(names(kind))}")
    return lookup(kind, table["name"])


def _part(kind: str, table: dict[str, Any], folder: Path) -> Any:
    """A field marked `path` is looked for beside the recipe, and one marked `folder` starts from there."""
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
        if not isinstance(axes := table.get("axes", []), list):
            raise SettingError(f"the axes of {name} must be a list, not {axes!r}")
        outputs.append(Output(name, **table | {"axes": [_axis(spec, grid) for spec in axes]}))
    if unused := [name for name in grid if not any(name in output.dims for output in outputs)]:
        raise SettingError(f"[grid] has {unused[0]}, which is no output's axis")
    return outputs


def _axis(spec: Any, grid: dict[str, Array]) -> Axis:
    table = {"name": spec} if isinstance(spec, str) else spec
    _check_keys(table, ("name", "units", "log", "shift"), ("name",), "an axis")
    if table["name"] not in grid:
        raise SettingError(f"the axis {table['name']} needs its nodes under [grid]")
    return Axis(values=grid[table["name"]], **table)


def _nodes(name: str, spec: Any) -> Array:
    """A list of numbers, a span {from, to, n, log, shift}, or a list of spans that may share their ends."""
    if isinstance(spec, dict):
        _check_keys(
            spec, ("from", "to", "n", "log", "shift"), ("from", "to", "n"), f"a span of {name}"
        )
        if not isinstance(spec["n"], int) or not 2 <= spec["n"] <= _MOST_NODES:
            raise SettingError(
                f"a span of {name} needs n from 2 to {_MOST_NODES}, not {spec['n']!r}"
            )
        ends = Axis(
            name, [spec["from"], spec["to"]], log=spec.get("log", False), shift=spec.get("shift", 0)
        )
        first, last = ends.coordinate(ends.values)
        nodes = ends.from_coordinate(np.linspace(first, last, spec["n"]))
        nodes[[0, -1]] = ends.values
        return nodes
    if isinstance(spec, list) and any(isinstance(item, dict) for item in spec):
        nodes = np.empty(0)
        for item in spec:
            if len(nodes := np.append(nodes, _nodes(name, item))) > _MOST_NODES:
                raise SettingError(
                    f"the spans of {name} have more than {_MOST_NODES} nodes, which is the limit"
                )
        return np.unique(nodes)
    return np.atleast_1d(numbers(f"the grid of {name}", spec))
