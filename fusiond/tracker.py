"""The engine without sockets: messages in, tracks out."""

import math
import reprlib
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusiond import intake
from fusiond.config import Config, ConfigError, ConfigSource, load_config
from fusiond.config.sensors import Detector, Lidar
from fusiond.intake.clouds import as_points, read_returns
from fusiond.messages import MAX_SENSORS, TRACK_ROW, Event, MessageError, Pose, Scan, SensorReport, TrackFrame
from fusiond.models.frames import AT_ORIGIN, sensor_to_world
from fusiond.timing.clock import Clock, Source
from fusiond.timing.poses import PoseHistory
from fusiond.timing.surroundings import Surroundings
from fusiond.timing.timeline import Timeline
from fusiond.tracking.engine import Engine

MAX_EVENTS = 256
MAX_UNKNOWN_KEYS = 32  # remembered for each sensor
MAX_OVERTAKEN = 1000  # a `seq` further back than this is a sender that has restarted
_SUMS = (
    "detections",
    "ignored",
    "associated",
    "innovations",
    "nis_sum",
    "chances",
    "chances_taken",
    "unborn",
)


@dataclass(slots=True)
class _Channel:
    """How one sensor's messages are read."""

    source: Source
    read: Callable[[Mapping[str, Any], float], Scan | Pose]
    keys: set[Any]  # known, or already reported as unknown
    time_offset: float
    room_for_keys: int = MAX_UNKNOWN_KEYS
    seq: int | None = None


class Tracker:
    """Fuses messages, in the order they arrive, into tracks.

    `config` is a Config, the path of a TOML file, its tables as a mapping, or None for the defaults.
    `on_compile` is called before a slow first compilation. One thread at a time may use a tracker.
    """

    def __init__(
        self, config: ConfigSource = None, *, epoch: int = 1, on_compile: Callable[[], None] | None = None
    ) -> None:
        self.config = load_config(config)
        self.epoch = epoch
        self.events: deque[Event] = deque(maxlen=MAX_EVENTS)
        self.unattributed: dict[str, int] = {}  # refused messages that name no configured sensor, by cause
        self.sensor_names = tuple(self.config.detectors)  # by slot
        self._seq = 0
        self._epoch_start = -math.inf  # known only after a jump
        self._unborn: dict[str, float] = {}
        self._engine = Engine(self.config, _slots(self.sensor_names), on_compile)
        self._clock = Clock(self.config.tracker.max_lateness)
        self._timeline = self._new_timeline()
        self._pose_reader, self._on_compile = intake.PoseReader(), on_compile
        self._cloud_readers: dict[str, tuple[Detector, intake.CloudReader]] = {}
        self._channels = self._open_channels()
        self.events.extend(Event("old_setting", None, note) for note in self.config.migration_notes)

    def feed(self, message: Any) -> Scan | None:
        """Takes one input message. Returns its Scan, or None for a pose.

        Raises MessageError, having counted it, if the message is refused; no track has then changed.
        """
        try:
            channel = self._channels[message["sensor"]]
        except (KeyError, TypeError, IndexError):
            raise self._unattributable(message) from None
        source = channel.source
        source.report.received += 1
        try:
            if "seq" in message:
                self._count_lost(channel, message["seq"])
            if not channel.keys.issuperset(message):
                self._report_unknown_keys(channel, message)
            t = message.get("t")
            if type(t) is not float or not -intake.MAX_TIME <= t <= intake.MAX_TIME:
                t = intake.read_number(message, "t", intake.MAX_TIME)
            t += channel.time_offset
            checked, clock = channel.read(message, t), self._clock
            newest = clock.pace.newest
            if clock.believes(source, t):
                if clock.held and t > newest:
                    self._drop_held()
                self._fuse(source, checked)
            else:
                self._doubt(source, checked)
        except MessageError as error:
            error.sensor = source.name
            source.report.refuse(error.cause)
            raise
        return checked if type(checked) is Scan else None

    def picture(self, at: float | None = None) -> TrackFrame:
        """Every confirmed track, at the newest measurement time fused or carried forward to a later one."""
        timeline, engine, platform = self._timeline, self._engine, None
        timeline.settle()
        self._seq += at is None
        t = newest = self._time()
        if at is not None and at > t:
            t = at
        rows, extras, labels = engine.draw(newest, t)
        if timeline.poses:
            platform = timeline.poses.as_sent(t)
            if plane := self._pose_reader.plane:
                table = np.frombuffer(rows, TRACK_ROW)
                extras["lat"], extras["lon"] = plane.to_geographic(table["px"], table["py"])
        return TrackFrame(
            self.epoch, self._seq, t, rows, self.sensor_names, extras, engine.class_names, labels, platform
        )

    def step(self, message: Any) -> TrackFrame:
        """`feed`, then `picture`."""
        self.feed(message)
        return self.picture()

    def empty_picture(self) -> TrackFrame:
        """A picture without tracks, for when all input has fallen silent. The tracks themselves stay."""
        frame = self.picture()
        return frame._replace(rows=b"", extras={name: column[:0] for name, column in frame.extras.items()})

    @property
    def started(self) -> bool:
        """Whether a scan has been fused, in this epoch or an earlier one."""
        return max(self._timeline.fused_until, self._epoch_start) > -math.inf

    @property
    def coast_limit(self) -> float:
        """Seconds for which a track may go unseen."""
        return max(self.config.tracker.max_coast, self._engine.slow_coast)

    @property
    def platform(self) -> Pose | None:
        """The newest pose."""
        return self._timeline.poses.newest if self._timeline.poses else None

    def pose_at(self, t: float) -> Pose | None:
        """The platform at a recent time, with its rates; at the origin where there is no pose source."""
        poses = self._timeline.poses
        return poses.as_sent(t) if poses else Pose(t, *AT_ORIGIN[:9])

    def returns(self, message: Mapping[str, Any], most: int) -> NDArray[np.float64]:
        """At most so many of a fused message's returns, as rows of x, y and z in the tracks' frame."""
        sensor = self.config.detectors[message["sensor"]]
        t = message["t"] + sensor.time_offset
        if not isinstance(sensor, Lidar) or sensor.reports == "objects":
            scan = self._channels[message["sensor"]].read(message, t)
            places = (
                self.place(scan)[:: scan.rows // most + 1] if isinstance(scan, Scan) else np.empty((0, 2))
            )
            return np.column_stack([places, np.zeros(len(places))])
        points, pose = as_points(read_returns(message)), self.pose_at(t) or self.platform
        points = points[:: len(points) // most + 1 | 1] * sensor.gains  # an odd step visits every beam
        points = points[np.isfinite(points).all(axis=1) & points.any(axis=1)]
        placement = sensor_to_world(sensor.mount, pose or Pose(t, *AT_ORIGIN[:9]))
        return points @ placement[:, :3].T + placement[:, 3]  # type: ignore[no-any-return]

    def place(self, scan: Scan) -> NDArray[np.float64]:
        """A scan's detections in the tracks' frame, one (x, y) a row; none while it lacks a pose."""
        poses = self._timeline.poses
        pose = poses.at(scan.t, False) if poses else AT_ORIGIN
        return self._engine.place(scan, pose) if pose else np.empty((0, 2))

    def reports(self) -> dict[str, SensorReport]:
        """Each configured sensor's totals."""
        self._timeline.settle()
        memories = dict(zip(self.sensor_names, self._engine.memories, strict=True))
        reports = {}
        for name, channel in self._channels.items():
            report = channel.source.report
            reports[name] = report = replace(report, refused={**report.refused}, bad_rows={**report.bad_rows})
            if name in memories:
                for field in _SUMS:
                    setattr(report, field, float(memories[name][field]))
                report.bias_sum = tuple(memories[name]["bias_sum"].tolist())
            if report.unborn > self._unborn.get(name, 0.0):
                self._unborn[name] = report.unborn
                detail = (
                    f"the limit of {self._engine.capacity} tracks (tracker.max_tracks) keeps new ones out"
                )
                self.events.append(Event("tracks_full", name, detail))
        return reports

    def reconfigure(self, config: ConfigSource) -> None:
        """Changes the settings and keeps the tracks, or raises ConfigError and changes nothing."""
        config = load_config(config)
        names = tuple(dict.fromkeys((*self.sensor_names, *config.detectors)))
        if key := _needs_restart(self.config, config, names):
            raise ConfigError(f"{key}: this change needs a restart")
        self._timeline.settle()
        self._engine.configure(config, _slots(names))
        self.config, self.sensor_names = config, names
        self._clock.max_lateness = self._timeline.max_lateness = config.tracker.max_lateness
        if self._timeline.poses:
            self._timeline.poses.settings = config.tracker
        self._channels = self._open_channels()

    def _time(self) -> float:
        t = max(self._epoch_start, self._timeline.fused_until)
        return t if t > -math.inf else 0.0

    def _new_timeline(self) -> Timeline:
        settings = self.config.tracker
        poses = PoseHistory(settings) if self.config.pose_source else None
        return Timeline(self._engine, poses, settings.max_lateness)

    def _open_channels(self) -> dict[str, _Channel]:
        channels, detectors = {}, self.config.detectors
        for name, sensor in self.config.sensors.items():
            source = self._clock.sources.setdefault(name, Source(name))
            read: Callable[[Mapping[str, Any], float], Scan | Pose] = self._pose_reader.read
            keys = self._pose_reader.keys
            if name in detectors:
                reader = self._open_reader(source, detectors[name])
                read, keys = reader.read, reader.keys
            channels[name] = _Channel(source, read, {*keys, *intake.ENVELOPE_KEYS}, sensor.time_offset)
        return channels

    def _open_reader(self, source: Source, detector: Detector) -> intake.ScanReader | intake.CloudReader:
        slot, on_faults = self.sensor_names.index(source.name), partial(self._count_bad_rows, source)
        reader = intake.ScanReader(slot, detector, on_faults, self._engine.class_names)
        if detector.reports == "objects":
            return reader
        kept = self._cloud_readers.get(source.name)
        if not kept or kept[0] != detector:  # otherwise its learnt background outlasts a reload
            surroundings = Surroundings(self._engine, lambda: self._timeline)
            kept = detector, intake.CloudReader(slot, detector, reader, surroundings, self._on_compile)
        self._cloud_readers[source.name] = kept
        return kept[1]

    def _doubt(self, source: Source, message: Scan | Pose) -> None:
        """Refuses or holds back a message whose time the clock does not believe."""
        clock, t = self._clock, message.t
        behind = clock.pace.newest - t
        source.report.lateness_sum += min(max(behind, 0.0), 60.0)
        if clock.is_hopeless(source, t):
            side = "behind" if behind > 0 else "ahead of"
            raise MessageError(
                self._disbelieve(source, t), f"t is {abs(behind):.6g} s {side} the newest message"
            )
        if clock.held and not clock.fits_held(t):
            self._drop_held()
        if clock.hold(source, message):
            self._follow_jump()

    def _fuse(self, source: Source, message: Scan | Pose) -> None:
        if isinstance(message, Scan):
            if not self._timeline.add(message, source.report):
                self._report_missing_pose(source, message.t)
        else:
            if expected := self._timeline.add_pose(message):
                self._report_pose_jump(source, message, expected)
            source.report.fused += 1

    def _follow_jump(self) -> None:
        held = sorted(self._clock.release(), key=lambda held: held.message.t)
        before, t = self._clock.pace.newest, held[0].message.t
        if self._clock.jump(t):
            self._timeline.close()
            self._engine.clear()
            self._timeline, self._epoch_start = self._new_timeline(), t
            self.epoch += 1
            self.events.append(
                Event("clock_reset", None, f"time jumped by {t - before:+.6g} s; tracking restarts")
            )
        for source, message in held:
            self._clock.believes(source, message.t, proven=True)
            try:
                self._fuse(source, message)
            except MessageError as error:
                source.report.refuse(error.cause)

    def _drop_held(self) -> None:
        for source, message in self._clock.release():
            cause = self._disbelieve(source, message.t)
            source.report.refuse(cause)
            detail = f"dropped a message {message.t - self._clock.pace.newest:+.6g} s from the others' time"
            self.events.append(Event("wild_time", source.name, detail))

    def _disbelieve(self, source: Source, t: float) -> str:
        named = source.report.clock_offset is not None
        cause = self._clock.disbelieve(source, t)
        if not named and (offset := source.report.clock_offset) is not None:
            detail = (
                f"its times are {offset:+.6g} s from the other sensors'; set its time_offset or its clock"
            )
            self.events.append(Event("wrong_clock", source.name, detail))
        return cause

    def _report_missing_pose(self, source: Source, t: float) -> None:
        pose, name = self.platform, self.config.pose_source
        if pose and abs(t - pose.t) <= self.config.tracker.max_pose_age:
            return  # only its velocity is wanting, which the next pose brings
        state = f"its last is {t - pose.t:.3g} s old" if pose else "it has sent none"
        self.events.append(Event("no_pose", source.name, f"a scan waits for a pose from {name!r}: {state}"))

    def _report_pose_jump(self, source: Source, pose: Pose, expected: Pose) -> None:
        distance = math.hypot(pose.x - expected.x, pose.y - expected.y)
        turn = math.degrees(math.remainder(pose.yaw - expected.yaw, math.tau))
        detail = f"the pose jumped by {distance:.3g} m and {turn:.2g}°; the tracks moved with it"
        self.events.append(Event("pose_jump", source.name, detail))

    def _count_bad_rows(self, source: Source, causes: Mapping[str, int]) -> None:
        for cause, count in causes.items():
            source.report.bad_rows[cause] = source.report.bad_rows.get(cause, 0) + count
        self.events.append(Event("bad_rows", source.name, f"left out: {intake.describe_faults(causes)}"))

    @staticmethod
    def _count_lost(channel: _Channel, seq: object) -> None:
        if not isinstance(seq, (int, float, np.integer)) or not abs(seq) < 1e19:
            return
        report, step = channel.source.report, 1 if channel.seq is None else int(seq) - channel.seq
        if step < 0 and step > -MAX_OVERTAKEN and seq > 1:
            report.lost -= report.lost > 0
        else:
            report.lost += min(max(step - 1, 0), 1 << 32)
            channel.seq = int(seq)

    def _report_unknown_keys(self, channel: _Channel, message: Mapping[Any, Any]) -> None:
        for key in message:
            if key not in channel.keys and channel.room_for_keys and len(str(key)) < 1024:
                channel.keys.add(key)
                channel.room_for_keys -= 1
                self.events.append(Event("unknown_key", channel.source.name, f"ignoring {reprlib.repr(key)}"))

    def _unattributable(self, message: Any) -> MessageError:
        if not isinstance(message, Mapping):
            error = MessageError("not_a_map", f"a message is a map, not {type(message).__name__}")
        elif "sensor" not in message:
            error = MessageError("missing_field", "sensor is missing")
        else:
            known = reprlib.repr(list(self._channels))
            error = MessageError("unknown_sensor", f"{reprlib.repr(message['sensor'])} is not one of {known}")
        self.unattributed[error.cause] = self.unattributed.get(error.cause, 0) + 1
        return error


def _slots(names: tuple[str, ...]) -> dict[str, int]:
    return {name: slot for slot, name in enumerate(names)}


def _needs_restart(old: Config, new: Config, names: tuple[str, ...]) -> str | None:
    """The first key whose change the running tracks cannot follow."""
    for key in ("single_object", "max_tracks"):
        if getattr(old.tracker, key) != getattr(new.tracker, key):
            return f"tracker.{key}"
    for key in ("kind", "motion"):
        if getattr(old.filter, key, None) != getattr(new.filter, key, None):
            return f"filter.{key}"
    if old.filter.layout != new.filter.layout:
        return "filter.states, filter.particle.count or filter.particle.max_tracks"
    if bool(old.pose_source) != bool(new.pose_source):
        return f"sensors.{old.pose_source or new.pose_source}"
    for name in old.sensors.keys() & new.sensors.keys():
        if old.sensors[name].kind != new.sensors[name].kind:
            return f"sensors.{name}.kind"
    return "sensors" if len(names) > MAX_SENSORS else None
