"""What the kernels need of the machine and Numba does not offer: pointers, vectors and BLAS.

An address is counted in 8 bytes, so that it steps from one float64 to the next.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from emulib.numerics.instructions import PANEL

_FLOATS = types.CPointer(types.float64)
_FOUR, _INDEX = ir.VectorType(ir.DoubleType(), 4), ir.IntType(32)
_LANES = ir.VectorType(_INDEX, 4)


def _pointer_to(kind: Any) -> Any:
    """A compiled function from an address to a pointer."""
    signature = types.CPointer(kind)(types.int64)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        address = builder.shl(arguments[0], arguments[0].type(3))
        return builder.inttoptr(address, context.get_value_type(signature.return_type))

    return intrinsic(lambda context, address: (signature, generate))


floats, integers = _pointer_to(types.float64), _pointer_to(types.int64)


@intrinsic
def address_of(context: Any, buffer: Any) -> Any:
    """Where the numbers of an array, or of `bytes`, begin."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        data = context.make_array(buffer)(context, builder, arguments[0]).data
        address = builder.ptrtoint(data, context.get_value_type(types.int64))
        return builder.lshr(address, address.type(3))

    return types.int64(buffer), generate


def _four(builder: Any, pointer: Any, place: int, stored: Any = _FOUR.element) -> Any:
    """The `place`-th four numbers from a pointer, as a vector of float64."""
    vectors = builder.bitcast(pointer, ir.VectorType(stored, 4).as_pointer())
    vector = builder.load(builder.gep(vectors, [_INDEX(place)]), align=4)
    return vector if vector.type == _FOUR else builder.fpext(vector, _FOUR)


def _times_plus(builder: Any, vector: Any, number: Any, added: Any) -> Any:
    first = builder.insert_element(_FOUR(ir.Undefined), number, _INDEX(0))
    repeated = builder.shuffle_vector(first, first, _LANES(None))
    product = builder.fmul(vector, repeated, flags=["contract"])
    return builder.fadd(product, added, flags=["contract"])


def _cubics(builder: Any, coefficients: Any, x: Any) -> Any:
    total = _four(builder, coefficients, 0)
    for power in range(1, 4):
        total = _times_plus(builder, total, x, _four(builder, coefficients, power))
    return total


@intrinsic
def four_cubics(context: Any, coefficients: Any, x: Any) -> Any:
    """Four cubics at x, as one vector. `coefficients` is (powers, 4), highest power first."""
    signature = types.UniTuple(types.float64, 4)(_FLOATS, types.float64)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        cubics = _cubics(builder, *arguments)
        values = [builder.extract_element(cubics, _INDEX(lane)) for lane in range(4)]
        return context.make_tuple(builder, signature.return_type, values)

    return signature, generate


@intrinsic
def sum_of_cubics(context: Any, coefficients: Any, x: Any, weights: Any) -> Any:
    """The sum of `four_cubics`, each times one of four adjacent `weights`."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        terms = builder.fmul(_cubics(builder, *arguments[:2]), _four(builder, arguments[2], 0))
        for order in ([2, 3, 0, 1], [1, 0, 3, 2]):
            terms = builder.fadd(terms, builder.shuffle_vector(terms, terms, _LANES(order)))
        return builder.extract_element(terms, _INDEX(0))

    return types.float64(_FLOATS, types.float64, _FLOATS), generate


def _panel_product(stored: Any, rows: int) -> Any:
    """A compiled `x @ panel`, for x (rows, n), whose sums stay in registers as float64."""
    signature = types.void(_FLOATS, _FLOATS, _FLOATS, types.int64)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        result, x, panel, n = arguments
        panel = builder.bitcast(panel, ir.ArrayType(stored, PANEL).as_pointer())
        starts = [builder.gep(x, [builder.mul(n, n.type(row))]) for row in range(rows)]
        count = PANEL // 4
        totals = [cgutils.alloca_once_value(builder, _FOUR(None)) for _ in range(rows * count)]
        with cgutils.for_range(builder, n) as loop:
            numbers = [builder.load(builder.gep(start, [loop.index])) for start in starts]
            for place in range(count):
                weights = _four(builder, builder.gep(panel, [loop.index]), place, stored)
                for number, total in zip(numbers, totals[place::count], strict=True):
                    builder.store(_times_plus(builder, weights, number, builder.load(total)), total)
        vectors = builder.bitcast(result, _FOUR.as_pointer())
        for place, total in enumerate(totals):
            builder.store(builder.load(total), builder.gep(vectors, [_INDEX(place)]), align=8)

    return intrinsic(lambda context, result, x, panel, n: (signature, generate))


single_panel, single_panel_twice = (_panel_product(ir.FloatType(), rows) for rows in (1, 2))
double_panel, double_panel_twice = (_panel_product(ir.DoubleType(), rows) for rows in (1, 2))


def _blas(name: str, arguments: int) -> Any:
    """One of SciPy's BLAS routines. Linking it by name lets Numba's cache hold its callers."""
    address = get_cython_function_address("scipy.linalg.cython_blas", name)
    binding.add_symbol(f"emulib_{name}", address)
    return types.ExternalFunction(f"emulib_{name}", types.void(*[_FLOATS] * arguments))


dgemv, dgemm = _blas("dgemv", 11), _blas("dgemm", 13)
