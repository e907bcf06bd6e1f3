"""Where the reference recordings are: in $FUSIOND_DATA, or else in `shared` beside the repository."""

import importlib
import os
import sys
from pathlib import Path
from types import ModuleType

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("FUSIOND_DATA", ROOT.parent / "shared")).resolve()


def program(name: str) -> ModuleType:
    """One of the scorers or baselines that come with the recordings, such as `judge` or `baselines.plain`."""
    if str(DATA) not in sys.path:
        sys.path.append(str(DATA))  # they import each other
    writes, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        return importlib.import_module(name)
    finally:
        sys.dont_write_bytecode = writes
