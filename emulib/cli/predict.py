"""`emulib predict`."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import attrs
import numpy as np
import typer

import emulib
from emulib.cli.shell import (
    ModelName,
    Overwrite,
    Picture,
    Plugins,
    check_apart,
    load_plugins,
    say,
    say_table,
)
from emulib.cosmology import MatterPower
from emulib.data.outputs import Axis, Output, shared_axes
from emulib.errors import EmulibError, ParameterError, SettingError
from emulib.numerics.arrays import Array
from emulib.storage.atomic import check_target, writing
from emulib.storage.registry import locate
from emulib.text import assignments, one_line

if TYPE_CHECKING:
    import xarray as xr

_MOST_VALUES = 10_000_000
_AS_OPTIONS = {
    "pass h_units=False": "leave out --h-units",
    "h_units=True": "--h-units",
    "extrapolate=True": "--extrapolate",
}


def predict(
    model: ModelName,
    values: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NAME=VALUE...",
            help="Each parameter, as h=0.68 or wind=on; and axes, as z=0,0.5,1 or k=0.01:1:50 "
            "(first:last:count). An axis left out is the training grid, but a spectrum's z is its "
            "lowest.",
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write a .csv or .nc file.")
    ] = None,
    plot: Picture = None,
    only: Annotated[
        str | None, typer.Option(metavar="OUTPUT", help="Another output, such as power_linear.")
    ] = None,
    error: Annotated[
        bool, typer.Option("--error", help="Add the 1-sigma error, in the output's units.")
    ] = False,
    h_units: Annotated[
        bool, typer.Option("--h-units", help="k in h/Mpc and P in (Mpc/h)^3.")
    ] = False,
    extrapolate: Annotated[
        bool, typer.Option("--extrapolate", help="Allow k past the trained range.")
    ] = False,
    overwrite: Overwrite = False,
    plugin: Plugins = None,
) -> None:
    """Predict at one point, as a table or a file."""
    from emulib import plots

    if output and check_target(output, overwrite).suffix not in (".csv", ".nc"):
        raise SettingError(f"the output {output} must end in .csv or .nc")
    if plot:
        plots.check_picture(plot, overwrite)
    check_apart([output, plot], [locate(model), *(plugin or [])])
    load_plugins(plugin)
    emulator = emulib.load(model)
    axes, point = _parse(values or [], emulator)
    if isinstance(emulator, MatterPower):
        with _in_the_words_of_options():
            options = {"h_units": h_units, "extrapolate": extrapolate}
            outputs, data = _spectrum(emulator, only, axes, point, error, options)
    elif h_units or extrapolate:
        raise SettingError(
            f"--h-units and --extrapolate are for power spectra, and {emulator.label} is not one"
        )
    else:
        outputs = [emulator.output(only)] if only else list(emulator.outputs)
        data = emulator.predict(error=error, **axes, **point)
    names = [name for out in outputs for name in (out.name, f"{out.name}_error") if name in data]
    data = data[names]

    if plot:
        title = f"{Path(model).name}: {assignments(point, 6)}"
        plots.save_figure(plots.plot_prediction(data, outputs, title), plot, overwrite=overwrite)
    if output is None:
        _say_values(data)
    else:
        _write(data.assign_attrs(model=Path(model).name), output, overwrite)
        say(f"wrote {output}" + (f", and drew {plot}" if plot else ""))


@contextmanager
def _in_the_words_of_options() -> Iterator[None]:
    """Let an error's advice name the command's options, not Python's keywords."""
    try:
        yield
    except EmulibError as mistake:
        message = str(mistake)
        for keyword, option in _AS_OPTIONS.items():
            message = message.replace(keyword, option)
        mistake.args = (message,)
        raise


def _parse(items: list[str], model: "emulib.Emulator") -> tuple[dict[str, Array], dict[str, Any]]:
    """The axes and the parameters among NAME=VALUE items."""
    known = shared_axes(model.outputs)
    axes: dict[str, Array] = {}
    point: dict[str, Any] = {}
    for item in items:
        name, _, text = item.partition("=")
        if name in axes or name in point:
            raise ParameterError(f"{name} is given twice")
        if name in known:
            axes[name] = _nodes(known[name], text)
        elif model.space.options(name):
            point[name] = text
        else:
            point[name] = _number_or_word(item, text, model)
    if math.prod(len(values) for values in axes.values()) > _MOST_VALUES:
        raise ParameterError(
            f"the axes make more than {_MOST_VALUES} values; use Python for so many"
        )
    return axes, point


def _number_or_word(item: str, text: str, model: "emulib.Emulator") -> float | str:
    try:
        return float(text)
    except ValueError:
        # A model may take a word under a name that is not in its space, and then checks it.
        if text.isidentifier() and item.partition("=")[0] not in model.space:
            return text
        raise ParameterError(f"{item!r} can't be read; write NAME=NUMBER, as h=0.68") from None


def _nodes(axis: Axis, text: str) -> Array:
    """The values of an axis, from a list or from FIRST:LAST:COUNT."""
    unreadable = ParameterError(
        f"{f'{axis.name}={text}'!r} can't be read; write {axis.name}=0.1,0.2 or "
        f"{axis.name}=FIRST:LAST:COUNT, with a count from 1 to {_MOST_VALUES}"
    )
    try:
        if ":" not in text:
            return np.array(text.split(","), float)
        first, last, number = text.split(":")
        ends, count = np.array([first, last], float), int(number)
    except ValueError:
        raise unreadable from None
    if not 1 <= count <= _MOST_VALUES:
        raise unreadable
    if axis.log and not axis.shift:
        axis.check(ends[ends <= 0], "a logarithmic axis")
        return np.geomspace(ends[0], ends[1], count)
    return np.linspace(ends[0], ends[1], count)


def _spectrum(
    model: MatterPower,
    only: str | None,
    axes: dict[str, Array],
    point: dict[str, Any],
    error: bool,
    options: dict[str, Any],
) -> tuple[list[Output], "xr.Dataset"]:
    import xarray as xr

    own = model.output(only or ("power" if model.has("power") else model.outputs[0].name))
    z = axes.get("z", shared_axes(model.outputs)["z"].values[:1])
    if own.dims != ("z", "k"):
        middle = model.space.stated(model.space.from_unit(np.full(len(model.space), 0.5)))
        unused = {name: middle[name] for name in own.ignores}
        return [own], model.predict(error=error, **axes | {"z": z}, **unused | point)
    if own.name == "power_feedback" and "logT_AGN" not in point:
        raise ParameterError("power_feedback needs logT_AGN")
    linear = own.name.startswith("power_linear")
    if linear and error:
        raise SettingError(
            f"--error is for the non-linear spectrum; `emulib info` gives that of {own.name}"
        )

    z_axis, k_axis = own.axes
    k_units, units = ("h/Mpc", "(Mpc/h)^3") if options["h_units"] else ("1/Mpc", "Mpc^3")
    k = axes.get("k", k_axis.values)
    if "k" not in axes and k_units != k_axis.units:
        h = model.derived(**point).get("h", 1.0)
        k = k / h if options["h_units"] else k * h
    if linear:
        power = model.linear_power(k, z, cold=own.name.endswith("cold"), **options, **point)
    else:
        power = model.power(k, z, **options, **point)
    found = {own.name: power}
    if error:
        found[f"{own.name}_error"] = power * model.power_error(k, z, **options, **point)
    variables = {name: (("z", "k"), values, {"units": units}) for name, values in found.items()}
    data = xr.Dataset(variables, {"z": z, "k": ("k", k, {"units": k_units}), **point})
    output = attrs.evolve(own, axes=[z_axis, attrs.evolve(k_axis, units=k_units)], units=units)
    return [output], data


def _by_axes(data: "xr.Dataset") -> list["xr.Dataset"]:
    """The variables, in groups that share their axes and so fit in one table."""
    groups: dict[Any, list[Any]] = {}
    for name, variable in data.data_vars.items():
        groups.setdefault(variable.dims, []).append(name)
    return [data[names] for names in groups.values()]


def _say_values(data: "xr.Dataset") -> None:
    for i, group in enumerate(_by_axes(data)):
        if i:
            say("")
        frame = _frame(group)
        header = [title.replace(" ", "") for title in frame]
        say_table(header, ([f"{value:.7g}" for value in row] for row in frame.values))


def _write(data: "xr.Dataset", path: Path, overwrite: bool) -> None:
    if path.suffix == ".nc":
        emulib.save_dataset(data, path, overwrite=overwrite)
        return
    if len(_by_axes(data)) > 1:
        raise SettingError(
            "the outputs have different axes, which one CSV table can't hold; use --only, or .nc"
        )
    with writing(path, overwrite) as temporary:
        _frame(data).to_csv(temporary, index=False)


def _frame(data: "xr.Dataset") -> Any:
    """A column for each axis and each variable, with units in the header."""
    import pandas as pd
    import xarray as xr

    first = next(iter(data.data_vars.values()))
    names = [*first.dims, *data.data_vars]
    columns = {}
    for name, column in zip(names, xr.broadcast(*(data[name] for name in names)), strict=True):
        # A title starts with a name, so it is no formula; but a cell could start at these marks.
        units = re.sub(r"[;,|\s]+", " ", data[name].attrs.get("units", ""))
        title = name if units in ("", "1") else f"{name} [{one_line(units)}]"
        columns[title] = column.values.ravel()
    return pd.DataFrame(columns)
