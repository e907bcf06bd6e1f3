"""How kernels are compiled."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np

from fusiond.jit.disk_cache import cache_root as cache_root
from fusiond.jit.disk_cache import load_or_compile
from fusiond.jit.linking import KernelCompiler, ProgramCompiler, make_callable
from fusiond.jit.memory import MATRIX as MATRIX
from fusiond.jit.memory import float_at as float_at
from fusiond.jit.memory import prefetch as prefetch
from fusiond.jit.memory import row_of as row_of

Function = TypeVar("Function", bound=Callable[..., Any])
Record: TypeAlias = Any  # one row of a structured array, whose fields a kernel reads as attributes
Table: TypeAlias = Any  # an array that a kernel indexes

# Without numba's runtime a kernel cannot allocate, and pays for no reference counts.
# Fused multiply-adds and reciprocals are allowed; the rest of fastmath would lose NaN and infinity.
OPTIONS: dict[str, Any] = {
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": {"contract", "arcp"},
    "forceinline": False,
    "no_cfunc_wrapper": True,
}
KERNEL_OPTIONS = OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": KernelCompiler}

_loaded: dict[tuple[Any, ...], Any] = {}


def kernel(function: Function, **options: Any) -> Function:
    """Lets compiled code call `function`. Called from Python it stays plain Python."""
    make_callable(function, KERNEL_OPTIONS | options)
    return function


def inline(function: Function) -> Function:
    """A `kernel` small or hot enough to be expanded at each call."""
    return kernel(function, forceinline=True)


def allocating(function: Function) -> Function:
    """A `kernel` that may make and return arrays. Only code that may allocate can call it.

    It can call any other kernel that returns no array: those keep no count of references.
    """
    return kernel(function, _nrt=True)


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
        jit = numba.njit(pipeline_class=ProgramCompiler, **OPTIONS | {"_nrt": allocates})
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
