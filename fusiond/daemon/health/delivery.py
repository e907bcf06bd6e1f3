"""Verdicts on whether a sensor's messages arrive, in time and in order."""

from collections.abc import Mapping
from itertools import islice, pairwise
from statistics import median_low
from typing import Any

from fusiond.daemon.health.history import History
from fusiond.daemon.health.verdicts import (
    FINE,
    LATE,
    MISALIGNED,
    NEVER_HEARD,
    NO_POSE,
    RECOVERY,
    REFUSED,
    SILENT,
    WRONG_CLOCK,
    Verdict,
)
from fusiond.messages import SensorReport
from fusiond.timing.frozen import describe_frozen

LEAST_SILENCE, MOST_SILENCE, SILENT_PERIODS = 2.0, 30.0, 3.0  # s, s, and the sensor's usual gaps
FROZEN_SAMPLES = 4  # in a row, between which messages came and their time stood still
LEAST_REFUSED = 3  # messages; fewer are a mishap, however slow the sensor
MOST_REFUSED, MOST_UNTIMELY = 0.5, 0.2  # shares of messages
LEAST_MESSAGES = 5


def judge_arrival(history: History, figures: Mapping[str, Any]) -> Verdict | None:
    if figures["silent_for"] is None:
        return NEVER_HEARD, "no message has named it; check the sender, its endpoint and its `sensor` key"
    usual_gap = median_low(history.gaps or [0.0])
    if figures["silent_for"] > min(max(LEAST_SILENCE, SILENT_PERIODS * usual_gap), MOST_SILENCE):
        return SILENT, "its messages have stopped; check the sensor, its sender and the link"
    return None


def _well_formed(report: SensorReport) -> int:
    untimely = ("late", "wild_time", "wrong_clock", "repeated", "no_pose")
    return report.fused + report.pending + sum(report.refused.get(cause, 0) for cause in untimely)


def judge_clock(
    name: str, histories: Mapping[str, History], reports: Mapping[str, SensorReport]
) -> Verdict | None:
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


def judge_messages(
    history: History, report: SensorReport, poses: tuple[str, History] | None, now: float
) -> Verdict | None:
    """`poses` is the name and the history of the sensor whose poses it needs."""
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
    if poses:
        starved = report.pending > 0 and poses[1].verdict not in (FINE, MISALIGNED)
        if starved or above(refused.pop("no_pose", 0), MOST_UNTIMELY, NO_POSE):
            return NO_POSE, f"its scans cannot be placed, as poses from {poses[0]!r} are missing or stale"
    if above(refused.get("late", 0), MOST_UNTIMELY, LATE):
        return LATE, "many of its messages come too late to be fused; raise tracker.max_lateness"
    if above(sum(refused.values()), MOST_REFUSED, REFUSED):
        return REFUSED, f"most of its messages are refused as {max(refused, key=refused.__getitem__)}"
    return None
