"""Ways for kernels to reach memory that numba itself lacks."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

CACHE_LINE = 64


def _load_float(typing_context: Any, buffer: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(buffer)(context, builder, arguments[0])
        if context.enable_boundscheck:
            count = builder.sdiv(array.nitems, array.nitems.type(8))
            cgutils.do_boundscheck(context, builder, arguments[1], count)
        floats = builder.bitcast(array.data, context.get_value_type(numba.float64).as_pointer())
        return builder.load(builder.gep(floats, [arguments[1]]), align=1)

    return numba.float64(buffer, numba.intp), generate


# The nth float64 of a bytes object, for compiled code: numpy's frombuffer needs numba's runtime.
float_at: Callable[[bytes, int], float] = intrinsic(_load_float)


def _make_row(typing_context: Any, matrix: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = context.get_value_type(numba.int64)
        fields = builder.bitcast(arguments[0], word.as_pointer())
        address, width = (builder.load(builder.gep(fields, [word(n)])) for n in range(2))
        array = context.make_array(signature.return_type)(context, builder)
        data = builder.gep(builder.inttoptr(address, array.data.type), [builder.mul(arguments[1], width)])
        context.populate_array(array, data=data, shape=[width], strides=[word(8)], itemsize=8, meminfo=None)
        return array._getvalue()

    return numba.float64[::1](matrix, numba.int64), generate


# A record's stand-in for a float64 matrix that its owner keeps alive, and one row of that matrix.
MATRIX = np.dtype([("address", "i8"), ("width", "i8")], align=True)
row_of: Callable[[Any, int], Any] = intrinsic(_make_row)


def _prefetch(typing_context: Any, table: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(table)(context, builder, arguments[0]).data
        first = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for offset in range(0, context.get_abi_sizeof(data.type.pointee), CACHE_LINE):
            address = builder.gep(first, [cgutils.intp_t(offset)])
            builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])  # to read, keep near, data
        return context.get_dummy_value()

    return numba.void(table, numba.intp), generate


# Has the processor start to load an element of a 1-D array. An index past its end does no harm.
prefetch: Callable[[Any, Any], None] = intrinsic(_prefetch)
