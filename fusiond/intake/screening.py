"""Finds the values of a scan that cannot be used."""

import math
from collections.abc import Mapping

from fusiond.intake.texts import NO_SUCH_CLASS
from fusiond.intake.values import MAX_VALUE
from fusiond.jit import Table, float_at
from fusiond.messages import ROW_FAULTS

MIN_SIZE, MAX_SIZE = 1e-6, 1e3  # m; no ship is half as long as the upper limit
# One more than their places in ROW_FAULTS.
NOT_FINITE, OUT_OF_RANGE, NEGATIVE_RANGE, BAD_VALUE, BAD_SIZE, UNKNOWN_CLASS = range(1, 7)
FAULTY = 1  # some value has a fault
ROUND = 2  # shifted left by its place: some value of a column is 0 or 1, and so may have been a bool


def describe_faults(causes: Mapping[str, int]) -> str:
    return ", ".join(f"{count} with {ROW_FAULTS[cause]}" for cause, count in causes.items())


def screen(
    columns: bytes, rows: int, size: int, has_range: bool, sizes: int, classes: int, faults: Table
) -> int:
    """Marks each value with its fault, and returns the flags FAULTY and ROUND.

    `sizes` and `classes` have a bit set for each column of that sort.
    """
    found = 0
    for column in range(len(columns) // (8 * rows) if rows else 0):
        for n in range(column * rows, (column + 1) * rows):
            value, fault = float_at(columns, n), 0
            if classes >> column & 1:
                value, fault = math.nan, UNKNOWN_CLASS * (value == NO_SUCH_CLASS)
            elif sizes >> column & 1:
                fault = 0 if MIN_SIZE <= value <= MAX_SIZE else BAD_SIZE
            elif not abs(value) <= MAX_VALUE:
                fault = BAD_VALUE if column >= size else OUT_OF_RANGE if math.isfinite(value) else NOT_FINITE
            elif column == 0 and has_range and value < 0.0:
                fault = NEGATIVE_RANGE
            faults[n] = fault
            found |= (ROUND << column) * (value == 0.0 or value == 1.0) | FAULTY * (fault > 0)
    return found
