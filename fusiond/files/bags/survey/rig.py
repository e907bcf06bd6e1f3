"""A bag's sensors as one rig on one platform, and the settings of each."""

import math
from typing import Any, NamedTuple

from fusiond.files.bags import clouds, detections, poses
from fusiond.files.bags.frames import BASE_FRAME, IDENTITY, Transform
from fusiond.files.bags.survey import doppler, sensors
from fusiond.files.bags.survey.motion import Motion, heading_error, motions, objection
from fusiond.files.bags.survey.mounts import base_of, home_of, in_world, place
from fusiond.files.bags.survey.sample import Sample, Stream
from fusiond.files.bags.survey.topics import LeftOut
from fusiond.files.bags.translator import no_transform

OTHER_CLOCK = 5.0  # s between two topics' lags, beyond which they are on different clocks
MAX_HEADING_ERROR = 20  # degrees
OPTICAL = Transform.from_angles(0, 0, 0, -math.pi / 2, 0, -math.pi / 2)  # a camera's frame, by REP 103


class Table(NamedTuple):
    """A sensor's part of the configuration."""

    settings: dict[str, Any]
    doubts: dict[str, str]  # that a user must hear of, by the key in doubt


class Rig:
    """The first of `streams` decides the platform. `pose_topic` and `platform` are a configuration's."""

    def __init__(
        self, sample: Sample, streams: list[Stream], pose_topic: str = "", platform: str = ""
    ) -> None:
        self.motion: Motion | None = None
        self.left_out: list[LeftOut] = []  # sources of poses
        self._sample, self._tree, self._streams = sample, sample.tree, streams
        self._first_home = home_of(sample, streams[0])
        self._first_base = base_of(self._tree, self._first_home)
        self._choose_motion(pose_topic)
        self.platform = platform or (self.motion.platform if self.motion else self._first_base)
        self._lag = self.motion.stream.lag if self.motion else min((x.lag for x in streams), key=abs)

    def unplaced(self, stream: Stream) -> LeftOut | None:
        """Only one sensor can be put at the origin for want of a transform."""
        home, anchors = home_of(self._sample, stream), (self.platform, self._first_home)
        if stream is self._streams[0] or (home and any(self._tree.path(x, home) for x in anchors)):
            return None
        target = self.platform or self._streams[0].topic
        return LeftOut(stream.topic, f"there is no transform from {home or 'its empty frame_id'} to {target}")

    def detector(self, stream: Stream) -> Table:
        radar, as_sensed = sensors.is_radar(stream), not in_world(self._sample, stream)
        frame, mount, doubt = self._mount(stream)
        table = Table(
            {"kind": "radar" if radar else "lidar", "topic": stream.topic}, {"mount": doubt} if doubt else {}
        )
        settings = table.settings
        settings["reports"] = "objects" if sensors.has_objects(stream) else "points"
        if frame and (frame != stream.frame or sum(x.topic == stream.topic for x in self._streams) > 1):
            settings["frame"] = frame
        placed = poses.pose_columns(mount)
        settings["mount"] = {key: round(value, 4) for key, value in placed.items() if round(value, 4)}
        if as_sensed and frame == stream.frame and (view := sensors.field_of_view(stream)):
            settings["fov"] = view
        # A time of recording that stands in for a stamp is off by the others' whole lag.
        if abs(offset := stream.lag - self._lag) > (OTHER_CLOCK if stream.stamped else 0.5):
            settings["time_offset"] = round(offset, 3)
            doubt = f"{stream.topic} is on another clock; the times of recording give its time_offset"
            table.doubts["time_offset"] = doubt
        if radar and as_sensed:
            settings |= self._doppler(stream, mount, settings.get("time_offset", 0.0))
        return table

    def pose_source(self) -> Table | None:
        if not (motion := self.motion):
            return None
        table = Table({"kind": "pose", "topic": motion.stream.topic}, {})
        if motion.heading:
            table.settings["heading_topic"] = topic = motion.heading.topic
            if (degrees := math.degrees(heading_error(motion))) > MAX_HEADING_ERROR:
                doubt = f"the heading of {topic} is {degrees:.0f} degrees off the course over ground"
                table.doubts["heading_topic"] = doubt
        return table

    def frames(self, with_poses: bool = True) -> dict[str, str]:
        """The `[ros]` table."""
        world = self.motion.world if self.motion and with_poses else ""
        return {
            key: name for key, name in (("world_frame", world), ("platform_frame", self.platform)) if name
        }

    def _choose_motion(self, pose_topic: str) -> None:
        scans = [
            stream
            for stream in self._streams
            if stream.frame == self._first_home
            and not (sensors.is_radar(stream) or stream.kind == detections.BOXES)
        ]
        found = motions(self._sample, self._first_home, scans[0] if scans else None)
        usable = [x for x in found if (x.stream.topic == pose_topic if pose_topic else not objection(x))]
        self.motion = usable[0] if usable else None
        for motion in found:
            if motion is not self.motion and motion.stream.kind not in poses.TRANSFORMS:
                reason = objection(motion) or "another source of poses is better"
                self.left_out.append(LeftOut(motion.stream.topic, reason, missed=not self.motion))

    def _mount(self, stream: Stream) -> tuple[str, Transform, str]:
        """The frame that the mount describes, the mount, and what was assumed for want of a transform."""
        home, motion = home_of(self._sample, stream), self.motion
        mount = place(self._tree, self.platform, home)
        if mount is None and self._tree.path(self.platform, home):  # it moves on the platform
            return self.platform, IDENTITY, ""
        base = base_of(self._tree, home)
        untied = motion and not motion.tied and base == self._first_base
        yaw = motion.yaw if motion and untied else 0.0
        assumed = mount is None or yaw or (untied and not BASE_FRAME.fullmatch(self.platform))
        if mount is None:  # the body that carries it is taken to be the platform
            mount = place(self._tree, base, home) or IDENTITY
        if sensors.is_camera(stream) and base == home:
            mount = OPTICAL
        target = motion.stream.topic if motion and base == self.platform else self.platform
        doubt = no_transform(base, target, yaw) if assumed else ""
        return home, Transform.from_angles(0, 0, 0, 0, 0, yaw) @ mount, doubt

    def _doppler(self, stream: Stream, mount: Transform, offset: float) -> dict[str, bool]:
        scans = [(t + offset, found) for t, found in stream.scans]
        reverse, compensated = doppler.convention(scans, self.motion.history if self.motion else None, mount)
        if stream.fields.isdisjoint(clouds.DOPPLER_NAMES):
            compensated |= not stream.fields.isdisjoint(clouds.COMPENSATED_DOPPLER_NAMES)
        found = {"rho_dot_reversed": reverse, "rho_dot_compensated": compensated}
        return {key: True for key in found if found[key]}
