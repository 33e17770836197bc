"""Brings curves to one grid, and refuses the values that an emulator could not learn."""

from collections.abc import Sequence

import numpy as np

from emulib.errors import DatasetError
from emulib.importing.curves import Curve
from emulib.importing.options import Options
from emulib.numerics.arrays import Array

_SAME = 1e-6
"""Nodes that differ by less than this share, as after storage in single precision, count as one."""


def _between(k: Array, low: float, high: float) -> slice:
    start = np.searchsorted(k, low - _SAME * abs(low) if np.isfinite(low) else low)
    return slice(
        start, np.searchsorted(k, high + _SAME * abs(high) if np.isfinite(high) else high, "right")
    )


def _same(a: Array, b: Array) -> bool:
    return a.shape == b.shape and bool((np.abs(a - b) <= _SAME * np.abs(b)).all())


def cut(curve: Curve, limits: tuple[float, float], options: Options) -> Curve:
    """The part of a curve within `limits`, with ascending nodes."""
    axis = options.axis
    if (wrong := ~np.isfinite(curve.k)).any():
        raise DatasetError(
            f"{curve.place(int(wrong.argmax()))}: {axis} is not finite; mend it, or check --k-scale"
        )
    if (curve.k[1:] < curve.k[:-1]).any():
        curve = curve.take(np.argsort(curve.k, kind="stable"))
    kept = curve.take(_between(curve.k, *limits))
    if not len(kept.k):
        raise DatasetError(
            f"{curve.origin} has {axis} from {curve.k[0]:.6g} to {curve.k[-1]:.6g}, and none "
            "between --kmin and --kmax; widen them, or check --k-scale"
        )
    if options.log_axis and (curve.k[0] < 0 or kept.k[0] == 0):
        raise DatasetError(
            f"{curve.place(0)}: k={curve.k[0]:.6g} is not positive; "
            + (
                "cut it with --kmin"
                if curve.k[0] == 0
                else "if that is a logarithm, give --k-scale log10 or ln"
            )
        )
    if (repeated := kept.k[1:] == kept.k[:-1]).any():
        node = int(repeated.argmax()) + 1
        raise DatasetError(
            f"{kept.place(node)}: {axis}={kept.k[node]:.6g} is repeated; remove one, or if the "
            "file holds several redshifts, name their column with --columns"
        )
    return kept


def common_grid(curves: Sequence[Curve], options: Options, notes: list[str]) -> Array:
    """The curves' own nodes; or where they differ, those of the finest within the range that all cover."""
    if all(_same(curve.k, curves[0].k) for curve in curves):
        return curves[0].k
    last_to_start, first_to_end = (
        max(curves, key=lambda c: c.k[0]),
        min(curves, key=lambda c: c.k[-1]),
    )
    low, high = last_to_start.k[0], first_to_end.k[-1]
    ends = (
        f"{last_to_start.origin} starts at {low:.6g}, and {first_to_end.origin} ends at {high:.6g}"
    )
    grid = max(
        (curve.k[_between(curve.k, low, high)] for curve in curves),
        key=lambda k: (len(k), k.tobytes()),
    )
    if len(grid) < 2:
        raise DatasetError(
            f"the runs share no range of {options.axis}: {ends}; mend or --exclude one"
        )
    notes.append(
        f"the runs have different {options.axis} grids, and were interpolated to {len(grid)} "
        f"nodes in their common range: {ends}"
    )
    return grid


def on_grid(curve: Curve, grid: Array, run: str, options: Options) -> Array:
    """The values at `grid`: the curve's own, or a cubic spline through those that span it."""
    inside = curve.take(_between(curve.k, grid[0], grid[-1]))
    if _same(inside.k, grid):
        _check(inside, run, options)
        return inside.values
    first = _between(curve.k, -np.inf, grid[0]).stop - 1
    last = _between(curve.k, grid[-1], np.inf).start
    if first < 0 or last == len(curve.k):
        raise DatasetError(
            f"{curve.origin} has {options.axis} from {curve.k[0]:.6g} to {curve.k[-1]:.6g}, short "
            f"of the dataset's {grid[0]:.6g} to {grid[-1]:.6g}; import all the runs together, "
            "which keeps their common range"
        )
    _check(curve := curve.take(slice(first, last + 1)), run, options)
    if first == last:
        return curve.values
    from scipy.interpolate import make_interp_spline

    x, nodes = (np.log(curve.k), np.log(grid)) if options.log_axis else (curve.k, grid)
    y = curve.values if options.signed else np.log(curve.values)
    values = make_interp_spline(x, y, k=min(3, len(x) - 1))(nodes)
    return values if options.signed else np.exp(values)


def _check(curve: Curve, run: str, options: Options) -> None:
    wrong = (
        ~np.isfinite(curve.values)
        if options.signed
        else ~(np.isfinite(curve.values) & (curve.values > 0))
    )
    if not wrong.any():
        return
    node = int(wrong.argmax())
    value = curve.values[node]
    kind = "not finite" if not np.isfinite(value) else "negative" if value < 0 else "zero"
    after = " once the shot noise is subtracted" if options.shot_noise is not None else ""
    ways = [f"leave the run out with --exclude {run}"]
    if node > len(wrong) / 2:
        ways.insert(0, f"cut that end with --kmax {curve.k[node - 1 : node + 1].mean():.6g}")
    elif not wrong[-1]:
        ways.insert(
            0, f"cut that end with --kmin {curve.k[np.flatnonzero(wrong)[-1] :][:2].mean():.6g}"
        )
    else:
        ways.insert(0, "cut that range with --kmin or --kmax")
    if options.scale in (None, "linear") and np.isfinite(value) and not after:
        ways.append(
            "give --scale if the values are logarithms" if options.is_spectrum else "give --signed"
        )
    raise DatasetError(
        f"{curve.place(node)}: {options.name} is {kind} ({value:.6g}) at "
        f"{options.axis}={curve.k[node]:.6g}{after}; {', or '.join(ways)}"
    )
