"""Where tf has a bag's sensors."""

import re

from fusiond.files.bags import detections, poses
from fusiond.files.bags.frames import BASE_FRAME, FrameTree, Transform, is_world
from fusiond.files.bags.survey import sensors
from fusiond.files.bags.survey.sample import Sample, Stream
from fusiond.files.bags.translator import child_frame_of

_LIDAR_FRAME = re.compile(r"lidar|velodyne|laser|livox|hesai|pandar|ouster|os\d?_sensor", re.IGNORECASE)
_RADAR_FRAME = re.compile("radar", re.IGNORECASE)


def rigid_root(tree: FrameTree, frame: str) -> str:
    """The highest frame to which this one is fixed."""
    while link := tree.links.get(frame):
        # A robot that has not yet moved is still not fixed to the world.
        parked = is_world(link.parent) and (BASE_FRAME.fullmatch(frame) or is_world(frame))
        if link.history.moves or (parked and not link.static):
            break
        frame = link.parent
    return frame


def place(tree: FrameTree, platform: str, frame: str) -> Transform | None:
    """Where a frame that is fixed to the platform lies on it."""
    fixed = rigid_root(tree, platform) == rigid_root(tree, frame)
    return tree.find(platform, frame, 0.0) if fixed else None


def base_of(tree: FrameTree, frame: str) -> str:
    """The frame of the body that carries this one, as far as tf tells."""
    root = rigid_root(tree, frame)
    above = [x for x in tree.ancestry(frame) if BASE_FRAME.fullmatch(x)]
    beside = [x for x in tree.links if BASE_FRAME.fullmatch(x) and rigid_root(tree, x) == root]
    return [*above, *sorted(beside, key=lambda x: not x.endswith("link")), root][0]


def in_world(sample: Sample, stream: Stream) -> bool:
    """Whether its data have been moved to a frame that stands still. A scan's frame is its scanner's."""
    fixed = is_world(stream.frame) or any(
        x.frame and x.frame == stream.frame for x in sample.of(poses.ODOMETRY)
    )
    return fixed and stream.kind not in detections.SCANS


def home_of(sample: Sample, stream: Stream) -> str:
    """The frame of the sensor itself, as far as it can be told."""
    if not in_world(sample, stream):
        return stream.frame
    tree, hint = sample.tree, _RADAR_FRAME if sensors.is_radar(stream) else _LIDAR_FRAME
    children = [child_frame_of(x.messages[0]) for x in sample.of(poses.ODOMETRY) if x.frame == stream.frame]
    known = [x for x in tree.links if any(tree.path(y, x) for y in (stream.frame, *children))]
    parents = {link.parent for link in tree.links.values()}
    named = [x for x in known if hint.search(x) and x not in parents]
    if len(named) == 1:
        return named[0]
    return next(filter(None, [*filter(BASE_FRAME.fullmatch, known), *children]), stream.frame)
