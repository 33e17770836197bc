"""How an emulator's error changes with one of its settings."""

import itertools
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from emulib.emulator import Emulator
from emulib.errors import SettingError
from emulib.parts.settings import build, check_is_emulator
from emulib.progress import track
from emulib.storage.datasets import Data, as_table
from emulib.studies.scoring import Study, fit_for_testing, settings, subsample
from emulib.validation.splitting import split_table
from emulib.validation.test_sets import count_runs, usable

if TYPE_CHECKING:
    import xarray as xr


def sweep(
    emulator: Emulator,
    setting: str,
    values: Iterable[Any],
    data: Data,
    *,
    test: "float | Data" = 0.2,
    by: str = "run",
    statistic: str = "mean_abs",
    most_tested: int | None = None,
    seed: int = 0,
) -> "xr.Dataset":
    """An emulator's error at each value of one setting. The emulator is left as it is.

    Parameters
    ----------
    emulator : Emulator
    setting : str
        A name at any depth, such as "trees". Where two parts have it, put enough of the path
        before it, as in "low.learner.degree".
    values : iterable or mapping
        Anything that the setting takes, such as learners. A mapping gives them labels.
    data : dataset or path
    test : float, dataset or path
        The share of `data` to hold out; or other runs, of which any training runs are left out.
    by : {"run", "cell"}
        How to hold out a share, as in `split`.
    statistic : {"mean_abs", "rms", "sigma"}
        Of the relative error, as in `Validation.summary`.
    most_tested : int, optional
        Predict only so many random runs on each side, to save time.
    seed : int
        Every value gets the same split.

    Returns
    -------
    xarray.Dataset
        `in_sample` and `held_out`, over `output` and the setting.

    Examples
    --------
    >>> emulib.sweep(ReducedBasis(Polynomial()), "degree", [1, 2, 3], "datasets/r100.nc")
    """
    path = _path(emulator, setting)
    choices = _labelled(values)
    candidates = [_changed(emulator, path, value) for value in choices.values()]
    if not isinstance(test, Real) and by != "run":
        raise SettingError(
            f"by={by!r} says how to split the data, so test must be a share, not a dataset"
        )
    given: list[Any] = [data] if isinstance(test, Real) else [data, test]
    tables = [as_table(each) for each in given]
    study = Study(statistic, [usable(candidates[0], table)[0] for table in tables])

    in_sample, held_out = np.zeros((2, len(study.outputs), len(candidates)))
    for i, candidate in enumerate(track(candidates, f"sweeping {setting}")):
        sets, failures = zip(*(usable(candidate, table) for table in tables), strict=True)
        study.notes += itertools.chain(*failures)
        training, held = (
            split_table(sets[0], float(test), seed, by) if isinstance(test, Real) else sets
        )
        own, held = subsample(training, most_tested, seed), subsample(held, most_tested, seed)
        model = fit_for_testing(candidate, training)
        truth, sums = study.test(model, held, in_sample=by == "cell")
        held_out[:, i] = study.value(sums)
        in_sample[:, i] = study.value(study.test(model, own, in_sample=True)[1])

    method = {
        "run": "on {} held-out runs",
        "cell": "on held-out cells of {} runs, whose other cells were in training",
    }[by].format(count_runs(truth))
    dims = ("output", path[-1])
    variables = {"in_sample": (dims, in_sample), "held_out": (dims, held_out)}
    return study.result(method, variables, {path[-1]: list(choices)})


def _path(emulator: Emulator, setting: str) -> tuple[str, ...]:
    """The one path of a setting that is `setting`, or else that ends with it."""
    check_is_emulator(emulator)
    paths = [path for path, _ in settings(emulator) if path]
    wanted = tuple(str(setting).split("."))
    found = (
        [wanted] if wanted in paths else [path for path in paths if path[-len(wanted) :] == wanted]
    )
    if not found:
        known = ", ".join(dict.fromkeys(path[-1] for path in paths))
        raise SettingError(f"the emulator has no setting {setting!r}; it has: {known}")
    if len(found) > 1:
        spelled = " or ".join(".".join(path) for path in found)
        raise SettingError(f"{setting!r} could be {spelled}; give one of those")
    return found[0]


def _changed(part: Any, path: tuple[str, ...], value: Any) -> Any:
    own = {key[0]: setting for key, setting in settings(part) if len(key) == 1}
    value = _changed(own[path[0]], path[1:], value) if path[1:] else value
    return build(type(part), own | {path[0]: value})


def _labelled(values: Iterable[Any]) -> dict[Any, Any]:
    """Numbers label themselves, and anything else gets its text."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise SettingError(f"values must list the values of the setting, not {values!r:.60}")
    labels = [each.item() if isinstance(each, np.generic) else each for each in values]
    values = values.values() if isinstance(values, Mapping) else labels
    if not all(isinstance(label, Real) and not isinstance(label, bool) for label in labels):
        labels = [str(label) for label in labels]
    if not labels or len(set(labels)) < len(labels):
        raise SettingError(
            f"values={labels!r:.80} must hold at least one value, and each only once"
        )
    return dict(zip(labels, values, strict=True))
