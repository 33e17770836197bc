"""Lets JAX run a formula on the compiled kernels, in place of compiling it.

XLA takes seconds to compile a formula of hundreds of small steps, and then runs it several times as
slowly as the kernels do. So on one CPU it calls back for the values and their derivatives,
each of which is a formula in its turn. One that does not suit the kernels is traced.
"""

import functools
import logging
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from emulib.arrays import Array
from emulib.jit import instructions as op
from emulib.jit.blocks import in_blocks
from emulib.jit.compiler import KERNELS, Formula, Program, compile
from emulib.jit.dual import Dual
from emulib.jit.guards import giving_nan
from emulib.jit.reverse import pullback
from emulib.jit.transposition import Maps, linear_map, transpose_of

_FEWEST_STEPS = 150
"""XLA is quicker on a shorter formula with no spline. Under `vmap` it runs `hmcode@1`, of 42 steps,
twice as fast as the kernels; but in h units, which need a spline, a third as fast."""
_WHOLE_BLOCK = 1 << 20
"""As a `workspace`, it leaves room for only one row in a block."""


class Moves(NamedTuple):
    """What can move in a call.

    `jacobian(formula, table, *axes)` is (rows, columns, ...), in the table's `columns`. A value
    must depend on one point of each axis, and the values along those lie `strides` apart.
    """

    jacobian: Callable[..., Any]
    columns: Sequence[int]
    strides: Sequence[int]


def called_back(
    formula: Formula, sizes: Sequence[int], workspace: int, moves: Moves | None
) -> Callable[..., Any] | None:
    """A formula as JAX's function of a table and some axes, with these `sizes`; or None.

    Without `moves`, its derivatives are traced.
    """
    width, *lengths = sizes
    try:
        from jax.experimental.buffer_callback import buffer_callback

        # A formula that can be recorded uses no JAX, which a callback could wait for forever.
        program = Program(formula, np.empty((1, width)), *map(np.empty, lengths), with_rare=False)
        steps = program.code.rows[1:, op.KERNEL]
        suits = program.lacks_rare or len(steps) > _FEWEST_STEPS or op.PIECEWISE in steps
        suits = suits and [device.platform for device in jax.devices()] == ["cpu"]
        if not (suits and KERNELS.want() and KERNELS.load()):
            return None
    except Exception as error:  # tracing raises any that is the caller's fault
        logging.getLogger("emulib").info("JAX compiles a formula: %r", error)
        return None

    def of_rows(rows: Array) -> Array:
        """Each row holds the axes too, since they may differ under `vmap`."""
        axes = [rows[0, a:b] for a, b in pairwise(np.cumsum(sizes).tolist())]
        with giving_nan():  # in reverse mode, NumPy keeps every step of a block
            return in_blocks(lambda x: formula(x, *axes), program.code.workspace, rows[:, :width])

    fill = _filler(compile(of_rows, _WHOLE_BLOCK if lengths else workspace), program.size)

    @jax.custom_jvp
    def values(table: Any, *axes: Any) -> Any:
        rows = jnp.hstack([table, *(jnp.tile(axis, (len(table), 1)) for axis in axes)])
        result = jax.ShapeDtypeStruct((len(table) * program.size,), jnp.result_type(float))
        flat = buffer_callback(fill, result, vmap_method="expand_dims")(rows)
        return flat.reshape(len(table), *program.shape[1:])

    @functools.cache
    def slopes(place: int) -> Any:
        """The derivatives along one of the arrays, an axis. One direction gives them all."""

        def along(*arrays: Any) -> Any:
            axis = Dual(arrays[place], np.ones((1, 1)))
            return axis.tangents_of(formula(*arrays[:place], axis, *arrays[place + 1 :]))[0]

        return called_back(along, sizes, 2 * workspace, moves)

    def with_tangents(arrays: Any, tangents: Any) -> Any:
        moving = [place for place, each in enumerate(tangents) if type(each) is not SymbolicZero]
        if moves is None or not all(slopes(place) for place in moving if place):
            return jax.jvp(formula, list(arrays), list(map(_instantiated, tangents)))
        result = values(*arrays)

        def term(place: int) -> Any:
            if place == 0:
                return linear_map(maps, result.shape, tangents[0], *arrays)
            found = slopes(place)(*arrays).reshape(-1, sizes[place], moves.strides[place - 1])
            return (found * tangents[place][:, None]).reshape(result.shape)

        return result, functools.reduce(jnp.add, map(term, moving))

    maps = _linearised(formula, sizes, program.size, workspace, moves) if moves else ()
    values.defjvp(with_tangents, symbolic_zeros=True)
    return jax.jit(lambda *arrays: values(*(array.astype(float) for array in arrays)))


def _linearised(
    formula: Formula, sizes: Sequence[int], size: int, workspace: int, moves: Moves
) -> Maps:
    """The maps of tangents and of cotangents, for a formula whose rows have a `size`."""
    (width, *lengths), count, workspace = sizes, len(moves.columns), max(workspace, size)
    is_moved = np.isin(range(width), moves.columns)

    def gradients(rows: Any, *axes: Any) -> Any:
        """Each row is the table's, and then its cotangents."""
        return pullback(lambda x: formula(x, *axes), rows[:, :width], rows[:, width:], is_moved)

    @functools.cache
    def on_kernels(in_reverse: bool) -> Any:
        if in_reverse:
            return called_back(gradients, [width + size, *lengths], workspace, None)
        return called_back(
            functools.partial(moves.jacobian, formula), sizes, count * workspace, moves
        )

    def forward(tangents: Any, table: Any, *axes: Any) -> Any:
        if (function := on_kernels(False)) is None:
            return jax.jvp(lambda table: formula(table, *axes), [table], [tangents])[1]
        return jnp.einsum("nd,nd...->n...", tangents[:, is_moved], function(table, *axes))

    def reverse(cotangents: Any, table: Any, *axes: Any) -> Any:
        # Forward mode is quicker for one column, and has central differences where a rule lacks.
        if count < 2 or (function := on_kernels(True)) is None:
            return transpose_of(forward, table.shape)(cotangents, table, *axes)
        return function(jnp.hstack([table, cotangents.reshape(len(table), size)]), *axes)

    return forward, reverse


def _instantiated(tangent: Any) -> Any:
    return jnp.zeros(tangent.shape, tangent.dtype) if type(tangent) is SymbolicZero else tangent


def _filler(compiled: compile, size: int) -> Callable[..., None]:
    """The callback, which fills XLA's buffer with `size` numbers for each row of another."""
    one_row = None

    def fill(_: Any, result: Any, rows: Any) -> None:
        nonlocal one_row
        table, result = rows.__array__(), result.__array__()  # quicker than `np.asarray`
        found = one_row([table], b"") if one_row and result.size == size else None
        if found is None and result.size:
            table = table.reshape(-1, table.shape[-1]).astype(float)
            found = compiled(table, [], result.size).reshape(result.shape)
            one_row = one_row or compiled.for_one_row(_as_bytes, [], (size,))
        result[:] = found

    return fill


def _as_bytes(row: Array) -> bytes:
    return row.astype(float).tobytes()
