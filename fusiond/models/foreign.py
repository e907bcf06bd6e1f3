"""Calls from kernels to a user's compiled function, by address, so that the cached engine stays valid."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _call(builder: Any, address: Any, arguments: list[Any]) -> None:
    prototype = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    builder.call(builder.inttoptr(address, prototype.as_pointer()), arguments)


def _call_with_numbers(_typing: Any, address: Any, numbers: Any) -> Any:
    """Calls `void f(double *)` on a tuple of floats, and returns the tuple as f left it."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        buffer = cgutils.alloca_once_value(builder, values[1])
        _call(builder, values[0], [buffer])
        return builder.load(buffer)

    return numbers(address, numbers), generate


def _call_with_arrays(_typing: Any, address: Any, arrays: Any) -> Any:
    """Calls a C function with the data and length of each contiguous array in a tuple."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        arguments = []
        for kind, value in zip(arrays, cgutils.unpack_tuple(builder, values[1]), strict=True):
            array = context.make_array(kind)(context, builder, value)
            arguments += [array.data, array.nitems]
        _call(builder, values[0], arguments)
        return context.get_dummy_value()

    return types.none(address, arrays), generate


call_with_numbers = intrinsic(_call_with_numbers)
call_with_arrays = intrinsic(_call_with_arrays)
