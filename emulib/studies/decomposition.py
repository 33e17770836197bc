"""The split of out-of-sample error into bias squared, variance and noise.

As in G. Shiu, PHY 835, lecture 2 (University of Wisconsin-Madison): with y = f(x) + noise, and the
expectation taken over training sets, E[(y - prediction)^2] = (f - E[prediction])^2 +
Var[prediction] + Var[noise].
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from emulib.data.outputs import Output, shared_axes
from emulib.emulator import Emulator
from emulib.errors import SettingError
from emulib.learner import Learner
from emulib.numerics.arrays import Array
from emulib.studies.refits import Targets, of_emulator, of_learner

if TYPE_CHECKING:
    import xarray as xr


def bias_variance(
    model: Emulator | Learner,
    training: Any,
    test: Any,
    *,
    truth: Any = None,
    sets: int | None = None,
    along: str | None = None,
    most_tested: int | None = None,
    seed: int = 0,
) -> "xr.Dataset":
    """Split the mean square error of copies trained on independent sets into its three parts.

    Parameters
    ----------
    model : Emulator or Learner
        For an emulator a set is a dataset or a path, and for a learner a tuple (x, y).
    training : list of sets, or one set
        Independent sets: those that share runs understate the variance. One set is dealt into
        `sets` equal parts, less a remainder, and the result is for sets of that smaller size. Of
        two fidelities, the cheap runs with no expensive twin go into every part.
    test : set
        For an emulator, the runs of any training set are left out.
    truth : dataset or ndarray, optional
        The test set without its noise. Without it, the noise comes from rows of the test set that
        repeat a point. With neither it is 0, and any noise counts as bias.
    sets : int, optional
        10 by default.
    along : str, optional
        An axis, or "sample", that is not averaged over.
    most_tested : int, optional
        For an emulator, the runs of each training set on which `in_sample` is measured.
    seed : int

    Returns
    -------
    xarray.Dataset
        By `output`: `in_sample`, and `held_out` with its parts `bias_squared`, `variance` and
        `noise`. They add up exactly, or with `truth` within sampling error. They are in the
        output's units squared, or its logarithm's if it has `log`; `error_units` says which.
        `bias_squared` is corrected for the scatter of a mean over few sets. It is good to about
        `variance` / `sets`, and can come out negative below that.

    Examples
    --------
    >>> emulator = ReducedBasis(Polynomial())
    >>> emulib.bias_variance(emulator, "datasets/sobol512.nc", "datasets/r100.nc", sets=8)
    """
    if isinstance(model, Learner):
        tested, fits = of_learner(model, training, test, truth, sets, most_tested, seed)
    elif isinstance(model, Emulator):
        tested, fits = of_emulator(model, training, test, truth, sets, most_tested, seed)
    else:
        raise SettingError(f"bias_variance needs an emulator or a learner, not {model!r:.60}")
    if along not in (None, "sample", *(dim for output in tested.outputs for dim in output.dims)):
        raise SettingError(f"along={along!r} must be 'sample' or an axis of the outputs")

    # Welford's running mean and sum of squares, so that memory does not grow with the sets.
    means = [np.zeros(values.shape) for values in tested.values]
    squares = [np.zeros(values.shape) for values in tested.values]
    in_sample = []
    for count, fit in enumerate(fits, 1):
        in_sample.append(fit.in_sample)
        for mean, square, predicted in zip(means, squares, fit.predicted, strict=True):
            step = predicted - mean
            mean += step / count
            square += step * (predicted - mean)
    return _labelled(tested, means, squares, np.array(in_sample), along)


def _labelled(
    test: Targets, means: list[Array], squares: list[Array], in_sample: Array, along: str | None
) -> "xr.Dataset":
    import xarray as xr

    count = len(in_sample)
    kept = [i for i, out in enumerate(test.outputs) if along in (None, "sample", *out.dims)]
    outputs = [test.outputs[i] for i in kept]
    columns: dict[str, list[Array]] = {}
    for i, output in zip(kept, outputs, strict=True):
        parts, noise_from = _parts(test, i, means[i], squares[i], count)
        # A value that is absent is left out; a prediction that is NaN makes the result NaN.
        known = ~np.isnan(test.values[i])
        others = tuple(j for j, dim in enumerate(("sample", *output.dims)) if dim != along)
        counts = np.where(known.any(others), known.sum(others), np.nan)
        for name, part in parts.items():
            columns.setdefault(name, []).append(np.sum(part, others, where=known) / counts)

    dims = ("output", along) if along else ("output",)
    variables: dict[str, Any] = {"in_sample": ("output", in_sample.mean(axis=0)[kept])}
    variables |= {name: (dims, np.array(column)) for name, column in columns.items()}
    coords: dict[str, Any] = {
        "output": [output.name for output in outputs],
        "error_units": ("output", [_squared_units(output) for output in outputs]),
    }
    if along == "sample":
        coords[along] = test.ids
    elif along is not None:
        axis = shared_axes(outputs)[along]
        about = {"units": axis.units, "log": int(axis.log), "shift": axis.shift}
        coords[along] = (along, axis.values, about)
    sizes = " to ".join(map(str, sorted({min(test.sizes), max(test.sizes)})))
    rows = len(test.points)
    method = f"over {count} training sets of {sizes}, on {rows} held-out rows; {noise_from}"
    return xr.Dataset(variables, coords, {"method": method, "notes": "\n".join(test.notes)})


def _parts(
    test: Targets, i: int, mean: Array, squares: Array, count: int
) -> tuple[dict[str, Array], str]:
    """The error of each value of output `i` and its parts; and where the noise comes from."""
    y = test.values[i]
    variance = squares / (count - 1)
    held_out = (y - mean) ** 2 + squares / count
    if test.truth is None:
        noise, noise_from = _noise_of_repeats(test.points, y)
        bias = held_out - variance - noise
    else:
        noise, noise_from = (y - test.truth[i]) ** 2, "the noise is measured against the truth"
        # The mean of a few predictions still varies, which would otherwise pass for bias.
        bias = (test.truth[i] - mean) ** 2 - variance / count
    parts = {"held_out": held_out, "bias_squared": bias, "variance": variance, "noise": noise}
    return parts, noise_from


def _squared_units(output: Output) -> str:
    if output.log:
        return f"(ln {output.name})^2"
    units = output.name if output.units in ("", "1") else output.units
    return f"{units}^2" if units.isalnum() else f"({units})^2"


def _noise_of_repeats(points: Array, values: Array) -> tuple[Array, str]:
    """For each value, the variance among the rows at its point; for a lone one, the mean of all."""
    _, place = np.unique(points, axis=0, return_inverse=True)
    place = place.ravel()
    known = ~np.isnan(values)

    def at_each_point(rows: Array) -> Array:
        sums = np.zeros(values.shape)
        np.add.at(sums, place, np.where(known, rows, 0))
        return sums[place]

    counts = at_each_point(np.ones(values.shape))
    repeated = known & (counts > 1)
    if not repeated.any():
        return np.zeros(values.shape), "no test point is repeated, so any noise counts as bias"
    means = at_each_point(values) / np.maximum(counts, 1)
    noise = at_each_point((values - means) ** 2) / np.maximum(counts - 1, 1)
    noise = np.where(repeated, noise, noise[repeated].mean())
    return noise, "the noise is measured among repeated points"
