"""The rows of the engine's tables."""

from typing import Any

import numpy as np

from fusiond.jit import Record


def record(*fields: tuple[object, ...], **names_by_type: str) -> np.dtype[np.void]:
    """An aligned dtype of these fields, and then of the scalars named, with spaces between, for each type."""
    scalars = [(name, kind) for kind, names in names_by_type.items() for name in names.split()]
    return np.dtype([*fields, *scalars], align=True)


def assign(row: Record, **fields: Any) -> None:
    for name, value in fields.items():
        row[name] = value
