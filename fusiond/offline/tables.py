"""Input messages as CSV: the message keys as headers, and one detection or pose a row."""

from collections import Counter, deque
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from fusiond.messages import MAX_DETECTIONS, MessageError
from fusiond.offline.entries import Entry
from fusiond.offline.errors import InputError
from fusiond.offline.text import NO_VALUE, Header, Lines, Numbers

LOOK_AHEAD = 5000  # rows
LONE_SHARE = 0.9  # of a sensor's times that have one row, above which it sends single detections
_DETECTION_KEYS = ("px", "py", "rho", "phi", "rho_dot")
_POSE_KEYS = frozenset({"x", "y", "yaw", "vx", "vy", "yaw_rate"})
_NUMERIC_KEYS = _POSE_KEYS | {*_DETECTION_KEYS, "score", "seq"}


class _Group(NamedTuple):
    """The rows of one sensor and time."""

    sensor: str
    t: float
    lines: list[int]
    columns: dict[str, list[Any]]  # those that are not empty throughout


def read_table(header: Header, lines: Lines, sensors: Collection[str]) -> Iterator[Entry]:
    """`sensors` are the configured names, which the file may spell in another letter case."""
    senders = _Senders(header)
    waiting: deque[_Group | Entry] = deque()
    rows = 0
    for item in _groups(header, lines, sensors):
        waiting.append(item)
        rows += senders.note(item)
        while rows - _size(waiting[0]) > LOOK_AHEAD:
            rows -= _size(waiting[0])
            yield from senders.entries(waiting.popleft())
    for item in waiting:
        yield from senders.entries(item)


def _size(item: _Group | Entry) -> int:
    return len(item.lines) if isinstance(item, _Group) else 1


class _Senders:
    """Tells a sensor that stamps each detection separately from one whose scans happen to be short.

    Taken for scans, the former's rows would each say that every other object was missed.
    """

    def __init__(self, header: Header) -> None:
        self._times: Counter[str] = Counter()
        self._lone: Counter[str] = Counter()
        self._keys: dict[str, list[str]] = {}
        self._any_keys = [key for key in _DETECTION_KEYS if key in header.names]

    def note(self, item: _Group | Entry) -> int:
        if isinstance(item, _Group) and (len(self._times) < LOOK_AHEAD or item.sensor in self._times):
            self._times[item.sensor] += 1
            if keys := [key for key in item.columns if key != "seq"]:
                self._lone[item.sensor] += len(item.lines) == 1
                self._keys[item.sensor] = keys
        return _size(item)

    def entries(self, item: _Group | Entry) -> Iterator[Entry]:
        if isinstance(item, Entry):
            yield item
            return
        sensor, t, lines, columns = item
        envelope = {"sensor": sensor, "t": t}
        singles = self._lone[sensor] > LONE_SHARE * self._times[sensor]
        if columns.keys() <= {"seq"}:
            columns = columns | {key: [] for key in self._keys.get(sensor, self._any_keys)}
        elif singles or ("yaw" in columns and columns.keys().isdisjoint(_DETECTION_KEYS)):
            for line, row in zip(lines, zip(*columns.values(), strict=True), strict=True):
                yield Entry(line, envelope | dict(zip(columns, row, strict=True)))
            return
        if "seq" in columns:
            columns["seq"] = columns["seq"][0]
        yield Entry(lines[0] if len(lines) == 1 else f"lines {lines[0]}-{lines[-1]}", envelope | columns)


def _groups(header: Header, lines: Lines, sensors: Collection[str]) -> Iterator[_Group | Entry]:
    numbers, spellings = Numbers(), {name.casefold(): name for name in sensors}
    sensor_at, time_at = header.names.index("sensor"), header.names.index("t")
    time_cell, t, size = None, 0.0, 0
    gathered: dict[str, list[tuple[int, list[str]]]] = {}

    def close() -> Iterator[_Group | Entry]:
        for sensor, rows in gathered.items():
            name = sensor if sensor in sensors else spellings.get(sensor.casefold(), sensor)
            yield from _convert(name, t, rows, header.names, numbers)
        gathered.clear()

    for line, cells in header.rows(lines):
        if isinstance(cells, MessageError):
            yield Entry(line, cells)
            continue
        if cells[time_at] != time_cell:
            try:
                now = numbers.time(cells[time_at], line)
            except MessageError as error:
                if cells[time_at].strip().lower() != "t":  # joined files repeat the header
                    yield Entry(line, error)
                continue
            if now != t:
                yield from close()
                size = 0
            time_cell, t = cells[time_at], now
        if (size := size + 1) > 4 * MAX_DETECTIONS:
            raise InputError(f"line {line}: more than {4 * MAX_DETECTIONS} rows have the same time")
        gathered.setdefault(cells[sensor_at].strip(), []).append((line, cells))
    yield from close()


def _convert(
    sensor: str, t: float, rows: list[tuple[int, list[str]]], names: list[str], numbers: Numbers
) -> Iterator[_Group | Entry]:
    lines = [line for line, _ in rows]
    faults: dict[int, MessageError] = {}
    columns = {}
    for key, cells in zip(names, zip(*(cells for _, cells in rows), strict=True), strict=True):
        if key not in ("", "sensor", "t") and any(cells):
            column = _column(key, cells, lines, numbers, faults)
            if any(value is not None and value == value for value in column):
                columns[key] = column
    if faults:
        yield from (Entry(line, faults[line]) for line in sorted(faults))
        kept = [n for n, line in enumerate(lines) if line not in faults]
        lines, columns = [lines[n] for n in kept], {key: [c[n] for n in kept] for key, c in columns.items()}
    if "seq" in columns:
        columns["seq"] = [
            int(seq) if seq is not None and seq.is_integer() else None for seq in columns["seq"]
        ]
    if lines:
        yield _Group(sensor, t, lines, columns)


def _column(
    key: str, cells: Sequence[str], lines: list[int], numbers: Numbers, faults: dict[int, MessageError]
) -> list[Any]:
    try:
        return numbers.parse(cells, lines[0])
    except InputError:
        raise
    except ValueError:
        values: list[Any] = [None] * len(cells)
    for n, cell in enumerate(cells):
        if cell.strip().lower() not in NO_VALUE:
            try:
                values[n] = numbers.cell(cell, key, lines[n])
            except MessageError as error:
                if key in _NUMERIC_KEYS:
                    faults[lines[n]] = error
    return values
