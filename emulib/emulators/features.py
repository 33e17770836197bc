"""Features: what a learner sees in place of the raw parameters."""

import math
from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from emulib.data.outputs import Axis, Output, as_names
from emulib.data.space import ParameterSpace
from emulib.errors import SettingError
from emulib.numerics.arrays import Array, ArrayFunction, RowFunction
from emulib.parts.part import Part


@attrs.frozen
class Features(Part):
    """The parameters as they are, or those named in `log` as logarithms, and no baseline.

    A subclass with its own `name` can give inputs in which the output is simpler, and a baseline to
    divide out.
    """

    kind = "features"
    name = "plain"
    log: tuple[str, ...] = attrs.field(default=(), converter=as_names)

    def inputs(
        self, space: ParameterSpace, output: Output, along: Axis | None, at: Array
    ) -> ArrayFunction:
        """A function from points to the learner's inputs, (n, len(at), inputs).

        `along` is the axis that the basis leaves out, and `at` its values. Without one, `at` is
        [0].
        """
        places, logs = self._columns(space, output)
        columns, logged = np.array(places, int), np.array(logs, bool)
        coordinate = None if along is None else along.coordinate(at)

        def evaluate(points: Array) -> Array:
            x = points.take(columns, 1)
            if self.log:
                np.log(x, out=x, where=logged)
            if coordinate is None:
                return x[:, None]
            inputs = np.empty((len(x), len(coordinate), len(columns) + 1))
            inputs[:, :, :-1] = x[:, None]
            inputs[:, :, -1] = coordinate
            return inputs

        return evaluate

    def for_row(
        self,
        predict: RowFunction,
        space: ParameterSpace,
        output: Output,
        along: Axis | None,
        at: Array,
    ) -> RowFunction:
        """`predict` of this class's `inputs`, for one point and one value in `at`. Plain Python is quicker there."""
        columns, logged = self._columns(space, output)
        logs = [column for column, log in zip(columns, logged, strict=True) if log]
        ignored = [column for column in reversed(range(len(space))) if column not in columns]
        last = [] if along is None else along.coordinate(at).tolist()

        def evaluate(point: Sequence[float]) -> Array:
            row = [*point, *last]
            for column in logs:
                row[column] = math.log(row[column]) if row[column] > 0 else math.nan
            for column in ignored:
                del row[column]
            return predict(row)

        return evaluate

    def _columns(self, space: ParameterSpace, output: Output) -> tuple[list[int], list[bool]]:
        """The parameters that the output depends on, and whether each is taken as its logarithm."""
        for name in self.log:
            if name not in space.ranges or space.ranges[name][0] <= 0:
                raise SettingError(
                    f"log={name!r} needs a parameter of that name whose range is positive"
                )
        names = [name for name in space.names if name not in output.ignores]
        return [space.names.index(name) for name in names], [name in self.log for name in names]

    def baseline(
        self, space: ParameterSpace, output: Output, points: Array, axes: Mapping[str, Array]
    ) -> Array | None:
        """What to subtract from the output (from its logarithm, if it has `log`), (n, *the lengths of `axes`).

        The last axis may come as (n, m), a row for each point.
        """
        return None


@attrs.frozen(eq=False)
class Scaling(Part):
    """Brings inputs to mean 0 and standard deviation 1. One that never varies becomes 0."""

    name = "scaling"
    mean: Array
    factor: Array

    @classmethod
    def of(cls, x: Array) -> "Scaling":
        mean, std = x.mean(axis=0), x.std(axis=0)
        return cls(
            mean, np.divide(1, std, out=np.zeros_like(std), where=std > 1e-12 * np.abs(mean))
        )

    def __call__(self, x: Array) -> Array:
        return (x - self.mean) * self.factor
