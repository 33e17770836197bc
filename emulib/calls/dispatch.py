"""Takes a call to JAX if it is traced, and otherwise to its compiled formula."""

import math
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from emulib.arrays import Array
from emulib.calls.signature import Signature
from emulib.errors import DomainError
from emulib.jit.caches import Memo
from emulib.jit.namespace import is_traced

Quantity = tuple[Any, ...]
"""A function that builds a `Signature` from a model and the given names, then its arguments."""

_PLAIN_NUMBERS = frozenset((float, int, np.float64, np.float32, np.int64))
_ARRAY, _FLOAT = np.ndarray, np.dtype(float)
_pack_float = struct.Struct("d").pack
_MOST_KEPT = 64


class Dispatcher:
    """The cache of one model's calls. It is empty again after pickling."""

    def __init__(self) -> None:
        self._signatures, self._single_points = Memo(), Memo()

    def __reduce__(self) -> tuple[Any, ...]:
        return Dispatcher, ()

    def signature(self, model: Any, quantity: Quantity, names: Mapping[str, Any]) -> Signature:
        """The signature of a quantity, for parameters with these names."""
        build, *arguments = quantity
        try:
            return self._signatures[quantity, *names]
        except (KeyError, TypeError):  # the builder refuses an option that can't be hashed
            model.check_fitted()
            signature = build(model, tuple(names), *arguments)
            return self._signatures.keep((quantity, *names), signature, _MOST_KEPT)

    def call(self, model: Any, quantity: Quantity, parameters: dict[str, Any], *axes: Any) -> Array:
        """The result, shaped as the parameters, then any labels, then each axis."""
        shapes, axis_bytes, key = [], b"", None
        try:
            for axis in axes:
                if type(axis) is float:
                    shapes.append(())
                    axis_bytes += _pack_float(axis)
                    continue
                if type(axis) is not _ARRAY or axis.dtype is not _FLOAT:
                    axis = _plain_axis(axis)
                shapes.append(axis.shape)
                axis_bytes += axis.tobytes()
            # For plain numbers, the names, types and shapes say all that validation would find.
            key = (quantity, *shapes, *parameters, *map(type, parameters.values()))
            result = self._single_points[key](parameters.values(), axis_bytes)
            if result is not None:
                return result
        except Exception:
            pass  # A new key lands here too. The full call raises what is the caller's fault.
        if model._drop_absent(parameters):
            return self.call(model, quantity, parameters, *axes)
        return self._full_call(
            model, self.signature(model, quantity, parameters), parameters, axes, key
        )

    def _full_call(
        self,
        model: Any,
        signature: Signature,
        parameters: dict[str, Any],
        axes: Sequence[Any],
        key: Any,
    ) -> Array:
        arrays = signature.axes(axes, parameters)
        table, shape = signature.table(parameters)
        shape, flat = signature.result_shape(shape, arrays), [array.reshape(-1) for array in arrays]
        if any(map(is_traced, (table, *flat))):
            if signature.strict:
                model._check_smooth("can't be traced by JAX")
            return signature.traced(parameters, table, *flat).reshape(shape)
        if not math.prod(shape):
            # There is nothing to compute, but there may be points to check.
            if len(table) and signature.strict and all(map(len, flat)):
                signature(table, *flat)
            elif len(table) and signature.strict:
                signature.validator.checked(table)
            return np.empty(shape)
        try:
            result = signature.compiled(table, flat, math.prod(shape), signature.loads_kernels)
        except DomainError:
            # This raises it again, with the point counted in the batch and not in a block.
            if len(table) > 1:
                signature.validator.checked(table)
            raise
        if key is not None and key not in self._single_points:
            call = _single_point(signature, parameters, [len(axis) for axis in flat], shape)
            if call is not None:
                self._single_points.keep(key, call, _MOST_KEPT)
        return result.reshape(shape)


def _plain_axis(axis: Any) -> Array:
    """An axis as a float array. One that may carry a unit, a label or a mask raises an error."""
    items = axis if type(axis) in (list, tuple) else [axis]
    if type(axis) is not _ARRAY and not _PLAIN_NUMBERS.issuperset(map(type, items)):
        raise TypeError
    array = np.asarray(axis)
    return array.astype(float, casting="safe" if array.dtype.kind in "fiu" else "no")


def _single_point(
    signature: Signature, parameters: Mapping[str, Any], lengths: list[int], shape: tuple[int, ...]
) -> Callable[..., Array | None] | None:
    """The quickest call for these parameters' types, if they are those of one plain point."""
    options = [signature.validator.space.options(name) for name in parameters]
    pairs = zip(options, map(type, parameters.values()), strict=True)
    if not all(kind is str if words else kind in _PLAIN_NUMBERS for words, kind in pairs):
        return None
    call = signature.compiled.for_one_row(struct.Struct(f"{len(options)}d").pack, lengths, shape)
    if call is None or not any(options):
        return call
    return lambda row, axes: call(
        [words.index(v) if words else v for words, v in zip(options, row, strict=True)], axes
    )
