"""Answers a call: by JAX if it is traced, by a recorded program if there is one, or by NumPy."""

import math
import struct
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from emulib.calls.forms import Form
from emulib.calls.shortcuts import PLAIN_NUMBERS, is_plain, shortcut_to
from emulib.errors import DomainError, ParameterError
from emulib.numerics.arrays import Array, numbers
from emulib.numerics.blocks import in_blocks, one_blas_thread, width_of
from emulib.numerics.memo import Memo
from emulib.numerics.namespace import is_traced
from emulib.numerics.programs import KERNELS, Program

Question = tuple[Any, ...]
"""A function that builds a `Form` from a model and the given names, then its other arguments."""

_PLAIN_AXES = PLAIN_NUMBERS | {np.ndarray, list, tuple}
_ARRAY, _FLOAT = np.ndarray, np.dtype(float)
_pack_float = struct.Struct("d").pack
_MOST_ROWS, _NUMBERS_IN_A_BLOCK = 32, 1 << 14
_MOST_PROGRAMS = 64
_RECORDED_AT_ONCE = 256
_CALLS_THAT_PAY_FOR_A_RECORDING = 32
_LARGE, _HUGE = 10**5, 5 * 10**7
"""Results with so many numbers take NumPy longer than labels do, and than loading the kernels."""


class Answers:
    """The forms and programs of one model. They only save time."""

    def __init__(self) -> None:
        self._forms, self._programs, self._shortcuts, self._asked = Memo(), Memo(), Memo(), Memo()
        self._recordings = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Answers, ()

    def form(self, model: Any, question: Question, parameters: Mapping[str, Any]) -> Form:
        """The form of a question, for these parameters' names."""
        build, *arguments = question
        try:
            return self._forms[question, *parameters]
        except (KeyError, TypeError):  # the builder refuses an option that can't be hashed
            model.check_fitted()
            form = build(model, tuple(parameters), *arguments)
            return self._forms.keep((question, *parameters), form, _MOST_PROGRAMS)

    def answer(
        self, model: Any, question: Question, parameters: dict[str, Any], *axes: Any
    ) -> Array:
        """The result, shaped as the parameters, then the form's labels, then each axis."""
        shapes, data = [], b""
        for axis in axes:
            if type(axis) is float:
                shapes.append(())
                data += _pack_float(axis)
                continue
            if type(axis) is not _ARRAY or axis.dtype is not _FLOAT:
                axis = _plain_axis(axis)
                if axis is None:
                    return self._general(model, question, parameters, axes, None)
            shapes.append(axis.shape)
            data += axis.tobytes()
        # For plain numbers, the names, types and shapes say all that the general way would find.
        key = (question, *shapes, *parameters, *map(type, parameters.values()))
        try:
            result = self._shortcuts[key](parameters, data)
        except (KeyError, TypeError, OverflowError, struct.error):
            result = None
        if result is not None:
            return result
        if model.drop_absent(parameters):
            return self.answer(model, question, parameters, *axes)
        return self._general(model, question, parameters, axes, key)

    def _general(
        self,
        model: Any,
        question: Question,
        parameters: dict[str, Any],
        axes: Sequence[Any],
        key: Any,
    ) -> Array:
        model.drop_absent(parameters)
        form = self.form(model, question, parameters)
        arrays = form.axes(axes, parameters)
        table, shape = form.table(parameters)
        shape += () if form.labels is None else (len(form.labels),)
        shape += tuple(length for array in arrays for length in array.shape) * form.repeats
        shape += form.own_shape
        flat = [array.reshape(-1) for array in arrays]
        if any(map(is_traced, (table, *flat))):
            if form.strict:
                model.check_smooth("can't be traced by JAX")
            return form(table, *flat).reshape(shape)
        if not math.prod(shape):
            _check_alone(form, table, flat)
            return np.empty(shape)

        size = math.prod(shape)
        if not form.hurried and size < _LARGE:
            return _by_numpy(form, table, flat, size).reshape(shape)
        program = self._program(form, table, flat, size)
        result = None if program is None else program(table, b"".join(a.tobytes() for a in flat))
        if program is None or result is None:
            with KERNELS.counting():
                return _by_numpy(form, table, flat, size).reshape(shape)
        if key is not None and is_plain(form, parameters):
            shortcut = shortcut_to(form, program, [len(axis) for axis in flat], shape)
            self._shortcuts.keep(key, shortcut, _MOST_PROGRAMS)
        return result.reshape(shape)

    def _program(self, form: Form, table: Array, axes: list[Array], size: int) -> Program | None:
        """The program for these shapes, if the kernels are in use and it is worth recording."""
        if size > _HUGE:
            KERNELS.seconds_in_numpy += 1
        if not KERNELS.wanted:
            return None
        width = max(size // len(table), form.workspace)
        most_rows = min(_MOST_ROWS, max(1, _NUMBERS_IN_A_BLOCK // width))
        rows = math.ceil(len(table) / math.ceil(len(table) / most_rows))
        key = (form, rows, *map(len, axes))
        program = self._programs.get(key, self)
        if program is self:
            # A recording costs as much as many calls in NumPy, so shapes that keep changing wait.
            asked = self._asked.pop(key, 0) + len(table) // rows
            if self._recordings >= _RECORDED_AT_ONCE and asked < _CALLS_THAT_PAY_FOR_A_RECORDING:
                self._asked.keep(key, asked, _MOST_PROGRAMS)
                return None
            self._recordings += 1
            program = Program.of(form, rows, table.shape[1], [len(axis) for axis in axes])
            self._programs.keep(key, program, _MOST_PROGRAMS)
        return program if program is not None and KERNELS.load() else None


def _plain_axis(axis: Any) -> Array | None:
    """An axis as a float array, or None if it needs the general way's checks."""
    if type(axis) not in _PLAIN_AXES:
        return None
    try:
        return numbers("an axis", axis)
    except ParameterError:
        return None


def _check_alone(form: Form, table: Array, axes: list[Array]) -> None:
    """Check the arguments of a call whose result is empty."""
    if len(table) and all(map(len, axes)):
        form(table, *axes)
    elif len(table) and form.strict:
        form.intake.checked(table)


def _by_numpy(form: Form, table: Array, axes: list[Array], size: int) -> Array:
    width = width_of([size // len(table)], [form.workspace])
    try:
        # BLAS rounds otherwise on more threads, and gains nothing from them on such small blocks.
        with one_blas_thread() if size > _LARGE else nullcontext():
            return in_blocks(lambda rows: form(rows, *axes), width, table)
    except DomainError:
        if len(table) > 1:
            form.intake.checked(table)  # so that the point is counted in the batch, not its block
        raise
