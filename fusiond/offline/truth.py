"""Streams where objects really were, from `tracks` messages as JSON Lines, CSV or a Udacity file."""

import math
from collections.abc import Iterator
from itertools import chain, groupby, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusiond.messages import MessageError
from fusiond.offline import udacity
from fusiond.offline.errors import InputError
from fusiond.offline.text import (
    MAX_TITLE_LINES,
    NO_VALUE,
    Header,
    Lines,
    Location,
    Numbers,
    numbered_lines,
    opened,
    parse_json,
    with_lower_keys,
)

STATE_KEYS = ("px", "py", "vx", "vy")
_Messages = Iterator[tuple[int | str, Any]]


class TruthFrame(NamedTuple):
    t: float
    ids: list[int | str]
    states: NDArray[np.float64]  # px, py, vx, vy, one object a row; an unknown velocity is NaN


def read_truth(path: Location) -> Iterator[TruthFrame]:
    """A file's frames, in order of time. Any fault is an InputError, since it would falsify a score."""
    with opened(path) as file:
        latest = -math.inf
        for line, message in _messages(numbered_lines(file)):
            try:
                frame = _frame(message)
                if frame.t < latest:
                    raise ValueError("t is before that of the line above; sort the truth by time")
            except KeyError as error:
                raise InputError(f"line {line}: {error.args[0]} is missing") from None
            except (TypeError, AttributeError, OverflowError):
                raise InputError(f'line {line}: not {{"t", "tracks": [{{"id", "px", "py"}}]}}') from None
            except ValueError as error:
                raise InputError(f"line {line}: {error}") from None
            latest = frame.t
            yield frame
        if latest == -math.inf:
            raise InputError("there is no truth in it")


def _frame(message: Any) -> TruthFrame:
    if isinstance(message, MessageError):
        raise message
    message = with_lower_keys(message)
    t, tracks = float(message["t"]), message["tracks"]
    if tracks and "px" not in tracks[0]:
        tracks = [with_lower_keys(track) for track in tracks]
    ids = [track["id"] for track in tracks]
    rows = [(track["px"], track["py"], track.get("vx"), track.get("vy")) for track in tracks]
    states = np.array(rows, float).reshape(-1, 4)
    if not math.isfinite(t) or not (abs(states[:, :2]) < 1e100).all() or np.isinf(states).any():
        raise ValueError("a time or position is not a finite number")
    if len(set(ids)) < len(ids):
        raise ValueError("two objects have the same id")
    return TruthFrame(t, ids, states)


def _messages(lines: Lines) -> _Messages:
    for number, line in islice(lines, MAX_TITLE_LINES):
        if line.lstrip().startswith("{"):
            return ((number, parse_json(line)) for number, line in chain([(number, line)], lines))
        if udacity.FIRST_LINE.match(line):
            return _from_udacity(chain([(number, line)], lines))
        if header := Header.find(line, ("t", "id", "px", "py")):
            return _from_table(header, lines)
    raise InputError("found neither a JSON object nor a CSV header with the columns t, id, px and py")


def _from_udacity(lines: Lines) -> _Messages:
    for line, message, truth in udacity.read_udacity(lines):
        if truth:
            yield (
                line,
                {"t": message["t"], "tracks": [{"id": 1, **dict(zip(STATE_KEYS, truth, strict=True))}]},
            )


def _from_table(header: Header, lines: Lines) -> _Messages:
    for t, group in groupby(_table_rows(header, lines), lambda row: row[0]):
        rows = list(group)
        yield rows[0][1], {"t": t, "tracks": [track for _, _, track in rows if track]}


def _table_rows(header: Header, lines: Lines) -> Iterator[tuple[float, int, dict[str, Any]]]:
    numbers = Numbers()
    for line, cells in header.rows(lines):
        try:
            if isinstance(cells, MessageError):
                raise cells
            row = {name: cell.strip() for name, cell in zip(header.names, cells, strict=True)}
            given = [key for key in STATE_KEYS if row.get(key, "").lower() not in NO_VALUE]
            track: dict[str, Any] = {key: numbers.cell(row[key], key, line) for key in given}
            yield numbers.time(row["t"], line), line, track | ({"id": row["id"]} if row["id"] else {})
        except MessageError as error:
            raise InputError(f"line {line}: {error}") from None
