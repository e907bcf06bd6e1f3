"""When a picture that has stopped moving is stale. Reads no clock: the time is passed in."""

import math
from collections import deque

GAPS = 2.5  # of the usual, so that one message may be missing
LEAST_WAIT = 0.1  # s; an operating system alone may pause a process for half of this
FIRST_WAIT = 1.0  # s, until a gap has been seen
SAMPLES = 16
SAMPLE_INTERVAL = LEAST_WAIT / GAPS  # so that a burst of pictures counts as one


class Staleness:
    def __init__(self) -> None:
        self.due = math.inf  # when the picture turns stale unless it moves
        self.moved_at = math.nan
        self._gaps: deque[float] = deque(maxlen=SAMPLES)
        self._wait, self._sample_due = FIRST_WAIT, -math.inf

    def move(self, now: float) -> None:
        """Notes that the picture's time has moved on."""
        if now >= self._sample_due:
            self._sample_due = now + SAMPLE_INTERVAL
            if not math.isnan(self.moved_at):
                self._gaps.append(now - self.moved_at)
                # The usual gap is the second longest, since the longest may have been an outage.
                self._wait = max(GAPS * sorted(self._gaps)[-2:][0], LEAST_WAIT)
        self.moved_at, self.due = now, now + self._wait
