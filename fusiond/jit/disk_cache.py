"""Keeps machine code on disk, in a folder for each entry point that is named for all the code depends on."""

import fcntl
import hashlib
import os
import shutil
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import UserProvidedCacheLocator

from fusiond.jit.sources import source_digest

MAX_FOLDERS = 256  # of about a megabyte at most; those used longest ago are removed
_CODE_SETTINGS = ("BOUNDSCHECK", "DEBUGINFO_DEFAULT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "OPT")


def cache_root() -> Path:
    base = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.path.expanduser(base), "fusiond", "kernels")


def load_or_compile(dispatcher: Any, signature: tuple[Any, ...], on_compile: Callable[[], None]) -> None:
    """Gives `dispatcher` its code for `signature`. Raises OSError if there is nowhere to keep it."""
    folder = cache_root() / _folder_name(dispatcher, signature)
    folder.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".sum").open("a+b") as seal:
        fcntl.flock(seal, fcntl.LOCK_EX)  # a second process waits here, then finds the cache warm
        seal.seek(0)
        # numba would run damaged machine code without noticing.
        if seal.read() != _checksum(folder):
            shutil.rmtree(folder)
            folder.mkdir()
            on_compile()
        _enable_caching(dispatcher, folder)
        dispatcher.compile(signature)
        with suppress(OSError):
            os.utime(seal.fileno())
            if dispatcher.stats.cache_misses:
                seal.truncate(0)
                os.write(seal.fileno(), _checksum(folder))
                _remove_least_used()


class FolderLocator(UserProvidedCacheLocator):  # type: ignore[misc]
    """Leaves out the source's path and date, so that equal installations share their machine code."""

    def get_cache_path(self) -> str:
        return str(self.folder)

    def get_source_stamp(self) -> str:
        return ""

    @classmethod
    def from_function(cls, py_func: Any, py_file: str) -> "FolderLocator":
        locator = cls(py_func, py_file)
        locator.folder = numba.config.CACHE_DIR
        return locator


def _enable_caching(dispatcher: Any, folder: Path) -> None:
    """numba reads these settings only now; the host program's own are put back."""
    config = numba.config
    previous = config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES
    config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = str(folder), f"{__name__}.FolderLocator"
    try:
        dispatcher.enable_caching()
    finally:
        config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = previous


def _folder_name(dispatcher: Any, signature: tuple[Any, ...]) -> str:
    function = dispatcher.py_func
    build = (
        source_digest([function.__module__, *_modules_of(signature)]),
        function.__module__,
        function.__qualname__,
        str(signature),
        dispatcher.targetoptions["_nrt"],
        dispatcher.targetctx.codegen().magic_tuple(),  # the processor's model and features
        sys.version,
        [library.__version__ for library in (llvmlite, numba, np)],
        [getattr(numba.config, setting) for setting in _CODE_SETTINGS],
    )
    return f"{function.__name__}-{hashlib.sha256(repr(build).encode()).hexdigest()[:20]}"


def _modules_of(types: Iterable[Any]) -> Iterator[str]:
    """Where the named tuples among these types are defined: a filter's class picks its implementation."""
    for kind in types:
        if isinstance(kind, numba.types.BaseNamedTuple):
            yield kind.instance_class.__module__
        if isinstance(kind, numba.types.BaseTuple):
            yield from _modules_of(kind.types)


def _checksum(folder: Path) -> bytes:
    checksum = 0
    for path in sorted(folder.glob("*.nb?")):
        checksum = zlib.crc32(path.read_bytes(), checksum)
    return b"%08x" % checksum


def _remove_least_used() -> None:
    for seal in sorted(cache_root().glob("*.sum"), key=os.path.getmtime)[:-MAX_FOLDERS]:
        shutil.rmtree(seal.with_suffix(""), ignore_errors=True)
        seal.unlink()
