"""One point straight through its program. Here each step of Python counts."""

import struct
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from emulib.calls.forms import Form
from emulib.numerics.arrays import Array
from emulib.numerics.programs import KERNELS, Program

Shortcut = Callable[[Mapping[str, Any], bytes], Array | None]
"""From the parameters and the bytes of the axes to the result, or to None if a guard fails."""

PLAIN_NUMBERS = frozenset((float, int, np.float64, np.float32, np.int64))
_REPEATS_TO_SETTLE = 256


def is_plain(form: Form, parameters: Mapping[str, Any]) -> bool:
    """Whether the parameters are one point, in types that can carry no unit and no label."""
    options = form.intake.space.options
    return all(
        type(value) is str if options(name) else type(value) in PLAIN_NUMBERS
        for name, value in parameters.items()
    )


def shortcut_to(
    form: Form, program: Program, lengths: list[int], shape: tuple[int, ...]
) -> Shortcut:
    """The shortcut for calls with the same names, types and shapes.

    A sampler asks at the same axes for ever. Once they have come often in a row, the form is
    recorded again with them as constants, so that all that depends on them alone is done once.
    """
    given, options = form.intake.given, form.intake.space.options
    positions = {n: {word: i for i, word in enumerate(options(n))} for n in given if options(n)}
    pack, empty, size = struct.Struct(f"{len(given)}d").pack, np.empty, program.size
    run: Any = KERNELS.run
    last, repeats, patience = b"", 0, _REPEATS_TO_SETTLE
    settled: tuple[bytes | None, Program] = (None, program)

    def shortcut(parameters: Mapping[str, Any], axes: bytes) -> Array | None:
        nonlocal last, repeats, patience, settled
        if positions:
            parameters = {**parameters, **{n: own[parameters[n]] for n, own in positions.items()}}
        result, inputs = empty(size), pack(*parameters.values())
        settled_axes, chosen = settled
        if axes != settled_axes:
            chosen, inputs = program, axes + inputs
        if not run(chosen.address, inputs, 1, result):
            return None
        if chosen is program and axes:
            last, repeats = axes, (repeats + 1 if axes == last else 0)
            if repeats > patience:
                repeats, patience = 0, 2 * patience
                settled = _settled(form, axes, lengths) or settled
        return result if len(shape) == 1 else result.reshape(shape)

    return shortcut


def _settled(form: Form, axes: bytes, lengths: list[int]) -> tuple[bytes, Program] | None:
    arrays = np.split(np.frombuffer(axes), np.cumsum(lengths)[:-1])
    program = Program.of(lambda table: form(table, *arrays), 1, len(form.intake.given), [])
    return None if program is None else (axes, program)
