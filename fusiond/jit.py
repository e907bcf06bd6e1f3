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
from numba.extending import register_jitable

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


def compiled(
    function: Function, examples: Iterable[Any], on_compile: Callable[[], None] | None = None
) -> Function:
    """`function` as machine code for arguments of the examples' types, from the cache where possible.

    The result skips numba's choice of overload and so checks no types: pass it exactly such arguments.
    `on_compile` is called before a slow compilation.
    """
    signature = tuple(numba.typeof(example) for example in examples)
    key = (function, signature)
    if key not in _loaded:
        try:
            _loaded[key] = _compile_cached(function, signature, on_compile)
        except OSError:  # nowhere to keep a cache
            _loaded[key] = _compile(function, signature, on_compile, None)
    return cast(Function, _loaded[key].overloads[signature].entry_point)


def _compile_cached(function: Any, signature: tuple[Any, ...], on_compile: Callable[[], None] | None) -> Any:
    folder = _cache_root() / f"{function.__name__}-{zlib.crc32(str(signature).encode()):08x}"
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
def _cache_root() -> Path:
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
