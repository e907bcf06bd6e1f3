"""Turns the ROS messages of the configured topics into fusiond's, for bags and the live bridge alike."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusiond.config import Config
from fusiond.config.sensors import Detector, Mount, Radar
from fusiond.files.bags import detections, poses
from fusiond.files.bags.frames import (
    BASE_FRAME,
    IDENTITY,
    MAX_HOLD,
    FrameTree,
    History,
    Transform,
    frame_name,
    is_world,
)
from fusiond.files.bags.stamps import STUCK, Stamps, stamp_of
from fusiond.files.bags.storage import absolute
from fusiond.messages import MessageError

HORIZON = 10.0  # s of transforms that are kept
MAX_WORDS = 256


@dataclass(slots=True)
class Reading:
    """A sensor's ROS message, which may have to wait for the transforms of its time."""

    sensor: str
    t: float  # as the message gives it
    shared_t: float  # with the sensor's time_offset
    frame: str
    kind: str
    message: Any


class Translator:
    """`take` each ROS message as it comes, and `translate` the readings once later transforms are in.

    A mount that the configuration gives is believed. Without one, returns are moved to the platform by tf.
    """

    def __init__(self, config: Config, warn: Callable[[str], None]) -> None:
        self.tree, self.stamps = FrameTree(HORIZON), Stamps(self._say)
        self.world = frame_name(config.ros.world_frame or "")
        self.platform = frame_name(config.ros.platform_frame or "")
        self.sensors: dict[str, list[str]] = defaultdict(list)  # by topic
        for name, sensor in config.sensors.items():
            if sensor.topic:
                self.sensors[absolute(sensor.topic)].append(name)
        self._config, self._detectors, self._pose_source = config, config.detectors, config.pose_source
        heading = getattr(config.sensors.get(self._pose_source or ""), "heading_topic", None)
        self.heading_topic = absolute(heading) if heading else None
        self._poses, self._headings = History(HORIZON), History(HORIZON)
        self._twists = poses.TwistCheck()
        self._warn, self._said = warn, set[str]()

    def take(self, topic: str, kind: str, message: Any, received: float) -> list[Reading]:
        if kind in poses.TRANSFORMS:
            return self._take_transforms(topic, message, received)
        t, frame = self.stamps.time(topic, message, received), frame_of(message)
        if topic == self.heading_topic and kind in poses.HEADINGS:
            self._take_heading(kind, message, frame, t if stamp_of(message) else self._as_the_fixes(t))
            return []
        names = self.sensors.get(topic, [])
        if len(names) > 1:  # several sensors on one topic
            names = [x for x in names if getattr(self._config.sensors[x], "frame", None) in (None, frame)]
        readings = [self._reading(name, t, frame, kind, message) for name in names]
        for reading in readings:
            if reading.sensor == self._pose_source and kind in poses.POSES:
                self._take_pose(reading)
        return readings

    def translate(self, reading: Reading, hold: float = MAX_HOLD) -> dict[str, Any]:
        """fusiond's message. A transform may be `hold` seconds old; MessageError names a missing one."""
        sensor = self._detectors.get(reading.sensor)
        try:
            with np.errstate(all="ignore"):  # what is not finite is no return, or the tracker's to refuse
                columns = self._scan(reading, sensor, hold) if sensor else self._pose(reading, hold)
        except MessageError as error:
            error.sensor = reading.sensor
            raise
        return {"sensor": reading.sensor, "t": reading.t, **columns}

    def _reading(self, name: str, t: float, frame: str, kind: str, message: Any) -> Reading:
        return Reading(name, t, t + self._config.sensors[name].time_offset, frame, kind, message)

    def _take_transforms(self, topic: str, message: Any, received: float) -> list[Reading]:
        times = add_transforms(self.tree, topic, message, received)
        if self._pose_source not in self.sensors.get(topic, ()) or not self._pose_source:
            return []
        self.platform = self.platform or "base_link"
        ancestors = list(self.tree.ancestry(self.platform))[1:]
        self.world = self.world or next(filter(is_world, ancestors), "")
        if not (path := self.tree.path(self.world, self.platform)):
            return []
        # The link that moves the platform sets the pace, and not those that are sent again unchanged.
        links = [*path[1], *path[0]]
        pace = next((x for x in links if self.tree.links[x].history.moves), None)
        stamps = {times[x] for x in links if x in times and pace in (None, x)}
        if stamps and not any(map(stamp_of, message.transforms)) and received > STUCK:
            self._say(f"{topic} has stamps of zero; the time of recording stands in for them")
        return [self._reading(self._pose_source, t, self.world, poses.TRANSFORMS[0], None) for t in stamps]

    def _take_heading(self, kind: str, message: Any, frame: str, t: float) -> None:
        if orientation := poses.orientation_of(kind, message):
            mount = self._assumed(frame, t) if kind == poses.IMU else IDENTITY
            self._headings.add(t, orientation @ mount.inverse())

    def _as_the_fixes(self, received: float) -> float:
        topic = self._config.sensors[self._pose_source or ""].topic
        return received - self.stamps.lags.get(absolute(topic or ""), 0.0)

    def _take_pose(self, reading: Reading) -> None:
        self.world = self.world or reading.frame
        self.platform = self.platform or child_frame_of(reading.message)
        try:
            self._poses.add(reading.shared_t, self._placed(reading, MAX_HOLD)[1])
        except MessageError:
            return  # raised again when the reading is translated

    def _pose(self, reading: Reading, hold: float) -> dict[str, float]:
        if reading.kind in poses.TRANSFORMS:
            return poses.pose_columns(self._find(self.world, self.platform, reading.t, hold))
        if reading.kind == poses.FIX:
            return self._geographic_pose(reading, hold)
        if reading.kind not in poses.POSES:
            raise MessageError("wrong_type", f"its topic is a {reading.kind}, which holds no pose")
        child, platform = self._placed(reading, hold)
        rates = poses.rate_columns(reading.message, child, platform) if reading.kind == poses.ODOMETRY else {}
        if "vx" in rates and not self._twists.believes(reading.t, platform, rates["vx"], rates["vy"]):
            self._say(f"{reading.sensor}: its twist disagrees with its poses, so rates come from the poses")
            rates = {}
        return poses.pose_columns(platform) | rates

    def _placed(self, reading: Reading, hold: float) -> tuple[Transform, Transform]:
        """Where, in the world, are the frame that a pose describes, and the platform."""
        pose, child = poses.pose_of(reading.message), child_frame_of(reading.message)
        if reading.frame not in ("", self.world):
            pose = self._find(self.world, reading.frame, reading.t, hold) @ pose
        if child in ("", self.platform):
            return pose, pose
        return pose, pose @ self._find(child, self.platform, reading.t, hold)

    def _geographic_pose(self, reading: Reading, hold: float) -> dict[str, float]:
        if not poses.has_fix(reading.message):
            raise MessageError("no_fix", "the receiver has no fix")
        if not (orientation := self._headings.at(reading.t, hold)):
            cure = (
                f"{self.heading_topic} gives none for its time" if self.heading_topic else "set heading_topic"
            )
            raise MessageError("no_heading", f"a fix needs a heading: {cure}")
        return poses.geographic_columns(
            reading.message, orientation, self._assumed(reading.frame, reading.t)[:3]
        )

    def _scan(self, reading: Reading, sensor: Detector, hold: float) -> dict[str, Any]:
        if not (read := detections.READERS.get(reading.kind)):
            raise MessageError("wrong_type", f"its topic is a {reading.kind}, which holds no detections")
        transform, is_scan = self._to_sensor(reading, sensor, hold), reading.kind in detections.SCANS
        if is_scan and not transform and not isinstance(sensor, Radar):
            return detections.scan_columns(reading.message)
        found = read(reading.message).moved(transform) if transform else read(reading.message)
        if isinstance(sensor, Radar):
            return detections.radar_columns(found)
        if reading.kind == detections.BOXES or (
            "reports" in sensor.model_fields_set and sensor.reports == "objects"
        ):
            return detections.lidar_columns(found)
        return detections.point_columns(found)

    def _to_sensor(self, reading: Reading, sensor: Detector, hold: float) -> Transform | None:
        """From the message's frame to the one that the sensor's mount describes. None if they are one."""
        frame, t = reading.frame, reading.shared_t
        if not frame:
            return None
        if self._pose_source and self._is_world(frame) and reading.kind not in detections.SCANS:
            placed = self._world_in_platform(frame, t, hold)
        elif frame != frame_name(sensor.frame or frame):
            placed = self._find(self.platform or frame_name(sensor.frame or ""), frame, t, hold)
            if not self.platform:
                return placed
        elif "mount" in sensor.model_fields_set:
            return None
        else:
            placed = self._assumed(frame, t)
        transform = mount_transform(sensor.mount).inverse() @ placed
        return None if transform.is_near(IDENTITY, 1e-6, 1e-6) else transform

    def _is_world(self, frame: str) -> bool:
        return frame != self.platform and (frame == self.world or is_world(frame))

    def _world_in_platform(self, frame: str, t: float, hold: float) -> Transform:
        """By the very poses that the tracker is given, so that the two cancel."""
        if not (pose := self._poses.at(t, hold)):
            return self._find(self.platform, frame, t, hold)
        return pose.inverse() @ self._find(self.world, frame, t, hold)

    def _find(self, target: str, source: str, t: float, hold: float) -> Transform:
        if found := self.tree.find(target, source, t, hold):
            return found
        when = " at this time" if self.tree.path(target, source) else ""
        raise MessageError("no_transform", f"no transform from {source} to {target or 'the platform'}{when}")

    def _assumed(self, frame: str, t: float) -> Transform:
        """Where a frame lies on the platform, by tf; or else, with a word, at its origin."""
        platform = self.platform or next(filter(BASE_FRAME.fullmatch, self.tree.ancestry(frame)), "")
        if frame and platform and (found := self.tree.find(platform, frame, t, math.inf)):
            self.platform = platform
            return found
        if frame and (platform or len(self._config.sensors) > 1):
            self._say(no_transform(frame, platform))
        return IDENTITY

    def _say(self, text: str) -> None:
        if text not in self._said and len(self._said) < MAX_WORDS:
            self._said.add(text)
            self._warn(text)


def no_transform(frame: str, platform: str, yaw: float = 0.0) -> str:
    facing = f"turned by {math.degrees(yaw):.0f} degrees as the scans suggest" if yaw else "facing forward"
    ends = f"from {frame or 'an empty frame_id'} to {platform or 'the platform'}"
    return f"no transform {ends}: it is taken to be at the origin, {facing}"


def add_transforms(tree: FrameTree, topic: str, message: Any, received: float) -> dict[str, float]:
    """Returns the time of each child frame that the message places."""
    times = {}
    for link in message.transforms:
        child, transform = (
            child_frame_of(link),
            Transform.of(link.transform.translation, link.transform.rotation),
        )
        times[child] = stamp_of(link) or received
        tree.add(frame_of(link), child, times[child], transform, topic.endswith("tf_static"))
    return times


def frame_of(message: Any) -> str:
    if not hasattr(message, "header"):
        return ""
    boxes = getattr(message, "detections", None)
    return frame_name(message.header.frame_id or (boxes[0].header.frame_id if boxes else ""))


def child_frame_of(message: Any) -> str:
    return frame_name(getattr(message, "child_frame_id", ""))


def mount_transform(mount: Mount) -> Transform:
    return Transform.from_angles(mount.x, mount.y, mount.z, mount.roll, mount.pitch, mount.yaw)
