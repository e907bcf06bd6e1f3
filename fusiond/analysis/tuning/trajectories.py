"""Where the engine, run over a sample and smoothed, says that objects were."""

import heapq
import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from fusiond.analysis.smoothing import smooth
from fusiond.analysis.tuning.sample import Floats, Indices, Points, Sample
from fusiond.analysis.tuning.settings import replaced
from fusiond.config import Config
from fusiond.config.filter import FilterConfig
from fusiond.messages import TRACK_ROW, MessageError, TrackFrame
from fusiond.tracker import Tracker

PICTURE_INTERVAL = 0.02  # s, at least
FRAME_SPACING = 1e9  # m between pictures in the spatial index, so that no search reaches another


class Nearby(NamedTuple):
    """For each of some points, a few tracks near it, moved to the point's time."""

    rows: Indices
    position: Points
    found: NDArray[np.bool_]


class Trajectories:
    """One row for each track in each picture, up to its last detection."""

    def __init__(self, frames: list[TrackFrame]) -> None:
        table = np.frombuffer(b"".join(frame.rows for frame in frames), TRACK_ROW)
        frame = np.repeat(np.arange(len(frames)), [len(frame.table) for frame in frames])
        self.times = np.array([frame.t for frame in frames])
        epochs = np.array([frame.epoch for frame in frames], np.int64)
        labels, track = np.unique(table["id"] + (epochs[frame] << 40), return_inverse=True)
        last_seen = np.full(len(labels), -math.inf)
        np.maximum.at(last_seen, track, table["last_seen"])
        kept = self.times[frame] <= last_seen[track] + PICTURE_INTERVAL
        table, self.frame, self.track = table[kept], frame[kept], track[kept]
        self.t, self.age = self.times[self.frame], table["age"]
        self.position: Points = table["px"] + 1j * table["py"]
        self.velocity: Points = table["vx"] + 1j * table["vy"]
        self.variance = (table["cov"][:, 0] + table["cov"][:, 5]) / 2  # of position, along either axis
        self.speed_variance = (table["cov"][:, 10] + table["cov"][:, 15]) / 2

    def __len__(self) -> int:
        return len(self.t)

    def frames_at(self, t: Floats) -> Indices:
        """The picture nearest to each time, or -1 where none is near."""
        nearest = np.searchsorted((self.times[1:] + self.times[:-1]) / 2, t)
        return np.where(abs(self.times[nearest] - t) <= self._reach, nearest, -1)

    def moved(self, rows: Indices, t: Floats | float) -> Points:
        return np.asarray(self.position[rows] + self.velocity[rows] * (t - self.t[rows]))

    def near(self, t: Floats, points: Points, count: int) -> Nearby:
        where = np.column_stack([self.frames_at(t) * FRAME_SPACING, points.real, points.imag])
        rows = self._index.query(where, range(1, count + 1), distance_upper_bound=FRAME_SPACING / 2)[1]
        found = rows < len(self)
        rows = np.where(found, rows, 0)
        return Nearby(rows, self.moved(rows, t[:, None]), found)

    @cached_property
    def _reach(self) -> float:
        return float(np.median(np.diff(self.times))) + 0.05 if len(self.times) > 1 else 0.0

    @cached_property
    def _index(self) -> KDTree:
        points = np.column_stack([self.frame * FRAME_SPACING, self.position.real, self.position.imag])
        return KDTree(points, balanced_tree=False)


def follow(sample: Sample) -> Trajectories:
    # A track that is hidden while it misses detections would make the sensor look better than it is.
    config = replaced(sample.config, ("tracker", "publish_existence"), 0.01)
    return Trajectories(list(smooth(pictures(sample._replace(config=config)), _engine_config(sample))))


def _engine_config(sample: Sample) -> Config:
    """For the sample's streams and the default filter, whose likelihood is the one being fitted."""
    config = sample.config
    sensors = {name: config.sensors[name] for name in sample.streams}
    if not any(config.detectors[name].starts_tracks for name in sensors):
        sensors = {
            name: sensor.model_copy(update={"starts_tracks": True}) for name, sensor in sensors.items()
        }
    if config.pose_source:
        sensors[config.pose_source] = config.sensors[config.pose_source]
    return Config(
        filter=FilterConfig(accel_density=config.filter.accel_density, accel_std=config.filter.accel_std),
        tracker=config.tracker,
        sensors=sensors,
    )


def pictures(sample: Sample) -> Iterator[TrackFrame]:
    """What the engine makes of the sample when nothing arrives late."""
    config = _engine_config(sample)
    tracker, detectors = Tracker(config), config.detectors
    sources = [stream.messages(name, detectors[name]) for name, stream in sample.streams.items()]
    if config.pose_source:
        ends = [s.t[n] + detectors[name].time_offset for name, s in sample.streams.items() for n in (0, -1)]
        sources.insert(0, sample.platform.messages(config.pose_source, min(ends), max(ends)))
    drawn = fed = -math.inf
    for t, message in heapq.merge(*sources, key=itemgetter(0)):
        if message["sensor"] in detectors:
            if t > fed > drawn + PICTURE_INTERVAL and tracker.started:
                yield tracker.picture()
                drawn = fed
            fed = t
        with suppress(MessageError):
            tracker.feed(message)
    yield tracker.picture()
