"""Which message times to believe.

A time near the newest is believed. Any other is held until it is borne out, by every sensor jumping alike, or
disproved, by the old time moving on.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from fusiond.messages import Pose, Scan, SensorReport

LEAST_REACH = 0.25  # s ahead that are always believed
FIRST_REACH = 10.0  # s ahead that are believed until the pace of messages is known
MAX_GAP = 30.0  # s; a longer step forward starts a new epoch
MAX_DELAY = 5.0  # s; further behind than this is another clock rather than a slow link
SAME_INSTANT = 0.015  # s within which messages are one piece of evidence
INSTANTS_FORWARD, INSTANTS_BACK, INSTANTS_SLIGHTLY_BACK = 2, 4, 12  # that bear out a jump
STRAYS_TO_NAME = 5  # instants off the clock, running, before a sensor is said to be on another
MAX_HELD_BYTES = 32 << 20


@dataclass(slots=True)
class Pace:
    """The newest time of a stream, and the longest of its recent steps."""

    newest: float = -math.inf
    step: float = 0.0
    step_at: float = -math.inf

    def advance(self, t: float) -> bool:
        """Moves on to t. Returns whether that step is one to go by."""
        step, self.newest = t - self.newest, t
        if step >= MAX_GAP:
            return False
        if step > 0.5 * self.step:
            self.step = step if step > 0.9 * self.step else 0.9 * self.step
        elif t - self.step_at > 4.0 * self.step:
            self.step = step
        else:
            return False
        self.step_at = t
        return True


@dataclass(slots=True)
class Source:
    """A sensor as the clock knows it."""

    name: str
    report: SensorReport = field(default_factory=SensorReport)
    pace: Pace = field(default_factory=Pace)
    strays: int = 0
    stray_at: float = -math.inf
    alone_since: tuple[float, float] = (math.nan, math.nan)  # the believed time, and its own on meeting it


class Held(NamedTuple):
    source: Source
    message: Scan | Pose


class Clock:
    def __init__(self, max_lateness: float) -> None:
        self.max_lateness = max_lateness
        self.sources: dict[str, Source] = {}
        self.pace = Pace()
        self.held: list[Held] = []
        self._reach = math.inf
        self._started_at = math.inf
        self._held_bytes = 0
        self._jumped: set[str] = set()
        self._instants: list[float] = []

    def believes(self, source: Source, t: float, proven: bool = False) -> bool:
        """Whether t is `proven` or fits the times so far. If so, the clock moves on to it."""
        pace = self.pace
        ahead = t - pace.newest
        if not (-self.max_lateness <= ahead <= self._reach or proven or self._is_second(source, t)):
            return False
        if ahead > 0.0:
            if pace.advance(t) or t < self._started_at:
                reach = pace.step + (
                    self.max_lateness if self.max_lateness > 1.5 * pace.step else 1.5 * pace.step
                )
                self._reach = reach if reach > LEAST_REACH else LEAST_REACH
                if t < self._started_at:
                    self._started_at = t
        elif ahead < 0.0:
            source.report.lateness_sum -= ahead
        if t > source.pace.newest:
            source.pace.advance(t)
        if source.strays:
            source.strays, source.report.clock_offset = 0, None
        return True

    def _is_second(self, source: Source, t: float) -> bool:
        """Until the pace is known, a sensor's own second message may come a slow sweep later."""
        starting = self.pace.newest - self._started_at < SAME_INSTANT
        return starting and t > self.pace.newest and t - source.pace.newest <= FIRST_REACH

    def is_hopeless(self, source: Source, t: float) -> bool:
        """Whether a time that was not believed can be no sign of a jump either."""
        behind = self.pace.newest - t
        if behind > 0.0:
            heard = math.isfinite(source.pace.newest)
            if (t >= source.pace.newest - self.max_lateness) if heard else (behind < MAX_DELAY):
                return True  # its own time runs on, so it is merely late
        if source.report.clock_offset is None:
            return False
        if source.alone_since[0] != self.pace.newest:
            source.alone_since = self.pace.newest, t
        others_gone = abs(t - source.alone_since[1]) > max(MAX_DELAY, 3.0 * self._slowest(self._active()))
        return not (others_gone or self._is_outvoted(source))

    def disbelieve(self, source: Source, t: float) -> str:
        """Notes a message as off the clock, and returns the cause to count it under."""
        offset = t - self.pace.newest
        if abs(t - source.stray_at) >= SAME_INSTANT:
            source.strays, source.stray_at = source.strays + 1, t
        if source.strays >= STRAYS_TO_NAME:
            source.report.clock_offset = offset
        if -MAX_DELAY < offset < 0.0:
            return "late"
        return "wild_time" if source.report.clock_offset is None else "wrong_clock"

    def fits_held(self, t: float) -> bool:
        """Whether t could be of the same jump as the held messages."""
        last = self.held[-1].message.t
        same_side = (t > self.pace.newest) == (last > self.pace.newest)
        return same_side and -MAX_DELAY < t - last < MAX_GAP and self._held_bytes < MAX_HELD_BYTES

    def hold(self, source: Source, message: Scan | Pose) -> bool:
        """Keeps a message back. Returns whether the jump is now borne out."""
        t = message.t
        self.held.append(Held(source, message))
        self._held_bytes += 500 + (len(message.columns) if isinstance(message, Scan) else 0)
        self._jumped.add(source.name)
        if not self._instants or t - self._instants[-1] >= SAME_INSTANT:
            self._instants.append(t)
        if source.report.clock_offset is not None and self._is_outvoted(source):
            return True
        stayed = [other for other in self._active() if other.name not in self._jumped]
        if stayed and t - self._instants[0] <= max(1.5 * self._slowest(stayed), self.max_lateness):
            return False
        if t > self.pace.newest:
            return max(len(self._instants), len(self._jumped)) >= INSTANTS_FORWARD
        slight = self.pace.newest - self._instants[0] < MAX_DELAY
        return len(self._instants) >= (INSTANTS_SLIGHTLY_BACK if slight else INSTANTS_BACK)

    def release(self) -> list[Held]:
        """Hands over the held messages."""
        held, self.held, self._held_bytes = self.held, [], 0
        self._jumped, self._instants = set(), []
        return held

    def jump(self, t: float) -> bool:
        """Moves to a time that has been borne out. Returns whether that starts a new epoch."""
        reset = not 0.0 < t - self.pace.newest <= MAX_GAP
        self.pace, self._reach, self._started_at = Pace(), math.inf, math.inf
        for source in self.sources.values():
            # The gap is no measure of anyone's pace.
            source.pace = Pace(-math.inf if reset else t - self.max_lateness, source.pace.step, t)
        return reset

    def _active(self) -> list[Source]:
        now = self.pace.newest
        return [s for s in self.sources.values() if now - s.pace.newest <= max(1.0, 2.5 * s.pace.step)]

    @staticmethod
    def _slowest(sources: list[Source]) -> float:
        return max((source.pace.step for source in sources), default=0.0)

    def _is_outvoted(self, stray: Source) -> bool:
        """Whether more sensors share the stray's clock than the believed one."""
        offsets = [source.report.clock_offset for source in self.sources.values()]
        own = stray.report.clock_offset or 0.0
        allies = sum(offset is not None and abs(offset - own) < MAX_DELAY for offset in offsets)
        return abs(own) > MAX_DELAY and allies > len(self._active())
