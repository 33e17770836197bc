"""Held-out runs, with what a model made of them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Self

import attrs
import numpy as np

from emulib.data.outputs import Output
from emulib.data.table import Table
from emulib.numerics.arrays import Array
from emulib.training.clusters import clusters_of
from emulib.uncertainty.calibration import calibrate
from emulib.uncertainty.cover import Cover
from emulib.uncertainty.known_noise import target_noise, without_noise
from emulib.uncertainty.residuals import Residuals, deal
from emulib.uncertainty.validation import Validation

if TYPE_CHECKING:
    from emulib.emulator import Emulator

_FEWEST_RUNS, _PARTS = 3, 5


@attrs.frozen(eq=False)
class Trial:
    """Predictions for runs that a model has not seen.

    Parameters
    ----------
    truth : Table
        The runs.
    predicted, spread : dict
        By the output's name, the model's values and its `spread`.
    cover : Cover
        Where the runs lie in the model's domain.
    wobble : dict
        For an output with known noise, what `without_noise` takes, if there were folds to show it.
    typical : bool
        Whether the runs stand for the whole domain.
    """

    truth: Table
    predicted: dict[str, Array]
    spread: dict[str, Array | None]
    cover: Cover
    wobble: dict[str, Array] = attrs.field(factory=dict)
    typical: bool = True

    @classmethod
    def of(cls, model: Emulator, truth: Table) -> Self:
        """A fitted model's trial on a table that is `comparable`."""
        points = model.points_of(truth)
        predicted, spread = {}, {}
        for tested in truth.outputs:
            own = model.output(tested.name)
            predicted[own.name] = model.function(own, tested.grid)(points)
            spread[own.name] = model.spread(own, points)
        return cls(truth, predicted, spread, Cover(model.space, model.outputs, truth, points))

    def residuals(self, name: str) -> Residuals:
        """One output's misses, against the noiseless truth if the noise is known."""
        output = next(output for output in self.truth.outputs if output.name == name)
        predicted = output.target(self.predicted[name])
        misses = output.target(self.truth.values[name]) - predicted
        noise = target_noise(self.truth, output)
        if noise is not None:
            misses = without_noise(misses, noise, self.wobble.get(name))
        unit = self.cover.space.to_unit(self.cover.points)
        groups, typical = self._groups, np.full(len(unit), self.typical)
        return Residuals(output, unit, self.spread[name], predicted, misses, groups, typical)

    def sigma_of(self, other: Trial, output: Output) -> Array:
        """The error bars of another trial's runs, as calibrated on this one's."""
        return self._sigma([self.residuals(output.name)], other.residuals(output.name))

    def validation(
        self, method: str, notes: Sequence[str] = (), others: Sequence[Trial] = ()
    ) -> Validation:
        """With error bars for each part of the runs, from the other parts and the `others`."""
        sigmas = {}
        folds = deal(self._groups, _PARTS)
        parts = [folds == fold for fold in np.unique(folds)]
        for name in self.predicted if len(parts) >= _FEWEST_RUNS else ():
            own = self.residuals(name)
            beside = [other.residuals(name) for other in others if name in other.predicted]
            sigmas[name] = np.empty(own.misses.shape)
            for part in parts:
                sigmas[name][part] = self._sigma([own.take(~part), *beside], own.take(part))
        return Validation(self.truth, self.predicted, sigmas, method, tuple(notes), self.cover)

    @cached_property
    def _groups(self) -> Array:
        return clusters_of(self.truth, self.truth.groups())

    def _sigma(self, known: Sequence[Residuals], new: Residuals) -> Array:
        bars = calibrate(self.cover.space, Residuals.joined(known), correlated=False)
        return bars.sigma(new.unit, new.spread, new.output.grid, new.predicted)
