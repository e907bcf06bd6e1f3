"""Published messages as text for a terminal."""

import heapq
import math
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any

from fusiond import wire
from fusiond.cli import printable

Message = Mapping[str, Any]

# A narrow terminal cuts the last ones off.
_TRACK_COLUMNS: dict[str, Callable[[Message], str]] = {
    "id": "{id}".format_map,
    "class": "{class:10}".format_map,
    **{key: f"{{{key}:7.2f}}".format_map for key in ("px", "py")},
    "speed": lambda track: f"{math.hypot(track['vx'], track['vy']):5.2f}",
    "box": "{length:4.1f} x{width:4.1f} x{height:4.1f}".format_map,
    "sensors": lambda track: " ".join(track["sensors"]),
    "moving": "{moving:.2f}".format_map,
    "exists": "{existence:.2f}".format_map,
    **{key: f"{{{key}:6.2f}}".format_map for key in ("vx", "vy", "yaw")},
    "age": "{age:5.1f}".format_map,
}
_LABELS: dict[str, Callable[[Message], str]] = {
    "labels": lambda track: " ".join(f"{sensor}={label}" for sensor, label in track["labels"].items())
}


def table(headings: Sequence[str], rows: Sequence[Sequence[str]], left: Sequence[str] = ()) -> list[str]:
    """Lines of aligned columns: to the right, except under the headings in `left`."""
    cells = [[printable(cell) for cell in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    formats = [f"{'<' if name in left else '>'}{width}" for name, width in zip(headings, widths, strict=True)]
    return ["  ".join(map(format, row, formats)).rstrip() for row in cells]


def track_lines(message: Message, limit: int = sys.maxsize) -> list[str]:
    """A `tracks` or `columns` message, with `limit` tracks at most."""
    if "tracks" in message:
        count, tracks = len(message["tracks"]), heapq.nsmallest(limit, message["tracks"], itemgetter("id"))
    else:
        count, tracks = len(message["id"]), wire.tracks_in(message, message["id"].argsort()[:limit])
    columns = _TRACK_COLUMNS | (_LABELS if any(track["labels"] for track in tracks) else {})
    rows = [[show(track) for show in columns.values()] for track in tracks]
    more = [f"and {count - limit} more"] if count > limit else []
    title = f"t {message['t']:.3f}   tracks {count}   epoch {message['epoch']}   seq {message['seq']}"
    title += "   STALE: nothing is being fused" * message["stale"]
    return [title, *table([*columns], rows, left=["class", "sensors", "labels"]), *more]


def detection_lines(message: Message, limit: int = sys.maxsize, topic: str = "detections") -> list[str]:
    """A `detections` or `returns` message, with `limit` rows at most."""
    keys = [key for key in ("px", "py", "pz") if key in message]
    rows = [
        [f"{value:9.2f}" for value in row] for row in zip(*(message[k][:limit] for k in keys), strict=True)
    ]
    title = f"t {message['t']:.3f}   {printable(message['sensor'])}   {topic} {len(message['px'])}"
    return [title, *table(keys, rows)]


def status_lines(status: Message) -> list[str]:
    latency, recording = status["latency"], status["recording"]
    rows = [
        [
            name,
            sensor["verdict"],
            f"{sensor['rate']:.1f}",
            _shown(sensor["lateness"], ".3f"),
            *(str(sensor[key]) for key in ("received", "lost", "repeated", "shed")),
            _shown(sensor["associated"], ".0%"),
            _shown(sensor["nis"], ".2f"),
            _causes(sensor["refused"]),
        ]
        for name, sensor in status["sensors"].items()
    ]
    headings = ("sensor", "verdict", "per s", "late s", "received", "lost", "repeated", "shed", "associated")
    p50, p99 = (_shown(latency[key] and latency[key] * 1e3, ".3f") for key in ("p50", "p99"))
    return [
        f"{'healthy' if status['healthy'] else 'NOT HEALTHY'}   up {status['uptime']:.0f} s   "
        f"tracks {status['tracks']}   backlog {status['backlog']}   latency p50 {p50} ms, p99 {p99} ms",
        f"received {status['received']}   fused {status['fused']}   pending {status['pending']}   "
        f"shed {status['shed']}   refused {_causes(status['refused'])}"
        + (f"   pose jumps {status['pose_jumps']}" if status.get("pose_jumps") else ""),
        *([printable(f"recording to {recording['directory']}")] if recording else []),
        *([printable(f"reload refused: {status['reload_refused']}")] if status["reload_refused"] else []),
        "",
        *table((*headings, "NIS", "refused"), rows, left=["sensor", "verdict", "refused"]),
        *([""] if status["problems"] else []),
        *map(printable, status["problems"]),
    ]


def room() -> int:
    """How many rows of a table fit the terminal."""
    return max(shutil.get_terminal_size().lines - 4, 1)


def redraw(lines: Sequence[str]) -> None:
    """Replaces what the terminal shows."""
    width, height = shutil.get_terminal_size()
    sys.stdout.write(
        "\x1b[H" + "".join(f"{line[: width - 1]}\x1b[K\n" for line in lines[: height - 1]) + "\x1b[J"
    )
    sys.stdout.flush()


def _shown(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)


def _causes(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {cause}" for cause, count in counts.items()) or "0"
