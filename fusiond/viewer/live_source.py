"""A running daemon as a source of frames."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from fusiond import wire
from fusiond.client import Receiver
from fusiond.keys import Credentials
from fusiond.viewer.frames import Question, frame_of
from fusiond.viewer.snapshots import Collector

SILENCE = 3.0  # s; a daemon sends its status every second
RETURNS_LINGER = 3.0  # s after a page last asked for raw returns, when the daemon may stop encoding them
BRIEF_STALENESS = 0.5  # s that the page passes over, so that a late scan does not make it flash
_POLL = 0.1  # s after which a receiving thread looks whether it should stop


class LiveSource:
    """Keeps only the newest of what the daemon sends, so that no browser can hold anything up."""

    def __init__(self, name: str) -> None:
        self.version = 0
        self.heard = threading.Event()
        self._name = name
        self._heard_at = self._returns_asked_at = self._current_at = -math.inf
        self._collector = Collector()
        self._lock = threading.Lock()

    @contextmanager
    def subscribed(self, endpoint: str, credentials: Credentials | None = None) -> Iterator[None]:
        """Receives from the daemon, in threads of its own, until the block is left."""
        stop = threading.Event()

        def receive() -> None:
            while not stop.is_set():
                self._take(receiver.receive_raw(_POLL))

        def receive_returns() -> None:
            while not stop.wait(_POLL):
                if self._returns_wanted():
                    with Receiver(endpoint, "returns", credentials=credentials, wait=0) as returns:
                        while self._returns_wanted() and not stop.is_set():
                            self._take(returns.receive_raw(_POLL))
                    with self._lock:
                        self._collector.forget_returns()

        with Receiver(
            endpoint, ("columns", "detections", "status"), credentials=credentials, wait=0
        ) as receiver:
            threads = [threading.Thread(target=target, daemon=True) for target in (receive, receive_returns)]
            for thread in threads:
                thread.start()
            try:
                yield
            finally:
                stop.set()
                for thread in threads:
                    thread.join()

    def has_news(self, since: int) -> bool:
        return self.version != since

    def frame(self, question: Question) -> dict[str, Any]:
        if question.returns:
            self._returns_asked_at = time.monotonic()
        with self._lock:
            snapshot = self._collector.snapshot()
        frame = frame_of(snapshot, question, "live") | {"source": self._name}
        now = time.monotonic()
        if now - self._heard_at > SILENCE:
            frame["state"] = "no-daemon"
        elif not frame["stale"]:
            self._current_at = now
        elif now - self._current_at < BRIEF_STALENESS:
            frame["state"] = "live"
        return frame

    def _returns_wanted(self) -> bool:
        return time.monotonic() - self._returns_asked_at < RETURNS_LINGER

    def _take(self, received: tuple[str, bytes] | None) -> None:
        if not received:
            return
        topic, packed = received
        message = {} if topic == "columns" else wire.decode_output(topic, packed)
        with self._lock:
            if topic == "columns":
                self._collector.columns = packed
            elif topic == "status":
                self._collector.take_status(message)
            elif topic == "detections":
                self._collector.take_detections(message, packed)
            else:
                points = np.column_stack([message[key] for key in ("px", "py", "pz")])
                self._collector.take_returns(message["epoch"], message["t"], message["sensor"], points)
            self._heard_at = time.monotonic()
            self.version += 1
        self.heard.set()
