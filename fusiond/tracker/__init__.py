"""The engine without sockets: messages in, tracks out."""

import math
import reprlib
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusiond import intake
from fusiond.config import ConfigError, ConfigSource, load_config
from fusiond.config.sensors import Detector, Lidar
from fusiond.engine import Engine
from fusiond.intake.clouds import as_points, read_returns
from fusiond.messages import TRACK_ROW, Event, MessageError, Pose, Scan, SensorReport, TrackFrame
from fusiond.models.frames import AT_ORIGIN, sensor_to_world
from fusiond.timing.sequencer import Sequencer
from fusiond.timing.sources import Source
from fusiond.timing.surroundings import Surroundings
from fusiond.timing.timeline import Timeline
from fusiond.tracker.channel import Channel
from fusiond.tracker.reload import needs_restart

MAX_EVENTS = 256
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


class Tracker:
    """Fuses messages, in the order they arrive, into tracks.

    `config` is a Config, the path of a TOML file, its tables as a mapping, or None for the defaults.
    `on_compile` is called before a slow first compilation. One thread at a time may use a tracker.
    """

    def __init__(
        self, config: ConfigSource = None, *, epoch: int = 1, on_compile: Callable[[], None] | None = None
    ) -> None:
        self.config = load_config(config)
        self.events: deque[Event] = deque(maxlen=MAX_EVENTS)
        self.unattributed: dict[str, int] = {}  # refused messages that name no configured sensor, by cause
        self.sensor_names = tuple(self.config.detectors)  # by slot
        self._seq = 0
        self._unborn: dict[str, float] = {}
        self._compensation: dict[str, int] = {}
        self._engine = Engine(self.config, _slots(self.sensor_names), on_compile)
        self._sequencer = Sequencer(self._engine, self.config, epoch, self.events.append)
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
                channel.count_lost(message["seq"])
            if not channel.keys.issuperset(message):
                channel.report_unknown_keys(message, self.events.append)
            t = message.get("t")
            if type(t) is not float or not -intake.MAX_TIME <= t <= intake.MAX_TIME:
                t = intake.read_number(message, "t", intake.MAX_TIME)
            checked = channel.read(message, t + channel.time_offset)
            self._sequencer.take(source, checked, t)
        except MessageError as error:
            error.sensor = source.name
            source.report.refuse(error.cause)
            raise
        return checked if type(checked) is Scan else None

    def picture(self, at: float | None = None) -> TrackFrame:
        """Every confirmed track, at the newest measurement time fused or carried forward to a later one."""
        sequencer, engine, platform = self._sequencer, self._engine, None
        timeline = sequencer.timeline
        timeline.settle()
        self._seq += at is None
        t = timeline.fused_until
        if t <= sequencer.epoch_start:
            t = sequencer.epoch_start if sequencer.epoch_start > -math.inf else 0.0
        newest = t
        if at is not None and at > t:
            t = at
        rows, extras, labels = engine.draw(newest, t)
        if timeline.poses:
            platform = timeline.poses.as_sent(t)
            if plane := self._pose_reader.plane:
                table = np.frombuffer(rows, TRACK_ROW)
                extras["lat"], extras["lon"] = plane.to_geographic(table["px"], table["py"])
        return TrackFrame(
            sequencer.epoch,
            self._seq,
            t,
            rows,
            self.sensor_names,
            extras,
            engine.class_names,
            labels,
            platform,
        )

    def step(self, message: Any) -> TrackFrame:
        """`feed`, then `picture`."""
        self.feed(message)
        return self.picture()

    @property
    def epoch(self) -> int:
        return self._sequencer.epoch

    @property
    def observer(self) -> Callable[[str, Scan | Pose], None] | None:
        """Is told each message whose time is believed, with its sensor's name."""
        return self._sequencer.observer

    @observer.setter
    def observer(self, observer: Callable[[str, Scan | Pose], None] | None) -> None:
        self._sequencer.observer = observer

    @property
    def started(self) -> bool:
        """Whether a scan has been fused, in this epoch or an earlier one."""
        return max(self._timeline.fused_until, self._sequencer.epoch_start) > -math.inf

    @property
    def has_fused(self) -> bool:
        """Whether a scan has been fused in this epoch."""
        return self._timeline.fused_until > -math.inf

    @property
    def newest(self) -> float:
        """The newest time that is believed, poses' included; minus infinity before any."""
        return self._sequencer.clock.pace.newest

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

    def returns(self, message: Mapping[str, Any], scan: Scan, most: int) -> NDArray[np.float64]:
        """At most so many of a message's returns, as rows of x, y and z in the tracks' frame.

        `scan` is what `feed` gave for it.
        """
        sensor, t = self.config.detectors[message["sensor"]], scan.t
        if not isinstance(sensor, Lidar) or sensor.reports == "objects":
            places = self.place(scan)[:: scan.rows // most + 1]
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
        reports, rivals = {}, self._sequencer.rivals()
        for name, channel in self._channels.items():
            report = channel.source.report
            reports[name] = report = replace(report, refused={**report.refused}, bad_rows={**report.bad_rows})
            report.clock_rival = rivals.get(name)
            if name in memories:
                for field in _SUMS:
                    setattr(report, field, float(memories[name][field]))
                report.bias_sum = tuple(memories[name]["bias_sum"].tolist())
                self._note_compensation(name, int(memories[name]["compensation"]))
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
        if key := needs_restart(self.config, config, names):
            raise ConfigError(f"{key}: this change needs a restart")
        self._timeline.settle()
        self._engine.configure(config, _slots(names))
        self.config, self.sensor_names = config, names
        self._sequencer.configure(config)
        self._channels = self._open_channels()

    @property
    def _timeline(self) -> Timeline:
        return self._sequencer.timeline

    def _open_channels(self) -> dict[str, Channel]:
        channels, detectors = {}, self.config.detectors
        for name, sensor in self.config.sensors.items():
            source = self._sequencer.source(name)
            read: Callable[[Mapping[str, Any], float], Scan | Pose] = self._pose_reader.read
            keys = self._pose_reader.keys
            if name in detectors:
                reader = self._open_reader(source, detectors[name])
                read, keys = reader.read, reader.keys
            channels[name] = Channel(source, read, {*keys, *intake.ENVELOPE_KEYS}, sensor.time_offset)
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

    def _note_compensation(self, name: str, learnt: int) -> None:
        if learnt != self._compensation.get(name, 0):
            self._compensation[name] = learnt
            setting = f"rho_dot_compensated = {'true' if learnt > 0 else 'false'}"
            self.events.append(
                Event("doppler_compensation", name, f"its Doppler is now read as with {setting}")
            )

    def _count_bad_rows(self, source: Source, causes: Mapping[str, int]) -> None:
        for cause, count in causes.items():
            source.report.bad_rows[cause] = source.report.bad_rows.get(cause, 0) + count
        self.events.append(Event("bad_rows", source.name, f"left out: {intake.describe_faults(causes)}"))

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
