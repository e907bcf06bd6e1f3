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
        self.columns, self.flat = columns, rows == 1
        self.images = np.full((SLOTS, rows, columns), UNSEEN, np.uint16)
        self.views = np.zeros(SLOTS, VIEW)
        self.background = np.full((rows, columns), UNSEEN, np.uint16)
        self.slot = 0
        self._timers = np.zeros(columns * rows, np.float32)
        self._times = [-math.inf] * SLOTS
        self.body = np.zeros((body.CELLS, body.CELLS), body.PLACE)
        self.odometer = self.driven = 0.0  # m in all, and since the last message
        self._elapsed = 0.0
        self._last: NDArray[np.float64] | None = None
        self._rest = np.eye(3, 4)  # where it stands
        self._rested = 0.0  # s; negative until it counts as fixed

    @property
    def fixed(self) -> bool:
        return self._rested >= 0.0

    @property
    def image(self) -> Table:
        return self.images[self.slot]

    @property
    def view(self) -> Table:
        """The present view, as an array of one."""
        return self.views[self.slot : self.slot + 1]

    def advance(self, t: float, placement: NDArray[np.float64]) -> None:
        """Makes room for the image of a new message."""
        vx = vy = yaw_rate = 0.0
        if self._last is None:
            self._rest = placement.copy()
        else:
            elapsed = t - self._times[self.slot]
            if elapsed:
                (a, b, c, x), (d, e, f, y), _ = placement.tolist()
                (g, h, i, last_x), (j, k, m, last_y), _ = self._last.tolist()
                turned = (d * g + e * h + f * i - a * j - b * k - c * m) / 2  # the sine of the turn about z
                vx, vy, yaw_rate = (x - last_x) / elapsed, (y - last_y) / elapsed, turned / elapsed
            self._elapsed = min(max(float(elapsed), 0.0), 1.0)  # an outage teaches nothing
            if not 0 <= self._times[self.slot] - self._times[self.slot - 1] < INTERVAL:
                self.slot = (self.slot + 1) % SLOTS
        self._last, self._times[self.slot] = placement.copy(), t
        self.views[self.slot] = (t, *placement[:, 3].tolist(), 0.0, 0.0, 0.0, vx, vy, yaw_rate)

        shift, turn = _change(self._rest, placement)
        # A pose that only jitters must not teach that the surroundings are carried along.
        self.driven = shift if shift > SWAY[0] else 0.0
        self.odometer += self.driven
        self._rested += self._elapsed
        if self.driven or turn > SWAY[1]:
            if self.fixed:
                self.background.fill(UNSEEN)
            self._rest, self._rested = self._last, -PARKED

    def earlier(self, lags: Iterable[float]) -> Table:
        """The slots of the images taken closest to these times ago, newest first."""
        times, slots, back = self._times, [], 1
        now = times[self.slot]
        for lag in lags:
            while (
                back < SLOTS - 1 and 2 * (now - lag) < times[self.slot - back] + times[self.slot - back - 1]
            ):
                back += 1
            slot = (self.slot - back) % SLOTS
            if lag / 3 < now - times[slot] < 2 * lag and slot not in slots:
                slots.append(slot)
        return np.array(slots, np.int64)

    def background_lesson(self) -> tuple[Table, Table, Table, float, float]:
        """The arguments of `learn_background`."""
        return self.image.ravel(), self.background.ravel(), self._timers, self._elapsed, self._rested


def _change(before: NDArray[np.float64], after: NDArray[np.float64]) -> tuple[float, float]:
    """The distance between two placements, and for small turns the angle."""
    a, b, c, x, d, e, f, y, g, h, i, z = (after - before).ravel().tolist()
    return math.hypot(x, y, z), math.hypot(a, b, c, d, e, f, g, h, i) / math.sqrt(2)
