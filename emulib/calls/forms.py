"""A kind of call, with the names that its parameters come in. Only their values are to come."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import attrs
import numpy as np

from emulib.calls.intake import Intake
from emulib.data.arguments import check_crossed, check_paired, common_shape, in_units
from emulib.errors import ParameterError
from emulib.numerics.arrays import Array
from emulib.numerics.dual import Dual, slopes_of
from emulib.numerics.guards import spoiled_rows
from emulib.numerics.namespace import is_traced, xp


@attrs.frozen(eq=False)
class Form:
    """A formula, `(points, values, *axes)`, behind the checks of an `Intake`.

    The axes are flat, and the result is (points, *labels, *axes), with one dimension for `labels`
    if there are any. `axis_units` has each axis's unit, and `way_out` what to do about another.
    """

    strict: ClassVar[bool] = True
    """Whether a point outside the domain is an error."""
    intake: Intake
    formula: Callable[..., Array]
    axis_units: Mapping[str, str | None] = attrs.field(factory=dict)
    way_out: str = ""
    labels: tuple[str, ...] | None = None
    hurried: bool = True
    """Whether even a small call is worth the kernels. One whose result gets labels is not."""
    repeats: int = 1
    """How many times the result runs along the axes. A covariance does twice."""
    own_shape: tuple[int, ...] = ()
    """The last dimensions of the result, where no axis of the caller's sets them."""
    workspace: int = 0
    """The numbers that a point needs on the way, where those are far more than its result."""

    def __call__(self, table: Array, *axes: Array) -> Array:
        points, values = self.intake.checked(table)
        return spoiled_rows(self.formula(points, values, *axes), points)

    def table(self, parameters: Mapping[str, Any]) -> tuple[Array, tuple[int, ...]]:
        """The caller's parameters as a table, and the shape that they broadcast to."""
        check_paired(parameters)
        arrays = {name: self._numbers(name, value) for name, value in parameters.items()}
        shape = common_shape(arrays)
        if all(type(array) is np.ndarray for array in arrays.values()):
            table = np.empty((*shape, len(arrays)))
            for column, array in enumerate(arrays.values()):
                table[..., column] = array
            return table.reshape(math.prod(shape), len(arrays)), shape
        columns = [xp.broadcast_to(array, shape).reshape(-1) for array in arrays.values()]
        return xp.stack(columns, axis=1), shape

    def _numbers(self, name: str, value: Any) -> Array:
        if self.intake.space.options(name):
            if is_traced(value):
                raise ParameterError(f"{name} is a word, so JAX can't trace it; make it static")
            return self.intake.position(name, value, self.strict)
        return _array(name, value, self.intake.units.get(name))

    def axes(self, given: Sequence[Any], parameters: Mapping[str, Any]) -> list[Array]:
        """The caller's axes as arrays, in the form's units."""
        axes = dict(zip(self.axis_units, given, strict=True))
        check_crossed(parameters, axes)
        return [
            _array(name, value, self.axis_units[name], self.way_out) for name, value in axes.items()
        ]

    def differentiated(self) -> "Gradient":
        """The form of this one's derivatives."""
        labels = tuple(self.intake.free)
        parts = self.intake, self.formula, self.axis_units, self.way_out, labels
        return Gradient(*parts, own_shape=self.own_shape, workspace=self.workspace * len(labels))


def _array(name: str, value: Any, units: str | None, way_out: str = "") -> Array:
    if type(value) is float or (type(value) is np.ndarray and value.dtype == float):
        return np.asarray(value)
    if is_traced(value):
        return value * 1.0
    if isinstance(value, list | tuple) and any(map(is_traced, value)):
        return xp.stack(list(value)) * 1.0
    return in_units(name, value, units, way_out)


@attrs.frozen(eq=False)
class Gradient(Form):
    """The derivative of a formula in each of the parameters in `labels`."""

    def __call__(self, table: Array, *axes: Array) -> Array:
        free = self.labels or ()
        directions = np.array([[name == other for name in self.intake.given] for other in free])
        dual: Any = Dual(table, directions[:, None].astype(float)) if free else table
        return xp.moveaxis(slopes_of(Form.__call__(self, dual, *axes), len(free)), 0, 1)


@attrs.frozen(eq=False)
class Containment(Form):
    """Whether each point lies in the domain."""

    strict = False

    def __call__(self, table: Array, *axes: Array) -> Array:
        return self.formula(table)
