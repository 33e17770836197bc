"""Call signatures: a formula with the names, units and shapes that its arguments come in."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import Any

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.calls.validator import InputValidator
from emulib.data.arguments import check_crossed, check_paired, common_shape, in_units
from emulib.errors import ParameterError
from emulib.jit.caches import Memo
from emulib.jit.compiler import Formula, compile
from emulib.jit.dual import jacobian
from emulib.jit.guards import with_nan_rows
from emulib.jit.namespace import is_traced, xp
from emulib.jit.precision import check_single, is_single

_LARGEST_MATRICES = 1 << 29
"""The most numbers in one call's covariances: 4 GB."""


@attrs.frozen(eq=False)
class Signature:
    """A call signature: `formula(points, values, *axes)`, behind the validation of its arguments.

    It is called with a table: an array with a column for each parameter that the caller named.
    From that come the checked `points` of the model's space, and the `values` by name.

    The axes are flat, and the result is (points, *labels, *axes), with one dimension for `labels`
    if there are any. `axis_units` has each axis's unit, and `way_out` what to do about another.
    """

    validator: InputValidator
    formula: Callable[..., Array]
    axis_units: Mapping[str, str | None] = attrs.field(factory=dict)
    way_out: str = ""
    labels: tuple[str, ...] | None = None
    loads_kernels: bool = True
    """Whether even a small call is worth loading the kernels for."""
    is_matrix: bool = False
    """Whether the result runs along the axes twice, as a covariance does."""
    own_shape: tuple[int, ...] = ()
    """The last dimensions of the result, where no axis of the caller's sets them."""
    workspace: int = 0
    """The numbers that a point needs on the way, where those are far more than its result."""
    strict: bool = True
    """Whether a point outside the domain is an error. If not, the formula takes the bare table."""
    check_single: Callable[[], None] = lambda: None
    """Refuses JAX's single precision, where that can't represent the result or the axes."""
    moved: tuple[str, ...] | None = None
    """For a gradient, the parameters that it is taken in."""

    @functools.cached_property
    def compiled(self) -> compile:
        """This call, with its cache of programs."""
        return compile(self, self.workspace)

    def __call__(self, table: Array, *axes: Array) -> Array:
        if self.moved is not None:
            return self._jacobian(self.moved, self._checked, table, *axes)
        return self._checked(table, *axes) if self.strict else self.formula(table)

    def _checked(self, table: Array, *axes: Array) -> Array:
        points, values = self.validator.checked(table)
        return with_nan_rows(self.formula(points, values, *axes), points)

    def _jacobian(self, names: Sequence[str], function: Formula, table: Array, *axes: Array) -> Any:
        """The derivatives of `function(table, *axes)` in some parameters, a group at a time."""
        given, parts = np.array(self.validator.given), []
        for group in [list(each) for _, each in groupby(names, self.validator.group)] or [[]]:
            directions = 1.0 * (np.array(group, str)[:, None] == given)
            parts.append(jacobian(lambda x: function(x, *axes), table, directions))
        return xp.concatenate(parts, axis=1) if parts[1:] else parts[0]

    def differentiated(self, names: Sequence[str]) -> "Signature":
        """The signature of this one's derivatives in some parameters."""
        moved, workspace = tuple(names), self.workspace * len(names)
        return attrs.evolve(self, labels=moved, moved=moved, workspace=workspace)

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
        if self.validator.space.options(name):
            if is_traced(value):
                raise ParameterError(f"{name} is a word, so JAX can't trace it; make it static")
            return self.validator.position(name, value, self.strict)
        return _array(name, value, self.validator.units.get(name))

    def axes(self, given: Sequence[Any], parameters: Mapping[str, Any]) -> list[Array]:
        """The caller's axes as arrays, in the `axis_units`."""
        axes = dict(zip(self.axis_units, given, strict=True))
        check_crossed(parameters, axes)
        return [
            _array(name, value, self.axis_units[name], self.way_out) for name, value in axes.items()
        ]

    def result_shape(self, shape: tuple[int, ...], axes: Sequence[Array]) -> tuple[int, ...]:
        """The result's shape, from that of the parameters."""
        along = tuple(length for axis in axes for length in axis.shape)
        shape += () if self.labels is None else (len(self.labels),)
        shape += along * (1 + self.is_matrix) + self.own_shape
        if self.is_matrix and math.prod(shape) > _LARGEST_MATRICES:
            raise ParameterError(
                f"a covariance shaped {shape} would take {8e-9 * math.prod(shape):.3g} GB, and the "
                f"limit is {8e-9 * _LARGEST_MATRICES:.2g} GB; ask for fewer points, or for fewer "
                f"values of {' or '.join(self.axis_units)}"
            )
        return shape

    @functools.cached_property
    def _callbacks(self) -> Memo:
        return Memo()

    def traced(self, parameters: Mapping[str, Any], table: Array, *axes: Array) -> Array:
        """The call for JAX, unless its precision is too low for a parameter's range."""
        import jax

        from emulib.jit.callbacks import Moves, called_back

        for name, allowed in self.validator.space.ranges.items() if is_single(table) else ():
            check_single(name, tuple(allowed), is_range=True)
        if any(map(is_single, (table, *axes))):
            self.check_single()
        fixed = [None if is_traced(axis) else axis.tobytes() for axis in axes]
        moving = [axis for axis in axes if is_traced(axis)]
        leaves = map(jax.tree.leaves, parameters.values())  # a value may be a list of tracers
        columns = [place for place, own in enumerate(leaves) if any(map(is_traced, own))]

        def formula(table: Array, *traced: Array) -> Array:
            rest = iter(traced)
            return self(table, *(next(rest) if a is None else np.frombuffer(a) for a in fixed))

        key = (*columns, *fixed, *map(np.shape, axes))
        if key not in self._callbacks and self.strict and all(a.size for a in (table, *axes)):
            names = [self.validator.given[place] for place in columns]
            strides = [math.prod(map(len, axes[i + 1 :])) for i, a in enumerate(fixed) if a is None]
            moves = Moves(functools.partial(self._jacobian, names), columns, strides)
            sizes, is_local = [table.shape[1], *map(len, moving)], not (self.is_matrix and moving)
            function = called_back(formula, sizes, self.workspace, moves if is_local else None)
            self._callbacks.keep(key, function)
        return (self._callbacks.get(key) or formula)(table, *moving)


def _array(name: str, value: Any, units: str | None, way_out: str = "") -> Array:
    if type(value) is float or (type(value) is np.ndarray and value.dtype == float):
        return np.asarray(value)
    if is_traced(value):
        return value * 1.0
    if isinstance(value, list | tuple) and any(map(is_traced, value)):
        return xp.stack(list(value)) * 1.0
    return in_units(name, value, units, way_out)
