"""Made-up held-out runs, for a design whose own runs are easier to predict than a new point."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from emulib.data.outputs import Output
from emulib.numerics.arrays import Array
from emulib.uncertainty.residuals import Residuals

if TYPE_CHECKING:
    from emulib.emulator import Emulator

PROBES = 256


def target_of(model: Emulator, output: Output, points: Array) -> Array:
    """A model's target at the nodes of a tested output. Beyond a constraint, it may be NaN."""
    with np.errstate(all="ignore"):
        return output.target(model.function(model.output(output.name), output.grid)(points))


def stand_ins(
    model: Emulator, held: Residuals, rows: Array, points: Array, misses: Array
) -> Residuals:
    """Estimated `misses` at some points, each of which counts with one of the `rows` of `held`."""
    output = held.output
    spread = None if held.spread is None else model.spread(model.output(output.name), points)
    unit, predicted = model.space.to_unit(points), target_of(model, output, points)
    return Residuals(output, unit, spread, predicted, misses, held.groups[rows], held.typical[rows])
