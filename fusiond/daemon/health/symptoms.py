"""Verdicts on how a sensor's detections fit the tracks."""

from collections.abc import Mapping
from typing import Any

from fusiond.config.sensors import Detector, Radar
from fusiond.daemon.health.history import LEAST_INNOVATIONS, History
from fusiond.daemon.health.verdicts import BIASED, BLIND, FINE, NOISY, Verdict
from fusiond.messages import SensorReport

OBSTRUCTED = BLIND, "it returns nothing of what other sensors see pass by; check for an obstruction"
LEAST_CHANCES = 30
LEAST_SEEN = 0.15  # share of what the sensor should detect
# Objects in each scan. One or two may be ghosts, too small or far for a sensor, or seen from one side.
LEAST_MISSED, LEAST_BIASED = 2.2, 4.0
FASTEST_SCANS = 15.0  # a second; more messages are taken for parts of scans
MOST_NIS = 4.0  # the tracker learns noise, so less does no harm
MOST_BIAS = 0.5  # standard deviations
PATIENCE = 2.5  # s for which a verdict on detections waits, as a blunder may turn out to be its cause


def judge_detections(
    detectors: Mapping[str, Detector],
    histories: Mapping[str, History],
    reports: Mapping[str, SensorReport],
    figures: Mapping[str, Mapping[str, Any]],
    now: float,
) -> dict[str, Verdict]:
    """A sensor that is biased spoils the figures of all, and is named alone."""
    found = {}
    for name, sensor in detectors.items():
        history = histories[name]
        symptom = _blindness(sensor, history, reports[name], now)
        if not symptom and sensor.reports == "objects":  # raw returns spread by their objects' size
            symptom = _misfit(history, reports[name], figures[name], len(detectors) > 1, now)
        if history.symptom == FINE:
            history.symptom_since = now
        history.symptom = symptom[0] if symptom else FINE
        if symptom:
            found[name] = symptom
    if biased := [name for name, (verdict, _) in found.items() if verdict == BIASED]:
        worst = max(biased, key=lambda name: abs(_steadiest_bias(figures[name])[1]))
        blamed = biased[-1] if len(detectors) == 2 else worst
        found = {name: it for name, it in found.items() if name == blamed or it[0] == BLIND}
    return {name: it for name, it in found.items() if now - histories[name].symptom_since > PATIENCE}


def _scans(report: SensorReport, then: float, before: SensorReport, now: float) -> float:
    return min(report.fused - before.fused, FASTEST_SCANS * (now - then))


def _blindness(sensor: Detector, history: History, report: SensorReport, now: float) -> Verdict | None:
    then, before = history.window(now, lambda before: report.chances - before.chances >= LEAST_CHANCES)
    chances, taken = report.chances - before.chances, report.chances_taken - before.chances_taken
    if chances < max(LEAST_CHANCES, LEAST_MISSED * _scans(report, then, before, now)):
        return None
    # A sensor that reports other things, as a radar does the poles among a lidar's pedestrians, sees well.
    others = report.associated - before.associated
    if sensor.reports == "points":  # what covers a lidar is itself a segment, so those prove nothing
        others = report.detections - report.ignored - (before.detections - before.ignored)
        others *= isinstance(sensor, Radar)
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
    history: History, report: SensorReport, figures: Mapping[str, Any], has_peers: bool, now: float
) -> Verdict | None:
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
