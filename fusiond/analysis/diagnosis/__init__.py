"""Finds the sensor that is set up wrong, and how, from a small sample of the latest messages."""

import math
from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field

import numpy as np

from fusiond.analysis.diagnosis.blunders import BEARING_UNIT, Blunder, cured
from fusiond.analysis.diagnosis.doppler import Doppler
from fusiond.analysis.diagnosis.evidence import Detections, Evidence
from fusiond.analysis.diagnosis.obstruction import is_obstructed
from fusiond.analysis.diagnosis.poses import pose_blunder
from fusiond.analysis.diagnosis.registration import Registration
from fusiond.analysis.placement import FULL_TURN
from fusiond.config import Config
from fusiond.config.sensors import Detector, Radar

IN_TURN = 2  # sensors that a round examines, beside those whose finding is in doubt
FIRST_ROUNDS, CALM_ROUNDS = 10, 2  # after the first ones, and while all seems well, one sensor in so many
NEIGHBOURS = 6  # the nearest sensors, with which one is compared
LEAST_ROWS = 20
AGREEMENT = 0.65  # share of places that match, at which no blunder is sought
FALL = 0.7  # of the share at the last fruitless search, under which the next one is not put off
LONGEST_REST, LONGEST_DOPPLER_REST = 32, 6  # rounds between fruitless searches
STILL_WORLD = ""  # no sensor has this name
TO_CONFIRM, TO_CLEAR = 2, 3  # examinations in a row


@dataclass(slots=True)
class _Case:
    """What the examinations of one sensor have found."""

    latest: deque[Blunder | None] = field(default_factory=lambda: deque(maxlen=TO_CLEAR))
    confirmed: Blunder | None = None
    agrees_with: set[str] = field(default_factory=set)  # other sensors, and STILL_WORLD

    def add(self, found: Blunder | None) -> None:
        self.latest.append(found)
        causes = [blunder and blunder.cause for blunder in self.latest]
        if causes[-TO_CONFIRM:] == [causes[-1]] * TO_CONFIRM and (found or not any(causes)):
            self.confirmed = found

    @property
    def suspicion(self) -> Blunder | None:
        return (self.latest[-1] if self.latest else None) or self.confirmed

    @property
    def in_doubt(self) -> bool:
        last, confirmed = self.latest[-1] if self.latest else None, self.confirmed
        return (last and last.cause) != (confirmed and confirmed.cause)


@dataclass(slots=True)
class _Rest:
    """Puts off a search that keeps finding nothing."""

    until: int = 0  # a round's number
    rounds: float = 0.5
    share: float = 0.0  # of places that matched

    def lengthen(self, now: int, share: float, longest: int) -> None:
        self.rounds = min(1.5 * self.rounds, longest)
        self.until, self.share = now + int(self.rounds), share


class Diagnosis:
    """Give `evidence.offer` each message that is fused, and run a `round` about once a second."""

    def __init__(self, config: Config) -> None:
        self.evidence = Evidence(config)
        self.obstructed: set[str] = set()
        self._pose_source = config.pose_source
        self._cases = {
            name: _Case() for name in [*self.evidence.detections, *filter(None, [config.pose_source])]
        }
        self._queue = deque(self.evidence.detections)
        self._rests: dict[tuple[str, str], _Rest] = {}
        self._rounds = 0

    @property
    def suspects_any(self) -> bool:
        return any(case.suspicion for case in self._cases.values())

    def blunders(self) -> dict[str, Blunder]:
        """By the sensor to blame. Of two that disagree only with each other, that is the later one."""
        cases, order = self._cases, list(self._cases)
        if self._pose_source and (found := cases[self._pose_source].confirmed):
            return {self._pose_source: found}  # all else follows from it

        def is_excused(name: str, other: str) -> bool:
            theirs = cases[other].suspicion
            return bool(theirs and (theirs.against != name or order.index(name) < order.index(other)))

        confirmed = {name: case.confirmed for name, case in cases.items() if case.confirmed}
        return {name: b for name, b in confirmed.items() if not (b.against and is_excused(name, b.against))}

    def round(self, is_urgent: bool = False) -> Iterator[None]:
        """Examines a few sensors, in short steps. Fewer while all seems well."""
        self._rounds += 1
        self.evidence.gather_poses()
        if self._pose_source:
            self._cases[self._pose_source].add(pose_blunder(self.evidence.platform.poses))
            yield
        found = {}
        for name in self.evidence.detections:
            self.evidence.gather(name)
            if len((placeable := self.evidence.placeable(name)).t) >= LEAST_ROWS:
                found[name] = placeable
            yield
        radars = [name for name, it in self.evidence.detections.items() if _is_raw_radar(it.sensor)]
        self.obstructed = {name for name in radars if is_obstructed(self.evidence, name, found.values())}
        is_urgent = is_urgent or self.suspects_any or self._rounds <= FIRST_ROUNDS
        count = IN_TURN if is_urgent else int(self._rounds % CALM_ROUNDS == 0)
        names = [name for n, name in enumerate(self._queue) if n < count or self._cases[name].in_doubt]
        self._queue.rotate(-count)
        for name in names[: 2 * IN_TURN]:
            self._cases[name].add((yield from self._examine(name, found)) if name in found else None)

    def _examine(self, name: str, found: dict[str, Detections]) -> Generator[None, None, Blunder | None]:
        own, platform, doppler = found[name], self.evidence.platform, None
        if isinstance(own.sensor, Radar):
            if own.sensor.phi_unit == "rad" and np.mean(abs(own.z[:, 1]) > FULL_TURN) > 0.02:
                return cured(BEARING_UNIT, own.sensor, own.sensor.model_copy(update={"phi_unit": "deg"}))
            doppler, rest = Doppler(own, platform), self._rests.setdefault((name, STILL_WORLD), _Rest())
            share = doppler.still_share(own.sensor)
            yield
            if self._rounds >= rest.until or share < FALL * rest.share:
                if blunder := (yield from doppler.search()):
                    self._rests[name, STILL_WORLD] = _Rest()
                    return blunder
                rest.lengthen(self._rounds, share, LONGEST_DOPPLER_REST)
                yield
        registrations, agreeing = (
            {},
            {STILL_WORLD} if doppler and doppler.sees_still_world(own.sensor) else set(),
        )
        for other in self._neighbours(name, found):
            # Two radars' raw returns match by chance so often that they add nothing to the Doppler.
            if STILL_WORLD in agreeing and _is_raw_radar(own.sensor) and _is_raw_radar(found[other].sensor):
                continue
            if (registration := Registration.of(own, found[other], platform)).overlaps:
                registrations[other] = registration
                yield
                if registration.share and len(found) > 2 and registration.agrees:
                    agreeing.add(other)
            yield
        self._cases[name].agrees_with = agreeing
        for other, registration in registrations.items():
            rest = self._rests.setdefault((name, other), _Rest())
            resting = self._rounds < rest.until and registration.share >= FALL * rest.share
            if resting or registration.share > AGREEMENT:
                rest.share = max(rest.share, registration.share)
                continue
            blunder = yield from registration.search(only_units=not self._may_accuse(other, name))
            if blunder and blunder.cure:
                refuted = any(third.refutes(blunder.cure) for third in registrations.values())
                if refuted or (doppler and doppler.refutes(blunder.cure)):
                    blunder = None
            if blunder:
                self._rests[name, other] = _Rest()
                return blunder._replace(against=other)
            rest.lengthen(self._rounds, registration.share, LONGEST_REST)
        return None

    def _may_accuse(self, witness: str, suspect: str) -> bool:
        """A difference of mount or clock fits either of two; the later needs something else on its side."""
        order = list(self._cases)
        return order.index(witness) < order.index(suspect) or bool(
            self._cases[witness].agrees_with - {suspect}
        )

    def _neighbours(self, name: str, found: dict[str, Detections]) -> list[str]:
        """The nearest others, without those whose own data shows them to be wrong."""
        mount = found[name].sensor.mount
        distances = {
            other: math.hypot(sensor.mount.x - mount.x, sensor.mount.y - mount.y)
            for other, (sensor, *_) in found.items()
            if other != name and not ((theirs := self._cases[other].suspicion) and not theirs.against)
        }
        return sorted(distances, key=distances.__getitem__)[:NEIGHBOURS]


def _is_raw_radar(sensor: Detector) -> bool:
    return isinstance(sensor, Radar) and sensor.reports == "points"
