"""From the configured topics to the daemon."""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from typing import Any

from fusiond.config import Config
from fusiond.files.bags.frames import MAX_HOLD
from fusiond.files.bags.translator import Reading, Translator
from fusiond.messages import MessageError

PATIENCE = 0.2  # s for which a message waits for the transform or heading of its time
MAX_WAITING = 100  # messages of one sensor
TROUBLE_LASTS = 5.0  # s


class Feeder:
    """`send` returns whether the daemon took the message."""

    def __init__(
        self, config: Config, send: Callable[[dict[str, Any]], bool], warn: Callable[[str], None]
    ) -> None:
        self.translator = Translator(config, warn)
        self.counts: Counter[str] = Counter()  # messages sent, and those dropped by cause
        self._send, self._warn = send, warn
        self._waiting: dict[str, deque[tuple[float, Reading]]] = defaultdict(deque)
        self._troubles: dict[str, tuple[float, str]] = {}

    @property
    def troubles(self) -> list[str]:
        """Why messages have lately been dropped."""
        return [text for at, text in self._troubles.values() if time.monotonic() - at < TROUBLE_LASTS]

    def take(self, topic: str, kind: str, message: Any, received: float) -> None:
        for reading in self.translator.take(topic, kind, message, received):
            self._waiting[reading.sensor].append((time.monotonic() + PATIENCE, reading))
        self.pass_on()

    def pass_on(self) -> None:
        """Sends what can be placed, and gives up on what has waited too long."""
        for sensor, queue in self._waiting.items():
            while queue:
                deadline, reading = queue[0]
                overdue = time.monotonic() > deadline or len(queue) > MAX_WAITING
                try:
                    sent = self._send(self.translator.translate(reading, MAX_HOLD if overdue else 0.0))
                    self.counts["sent" if sent else "no_daemon"] += 1
                except ValueError as error:
                    cause = error.cause if isinstance(error, MessageError) else "too_large"
                    if cause in ("no_transform", "no_heading") and not overdue:
                        break
                    self._drop(sensor, cause, f"{sensor}: {error}")
                queue.popleft()

    def _drop(self, sensor: str, cause: str, text: str) -> None:
        self.counts[cause] += 1
        if not any(trouble.startswith(f"{sensor}: ") for trouble in self.troubles):
            self._warn(text)
        self._troubles[sensor] = time.monotonic(), text
