"""Pictures of predictions and of errors. They need no screen."""

import itertools
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from emulib.data.outputs import Axis, Output
from emulib.data.ranges import Choice, Integer, Log, Range, is_discrete
from emulib.errors import SettingError, UnsupportedError
from emulib.storage.atomic import PathLike, check_target, writing
from emulib.text import assignments, one_line
from emulib.validation.result import Validation

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

_FORMATS = ("png", "svg", "pdf")
_MOST_CURVES = 12
_MARGIN = 0.03
_LONGEST_TICK = 20


def plain_text(value: object) -> str:
    """A user's text for matplotlib, in which a `$` or a control character stays text."""
    return one_line(value).replace("$", r"\$")


def label(quantity: Axis | Output) -> str:
    """The name of an axis or an output with its units, as "k [1/Mpc]"."""
    has_units = quantity.units not in ("", "1")
    return plain_text(f"{quantity.name} [{quantity.units}]" if has_units else quantity.name)


def scale_axis(panel: Any, axis: Axis) -> None:
    """Give the x axis of a matplotlib `panel` the label and the scale of an output's `axis`."""
    from matplotlib.ticker import SymmetricalLogLocator

    panel.set_xlabel(label(axis))
    if not (axis.log and axis.shift):
        panel.set_xscale("log" if axis.log else "linear")
        return
    # matplotlib also transforms places off the panel, where ln(x + shift) may not exist.
    floor = (axis.values.min() + axis.shift) / 1000 - axis.shift
    forward = lambda x: axis.coordinate(np.maximum(x, floor))  # noqa: E731
    panel.set_xscale("function", functions=(forward, axis.from_coordinate))
    if axis.values.max() + axis.shift > 10 * (axis.values.min() + axis.shift):
        panel.xaxis.set_major_locator(SymmetricalLogLocator(linthresh=abs(axis.shift), base=10))
        panel.xaxis.set_major_formatter("{x:g}")


def scale_errors(panel: Any, values: Any, decades: int = 5) -> None:
    """Fit a panel's y axis to errors: from 0, or logarithmic if they span over a factor of 10.

    Errors more than `decades` below the largest are rounding, and run off the foot.
    """
    shown = values[np.isfinite(values) & (values > 0)]
    high = shown.max(initial=0)
    low = shown[shown > high / 10**decades].min(initial=high)
    if high > 10 * low:
        panel.set(yscale="log", ylim=(low / 1.5, high * 1.5))
        panel.yaxis.set_major_formatter("{x:g}")
        plain_ticks(panel.yaxis, 10 * high / low)
    else:
        panel.set_ylim(0, 1.1 * high or 1)


def scale_parameter(panel: Any, side: str, name: str, allowed: Range) -> None:
    """Let one side of a panel show a parameter's whole range.

    Parameters
    ----------
    panel : matplotlib.axes.Axes
    side : {"x", "y"}
    name : str
        The parameter's name, for the label.
    allowed : tuple, Log, Integer or Choice
        Its range. The options of a choice lie at 0, 1, and so on.
    """
    low, high = allowed
    axis = getattr(panel, f"{side}axis")
    if isinstance(allowed, Log):
        factor = (high / low) ** _MARGIN
        panel.set(**{f"{side}scale": "log", f"{side}lim": (low / factor, high * factor)})
        if high < 100 * low:  # a small panel has no room for more such ticks
            plain_ticks(axis, high / low)
    else:
        margin = max(_MARGIN * (high - low), 0.5 if is_discrete(allowed) else 0)
        panel.set(**{f"{side}lim": (low - margin, high + margin)})
        panel.locator_params(axis=side, nbins=4, integer=isinstance(allowed, Integer))
    if isinstance(allowed, Choice):
        words = [plain_text(option[:_LONGEST_TICK]) for option in allowed.options]
        crowded = side == "x" and len("".join(words)) > _LONGEST_TICK
        axis.set_ticks(range(len(words)), words, rotation=45 if crowded else 0)
    axis.set_label_text(name)


def plain_ticks(axis: Any, ratio: float) -> None:
    """Give a matplotlib log `axis` ticks that read 2, 5, 10, if it spans only a small `ratio`."""
    from matplotlib.ticker import LogLocator, NullFormatter

    if ratio < 1000:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if ratio > 6 else (1, 1.5, 2, 3, 4, 5, 7)))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(NullFormatter())


def new_figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (6.4, 4.2), **options: Any
) -> tuple["Figure", Any]:
    """A figure and its panels, without pyplot's global state.

    Parameters
    ----------
    rows, columns : int
        The shape of the array of panels, which is always 2-D.
    size : tuple of float
        The width and height, in inches.
    **options
        For `Figure.subplots`.
    """
    from matplotlib.figure import Figure

    figure = Figure(figsize=size, dpi=130, layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False, **options)
    for panel in panels.flat:
        panel.grid(alpha=0.25)
    return figure, panels


def colours(count: int) -> Any:
    """So many colours in order, as an array (count, 4)."""
    from matplotlib import colormaps

    return colormaps["viridis"](np.linspace(0, 0.85, count))


def check_picture(path: PathLike, overwrite: bool) -> str:
    """The format of a picture at `path`; an error if `save_figure` could not write it there."""
    suffix = check_target(path, overwrite).suffix.lower()[1:]
    if suffix not in _FORMATS:
        raise SettingError(f"the picture {path} must end in one of .{', .'.join(_FORMATS)}")
    return suffix


def save_figure(figure: "Figure", path: PathLike, *, overwrite: bool = False) -> None:
    """Write a figure, whole or not at all.

    Parameters
    ----------
    figure : matplotlib.figure.Figure
    path : path
        A file that ends in .png, .svg or .pdf.
    overwrite : bool
        Replace a file that exists.
    """
    suffix = check_picture(path, overwrite)
    with writing(path, overwrite) as temporary:
        figure.savefig(temporary, format=suffix)


def slices(output: Output, most: int, *also: Any) -> dict[int, str]:
    """Up to `most` evenly spaced curves along an output's last axis, and those in `also`.

    A key is a row of the values reshaped to (curves, nodes), and its text gives the other axes.
    """
    *others, _ = output.dims
    cells = list(itertools.product(*(output.grid[name] for name in others)))
    rows = np.unique([*np.linspace(0, len(cells) - 1, most).round(), *also]).astype(int)
    return {row: assignments(dict(zip(others, cells[row], strict=True))) for row in rows}


def plot_prediction(prediction: "xr.Dataset", outputs: list[Output], title: str = "") -> "Figure":
    """Each output against its last axis.

    Parameters
    ----------
    prediction : xarray.Dataset
        From `Emulator.predict`, at one point. With `error=True`, each curve gets its band.
    outputs : list of Output
        Those to draw.
    title : str
    """
    outputs = [output for output in outputs if output.axes]
    if not outputs:
        raise UnsupportedError("there is nothing to plot: no output runs along an axis")
    figure, panels = new_figure(len(outputs), size=(6.4, 1 + 3.2 * len(outputs)))
    for panel, output in zip(panels[:, 0], outputs, strict=True):
        data = prediction.sortby(output.dims[-1]).transpose(*output.dims, ...)
        axes = [attrs.evolve(axis, values=data[axis.name].values) for axis in output.axes]
        x, curves = axes[-1].values, slices(attrs.evolve(output, axes=axes), _MOST_CURVES)
        values = data[output.name].values.reshape(-1, len(x))
        errors = np.asarray(data.get(f"{output.name}_error", 0 * values)).reshape(values.shape)
        for (i, text), colour in zip(curves.items(), colours(len(curves)), strict=True):
            panel.plot(x, values[i], color=colour, label=text, marker="o" if x.size < 10 else "")
            band = values[i] - errors[i], values[i] + errors[i]
            panel.fill_between(x, *band, color=colour, alpha=0.25, linewidth=0)
        scale_axis(panel, output.axes[-1])
        several = len(output.axes) > 1
        panel.set(ylabel=label(output), yscale="log" if output.log and several else "linear")
        if several:
            panel.legend(fontsize="small", ncols=1 + len(curves) // 7)
    figure.suptitle(plain_text(title), fontsize="medium", wrap=True)
    return figure


def plot_error_along(
    panel: Any, validation: Validation, axis: Axis, output: str | None = None
) -> None:
    """Draw percentiles of the size of the relative error at each node of an axis.

    Parameters
    ----------
    panel : matplotlib.axes.Axes
    validation : Validation
    axis : Axis
    output : str, optional
        By default, the first.
    """
    along = validation.along(axis.name, output)
    x = along[axis.name]
    style = {"color": "C0", "marker": "o" if x.size < 20 else "", "markersize": 3}
    for key, text, line in (("worst", "worst", ":"), ("p95", "95%", "--"), ("p50", "median", "-")):
        panel.plot(x, 100 * along[key], line, label=text, **style)
    scale_axis(panel, axis)
    # The room above the worst is for the legend.
    scale_errors(panel, 100 * np.append(along.p50, along.worst))
    low, high = panel.get_ylim()
    panel.set(
        ylabel="size of error [%]", ylim=(low, high * (high / low) ** 0.2 if low else 1.2 * high)
    )
    panel.legend(fontsize="small", ncols=3, loc="upper left", columnspacing=1, handlelength=1.5)


def plot_validation(validation: Validation, output: str | None = None) -> "Figure":
    """One held-out run beside its prediction, above the errors of all.

    Parameters
    ----------
    validation : Validation
    output : str, optional
        One that has an axis. By default, the first output.
    """
    out = validation.output(output)
    if not out.axes:
        raise UnsupportedError(f"there is nothing to plot: {out.name} has no axis")
    figure, ((top,), (bottom,)) = new_figure(2, size=(7, 6), sharex=True, height_ratios=(2, 1))
    x, curves = out.axes[-1].values, slices(out, _MOST_CURVES // 2)
    true = validation.truth.values[out.name][0].reshape(-1, len(x))
    predicted = validation.predicted[out.name][0].reshape(-1, len(x))
    dots = {"markersize": 3, "markerfacecolor": "none", "markevery": max(1, len(x) // 50)}
    for (i, text), colour in zip(curves.items(), colours(len(curves)), strict=True):
        top.plot(x, predicted[i], color=colour, label=text)
        top.plot(x, true[i], "o", color=colour, **dots)
    top.set(ylabel=label(out), yscale="log" if out.log else "linear")
    top.set_title("A held-out run (circles) and the emulator (lines)", fontsize="medium")
    if len(out.axes) > 1:
        top.legend(fontsize="small", ncols=2)
    plot_error_along(bottom, validation, out.axes[-1], out.name)
    bottom.set_title(plain_text(validation.headline), fontsize="small", wrap=True)
    return figure
