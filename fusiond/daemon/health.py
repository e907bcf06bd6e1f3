"""Each sensor's recent figures, and a verdict on them. Reads no clock: the time is passed in."""

import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice, pairwise
from statistics import median_low
from typing import TYPE_CHECKING, Any

from fusiond.analysis.diagnosis import Diagnosis
from fusiond.config.sensors import Detector, Sensor
from fusiond.messages import SensorReport
from fusiond.timing.frozen import describe_frozen

if TYPE_CHECKING:
    from fusiond.tracker import Tracker

FINE, NEVER_HEARD, SILENT = "fine", "never heard", "silent"
WRONG_CLOCK, LATE, REFUSED, NO_POSE = "wrong clock", "late", "refused", "no pose"
MISALIGNED, BLIND, BIASED, NOISY = "misaligned", "blind", "biased", "noisier than configured"
VERDICTS = (FINE, NEVER_HEARD, SILENT, WRONG_CLOCK, LATE, REFUSED, NO_POSE, MISALIGNED, BLIND, BIASED, NOISY)

WINDOW = 5.0  # s that figures cover; longer where that is too little evidence
LONGEST_WINDOW = 60  # samples, about a second apart
LEAST_SILENCE, MOST_SILENCE, SILENT_PERIODS = 2.0, 30.0, 3.0  # s, s, and the sensor's usual gaps
LEAST_MESSAGES, LEAST_CHANCES, LEAST_INNOVATIONS = 5, 30, 100
FROZEN_SAMPLES = 4  # in a row, between which messages came and their time stood still
LEAST_LEAP = 3.0  # s; less may be the second between two assessments
LEAST_REFUSED = 3  # messages; fewer are a mishap, however slow the sensor
MOST_REFUSED, MOST_UNTIMELY = 0.5, 0.2  # shares of messages
LEAST_SEEN = 0.15  # share of what the sensor should detect
# Objects in each scan. One or two may be ghosts, too small or far for a sensor, or seen from one side.
LEAST_MISSED, LEAST_BIASED = 1.5, 4.0
FASTEST_SCANS = 15.0  # a second; more messages are taken for parts of scans
MOST_NIS = 4.0  # the tracker learns noise, so less does no harm
MOST_BIAS = 0.5  # standard deviations
PATIENCE = 2.5  # s for which a verdict on detections waits, as a blunder may turn out to be its cause
STEPS_AT_ONCE = 2  # of the diagnosis
LISTEN_INTERVAL = 0.1  # s between looks for a sensor's first message
RECOVERY = 0.8  # a verdict holds until its figure is this far inside the limit, so that it does not flap


@dataclass(slots=True)
class _History:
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

    def strictness(self, symptom: str) -> float:
        return RECOVERY if symptom == self.symptom else 1.0

    def window(self, now: float, enough: Callable[[SensorReport], bool]) -> tuple[float, SensorReport]:
        """The newest sample that is WINDOW old and `enough` behind, or else the oldest."""
        for then, report in reversed(self.samples):
            if now - then >= WINDOW and enough(report):
                return then, report
        return self.samples[0]


class Health:
    """Make it before the tracker is fed: it keeps a sample of the messages."""

    def __init__(self, tracker: "Tracker", now: float) -> None:
        self._tracker = tracker
        self._histories: dict[str, _History] = {}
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
            name: _figures(
                config.sensors[name], self._histories[name], report, (shed or {}).get(name, 0), now
            )
            for name, report in reports.items()
        }
        symptoms, sensors = self._judge_detections(reports, figures, now), {}
        for name in sorted(reports, key=lambda name: name != config.pose_source):  # others depend on the pose
            history, blunder = self._histories[name], blunders.get(name)
            history.verdict, advice = (
                _judge_arrival(history, figures[name])
                or _judge_clock(name, self._histories, reports)
                or self._judge_messages(history, reports[name], now)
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
            or _History(deque([(self._sampled_at, SensorReport())], LONGEST_WINDOW))
            for name in reports
        }
        for name, history in self._histories.items():
            if not history.first and reports[name].received:
                history.first = now, reports[name].received
            if (t := reports[name].last_t) is not None and (not history.stamp or t != history.stamp[0]):
                if (
                    history.stamp
                    and abs(leap := t - history.stamp[0] - (now - history.stamp[1])) > LEAST_LEAP
                ):
                    history.leap = leap
                history.stamp = t, now

    def _judge_messages(self, history: _History, report: SensorReport, now: float) -> tuple[str, str] | None:
        _, before = history.window(now, lambda before: report.received - before.received >= LEAST_MESSAGES)
        refused = {cause: count - before.refused.get(cause, 0) for cause, count in report.refused.items()}
        # Repeats do no harm, and a wrong clock has been put right if it comes to this.
        excused = sum(refused.pop(cause, 0) for cause in ("repeated", "wrong_clock"))
        messages = report.received - before.received - excused

        def above(count: int, share: float, verdict: str) -> bool:
            limit = share * messages * (RECOVERY if history.verdict == verdict else 1.0)
            return count > limit and count >= min(LEAST_REFUSED, max(messages, 1))

        if above(refused.get("time_unit", 0), MOST_REFUSED, WRONG_CLOCK):
            return WRONG_CLOCK, "its times are in ms, µs or ns; send seconds"
        source = self._tracker.config.pose_source
        if source and history is not self._histories[source]:
            starved = report.pending > 0 and self._histories[source].verdict not in (FINE, MISALIGNED)
            if starved or above(refused.pop("no_pose", 0), MOST_UNTIMELY, NO_POSE):
                return NO_POSE, f"its scans cannot be placed, as poses from {source!r} are missing or stale"
        if above(refused.get("late", 0), MOST_UNTIMELY, LATE):
            return LATE, "many of its messages come too late to be fused; raise tracker.max_lateness"
        if above(sum(refused.values()), MOST_REFUSED, REFUSED):
            return REFUSED, f"most of its messages are refused as {max(refused, key=refused.__getitem__)}"
        return None

    def _judge_detections(
        self, reports: Mapping[str, SensorReport], figures: Mapping[str, Mapping[str, Any]], now: float
    ) -> dict[str, tuple[str, str]]:
        """The verdicts that rest on tracks. A sensor that is off spoils those of all, and is named alone."""
        detectors, found = self._tracker.config.detectors, {}
        for name, sensor in detectors.items():
            history = self._histories[name]
            symptom = _blindness(sensor, history, reports[name], now)
            if not symptom and sensor.reports == "objects":  # raw returns spread by their objects' size
                symptom = _misfit(history, reports[name], figures[name], len(detectors) > 1, now)
            if history.symptom == FINE:
                history.symptom_since = now
            history.symptom = symptom[0] if symptom else FINE
            if symptom:
                found[name] = symptom
        if self._diagnosis.suspects_any:
            return {}
        if biased := [name for name, (verdict, _) in found.items() if verdict == BIASED]:
            worst = max(biased, key=lambda name: abs(_steadiest_bias(figures[name])[1]))
            blamed = biased[-1] if len(detectors) == 2 else worst
            found = {name: it for name, it in found.items() if name == blamed or it[0] == BLIND}
        return {
            name: it for name, it in found.items() if now - self._histories[name].symptom_since > PATIENCE
        }


def _scans(report: SensorReport, then: float, before: SensorReport, now: float) -> float:
    return min(report.fused - before.fused, FASTEST_SCANS * (now - then))


def _blindness(
    sensor: Detector, history: _History, report: SensorReport, now: float
) -> tuple[str, str] | None:
    then, before = history.window(now, lambda before: report.chances - before.chances >= LEAST_CHANCES)
    chances, taken = report.chances - before.chances, report.chances_taken - before.chances_taken
    if chances < max(LEAST_CHANCES, LEAST_MISSED * _scans(report, then, before, now)):
        return None
    # A sensor that reports other things, as a radar does the poles among a lidar's pedestrians, sees well.
    others = report.associated - before.associated
    if sensor.reports == "points":
        others = report.detections - report.ignored - (before.detections - before.ignored)
    if max(taken, others) * history.strictness(BLIND) >= LEAST_SEEN * chances * sensor.detection_probability:
        return None
    return BLIND, (
        f"it reports {max(taken, 0) / chances:.0%} of the objects that other sensors see where it "
        "looks; check for an obstruction, then its mount and fov"
    )


def _steadiest_bias(figures: Mapping[str, Any]) -> tuple[str, float]:
    """Range rate is passed over: the filter's lag behind a turning object biases it too."""
    bias = figures["bias"]
    column = max(bias, key=lambda column: abs(bias[column]) * (column != "rho_dot"))
    return column, bias[column]


def _misfit(
    history: _History, report: SensorReport, figures: Mapping[str, Any], has_peers: bool, now: float
) -> tuple[str, str] | None:
    nis = figures["nis"]
    if nis is None or report.innovations - history.samples[0][1].innovations < LEAST_INNOVATIONS:
        return None
    column, bias = _steadiest_bias(figures)
    scatter = nis - sum(value**2 for value in figures["bias"].values()) / len(figures["bias"])
    then, before = history.window(now, lambda old: report.innovations - old.innovations >= LEAST_INNOVATIONS)
    is_telling = has_peers and report.innovations - before.innovations >= LEAST_BIASED * _scans(
        report, then, before, now
    )
    if is_telling and abs(bias) > MOST_BIAS * history.strictness(BIASED) * max(scatter, 1.0) ** 0.5:
        return BIASED, (
            f"its {column} is steadily {bias:+.1f} deviations from the tracks, so its mount or "
            "clock, or another sensor's, is off; run `fusiond tune` on a recording"
        )
    if nis > MOST_NIS * history.strictness(NOISY):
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


def _well_formed(report: SensorReport) -> int:
    untimely = ("late", "wild_time", "wrong_clock", "repeated", "no_pose")
    return report.fused + report.pending + sum(report.refused.get(cause, 0) for cause in untimely)


def _judge_clock(
    name: str, histories: Mapping[str, _History], reports: Mapping[str, SensorReport]
) -> tuple[str, str] | None:
    history, report = histories[name], reports[name]
    recent = [report, *(sample for _, sample in islice(reversed(history.samples), FROZEN_SAMPLES - 1))]
    stands = all(_well_formed(a) > _well_formed(b) and a.last_t == b.last_t for a, b in pairwise(recent))
    if report.last_t is not None and (report.frozen or (stands and len(recent) == FROZEN_SAMPLES)):
        return WRONG_CLOCK, describe_frozen(report.last_t)
    cure = "set its time_offset, or raise tracker.max_lateness if it is only slow"
    offset, rival = report.clock_offset, report.clock_rival
    if rival is not None and rival in reports:
        gap = -(reports[rival].clock_offset or 0.0) if offset is None else offset
        # The daemon's own clock is a third witness where the one that is refused has leapt by the difference.
        if abs((-histories[rival].leap if offset is None else history.leap) - gap) >= abs(gap) / 4:
            refused = f"{rival!r} is" if offset is None else "it is"
            return WRONG_CLOCK, (
                f"its times are {gap:+.6g} s from those of {rival!r}, and {refused} not fused; either may "
                f"be wrong, so synchronise the two, or find the wrong one and {cure}"
            )
    if offset is None:
        return None
    return (
        WRONG_CLOCK,
        f"its times are {offset:+.6g} s from the other sensors'; synchronise its clock or {cure}",
    )


def _figures(
    sensor: Sensor, history: _History, report: SensorReport, shed: int, now: float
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
