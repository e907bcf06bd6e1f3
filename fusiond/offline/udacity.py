"""Udacity's text format: `L px py t truth...` and `R rho phi rho_dot t truth...`."""

import re
import reprlib
from collections.abc import Iterator

from fusiond.messages import MessageError
from fusiond.offline.entries import Entry
from fusiond.offline.text import Lines, Numbers

FIRST_LINE = re.compile(r"""\s*"?[LR]"?[\s;,|]+"?[-+\u2212]?[\d.,]""", re.IGNORECASE)
_SENSORS = {"L": ("lidar", ("px", "py")), "R": ("radar", ("rho", "phi", "rho_dot"))}
_TRUTH_COUNTS = (0, 4, 6)  # the last has yaw and its rate too
_COMMA_FIRST = re.compile(r'("?\w"?)? *,')
_BETWEEN_COMMAS = re.compile(r'"[^"]*"|[^\s,"]+')
_BETWEEN_OTHERS = re.compile(r'[^\s;|"]+')


def read_udacity(lines: Lines) -> Iterator[Entry]:
    numbers = Numbers()
    for number, line in lines:
        # The separator after the letter tells whether commas part the cells or the digits.
        cells = (_BETWEEN_COMMAS if _COMMA_FIRST.match(line) else _BETWEEN_OTHERS).findall(line)
        cells = [cell.strip('"') for cell in cells if cell != '""']
        if cells:
            try:
                yield _entry(cells, number, numbers)
            except MessageError as error:
                yield Entry(number, error)


def _entry(cells: list[str], line: int, numbers: Numbers) -> Entry:
    if cells[0].upper() not in _SENSORS:
        raise MessageError("malformed", f"a line starts with L or R, not {reprlib.repr(cells[0])}")
    sensor, keys = _SENSORS[cells[0].upper()]
    time_at = 1 + len(keys)
    if len(cells) - time_at - 1 not in _TRUTH_COUNTS:
        raise MessageError(
            "malformed", f"{len(cells) - 1} values are not {', '.join(keys)}, t and 0, 4 or 6 of truth"
        )
    message = {"sensor": sensor, "t": numbers.time(cells[time_at], line) / 1e6}
    message |= {key: numbers.cell(cell, key, line) for key, cell in zip(keys, cells[1:], strict=False)}
    truth = [numbers.cell(cell, "the truth", line) for cell in cells[time_at + 1 : time_at + 5]]
    return Entry(line, message, truth or None)
