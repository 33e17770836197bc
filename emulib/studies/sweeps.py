"""How an emulator's error changes with one of its settings."""

from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from emulib.emulator import Emulator
from emulib.errors import SettingError
from emulib.parts.part import Part
from emulib.parts.settings import build, setting_names
from emulib.progress import track
from emulib.storage.datasets import Data, as_table
from emulib.studies.scoring import Scorer, at_most, learned
from emulib.training.held_out import comparable, count_runs, usable
from emulib.training.splitting import split_table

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
    import xarray as xr

    path = _path(emulator, setting)
    choices = _labelled(values)
    candidates = [_changed(emulator, path, value) for value in choices.values()]
    tables = [as_table(data)]
    if not isinstance(test, Real):
        if by != "run":
            raise SettingError(
                f"by={by!r} says how to split the data, so test must be a share, not a dataset"
            )
        tables.append(as_table(test))  # type: ignore[arg-type]
    scorer = Scorer.of(statistic, [usable(candidates[0], table)[0] for table in tables])

    in_sample, held_out = [], []
    notes: list[str] = []
    for candidate in track(candidates, f"sweeping {setting}"):
        prepared = []
        for table in tables:
            sound, failures = usable(candidate, table)
            prepared.append(sound)
            notes += failures
        if isinstance(test, Real):
            training, held = split_table(prepared[0], float(test), seed, by)
        else:
            training, held = prepared
        own = at_most(training, most_tested, seed)
        held = at_most(held, most_tested, seed)
        model = learned(candidate, training)
        truth, left_out = comparable(model, held, in_sample=by == "cell")
        in_sample.append(scorer.overall(model, comparable(model, own, in_sample=True)[0]))
        held_out.append(scorer.overall(model, truth))
        notes += left_out

    runs = count_runs(truth)
    method = f"on {runs} held-out runs"
    if by == "cell":
        method = f"on held-out cells of {runs} runs, whose other cells were in training"
    dims = ("output", path[-1])
    return xr.Dataset(
        {"in_sample": (dims, np.transpose(in_sample)), "held_out": (dims, np.transpose(held_out))},
        {"output": scorer.outputs, path[-1]: list(choices)},
        scorer.about(method, notes),
    )


def _paths(part: Any) -> Iterator[tuple[str, ...]]:
    """Every setting of a part, and of the parts among them."""
    for field in attrs.fields(type(part)):
        if field.init:
            yield (field.alias,)
            inner = getattr(part, field.name)
            # A plain part, such as a base model, is not fitted again.
            if isinstance(inner, Part) and inner.kind != "part" and attrs.has(type(inner)):
                yield from ((field.alias, *path) for path in _paths(inner))


def _path(emulator: Emulator, setting: str) -> tuple[str, ...]:
    if not isinstance(emulator, Emulator):
        raise SettingError(
            f"a sweep needs an emulator, such as ReducedBasis(learner), not {emulator!r:.60}"
        )
    paths = list(_paths(emulator))
    wanted = tuple(str(setting).split("."))
    if wanted in paths:
        return wanted
    found = [path for path in paths if path[-len(wanted) :] == wanted]
    if not found:
        known = ", ".join(dict.fromkeys(path[-1] for path in paths))
        raise SettingError(f"the emulator has no setting {setting!r}; it has: {known}")
    if len(found) > 1:
        spelled = " or ".join(".".join(path) for path in found)
        raise SettingError(f"{setting!r} could be {spelled}; give one of those")
    return found[0]


def _changed(part: Any, path: tuple[str, ...], value: Any) -> Any:
    fields = {field.alias: field.name for field in attrs.fields(type(part))}
    settings = {alias: getattr(part, fields[alias]) for alias in setting_names(type(part))}
    settings[path[0]] = _changed(settings[path[0]], path[1:], value) if path[1:] else value
    return build(type(part), settings)


def _labelled(values: Iterable[Any]) -> dict[Any, Any]:
    """Numbers label themselves, and anything else gets its text."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise SettingError(f"values must list the values of the setting, not {values!r:.60}")
    if isinstance(values, Mapping):
        labels, values = list(values), list(values.values())
    else:
        labels = values = [
            value.item() if isinstance(value, np.generic) else value for value in values
        ]
    if not all(isinstance(label, Real) and not isinstance(label, bool) for label in labels):
        labels = [str(label) for label in labels]
    if not labels or len(set(labels)) < len(labels):
        raise SettingError(
            f"values={labels!r:.80} must hold at least one value, and each only once"
        )
    return dict(zip(labels, values, strict=True))
