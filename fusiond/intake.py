"""Checks a decoded message and turns it into a Scan or a Pose."""

import math
import reprlib
import struct
from collections import Counter
from collections.abc import Callable, Mapping
from functools import lru_cache
from operator import itemgetter
from typing import Any

import numpy as np

from fusiond.config.sensors import Detector, Radar
from fusiond.jit import Table, compiled, float_at
from fusiond.messages import MAX_DETECTIONS, MessageError, Pose, Scan

MAX_TIME = 1e11  # s; anything above is in a smaller unit
MAX_VALUE = 1e8  # beyond any map, and far from overflow when squared twice
ROW_FAULTS = ("", "not_finite", "out_of_range", "negative_range", "bad_score")
FAULTY, ROUND = 1, 2  # a row has a fault; a value is 0 or 1, and so may have been a bool
ENVELOPE_KEYS = frozenset({"sensor", "t", "seq"})
POSE_KEYS = Pose._fields[1:]

_NUMBERS = (float, int, np.floating, np.integer)
_make = tuple.__new__  # a NamedTuple's own constructor costs twice as much


def _is_number(value: object) -> bool:
    return isinstance(value, _NUMBERS) and not isinstance(value, bool)


def _as_float(value: Any) -> float:
    return float(value) if _is_number(value) and abs(value) < 1e300 else math.nan


def read_number(message: Mapping[str, Any], key: str, limit: float) -> float:
    value = message.get(key)
    if value is None:
        raise MessageError("missing_field", f"{key} is missing")
    if not _is_number(value):
        raise MessageError("wrong_type", f"{key} should be a number, not {reprlib.repr(value)}")
    if abs(value) <= limit:
        return float(value)
    if math.isnan(_as_float(value)) and not isinstance(value, int):
        raise MessageError("not_finite", f"{key} is {value}")
    if key == "t":
        raise MessageError("time_unit", f"t is above {MAX_TIME:g}, so it is in ms, µs or ns; send seconds")
    raise MessageError("out_of_range", f"{key} is beyond ±{limit:g}")


def read_pose(message: Mapping[str, Any], t: float) -> Pose:
    values = [
        math.nan if n > 2 and message.get(key) is None else read_number(message, key, MAX_VALUE)
        for n, key in enumerate(POSE_KEYS)
    ]
    pose = Pose(t, *values)
    if math.isnan(pose.vx) != math.isnan(pose.vy):
        raise MessageError("missing_field", "a pose has both vx and vy or neither")
    return pose


def screen(columns: bytes, rows: int, has_range: bool, scored: bool, faults: Table) -> int:
    """Marks each row with its place in ROW_FAULTS. Returns the flags FAULTY and ROUND."""
    values, found = len(columns) // 8, 0
    for row in range(rows):
        fault = 3 if has_range and float_at(columns, row) < 0.0 else 0
        if scored and not 0.0 <= float_at(columns, values - rows + row) <= 1.0:
            fault = 4
        for n in range(row, values, rows):
            value = float_at(columns, n)
            if not abs(value) <= MAX_VALUE:
                fault = 2 if math.isfinite(value) else 1
            found |= ROUND * (value == 0.0 or value == 1.0)
        faults[row] = fault
        found |= FAULTY * (fault > 0)
    return found


class ScanReader:
    """Reads one sensor's messages."""

    def __init__(
        self, slot: int, detector: Detector, on_bad_rows: Callable[[Mapping[str, int]], None]
    ) -> None:
        names = tuple(detector.columns)
        self.keys = frozenset({*names, "score"})
        self._slot, self._has_range, self._on_bad_rows = slot, isinstance(detector, Radar), on_bad_rows
        required = names[: detector.required_columns]
        self._last = names[-1]  # the one column that may be optional
        # By whether that column is wanting, and whether the score is.
        self._forms = [[_form(keys, True), _form(keys, False)] for keys in (names, required)]
        self._faults = np.zeros(MAX_DETECTIONS, np.uint8)
        self._screen = compiled(screen, (b"", 0, False, False, self._faults))

    def read(self, message: Mapping[str, Any], t: float) -> Scan:
        forms = self._forms[message.get(self._last) is None]
        keys, get, pack, size, scored = forms[message.get("score") is None]
        try:
            values = get(message)
        except KeyError as error:
            raise MessageError("missing_field", f"{error.args[0]} is missing") from None
        for value in values:
            if type(value) is not float:
                bare, (rows, whole, columns) = False, _join(keys, values)
                break
        else:
            bare, rows, whole, columns = True, 1, False, pack(*values)
        if found := self._screen(columns, rows, self._has_range, scored, self._faults):
            if not bare and any(
                type(column) in (list, tuple) and bool in map(type, column) for column in values
            ):
                return self.read({**message, **self._without_bools(message)}, t)
            if found & FAULTY:
                rows, columns = self._without_bad_rows(rows, columns)
        return _make(Scan, (t, self._slot, rows, size, scored, whole, columns))

    def _without_bools(self, message: Mapping[str, Any]) -> dict[str, list[float]]:
        lists = (key for key in self.keys if type(message.get(key)) in (list, tuple))
        return {key: [*map(_as_float, message[key])] for key in lists}

    def _without_bad_rows(self, rows: int, columns: bytes) -> tuple[int, bytes]:
        faults = self._faults[:rows]
        causes = Counter(ROW_FAULTS[fault] for fault in faults[faults > 0].tolist())
        if causes.total() == rows:  # passed on empty, it would count as a sweep that saw nothing
            cause = causes.most_common(1)[0][0]
            raise MessageError(cause, f"no usable detection: {describe_faults(causes)}")
        self._on_bad_rows(causes)
        return rows - causes.total(), np.frombuffer(columns).reshape(-1, rows)[:, faults == 0].tobytes()


def describe_faults(causes: Mapping[str, int]) -> str:
    words = {
        "not_finite": "NaN, infinity or something not a number",
        "out_of_range": f"a value beyond ±{MAX_VALUE:g}",
        "negative_range": "a negative range",
        "bad_score": "a score outside 0 to 1",
    }
    return ", ".join(f"{count} with {words[cause]}" for cause, count in causes.items())


@lru_cache(maxsize=1024)
def _packer(count: int) -> Callable[..., bytes]:
    return struct.Struct(f"{count}d").pack


def _form(columns: tuple[str, ...], scored: bool) -> tuple[tuple[str, ...], Any, Any, int, bool]:
    """The keys of one form of message, how to get their values and pack bare ones, and the Scan's fields."""
    keys = (*columns, "score") if scored else columns
    get = itemgetter(*keys) if len(keys) > 1 else lambda message: (message[keys[0]],)
    return keys, get, _packer(len(keys)), len(columns), scored


def _join(keys: tuple[str, ...], values: tuple[Any, ...]) -> tuple[int, bool, bytes]:
    """The number of rows, whether they are a whole scan, and the columns as bytes."""
    parts, whole = [], True
    for key, value in zip(keys, values, strict=True):
        if type(value) is not list and type(value) is not bytes and _is_number(value):
            whole, value = False, [value]
        parts.append(_column_bytes(key, value))
    for part in parts:
        if len(part) != len(parts[0]):
            lengths = ", ".join(f"{keys[n]} has {len(part) // 8}" for n, part in enumerate(parts))
            raise MessageError("unequal_columns", f"columns differ in length: {lengths}")
    return len(parts[0]) // 8, whole, b"".join(parts)


def _column_bytes(key: str, column: Any) -> bytes:
    """A list, bin or array as float64 bytes. What is no number becomes NaN, and so costs only its row."""
    if type(column) is list or type(column) is tuple or (isinstance(column, np.ndarray) and column.ndim == 1):
        rows = len(column)
    elif column is None:
        raise MessageError("missing_field", f"{key} is missing")
    elif not isinstance(column, (bytes, bytearray)):
        raise MessageError(
            "wrong_type", f"{key} should be a number, a list or a bin, not {reprlib.repr(column)}"
        )
    elif len(column) % 8:
        raise MessageError("wrong_type", f"{key} is a bin of {len(column)} bytes, which is not float64s")
    else:
        rows = len(column) // 8
    if rows > MAX_DETECTIONS:
        raise MessageError(
            "too_many_detections", f"{rows} detections are above the limit of {MAX_DETECTIONS}"
        )
    if isinstance(column, (list, tuple)):
        try:
            return _packer(rows)(*column)
        except (struct.error, OverflowError):
            pass
    elif not isinstance(column, np.ndarray):
        return bytes(column)
    elif column.dtype.kind in "fiu":
        return column.astype(np.float64, copy=False).tobytes()
    return _packer(rows)(*map(_as_float, column))
