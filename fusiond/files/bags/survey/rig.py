"""The sensors of a bag as one rig: which topics to use, and the settings of each."""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from fusiond.files.bags import clouds, detections, poses
from fusiond.files.bags.frames import IDENTITY, History, Transform
from fusiond.files.bags.survey import doppler, sensors
from fusiond.files.bags.survey.platform import Motion, base_of, motions, objection, place, rigid_root
from fusiond.files.bags.survey.sample import Sample, Stream
from fusiond.files.bags.translator import BASE_FRAME, WORLD_FRAME, no_transform
from fusiond.messages import MAX_SENSORS

OTHER_CLOCK = 5.0  # s between two topics' lags, beyond which they are on different clocks
MAX_TILT = math.radians(45)  # of a 2-D scanner's plane
OPTICAL = Transform.from_angles(0, 0, 0, -math.pi / 2, 0, -math.pi / 2)  # a camera's frame, by REP 103
_LIDAR_FRAME = re.compile(r"lidar|velodyne|laser|livox|hesai|pandar|ouster|os\d?_sensor", re.IGNORECASE)
_MAP = re.compile(r"map(?!ping)|surround", re.IGNORECASE)
_RADAR_FRAME = re.compile("radar", re.IGNORECASE)

Settings = dict[str, Any]


class Rig:
    """`streams` are the detectors to consider. With `choose`, those that are unfit or redundant are left out.

    `pose_topic` and `platform` are the configuration's, where it names them.
    """

    def __init__(
        self, sample: Sample, streams: list[Stream], choose: bool, pose_topic: str = "", platform: str = ""
    ) -> None:
        self.left_out: list[tuple[Stream, str]] = []
        self.motion: Motion | None = None
        self._sample, self._tree = sample, sample.tree
        self._worlds = {stream.frame for stream in sample.of(*poses.POSES)} - {""}
        self.streams = sorted(streams, key=self._merit, reverse=True)
        if choose:
            self._leave_out(self._unfit)
            self._leave_out(self._redundant)
        if not self.streams:
            return
        self._first = first = self.streams[0]
        lidars = (x for x in self.streams if x.frame == first.frame and not sensors.is_radar(x))
        scans = next((x for x in lidars if x.kind != detections.BOXES and not self._in_world(x)), None)
        self._choose_motion(motions(sample, self._home(first), scans), pose_topic)
        self.platform = platform or (
            self.motion.platform if self.motion else base_of(self._tree, self._home(first))
        )
        if choose:
            self._leave_out(self._unplaced)
        lags = [stream.lag for stream in self.streams]
        self._lag = self.motion.stream.lag if self.motion else min(lags, key=abs)

    def detector(self, stream: Stream) -> tuple[Settings, list[str]]:
        """A detector's table, and the doubts about it that a user must hear of."""
        radar, home, doubts = sensors.is_radar(stream), self._home(stream), []
        settings: Settings = {"kind": "radar" if radar else "lidar", "topic": stream.topic}
        settings["reports"] = "objects" if sensors.has_objects(stream) else "points"
        mount = place(self._tree, self.platform, home)
        if mount is None and self._tree.path(self.platform, home):  # it moves on the platform
            home, mount = self.platform, IDENTITY
        elif mount is None:
            mount, doubt = self._assumed_mount(home)
            doubts.append(doubt)
        elif sensors.is_camera(stream) and home == self.platform:
            mount = OPTICAL
        elif self.motion and not self.motion.tied and stream is self._first:
            mount, doubt = self._assumed_mount(home)
            if self.motion.yaw or not BASE_FRAME.fullmatch(self.platform):
                doubts.append(doubt)
        if home and (home != stream.frame or sum(x.topic == stream.topic for x in self.streams) > 1):
            settings["frame"] = home
        angles = zip(("x", "y", "z", "roll", "pitch", "yaw"), (*mount[:3], *mount.angles()), strict=True)
        settings["mount"] = {key: round(value, 4) for key, value in angles if abs(value) >= 5e-5}
        if home == stream.frame and not self._in_world(stream) and not sensors.is_camera(stream):
            settings["fov"] = sensors.field_of_view(stream)
        offset = self._offset(stream)
        if radar and not self._in_world(stream):
            settings |= self._doppler(stream, mount, offset)
        if offset:
            settings["time_offset"] = offset
            doubts.append(f"{stream.topic} is on another clock; the times of recording give its time_offset")
        return settings, doubts

    def _choose_motion(self, found: list[Motion], pose_topic: str) -> None:
        for motion in found:
            if pose_topic:
                self.motion = self.motion or (motion if motion.stream.topic == pose_topic else None)
            elif reason := objection(motion) or (
                self.motion and f"{self.motion.stream.topic} gives the poses"
            ):
                if motion.stream.kind not in poses.TRANSFORMS:
                    self.left_out.append((motion.stream, reason))
            else:
                self.motion = motion

    def _assumed_mount(self, frame: str) -> tuple[Transform, str]:
        """Takes the body that carries the frame to be the platform."""
        base = base_of(self._tree, frame)
        mount = place(self._tree, base, frame) or IDENTITY
        described = self.motion.stream.topic if self.motion and base == self.platform else self.platform
        doubt = no_transform(base, described)
        if frame.endswith("optical_frame") and base == frame:
            mount = OPTICAL
        if self.motion and self.motion.yaw and base == base_of(self._tree, self._home(self._first)):
            mount = Transform.from_angles(0, 0, 0, 0, 0, self.motion.yaw) @ mount
            turned = f"turned by {math.degrees(self.motion.yaw):.0f} degrees, which keeps the scene still"
            doubt = doubt.replace("facing forward", turned)
        return mount, doubt

    def _offset(self, stream: Stream) -> float:
        # A time of recording that stands in for a stamp is off by the others' whole lag.
        apart = stream.lag - self._lag
        return (
            round(apart, 3) if abs(apart) > OTHER_CLOCK or (not stream.stamped and abs(apart) > 0.5) else 0.0
        )

    def _doppler(self, stream: Stream, mount: Transform, offset: float) -> Settings:
        history: History | None = self.motion.history if self.motion else None
        scans = [(t + offset, found) for t, found in stream.scans]
        reverse, compensated = doppler.convention(scans, history, mount)
        if stream.fields & {*clouds.COMPENSATED_DOPPLER_NAMES} and not stream.fields & {
            *clouds.DOPPLER_NAMES
        }:
            compensated = True
        return {
            key: True
            for key, on in (("rho_dot_reversed", reverse), ("rho_dot_compensated", compensated))
            if on
        }

    def _in_world(self, stream: Stream) -> bool:
        fixed = stream.frame in self._worlds or bool(WORLD_FRAME.fullmatch(stream.frame))
        return fixed and stream.kind not in detections.SCANS  # a scan's frame is its scanner's

    def _home(self, stream: Stream) -> str:
        """The frame of the sensor itself, as far as it can be told."""
        if not self._in_world(stream):
            return stream.frame
        tree, hint = self._tree, _RADAR_FRAME if sensors.is_radar(stream) else _LIDAR_FRAME
        children = [
            x.messages[0].child_frame_id.lstrip("/")
            for x in self._sample.of(poses.ODOMETRY)
            if x.frame == stream.frame
        ]
        known = [x for x in tree.links if any(tree.path(y, x) for y in (stream.frame, *children))]
        parents = {link.parent for link in tree.links.values()}
        own = [x for x in known if hint.search(x) and x not in parents]
        bases = [*filter(BASE_FRAME.fullmatch, known), *filter(None, children)]
        return [*own[: len(own) == 1], *bases, stream.frame][0]

    def _merit(self, stream: Stream) -> tuple[float, ...]:
        carried = bool(BASE_FRAME.fullmatch(base_of(self._tree, self._home(stream))))
        root = rigid_root(self._tree, stream.frame)
        lidar = not (sensors.is_radar(stream) or sensors.is_camera(stream))
        return (
            not self._in_world(stream),
            carried,
            stream.frame != root or not BASE_FRAME.fullmatch(root),  # in its own frame, and so unprocessed
            lidar,
            not sensors.has_objects(stream),
            not (lidar and sensors.is_flat(stream)),
            stream.kind == detections.LASER_SCAN,
            round(math.log2(stream.most_points + 1)) if lidar else 0,
        )

    def _leave_out(self, why: Callable[[Stream, list[Stream]], str | None]) -> None:
        kept: list[Stream] = []
        for stream in self.streams:
            if reason := why(stream, kept):
                self.left_out.append((stream, reason))
            else:
                kept.append(stream)
        self.streams = kept

    def _unfit(self, stream: Stream, kept: list[Stream]) -> str | None:
        if len(stream.times) == 1 and any(len(other.times) > 5 for other in self.streams):
            return "it has a single message"
        if self._in_world(stream) and _MAP.search(stream.topic) and len(self.streams) > 1:
            return "it seems to be a map"
        if sensors.is_radar(stream) or stream.kind == detections.BOXES or not sensors.is_flat(stream):
            return None
        base = base_of(self._tree, stream.frame)
        level = base if BASE_FRAME.fullmatch(base) else list(self._tree.ancestry(stream.frame))[-1]
        placed = (self._tree.find(level, stream.frame, t) for t, _ in stream.scans)
        tilts = [math.acos(min(abs(pose.turn((0, 0, 1))[2]), 1.0)) for pose in placed if pose]
        if tilts and np.quantile(tilts, 0.75) > MAX_TILT:
            how = "is swung up and down" if np.ptp(tilts) > 0.2 else "stands on edge"
            tilt = f"{math.degrees(max(tilts)):.0f} degrees from level in {level}"
            return f"by tf its scan plane {how}, {tilt}, so it does not follow objects on the ground"
        return None

    def _redundant(self, stream: Stream, kept: list[Stream]) -> str | None:
        if len(kept) == MAX_SENSORS:
            return f"there are {MAX_SENSORS} sensors already"
        for other in kept:
            if _family(other) == _family(stream):
                if self._is_copy(stream, other):
                    return f"it seems to come from the same sensor as {other.topic}"
                if sensors.is_camera(stream) and not sensors.is_camera(other):
                    return "it is a depth camera's, and there is a lidar"
        return None

    def _is_copy(self, stream: Stream, other: Stream) -> bool:
        """Whether a stream holds the returns of a better one, filtered, moved or in another form."""
        if self._in_world(stream):
            return not self._in_world(other) or _share_stamps(stream, other)
        if not stream.frame or BASE_FRAME.fullmatch(stream.frame):
            return stream.topic != other.topic and _share_stamps(stream, other)
        gap = place(self._tree, other.frame, stream.frame)
        beside = gap is not None and math.hypot(*gap[:3]) < 0.05
        sliced = beside and sensors.is_flat(stream) and not sensors.is_flat(other)
        return stream.frame == other.frame or (sliced and _share_stamps(stream, other))

    def _unplaced(self, stream: Stream, kept: list[Stream]) -> str | None:
        home, first = self._home(stream), self._home(self._first)
        if stream is self._first or (home and any(self._tree.path(x, home) for x in (self.platform, first))):
            return None
        target = self.platform or self._first.topic
        return f"there is no transform from {home or 'its empty frame_id'} to {target}"


def _family(stream: Stream) -> tuple[bool, bool]:
    return sensors.is_radar(stream), stream.kind == detections.BOXES


def _share_stamps(a: Stream, b: Stream) -> bool:
    return 2 * len({*a.times} & {*b.times}) > min(len({*a.times}), len({*b.times}))
