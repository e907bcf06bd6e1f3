"""Udacity's text format: `L px py t truth...` and `R rho phi rho_dot t truth...`."""

import re
import reprlib
from collections.abc import Iterator
from itertools import repeat
from typing import Any

from fusiond.files.entries import Entry
from fusiond.files.errors import InputError
from fusiond.files.text import Lines, Numbers, TimeDigits
from fusiond.messages import MessageError

FIRST_LINE = re.compile(r"""\s*"?[LR]"?[\s;,|]+"?[-+\u2212]?[\d.,]""", re.IGNORECASE)
_SENSORS = {"L": ("lidar", ("px", "py", "t")), "R": ("radar", ("rho", "phi", "rho_dot", "t"))}
_TRUTH_COUNTS = (0, 4, 6)  # the last has yaw and its rate too
_COMMA_FIRST = re.compile(r'("?\w"?)? *,')
_BETWEEN_COMMAS = re.compile(r'"[^"]*"|[^\s,"]+')
_BETWEEN_OTHERS = re.compile(r'[^\s;|"]+')


def read_udacity(lines: Lines) -> Iterator[Entry]:
    numbers, times = Numbers(), TimeDigits(unit_exponent=-6)
    for number, line in lines:
        if cells := line.split() if line[1:2] == "\t" and '"' not in line else _cells(line):
            try:
                yield _entry(cells, number, numbers, times)
            except MessageError as error:
                yield Entry(number, error)


def _cells(line: str) -> list[str]:
    # The separator after the letter tells whether commas part the cells or the digits.
    cells = (_BETWEEN_COMMAS if _COMMA_FIRST.match(line) else _BETWEEN_OTHERS).findall(line)
    return [cell.strip('"') for cell in cells if cell != '""']


def _entry(cells: list[str], line: int, numbers: Numbers, times: TimeDigits) -> Entry:
    if not (kind := _SENSORS.get(cells[0].upper())):
        raise MessageError("malformed", f"a line starts with L or R, not {reprlib.repr(cells[0])}")
    sensor, keys = kind
    count = len(keys)
    if len(cells) - 1 - count not in _TRUTH_COUNTS:
        raise MessageError(
            "malformed", f"{len(cells) - 1} values are not {', '.join(keys)} and 0, 4 or 6 of truth"
        )
    times.check((cells[count],), (line,))
    cells = cells[1 : count + 5]
    try:
        values = numbers.parse(cells, repeat(line))
    except InputError:
        raise
    except ValueError:  # one by one, so that the message names the value
        values = list(map(numbers.cell, cells, (*keys, *["the truth"] * 4), repeat(line)))
    message: dict[str, Any] = dict(zip(keys, values, strict=False), sensor=sensor)
    message["t"] /= 1e6
    return Entry(line, message, values[count:] or None)
