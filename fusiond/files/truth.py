"""Streams where objects really were, from `tracks` messages as JSON Lines, CSV or a Udacity file."""

import math
from collections.abc import Iterator
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusiond.files import udacity
from fusiond.files.entries import place
from fusiond.files.errors import InputError
from fusiond.files.tables import Table
from fusiond.files.text import (
    MAX_TITLE_LINES,
    Lines,
    Location,
    numbered_lines,
    opened,
    parse_json,
    starts_json,
    with_lower_keys,
)
from fusiond.messages import MessageError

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
                raise InputError(f"{place(line)}: {error.args[0]} is missing") from None
            except (TypeError, AttributeError, OverflowError):
                raise InputError(f'{place(line)}: not {{"t", "tracks": [{{"id", "px", "py"}}]}}') from None
            except ValueError as error:
                raise InputError(f"{place(line)}: {error}") from None
            latest = frame.t
            yield frame
        if latest == -math.inf:
            raise InputError("there is no truth in it")


def _frame(message: Any) -> TruthFrame:
    if isinstance(message, MessageError):
        raise message
    t, ids, states = frame = message if isinstance(message, TruthFrame) else _from_json(message)
    if not math.isfinite(t) or not (abs(states[:, :2]) < 1e100).all() or np.isinf(states).any():
        raise ValueError("a time or position is missing or not a finite number")
    if len(set(ids)) < len(ids):
        raise ValueError("two objects have the same id")
    return frame


def _from_json(message: Any) -> TruthFrame:
    message = with_lower_keys(message)
    t, tracks = float(message["t"]), message["tracks"]
    if tracks and "px" not in tracks[0]:
        tracks = [with_lower_keys(track) for track in tracks]
    rows = [(track["px"], track["py"], track.get("vx"), track.get("vy")) for track in tracks]
    return TruthFrame(t, [track["id"] for track in tracks], np.array(rows, float).reshape(-1, 4))


def _messages(lines: Lines) -> _Messages:
    for number, line in islice(lines, MAX_TITLE_LINES):
        if starts_json(number, line):
            return ((number, parse_json(line)) for number, line in chain([(number, line)], lines))
        if udacity.FIRST_LINE.match(line):
            return _from_udacity(chain([(number, line)], lines))
        if table := Table.find(line, ("t", "id", "px", "py")):
            return _from_table(table, lines)
    raise InputError("found neither a JSON object nor a CSV header with the columns t, id, px and py")


def _from_udacity(lines: Lines) -> _Messages:
    for line, message, truth in udacity.read_udacity(lines):
        if isinstance(message, MessageError):
            yield line, message
        elif truth:
            yield line, TruthFrame(message["t"], [1], np.array([truth]))


def _from_table(table: Table, lines: Lines) -> _Messages:
    """A row that has only a time says that there was no object."""
    t_at, id_at = table.names.index("t"), table.names.index("id")
    given = [n for n, key in enumerate(STATE_KEYS) if key in table.names]
    state_of = itemgetter(*(table.names.index(STATE_KEYS[n]) for n in given))
    for t, run in groupby(table.rows(lines, "id", STATE_KEYS, _refuse), itemgetter(t_at)):
        rows = list(run)
        for row in rows:
            if not row[id_at] and state_of(row)[0] is not None:
                raise InputError(f"line {row[-1]}: id is missing")
        objects = [row for row in rows if row[id_at]]
        states = np.full((len(objects), 4), math.nan)
        states[:, given] = np.array([*map(state_of, objects)], float).reshape(-1, len(given))
        line = rows[0][-1] if len(rows) == 1 else f"lines {rows[0][-1]}-{rows[-1][-1]}"
        yield line, TruthFrame(t, [row[id_at] for row in objects], states)


def _refuse(line: int, error: MessageError) -> None:
    raise InputError(f"line {line}: {error}")
