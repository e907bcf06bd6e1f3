"""The part of a file that tuning works on, checked and held as arrays. Points are complex numbers, x + iy."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from fusiond import intake
from fusiond.config import Config, load_config
from fusiond.config.sensors import Detector, Lidar, Radar
from fusiond.files.complaints import Complaints, Warn
from fusiond.files.readers import read_entries, trusted_config
from fusiond.files.recording import Reload, Start
from fusiond.files.text import Location
from fusiond.messages import MessageError, Pose, Scan

# numpy's annotations lose the element type in arithmetic, so these names only say what is meant.
Floats = NDArray[Any]
Indices = NDArray[Any]
Points = NDArray[Any]
Message = dict[str, Any]

ENOUGH_DETECTIONS = 150_000  # reading stops here, once ENOUGH_SECONDS have been read too
ENOUGH_SECONDS = 4.0
MAX_DETECTIONS = 1_500_000
MAX_MESSAGES = 300_000
MAX_UNSCANNED = 60_000  # messages of detections, each of which costs every pass a call of the engine
WILD_TIME = 30.0  # s from its neighbours' times
CLOCK_RESET = 2.0  # s backwards, beyond `max_lateness`
SAME_SWEEP = 0.015  # s within which single detections belong together


@dataclass
class Stream:
    """One sensor's detections in order of time, as it sent them."""

    t: Floats
    z: Floats  # three columns, NaN where one was left out
    score: Floats  # NaN where there is none
    scan_times: Floats | None  # empty scans included; None for detections that come one by one
    lead: float  # s by which its times were ahead of the first sensor's on arrival

    @cached_property
    def sweeps(self) -> Indices:
        """For each detection, a number that it shares with those of the same look at the scene."""
        if self.scan_times is not None:
            return np.searchsorted(self.scan_times, self.t)
        return np.asarray((self.t - self.t[0]) // SAME_SWEEP, np.intp)

    @property
    def has_range_rate(self) -> bool:
        return bool(np.isfinite(self.z[:, 2]).any())

    def first(self, count: int) -> "Stream":
        """Its beginning, up to about this many detections."""
        if count >= len(self.t):
            return self
        end = max(self.t[count], self.t[0] + ENOUGH_SECONDS)
        kept, times = self.t <= end, self.scan_times
        scan_times = None if times is None else times[times <= end]
        return Stream(self.t[kept], self.z[kept], self.score[kept], scan_times, self.lead)

    def without_range_rate(self) -> "Stream":
        return Stream(self.t, self.z * (1.0, 1.0, math.nan), self.score, self.scan_times, self.lead)

    def messages(self, name: str, sensor: Detector) -> Iterator[tuple[float, Message]]:
        """Input messages, each with its time on the common clock."""
        columns = dict(zip(sensor.columns, self.z.T, strict=False)) | {"score": self.score}
        columns = {key: column for key, column in columns.items() if np.isfinite(column).any()}
        if self.scan_times is None:
            for t, *row in np.column_stack([self.t, *columns.values()]).tolist():
                values = {key: value for key, value in zip(columns, row, strict=True) if value == value}
                yield t + sensor.time_offset, {"sensor": name, "t": t, **values}
            return
        start = 0
        for t, end in zip(
            self.scan_times.tolist(), np.searchsorted(self.t, self.scan_times, "right"), strict=True
        ):
            scan = {
                key: c[start:end].tobytes()
                for key, c in columns.items()
                if start == end or c[start] == c[start]
            }
            yield t + sensor.time_offset, {"sensor": name, "t": t, **scan}
            start = end


class Placement(NamedTuple):
    """The platform, or a sensor on it, at each of several times."""

    position: Points
    velocity: Points
    yaw: Floats
    yaw_rate: Floats

    @property
    def heading(self) -> Points:
        return np.exp(1j * self.yaw)

    def carrying(self, sensor: Detector) -> "Placement":
        arm = complex(sensor.mount.x, sensor.mount.y) * self.heading
        swing = 1j * self.yaw_rate * arm
        return Placement(
            self.position + arm, self.velocity + swing, self.yaw + sensor.mount.yaw, self.yaw_rate
        )


class Platform:
    """Its path through the world. Without poses it stands at the origin."""

    def __init__(self, poses: list[Pose], time_offset: float = 0.0) -> None:
        self.poses = sorted({pose.t: pose for pose in poses}.values())
        t, x, y, yaw, vx, vy, yaw_rate = np.transpose(self.poses or [Pose(*[0.0] * 7)])
        self._t, position, yaw = t + time_offset, x + 1j * y, np.unwrap(yaw)
        self._path = Placement(position, self._rate(vx + 1j * vy, position), yaw, self._rate(yaw_rate, yaw))

    def at(self, t: Floats) -> Placement:
        position, velocity, yaw, yaw_rate = (np.interp(t, self._t, column) for column in self._path)
        beyond = t - t.clip(self._t[0], self._t[-1])
        return Placement(position + velocity * beyond, velocity + 0j, yaw + yaw_rate * beyond, yaw_rate)

    def has_yaw_in_degrees(self) -> bool:
        """Whether it heads where it goes only when read so, as a compass does or anticlockwise from x."""
        moving = abs(self._path.velocity) > 0.5
        yaw = np.array([pose.yaw for pose in self.poses] or [0.0])[moving]
        if len(yaw) < 20 or abs(yaw).max() < 7.0:
            return False
        course, turned = np.angle(self._path.velocity[moving]), np.radians(yaw)
        given, *others = (np.cos(course - it).mean() for it in (yaw, turned, math.pi / 2 - turned))
        return bool(given < 0.7 and max(others) > 0.9)

    def messages(self, name: str, start: float, end: float) -> Iterator[tuple[float, Message]]:
        first, last = np.searchsorted(self._t, (start, end))
        for n in range(max(first - 2, 0), min(last + 2, len(self.poses))):
            given = {key: value for key, value in self.poses[n]._asdict().items() if value == value}
            yield float(self._t[n]), {"sensor": name, **given}

    def _rate(self, given: Any, values: Any) -> Any:
        before, after = (np.interp(self._t + dt, self._t, values) for dt in (-0.05, 0.05))
        span = np.minimum(self._t + 0.05, self._t[-1]) - np.maximum(self._t - 0.05, self._t[0])
        return np.where(np.isnan(given), (after - before) / np.maximum(span, 1e-9), given)


class Sample(NamedTuple):
    config: Config
    streams: dict[str, Stream]  # of the lidars and radars that detected anything, in the configured order
    platform: Platform
    arrivals: tuple[tuple[str, Indices, Floats], ...] = ()  # a sensor, its messages' places, and their t

    def lateness(self, config: Config) -> float:
        """By how many seconds a message may follow a newer one under these clock offsets, strays apart."""
        order = np.argsort(np.concatenate([places for _, places, _ in self.arrivals]))
        t = np.concatenate([t + config.sensors[name].time_offset for name, _, t in self.arrivals])[order]
        return float(np.quantile(np.maximum.accumulate(t) - t, 0.999))


def corrected(z: Floats, sensor: Detector) -> Floats:
    """Measurements in fusiond's conventions."""
    return z * sensor.gains


def local_points(z: Floats, sensor: Detector) -> Points:
    """Raw measurements as points in the sensor's frame."""
    first, second, _ = corrected(z, sensor).T
    return np.asarray(first * np.exp(1j * second) if isinstance(sensor, Radar) else first + 1j * second)


def read_sample(path: Location, config: Config | None, warn: Warn | None = None) -> Sample:
    """Reads the beginning of a file. The engine's checks of clocks are not applied: a clock may be wrong."""
    complaints = Complaints(path, warn)
    reader = _Reader(config or load_config(), complaints)
    for line, message, _ in read_entries(path, reader.sensors, warn=warn):
        if isinstance(message, Start | Reload):
            if config is None:
                config = trusted_config(path, message)
                reader = _Reader(config, complaints)
            continue
        reader.take(line, message)
        if reader.has_enough():
            complaints.say(
                f"using its first {reader.seconds:.0f} s, which hold {reader.detections} detections"
            )
            break
    return reader.sample()


class _Reader:
    def __init__(self, config: Config, complaints: Complaints) -> None:
        self.sensors, self.detections, self.seconds = config.sensors, 0, 0.0
        self._config, self._complaints = config, complaints
        self._readers = {
            name: intake.ScanReader(slot, sensor, self._count_bad_rows)
            for slot, (name, sensor) in enumerate(config.detectors.items())
        }
        self._taken: dict[str, list[tuple[int, Any]]] = {name: [] for name in config.sensors}
        self._refused: Counter[str] = Counter()
        self._count = self._scans = 0
        self._line: int | str = 0

    def take(self, line: int | str, message: Any) -> None:
        self._line, name = line, None
        try:
            if isinstance(message, MessageError):
                raise message
            if not isinstance(message, dict) or not isinstance(message.get("sensor"), str):
                raise MessageError("missing_field", "sensor is missing")
            if message["sensor"] not in self._taken:
                raise MessageError(
                    "unknown_sensor", f"{message['sensor'][:200]!r} is not one of {[*self._taken]}"
                )
            name = message["sensor"]
            t = intake.read_number(message, "t", intake.MAX_TIME)
            checked = (self._readers[name].read if name in self._readers else intake.read_pose)(message, t)
        except MessageError as error:
            self._refused[error.cause] += 1
            self._complaints.add(error.cause, line, name, error)
            return
        self._count += 1
        self._taken[name].append((self._count, checked))
        if isinstance(checked, Scan):
            self._scans += t != self._taken[name][-2:][0][1].t
            self.detections += checked.rows
            self.seconds = t - self._taken[name][0][1].t

    def has_enough(self) -> bool:
        plenty = self.detections >= ENOUGH_DETECTIONS or self._scans >= MAX_UNSCANNED
        full = self.detections >= MAX_DETECTIONS or self._count >= MAX_MESSAGES
        return full or (plenty and self.seconds >= ENOUGH_SECONDS)

    def sample(self) -> Sample:
        config, streams, first = self._config, {}, None
        kept = {name: self._on_one_clock(name) for name in config.sensors}
        times = {name: np.transpose([(n, message.t) for n, message in kept[name]]) for name in kept}
        for name, sensor in config.detectors.items():
            taken, arrivals = kept[name], times[name]
            if isinstance(sensor, Lidar | Radar) and any(scan.rows for _, scan in taken):
                first = arrivals if first is None else first
                lead = np.median(arrivals[1] - np.interp(arrivals[0], first[0], first[1]))
                streams[name] = _stream([scan for _, scan in taken], float(lead))
        if not streams:
            raise self._complaints.useless()
        platform = Platform([])
        if source := config.pose_source:
            if not (poses := [pose for _, pose in kept[source]]):
                self._complaints.say(f"there is no pose from {source!r}")
                raise self._complaints.useless()
            platform = Platform(poses, config.sensors[source].time_offset)
        self._complaints.release()
        self._complaints.summarise("messages not used", self._refused)
        order = tuple((name, times[name][0], times[name][1]) for name in kept if kept[name])
        return Sample(config, streams, platform, order)

    def _on_one_clock(self, name: str) -> list[tuple[int, Any]]:
        """A sensor's messages without wild times and repeats; if its clock was set back, the longest run."""
        taken = self._taken[name]
        if not taken:
            return taken
        t = np.array([checked.t for _, checked in taken])
        usual = median_filter(t, 5, mode="mirror")
        sane = np.flatnonzero(abs(t - usual) < WILD_TIME)
        resets = np.flatnonzero(np.diff(t[sane]) < -CLOCK_RESET - self._config.tracker.max_lateness)
        run = max(np.split(sane, resets + 1), key=len)
        kept = list({taken[n][1]: taken[n] for n in run.tolist()}.values())
        self._refused += Counter(wrong_clock=len(taken) - len(run), repeated=len(run) - len(kept))
        return kept

    def _count_bad_rows(self, causes: Mapping[str, int]) -> None:
        self._complaints.add("bad_rows", self._line, None, f"rows left out: {intake.describe_faults(causes)}")


def _stream(scans: list[Scan], lead: float) -> Stream:
    scans.sort(key=lambda scan: scan.t)
    t = np.repeat([scan.t for scan in scans], [scan.rows for scan in scans])
    table, start = np.full((len(t), 4), math.nan), 0
    for scan in scans:
        if scan.rows:
            columns = np.frombuffer(scan.columns).reshape(-1, scan.rows).T
            table[start : start + scan.rows, : scan.size] = columns[:, : scan.size]
            if scan.scored:
                table[start : start + scan.rows, 3] = columns[:, -1]
            start += scan.rows
    times = np.unique([scan.t for scan in scans])
    whole = 2 * sum(scan.whole for scan in scans) > len(scans)
    # Single detections that share their sweep's time are scans in all but form.
    shared = len(t) > 2 * len(times) > 2 and np.quantile(np.diff(times), 0.1) > SAME_SWEEP
    return Stream(t, table[:, :3], table[:, 3], times if whole or shared else None, lead)
