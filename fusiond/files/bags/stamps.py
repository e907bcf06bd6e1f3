"""When a ROS message was measured."""

from collections.abc import Callable
from typing import Any

STUCK = 0.5  # s for which messages may go on arriving with one stamp


def stamp_of(message: Any) -> float:
    """Its header's time in seconds, or zero."""
    header = getattr(message, "header", None)
    return float(header.stamp.sec + header.stamp.nanosec / 1e9) if header else 0.0


class Stamps:
    """A stamp that is zero, or stands still, gives way to the time at which its message was received."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self.lags: dict[str, float] = {}  # s from a topic's stamp to its receipt, where it has sound ones
        self._warn = warn
        self._last: dict[str, tuple[float, float]] = {}  # a stamp, and when it was first received

    def time(self, topic: str, message: Any, received: float) -> float:
        stamp, last = stamp_of(message), self._last.get(topic)
        if not stamp:
            lag = self.lags.get(topic)
            if lag is not None and abs(received - lag) < STUCK and last is None:
                return 0.0  # the clock does start here
            if hasattr(message, "header"):
                self._warn(f"{topic} has stamps of zero; the time of recording stands in for them")
            return received - (lag or 0.0)
        if not last or last[0] != stamp:
            self._last[topic] = stamp, received
            if last:
                self.lags[topic] = received - stamp
        elif received - last[1] > STUCK:
            self._warn(f"{topic} has stamps that stand still; the time of recording stands in for them")
            return received - self.lags.get(topic, 0.0)
        return stamp
