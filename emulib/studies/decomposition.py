"""The split of out-of-sample error into bias squared, variance and noise.

As in G. Shiu, PHY 835, lecture 2 (University of Wisconsin-Madison): with y = f(x) + noise, and the
expectation taken over training sets, E[(y - prediction)^2] = (f - E[prediction])^2 +
Var[prediction] + Var[noise].
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from emulib.data.outputs import shared_axes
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
    """The mean square error on `test`, `held_out`, with its parts `bias_squared`, `variance` and `noise`, by `output`.

    For an emulator a set is a dataset, and for a bare learner a tuple (x, y). `training` is a list
    of independent sets, or one set to deal into `sets` parts (10 by default). Copies of the model
    learn each; `in_sample` is their mean square error on their own sets, or on `most_tested` runs
    of each.

    The noise comes from `truth`, the test set's dataset or y without noise; or else from rows of
    the test set that repeat a point. With neither it is 0, and any noise counts as bias. Errors are
    in the output's own units, or those of its logarithm if it has `log`. `along` keeps an axis, or
    "sample", from being averaged over.
    """
    if isinstance(model, Learner):
        tested, fits = of_learner(model, training, test, truth, sets, most_tested, seed)
    elif isinstance(model, Emulator):
        tested, fits = of_emulator(model, training, test, truth, sets, most_tested, seed)
    else:
        raise SettingError(f"bias_variance needs an emulator or a learner, not {model!r:.60}")
    if along not in (None, "sample", *(dim for output in tested.outputs for dim in output.dims)):
        raise SettingError(f"along={along!r} must be 'sample' or an axis of the outputs")

    # Welford's running mean and sum of squares, so that memory does not grow with the number of
    # sets.
    means, squares = ([np.zeros(values.shape) for values in tested.values] for _ in range(2))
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

    count, rows, kept, noise_from = (
        len(in_sample),
        [],
        [],
        "the noise is measured against the truth",
    )
    for i, (output, y) in enumerate(zip(test.outputs, test.values, strict=True)):
        if along not in (None, *(dims := ("sample", *output.dims))):
            continue
        variance = squares[i] / (count - 1)
        held_out = (y - means[i]) ** 2 + squares[i] / count
        if test.truth is not None:
            # The mean of a few predictions still varies, which would otherwise pass for bias.
            noise, bias = (
                (y - test.truth[i]) ** 2,
                (test.truth[i] - means[i]) ** 2 - variance / count,
            )
        else:
            noise, noise_from = _noise_of_repeats(test.points, y)
            bias = held_out - variance - noise
        # A value that is absent is left out; a prediction that is NaN makes the result NaN.
        known, others = ~np.isnan(y), tuple(j for j, dim in enumerate(dims) if dim != along)
        counts = np.where(known.any(others), known.sum(others), np.nan)
        rows.append(
            [
                np.sum(part, others, where=known) / counts
                for part in (held_out, bias, variance, noise)
            ]
        )
        kept.append(i)

    outputs = [test.outputs[i] for i in kept]
    units = [
        f"(ln {out.name})^2"
        if out.log
        else _squared(out.name if out.units in ("", "1") else out.units)
        for out in outputs
    ]
    coords: dict[str, Any] = {
        "output": [output.name for output in outputs],
        "error_units": ("output", units),
    }
    if along == "sample":
        coords[along] = test.ids
    elif along is not None:
        axis = shared_axes(outputs)[along]
        coords[along] = (
            along,
            axis.values,
            {"units": axis.units, "log": int(axis.log and not axis.shift)},
        )
    dims, names = (
        ("output", along) if along else ("output",),
        ("held_out", "bias_squared", "variance", "noise"),
    )
    variables = {
        name: (dims, part) for name, part in zip(names, np.swapaxes(rows, 0, 1), strict=True)
    }
    sizes = " to ".join(map(str, sorted({min(test.sizes), max(test.sizes)})))
    method = (
        f"over {count} training sets of {sizes}, on {len(test.points)} held-out rows; {noise_from}"
    )
    about = {"method": method, "notes": "\n".join(test.notes)}
    return xr.Dataset(
        {"in_sample": ("output", in_sample.mean(axis=0)[kept]), **variables}, coords, about
    )


def _squared(unit: str) -> str:
    return f"{unit}^2" if unit.isalnum() else f"({unit})^2"


def _noise_of_repeats(points: Array, values: Array) -> tuple[Array, str]:
    """For each value, the variance among the rows at its point; or where there is no other, the mean of all those."""
    place, known = np.unique(points, axis=0, return_inverse=True)[1].ravel(), ~np.isnan(values)

    def at_each_point(rows: Array) -> Array:
        sums = np.zeros(values.shape)
        np.add.at(sums, place, np.where(known, rows, 0))
        return sums[place]

    counts = at_each_point(np.ones(values.shape))
    if not (repeated := known & (counts > 1)).any():
        return np.zeros(values.shape), "no test point is repeated, so any noise counts as bias"
    means = at_each_point(values) / np.maximum(counts, 1)
    noise = at_each_point((values - means) ** 2) / np.maximum(counts - 1, 1)
    return np.where(
        repeated, noise, noise[repeated].mean()
    ), "the noise is measured among repeated points"
