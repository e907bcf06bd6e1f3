"""Streams where objects really were, from `tracks` messages as JSON Lines, CSV or a Udacity file."""

import math
from collections.abc import Iterator
from itertools import chain, groupby, islice
from operator import itemgetter
from pathlib import Path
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
BOX_KEYS = ("length", "width", "yaw")
RULES_FILE = "scoring.json"
MAX_LENGTH = 1e6  # m, of a box or a cut-off
_VIEW_FORM = "view is [x, y, yaw, max_range, half_angle]"
_Messages = Iterator[tuple[int | str, Any]]


class View(NamedTuple):
    """The sector in which a frame is labelled."""

    x: float = 0.0
    y: float = 0.0
    yaw: float = 0.0
    max_range: float = math.inf
    half_angle: float = math.inf


class TruthFrame(NamedTuple):
    t: float
    ids: list[int | str | None]  # None for an object that is not followed from frame to frame
    states: NDArray[np.float64]  # px, py, vx, vy, one object a row; an unknown velocity is NaN
    boxes: NDArray[np.float64] | None = None  # length, width, yaw, each NaN if unknown
    ignored: list[bool] | None = None  # objects that need not be found, and on which no track is false
    view: View = View()


class Rules(NamedTuple):
    """How tracks are matched with truth."""

    cutoff: float = 2.0  # m
    moving: float = 0.0  # m/s; slower objects do not count
    by_box: bool = False  # distance is to an object's box, and as many pairs as possible are made


def read_rules(truth: Location) -> Rules:
    """The rules in the scoring.json beside a truth file, or the defaults where there is none."""
    path = Path(truth).with_name(RULES_FILE)
    if str(truth) == "-" or not path.exists():
        return Rules()
    with opened(path) as file:
        given = with_lower_keys(parse_json(file.read(1 << 16).decode("utf-8-sig", "replace")))
        if not isinstance(given, dict) or given.keys() - {"cutoff", "moving"}:
            raise InputError('not {"cutoff": metres, "moving": metres a second}')
        for key, value in given.items():
            least = 1e-6 if key == "cutoff" else 0
            if type(value) not in (int, float) or not least <= value <= MAX_LENGTH:
                raise InputError(f"{key} should be a number from {least:g} to {MAX_LENGTH:g}")
    return Rules(**given, by_box=True)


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
    frame = message if isinstance(message, TruthFrame) else _from_json(message)
    t, ids, states, boxes, _, view = frame
    if not math.isfinite(t) or not (abs(states[:, :2]) < 1e100).all() or np.isinf(states).any():
        raise ValueError("a time or position is missing or not a finite number")
    if boxes is not None and ((boxes[:, :2] < 0).any() or (abs(boxes) > MAX_LENGTH).any()):
        raise ValueError(f"a box's length and width are from 0 to {MAX_LENGTH:g} m, and its yaw is finite")
    if not (math.isfinite(view.x + view.y + view.yaw) and view.max_range >= 0 and view.half_angle >= 0):
        raise ValueError(_VIEW_FORM)
    named = [name for name in ids if name is not None]
    if len(set(named)) < len(named):
        raise ValueError("two objects have the same id")
    return frame


def _from_json(message: Any) -> TruthFrame:
    message = with_lower_keys(message)
    t, tracks, view = float(message["t"]), message["tracks"], message.get("view")
    if tracks and ("px" not in tracks[0] or "id" not in tracks[0]):
        tracks = [with_lower_keys(track) for track in tracks]
    if view is not None and (type(view) is not list or len(view) != len(View._fields)):
        raise ValueError(_VIEW_FORM)
    rows = [(track["px"], track["py"], track.get("vx"), track.get("vy")) for track in tracks]
    boxes = ignored = None
    if any("length" in track or "width" in track or "yaw" in track for track in tracks):
        boxes = np.array([[*map(track.get, BOX_KEYS)] for track in tracks], float)
    if any("ignore" in track for track in tracks):
        ignored = [_flag(track.get("ignore")) for track in tracks]
    ids, states = [track.get("id") for track in tracks], np.array(rows, float).reshape(-1, 4)
    return TruthFrame(t, ids, states, boxes, ignored, View(*map(float, view or ())))


def _flag(value: object) -> bool:
    if value not in (None, 0, 1):
        raise ValueError("ignore is true or false")
    return bool(value)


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
    t_at, id_at, px_at = map(table.names.index, ("t", "id", "px"))
    keys = (*STATE_KEYS, *BOX_KEYS, "ignore")
    given = [n for n, key in enumerate(keys) if key in table.names]
    values_of = itemgetter(*(table.names.index(keys[n]) for n in given))
    for t, run in groupby(table.rows(lines, "id", keys, _refuse), itemgetter(t_at)):
        rows = list(run)
        for row in rows:
            if not row[id_at] and row[px_at] is not None:
                raise InputError(f"line {row[-1]}: id is missing")
        objects = [row for row in rows if row[id_at]]
        values = np.full((len(objects), len(keys)), math.nan)
        values[:, given] = np.array([*map(values_of, objects)], float).reshape(-1, len(given))
        boxes = values[:, 4:7] if "length" in table.names else None
        ignored = (abs(values[:, 7]) > 0).tolist() if "ignore" in table.names else None
        line = rows[0][-1] if len(rows) == 1 else f"lines {rows[0][-1]}-{rows[-1][-1]}"
        yield line, TruthFrame(t, [row[id_at] for row in objects], values[:, :4], boxes, ignored)


def _refuse(line: int, error: MessageError) -> None:
    raise InputError(f"line {line}: {error}")
