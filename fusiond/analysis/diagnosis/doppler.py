"""What a radar's own Doppler says of its settings, with no other sensor and no tracks.

There are two witnesses to a return's true range rate: the platform's motion, if the return stands still,
and the change in its range over half a second.
"""

import math
from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np

from fusiond.analysis.diagnosis import blunders
from fusiond.analysis.diagnosis.blunders import Blunder, cured, variants
from fusiond.analysis.diagnosis.evidence import SPEED_ERROR, Detections, scattered
from fusiond.analysis.placement import (
    Flags,
    Floats,
    Indices,
    Platform,
    corrected,
    local_points,
    moved,
    wrapped,
)
from fusiond.config.sensors import Detector, Radar

PROBES = 1000  # detections that are tested
LEAST_PROBES = 40
BASELINE = 0.5  # s over which a change of range is measured
CROSSING_SPEED = 10.0  # m/s at which a return may move across the beam meanwhile
FASTEST = 50.0  # m/s of range rate
ACCELERATION = 3.0  # m/s^2 by which its Doppler may change
LEAST_SPEED = 1.5  # m/s of the sensor, under which the still world shows nothing
STILL_SHARE = 0.5  # of the returns, that must fit for the world to count as still
EXPLAINED_SHARE = 0.05  # of those that fit another convention, that must fit it alone
DECISIVE = 3.3  # standard deviations by which more returns fit only the other convention than only this one
LEAST_TURN = math.radians(2.5)  # real radars' Doppler and their surveyed mounts differ by up to 1°
TURNS = np.linspace(-math.pi, math.pi, 120, endpoint=False)


class Witness(NamedTuple):
    """Range rates that some of the probes may truly have had."""

    probes: Indices
    rate: Floats
    tolerance: Floats


class Doppler:
    """A few hundred of a radar's returns."""

    def __init__(self, found: Detections, platform: Platform, count: int = PROBES) -> None:
        assert isinstance(found.sensor, Radar)
        self.sensor, self._all = found.sensor, found.some(np.isfinite(found.z[:, 2]))
        self._probes = self._all.spread(count)
        self._path, self._platform = platform, platform.at(self._probes.times)
        placed = self._platform.carrying(self.sensor)
        self._fast = np.flatnonzero(abs(placed.velocity) > LEAST_SPEED)
        self._tolerance = 2 * self.sensor.std.rho_dot + SPEED_ERROR * abs(placed.velocity[self._fast])
        self._followed = count // 2  # probes at most, whose change of range is sought
        self.size = len(self._probes.t)

    def search(self) -> Generator[None, None, Blunder | None]:
        """Yields between short steps."""
        if self.size < LEAST_PROBES:
            return None
        ranges = self._changes_of_range()
        yield
        blunder = yield from self._wrong_convention(ranges)
        if blunder and blunder.cause != blunders.DOPPLER_FOLD:
            return blunder
        return self._wrong_bearings() or blunder

    @property
    def shows_yaw(self) -> bool:
        """Whether the still world's Doppler depends on where the radar looks."""
        return not self.sensor.rho_dot_compensated and len(self._fast) >= LEAST_PROBES

    def sees_still_world(self, sensor: Detector) -> bool:
        return self.still_share(sensor) > STILL_SHARE

    def refutes(self, cure: Detector) -> bool:
        """Whether the world stands still as configured, and clearly less so with this change."""
        return self.sees_still_world(self.sensor) and self.still_share(cure) < 0.7 * self.still_share(
            self.sensor
        )

    def supports(self, cure: Detector) -> bool:
        """Whether more returns fit with this change."""
        assert isinstance(cure, Radar)
        ranges = self._changes_of_range()
        before, after = (
            self._fits(ranges, it).sum() + self._fits(self._still_world(it), it).sum()
            for it in (self.sensor, cure)
        )
        return bool(after > before)

    def still_share(self, sensor: Detector) -> float:
        """The share of returns that stand still under these settings; 0 if that says nothing of bearings."""
        assert isinstance(sensor, Radar)
        if not self.shows_yaw:
            return 0.0
        return float(self._fits(self._still_world(sensor), sensor).sum()) / len(self._fast)

    def _wrong_convention(self, ranges: Witness) -> Generator[None, None, Blunder | None]:
        """Its sign, compensation, unit or folding."""
        sensor, still = self.sensor, self._still_world(self.sensor)
        by_still = self._fits(still, sensor)
        given = self._fits(ranges, sensor) | by_still
        best, most = None, 0.0
        for blunder, other, gain in self._conventions(ranges, still):
            fit, stand = self._fits(ranges, other, gain), self._fits(still, other, gain)
            gained, lost = (fit & ~given).sum(), (given & ~fit & ~stand).sum()
            if blunder.cause == blunders.DOPPLER_FOLD:  # it loses nothing, so a wrong limit stands for chance
                decoys = (
                    self._fits(ranges, _folding(other, factor * (blunder.size or 0))) for factor in (0.7, 1.5)
                )
                counts = [((fit & ~decoy & ~given).sum(), (decoy & ~fit & ~given).sum()) for decoy in decoys]
                gained, lost = min(counts, key=lambda pair: (pair[0] - pair[1]) / math.sqrt(sum(pair) + 1))
            shown = gained > max(
                2 * lost, lost + DECISIVE * math.sqrt(gained + lost), EXPLAINED_SHARE * fit.sum()
            )
            # Among dense returns any change of range finds a partner, but then most of them stand still.
            if stand.sum() > max(STILL_SHARE * len(self._fast), LEAST_PROBES, 1.25 * by_still.sum()):
                stay, follow = self._recurrences()
                # A mirrored radar that looks aside has the other sign too, but its world moves.
                least = (
                    follow + 2 * math.sqrt(follow + 1)
                    if blunder.cause == blunders.DOPPLER_SIGN
                    else follow / 2
                )
                shown = shown or stay > least
            if shown and (score := float(fit.sum() + stand.sum())) > 1.1 * most:
                best, most = blunder, score
            yield
        return best

    def _recurrences(self) -> tuple[int, int]:
        """How many returns recur in the world, and how many beside the sensor, like traffic at its pace."""
        i, j = self._later(np.arange(self.size))
        local = [local_points(found.z, self.sensor) for found in (self._probes, self._all)]
        placed = [pose.carrying(self.sensor) for pose in (self._platform, self._path.at(self._all.times))]
        world = [at.position + at.heading * points for at, points in zip(placed, local, strict=True)]
        reach = 2 * self.sensor.std.rho
        stay, follow = (len(np.unique(i[abs(a[i] - b[j]) < reach])) for a, b in (world, local))
        return stay, follow

    def _later(self, probes: Indices) -> tuple[Indices, Indices]:
        """Each of these probes with each return of one later scan."""
        period = self._all.period
        i, j = self._all.pairs(self._probes.times[probes] + max(BASELINE, period), period / 2)
        return probes[i], j

    def _wrong_bearings(self) -> Blunder | None:
        """Its yaw, mirroring or unit of bearings, from the still world."""
        sensor = self.sensor
        if not self.shows_yaw:
            return None
        turn, error = self.turn(sensor)
        turned = moved(sensor, turn=turn)
        shares = [(self.still_share(other), cause, other) for cause, other in variants(sensor)]
        given, best = self.still_share(sensor), self.still_share(turned)
        share, cause, other = max(shares, key=lambda entry: entry[0])
        is_turned = best > max(STILL_SHARE, 0.95 * given) and abs(turn) > max(LEAST_TURN, 5 * error)
        if share > max(STILL_SHARE, 0.95 * best, min(1.25 * given, 1.03 * best if is_turned else 1.0)):
            return cured(cause, sensor, other)
        return cured(blunders.YAW, sensor, turned) if is_turned else None

    def turn(self, sensor: Detector) -> tuple[float, float]:
        """By how much to turn the sensor for the most returns to stand still, and a standard error."""
        rate, motion = corrected(self._probes.z, sensor)[self._fast, 2], self._motion(sensor)[self._fast]
        limit = self.sensor.rho_dot_limit or 1e9
        # rate = -Re(motion e^(-i turn))
        expected = np.outer(np.cos(TURNS), motion.real) + np.outer(np.sin(TURNS), motion.imag)
        counts = (abs(wrapped(rate + expected, limit)) < self._tolerance).sum(axis=1)
        # One direction of view fits two turns equally well; the smaller is the likelier.
        turn, scale, width = float(TURNS[np.argmax(counts * (1 - 0.02 * abs(TURNS)))]), 1.0, self._tolerance
        for _ in range(
            5
        ):  # the speed's scale is fitted too, or its error would turn a radar that looks aside
            along = motion * np.exp(-1j * turn)
            miss = wrapped(rate + scale * along.real, limit)
            weights, slopes = np.exp(-((miss / width) ** 2)), np.array([along.imag, along.real])
            spread = math.sqrt((weights @ miss**2 + 1e-4) / (weights.sum() + 1e-9))
            information = (slopes * weights) @ slopes.T / spread**2 + np.diag([1.0, SPEED_ERROR**-2])
            pull = (slopes * weights) @ miss / spread**2 + (0.0, (scale - 1) / SPEED_ERROR**2)
            step = np.linalg.solve(information, -pull)
            turn, scale, width = turn + step[0], scale + step[1], np.minimum(self._tolerance, 4 * spread)
        return math.remainder(turn, math.tau), math.sqrt(np.linalg.inv(information)[0, 0])

    def _conventions(self, *witnesses: Witness) -> Iterator[tuple[Blunder, Radar, float]]:
        """Each with the settings and the gain that it stands for, the likelier first."""
        sensor = self.sensor
        for cause, key in (
            (blunders.DOPPLER_SIGN, "rho_dot_reversed"),
            (blunders.DOPPLER_COMPENSATION, "rho_dot_compensated"),
        ):
            other = sensor.model_copy(update={key: not getattr(sensor, key)})
            yield cured(cause, sensor, other), other, 1.0
        unit = blunders.KILOMETRE_AN_HOUR
        yield Blunder(blunders.DOPPLER_UNIT, "its Doppler is in km/h; send m/s", unit), sensor, unit
        if not sensor.rho_dot_limit:
            for limit in filter(None, map(self._limit, witnesses)):
                yield (
                    cured(blunders.DOPPLER_FOLD, sensor, _folding(sensor, limit)),
                    _folding(sensor, limit),
                    1.0,
                )

    def _limit(self, witness: Witness) -> float | None:
        """Folding misses by twice the limit, and the readings reach up to the limit."""
        low, high = np.quantile(abs(self._all.z[:, 2]), (0.9, 1.0))
        misses = np.sort(abs(self._misses(witness, self.sensor)))
        misses = misses[
            (misses > max(1.8 * low, 2 * np.max(witness.tolerance, initial=0.0))) & (misses < 2.8 * high)
        ]
        if len(misses) < LEAST_PROBES / 5:
            return None
        ends = np.searchsorted(misses, misses + 2 * np.mean(witness.tolerance))
        start = int(np.argmax(ends - np.arange(len(misses))))
        limit = np.median(misses[start : ends[start]]) / 2
        # Readings that reach equally far both ways have met the limit, and give it far more exactly.
        is_met = min(self._all.z[:, 2].max(), -self._all.z[:, 2].min()) > 0.98 * high or limit < high
        return float(
            f"{high if is_met and abs(limit - high) < np.mean(witness.tolerance) / 2 else limit:.3g}"
        )

    def _motion(self, sensor: Detector) -> Floats:
        """The sensor's velocity along each probe's beam and, as the imaginary part, across it."""
        placed = self._platform.carrying(sensor)
        bearings = placed.yaw + np.angle(local_points(self._probes.z, sensor))
        return np.asarray(placed.velocity * np.exp(-1j * bearings))

    def _still_world(self, sensor: Detector) -> Witness:
        return Witness(self._fast, -self._motion(sensor).real[self._fast], self._tolerance)

    def _changes_of_range(self) -> Witness:
        """From each probe that is seen again at once, and so is no noise, to later returns like it."""
        period, probes = self._all.period, np.arange(self.size)
        if period < BASELINE / 2:
            probes = np.unique(self._alike(*self._all.pairs(self._probes.times + period, period / 2))[0])
        i, rate, dt = self._alike(
            *self._later(
                probes[scattered(len(probes), self._followed)] if len(probes) > self._followed else probes
            )
        )
        return Witness(i, rate, 2.5 * self.sensor.std.rho / dt + self.sensor.std.rho_dot)

    def _alike(self, i: Indices, j: Indices) -> tuple[Indices, Floats, Floats]:
        """Of pairs of a probe and a later return, those that may be one thing: probe, range rate, seconds."""
        std, first, later = (
            self.sensor.std,
            *(corrected(it.z, self.sensor) for it in (self._probes, self._all)),
        )
        dt, change = self._all.t[j] - self._probes.t[i], later[j, 0] - first[i, 0]
        kept = np.flatnonzero(abs(change) < FASTEST * dt)
        i, j, dt, change, rho = i[kept], j[kept], dt[kept], change[kept], first[i[kept], 0]
        swing = wrapped(later[j, 1] - first[i, 1] + self._platform.yaw_rate[i] * dt)
        kept = rho * abs(swing) < CROSSING_SPEED * dt + 3 * std.phi * rho
        kept &= abs(later[j, 2] - first[i, 2]) < 3 * std.rho_dot + ACCELERATION * dt
        return i[kept], change[kept] / dt[kept], dt[kept]

    def _misses(self, witness: Witness, sensor: Radar, gain: float = 1.0) -> Floats:
        rate = gain * corrected(self._probes.z, sensor)[:, 2]
        if sensor.rho_dot_compensated:
            rate = rate - self._motion(sensor).real
        return np.asarray(witness.rate - rate[witness.probes])

    def _fits(self, witness: Witness, sensor: Radar, gain: float = 1.0) -> Flags:
        """For each probe, whether its Doppler is one of the witness's."""
        misses = abs(self._misses(witness, sensor, gain))
        if limit := sensor.rho_dot_limit:  # with any number of folds, chance would explain all
            folds = math.inf if self.sensor.rho_dot_limit else 2
            misses = abs(misses - 2 * limit * np.rint(misses / (2 * limit)).clip(max=folds))
        close = misses < witness.tolerance
        return np.bincount(witness.probes[close], minlength=self.size) > 0


def _folding(sensor: Radar, limit: float) -> Radar:
    return sensor.model_copy(update={"rho_dot_limit": limit})
