"""Inputs that follow a posterior's own axes."""

from collections.abc import Iterator, Sequence
from typing import Self

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.data.outputs import Axis, Output
from emulib.data.space import ParameterSpace
from emulib.emulators.features import Features


@attrs.frozen(eq=False)
class Rotation(Features):
    """Rotates some parameters, so that a kernel with a length for each input can follow a ridge.

    Parameters
    ----------
    rotated : tuple of str
        Their names.
    matrix : (len(space), len(rotated)) array
        From the unit cube to the inputs that replace them.
    """

    name = "rotation"
    rotated: tuple[str, ...] = attrs.field(kw_only=True, converter=tuple)
    matrix: Array = attrs.field(kw_only=True, repr=False)

    @classmethod
    def of(cls, space: ParameterSpace, outputs: Sequence[Output], points: Array) -> Self:
        """To the principal axes of some points, among parameters that no output ignores."""
        kept = {*space.discrete, *(name for output in outputs for name in output.ignores)}
        moves = np.array([name not in kept for name in space.names]) & (np.ptp(points, axis=0) > 0)
        unit = space.to_unit(points)[:, moves]
        axes = np.linalg.svd(unit - unit.mean(axis=0))[2].T
        rotated = np.array(space.names)[moves].tolist()
        return cls(rotated=rotated, matrix=np.eye(len(space))[:, moves] @ axes)

    def _rest(self, output: Output) -> Output:
        return attrs.evolve(output, ignores=(*output.ignores, *self.rotated))

    def columns(self, space: ParameterSpace, output: Output, points: Array) -> Iterator[Array]:
        yield from (space.to_unit(points) @ self.matrix).T
        yield from super().columns(space, self._rest(output), points)

    def names(self, space: ParameterSpace, output: Output, along: Axis | None) -> list[str]:
        axes = [f"axis{number}" for number in range(1, len(self.rotated) + 1)]
        return axes + super().names(space, self._rest(output), along)
