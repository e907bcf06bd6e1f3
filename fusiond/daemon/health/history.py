"""One sensor's recent totals, and the figures that follow from them."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from fusiond.config.sensors import Detector, Sensor
from fusiond.daemon.health.verdicts import (
    FINE,
    NEVER_HEARD,
    RECOVERY,
)
from fusiond.messages import SensorReport

WINDOW = 5.0  # s that figures cover; longer where that is too little evidence
LONGEST_WINDOW = 60  # samples, about a second apart
LEAST_LEAP = 3.0  # s; less may be the second between two assessments
LEAST_INNOVATIONS = 100


@dataclass(slots=True)
class History:
    samples: deque[tuple[float, SensorReport]]
    arrived: int = 0
    heard_at: float | None = None
    gaps: deque[float] = field(default_factory=lambda: deque(maxlen=5))
    verdict: str = NEVER_HEARD
    first: tuple[float, int] | None = None  # when it was first heard, and how many messages had come by then
    stamp: tuple[float, float] | None = None  # its newest `t`, and when that was noticed
    leap: float = 0.0  # s by which its `t` last leapt beside the daemon's clock
    symptom: str = FINE  # what its detections suggest, whatever the cause
    symptom_since: float = 0.0

    def hear(self, report: SensorReport, now: float) -> None:
        if not self.first and report.received:
            self.first = now, report.received
        if (t := report.last_t) is not None and (not self.stamp or t != self.stamp[0]):
            if self.stamp and abs(leap := t - self.stamp[0] - (now - self.stamp[1])) > LEAST_LEAP:
                self.leap = leap
            self.stamp = t, now

    def strictness(self, symptom: str) -> float:
        return RECOVERY if symptom == self.symptom else 1.0

    def window(self, now: float, enough: Callable[[SensorReport], bool]) -> tuple[float, SensorReport]:
        """The newest sample that is WINDOW old and `enough` behind, or else the oldest."""
        for then, report in reversed(self.samples):
            if now - then >= WINDOW and enough(report):
                return then, report
        return self.samples[0]


def figures_of(
    sensor: Sensor, history: History, report: SensorReport, shed: int, now: float
) -> dict[str, Any]:
    if report.received + shed != history.arrived:
        if history.heard_at is not None and now - history.heard_at >= 0.5:
            history.gaps.append(now - history.heard_at)
        history.arrived, history.heard_at = report.received + shed, now
    then, before = history.window(now, lambda before: True)
    messages, detections = report.received - before.received, report.detections - before.detections
    counted = before.received
    if history.first and then < history.first[0] < now:
        then, counted = history.first
    figures = {
        "rate": (report.received - counted) / max(now - then, 1e-3),
        "silent_for": None if history.heard_at is None else now - history.heard_at,
        "lateness": (report.lateness_sum - before.lateness_sum) / messages if messages else None,
        "clock_offset": report.clock_offset,
        "clock_rival": report.clock_rival,
        "received": report.received + shed,
        "fused": report.fused,
        "pending": report.pending,
        "shed": shed,
        "lost": max(report.lost - shed, 0),  # shedding leaves gaps in `seq` too
        "repeated": report.refused.get("repeated", 0),
        "refused": report.refused,
        "bad_rows": report.bad_rows,
    } | dict.fromkeys(("associated", "nis", "bias", "mount", "fov"))
    if isinstance(sensor, Detector):
        figures["mount"], figures["fov"] = dict(sensor.mount), dict(sensor.fov)
        if detections >= 1:
            figures["associated"] = min(max((report.associated - before.associated) / detections, 0.0), 1.0)
        _, before = history.window(now, lambda old: report.innovations - old.innovations >= LEAST_INNOVATIONS)
        if (innovations := report.innovations - before.innovations) >= 1:
            figures["nis"] = max(report.nis_sum - before.nis_sum, 0.0) / innovations
            sums = zip(sensor.columns, report.bias_sum, before.bias_sum, strict=False)
            figures["bias"] = {column: (new - old) / innovations for column, new, old in sums}
    return figures
