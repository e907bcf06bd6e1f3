"""Finds a sensor's rough mount and clock by laying its detections over other sensors' tracks."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from fusiond.analysis.placement import FULL_TURN, Floats, Indices, Platform, Points, local_points, moved
from fusiond.analysis.tuning.chains import Chains
from fusiond.analysis.tuning.sample import Stream
from fusiond.analysis.tuning.trajectories import Trajectories
from fusiond.config.sensors import Detector, Radar

POINTS = 500
SLACKS = (4.0, 4.0, 2.0, 2.0, 1.0, 1.0, 0.5, 0.5, 0.2, 0.2)  # m allowed beyond the noise, step by step
DAMPING = np.diag(np.array([3.0, 3.0, 0.2, 0.2]) ** -2.0)  # m, m, rad and s that one step may well move
MIN_MATCHES = 12.0
CONVINCING_SHARE = 0.6  # of the points, matched as configured, at which nothing else is tried
RIVAL_MARGIN = 1.3  # times the matches that another explanation needs to replace a likelier one
RIVAL_SHARE = 0.25  # of the points, or else RIVAL_OBJECTS matched, since a few tracks can agree by chance
RIVAL_OBJECTS = 6
CLOCK_GUESSES = (-0.6, 0.6)  # s, tried beside the configured offset and that of the arrival order
PROPOSING_CHAINS = 8
PROPOSALS_PER_CHAIN = 6
BASELINE = 4.0  # s between the two points of a chain that propose a mount


class _Match(NamedTuple):
    sensor: Detector
    matches: float
    objects: int


def align(
    reference: Trajectories,
    platform: Platform,
    stream: Stream,
    sensor: Detector,
    own: Chains | None,
    lag: float,
) -> Detector | None:
    """The sensor with the mount, clock and conventions that fit best, or None if it shares no objects.

    `own` are the chains of the sensor alone. `lag` is the first sensor's `time_offset`.
    """
    if own:
        [hits] = own.hits.values()
        chosen, labels = hits.detections, own.trajectories.track[hits.rows]
    else:
        chosen = labels = np.arange(len(stream.t))
    overlay = _Overlay(reference, platform, stream.t[chosen], stream.z[chosen], labels, sensor)
    best = overlay.refine(sensor)
    chance = np.median([overlay.match(moved(best.sensor, turn=turn)).matches for turn in (1.0, 2.5, 4.0)])
    if not (best.matches > CONVINCING_SHARE * overlay.size and best.objects >= RIVAL_OBJECTS):
        for rival in _rivals(overlay, sensor, lag - stream.lead):
            broad = rival.matches > RIVAL_SHARE * overlay.size or rival.objects >= RIVAL_OBJECTS
            if broad and rival.matches > max(RIVAL_MARGIN * best.matches, 4 * chance):
                best = rival
    return best.sensor if best.matches > MIN_MATCHES + 2 * chance else None


def _rivals(overlay: "_Overlay", sensor: Detector, arrival_offset: float) -> Iterator[_Match]:
    """Other explanations, the likelier first."""
    offsets = [sensor.time_offset, *(sensor.time_offset + guess for guess in CLOCK_GUESSES)]
    if abs(arrival_offset - sensor.time_offset) > 0.3:
        offsets.insert(1, arrival_offset)
    units: list[dict[str, str]] = [{}]
    if isinstance(sensor, Radar) and abs(overlay.z[:, 1]).max() < FULL_TURN:
        units.append({"phi_unit": "deg" if sensor.phi_unit == "rad" else "rad"})
    for unit, offset, mirrored in product(units, offsets, (sensor.mirrored, not sensor.mirrored)):
        guess = sensor.model_copy(update={"time_offset": offset, "mirrored": mirrored, **unit})
        yield (found := overlay.refine(guess))
        if offset == sensor.time_offset or offset == arrival_offset:
            proposals = sorted(overlay.proposals(guess), key=lambda s: -overlay.match(s, SLACKS[2]).matches)
            for proposal in proposals[:2]:
                yield (other := overlay.refine(proposal))
                found = max(found, other, key=lambda match: match.matches)
        if found.matches > CONVINCING_SHARE * overlay.size and found.objects >= RIVAL_OBJECTS:
            return


class _Overlay:
    """A few hundred of a sensor's detections against the reference tracks."""

    def __init__(
        self,
        reference: Trajectories,
        platform: Platform,
        t: Floats,
        z: Floats,
        labels: Indices,
        sensor: Detector,
    ) -> None:
        self._reference, self._platform, self._all = reference, platform, (t, z, labels)
        some = np.unique(np.linspace(0, len(t) - 1, POINTS).astype(np.intp))
        self._t, self.z, self._labels, self.size = t[some], z[some], labels[some], len(some)
        first, second, *_ = sensor.columns.values()
        across = self.z[:, 0] * min(second, 0.05) if isinstance(sensor, Radar) else np.full(self.size, second)
        self._variance = first**2 + across**2

    def match(self, sensor: Detector, slack: float = SLACKS[-1]) -> _Match:
        closeness = self._compare(sensor, slack)[0]
        objects = np.bincount(self._labels[closeness > 0.5]) >= np.maximum(
            0.4 * np.bincount(self._labels)[: self._labels[closeness > 0.5].max(initial=-1) + 1], 3
        )
        return _Match(sensor, float(closeness.sum()), int(objects.sum()))

    def refine(self, sensor: Detector) -> _Match:
        """Iterated closest points, over the mount and the clock offset."""
        for slack in SLACKS:
            closeness, variance, miss, slopes = self._compare(sensor, slack)
            weighted = slopes.conj() * (closeness / variance)
            x, y, turn, dt = np.linalg.solve((weighted @ slopes.T).real + DAMPING, -(weighted @ miss).real)
            sensor = moved(sensor, complex(x, y), turn, dt)
        return self.match(sensor)

    def proposals(self, sensor: Detector) -> Iterator[Detector]:
        """Mounts that would lay one of the sensor's longest chains on a reference track."""
        (t, z, labels), reference = self._all, self._reference
        at = complex(sensor.mount.x, sensor.mount.y)
        for label in np.argsort(-np.bincount(labels))[:PROPOSING_CHAINS]:
            if len(chain := np.flatnonzero(labels == label)) < 2:
                continue
            middle = t[chain[len(chain) // 2]]
            ends = chain[abs(t[chain] - middle) <= BASELINE / 2][[0, -1]]
            seen, times = local_points(z[ends], sensor), t[ends] + sensor.time_offset
            rows = [np.flatnonzero(reference.frame == frame) for frame in reference.frames_at(times)]
            _, first, last = np.intersect1d(*(reference.track[part] for part in rows), return_indices=True)
            platform = self._platform.at(times)
            paths = reference.moved(np.column_stack([rows[0][first], rows[1][last]]), times)
            paths = (paths - platform.position) / platform.heading
            strides, middles, stride, centre = (
                np.diff(paths)[:, 0],
                paths.mean(axis=1),
                seen[1] - seen[0],
                seen.mean(),
            )
            for n in np.argsort(abs(abs(strides) - abs(stride)))[:PROPOSALS_PER_CHAIN]:
                yaw = float(np.angle(strides[n] * stride.conjugate()))
                yield moved(sensor, middles[n] - centre * np.exp(1j * yaw) - at, yaw - sensor.mount.yaw)
            # Things that stand still have no direction of travel, but turning the sensor alone may do.
            for n in np.argsort(abs(abs(middles - at) - abs(centre)))[: PROPOSALS_PER_CHAIN // 2]:
                yield moved(
                    sensor, turn=float(np.angle((middles[n] - at) * centre.conjugate())) - sensor.mount.yaw
                )

    def _compare(self, sensor: Detector, slack: float) -> tuple[Floats, Floats, Points, Points]:
        """Each point's closeness to a track, from 0 to 1; its variance; its miss; and the miss's slopes."""
        t = self._t + sensor.time_offset
        platform = self._platform.at(t)
        placed = platform.carrying(sensor)
        sight = placed.heading * local_points(self.z, sensor)
        near = self._reference.near(t, placed.position + sight, 1)
        rows, found = near.rows[:, 0], near.found[:, 0]
        miss = placed.position + sight - near.position[:, 0]
        variance = self._variance + 2 * self._reference.variance[rows] + slack**2
        closeness = found * np.exp(-(abs(miss) ** 2) / (4 * variance))
        drift = placed.velocity + 1j * placed.yaw_rate * sight - self._reference.velocity[rows]
        return (
            closeness,
            variance,
            miss,
            np.array([platform.heading, 1j * platform.heading, 1j * sight, drift]),
        )
