"""Which detections belong to which object."""

from typing import NamedTuple

import numpy as np

from fusiond.analysis.placement import Floats, Indices, Placement, corrected, local_points, wrapped
from fusiond.analysis.tuning.sample import Sample, Stream
from fusiond.analysis.tuning.trajectories import Trajectories, follow
from fusiond.config.sensors import Detector, Radar

GATE = 5.0  # standard deviations: wide, or the noise would seem smaller than it is
CANDIDATES = 3
MIN_LENGTH = 8  # detections; shorter chains are mostly clutter


class Hits(NamedTuple):
    """One sensor's detections that belong to a track."""

    detections: Indices  # into its stream, in order
    rows: Indices  # into the trajectories
    unexplained: int  # detections that lie near no track, or near one that soon ended


class Chains(NamedTuple):
    sample: Sample
    trajectories: Trajectories
    hits: dict[str, Hits]

    @property
    def size(self) -> int:
        return sum(len(hits.rows) for hits in self.hits.values())


def find_chains(sample: Sample) -> Chains:
    trajectories = follow(sample)
    hits = {name: _hits(sample, name, trajectories) for name in sample.streams}
    lengths = np.bincount(np.concatenate([trajectories.track[found.rows] for found in hits.values()]))
    for name, (detections, rows, unexplained) in hits.items():
        long = lengths[trajectories.track[rows]] >= MIN_LENGTH
        hits[name] = Hits(detections[long], rows[long], unexplained + int((~long).sum()))
    return Chains(sample, trajectories, hits)


def range_rates(trajectories: Trajectories, rows: Indices, t: Floats, sensor: Placement) -> Floats:
    sight = np.exp(1j * np.angle(trajectories.moved(rows, t) - sensor.position))
    return np.asarray(((trajectories.velocity[rows] - sensor.velocity) / sight).real)


def range_rate_misses(z: Floats, sensor: Detector, placed: Placement, expected: Floats) -> Floats:
    """By how much Doppler exceeds the expected range rate, with its compensation and folding undone."""
    misses = corrected(z, sensor)[:, 2] - expected
    if isinstance(sensor, Radar) and sensor.rho_dot_compensated:
        misses -= (placed.velocity * np.exp(-1j * (placed.yaw + corrected(z, sensor)[:, 1]))).real
    return (
        wrapped(misses, sensor.rho_dot_limit)
        if isinstance(sensor, Radar) and sensor.rho_dot_limit
        else misses
    )


def _hits(sample: Sample, name: str, trajectories: Trajectories) -> Hits:
    stream, sensor = sample.streams[name], sample.config.detectors[name]
    if not len(trajectories):
        return Hits(np.empty(0, np.intp), np.empty(0, np.intp), len(stream.t))
    t = stream.t + sensor.time_offset
    rows, distance = _nearest(stream, sensor, t, sample.platform.at(t).carrying(sensor), trajectories)
    if sample.config.tracker.single_object:
        near = np.flatnonzero(np.isfinite(distance))
        return Hits(near, rows[near], len(t) - len(near))
    near = np.flatnonzero(distance < GATE**2)
    near = near[np.argsort(distance[near])]
    look = stream.sweeps[near] * (trajectories.track.max() + 1) + trajectories.track[rows[near]]
    best = np.sort(near[np.unique(look, return_index=True)[1]])
    return Hits(best, rows[best], len(t) - len(near))


def _nearest(
    stream: Stream, sensor: Detector, t: Floats, placed: Placement, trajectories: Trajectories
) -> tuple[Indices, Floats]:
    """For each detection, the likeliest row of the trajectories and its squared distance in deviations."""
    local, heading, std = local_points(stream.z, sensor), placed.heading, [*sensor.columns.values()]
    points = placed.position + heading * local
    rows, positions, found = trajectories.near(t, points, CANDIDATES)
    miss, spread = (points[:, None] - positions) / heading[:, None], trajectories.variance[rows]
    across: Floats | float = std[1]
    if isinstance(sensor, Radar):
        seen = (positions - placed.position[:, None]) / heading[:, None]
        miss = abs(local)[:, None] - abs(seen) + 1j * abs(seen) * np.angle(local[:, None] * seen.conj())
        across = abs(seen) * std[1]
    distance = miss.real**2 / (std[0] ** 2 + spread) + miss.imag**2 / (across**2 + spread)
    if stream.has_range_rate:
        expected = range_rates(trajectories, rows.T, t, placed)
        excess = np.nan_to_num(range_rate_misses(stream.z, sensor, placed, expected)).T
        distance += excess**2 / (std[2] ** 2 + trajectories.speed_variance[rows])
    distance = np.where(found, distance, np.inf)
    best = np.arange(len(t)), distance.argmin(axis=1)
    return rows[best], distance[best]
