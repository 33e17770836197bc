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
    """A `statistic` of the relative error, `in_sample` and `held_out`, over `output` and the values of a setting.

    `setting` is a name at any depth of the emulator, such as "trees"; where two parts have it, put
    enough of the path before it, as in "low.learner.degree". `values` may be a mapping from labels.
    `test` is a dataset of other runs, or the share of `data` to hold out, `by` run or by cell as in
    `split`. Every value gets the same split. `most_tested` limits the runs that are predicted on
    each side. The emulator is left as it is.
    """
    import xarray as xr

    path, choices = _path(emulator, setting), _labelled(values)
    candidates = [_changed(emulator, path, value) for value in choices.values()]
    if by != "run" and not isinstance(test, Real):
        raise SettingError(
            f"by={by!r} says how to split the data, so test must be a share, not a dataset"
        )
    tables = [as_table(data)] if isinstance(test, Real) else [as_table(data), as_table(test)]  # type: ignore[arg-type]
    scorer = Scorer.of(statistic, [usable(candidates[0], table)[0] for table in tables])

    errors, notes = [], []
    for candidate in track(candidates, f"sweeping {setting}"):
        prepared, failures = zip(*(usable(candidate, table) for table in tables), strict=True)
        training, held = (
            split_table(prepared[0], float(test), seed, by) if isinstance(test, Real) else prepared
        )
        own, held = at_most(training, most_tested, seed), at_most(held, most_tested, seed)
        model = learned(candidate, training)
        truth, left_out = comparable(model, held, in_sample=by == "cell")
        sides = (comparable(model, own, in_sample=True)[0], truth)
        errors.append([scorer.value(scorer.sums(model, side).sum(axis=-1)) for side in sides])
        notes += [*sum(failures, ()), *left_out]

    dims, (in_sample, held_out) = ("output", path[-1]), np.transpose(errors, (1, 2, 0))
    method = f"on {count_runs(truth)} held-out runs"
    if by == "cell":
        method = (
            f"on held-out cells of {count_runs(truth)} runs, whose other cells were in training"
        )
    return xr.Dataset(
        {"in_sample": (dims, in_sample), "held_out": (dims, held_out)},
        {"output": scorer.outputs, path[-1]: list(choices)},
        scorer.about(method, notes),
    )


def _paths(part: Any) -> Iterator[tuple[str, ...]]:
    """Every setting of a part, and of the parts among them."""
    for field in attrs.fields(type(part)):
        if field.init:
            yield (field.alias,)
            if isinstance(inner := getattr(part, field.name), Part) and attrs.has(type(inner)):
                yield from ((field.alias, *path) for path in _paths(inner))


def _path(emulator: Emulator, setting: str) -> tuple[str, ...]:
    if not isinstance(emulator, Emulator):
        raise SettingError(
            f"a sweep needs an emulator, such as ReducedBasis(learner), not {emulator!r:.60}"
        )
    paths, wanted = list(_paths(emulator)), tuple(str(setting).split("."))
    found = (
        [wanted] if wanted in paths else [path for path in paths if path[-len(wanted) :] == wanted]
    )
    if not found:
        known = ", ".join(dict.fromkeys(path[-1] for path in paths))
        raise SettingError(f"the emulator has no setting {setting!r}; it has: {known}")
    if len(found) > 1:
        raise SettingError(
            f"{setting!r} could be {' or '.join('.'.join(path) for path in found)}; give one of "
            "those"
        )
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
