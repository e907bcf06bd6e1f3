"""A running daemon as a source of frames."""

import math
import threading
import time
from typing import Any

from fusiond import wire
from fusiond.viewer.server import Question, frame_of
from fusiond.viewer.situation import Situation

TOPICS = ("columns", "detections", "status")
SILENCE = 3.0  # s; a daemon sends its status every second


class Live:
    """Keeps only the newest of what `take` is given, so that no browser can hold anything up."""

    def __init__(self, name: str) -> None:
        self.version = 0
        self._name = name
        self._heard = -math.inf
        self._situation = Situation()
        self._lock = threading.Lock()

    def take(self, topic: str, data: bytes) -> None:
        with self._lock:
            if topic == "columns":
                self._situation.columns = data
            elif topic == "detections":
                self._situation.take_detections(wire.decode_output(topic, data))
            elif topic == "status":
                self._situation.take_status(wire.decode_output(topic, data))
        self._heard = time.monotonic()
        self.version += 1

    def has_news(self, since: int) -> bool:
        return self.version != since

    def frame(self, question: Question) -> dict[str, Any]:
        with self._lock:
            snapshot = self._situation.snapshot()
        state = (
            "no-daemon"
            if time.monotonic() - self._heard > SILENCE
            else "live"
            if snapshot.columns
            else "idle"
        )
        return frame_of(snapshot, question) | {"state": state, "source": self._name}
