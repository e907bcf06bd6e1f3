"""What is known of one sensor's times."""

import math
from dataclasses import dataclass, field

from fusiond.messages import SensorReport

MAX_GAP, GAP_STEPS = 30.0, 5.0  # s, and usual steps; a step forward longer than both starts a new epoch
LONGEST_PERIOD = 600.0  # s
LEAST_PATIENCE, PATIENT_STEPS = 1.0, 2.5  # s, and its own steps, of silence after which a sensor has no say


@dataclass(slots=True)
class Pace:
    """The newest time of a stream, and the longest of its recent steps."""

    newest: float = -math.inf
    step: float = 0.0
    step_at: float = -math.inf

    def advance(self, t: float) -> bool:
        """Moves on to t. Returns whether that step is one to go by."""
        step, self.newest = t - self.newest, t
        if step >= MAX_GAP and step >= self.longest_period:
            return False
        if step > 0.5 * self.step:
            self.step = step if step > 0.9 * self.step else 0.9 * self.step
        elif t - self.step_at > 4.0 * self.step:
            self.step = step
        else:
            return False
        self.step_at = t
        return True

    @property
    def longest_gap(self) -> float:
        return max(MAX_GAP, GAP_STEPS * self.step)

    @property
    def longest_period(self) -> float:
        """The longest step that may be the stream's usual one."""
        return min(self.longest_gap, LONGEST_PERIOD) if self.step else LONGEST_PERIOD

    def is_current(self, now: float) -> bool:
        return now - self.newest <= max(LEAST_PATIENCE, PATIENT_STEPS * self.step)


@dataclass(slots=True)
class Dissent:
    """An unbroken run of a sensor's messages, all well behind the believed time or all ahead of it."""

    offset: float  # s from the believed time, of the last
    first_offset: float
    since: float  # the believed time at the first
    heard: Pace  # the believed times at which they came
    rounds: int = 1  # how many of those differ. A backlog that comes all at once is one round.


@dataclass(slots=True, eq=False)
class Source:
    """A sensor as the clock knows it."""

    name: str
    gives_poses: bool = False
    report: SensorReport = field(default_factory=SensorReport)
    pace: Pace = field(default_factory=Pace)  # of its believed messages
    repeats: int = 0  # messages since its time last changed
    strays: int = 0
    stray_at: float = -math.inf
    alone_since: tuple[float, float] = (math.nan, math.nan)  # the believed time, and its own on meeting it
    dissent: Dissent | None = None
    outvoted_at: float | None = None  # the believed time when it last ran too far ahead of the majority
    lead: float = 0.0  # s by which a pose source runs ahead of the scans; the clock takes this off its times
