"""Single numbers and columns of them, in each form that a message may hold."""

import math
import reprlib
import struct
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from fusiond.messages import MessageError

MAX_TIME = 1e11  # s; anything above is in a smaller unit
MAX_VALUE = 1e8  # beyond any map, and far from overflow when squared twice

BINS = (bytes, bytearray, memoryview)
_FLOAT64 = np.dtype(np.float64)
_NUMBERS = (float, int, np.floating, np.integer)


def is_number(value: object) -> bool:
    return isinstance(value, _NUMBERS) and not isinstance(value, bool)


def as_float(value: Any) -> float:
    return float(value) if is_number(value) and abs(value) < 1e300 else math.nan


def is_empty(column: Any) -> bool:
    """Whether a column is nil, as Go sends an empty list, or has no rows."""
    if isinstance(column, np.ndarray):
        return not column.size
    return column is None or (isinstance(column, (list, tuple, *BINS)) and not column)


def read_number(message: Mapping[str, Any], key: str, limit: float = MAX_VALUE) -> float:
    value = message.get(key)
    if value is None:
        raise MessageError("missing_field", f"{key} is missing")
    if not is_number(value):
        raise MessageError("wrong_type", f"{key} should be a number, not {reprlib.repr(value)}")
    if abs(value) <= limit:
        return float(value)
    if math.isnan(as_float(value)) and not isinstance(value, int):
        raise MessageError("not_finite", f"{key} is {value}")
    if key == "t":
        raise MessageError("time_unit", f"t is above {MAX_TIME:g}, so it is in ms, µs or ns; send seconds")
    raise MessageError("out_of_range", f"{key} is beyond ±{limit:g}")


@lru_cache(maxsize=1024)
def packer(count: int) -> Callable[..., bytes]:
    return struct.Struct(f"{count}d").pack


def join_plain(columns: Sequence[Any], limit: int) -> bytes:
    """The quick way for float64 columns of one length. Gives nothing where `column_bytes` is needed."""
    rows, parts = 0, []
    for column in columns:
        form = type(column)
        if form is bytes and not len(column) % 8:
            length = len(column) // 8
        elif form is list or (form is np.ndarray and column.dtype is _FLOAT64 and column.ndim == 1):
            length = len(column)
        else:
            return b""
        if not 0 < length <= limit or (rows and length != rows):
            return b""
        rows = length
        try:
            parts.append(
                column if form is bytes else packer(rows)(*column) if form is list else column.tobytes()
            )
        except (struct.error, OverflowError):
            return b""
    return b"".join(parts)


def column_bytes(key: str, column: Any, limit: int) -> bytes:
    """A list, bin or array as float64 bytes. What is no number becomes NaN, and so costs only its row."""
    if isinstance(column, memoryview):  # its length may be in items
        column = column.tobytes()
    listed = type(column) is list or type(column) is tuple
    if listed or (isinstance(column, np.ndarray) and column.ndim == 1):
        rows = len(column)
    elif column is None:
        raise MessageError("missing_field", f"{key} is missing")
    elif not isinstance(column, BINS):
        raise MessageError(
            "wrong_type", f"{key} should be a number, a list or a bin, not {reprlib.repr(column)}"
        )
    elif len(column) % 8:
        hint = "; is it float32?" if len(column) % 4 == 0 else ""
        raise MessageError(
            "wrong_type", f"{key} is a bin of {len(column)} bytes, which is not float64s{hint}"
        )
    else:
        rows = len(column) // 8
    if rows > limit:
        raise MessageError("too_many_detections", f"{rows} rows of {key} are above the limit of {limit}")
    if listed:
        try:
            return packer(rows)(*column)
        except (struct.error, OverflowError):
            pass
    elif not isinstance(column, np.ndarray):
        return bytes(column)
    elif column.dtype.kind in "fiu":
        return column.astype(np.float64, copy=False).tobytes()
    return packer(rows)(*map(as_float, column))


def require_equal_lengths(keys: tuple[str, ...], parts: list[bytes]) -> None:
    for part in parts:
        if len(part) != len(parts[0]):
            lengths = ", ".join(f"{keys[n]} has {len(part) // 8}" for n, part in enumerate(parts))
            raise MessageError("unequal_columns", f"columns differ in length: {lengths}")
