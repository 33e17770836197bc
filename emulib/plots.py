"""Pictures of predictions and of errors. They need no screen."""

from typing import TYPE_CHECKING, Any

import numpy as np

from emulib.data.outputs import Axis, Output
from emulib.errors import SettingError, UnsupportedError
from emulib.storage.atomic import PathLike, check_target, writing
from emulib.uncertainty.validation import Validation

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

_FORMATS = ("png", "svg", "pdf")
_MOST_CURVES = 12


def label(quantity: Axis | Output) -> str:
    """A name with its unit. A `$` stays text."""
    text = quantity.name if quantity.units in ("", "1") else f"{quantity.name} [{quantity.units}]"
    return text.replace("$", r"\$")


def scale_axis(panel: Any, axis: Axis) -> None:
    panel.set_xlabel(label(axis))
    panel.set_xscale("log" if axis.log and not axis.shift else "linear")


def new_figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (6.4, 4.2), **options: Any
) -> tuple["Figure", Any]:
    """A figure and a 2-D array of panels, without pyplot's global state."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=size, dpi=130, layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False, **options)
    for panel in panels.flat:
        panel.grid(alpha=0.25)
    return figure, panels


def colours(count: int) -> Any:
    from matplotlib import colormaps

    return colormaps["viridis"](np.linspace(0, 0.85, count))


def check_picture(path: PathLike, overwrite: bool) -> str:
    """The format of a picture that can be written to `path`."""
    if (suffix := check_target(path, overwrite).suffix.lower()[1:]) not in _FORMATS:
        raise SettingError(f"the picture {path} must end in one of .{', .'.join(_FORMATS)}")
    return suffix


def save_figure(figure: "Figure", path: PathLike, *, overwrite: bool = False) -> None:
    suffix = check_picture(path, overwrite)
    with writing(path, overwrite) as temporary:
        figure.savefig(temporary, format=suffix)


def _curves(output: Output, values: "xr.DataArray") -> list[tuple[str, Any]]:
    """A few rows along the last axis, each with the values of the other axes as text."""
    others = [axis.name for axis in output.axes[:-1]]
    cells = list(np.ndindex(*(values.sizes[name] for name in others)))
    chosen = [
        cells[i]
        for i in np.unique(np.linspace(0, len(cells) - 1, _MOST_CURVES).round().astype(int))
    ]
    rows = [values.isel(dict(zip(others, cell, strict=True))) for cell in chosen]
    return [(", ".join(f"{name} = {float(row[name]):.3g}" for name in others), row) for row in rows]


def plot_prediction(prediction: "xr.Dataset", outputs: list[Output], title: str = "") -> "Figure":
    """Each output of one point against its last axis, with its error band if `prediction` has one."""
    if not (outputs := [output for output in outputs if output.axes]):
        raise UnsupportedError("there is nothing to plot: no output runs along an axis")
    figure, panels = new_figure(len(outputs), size=(6.4, 1 + 3.2 * len(outputs)))
    for panel, output in zip(panels[:, 0], outputs, strict=True):
        data = prediction.sortby(output.dims[-1])
        curves, x = _curves(output, data[output.name]), data[output.dims[-1]]
        errors = _curves(output, data.get(f"{output.name}_error", 0 * data[output.name]))
        for (text, row), (_, error), colour in zip(
            curves, errors, colours(len(curves)), strict=True
        ):
            panel.plot(x, row, color=colour, label=text, marker="o" if x.size < 10 else "")
            panel.fill_between(x, row - error, row + error, color=colour, alpha=0.25, linewidth=0)
        scale_axis(panel, output.axes[-1])
        panel.set(
            ylabel=label(output), yscale="log" if output.log and len(output.axes) > 1 else "linear"
        )
        if len(output.axes) > 1:
            panel.legend(fontsize="small", ncols=1 + len(curves) // 7)
    figure.suptitle(title, parse_math=False, fontsize="medium", wrap=True)
    return figure


def plot_error_along(
    panel: Any, validation: Validation, axis: Axis, output: str | None = None
) -> None:
    """Percentiles of the size of the relative error at each node of an axis."""
    along = validation.along(axis.name, output)
    x = along[axis.name]
    for key, text, style in (("worst", "worst", ":"), ("p95", "95%", "--"), ("p50", "median", "-")):
        panel.plot(
            x,
            100 * along[key],
            style,
            color="C0",
            label=text,
            marker="o" if x.size < 20 else "",
            markersize=3,
        )
    scale_axis(panel, axis)
    panel.set(ylabel="size of error [%]", ylim=(0, 130 * float(along["worst"].max()) or 1))
    panel.legend(fontsize="small", ncols=3, loc="upper left")


def plot_validation(validation: Validation, output: str | None = None) -> "Figure":
    """One held-out run beside its prediction, above the errors of all."""
    import xarray as xr

    out = validation.output(output)
    if not out.axes:
        raise UnsupportedError(f"there is nothing to plot: {out.name} has no axis")
    figure, ((top,), (bottom,)) = new_figure(2, size=(7, 6), sharex=True, height_ratios=(2, 1))
    true, predicted = (
        _curves(out, xr.DataArray(values[out.name][0], out.grid, out.dims))
        for values in (validation.truth.values, validation.predicted)
    )
    x, every = out.axes[-1].values, max(1, out.shape[-1] // 50)
    for (text, dots), (_, line), colour in zip(
        true[::2], predicted[::2], colours(len(true[::2])), strict=True
    ):
        top.plot(x, line, color=colour, label=text)
        top.plot(x[::every], dots[::every], "o", color=colour, markersize=3, markerfacecolor="none")
    top.set(ylabel=label(out), yscale="log" if out.log else "linear")
    top.set_title("A held-out run (circles) and the emulator (lines)", fontsize="medium")
    if len(out.axes) > 1:
        top.legend(fontsize="small", ncols=2)
    plot_error_along(bottom, validation, out.axes[-1], out.name)
    bottom.set_title(f"Error {validation.method}", fontsize="medium", parse_math=False)
    return figure
