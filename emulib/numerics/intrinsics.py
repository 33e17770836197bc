"""What the kernels need of the machine and Numba does not offer: pointers, and SciPy's BLAS.

An address is counted in 8 bytes, so that it steps from one float64 to the next.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.extending import get_cython_function_address, intrinsic

_FLOATS = types.CPointer(types.float64)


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


@intrinsic
def four_cubics(context: Any, result: Any, coefficients: Any, x: Any) -> Any:
    """Four cubics at x, as one vector. `coefficients` is (powers, 4), highest power first."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        four = ir.VectorType(ir.DoubleType(), 4)
        out, rows = (builder.bitcast(pointer, four.as_pointer()) for pointer in arguments[:2])
        xs, index = four(ir.Undefined), ir.IntType(32)
        for lane in range(4):
            xs = builder.insert_element(xs, arguments[2], index(lane))
        total, *rest = (builder.load(builder.gep(rows, [index(i)]), align=8) for i in range(4))
        for row in rest:
            total = builder.fadd(
                builder.fmul(total, xs, flags=["contract"]), row, flags=["contract"]
            )
        builder.store(total, out, align=8)

    return types.void(_FLOATS, _FLOATS, types.float64), generate


def _blas(name: str, arguments: int) -> Any:
    """One of SciPy's BLAS routines. Linking it by name lets Numba's cache hold its callers."""
    address = get_cython_function_address("scipy.linalg.cython_blas", name)
    binding.add_symbol(f"emulib_{name}", address)
    return types.ExternalFunction(f"emulib_{name}", types.void(*[_FLOATS] * arguments))


dgemv, dgemm = _blas("dgemv", 11), _blas("dgemm", 13)
