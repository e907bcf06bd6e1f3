"""Lays one sensor's detections over another's of the same moments, as configured and under each blunder.

It uses no tracks, since the tracker associates nothing when a sensor is far off.
"""

import math
from collections.abc import Generator, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fusiond.analysis.diagnosis import blunders
from fusiond.analysis.diagnosis.blunders import Blunder, cured, variants
from fusiond.analysis.diagnosis.evidence import Detections
from fusiond.analysis.placement import (
    Flags,
    Floats,
    Indices,
    Platform,
    Points,
    in_view,
    local_points,
    moved,
)
from fusiond.config.sensors import Detector, Radar

PROBES = 300  # detections of the slower sensor, for which a partner is sought
GATE = 6.0  # squared deviations, within which 95% of true partners lie
OBJECT_SPEED = 8.0  # m/s at which an object may have moved between the two scans
RETURN_SPREAD = 0.6  # m by which a raw return lies from where another sensor sees its object
MAX_SHIFT = 5.0  # m by which a mount is searched
SLACKS = (4.0, 2.0, 1.0, 0.5, 0.0)  # m allowed beyond the noise, step by step
DELAYS = [step / 10 for step in range(-8, 9) if step]  # s; the tracker's clock names larger ones
DECOY_TURNS = (-0.45, -0.25, 0.25, 0.45)  # rad from a hypothesis, at which only chance matches
BEARING_BINS = 256
MAX_BEARING_NOISE = 0.1  # rad; more is usually a figure in degrees
PLACE = 5.0  # deviations across
LEAST_PLACES = 6.0  # that must match only under a blunder
LEAST_MOVERS = 100  # detections
GAINED_SHARE = 0.3  # of the matches under a blunder, that must be new
DECISIVE = 4.0  # standard deviations above chance
CLEARLY = 0.7  # of the matches, under which a change clearly lessens them
AS_GOOD = 0.9  # of the best explanation's matches, at which a simpler one is preferred


class _Pairs(NamedTuple):
    """Detections of the two sensors at nearly one time."""

    probe: Indices
    z: Floats  # the suspect's measurement
    other: Points  # the reference's, on the platform as it stood for the suspect's
    along: Floats  # variance of the difference, in the direction of the suspect's beam
    across: Floats


class _Trial(NamedTuple):
    blunder: Blunder
    pairs: _Pairs
    sensor: Detector


class Registration:
    """A suspect's detections against a reference sensor's.

    Matches are counted by place, so that an object which stands through many scans counts once.
    """

    def __init__(
        self, suspect: Detections, reference: Detections, platform: Platform, count: int = PROBES
    ) -> None:
        self.sensor, self._platform = suspect.sensor, platform
        self._own_probes = suspect.period >= reference.period
        probes, rest = (suspect, reference) if self._own_probes else (reference, suspect)
        self._reach = rest.period / 2
        start, end = rest.times[[0, -1]]
        probes = probes.some((probes.times >= start) & (probes.times <= end)).spread(count)
        self._suspect, self._reference = (probes, rest) if self._own_probes else (rest, probes)
        self._beams, self._others = _in_world(self._reference, platform)
        self._other_variances = _variances(self._reference)
        self._weights = _weights(
            self._others if not self._own_probes else _in_world(probes, platform)[1], probes
        )

    @classmethod
    def of(
        cls, suspect: Detections, reference: Detections, platform: Platform, count: int = PROBES
    ) -> "Registration":
        """By what moves, where a sensor reports points and both see enough: still returns match by chance."""
        if "points" in (suspect.sensor.reports, reference.sensor.reports):
            own, other = (found.some(found.moves(platform)) for found in (suspect, reference))
            if min(len(own.t), len(other.t)) >= LEAST_MOVERS:
                return cls(own, other, platform, count)
        return cls(suspect, reference, platform, count)

    @cached_property
    def _pairs(self) -> _Pairs:
        return self._paired(self._suspect, MAX_SHIFT)

    @cached_property
    def _given(self) -> Flags:
        return self._matches(self._pairs, self.sensor)

    @property
    def share(self) -> float:
        """Of the places, that match as configured."""
        return self._count(self._given) / max(float(self._weights.sum()), 1.0)

    @property
    def overlaps(self) -> bool:
        """Whether the suspect, as configured, looks where the reference sees several things."""
        if self._weights.sum() < LEAST_PLACES / 2:
            return False
        placed = self._platform.at(self._reference.times).carrying(self.sensor)
        return bool(
            in_view((self._others - placed.position) / placed.heading, self.sensor).sum() > LEAST_PLACES
        )

    @cached_property
    def agrees(self) -> bool:
        """Whether more match as configured than chance explains."""
        return self._beats_chance(self._pairs, self.sensor, self._count(self._given))

    def refutes(self, cure: Detector) -> bool:
        """Whether the two agree as configured, and clearly less so with this change."""
        return self.agrees and self._count_with(cure) < CLEARLY * self._count(self._given)

    def supports(self, cure: Detector) -> bool:
        return CLEARLY * self._count_with(cure) > max(self._count(self._given), LEAST_PLACES / 2)

    def search(self, only_units: bool = False) -> Generator[None, None, Blunder | None]:
        """The blunder, if any, under which the two clearly agree better. Yields between short steps."""
        tried = []
        for trial in self._trials(only_units):
            if trial:
                matches = self._matches(trial.pairs, trial.sensor)
                tried.append((self._count(matches), matches, trial))
            yield
        if not tried:
            return None
        most = max(count for count, _, _ in tried)
        count, matches, trial = next(entry for entry in tried if entry[0] >= AS_GOOD * most)
        gained, lost = self._count(matches & ~self._given), self._count(self._given & ~matches)
        clear = gained > max(LEAST_PLACES, GAINED_SHARE * count, 2 * lost + 2 * math.sqrt(gained + lost))
        return trial.blunder if clear and self._beats_chance(trial.pairs, trial.sensor, count) else None

    def _trials(self, only_units: bool) -> Iterator[_Trial | None]:
        """The simpler first. None marks the end of a step that is not the last for its trial."""
        sensor = self.sensor

        def trial(cause: str, cure: Detector) -> _Trial:
            return _Trial(cured(cause, sensor, cure), self._pairs, cure)

        conventions = variants(sensor)
        yield self._range_unit()
        for cause, other in conventions:
            if cause == blunders.BEARING_UNIT or not only_units:
                yield trial(cause, other)
        if only_units:
            return
        yield trial(blunders.YAW, self._refined(self._turned(sensor, 0.0), (2,), SLACKS[-2:]))
        yield from self._delay()
        yield trial(blunders.POSITION, self._refined(sensor, (0, 1), SLACKS))
        for cause, other in [(blunders.YAW, sensor), conventions[0]]:
            yield trial(cause, self._refined(self._turned(other, MAX_SHIFT / 2), (0, 1, 2), SLACKS))

    def _delay(self) -> Iterator[_Trial | None]:
        counts, best = [], None
        for delay in DELAYS:
            cure = moved(self.sensor, delay=delay)
            pairs = self._paired(self._suspect._replace(sensor=cure), 0.0)
            counts.append(self._count(self._matches(pairs, cure)))
            if counts[-1] >= max(counts):
                best = _Trial(cured(blunders.CLOCK, self.sensor, cure), pairs, cure)
            yield None
        yield best

    def _range_unit(self) -> _Trial | None:
        own, theirs = (abs(local_points(d.z, d.sensor)).mean() for d in (self._suspect, self._reference))
        if not own > 2 * theirs > 0:
            return None
        unit = min(blunders.RANGE_UNITS, key=lambda unit: abs(math.log(own * unit / theirs)))
        z = self._suspect.z * (unit, 1.0 if isinstance(self.sensor, Radar) else unit, 1.0)
        advice = f"its distances are in {blunders.RANGE_UNITS[unit]}; send metres"
        pairs = self._paired(self._suspect._replace(z=z), 0.0)
        return _Trial(Blunder(blunders.RANGE_UNIT, advice, unit), pairs, self.sensor)

    def _paired(self, suspect: Detections, slack: float) -> _Pairs:
        """Those whose distances from the suspect agree to within the gate and this slack."""
        sensor, reference, pose = suspect.sensor, self._reference, self._platform.at(suspect.times)
        if self._own_probes:
            i, j = reference.pairs(suspect.times, self._reach)
        else:
            j, i = suspect.pairs(reference.times, self._reach)
        along, across = _variances(suspect)
        sight = self._others[j] - pose.carrying(sensor).position[i]
        motion = (OBJECT_SPEED * (suspect.times[i] - reference.times[j])) ** 2
        widest = along[i] + np.maximum(*self._other_variances)[j] + motion
        near = abs(abs(sight) - abs(local_points(suspect.z, sensor))[i]) < slack + np.sqrt(GATE * widest)
        i, j, sight, motion = i[near], j[near], sight[near], motion[near]
        parallel = np.cos(np.angle(sight * self._beams[j].conj())) ** 2
        first, second = (variance[j] for variance in self._other_variances)
        return _Pairs(
            i if self._own_probes else j,
            suspect.z[i],
            (self._others[j] - pose.position[i]) / pose.heading[i],
            along[i] + motion + second + parallel * (first - second),
            across[i] + motion + first + parallel * (second - first),
        )

    def _matches(self, pairs: _Pairs, sensor: Detector) -> Flags:
        """For each probe, whether it has a partner."""
        miss = _misses(pairs, sensor)[0]
        close = miss.real**2 / pairs.along + miss.imag**2 / pairs.across < GATE
        return np.bincount(pairs.probe[close], minlength=len(self._weights)) > 0

    def _count(self, probes: Flags) -> float:
        return float(self._weights @ probes)

    def _count_with(self, cure: Detector) -> float:
        return self._count(self._matches(self._paired(self._suspect._replace(sensor=cure), 0.0), cure))

    def _beats_chance(self, pairs: _Pairs, sensor: Detector, count: float) -> bool:
        decoys = sorted(self._count(self._matches(pairs, moved(sensor, turn=turn))) for turn in DECOY_TURNS)
        chance = (decoys[-1] + decoys[-2]) / 2
        return count > max(2 * chance, chance + DECISIVE * math.sqrt(chance + 1))

    def _turned(self, sensor: Detector, slack: float) -> Detector:
        """Turned by the commonest difference of bearing among the pairs of like distance."""
        pairs = self._pairs
        local, seen = local_points(pairs.z, sensor), pairs.other - complex(sensor.mount.x, sensor.mount.y)
        votes = self._weights[pairs.probe] * np.exp(
            -((abs(seen) - abs(local)) ** 2) / (2 * pairs.along + slack**2)
        )
        bins = (
            np.rint(np.angle(seen * local.conj()) * (BEARING_BINS / math.tau)).astype(np.intp) % BEARING_BINS
        )
        votes, width = np.bincount(bins, votes, BEARING_BINS), 1 + round(slack)
        votes = np.convolve(
            np.r_[votes[-width:], votes, votes[:width]], np.hanning(2 * width + 3)[1:-1], "valid"
        )
        return moved(sensor, turn=int(np.argmax(votes)) * math.tau / BEARING_BINS - sensor.mount.yaw)

    def _refined(self, sensor: Detector, free: tuple[int, ...], slacks: tuple[float, ...]) -> Detector:
        """Iterated closest points over some of the mount's x, y and yaw."""
        pairs = self._pairs
        near = abs(_misses(pairs, sensor)[0]) < 2 * slacks[0] + np.sqrt(GATE * pairs.across)
        pairs = _Pairs(*(column[near] for column in pairs))
        for slack in slacks:
            miss, beam, distance = _misses(pairs, sensor)
            along, across = pairs.along + slack**2, pairs.across + slack**2
            weights = np.exp(-(miss.real**2 / along + miss.imag**2 / across) / 2)
            weights *= (self._weights / (np.bincount(pairs.probe, weights, len(self._weights)) + 0.1))[
                pairs.probe
            ]
            slopes = np.array([beam.conj(), 1j * beam.conj(), 1j * distance])[list(free)]
            scaled = weights * (slopes.real / along + 1j * slopes.imag / across).conj()
            step = np.zeros(3)
            step[list(free)] = np.linalg.solve(
                (scaled @ slopes.T).real + 0.01 * np.eye(len(free)), (scaled @ miss).real
            )
            sensor = moved(sensor, complex(step[0], step[1]), step[2])
        return sensor


def _misses(pairs: _Pairs, sensor: Detector) -> tuple[Points, Points, Floats]:
    """From the suspect's point to the other, along its beam and across; that beam's direction and length."""
    local, mount = local_points(pairs.z, sensor), sensor.mount
    distance = np.maximum(abs(local), 1e-9)
    beam = np.where(distance > 1e-9, local / distance, 1.0) * np.exp(1j * mount.yaw)
    return (pairs.other - complex(mount.x, mount.y)) * beam.conj() - distance, beam, distance


def _in_world(found: Detections, platform: Platform) -> tuple[Points, Points]:
    """From the sensor to each detection, and where that is."""
    placed = platform.at(found.times).carrying(found.sensor)
    sight = placed.heading * local_points(found.z, found.sensor)
    return sight, placed.position + sight


def _variances(found: Detections) -> tuple[Floats, Floats]:
    """Along the beam and across it. Another sensor may see a box at its near end."""
    sensor = found.sensor
    first, second, *_ = sensor.columns.values()
    spread = RETURN_SPREAD**2 * (sensor.reports == "points") + (found.lengths / 3) ** 2
    if isinstance(sensor, Radar):
        return first**2 + spread, (found.z[:, 0] * min(second, MAX_BEARING_NOISE)) ** 2 + spread + 1e-6
    return (max(first, second) ** 2 + spread,) * 2


def _weights(points: Points, found: Detections) -> Floats:
    """Each point's share of the place that it is at."""
    size = PLACE * math.hypot(next(iter(found.sensor.columns.values())), RETURN_SPREAD)
    _, place, counts = np.unique(np.round(points / size), return_inverse=True, return_counts=True)
    return np.asarray(1 / counts[place])
