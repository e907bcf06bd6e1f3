"""The platform's recent poses, and its pose at any time among them."""

import math
from bisect import bisect_right
from typing import NamedTuple

from fusiond.config.tracker import TrackerConfig
from fusiond.messages import Pose
from fusiond.models.algebra import wrap
from fusiond.models.frames import NO_SHIFT, Placement, Shift
from fusiond.timing.jumps import JumpFinder, PoseNoise

MAX_POSES = 100_000
# Rates that a pose lacks are taken over this share of `max_pose_age`, or more where the poses are noisy.
RATE_BASELINE, LONGEST_BASELINE = 1 / 15, 2 / 3


class _Kept(NamedTuple):
    pose: Pose  # in the engine's frame
    noise: PoseNoise
    shift: Shift  # from there to the frame that the pose came in


class PoseHistory:
    """The engine tracks in a frame that never jumps. `shift` takes that frame to the sender's."""

    def __init__(self, settings: TrackerConfig) -> None:
        self.settings = settings
        self.newest: Pose | None = None  # as it was sent
        self.shift = NO_SHIFT
        self._kept: list[_Kept] = []
        self._times: list[float] = []
        self._jumps = JumpFinder()

    @property
    def max_age(self) -> float:
        return self.settings.max_pose_age

    def time_before(self, t: float) -> float:
        """The time of the last pose at or before t."""
        at = bisect_right(self._times, t)
        return self._times[at - 1] if at else -math.inf

    def add(self, sent: Pose) -> Pose | None:
        """Notes a pose. If it is a jump, returns the pose that was expected in its place."""
        at, expected = bisect_right(self._times, sent.t), None
        if at < len(self._kept):
            _, noise, shift = self._kept[max(at - 1, 0)]
            kept = _Kept(shift.undo(sent), noise, shift)
        else:
            pose, self.newest = self.shift.undo(sent), sent
            if steady := self._jumps.examine(pose, self.settings):
                expected, pose = self.shift.apply(steady), steady
                self.shift = Shift.between(steady, sent)
            kept = _Kept(pose, self._jumps.noise, self.shift)
        self._kept.insert(at, kept)
        self._times.insert(at, sent.t)
        return expected

    def forget(self, before: float) -> None:
        """Drops, in batches, the poses that no scan at `before` or later can need."""
        stale = max(bisect_right(self._times, before - 3 * self.max_age), len(self._times) - MAX_POSES)
        if stale > 16 + len(self._times) // 8:
            del self._kept[:stale], self._times[:stale]

    def as_sent(self, t: float) -> Pose | None:
        """The pose at t in the sender's frame."""
        placed = self.at(t, False)
        return self.shift.apply(Pose(t, *placed[:9])) if placed else None

    def at(self, t: float, needs_rates: bool) -> Placement | None:
        """The pose at t: interpolated, or carried on from the nearest if that is within `max_age`."""
        times, max_age, after = self._times, self.max_age, bisect_right(self._times, t)
        has_before = after > 0 and t - times[after - 1] <= max_age
        has_after = after < len(times) and times[after] - t <= max_age
        if has_before and has_after and times[after - 1] < t:
            return self._between(after, t)
        if not (has_before or has_after):
            return None
        nearest = after - 1 if has_before else after
        pose, noise, _ = self._kept[nearest]
        vx, vy, yaw_rate, speed_variance = self._rates(nearest, pose.vx, pose.vy, pose.yaw_rate)
        dt = t - pose.t
        if math.isnan(vx + yaw_rate):
            if math.isnan(vx) and (needs_rates or abs(dt) > RATE_BASELINE * max_age):
                return None
            vx, vy, yaw_rate = (0.0 if math.isnan(rate) else rate for rate in (vx, vy, yaw_rate))
        x, y, yaw = pose.x + vx * dt, pose.y + vy * dt, pose.yaw + yaw_rate * dt
        return x, y, yaw, vx, vy, yaw_rate, pose.z, pose.roll, pose.pitch, *noise, speed_variance

    def _between(self, after: int, t: float) -> Placement:
        a, (b, noise, _) = self._kept[after - 1].pose, self._kept[after]
        span = b.t - a.t
        share = (t - a.t) / span
        x, y, yaw = a.x + share * (b.x - a.x), a.y + share * (b.y - a.y), a.yaw + share * wrap(b.yaw - a.yaw)
        vx, vy = a.vx + share * (b.vx - a.vx), a.vy + share * (b.vy - a.vy)
        if not math.isnan(vx):  # a change of velocity bends the path between the two
            bend = 0.5 * share * (1.0 - share) * span
            x, y = x - bend * (b.vx - a.vx), y - bend * (b.vy - a.vy)
        vx, vy, yaw_rate, speed_variance = self._rates(
            after, vx, vy, a.yaw_rate + share * (b.yaw_rate - a.yaw_rate)
        )
        roll, pitch = a.roll + share * wrap(b.roll - a.roll), a.pitch + share * wrap(b.pitch - a.pitch)
        return x, y, yaw, vx, vy, yaw_rate, a.z + share * (b.z - a.z), roll, pitch, *noise, speed_variance

    def _rates(self, index: int, vx: float, vy: float, yaw_rate: float) -> tuple[float, float, float, float]:
        """Fills in the rates that are NaN from the poses leading up to one, or else from the next.

        They stay NaN if it is alone. The fourth value is the variance of the velocity on each axis.
        """
        if not math.isnan(vx + yaw_rate):
            return vx, vy, yaw_rate, 0.0
        times, max_age, noise = self._times, self.max_age, self._kept[index].noise
        # Noise costs 1.4 deviations over the baseline, and a tenth of the limit on acceleration its half.
        balanced = math.sqrt(28.0 * math.sqrt(noise.position) / self.settings.platform_acceleration)
        baseline = min(max(balanced, RATE_BASELINE * max_age), LONGEST_BASELINE * max_age)
        longest = 2.000001 * max_age
        earliest = bisect_right(times, times[index] - longest)
        start = max(bisect_right(times, times[index] - 0.999999 * baseline) - 1, earliest)
        end = index if start < index else index + 1
        if end == len(times) or times[end] - times[start] > longest:
            return vx, vy, yaw_rate, 0.0
        a, b = self._kept[start].pose, self._kept[end].pose
        span = max(b.t - a.t, 1e-6 * max_age)
        yaw_rate = wrap(b.yaw - a.yaw) / span if math.isnan(yaw_rate) else yaw_rate
        if math.isnan(vx):
            return (b.x - a.x) / span, (b.y - a.y) / span, yaw_rate, 2.0 * noise.position / span**2
        return vx, vy, yaw_rate, 0.0
