"""The platform's recent poses, and its pose at any time among them."""

import math
from bisect import bisect_right

from fusiond.messages import Pose
from fusiond.models.algebra import wrap
from fusiond.tracking.geometry import PoseValues

MAX_POSES = 100_000
RATE_BASELINE = 0.1  # s; over less, the jitter of positions swamps the velocity derived from them


class PoseHistory:
    def __init__(self, max_age: float) -> None:
        self.max_age = max_age
        self._poses: list[Pose] = []
        self._times: list[float] = []

    @property
    def newest(self) -> Pose | None:
        return self._poses[-1] if self._poses else None

    def time_before(self, t: float) -> float:
        """The time of the last pose at or before t."""
        at = bisect_right(self._times, t)
        return self._times[at - 1] if at else -math.inf

    def add(self, pose: Pose) -> None:
        at = bisect_right(self._times, pose.t)
        self._poses.insert(at, pose)
        self._times.insert(at, pose.t)

    def forget(self, before: float) -> None:
        """Drops, in batches, the poses that no scan at `before` or later can need."""
        stale = max(bisect_right(self._times, before - 3 * self.max_age), len(self._times) - MAX_POSES)
        if stale > 16 + len(self._times) // 8:
            del self._poses[:stale], self._times[:stale]

    def at(self, t: float, needs_rates: bool) -> PoseValues | None:
        """The pose at t: interpolated, or carried on from the nearest if that is within `max_age`."""
        poses, after = self._poses, bisect_right(self._times, t)
        has_before = after > 0 and t - poses[after - 1].t <= self.max_age
        has_after = after < len(poses) and poses[after].t - t <= self.max_age
        if has_before and has_after and poses[after - 1].t < t:
            return self._between(after, t)
        if not (has_before or has_after):
            return None
        nearest = after - 1 if has_before else after
        _, x, y, yaw, vx, vy, yaw_rate = self._with_rates(nearest)
        dt = t - poses[nearest].t
        if math.isnan(vx + yaw_rate):
            if math.isnan(vx) and (needs_rates or abs(dt) > RATE_BASELINE):
                return None
            vx, vy, yaw_rate = (0.0 if math.isnan(rate) else rate for rate in (vx, vy, yaw_rate))
        return x + vx * dt, y + vy * dt, yaw + yaw_rate * dt, vx, vy, yaw_rate

    def _between(self, after: int, t: float) -> PoseValues:
        a, b = self._poses[after - 1], self._poses[after]
        span = b.t - a.t
        share = (t - a.t) / span
        x, y, yaw = a.x + share * (b.x - a.x), a.y + share * (b.y - a.y), a.yaw + share * wrap(b.yaw - a.yaw)
        vx, vy = a.vx + share * (b.vx - a.vx), a.vy + share * (b.vy - a.vy)
        yaw_rate = a.yaw_rate + share * (b.yaw_rate - a.yaw_rate)
        derived = self._derived_rates(after) if math.isnan(vx + yaw_rate) else (vx, vy, yaw_rate)
        if math.isnan(vx):
            vx, vy = derived[:2]
        else:  # a change of velocity bends the path between the two
            bend = 0.5 * share * (1.0 - share) * span
            x, y = x - bend * (b.vx - a.vx), y - bend * (b.vy - a.vy)
        return x, y, yaw, vx, vy, derived[2] if math.isnan(yaw_rate) else yaw_rate

    def _with_rates(self, index: int) -> Pose:
        pose = self._poses[index]
        if not math.isnan(pose.vx + pose.yaw_rate):
            return pose
        rates = zip(pose[4:], self._derived_rates(index), strict=True)
        return Pose(*pose[:4], *(derived if math.isnan(given) else given for given, derived in rates))

    def _derived_rates(self, index: int) -> tuple[float, float, float]:
        """vx, vy and yaw rate from the poses leading up to one, or else from the next. NaN if it is alone."""
        times = self._times
        earliest = bisect_right(times, times[index] - 2 * self.max_age - 1e-6)
        start = max(bisect_right(times, times[index] - RATE_BASELINE) - 1, earliest)
        end = index if start < index else index + 1
        if end == len(times) or times[end] - times[start] > 2 * self.max_age + 1e-6:
            return math.nan, math.nan, math.nan
        a, b = self._poses[start], self._poses[end]
        span = max(b.t - a.t, 1e-6)
        return (b.x - a.x) / span, (b.y - a.y) / span, wrap(b.yaw - a.yaw) / span
