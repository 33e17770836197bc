"""`emulib predict`."""

import csv
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import attrs
import numpy as np
import typer

import emulib
from emulib.calls import questions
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
from emulib.cosmology.power.layout import SPECTRA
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
    if output and check_target(output, overwrite).suffix not in (".csv", ".nc"):
        raise SettingError(f"the output {output} must end in .csv or .nc")
    if plot:
        from emulib import plots

        plots.check_picture(plot, overwrite)
    check_apart([output, plot], [locate(model), *(plugin or [])])
    load_plugins(plugin)
    emulator = emulib.load(model)
    axes, point = _parse(values or [], emulator)
    if isinstance(emulator, MatterPower):
        with _in_the_words_of_options():
            options = {"h_units": h_units, "extrapolate": extrapolate}
            found = [_cosmological(emulator, only, axes, point, error, options)]
    elif h_units or extrapolate:
        raise SettingError(
            f"--h-units and --extrapolate are for power spectra, and {emulator.label} is not one"
        )
    else:
        outputs = [emulator.output(only)] if only else emulator.outputs
        found = [_evaluated(emulator, out, axes, point, error) for out in outputs]

    if plot:
        title = f"{Path(model).name}: {assignments(point, 6)}"
        figure = plots.plot_prediction(_dataset(found, point), [f.output for f in found], title)
        plots.save_figure(figure, plot, overwrite=overwrite)
    if output is None:
        _say_values(found)
        return
    if output.suffix == ".nc":
        data = _dataset(found, point).assign_attrs(model=Path(model).name)
        emulib.save_dataset(data, output, overwrite=overwrite)
    else:
        _write_csv(found, output, overwrite)
    say(f"wrote {output}" + (f", and drew {plot}" if plot else ""))


class _Found(NamedTuple):
    """An output at `axes`, with its values and perhaps its error, by name. It needs no xarray."""

    output: Output
    axes: dict[str, Array]
    values: dict[str, Array]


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


def _evaluated(
    model: "emulib.Emulator",
    output: Output,
    axes: dict[str, Array],
    point: dict[str, Any],
    error: bool,
) -> _Found:
    for name, values in axes.items():
        shared_axes(model.outputs)[name].check(values, model.trained_range)
    own = {axis.name: axes.get(axis.name, axis.values) for axis in output.axes}
    found = {output.name: model.evaluate(output.name, **own, **point)}
    if error:
        sigma = model.ask((questions.error, output.name), point, *own.values())
        found[f"{output.name}_error"] = sigma
    return _Found(output, own, found)


def _cosmological(
    model: MatterPower,
    only: str | None,
    axes: dict[str, Array],
    point: dict[str, Any],
    error: bool,
    options: dict[str, Any],
) -> _Found:
    own = model.output(only or ("power" if model.has("power") else model.outputs[0].name))
    z = axes.get("z", shared_axes(model.outputs)["z"].values[:1])
    if own.name not in SPECTRA:
        if any(options.values()):
            raise SettingError(f"--h-units and --extrapolate are for spectra, not for {own.name}")
        return _evaluated(model, own, axes | {"z": z}, point, error)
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
    output = attrs.evolve(own, axes=[z_axis, attrs.evolve(k_axis, units=k_units)], units=units)
    return _Found(output, {"z": z, "k": k}, found)


def _dataset(found: list[_Found], point: dict[str, Any]) -> "xr.Dataset":
    import xarray as xr

    variables: dict[str, Any] = {}
    coords = dict(point)
    for output, axes, values in found:
        variables |= {n: (output.dims, v, {"units": output.units}) for n, v in values.items()}
        for axis in output.axes:
            coords[axis.name] = (
                axis.name,
                axes[axis.name],
                {"units": axis.units} if axis.units else {},
            )
    return xr.Dataset(variables, coords)


def _tables(found: list[_Found]) -> list[dict[str, Array]]:
    """For each set of axes, a column for each of them and for each value, by title."""
    tables: dict[tuple[str, ...], dict[str, Array]] = {}
    for output, axes, values in found:
        mesh = np.meshgrid(*axes.values(), indexing="ij")
        table = tables.setdefault(output.dims, {})
        table |= {
            _title(a.name, a.units): m.ravel() for a, m in zip(output.axes, mesh, strict=True)
        }
        table |= {_title(name, output.units): own.ravel() for name, own in values.items()}
    return list(tables.values())


def _title(name: str, units: str) -> str:
    # A title starts with a name, so it is no formula; but a cell could start at these marks.
    units = re.sub(r"[;,|\s]+", " ", units)
    return name if units in ("", "1") else f"{name} [{one_line(units)}]"


def _say_values(found: list[_Found]) -> None:
    for i, table in enumerate(_tables(found)):
        if i:
            say("")
        rows = ([f"{value:.7g}" for value in row] for row in zip(*table.values(), strict=True))
        say_table([title.replace(" ", "") for title in table], rows)


def _write_csv(found: list[_Found], path: Path, overwrite: bool) -> None:
    table, *others = _tables(found)
    if others:
        raise SettingError(
            "the outputs have different axes, which one CSV table can't hold; use --only, or .nc"
        )
    with writing(path, overwrite) as temporary, temporary.open("w", encoding="utf-8") as file:
        rows = zip(*(column.tolist() for column in table.values()), strict=True)
        csv.writer(file, lineterminator="\n").writerows([table, *rows])
