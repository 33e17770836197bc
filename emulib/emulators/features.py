"""Features: what a learner sees in place of the raw parameters."""

from collections.abc import Iterator, Mapping

import attrs
import numpy as np

from emulib.arrays import Array, ArrayFunction
from emulib.data.outputs import Axis, Output, as_names
from emulib.data.ranges import Choice, Log, Range
from emulib.data.space import ParameterSpace
from emulib.errors import SettingError
from emulib.jit.formulas import formula
from emulib.jit.namespace import xp
from emulib.parts.part import Part


@attrs.frozen
class Features(Part):
    """The learner's inputs: the parameters, or their logarithms, with no baseline.

    A `Log` parameter is taken as its logarithm, and a `Choice` as a 0 or a 1 for each option. A
    subclass with its own `name` can give inputs in which the output is simpler, and a baseline to
    divide out.

    Parameters
    ----------
    log : sequence of str
        More parameters to take as their logarithms.
    """

    kind = "features"
    name = "plain"
    log: tuple[str, ...] = attrs.field(default=(), converter=as_names)

    @formula
    def inputs(
        self, space: ParameterSpace, output: Output, along: Axis | None, at: Array
    ) -> ArrayFunction:
        """The function that gives the learner's inputs.

        Parameters
        ----------
        space : ParameterSpace
        output : Output
        along : Axis or None
            The axis that the basis leaves out.
        at : (m,) array
            The values of that axis. Without one, it is [0].

        Returns
        -------
        callable
            From points (n, len(space)) to inputs (n, m, inputs).
        """
        for name in self.log:
            if name not in space.ranges or space.ranges[name][0] <= 0:
                raise SettingError(
                    f"log={name!r} needs a parameter of that name whose range is positive"
                )

        def inputs(points: Array) -> Array:
            columns = [column[:, None] for column in self.columns(space, output, points)]
            if along is not None:
                columns.append(along.coordinate(at))
            shape = (len(points), at.shape[-1])
            if not columns:
                return np.empty((*shape, 0))
            return xp.stack([xp.broadcast_to(column, shape) for column in columns], axis=2)

        return inputs

    def columns(self, space: ParameterSpace, output: Output, points: Array) -> Iterator[Array]:
        """The inputs, each (n,), for the parameters that the output depends on."""
        for (name, allowed), column in zip(space.ranges.items(), points.T, strict=True):
            if name in output.ignores:
                continue
            if isinstance(allowed, Choice):
                yield from (1.0 * (column == i) for i in _marked(allowed))
            elif self._is_log(name, allowed):
                yield xp.log(column)
            else:
                yield column

    def names(self, space: ParameterSpace, output: Output, along: Axis | None) -> list[str]:
        """What the card calls each of the `inputs`."""
        names = []
        for name, allowed in space.ranges.items():
            if name in output.ignores:
                continue
            if isinstance(allowed, Choice):
                names += [f"{name}={allowed.options[i]}" for i in _marked(allowed)]
            else:
                names.append(f"(ln {name})" if self._is_log(name, allowed) else name)
        return names if along is None else [*names, along.name]

    def _is_log(self, name: str, allowed: Range) -> bool:
        return name in self.log or isinstance(allowed, Log)

    @formula
    def baseline(
        self, space: ParameterSpace, output: Output, points: Array, axes: Mapping[str, Array]
    ) -> Array | None:
        """What to subtract from the output, or from its logarithm if it has `log`.

        Parameters
        ----------
        space : ParameterSpace
        output : Output
        points : (n, len(space)) array
        axes : dict
            A flat array for each of the output's axes.

        Returns
        -------
        (n, *the lengths of the axes) array, or None
        """
        return None


def _marked(choice: Choice) -> range:
    """The options with a column: one of two, or else each, so that all are as far apart."""
    return range(1 if len(choice.options) == 2 else 0, len(choice.options))


@attrs.frozen(eq=False)
class Scaling(Part):
    """Brings inputs to mean 0 and standard deviation 1. One that never varies becomes 0."""

    name = "scaling"
    mean: Array
    factor: Array

    @classmethod
    def of(cls, x: Array) -> "Scaling":
        mean, std = x.mean(axis=0), x.std(axis=0)
        varies = std > 1e-12 * np.abs(mean)
        return cls(mean, np.divide(1, std, out=np.zeros_like(std), where=varies))

    def __call__(self, x: Array) -> Array:
        return (x - self.mean) * self.factor
