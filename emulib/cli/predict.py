"""`emulib predict`."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import attrs
import numpy as np
import typer

import emulib
from emulib.cli.shell import (
    ModelName,
    Overwrite,
    Plugins,
    check_apart,
    load_plugins,
    say,
    say_table,
)
from emulib.cosmology import MatterPower
from emulib.data.outputs import Axis, Output, shared_axes
from emulib.errors import DomainError, EmulibError, ParameterError, SettingError
from emulib.numerics.arrays import Array
from emulib.storage.atomic import check_target, writing
from emulib.storage.registry import locate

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
            help="Each parameter, as h=0.68; and axes, as z=0,0.5,1 or k=0.01:1:50 (first:last:count). An axis left "
            "out is the training grid, but a spectrum's z is its lowest.",
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write a .csv or .nc file.")
    ] = None,
    plot: Annotated[Path | None, typer.Option(help="Draw a .png, .svg or .pdf file.")] = None,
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
    axes, point = _parse(values or [], shared_axes(emulator.outputs))
    if isinstance(emulator, MatterPower):
        try:
            outputs, data = _spectrum(
                emulator, only, axes, point, error, h_units=h_units, extrapolate=extrapolate
            )
        except EmulibError as mistake:
            mistake.args = (
                re.sub("|".join(_AS_OPTIONS), lambda found: _AS_OPTIONS[found[0]], str(mistake)),
            )
            raise
    elif h_units or extrapolate:
        raise SettingError(
            f"--h-units and --extrapolate are for power spectra, and {emulator.label} is not one"
        )
    else:
        outputs = [emulator.output(only)] if only else list(emulator.outputs)
        data = emulator.predict(error=error, **axes, **point)
    data = data[
        [name for out in outputs for name in (out.name, f"{out.name}_error") if name in data]
    ]

    if plot:
        title = f"{Path(model).name}: " + ", ".join(
            f"{name}={value:g}" for name, value in point.items()
        )
        plots.save_figure(plots.plot_prediction(data, outputs, title), plot, overwrite=overwrite)
    if output and output.suffix == ".nc":
        emulib.save_dataset(data.assign_attrs(model=Path(model).name), output, overwrite=overwrite)
    elif output:
        if len({out.dims for out in outputs}) > 1:
            raise SettingError(
                "the outputs have different axes, which one CSV table can't hold; use --only, or "
                ".nc"
            )
        with writing(output, overwrite) as temporary:
            _frame(data).to_csv(temporary, index=False)
    else:
        for i, dims in enumerate(dict.fromkeys(out.dims for out in outputs)):
            frame = _frame(data[[name for name in data.data_vars if data[name].dims == dims]])
            sys.stdout.write("\n" * bool(i))
            say_table(
                [name.replace(" ", "") for name in frame],
                ([f"{v:.7g}" for v in row] for row in frame.values),
            )
    if output:
        say(f"wrote {output}" + (f", and drew {plot}" if plot else ""))


def _parse(items: list[str], known: dict[str, Axis]) -> tuple[dict[str, Array], dict[str, Any]]:
    axes, point = {}, {}
    for item in items:
        name, _, text = item.partition("=")
        if name in axes or name in point:
            raise ParameterError(f"{name} is given twice")
        try:
            if name not in known:
                point[name] = float(text)
            elif ":" in text:
                first, last, count = text.split(":")
                if not 1 <= int(count) <= _MOST_VALUES:
                    raise ValueError(count)
                spacing = np.geomspace if known[name].log and not known[name].shift else np.linspace
                if spacing is np.geomspace:
                    known[name].check(
                        np.array([end for end in map(float, (first, last)) if end <= 0]),
                        "a logarithmic axis",
                    )
                axes[name] = spacing(float(first), float(last), int(count))
            else:
                axes[name] = np.array(text.split(","), float)
        except DomainError:
            raise
        except ValueError:
            forms = (
                f"{name}=0.1,0.2 or {name}=FIRST:LAST:COUNT"
                if name in known
                else "NAME=NUMBER, as h=0.68"
            )
            raise ParameterError(f"{item!r} can't be read; write {forms}") from None
    if np.prod([float(len(values)) for values in axes.values()]) > _MOST_VALUES:
        raise ParameterError(
            f"the axes make more than {_MOST_VALUES} values; use Python for so many"
        )
    return axes, point


def _spectrum(
    model: MatterPower,
    only: str | None,
    axes: dict[str, Array],
    point: dict[str, Any],
    error: bool,
    **options: bool,
) -> tuple[list[Output], "xr.Dataset"]:
    import xarray as xr

    own = model.output(only or model.outputs[0].name if only or not model.has("power") else "power")
    z = axes.get("z", shared_axes(model.outputs)["z"].values[:1])
    if own.dims != ("z", "k"):
        unused = {name: sum(model.space.ranges[name]) / 2 for name in own.ignores}
        return [own], model.predict(error=error, **axes | {"z": z}, **unused | point)
    if own.name == "power_feedback" and "logT_AGN" not in point:
        raise ParameterError("power_feedback needs logT_AGN")
    k_units, units = ("h/Mpc", "(Mpc/h)^3") if options["h_units"] else ("1/Mpc", "Mpc^3")
    k = axes.get("k", own.axes[1].values)
    if "k" not in axes and k_units != own.axes[1].units:
        k = k * model.derived(**point).get("h", 1.0) ** (-1 if options["h_units"] else 1)
    linear = own.name.startswith("power_linear")
    if linear and error:
        raise SettingError(
            f"--error is for the non-linear spectrum; `emulib info` gives that of {own.name}"
        )
    power = (
        model.linear_power(k, z, cold=own.name.endswith("cold"), **options, **point)
        if linear
        else model.power(k, z, **options, **point)
    )
    found = {own.name: power} | (
        {f"{own.name}_error": power * model.power_error(k, z, **options, **point)} if error else {}
    )
    data = xr.Dataset(
        {name: (("z", "k"), values, {"units": units}) for name, values in found.items()},
        {"z": z, "k": ("k", k, {"units": k_units}), **point},
    )
    return [
        attrs.evolve(own, axes=[own.axes[0], attrs.evolve(own.axes[1], units=k_units)], units=units)
    ], data


def _frame(data: "xr.Dataset") -> Any:
    """A column for each axis and each variable, with units in the header."""
    import pandas as pd
    import xarray as xr

    names = [*next(iter(data.data_vars.values())).dims, *data.data_vars]
    columns = xr.broadcast(*(data[name] for name in names))
    # A title starts with a name, so it is no formula; but some spreadsheets would start a cell at
    # these marks.
    units = [re.sub(r"[;,|\s]+", " ", data[name].attrs.get("units", "")) for name in names]
    header = [
        f"{name} [{unit}]" if unit not in ("", "1") else name
        for name, unit in zip(names, units, strict=True)
    ]
    return pd.DataFrame(
        {title: column.values.ravel() for title, column in zip(header, columns, strict=True)}
    )
