"""How one sensor's messages are read, and what is noted about their keys."""

import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusiond.messages import Event, Pose, Scan
from fusiond.timing.sources import Source

MAX_UNKNOWN_KEYS = 32  # remembered for each sensor
MAX_OVERTAKEN = 1000  # a `seq` further back than this is a sender that has restarted


@dataclass(slots=True)
class Channel:
    source: Source
    read: Callable[[Mapping[str, Any], float], Scan | Pose]
    keys: set[Any]  # known, or already reported as unknown
    time_offset: float
    room_for_keys: int = MAX_UNKNOWN_KEYS
    seq: int | None = None

    def count_lost(self, seq: Any) -> None:
        if not isinstance(seq, (int, float, np.integer)) or not -1e19 < seq < 1e19:
            return
        report, step = self.source.report, 1 if self.seq is None else int(seq) - self.seq
        if step < 0 and step > -MAX_OVERTAKEN and seq > 1:
            report.lost -= report.lost > 0
        else:
            report.lost += min(max(step - 1, 0), 1 << 32)
            self.seq = int(seq)

    def report_unknown_keys(self, message: Mapping[Any, Any], notify: Callable[[Event], None]) -> None:
        for key in message:
            if key not in self.keys and self.room_for_keys and len(str(key)) < 1024:
                self.keys.add(key)
                self.room_for_keys -= 1
                notify(Event("unknown_key", self.source.name, f"ignoring {reprlib.repr(key)}"))
