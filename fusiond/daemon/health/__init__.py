"""Each sensor's recent figures, and a verdict on them. Reads no clock: the time is passed in."""

import sys
from collections import deque
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any

from fusiond.analysis.diagnosis import Diagnosis
from fusiond.daemon.health.delivery import judge_arrival, judge_clock, judge_messages
from fusiond.daemon.health.history import LONGEST_WINDOW, History, figures_of
from fusiond.daemon.health.symptoms import OBSTRUCTED, judge_detections
from fusiond.daemon.health.verdicts import FINE, MISALIGNED, NEVER_HEARD, VERDICTS
from fusiond.messages import SensorReport

if TYPE_CHECKING:
    from fusiond.tracker import Tracker

__all__ = ["FINE", "MISALIGNED", "NEVER_HEARD", "VERDICTS", "Health"]

STEPS_AT_ONCE = 2  # of the diagnosis
LISTEN_INTERVAL = 0.1  # s between looks for a sensor's first message


class Health:
    """Make it before the tracker is fed: it keeps a sample of the messages."""

    def __init__(self, tracker: "Tracker", now: float) -> None:
        self._tracker = tracker
        self._histories: dict[str, History] = {}
        self._sampled_at = self._listened_at = now
        self._round: Iterator[None] | None = None
        self._is_paced = False  # by calls of `advance`; otherwise `assess` does all the work
        self._start_diagnosis()

    def advance(self, now: float) -> None:
        """Does a short step of the diagnosis. Called 25 times a second, it spares `assess` that work."""
        self._is_paced = True
        self._work(STEPS_AT_ONCE)
        if now >= self._listened_at + LISTEN_INTERVAL and not all(h.first for h in self._histories.values()):
            self._listen(self._tracker.reports(), now)

    def assess(self, now: float, shed: Mapping[str | None, int] | None = None) -> dict[str, dict[str, Any]]:
        """The `sensors` table of a status message. Call it at least once a second."""
        reports, config = self._tracker.reports(), self._tracker.config
        self._listen(reports, now)
        if self._diagnosed != (self._tracker.epoch, config.sensors):
            self._start_diagnosis()
        if is_due := now - self._sampled_at >= 0.9:
            is_urgent = any(history.symptom != FINE for history in self._histories.values())
            self._round = self._round or self._diagnosis.round(is_urgent)
            self._work(0 if self._is_paced else sys.maxsize)
        blunders = self._diagnosis.blunders()
        figures = {
            name: figures_of(
                config.sensors[name], self._histories[name], report, (shed or {}).get(name, 0), now
            )
            for name, report in reports.items()
        }
        symptoms, sensors = judge_detections(config.detectors, self._histories, reports, figures, now), {}
        if self._diagnosis.suspects_any:  # a blunder spoils the tracks for all sensors
            symptoms = {}
        symptoms |= dict.fromkeys(self._diagnosis.obstructed, OBSTRUCTED)
        for name in sorted(reports, key=lambda name: name != config.pose_source):  # others depend on the pose
            history, blunder = self._histories[name], blunders.get(name)
            source = config.pose_source
            poses = (source, self._histories[source]) if source and source != name else None
            history.verdict, advice = (
                judge_arrival(history, figures[name])
                or judge_clock(name, self._histories, reports)
                or judge_messages(history, reports[name], poses, now)
                or (blunder and (MISALIGNED, blunder.advice))
                or symptoms.get(name, (FINE, ""))
            )
            cause, size = (
                (blunder.cause, blunder.size) if blunder and history.verdict == MISALIGNED else (None, None)
            )
            verdict = {"verdict": history.verdict, "advice": advice, "cause": cause, "size": size}
            sensors[name] = {"kind": config.sensors[name].kind, **verdict, **figures[name]}
        if is_due:
            self._sampled_at = now
            for name, report in reports.items():
                self._histories[name].samples.append((now, report))
        return {name: sensors[name] for name in reports}

    def _start_diagnosis(self) -> None:
        tracker = self._tracker
        self._diagnosis, self._diagnosed = Diagnosis(tracker.config), (tracker.epoch, tracker.config.sensors)
        self._round = None
        tracker.observer = self._diagnosis.evidence.offer

    def _work(self, steps: int) -> None:
        if self._round and sum(1 for _ in islice(self._round, steps)) < steps:
            self._round = None

    def _listen(self, reports: Mapping[str, SensorReport], now: float) -> None:
        self._listened_at = now
        self._histories = {
            name: self._histories.get(name)
            or History(deque([(self._sampled_at, SensorReport())], LONGEST_WINDOW))
            for name in reports
        }
        for name, history in self._histories.items():
            history.hear(reports[name], now)
