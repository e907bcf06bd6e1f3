"""Published messages as text for a terminal."""

import math
import shutil
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from fusiond.cli import printable

Message = Mapping[str, Any]


def table(headings: Sequence[str], rows: Sequence[Sequence[str]], left: Sequence[str] = ()) -> list[str]:
    """Lines of aligned columns: to the right, except under the headings in `left`."""
    cells = [[printable(cell) for cell in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    formats = [f"{'<' if name in left else '>'}{width}" for name, width in zip(headings, widths, strict=True)]
    return ["  ".join(map(format, row, formats)).rstrip() for row in cells]


def track_lines(message: Message, limit: int = sys.maxsize) -> list[str]:
    """A `tracks` message, with `limit` tracks at most."""
    tracks = message["tracks"]
    rows = [
        [
            str(track["id"]),
            *(f"{track[key]:8.2f}" for key in ("px", "py", "vx", "vy")),
            f"{math.hypot(track['vx'], track['vy']):6.2f}",
            f"{track['existence']:.2f}",
            f"{track['age']:6.1f}",
            " ".join(track["sensors"]),
        ]
        for track in sorted(tracks, key=lambda track: track["id"])[:limit]
    ]
    headings = ("id", "px", "py", "vx", "vy", "speed", "exists", "age", "sensors")
    more = [f"and {len(tracks) - limit} more"] if len(tracks) > limit else []
    title = f"t {message['t']:.3f}   tracks {len(tracks)}   epoch {message['epoch']}   seq {message['seq']}"
    return [title, *table(headings, rows, left=["sensors"]), *more]


def detection_lines(message: Message, limit: int = sys.maxsize) -> list[str]:
    rows = [[f"{x:9.2f}", f"{y:9.2f}"] for x, y in zip(message["px"][:limit], message["py"], strict=False)]
    title = f"t {message['t']:.3f}   {printable(message['sensor'])}   detections {len(message['px'])}"
    return [title, *table(("px", "py"), rows)]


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
        f"shed {status['shed']}   refused {_causes(status['refused'])}",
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
