"""Where the engine, run over a sample and smoothed, says that objects were."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from fusiond.analysis.placement import Floats, Indices, Points
from fusiond.analysis.smoothing import smooth
from fusiond.analysis.tuning.sample import PICTURE_INTERVAL, Sample
from fusiond.analysis.tuning.settings import replaced
from fusiond.config import Config
from fusiond.config.filter import FilterConfig
from fusiond.messages import TRACK_ROW, TrackFrame

CANDIDATES = 4  # tracks, of which one is the nearest once they have moved on
FRAME_SPACING = 1e9  # m between pictures in the spatial index, so that no search reaches another


class Nearby(NamedTuple):
    """For each of some points, a few tracks near it, moved to the point's time."""

    rows: Indices
    position: Points
    found: NDArray[np.bool_]


class Trajectories:
    """One row for each track in each picture, up to its last detection or else as it was `published`."""

    def __init__(self, frames: list[TrackFrame], published: bool = False) -> None:
        table = np.frombuffer(b"".join(frame.rows for frame in frames), TRACK_ROW)
        frame = np.repeat(np.arange(len(frames)), [len(frame.table) for frame in frames])
        self.times = np.array([frame.t for frame in frames])
        epochs = np.array([frame.epoch for frame in frames], np.int64)
        labels, track = np.unique(table["id"] + (epochs[frame] << 40), return_inverse=True)
        last_seen = np.full(len(labels), -math.inf)
        np.maximum.at(last_seen, track, table["last_seen"])
        kept = published | (self.times[frame] <= last_seen[track] + PICTURE_INTERVAL)
        table, self.frame, self.track = table[kept], frame[kept], track[kept]
        self.t, self.age = self.times[self.frame], table["age"]
        self.position: Points = table["px"] + 1j * table["py"]
        self.velocity: Points = table["vx"] + 1j * table["vy"]
        self.variance = (table["cov"][:, 0] + table["cov"][:, 5]) / 2  # of position, along either axis
        self.speed_variance = (table["cov"][:, 10] + table["cov"][:, 15]) / 2
        self._covariance = (table["cov"][:, 2] + table["cov"][:, 7]) / 2  # of the two

    def __len__(self) -> int:
        return len(self.t)

    def frames_at(self, t: Floats) -> Indices:
        """The picture nearest to each time, or -1 where none is near."""
        nearest = np.searchsorted((self.times[1:] + self.times[:-1]) / 2, t)
        return np.where(abs(self.times[nearest] - t) <= self._reach, nearest, -1)

    def moved(self, rows: Indices, t: Floats | float) -> Points:
        return np.asarray(self.position[rows] + self.velocity[rows] * (t - self.t[rows]))

    def variance_at(self, rows: Indices, t: Floats) -> Floats:
        if not len(self):
            return np.ones(len(t))
        dt = t - self.t[rows]
        return np.asarray(
            self.variance[rows] + 2 * dt * self._covariance[rows] + dt**2 * self.speed_variance[rows]
        )

    def foretelling(self, sent: Floats, t: Floats, points: Points) -> Nearby:
        """The nearest track to each point, of the last picture before the point's message."""
        if not len(self):
            return Nearby(np.zeros(len(t), np.intp), points, np.zeros(len(t), bool))
        near = self.near(t, points, CANDIDATES, np.searchsorted(self.times, sent - 1e-6) - 1)
        best = (
            np.arange(len(t)),
            np.where(near.found, abs(near.position - points[:, None]), np.inf).argmin(axis=1),
        )
        return Nearby(*(column[best] for column in near))

    def near(self, t: Floats, points: Points, count: int, frames: Indices | None = None) -> Nearby:
        frames = self.frames_at(t) if frames is None else frames
        where = np.column_stack([frames * FRAME_SPACING, points.real, points.imag])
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
    config = replaced(_engine_config(sample), ("tracker", "publish_existence"), 0.01)
    return Trajectories(list(smooth(sample.pictures(config), config)))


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
        classes=config.classes,
        sensors=sensors,
    )
