"""The estimator of Mohammed and Verma (2015): each value of an output is an example of its own."""

import math

import attrs
import numpy as np

from emulib.data.outputs import Output
from emulib.data.table import Table
from emulib.emulator import Axes, Emulator
from emulib.emulators.weights import Regression
from emulib.learner import Learner
from emulib.numerics.arrays import Array, ArrayFunction
from emulib.numerics.blocks import in_blocks
from emulib.parts.settings import of_kind
from emulib.progress import track

_CELLS_FOR_THE_SPREAD = 16


@attrs.define(eq=False)
class Pointwise(Emulator):
    """Learns an output, or its logarithm, from the parameters and the axes: a row for each value.

    It needs no full grid, so it trains on the paper's random subsets of k and z. With trees it is a
    staircase in every input.
    """

    name = "pointwise"
    learner: Learner = attrs.field(validator=of_kind("learner"))
    regressions: dict[str, Regression] = attrs.field(init=False, repr=False)
    means: dict[str, float] = attrs.field(init=False, repr=False)

    def learn(self, table: Table) -> None:
        self.single_fidelity(table)
        self.regressions, self.means = {}, {}
        for output in track(table.outputs, "fitting"):
            values = table.values[output.name].reshape(len(table), -1)
            run, cell = np.nonzero(~np.isnan(values))
            x = np.hstack(
                [table.points[:, self._used(output)][run], _cells(output, output.grid)[cell]]
            )
            y = output.target(values[run, cell])[:, None]
            self.means[output.name] = float(y.mean())
            self.regressions[output.name] = Regression.fit(self.learner, x, y - y.mean())

    def _used(self, output: Output) -> Array:
        return np.flatnonzero([name not in output.ignores for name in self.space.names])

    def function(self, output: Output, axes: Axes) -> ArrayFunction:
        regression, mean = self.regressions[output.name], self.means[output.name]
        cells, used = _cells(output, axes), self._used(output)
        shape = tuple(len(axes[name]) for name in output.dims)

        def evaluate(points: Array) -> Array:
            return output.from_target(
                regression.predict(_rows(points[:, used], cells)) + mean
            ).reshape(-1, *shape)

        # One point at a time once it has many cells: trees are quicker where most inputs are
        # constant.
        return in_blocks(evaluate, shape, 2048 * len(cells))

    def spread(self, output: Output, points: Array) -> Array | None:
        cells = _cells(output, output.grid)
        cells = cells[:: math.ceil(len(cells) / _CELLS_FOR_THE_SPREAD)]
        variance = self.regressions[output.name].variance(
            _rows(points[:, self._used(output)], cells)
        )
        return (
            None
            if variance is None
            else np.sqrt(variance.reshape(len(points), -1).mean(axis=1) + 1e-300)
        )


def _cells(output: Output, axes: Axes) -> Array:
    """The coordinates of every cell of a grid, (cells, axes)."""
    mesh = np.meshgrid(*(axis.coordinate(axes[axis.name]) for axis in output.axes), indexing="ij")
    return (
        np.column_stack([coordinate.ravel() for coordinate in mesh]) if mesh else np.empty((1, 0))
    )


def _rows(parameters: Array, cells: Array) -> Array:
    return np.hstack(
        [np.repeat(parameters, len(cells), axis=0), np.tile(cells, (len(parameters), 1))]
    )
