"""What kind of sensor a topic comes from, and what it sees."""

import math
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusiond.files.bags import clouds, detections
from fusiond.files.bags.survey.sample import Stream

MAX_RADAR_POINTS = 10_000  # a cloud with Doppler and more points is a coherent lidar's
LEAST_FOR_A_VIEW = 300  # returns from which a field of view is told
SECTOR, LEAST_SECTORS = math.radians(10), 10  # in so many, boxes must end at one range for it to be a limit
_RADAR = re.compile(r"radar|mmwave|ars_?\d{3}", re.IGNORECASE)
_OBJECTS = re.compile(r"track|object", re.IGNORECASE)
_FILLER = {
    "sensing",
    "sensors",
    "sensor",
    "node",
    "driver",
    "raw",
    "data",
    "cloud",
    "points",
    "pointcloud",
    "pointcloud2",
}


def is_radar(stream: Stream) -> bool:
    if stream.kind in (*detections.SCANS, detections.BOXES) or stream.most_points > MAX_RADAR_POINTS:
        return False
    telling = {"rcs", *clouds.DOPPLER_NAMES, *clouds.COMPENSATED_DOPPLER_NAMES}
    named = _RADAR.search(f"{stream.topic} {stream.frame}")
    return stream.kind == detections.RADAR_SCAN or bool(named or telling & stream.fields)


def has_objects(stream: Stream) -> bool:
    """Whether it holds about one detection for each object."""
    if stream.kind == detections.BOXES:
        return True
    return is_radar(stream) and "vx" in stream.fields and bool(_OBJECTS.search(stream.topic))


def is_camera(stream: Stream) -> bool:
    return stream.frame.endswith("optical_frame") and stream.kind != detections.BOXES


def is_flat(stream: Stream) -> bool:
    heights = returns(stream)[:, 2]
    return stream.kind in detections.SCANS or (len(heights) > 0 and float(np.ptp(heights)) < 0.01)


def returns(stream: Stream) -> NDArray[np.float64]:
    return np.concatenate([found.points for _, found in stream.scans])


def describe(stream: Stream) -> str:
    if stream.kind == detections.BOXES:
        what = "a detector's boxes"
    elif is_radar(stream):
        what = "a radar's objects" if has_objects(stream) else "a radar's points"
    else:
        what = (
            "a 2-D scanner" if is_flat(stream) else "a depth camera" if is_camera(stream) else "a 3-D lidar"
        )
    return f"{what} at {stream.rate:.3g} Hz" if stream.rate else what


def field_of_view(stream: Stream) -> dict[str, Any]:
    """As a LaserScan declares it, or else the angle over which returns were seen."""
    view = {}
    if stream.kind in detections.SCANS:
        scan = stream.messages[0]
        bearings = scan.angle_min + scan.angle_increment * np.arange(len(scan.ranges))
        if 0 < scan.range_min < 1e3:
            view["min_range"] = round(scan.range_min, 3)
        if view.get("min_range", 0.0) + 0.01 < scan.range_max < 1e5:
            view["max_range"] = round(scan.range_max, 2)
        widest = np.abs(np.angle(np.exp(1j * bearings))).max(initial=0.0)
    elif stream.kind == detections.BOXES:
        return _cut_off(returns(stream))
    else:
        x, y, _ = returns(stream).T
        widest = np.abs(np.arctan2(y, x)).max() if len(x) >= LEAST_FOR_A_VIEW else math.pi
    if 0.01 < widest < 3.0 and not is_camera(stream):
        view["half_angle"] = math.ceil(100 * widest) / 100
    return view


def _cut_off(boxes: NDArray[np.float64]) -> dict[str, float]:
    """A detector's limit of range, if boxes reach one and the same range in many directions."""
    ranges, bearings = np.hypot(boxes[:, 0], boxes[:, 1]), np.arctan2(boxes[:, 1], boxes[:, 0])
    farthest = float(ranges.max(initial=0.0))
    sectors = np.unique(np.floor(bearings[ranges > 0.95 * farthest] / SECTOR))
    is_cut = len(boxes) >= LEAST_FOR_A_VIEW and len(sectors) >= LEAST_SECTORS and 1 < farthest < 1e5
    return {"max_range": math.ceil(10 * farthest) / 10} if is_cut else {}


def names_for(streams: list[Stream], taken: set[str]) -> list[str]:
    """Short names: the kind where there is one of it, or else the telling words of the topic."""
    kinds = [_kind_name(stream) for stream in streams]
    names: list[str] = []
    for stream, kind in zip(streams, kinds, strict=True):
        shared = sum(other.topic == stream.topic for other in streams) > 1
        words = re.findall(r"[A-Za-z0-9]+", stream.frame if shared else stream.topic)
        name = "_".join(word for word in words if word.lower() not in _FILLER)[:100]
        name = stem = kind if kinds.count(kind) == 1 or not name else name
        while name in taken:
            name = f"{stem}_{len(names) + 1}" if name == stem else f"{name}_"
        taken = taken | {name}
        names.append(name)
    return names


def _kind_name(stream: Stream) -> str:
    if stream.kind == detections.BOXES:
        return "boxes"
    return "radar" if is_radar(stream) else "laser" if is_flat(stream) else "lidar"
