"""Pictures as a ROS 2 bag in one MCAP file."""

import math
from collections.abc import Callable, Iterable
from itertools import chain, groupby
from typing import IO, BinaryIO, cast

from mcap.writer import Writer

from fusiond.config import Config
from fusiond.files.bags import display, poses
from fusiond.files.bags.decoding import ros2_types
from fusiond.files.bags.detections import POINT_CLOUD2
from fusiond.files.bags.frames import IDENTITY, Transform
from fusiond.files.complaints import Warn
from fusiond.messages import TrackFrame

_TOPICS = {
    "/tf": poses.TRANSFORMS[0],
    display.MARKER_TOPIC: display.MARKER_ARRAY,
    display.CLOUD_TOPIC: POINT_CLOUD2,
}


class _Counted:
    """A stream that can tell its position, which a pipe cannot and mcap needs."""

    def __init__(self, out: BinaryIO) -> None:
        self._out, self._size, self.flush = out, 0, out.flush

    def write(self, data: bytes) -> None:
        self._size += self._out.write(data)

    def tell(self) -> int:
        return self._size


def write_mcap(frames: Iterable[TrackFrame], out: BinaryIO, config: Callable[[], Config], warn: Warn) -> None:
    """Of pictures that share a time the last is written, and none that waits for a pose.

    `config` is asked only once there is a picture.
    """
    placed = (frame for frame in frames if frame.platform or not config().pose_source)
    pictures = ([*same][-1] for _, same in groupby(placed, lambda frame: (frame.epoch, frame.t)))
    if (first := next(pictures, None)) is None:
        return
    writer = Writer(cast(IO[bytes], _Counted(out)), enable_data_crcs=True)
    writer.start(profile="ros2", library="fusiond tracks")
    channels = [_channel(writer, topic, kind) for topic, kind in _TOPICS.items()]
    shift, last, picture = 0.0, 0.0, first
    try:
        for number, picture in enumerate(chain([first], pictures)):
            if not last <= picture.t + shift < display.LATEST_STAMP:
                shift = math.ceil(last - picture.t) + 1.0
                warn(f"from t = {picture.t:.3f} on, stamps are t {shift:+.0f} s, to suit ROS's clock")
            last = picture.t + shift
            time = round(last * 1e6) * 1000
            for channel, data in zip(channels, _messages(picture, last, config()), strict=True):
                writer.add_message(channel, time, data, time, number)
    finally:  # what was written stays readable
        writer.add_metadata("classes", {str(number): name for number, name in enumerate(picture.class_names)})
        writer.finish()  # type: ignore[no-untyped-call]


def _channel(writer: Writer, topic: str, kind: str) -> int:
    definition, _ = ros2_types().generate_msgdef(kind, ros_version=2)
    schema = writer.register_schema(kind, "ros2msg", definition.encode())
    return writer.register_channel(topic, "cdr", schema, {"offered_qos_profiles": ""})


def _messages(picture: TrackFrame, t: float, config: Config) -> list[bytes]:
    platform, pose = config.ros.platform_frame or "base_link", picture.platform
    world = config.ros.world_frame or ("world" if platform == "map" else "map")
    placed = (
        Transform.from_angles(pose.x, pose.y, pose.z, pose.roll, pose.pitch, pose.yaw) if pose else IDENTITY
    )
    head = display.header(t, world if config.pose_source else platform)
    tracks = display.columns_of(picture.table) | picture.extras
    return [
        display.transform(display.header(t, world), platform, placed),
        display.markers(head, tracks, picture.class_names),
        display.cloud(head, tracks),
    ]
