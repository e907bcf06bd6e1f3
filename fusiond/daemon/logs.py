"""Logs: readable on a terminal, JSON otherwise, and never a reason for the loop to wait."""

import os
import queue
import sys
import threading
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import structlog
from structlog.typing import EventDict

MAX_WAITING_LINES = 2000
REPEAT_INTERVAL = 10.0  # s between two lines about the same thing
_SYSLOG_LEVELS = {"error": 3, "warning": 4, "info": 6}

log = structlog.get_logger()


class _Sink:
    """Writes lines to standard error from a thread, as a pipe that nobody reads would block."""

    def __init__(self) -> None:
        self._lines: queue.Queue[str | None] = queue.Queue(MAX_WAITING_LINES)
        self._dropped = 0
        self._thread = threading.Thread(target=self._write, daemon=True)
        self._thread.start()
        self._journal = _goes_to_journal()
        self._render: Any = structlog.processors.JSONRenderer()
        if sys.stderr.isatty():
            self._render = structlog.dev.ConsoleRenderer(
                repr_native_str=True, sort_keys=False, pad_event_to=16
            )

    def __call__(self, logger: Any, level: str, entry: EventDict) -> Any:
        prefix = f"<{_SYSLOG_LEVELS[level]}>" if self._journal else ""
        if self._dropped:
            entry["lines_dropped"] = self._dropped
        try:
            self._lines.put_nowait(f"{prefix}{self._render(logger, level, entry)}\n")
            self._dropped = 0
        except queue.Full:
            self._dropped += 1
        raise structlog.DropEvent

    def close(self) -> None:
        with suppress(queue.Full):
            self._lines.put(None, timeout=1.0)
            self._thread.join(2.0)

    def _write(self) -> None:
        for line in iter(self._lines.get, None):
            with suppress(OSError):  # not through sys.stderr, whose lock would hold up the exit
                os.write(2, line.encode(errors="backslashreplace"))


def _goes_to_journal() -> bool:
    stderr = os.fstat(2)
    return os.environ.get("JOURNAL_STREAM") == f"{stderr.st_dev}:{stderr.st_ino}"


@contextmanager
def logging_to_stderr() -> Iterator[None]:
    sink = _Sink()
    stamp = structlog.processors.TimeStamper(
        "%H:%M:%S" if sys.stderr.isatty() else "iso", not sys.stderr.isatty()
    )
    structlog.configure(
        [structlog.processors.add_log_level, stamp, structlog.processors.format_exc_info, sink]
    )
    try:
        yield
    finally:
        sink.close()


class Throttle:
    """Logs a warning about each subject at a limited rate. Subjects must come from a bounded set."""

    def __init__(self) -> None:
        self._quiet_until: dict[Hashable, float] = {}
        self._held_back: dict[Hashable, int] = {}

    def warn(self, subject: Hashable, event: str, **fields: Any) -> None:
        now = time.monotonic()
        if now < self._quiet_until.get(subject, 0.0):
            self._held_back[subject] = self._held_back.get(subject, 0) + 1
            return
        self._quiet_until[subject] = now + REPEAT_INTERVAL
        if more := self._held_back.pop(subject, 0):
            fields["more_since_last"] = more
        log.warning(event, **fields)
