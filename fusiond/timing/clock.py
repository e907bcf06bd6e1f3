"""Which message times to believe.

A time near the newest is believed. Any other is held until it is borne out, by every sensor jumping alike, or
disproved, by the old time moving on. Where sensors disagree for longer, the majority is believed.
"""

import math
from typing import NamedTuple

from fusiond.messages import Pose, Scan
from fusiond.timing.sources import Dissent, Pace, Source

LEAST_REACH = 0.25  # s ahead that are always believed
FIRST_REACH = 10.0  # s ahead that are believed until the pace of messages is known
MAX_DELAY = 5.0  # s; further behind than this is another clock rather than a slow link
SAME_INSTANT = 0.015  # s within which messages are one piece of evidence
INSTANTS_FORWARD, INSTANTS_BACK, INSTANTS_SLIGHTLY_BACK = 2, 4, 12  # that bear out a jump
STRAYS_TO_NAME = 5  # instants off the clock, running, before a sensor is said to be on another
ROUNDS_TO_VOTE = 3  # of dissent, before the sensors are counted
PROBATION = 1.0  # s for which an outvoted sensor must keep time before it is trusted again
MAX_HELD_BYTES = 32 << 20


class Held(NamedTuple):
    t: float  # without its source's lead
    source: Source
    message: Scan | Pose


class Vote(NamedTuple):
    """The sensors that share a dissenter's time, itself among them, and those that keep the believed one."""

    allies: list[Source]
    rivals: list[Source]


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

    @property
    def tolerance(self) -> float:
        """Seconds within which two sensors' offsets count as the same."""
        return max(self.max_lateness, LEAST_REACH) + self.pace.step

    def believes(self, source: Source, t: float, proven: bool = False) -> bool:
        """Whether t is `proven` or fits the times so far. If so, the clock moves on to it."""
        pace = self.pace
        ahead = t - pace.newest
        if proven or (-0.5 * self.max_lateness <= ahead <= self._reach and not source.strays):
            source.dissent = None
        elif not self._believes_unusual(source, t):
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
        return True

    def _believes_unusual(self, source: Source, t: float) -> bool:
        now = self.pace.newest
        believed = -self.max_lateness <= t - now <= self._reach or self._is_second(source, t)
        if source.outvoted_at is not None:
            if t > self._latest_tolerable() or not believed:
                source.outvoted_at, believed = now, False
            elif now - source.outvoted_at > PROBATION:
                source.outvoted_at = None
        if believed and source.outvoted_at is None:
            self.acquit(source)
        if believed and t - now >= -0.5 * self.max_lateness:
            source.dissent = None
        else:
            self._note_dissent(source, t - now)
        return believed

    def _is_second(self, source: Source, t: float) -> bool:
        """Until the pace is known, a sensor's own second message may come a slow sweep later."""
        starting = self.pace.newest - self._started_at < SAME_INSTANT
        return starting and t > self.pace.newest and t - source.pace.newest <= FIRST_REACH

    def _latest_tolerable(self) -> float:
        """The latest time that leaves the next message of each trusted sensor in time."""
        expected = (source.pace.newest + source.pace.step for source in self._trusted())
        return min(expected, default=math.inf) + self.max_lateness

    def _note_dissent(self, source: Source, offset: float) -> None:
        now, run = self.pace.newest, source.dissent
        # An offset that shrinks is a backlog being caught up.
        same_side = run and (offset > 0.0) == (run.offset > 0.0)
        if not run or not same_side or abs(offset) < abs(run.first_offset) - LEAST_REACH - self.pace.step:
            source.dissent = Dissent(offset, offset, now, Pace(now))
            return
        run.offset = offset
        if now - run.heard.newest >= SAME_INSTANT:
            run.heard.advance(now)
            run.rounds += 1
        if source.lead and offset < 0.0 and run.rounds >= ROUNDS_TO_VOTE:
            self.add_lead(source, offset)

    def vote(self, source: Source) -> Vote | None:
        """Who sides with a source whose time was not believed, once it has dissented for long enough."""
        if not source.dissent or source.dissent.rounds < ROUNDS_TO_VOTE:
            return None
        offset, now, allies = source.dissent.offset, self.pace.newest, []
        for other in self.sources.values():
            run = other.dissent
            if run and run.heard.is_current(now):
                # One that is behind must be on the brink of being late itself.
                dissents = run.offset > 0.0 or run.offset - self.pace.step < -self.max_lateness
                own = run.offset
            else:
                dissents, own = bool(other.lead) and other.pace.is_current(now), other.lead
            if dissents and (own > 0.0) == (offset > 0.0) and abs(own - offset) <= self.tolerance:
                allies.append(other)
        return Vote(allies, [other for other in self._trusted() if other not in allies and not other.lead])

    def add_lead(self, source: Source, lead: float) -> None:
        """Takes a pose source to be so much further ahead of the scans."""
        lead += source.lead
        source.lead, source.dissent = lead if lead > 0.5 * self.max_lateness else 0.0, None
        self.acquit(source)

    def outvote(self, source: Source, offset: float) -> None:
        """From now on its times are believed only where they make nobody late."""
        source.outvoted_at, source.strays, source.report.clock_offset = (
            self.pace.newest,
            STRAYS_TO_NAME,
            offset,
        )

    @staticmethod
    def acquit(source: Source) -> None:
        source.strays, source.outvoted_at, source.report.clock_offset = 0, None, source.lead or None

    def step_back(self, t: float) -> None:
        """Returns to the majority's time, within the epoch."""
        self.pace.newest = self.pace.step_at = t
        for source in self.sources.values():
            source.pace.newest, source.dissent = min(source.pace.newest, t), None

    def is_hopeless(self, source: Source, t: float) -> bool:
        """Whether a time that was not believed can be no sign of a jump either."""
        behind = self.pace.newest - t
        if behind > 0.0:
            heard = math.isfinite(source.pace.newest)
            if (t >= source.pace.newest - self.max_lateness) if heard else (behind < MAX_DELAY):
                return True  # its own time runs on, so it is merely late
        if source.strays < STRAYS_TO_NAME:
            return False
        if source.alone_since[0] != self.pace.newest:
            source.alone_since = self.pace.newest, t
        return abs(t - source.alone_since[1]) <= max(MAX_DELAY, 3.0 * _slowest(self._trusted()))

    def disbelieve(self, source: Source, t: float) -> str:
        """Notes a message as off the clock, and returns the cause to count it under."""
        offset = t - self.pace.newest
        if source.outvoted_at is not None:  # the newest time may be its own
            offset = t - max((other.pace.newest for other in self._trusted()), default=self.pace.newest)
        if abs(t - source.stray_at) >= SAME_INSTANT:
            source.strays, source.stray_at = source.strays + 1, t
        if source.strays >= STRAYS_TO_NAME:
            source.report.clock_offset = offset + source.lead
        if -MAX_DELAY < offset < 0.0:
            return "late"
        return "wild_time" if source.strays < STRAYS_TO_NAME else "wrong_clock"

    def fits_held(self, t: float) -> bool:
        """Whether t could be of the same jump as the held messages."""
        last = self.held[-1].t
        same_side = (t > self.pace.newest) == (last > self.pace.newest)
        return (
            same_side
            and -MAX_DELAY < t - last < self.pace.longest_period
            and self._held_bytes < MAX_HELD_BYTES
        )

    def hold(self, held: Held) -> bool:
        """Keeps a message back. Returns whether the jump is now borne out."""
        t, source, message = held
        self.held.append(held)
        self._held_bytes += 500 + (len(message.columns) if isinstance(message, Scan) else 0)
        self._jumped.add(source.name)
        if not self._instants or t - self._instants[-1] >= SAME_INSTANT:
            self._instants.append(t)
        stayed = [other for other in self._trusted() if other.name not in self._jumped]
        if stayed and t - self._instants[0] <= max(1.5 * _slowest(stayed), self.max_lateness):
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
        reset = not 0.0 < t - self.pace.newest <= self.pace.longest_gap
        self.pace, self._reach, self._started_at = Pace(), math.inf, math.inf
        for source in self.sources.values():
            # The gap is no measure of anyone's pace.
            source.pace = Pace(-math.inf if reset else t - self.max_lateness, source.pace.step, t)
            source.dissent = None
        return reset

    def _trusted(self) -> list[Source]:
        now = self.pace.newest
        return [s for s in self.sources.values() if s.outvoted_at is None and s.pace.is_current(now)]


def _slowest(sources: list[Source]) -> float:
    return max((source.pace.step for source in sources), default=0.0)
