"""Serialised ROS messages as objects, with no ROS installed."""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

import zstandard
from rosbags.typesys import Stores, TypesysError, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from fusiond.files.bags import ZSTD_MAGIC
from fusiond.files.bags.storage import Record, Topic
from fusiond.messages import MessageError

ENCODINGS = ("cdr", "ros1")
MAX_MESSAGE_BYTES = 256 << 20  # once decompressed

# For bags that carry no definitions, as sqlite3 ones up to Humble do not.
_BEYOND_THE_CORE = {
    "radar_msgs/msg/RadarReturn": (
        "float32 range, float32 azimuth, float32 elevation, float32 doppler_velocity, float32 amplitude"
    ),
    "radar_msgs/msg/RadarScan": "std_msgs/Header header, RadarReturn[] returns",
    "vision_msgs/msg/ObjectHypothesis": "string class_id, float64 score",
    "vision_msgs/msg/ObjectHypothesisWithPose": (
        "ObjectHypothesis hypothesis, geometry_msgs/PoseWithCovariance pose"
    ),
    "vision_msgs/msg/BoundingBox3D": "geometry_msgs/Pose center, geometry_msgs/Vector3 size",
    "vision_msgs/msg/Detection3D": (
        "std_msgs/Header header, ObjectHypothesisWithPose[] results, BoundingBox3D bbox, string id"
    ),
    "vision_msgs/msg/Detection3DArray": "std_msgs/Header header, Detection3D[] detections",
}


@cache
def ros2_types() -> Typestore:
    """The types that fusiond reads and writes, which are the same from Humble to Kilted."""
    store = get_typestore(Stores.ROS2_JAZZY)
    types: dict[str, Any] = {}
    for name, fields in _BEYOND_THE_CORE.items():
        types |= get_types_from_msg(fields.replace(", ", "\n"), name)
    store.register(types)
    return store


def decode(record: Record) -> Any:
    """The message, or MessageError."""
    _, topic, data = record
    try:
        if topic.encoding == "cdr" and data.startswith(ZSTD_MAGIC):
            if zstandard.frame_content_size(data) > MAX_MESSAGE_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_MESSAGE_BYTES} bytes")
            data = zstandard.decompress(data, MAX_MESSAGE_BYTES)
        return _decoder(topic)(memoryview(data))
    except Exception as error:  # generated code fails on a damaged message in many ways
        raise MessageError("malformed", f"not a readable {topic.type}: {error}") from None


@lru_cache(maxsize=256)
def _decoder(topic: Topic) -> Callable[[memoryview], Any]:
    if topic.encoding == "cdr":
        return partial((_own_types(topic) or ros2_types()).deserialize_cdr, typename=topic.type)
    store = _own_types(topic) or get_typestore(Stores.ROS1_NOETIC)
    return partial(store.deserialize_ros1, typename=topic.type)


def _own_types(topic: Topic) -> Typestore | None:
    """The types as the bag defines them, if it does so completely."""
    if not topic.definition.strip():
        return None
    store = get_typestore(Stores.EMPTY)
    try:
        store.register(get_types_from_msg(topic.definition, topic.type))
        store.get_msgdef(topic.type)
    except (TypesysError, KeyError):
        return None
    return store
