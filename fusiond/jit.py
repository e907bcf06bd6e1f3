"""How kernels are compiled and cached."""

import fcntl
import os
import shutil
import sys
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])
Record: TypeAlias = Any  # one row of a structured array, whose fields a kernel reads as attributes
Table: TypeAlias = Any  # an array that a kernel indexes

# Without numba's runtime a kernel cannot allocate, and pays for no reference counts.
OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "fastmath": {"contract"}}

_KERNEL_SOURCES = ("jit.py", "messages.py", "models/**/*.py", "filters/**/*.py", "tracking/**/*.py")
_loaded: dict[tuple[Any, ...], Any] = {}


def kernel(function: Function) -> Function:
    """Lets compiled code call `function`. Called from Python it stays plain Python."""
    return cast(Function, register_jitable(**OPTIONS)(function))


def inline(function: Function) -> Function:
    """A `kernel` small or hot enough to be expanded at each call."""
    return cast(Function, register_jitable(forceinline=True, **OPTIONS)(function))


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
    function: Function, examples: Iterable[Any], on_compile: Callable[[], None] | None = None
) -> Function:
    """`function` as machine code for arguments of the examples' types, from the cache where possible.

    The result skips numba's choice of overload and so checks no types: pass it exactly such arguments.
    `on_compile` is called before a slow compilation.
    """
    signature = tuple(map(_type_of, examples))
    key = (function, signature)
    if key not in _loaded:
        try:
            _loaded[key] = _compile_cached(function, signature, on_compile)
        except OSError:  # nowhere to keep a cache
            _loaded[key] = _compile(function, signature, on_compile, None)
    return cast(Function, _loaded[key].overloads[signature].entry_point)


def _type_of(example: Any) -> Any:
    if isinstance(example, np.ndarray) and example.dtype.names and example.ndim == 1:
        return _records_type(example.dtype, example.flags.writeable)
    return numba.typeof(example)


@cache
def _records_type(dtype: np.dtype[np.void], writeable: bool) -> Any:
    """Working this out takes numba milliseconds for nested records."""
    return numba.types.Array(numba.from_dtype(dtype), 1, "C", readonly=not writeable)


def _compile_cached(function: Any, signature: tuple[Any, ...], on_compile: Callable[[], None] | None) -> Any:
    folder = cache_root() / f"{function.__name__}-{zlib.crc32(str(signature).encode()):08x}"
    folder.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".sum").open("a+b") as seal:
        fcntl.flock(seal, fcntl.LOCK_EX)  # a second process waits here, then finds the cache warm
        seal.seek(0)
        # numba would run damaged machine code without noticing.
        warm = seal.read() == _checksum(folder.rglob("*.nb?"))
        if not warm:
            shutil.rmtree(folder)
            folder.mkdir()
        dispatcher = _compile(function, signature, None if warm else on_compile, folder)
        if dispatcher.stats.cache_misses:
            with suppress(OSError):
                seal.truncate(0)
                os.write(seal.fileno(), _checksum(folder.rglob("*.nb?")))
    return dispatcher


def _compile(
    function: Any, signature: tuple[Any, ...], on_compile: Callable[[], None] | None, folder: Path | None
) -> Any:
    if on_compile:
        on_compile()
    dispatcher = numba.njit(no_cfunc_wrapper=True, **OPTIONS)(function)
    if folder:
        # numba reads this setting when caching is enabled; the host program's own is put back.
        previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            dispatcher.enable_caching()
        finally:
            numba.config.CACHE_DIR = previous
    dispatcher.compile(signature)
    return dispatcher


@cache
def cache_root() -> Path:
    """A folder named for all that the machine code depends on: numba misses edits to a kernel's callees."""
    package = Path(__file__).parent
    sources = _checksum(path for pattern in _KERNEL_SOURCES for path in package.glob(pattern))
    build = (sources, package, sys.version, numba.__version__, numba.config.BOUNDSCHECK)
    base = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(
        os.path.expanduser(base), "fusiond", f"{sources.decode()}{zlib.crc32(str(build).encode()):08x}"
    )


def _checksum(paths: Iterable[Path]) -> bytes:
    checksum = 0
    for path in sorted(paths):
        checksum = zlib.crc32(path.read_bytes(), checksum)
    return b"%08x" % checksum
