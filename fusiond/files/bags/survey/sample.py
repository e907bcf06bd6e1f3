"""The first seconds of a bag, reduced to what a configuration can be guessed from."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import median
from typing import Any

import numpy as np

from fusiond.files.bags import clouds, detections, poses
from fusiond.files.bags.decoding import ENCODINGS, decode
from fusiond.files.bags.detections import Detections
from fusiond.files.bags.display import CLOUD_TOPIC
from fusiond.files.bags.frames import FrameTree
from fusiond.files.bags.stamps import Stamps
from fusiond.files.bags.storage import Bag, Record, Topic
from fusiond.files.bags.translator import add_transforms, frame_of
from fusiond.messages import MessageError

SECONDS = 30.0
MAX_BYTES = 100 << 20
MAX_MESSAGES = 40_000
LEAST_MESSAGES = 10  # of each topic, however late it starts
MAX_STREAMS = 256
MAX_POINTS = 1500  # kept of one message
SCAN_SPACING = 0.2  # s between the messages of detections that are kept


@dataclass(eq=False)
class Stream:
    """One topic's messages in one frame."""

    topic: str
    kind: str
    frame: str
    times: list[float] = field(default_factory=list)
    lags: list[float] = field(default_factory=list)  # s from `t` to the recording
    stamped: bool = False  # whether any stamp is sound
    messages: list[Any] = field(default_factory=list)  # of a scanner the first, of poses all
    scans: list[tuple[float, Detections]] = field(default_factory=list)  # some, thinned
    fields: set[str] = field(default_factory=set)  # of a cloud
    most_points: int = 0

    @property
    def lag(self) -> float:
        return median(self.lags)

    @property
    def rate(self) -> float:
        """Distinct times a second."""
        steps = np.diff(np.unique(self.times))
        return 1.0 / float(np.median(steps)) if len(steps) else 0.0


class Sample:
    def __init__(self, bag: Bag) -> None:
        self.tree = FrameTree(math.inf)
        self.streams: dict[tuple[str, str, str], Stream] = {}
        self.faults: dict[str, str] = {}  # why a topic's first bad message could not be read
        self._stamps = Stamps(lambda text: None)
        for record in _first_records(bag):
            try:
                self._take(record.topic, decode(record), record.time / 1e9)
            except MessageError as error:
                self.faults.setdefault(record.topic.name, str(error))
        self.counts = bag.counts

    def of(self, *kinds: str) -> list[Stream]:
        return sorted((x for x in self.streams.values() if x.kind in kinds), key=lambda x: (x.topic, x.frame))

    def _take(self, topic: Topic, message: Any, received: float) -> None:
        frame = frame_of(message)
        key = topic.name, topic.type, frame
        if key not in self.streams and len(self.streams) >= MAX_STREAMS:
            return
        stream = self.streams.get(key) or Stream(*key)
        if topic.type in poses.TRANSFORMS:
            t = max(add_transforms(self.tree, topic.name, message, received).values(), default=received)
        else:
            t = self._stamps.time(topic.name, message, received)
            stream.stamped = topic.name in self._stamps.lags
            if topic.type in detections.READERS:
                _take_detections(stream, message, t)
            else:
                stream.messages.append(message)
        stream.times.append(t)
        stream.lags.append(received - t)
        self.streams[key] = stream


def _take_detections(stream: Stream, message: Any, t: float) -> None:
    scans = stream.scans
    again = bool(scans) and t == scans[-1][0] and stream.most_points <= MAX_POINTS
    if scans and stream.most_points and not again and abs(t - scans[-1][0]) < SCAN_SPACING - 1e-3:
        return
    found = detections.READERS[stream.kind](message)
    rows = np.flatnonzero(clouds.are_returns(found.points))
    stream.most_points = max(stream.most_points, len(rows))
    if len(rows) > MAX_POINTS:
        rows = np.random.default_rng(0).choice(rows, MAX_POINTS, replace=False)
    columns = {key: column[rows] for key, column in found.columns.items() if key == "rho_dot"}
    velocities = None if found.velocities is None else found.velocities[rows]
    scans[len(scans) - again :] = [(t, Detections(found.points[rows].astype(float), columns, velocities))]
    if stream.kind in detections.SCANS:
        stream.messages = stream.messages or [message]
    elif stream.kind == detections.POINT_CLOUD2:
        stream.fields |= clouds.cloud2_fields(message).keys()
    elif stream.kind == detections.POINT_CLOUD:
        stream.fields |= clouds.cloud1_fields(message).keys()


def is_sensor(topic: Topic) -> bool:
    return topic.encoding in ENCODINGS and topic.type in detections.READERS and topic.name != CLOUD_TOPIC


def _is_telling(topic: Topic) -> bool:
    if topic.type in poses.HEADINGS and topic.type != poses.IMU:
        return any(word in topic.name.lower() for word in ("heading", "hdg", "compass", "quaternion"))
    known = topic.type in (*poses.POSES, *poses.TRANSFORMS, poses.FIX, poses.IMU)
    return is_sensor(topic) or (known and topic.encoding in ENCODINGS)


def _first_records(bag: Bag) -> Iterator[Record]:
    seen: Counter[Topic] = Counter()
    size, count, end, reached, sensed = 0, 0, math.inf, 0, False
    for record in bag.records(_is_telling):
        seen[record.topic] += 1
        size, count, reached = size + len(record.data), count + 1, record.time
        if not sensed and is_sensor(record.topic):
            sensed, end = True, record.time + SECONDS * 1e9
        if count <= MAX_MESSAGES or is_sensor(record.topic):
            yield record
        if sensed and (size > MAX_BYTES or count > MAX_MESSAGES or record.time > end):
            break
    else:
        return
    for topic, total in bag.counts.items():
        wanted = min(total, MAX_MESSAGES if topic.name.endswith("tf_static") else LEAST_MESSAGES)
        if seen[topic] < wanted and _is_telling(topic):
            for _, record in zip(range(wanted), bag.records(topic.__eq__), strict=False):
                if record.time > reached:
                    yield record
