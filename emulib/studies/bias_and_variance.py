"""The split of out-of-sample error into bias squared, variance and noise.

As in G. Shiu, PHY 835, lecture 2 (University of Wisconsin-Madison): with y = f(x) + noise, and the
expectation taken over training sets, E[(y - prediction)^2] = (f - E[prediction])^2 +
Var[prediction] + Var[noise].
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from emulib.arrays import Array
from emulib.data.outputs import Output, shared_axes
from emulib.emulator import Emulator
from emulib.errors import SettingError
from emulib.learner import Learner
from emulib.studies.refits import Refits, of_emulator, of_learner
from emulib.studies.scoring import coordinate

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
    import xarray as xr

    if not isinstance(model, Learner | Emulator):
        raise SettingError(f"bias_variance needs an emulator or a learner, not {model!r:.60}")
    refit: Any = of_learner if isinstance(model, Learner) else of_emulator
    refits: Refits = refit(model, training, test, truth, sets, most_tested, seed)
    test, count = refits.test, len(refits.sizes)
    axes = shared_axes(test.outputs)
    if along not in (None, "sample", *axes):
        raise SettingError(f"along={along!r} must be 'sample' or an axis of the outputs")

    # The residuals' first two moments, so that memory does not grow with the sets.
    targets = [output.target(test.values[output.name]) for output in test.outputs]
    moments, in_sample = [np.zeros((2, *y.shape)) for y in targets], np.zeros(len(targets))
    for predicted, squares in refits.fits:
        in_sample += np.divide(squares, count)
        for moment, y, values in zip(moments, targets, predicted, strict=True):
            moment += np.array([y - values, (y - values) ** 2]) / count

    kept = [i for i, output in enumerate(test.outputs) if along in (None, "sample", *output.dims)]
    outputs, rows = [test.outputs[i] for i in kept], []
    for i, output in zip(kept, outputs, strict=True):
        parts, noise_from = _parts(refits, output, targets[i], moments[i])
        # A value that is absent is left out; a prediction that is NaN makes the result NaN.
        known = ~np.isnan(targets[i])
        others = tuple(j for j, dim in enumerate(("sample", *output.dims)) if dim != along)
        counts = np.where(known.any(others), known.sum(others), np.nan)
        rows.append(
            {name: np.sum(part, others, where=known) / counts for name, part in parts.items()}
        )

    dims = ("output", along) if along else ("output",)
    variables = {name: (dims, [row[name] for row in rows]) for name in parts}
    coords: dict[str, Any] = {
        "output": [output.name for output in outputs],
        "error_units": ("output", [_squared_units(output) for output in outputs]),
    }
    if along:
        coords[along] = test.ids if along == "sample" else coordinate(along, axes[along])
    sizes = " to ".join(map(str, sorted({min(refits.sizes), max(refits.sizes)})))
    method = f"over {count} training sets of {sizes}, on {len(test)} held-out rows; {noise_from}"
    about = {"method": method, "notes": "\n".join(refits.notes)}
    return xr.Dataset({"in_sample": ("output", in_sample[kept]), **variables}, coords, about)


def _parts(
    refits: Refits, output: Output, y: Array, moments: Array
) -> tuple[dict[str, Array], str]:
    """The mean square error of each value `y` and its parts; and where the noise comes from."""
    count, (mean, held_out) = len(refits.sizes), moments
    variance = np.maximum(held_out - mean**2, 0) * count / (count - 1)
    if refits.truth is None:
        noise, noise_from = _noise_of_repeats(refits.test.points, y)
        bias = held_out - variance - noise
    else:
        scatter = y - output.target(refits.truth.values[output.name])
        noise, noise_from = scatter**2, "the noise is measured against the truth"
        # The mean of a few predictions still varies, which would otherwise pass for bias.
        bias = (mean - scatter) ** 2 - variance / count
    parts = {"held_out": held_out, "bias_squared": bias, "variance": variance, "noise": noise}
    return parts, noise_from


def _squared_units(output: Output) -> str:
    if output.log:
        return f"(ln {output.name})^2"
    units = output.name if output.units in ("", "1") else output.units
    return f"{units}^2" if units.isalnum() else f"({units})^2"


def _noise_of_repeats(points: Array, values: Array) -> tuple[Array, str]:
    """For each value, the variance among the rows at its point; for a lone one, the mean of all."""
    import pandas as pd

    place = np.unique(points, axis=0, return_inverse=True)[1].ravel()
    by_point = pd.DataFrame(values.reshape(len(values), -1)).groupby(place)
    noise = by_point.transform("var").to_numpy().reshape(values.shape)
    repeated = ~np.isnan(values + noise)
    if not repeated.any():
        return np.zeros(values.shape), "no test point is repeated, so any noise counts as bias"
    noise = np.where(repeated, noise, noise[repeated].mean())
    return noise, "the noise is measured among repeated points"
