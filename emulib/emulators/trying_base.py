"""An emulator that tries a base model, and keeps it only where held-out runs show a gain."""

import functools
from collections.abc import Iterator

import attrs
import numpy as np

from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.emulators.on_base import OnBase, as_base
from emulib.emulators.wrapper import Wrapper
from emulib.errors import DatasetError
from emulib.learner import Learner
from emulib.parts.settings import of_kind
from emulib.training.splitting import fold_masks
from emulib.uncertainty.validation import percent

_FOLDS = 4
_FEWEST_RUNS, _ENOUGH_RUNS = 3, 12
_MOST_SCATTER_LEFT = 0.5
"""A base that leaves more of the differences between the runs is a model of something else."""
_NOTHING_TO_GAIN = 0.002
"""A relative error near that of the base's own network."""
_KEPT_BELOW = 0.8
"""The ratio of the errors at which a base is worth the time that it adds to each call."""
_CLEAR_GAIN = 0.5

_shipped = functools.lru_cache(maxsize=2)(as_base)


@attrs.define(eq=False, repr=False)
class TryingBase(Wrapper):
    """Fits `emulator`, or `OnBase(base, ratio)` if that predicts held-out runs clearly better.

    The choice is part of `learn`, so each fold of a cross-validation makes its own, and the
    measured error is not flattered by it. `base` is a `name@version`, which never changes.
    """

    name = "trying_base"
    emulator: Emulator = attrs.field(validator=of_kind("emulator"))
    base: str
    ratio: Emulator = attrs.field(validator=of_kind("emulator"))
    chosen: Emulator = attrs.field(init=False)
    verdict: str = attrs.field(init=False)

    def __repr__(self) -> str:
        if self.space is not None:
            return repr(self.chosen)
        return f"TryingBase(emulator={self.emulator!r}, base={self.base!r}, ratio={self.ratio!r})"

    @property
    def inner(self) -> Emulator:
        return self.chosen

    def prepare(self, table: Table) -> Table:
        return self.emulator.prepare(table)

    def learners(self) -> Iterator[Learner]:
        return (self.emulator if self.space is None else self.chosen).learners()

    def method(self) -> Iterator[str]:
        yield self.verdict
        yield from self.chosen.method()

    def learn(self, table: Table) -> None:
        on_base = OnBase(_shipped(self.base), self.ratio)
        kept, reason = self._judge(on_base, table)
        self.verdict = f"{self.base} is {'kept' if kept else 'not used'} as a base: {reason}"
        self.chosen = (on_base if kept else self.emulator).fitted_copy(table)

    def _judge(self, on_base: OnBase, table: Table) -> tuple[bool, str]:
        """Whether to keep the base, and why. It holds out no more folds than it needs."""
        runs = len(np.unique(table.groups()))
        if runs < _FEWEST_RUNS:
            return False, "there are too few runs to test it"
        names = _explained(on_base, table)
        if not names:
            return False, "it is unlike the runs"
        squares, tested = np.zeros(2), np.zeros(len(table), bool)
        for held in fold_masks(table, min(runs, _FOLDS), seed=1):
            tested |= held
            squares[0] += _squared_error(self.emulator, table, held, names)
            if squares[0] < _NOTHING_TO_GAIN**2 * tested.sum():
                return False, "the runs leave it nothing to gain"
            squares[1] += _squared_error(on_base, table, held, names)
            alone, based = np.sqrt(squares / tested.sum())
            count = len(np.unique(table.groups()[tested]))
            if count >= _ENOUGH_RUNS or based < _CLEAR_GAIN * alone:
                break
        figures = f"{percent(based)} rms with it and {percent(alone)} without"
        return based < _KEPT_BELOW * alone, f"a trial on {count} held-out runs gave {figures}"


def _explained(on_base: OnBase, table: Table) -> list[str]:
    """The outputs with `log` whose differences between the runs the base mostly accounts for."""
    names = []
    for output in table.outputs:
        if not output.log or on_base.base.source(table.space, output) is None:
            continue
        try:
            base = on_base.base_at_runs(output, table)
        except DatasetError:
            return []
        target = output.target(table.values[output.name])
        before, after = (np.nanvar(each, axis=0).mean() for each in (target, target - np.log(base)))
        if after < _MOST_SCATTER_LEFT**2 * before:
            names.append(output.name)
    return names


def _squared_error(emulator: Emulator, table: Table, held: np.ndarray, names: list[str]) -> float:
    """The mean square error of each `held` run, summed, for a fit of some outputs to the rest."""
    table = table.with_outputs([output for output in table.outputs if output.name in names])
    model, total = emulator.fitted_copy(table.take(~held)), 0.0
    for output in table.outputs:
        predicted = model.function(model.output(output.name), output.grid)(table.points[held])
        total += np.nanmean(np.log(predicted / table.values[output.name][held]) ** 2)
    return total * held.sum() / len(names)
