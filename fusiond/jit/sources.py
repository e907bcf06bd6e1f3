"""Which source files can shape a module's machine code. numba itself misses edits to a kernel's callees."""

import hashlib
import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# Parsing would add a tenth of a second to each start. The linter keeps imports absolute and one to a line.
_IMPORT = re.compile(
    r"^ *(?:from (fusiond[\w.]*) import (\([^)]*\)|.*)|import (fusiond[\w.]*))", re.MULTILINE
)
_MODIFIED_AT_IMPORT = {path: path.stat().st_mtime_ns for path in _PACKAGE.rglob("[!.]*.py")}


def source_digest(modules: Iterable[str]) -> str:
    """A digest of these modules and of all that they import from fusiond, wherever it is installed.

    Raises OSError if a source cannot be read, or is no longer the one that this process runs.
    """
    digests: dict[str, str] = {}
    waiting = list(modules)
    while waiting:
        if (module := waiting.pop()) not in digests:
            digests[module], imported = _read(module)
            waiting += imported
    return hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()


@cache
def _read(module: str) -> tuple[str, list[str]]:
    path = _path_in_package(module) or Path(getattr(sys.modules.get(module), "__file__", None) or "")
    source, modified = path.read_bytes(), path.stat().st_mtime_ns
    if _MODIFIED_AT_IMPORT.get(path, modified) != modified:
        raise OSError(f"{path} has changed since it was imported")
    return hashlib.sha256(source).hexdigest(), list(_imports(source.decode(errors="replace")))


def _imports(source: str) -> Iterator[str]:
    for parent, names, whole in _IMPORT.findall(source):
        if whole:
            yield whole
        for name in re.findall(r"(\w+|\*)(?: as \w+)?", re.sub("#.*", "", names)):
            yield f"{parent}.{name}" if _path_in_package(f"{parent}.{name}") else parent


@cache
def _path_in_package(module: str) -> Path | None:
    top, *parts = module.split(".")
    stem = _PACKAGE.joinpath(*parts)
    candidates = (stem / "__init__.py", stem.with_suffix(".py")) if top == "fusiond" else ()
    return next((path for path in candidates if path in _MODIFIED_AT_IMPORT), None)
