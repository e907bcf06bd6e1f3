"""Input messages as CSV: the message keys as headers, and one detection or pose a row."""

import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

from fusiond.files.entries import Entry
from fusiond.files.errors import InputError
from fusiond.files.tables import Row, Table
from fusiond.files.text import Lines, speller
from fusiond.messages import DETECTION_COLUMNS, GEOGRAPHIC_KEYS, MAX_DETECTIONS, Pose

LOOK_AHEAD = 5000  # rows of other scans that may lie between two of the same
MAX_HELD = 4 * MAX_DETECTIONS  # rows
LONE_SHARE = 0.9  # of a sensor's times that have one row, above which it sends single detections
_MEASURED_KEYS = [key for key, column in DETECTION_COLUMNS.items() if column.holds == "measurement"]
_TEXT_KEYS = [*(key for key, column in DETECTION_COLUMNS.items() if column.holds == "text"), "points"]
_SCAN_KEYS = frozenset(
    {"seq", "phi_start", "phi_step"}
)  # one value for a whole scan, taken from its first row
_NUMERIC_KEYS = frozenset({*Pose._fields, *GEOGRAPHIC_KEYS, *DETECTION_COLUMNS, *_SCAN_KEYS, "ranges"})
_INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,17})(?:[.,]0)?")  # pandas adds .0 in a column with gaps


@dataclass(slots=True)
class _Group:
    """The rows of one sensor and time."""

    sensor: str
    t: float
    rows: list[Row]
    end: int  # how many rows had been read with its last


def read_csv(table: Table, lines: Lines, sensors: Collection[str]) -> Iterator[Entry]:
    faults: deque[Entry] = deque()
    readers = dict[str, Callable[[str], Any]].fromkeys(_TEXT_KEYS, str) | {"label": _read_label}
    rows = table.rows(lines, "sensor", _NUMERIC_KEYS, lambda *fault: faults.append(Entry(*fault)), readers)
    scans = _Scans(table.names, sensors)
    for (sensor, t), run in groupby(rows, itemgetter(table.names.index("sensor"), table.names.index("t"))):
        while faults:
            yield faults.popleft()
        yield from scans.add(sensor, t, list(islice(run, MAX_HELD + 1)))
    yield from faults
    yield from scans.rest()


def _read_label(cell: str) -> str | int:
    return int(integer[1]) if (integer := _INTEGER.fullmatch(cell)) else cell


class _Scans:
    """Gathers rows into messages, in the order of their first rows.

    It looks ahead to tell a sensor that stamps each detection separately from one whose scans happen to be
    short. Taken for scans, the former's rows would each say that every other object was missed.
    """

    def __init__(self, names: list[str], sensors: Collection[str]) -> None:
        self._places = [(n, name) for n, name in enumerate(names) if name not in ("", "sensor", "t")]
        self._any_keys = [key for key in _MEASURED_KEYS if key in names]
        self._spell = speller(sensors)
        self._waiting: deque[_Group] = deque()
        self._open: dict[str, _Group] = {}  # each sensor's newest group, while it waits
        self._read = self._held = 0
        self._times: Counter[str] = Counter()
        self._lone: Counter[str] = Counter()
        self._keys: dict[str, list[str]] = {}  # the columns that each sensor fills

    def add(self, sensor: str, t: float, rows: list[Row]) -> Iterator[Entry]:
        """Takes consecutive rows of one sensor and time, and gives the messages that are then complete."""
        if len(rows) > MAX_HELD:
            raise InputError(f"line {rows[-1][-1]}: more than {MAX_HELD} rows have the same time")
        sensor = self._spell(sensor)
        self._read += len(rows)
        self._held += len(rows)
        group = self._open.get(sensor)
        if group and group.t == t:
            self._count(group, -1)
            group.rows += rows
            group.end = self._read
        else:
            self._open[sensor] = group = _Group(sensor, t, rows, self._read)
            self._waiting.append(group)
        self._count(group, 1)
        while self._waiting and (self._read - self._waiting[0].end > LOOK_AHEAD or self._held > MAX_HELD):
            yield from self._release()

    def rest(self) -> Iterator[Entry]:
        while self._waiting:
            yield from self._release()

    def _count(self, group: _Group, step: int) -> None:
        sensor, row = group.sensor, group.rows[0]
        if len(self._times) < LOOK_AHEAD or sensor in self._times:
            self._times[sensor] += step
            if keys := [name for n, name in self._places if row[n] is not None and name not in _SCAN_KEYS]:
                self._keys[sensor] = keys
                self._lone[sensor] += step * (len(group.rows) == 1)

    def _release(self) -> Iterator[Entry]:
        group = self._waiting.popleft()
        sensor, size = group.sensor, len(group.rows)
        self._held -= size
        if self._open.get(sensor) is group:
            del self._open[sensor]
        *cells, lines = zip(*group.rows, strict=True)
        columns: dict[str, Any] = {
            name: [*cells[n]] for n, name in self._places if cells[n][0] or cells[n].count(None) < size
        }
        envelope = {"sensor": sensor, "t": group.t}
        if "seq" in columns:
            columns["seq"] = [int(n) if n is not None and n.is_integer() else None for n in columns["seq"]]
        if "phi_step" in columns:  # a laser scan, though none of its beams may have a return
            columns.setdefault("ranges", [None] * size)
        elif columns.keys() <= _SCAN_KEYS:
            columns |= {key: [] for key in self._keys.get(sensor, self._any_keys)}
        elif self._lone[sensor] > LONE_SHARE * self._times[sensor] or _is_one_a_row(columns):
            for line, *row in zip(lines, *columns.values(), strict=True):
                yield Entry(line, envelope | dict(zip(columns, row, strict=True)))
            return
        for key in _SCAN_KEYS.intersection(columns):
            columns[key] = columns[key][0]
        yield Entry(lines[0] if size == 1 else f"lines {lines[0]}-{lines[-1]}", envelope | columns)


def _is_one_a_row(columns: dict[str, Any]) -> bool:
    """Whether the rows are poses, or name files of points."""
    has_heading = "yaw" in columns or "heading_deg" in columns
    return "points" in columns or (has_heading and columns.keys().isdisjoint(_MEASURED_KEYS))
