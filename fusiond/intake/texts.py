"""The columns that hold text: classes and labels."""

import math
import reprlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fusiond.intake.values import column_bytes, is_number
from fusiond.messages import MAX_DETECTIONS, MessageError

MAX_TEXT_LENGTH = 64
MAX_SPELLINGS = 1024  # of classes, remembered for each sensor
NO_SUCH_CLASS = -1.0

Label = str | int | None


class ClassNumbers(dict[Any, float]):
    """Each class's number, whatever the letter case and the spaces around it. NaN stands for none."""

    def __init__(self, names: Iterable[str]) -> None:
        numbers = {name: float(n) for n, name in enumerate(names)}
        self._folded = {"": math.nan} | {name.strip().casefold(): n for name, n in numbers.items()}
        super().__init__(numbers | {None: math.nan})

    def __missing__(self, name: Any) -> float:
        if not isinstance(name, str) or len(name) > 2 * MAX_TEXT_LENGTH:
            return NO_SUCH_CLASS
        number = self._folded.get(name.strip().casefold(), NO_SUCH_CLASS)
        if len(self) < MAX_SPELLINGS:
            self[name] = number
        return number

    def of(self, column: Any) -> list[float]:
        names = _listed("class", column)
        try:
            return [*map(self.__getitem__, names)]
        except TypeError:  # a list or a map among them
            return [self[name] if isinstance(name, str | None) else NO_SUCH_CLASS for name in names]


def read_labels(column: Any, rows: int) -> tuple[tuple[Label, ...], int]:
    """A label or None for each row, and how many were unusable."""
    given = _listed("label", column)
    if len(given) != rows:
        raise MessageError("unequal_columns", f"columns differ in length: label has {len(given)}, not {rows}")
    if {*map(type, given)} == {int} and min(given) > -(1 << 63) and max(given) < 1 << 63:
        return tuple(given), 0
    labels = tuple(map(_as_label, given))
    absent = sum(value is None or (isinstance(value, str) and not value) for value in given)
    return labels, labels.count(None) - absent


def _as_label(value: Any) -> Label:
    if isinstance(value, str):
        return str(value) if 0 < len(value) <= MAX_TEXT_LENGTH and value.isprintable() else None
    return int(value) if is_number(value) and abs(value) < 1 << 63 and value == int(value) else None


def _listed(key: str, column: Any) -> Sequence[Any]:
    if isinstance(column, np.ndarray):
        column = column.tolist()
    if isinstance(column, (list, tuple)):
        if len(column) > MAX_DETECTIONS:
            raise MessageError("too_many_detections", f"{key} is above the limit of {MAX_DETECTIONS} rows")
        return column
    if isinstance(column, str) or is_number(column):
        return [column]
    if isinstance(column, (bytes, bytearray, memoryview)):
        return memoryview(column_bytes(key, column, MAX_DETECTIONS)).cast("d").tolist()
    raise MessageError("wrong_type", f"{key} should be text or a list, not {reprlib.repr(column)}")
