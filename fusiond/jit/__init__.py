"""How kernels are compiled."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from fusiond.jit.disk_cache import cache_root as cache_root
from fusiond.jit.disk_cache import load_or_compile

Function = TypeVar("Function", bound=Callable[..., Any])
Record: TypeAlias = Any  # one row of a structured array, whose fields a kernel reads as attributes
Table: TypeAlias = Any  # an array that a kernel indexes

# Without numba's runtime a kernel cannot allocate, and pays for no reference counts.
# No fastmath: with fused multiply-adds, freshly compiled code rounds otherwise than the same from the cache.
OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}

_loaded: dict[tuple[Any, ...], Any] = {}


def kernel(function: Function) -> Function:
    """Lets compiled code call `function`. Called from Python it stays plain Python."""
    return cast(Function, register_jitable(**OPTIONS)(function))


def inline(function: Function) -> Function:
    """A `kernel` small or hot enough to be expanded at each call."""
    return cast(Function, register_jitable(forceinline=True, **OPTIONS)(function))


def allocating(function: Function) -> Function:
    """A `kernel` that may make and return arrays. Only code that may allocate can call it.

    It can call any other kernel that returns no array: those keep no count of references.
    """
    return cast(Function, register_jitable(**OPTIONS | {"_nrt": True})(function))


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
row_of: Callable[[Record, int], Table] = intrinsic(_make_row)


def compiled(
    function: Function,
    examples: Iterable[Any],
    on_compile: Callable[[], None] | None = None,
    allocates: bool = False,
) -> Function:
    """`function` as machine code for arguments of the examples' types, from the cache where possible.

    The result skips numba's choice of overload and so checks no types: pass it exactly such arguments.
    `on_compile` is called before a slow compilation. With `allocates` it is compiled as `allocating`.
    """
    signature = tuple(map(_type_of, examples))
    key = (function, signature, allocates)
    if key not in _loaded:
        jit = numba.njit(no_cfunc_wrapper=True, **OPTIONS | {"_nrt": allocates})
        announce, dispatcher = on_compile or (lambda: None), jit(function)
        try:
            load_or_compile(dispatcher, signature, announce)
        except OSError:  # nowhere to keep a cache
            if not dispatcher.overloads:
                announce()
                (dispatcher := jit(function)).compile(signature)
        _loaded[key] = dispatcher
    return cast(Function, _loaded[key].overloads[signature].entry_point)


def _type_of(example: Any) -> Any:
    if isinstance(example, np.ndarray) and example.dtype.names and example.ndim == 1:
        return _records_type(example.dtype, example.flags.writeable)
    return numba.typeof(example)


@cache
def _records_type(dtype: np.dtype[np.void], writeable: bool) -> Any:
    """Working this out takes numba milliseconds for nested records."""
    return numba.types.Array(numba.from_dtype(dtype), 1, "C", readonly=not writeable)
