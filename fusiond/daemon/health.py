"""Each sensor's recent figures, and a verdict on them. Reads no clock: the time is passed in."""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from statistics import median_low
from typing import TYPE_CHECKING, Any

from fusiond.config.sensors import Detector, Sensor
from fusiond.messages import SensorReport

if TYPE_CHECKING:
    from fusiond.tracker import Tracker

FINE, NEVER_HEARD, SILENT = "fine", "never heard", "silent"
WRONG_CLOCK, LATE, REFUSED, NO_POSE = "wrong clock", "late", "refused", "no pose"
BLIND, BIASED, NOISY = "blind", "biased", "noisier than configured"
VERDICTS = (FINE, NEVER_HEARD, SILENT, WRONG_CLOCK, LATE, REFUSED, NO_POSE, BLIND, BIASED, NOISY)

WINDOW = 5.0  # s that figures cover; longer where that is too little evidence
LONGEST_WINDOW = 60  # samples, about a second apart
LEAST_SILENCE, MOST_SILENCE, SILENT_PERIODS = 2.0, 30.0, 3.0  # s, s, and the sensor's usual gaps
LEAST_MESSAGES, LEAST_CHANCES, LEAST_INNOVATIONS = 5, 30, 100
MOST_REFUSED, MOST_UNTIMELY = 0.5, 0.2  # shares of messages
LEAST_SEEN = 0.15  # share of what the sensor should detect
MOST_NIS = 2.0
MOST_BIAS = 0.5  # standard deviations
RECOVERY = 0.8  # a verdict holds until its figure is this far inside the limit, so that it does not flap


@dataclass(slots=True)
class _History:
    samples: deque[tuple[float, SensorReport]]
    arrived: int = 0
    heard_at: float | None = None
    gaps: deque[float] = field(default_factory=lambda: deque(maxlen=5))
    verdict: str = NEVER_HEARD

    def window(self, now: float, enough: Callable[[SensorReport], bool]) -> tuple[float, SensorReport]:
        """The newest sample that is WINDOW old and `enough` behind, or else the oldest."""
        for then, report in reversed(self.samples):
            if now - then >= WINDOW and enough(report):
                return then, report
        return self.samples[0]


class Health:
    def __init__(self, tracker: "Tracker", now: float) -> None:
        self._tracker = tracker
        self._histories: dict[str, _History] = {}
        self._sampled_at = now

    def assess(self, now: float, shed: Mapping[str | None, int] | None = None) -> dict[str, dict[str, Any]]:
        """The `sensors` table of a status message. Call it at least once a second."""
        reports, config = self._tracker.reports(), self._tracker.config
        self._histories = {
            name: self._histories.get(name)
            or _History(deque([(self._sampled_at, SensorReport())], LONGEST_WINDOW))
            for name in reports
        }
        sensors = {}
        for name in sorted(reports, key=lambda name: name != config.pose_source):  # others depend on the pose
            history, report, sensor = self._histories[name], reports[name], config.sensors[name]
            figures = _figures(sensor, history, report, (shed or {}).get(name, 0), now)
            verdict, advice = (
                _judge_arrival(history, figures)
                or self._judge_messages(history, report, now)
                or self._judge_detections(sensor, history, report, figures, now)
                or (FINE, "")
            )
            history.verdict = verdict
            sensors[name] = {"kind": sensor.kind, "verdict": verdict, "advice": advice, **figures}
        if now - self._sampled_at >= 0.9:
            self._sampled_at = now
            for name, report in reports.items():
                self._histories[name].samples.append((now, report))
        return {name: sensors[name] for name in reports}

    def _judge_messages(self, history: _History, report: SensorReport, now: float) -> tuple[str, str] | None:
        if (offset := report.clock_offset) is not None:
            return WRONG_CLOCK, (
                f"its times are {offset:+.6g} s from the other sensors'; synchronise its clock or set its "
                "time_offset, or raise tracker.max_lateness if it is only slow"
            )
        _, before = history.window(now, lambda before: report.received - before.received >= LEAST_MESSAGES)
        refused = {cause: count - before.refused.get(cause, 0) for cause, count in report.refused.items()}
        # Repeats do no harm, and a wrong clock has been put right if it comes to this.
        excused = sum(refused.pop(cause, 0) for cause in ("repeated", "wrong_clock"))
        messages = report.received - before.received - excused

        def above(count: int, share: float, verdict: str) -> bool:
            return count > share * max(messages, 1) * (RECOVERY if history.verdict == verdict else 1.0)

        if above(refused.get("time_unit", 0), MOST_REFUSED, WRONG_CLOCK):
            return WRONG_CLOCK, "its times are in ms, µs or ns; send seconds"
        source = self._tracker.config.pose_source
        if source and history is not self._histories[source]:
            starved = report.pending > 0 and self._histories[source].verdict != FINE
            if starved or above(refused.pop("no_pose", 0), MOST_UNTIMELY, NO_POSE):
                return NO_POSE, f"its scans cannot be placed, as poses from {source!r} are missing or stale"
        if above(refused.get("late", 0), MOST_UNTIMELY, LATE):
            return LATE, "many of its messages come too late to be fused; raise tracker.max_lateness"
        if above(sum(refused.values()), MOST_REFUSED, REFUSED):
            return REFUSED, f"most of its messages are refused as {max(refused, key=refused.__getitem__)}"
        return None

    def _judge_detections(
        self, sensor: Sensor, history: _History, report: SensorReport, figures: Mapping[str, Any], now: float
    ) -> tuple[str, str] | None:
        if not isinstance(sensor, Detector):
            return None
        strictness = dict.fromkeys(VERDICTS, 1.0) | {history.verdict: RECOVERY}
        _, before = history.window(now, lambda before: report.chances - before.chances >= LEAST_CHANCES)
        chances, taken = report.chances - before.chances, report.chances_taken - before.chances_taken
        expected = chances * sensor.detection_probability
        if chances >= LEAST_CHANCES and taken * strictness[BLIND] < LEAST_SEEN * expected:
            return BLIND, (
                f"it reports {max(taken, 0) / chances:.0%} of the objects that other sensors see where it "
                "looks; check for an obstruction, then its mount and fov"
            )
        nis, bias = figures["nis"], figures["bias"]
        if nis is None or report.innovations - history.samples[0][1].innovations < LEAST_INNOVATIONS:
            return None
        # Range rate is passed over: the filter's lag behind a turning object biases it too.
        column = max(bias, key=lambda column: abs(bias[column]) * (column != "rho_dot"))
        scatter = nis - sum(value**2 for value in bias.values()) / len(bias)
        stands_out = abs(bias[column]) > MOST_BIAS * strictness[BIASED] * max(scatter, 1.0) ** 0.5
        if stands_out and len(self._tracker.config.detectors) > 1:
            return BIASED, (
                f"its {column} is steadily {bias[column]:+.1f} deviations from the tracks, so its mount or "
                "clock, or another sensor's, is off; run `fusiond tune` on a recording"
            )
        if nis > MOST_NIS * strictness[NOISY]:
            return NOISY, (
                f"its errors are {nis**0.5:.1f} times those expected, or more; raise its std, or run "
                "`fusiond tune` on a recording"
            )
        return None


def _judge_arrival(history: _History, figures: Mapping[str, Any]) -> tuple[str, str] | None:
    if figures["silent_for"] is None:
        return NEVER_HEARD, "no message has named it; check the sender, its endpoint and its `sensor` key"
    usual_gap = median_low(history.gaps or [0.0])
    if figures["silent_for"] > min(max(LEAST_SILENCE, SILENT_PERIODS * usual_gap), MOST_SILENCE):
        return SILENT, "its messages have stopped; check the sensor, its sender and the link"
    return None


def _figures(
    sensor: Sensor, history: _History, report: SensorReport, shed: int, now: float
) -> dict[str, Any]:
    if report.received + shed != history.arrived:
        if history.heard_at is not None and now - history.heard_at >= 0.5:
            history.gaps.append(now - history.heard_at)
        history.arrived, history.heard_at = report.received + shed, now
    then, before = history.window(now, lambda before: True)
    messages, detections = report.received - before.received, report.detections - before.detections
    figures = {
        "rate": messages / max(now - then, 1e-3),
        "silent_for": None if history.heard_at is None else now - history.heard_at,
        "lateness": (report.lateness_sum - before.lateness_sum) / messages if messages else None,
        "clock_offset": report.clock_offset,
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
