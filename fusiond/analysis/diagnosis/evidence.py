"""A bounded sample of each sensor's latest detections, and of the platform's poses."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from fusiond.analysis.placement import (
    Flags,
    Floats,
    Indices,
    Platform,
    corrected,
    local_points,
    measurements,
    pose_table,
    sweep_delays,
)
from fusiond.config import Config
from fusiond.config.sensors import Detector, Lidar, Radar
from fusiond.messages import Pose, Scan

SLICE = 0.1  # s, of which each sensor keeps:
SLICE_ROWS, SLICE_MESSAGES = 96, 48
POSE_INTERVAL = 0.04  # s, at least
LEAST_SPAN, MOST_SPAN = 5.0, 60.0  # s kept; more than the least only while that holds under ENOUGH_ROWS
ENOUGH_ROWS = 600
LEAST_MOTION = 1.0  # log odds, from which a segment counts as moving
SPEED_ERROR = 0.03  # of the platform's speed
MAX_WAITING = 512  # messages between two calls of `gather`


class Detections(NamedTuple):
    """Some of one sensor's, in order of time."""

    sensor: Detector
    t: Floats  # on its own clock
    z: Floats  # see `measurements`
    lengths: Floats  # of their boxes, or 0
    still: Flags  # segments with no evidence of motion

    @property
    def times(self) -> Floats:
        """On the common clock."""
        return self.t + self.sensor.time_offset

    @property
    def period(self) -> float:
        """Seconds in which it looks everywhere once, but no less than SLICE."""
        if self.sensor.rotation:
            return max(self.sensor.rotation.period, SLICE)
        gaps = np.diff(self.t)
        gaps = np.sort(gaps[gaps > 0])
        return max(float(gaps[len(gaps) // 2]), SLICE) if len(gaps) else SLICE

    def some(self, chosen: Indices) -> "Detections":
        return Detections(
            self.sensor, *(column[chosen] for column in (self.t, self.z, self.lengths, self.still))
        )

    def moves(self, platform: Platform) -> Flags:
        """False for the raw returns that seem to stand still."""
        sensor = self.sensor
        if not (isinstance(sensor, Radar) and sensor.reports == "points"):
            return ~self.still
        placed, rate = platform.at(self.times).carrying(sensor), corrected(self.z, sensor)[:, 2]
        if not sensor.rho_dot_compensated:
            rate = (
                rate
                + (placed.velocity * np.exp(-1j * (placed.yaw + np.angle(local_points(self.z, sensor))))).real
            )
        return np.asarray(abs(rate) > 3 * sensor.std.rho_dot + SPEED_ERROR * abs(placed.velocity))

    def spread(self, count: int) -> "Detections":
        """At most this many, from all through it."""
        return self if len(self.t) <= count else self.some(scattered(len(self.t), count))

    def pairs(self, t: Floats, reach: float) -> tuple[Indices, Indices]:
        """The indices of each of the times, and of each detection within `reach` seconds of it."""
        times = self.times
        first, counts = np.searchsorted(times, t - reach), np.searchsorted(times, t + reach)
        counts = np.minimum(counts - first, 2 * SLICE_ROWS)
        owners = np.arange(len(t)).repeat(counts)
        return owners, np.arange(len(owners)) + (first - (counts.cumsum() - counts)).repeat(counts)


def still_segments(scan: Scan) -> Flags:
    motion = scan.column("motion")
    return np.zeros(scan.rows, bool) if motion is None else motion < LEAST_MOTION


def scattered(total: int, count: int) -> Indices:
    """Sorted indices. Steps of the golden ratio cannot fall in with the order of a scan's rows."""
    return np.unique((np.arange(count) * ((5**0.5 - 1) / 2) % 1.0 * total).astype(np.intp))


class _Intake:
    """One sensor's messages that wait to be gathered."""

    __slots__ = ("room", "slice_end", "waiting")

    def __init__(self) -> None:
        self.waiting: deque[Scan] = deque(maxlen=MAX_WAITING)
        self.slice_end, self.room = -math.inf, 0


class Evidence:
    def __init__(self, config: Config) -> None:
        self.detections = {
            name: Detections(sensor, np.empty(0), np.empty((0, 3)), np.empty(0), np.empty(0, bool))
            for name, sensor in config.detectors.items()
            if isinstance(sensor, Lidar | Radar)
        }
        self.platform = Platform(pose_table([]))
        self.scanned: dict[str, tuple[float, float]] = {}  # the times of each one's first and newest scans
        self._intakes = {name: _Intake() for name in self.detections}
        self._poses: deque[Pose] = deque(maxlen=MAX_WAITING)
        self._pose_due = -math.inf
        self._needs_poses, self._max_pose_age = bool(config.pose_source), config.tracker.max_pose_age

    def offer(self, name: str, message: Scan | Pose) -> None:
        """Runs for every message that is fused, so it only keeps a reference."""
        intake, t = self._intakes.get(name), message[0]
        if intake is None:
            if t >= self._pose_due and isinstance(message, Pose):
                self._pose_due = t + POSE_INTERVAL
                self._poses.append(message)
            return
        if t >= intake.slice_end:
            intake.slice_end, intake.room = t + 0.9 * SLICE, SLICE_ROWS  # 10 Hz with jitter is kept whole
        if intake.room > 0 and isinstance(message, Scan):
            intake.room -= max(message.rows, SLICE_ROWS // SLICE_MESSAGES)
            intake.waiting.append(message)

    def gather_poses(self) -> None:
        if self._poses:
            poses = np.concatenate([self.platform.poses, pose_table(self._poses)])
            self._poses.clear()
            self.platform = Platform(poses[poses[:, 0] > poses[-1, 0] - MOST_SPAN])

    def gather(self, name: str) -> None:
        """Takes in the scans that wait, and forgets what is no longer needed."""
        old, waiting = self.detections[name], self._intakes[name].waiting
        if not waiting:
            return
        sensor, parts = old.sensor, [_kept_rows(scan, old.sensor) for scan in waiting]
        times, new = np.array([scan.t for scan in waiting]) - sensor.time_offset, np.concatenate(parts)
        self.scanned[name] = self.scanned.get(name, (waiting[0].t,))[0], waiting[-1].t
        waiting.clear()
        t = np.append(old.t, times.repeat([len(part) for part in parts]) - sweep_delays(new[:, :3], sensor))
        order, newest = np.argsort(t, kind="stable"), times.max()
        start = min(newest - LEAST_SPAN, t[order[-ENOUGH_ROWS]] if len(t) > ENOUGH_ROWS else -math.inf)
        z, lengths, still = (
            np.concatenate([old.z, new[:, :3]]),
            np.append(old.lengths, new[:, 3]),
            np.append(old.still, new[:, 4] > 0),
        )
        joined = Detections(sensor, t, z, lengths, still)
        self.detections[name] = joined.some(order[t[order] >= max(start, newest - MOST_SPAN)])

    def placeable(self, name: str) -> Detections:
        """The sensor's detections for which the platform's pose is known."""
        found = self.detections[name]
        if not self._needs_poses:
            return found
        known = self.platform.knows(found.times, self._max_pose_age) & bool(len(self.platform.poses))
        return found.some(known)


def _kept_rows(scan: Scan, sensor: Detector) -> Floats:
    """Measurements, length and `still`. Sensors that each keep their nearest objects keep the same ones."""
    z, lengths = np.zeros((scan.rows, 5)), scan.column("length")
    z[:, 4] = still_segments(scan)
    z[:, :3] = measurements(scan, sensor)
    if lengths is not None:
        z[:, 3] = np.fmax(lengths, 0.0)
    if sensor.neutral_score is not None and (scores := scan.column("score")) is not None:
        z = z[~(scores < sensor.neutral_score)]
    if len(z) <= SLICE_ROWS:
        return z
    if sensor.reports == "points":
        return z[scattered(len(z), SLICE_ROWS)]
    distance = z[:, 0] if isinstance(sensor, Radar) else np.hypot(z[:, 0], z[:, 1])
    return z[np.argpartition(distance, SLICE_ROWS)[:SLICE_ROWS]]
