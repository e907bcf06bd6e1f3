"""The `predicted` topic: the picture carried forward to the moment of sending, at a steady rate."""

import math
import time
from typing import TYPE_CHECKING

from fusiond.messages import TrackFrame

if TYPE_CHECKING:
    from fusiond.tracker import Tracker


class Predictor:
    def __init__(self, tracker: "Tracker", rate: float) -> None:
        self.due = -math.inf
        self._tracker, self._period = tracker, 1.0 / rate
        self._last: TrackFrame | None = None

    def predict(self, picture: TrackFrame, age: float, now: float) -> TrackFrame:
        """`age` is the seconds since the input arrived that brought `picture` to its time."""
        # Keeps to the beat, but does not make up for beats that were missed.
        self.due = self.due + self._period if now < self.due + self._period else now + self._period
        last = self._last if self._last and self._last.epoch == picture.epoch else None
        if picture.stale or picture.epoch != self._tracker.epoch:
            # Nothing is known of the present, so the tracks stay where they were last put.
            frame = (last if last and last.t >= picture.t else picture)._replace(stale=True)
        else:
            t = picture.t + age
            # Where the sensors keep this machine's time, the delay before arrival is made up too.
            if 0.0 < (delay := time.time() - t) <= self._tracker.config.tracker.max_lateness:
                t += delay
            frame = self._tracker.picture(at=max(t, last.t) if last else t)
        self._last = frame._replace(seq=self._last.seq + 1 if self._last else 1)
        return self._last
