"""Which of a bag's topics of detections are worth tracking."""

import math
import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from fusiond.files.bags import detections
from fusiond.files.bags.frames import BASE_FRAME
from fusiond.files.bags.survey import sensors
from fusiond.files.bags.survey.mounts import base_of, home_of, in_world, place, rigid_root
from fusiond.files.bags.survey.sample import Sample, Stream, is_sensor
from fusiond.files.errors import InputError
from fusiond.messages import MAX_SENSORS

MAX_TILT = math.radians(45)  # of a 2-D scanner's plane
MAX_LISTED = 40  # topics in a message
_MAP = re.compile(r"map(?!ping)|surround", re.IGNORECASE)
_PACKETS = re.compile("packet|velodynescan|pandarscan", re.IGNORECASE)


class LeftOut(NamedTuple):
    topic: str
    reason: str
    missed: bool = True  # whether tracks are the worse for it, so that a user must be told


def detector_streams(sample: Sample) -> list[Stream]:
    """The best first. Raises InputError, saying what the bag holds instead, if there is none."""
    if streams := sample.of(*detections.READERS):
        return sorted(streams, key=lambda stream: _merit(sample, stream), reverse=True)
    for topic, count in sample.counts.items():
        if is_sensor(topic) and topic.name in sample.faults:
            raise InputError(f"no message of {topic.name} can be read: {sample.faults[topic.name]}")
        if _PACKETS.search(topic.type) and count:
            cure = "play it through the sensor's driver and record the PointCloud2"
            raise InputError(f"{topic.name} holds undecoded packets, so {cure}; {contents(sample)}")
    if not sample.counts.total():
        raise InputError("the bag holds no message")
    lack = "no PointCloud2, LaserScan, radar_msgs/RadarScan or Detection3DArray to track"
    raise InputError(f"the bag has {lack}; {contents(sample)}")


def contents(sample: Sample) -> str:
    counts: Counter[tuple[str, str]] = Counter()
    for topic, count in sample.counts.items():
        counts[topic.name, topic.type.replace("/msg/", "/")] += count
    listed = [f"{name} ({count} {kind})" for (name, kind), count in sorted(counts.items())]
    more = f" and {len(listed) - MAX_LISTED} more" if len(listed) > MAX_LISTED else ""
    return f"its topics are {', '.join(listed[:MAX_LISTED])}{more}"


def choose(sample: Sample) -> tuple[list[Stream], list[LeftOut]]:
    """One stream for each sensor that can follow objects, the best first, and why the others are not."""
    streams = detector_streams(sample)
    kept: list[Stream] = []
    left_out = []
    for stream in streams:
        if why := _unfit(sample, stream, streams) or _redundant(sample, stream, kept):
            left_out.append(why)
        else:
            kept.append(stream)
    return kept, left_out


def _merit(sample: Sample, stream: Stream) -> tuple[float, ...]:
    lidar = not (sensors.is_radar(stream) or sensors.is_camera(stream))
    in_base = BASE_FRAME.fullmatch(stream.frame) and stream.frame == rigid_root(sample.tree, stream.frame)
    return (
        not in_world(sample, stream),
        bool(BASE_FRAME.fullmatch(base_of(sample.tree, home_of(sample, stream)))),
        not in_base,  # in its own frame, and so unprocessed
        lidar,
        not sensors.has_objects(stream),
        not (lidar and sensors.is_flat(stream)),
        stream.kind == detections.LASER_SCAN,
        round(math.log2(stream.most_points + 1)) if lidar else 0,
    )


def _unfit(sample: Sample, stream: Stream, streams: list[Stream]) -> LeftOut | None:
    if len(stream.times) == 1 and any(len(other.times) > 5 for other in streams):
        return LeftOut(stream.topic, "it has a single message")
    if in_world(sample, stream) and _MAP.search(stream.topic) and len(streams) > 1:
        return LeftOut(stream.topic, "it seems to be a map", missed=False)
    if _family(stream) != "lidar" or not sensors.is_flat(stream):
        return None
    base = base_of(sample.tree, stream.frame)
    level = base if BASE_FRAME.fullmatch(base) else list(sample.tree.ancestry(stream.frame))[-1]
    placed = (sample.tree.find(level, stream.frame, t) for t, _ in stream.scans)
    tilts = [math.acos(min(abs(pose.turn((0, 0, 1))[2]), 1.0)) for pose in placed if pose]
    if not tilts or np.quantile(tilts, 0.75) <= MAX_TILT:
        return None
    how = "is swung up and down, to" if np.ptp(tilts) > 0.2 else "stands"
    tilt = f"{how} {math.degrees(max(tilts)):.0f} degrees from level in {level}"
    return LeftOut(stream.topic, f"by tf its scan plane {tilt}, so it cannot follow objects on the ground")


def _redundant(sample: Sample, stream: Stream, kept: list[Stream]) -> LeftOut | None:
    if len(kept) == MAX_SENSORS:
        return LeftOut(stream.topic, f"there are {MAX_SENSORS} sensors already")
    for other in kept:
        if _family(other) == _family(stream):
            if _is_copy(sample, stream, other):
                return LeftOut(stream.topic, f"it seems to be the same sensor as {other.topic}", missed=False)
            if sensors.is_camera(stream) and not sensors.is_camera(other):
                return LeftOut(stream.topic, "it is a depth camera's, and there is a lidar")
    return None


def _is_copy(sample: Sample, stream: Stream, other: Stream) -> bool:
    """Whether a stream holds the returns of a better one, filtered, moved or in another form."""
    times, others = {*stream.times}, {*other.times}
    same_stamps = 2 * len(times & others) > min(len(times), len(others))
    if in_world(sample, stream):
        return same_stamps or not in_world(sample, other)
    if not stream.frame or BASE_FRAME.fullmatch(stream.frame):
        return same_stamps and stream.topic != other.topic
    gap = place(sample.tree, other.frame, stream.frame)
    beside = gap is not None and math.hypot(*gap[:3]) < 0.05
    sliced = beside and same_stamps and sensors.is_flat(stream) and not sensors.is_flat(other)
    return sliced or stream.frame == other.frame


def _family(stream: Stream) -> str:
    return "boxes" if stream.kind == detections.BOXES else "radar" if sensors.is_radar(stream) else "lidar"
