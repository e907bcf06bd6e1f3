"""A sensor's recent range images, where each was taken, and its background while it stays put."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from fusiond.detection import body
from fusiond.detection.tables import UNSEEN, VIEW
from fusiond.jit import Table

SLOTS = 20
INTERVAL = 0.09  # s; a faster sensor's images are kept no more often than this
SWAY = 0.05, 0.005  # m and rad that a fixed sensor's placement may wander
PARKED = 60.0  # s for which a sensor that has moved must stand before it counts as fixed


class History:
    def __init__(self, columns: int, rows: int) -> None:
        self.flat = rows == 1
        self.images = np.full((SLOTS, rows, columns), UNSEEN, np.uint16)
        self.views = np.zeros(SLOTS, VIEW)
        self.background = np.full((rows, columns), UNSEEN, np.uint16)
        self.slot = 0
        self.fixed = True
        self._timers = np.zeros(columns * rows, np.float32)
        self._times = [-math.inf] * SLOTS
        self.body = np.zeros((body.CELLS, body.CELLS), body.PLACE)
        self.odometer = self.driven = 0.0  # m in all, and since the last message
        self._elapsed = 0.0
        self._last: NDArray[np.float64] | None = None
        self._rest = np.eye(3, 4)  # where it has stood since `_rest_time`
        self._rest_time = self._fixed_time = 0.0

    @property
    def image(self) -> Table:
        return self.images[self.slot]

    @property
    def view(self) -> Table:
        """The present view, as an array of one."""
        return self.views[self.slot : self.slot + 1]

    def advance(self, t: float, placement: NDArray[np.float64]) -> None:
        """Makes room for the image of a new message."""
        speed = turn_rate = 0.0
        if self._last is None:
            self._rest, self._rest_time, self._fixed_time = placement.copy(), t, t
        else:
            elapsed = t - self._times[self.slot]
            moved, turned = _change(self._last, placement)
            if elapsed:
                speed, turn_rate = moved / abs(elapsed), turned / abs(elapsed)
            self._elapsed = min(max(elapsed, 0.0), 1.0)  # an outage teaches nothing
            if not 0 <= self._times[self.slot] - self._times[self.slot - 1] < INTERVAL:
                self.slot = (self.slot + 1) % SLOTS
        self._last, self._times[self.slot] = placement.copy(), t
        self.views[self.slot] = (t, *placement[:, 3].tolist(), 0.0, 0.0, speed, turn_rate)

        shift, turn = _change(self._rest, placement)
        if shift > SWAY[0] or turn > SWAY[1]:
            self.fixed, self._rest, self._rest_time = False, self._last, t
        elif not self.fixed and t - self._rest_time > PARKED:
            self.fixed, self._fixed_time = True, t
            self.background.fill(UNSEEN)
        # A pose that only jitters must not teach that the surroundings are carried along.
        self.driven = shift if self._rest is self._last and shift > SWAY[0] else 0.0
        self.odometer += self.driven

    def earlier(self, lags: Iterable[float]) -> Table:
        """The slots of the images taken closest to these times ago, newest first."""
        times, slots, back = self._times, [], 1
        now = times[self.slot]
        for lag in lags:
            while back < SLOTS - 1 and 2 * (now - lag) < times[self.slot - back] + times[self.slot - back - 1]:
                back += 1
            slot = (self.slot - back) % SLOTS
            if lag / 3 < now - times[slot] < 2 * lag and slot not in slots:
                slots.append(slot)
        return np.array(slots, np.int64)

    def background_lesson(self) -> tuple[Table, Table, Table, float, float]:
        """The arguments of `learn_background`."""
        age = float(self._times[self.slot] - self._fixed_time)
        return self.image.ravel(), self.background.ravel(), self._timers, float(self._elapsed), age


def _change(before: NDArray[np.float64], after: NDArray[np.float64]) -> tuple[float, float]:
    """The distance between two placements, and for small turns the angle."""
    a, b, c, x, d, e, f, y, g, h, i, z = (after - before).ravel().tolist()
    return math.hypot(x, y, z), math.hypot(a, b, c, d, e, f, g, h, i) / math.sqrt(2)
