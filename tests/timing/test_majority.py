"""Sensors that disagree about the time, and a time that stands still."""

import numpy as np
import pytest

from fusiond import Tracker
from fusiond.timing.staleness import Staleness
from tests.tracking.world import Sensor, delayed, follow, ids, line, observe, singles, states

CARS = [line(10 * n - 15, 15, 0.2, -0.3) for n in range(3)]
TRIO = Sensor("a", "lidar"), Sensor("b", "lidar", phase=0.03), Sensor("c", "lidar", period=0.075, phase=0.06)


def tracker_of(sensors, pose=False):
    kinds = {sensor.name: {"kind": "lidar"} for sensor in sensors}
    return Tracker({"sensors": kinds | ({"ego": {"kind": "pose"}} if pose else {})})


def misdated(messages, error, *strays):
    """In the same order, with `error(t)` added to the strays' times."""
    return [{**m, "t": m["t"] + error(m["t"])} if m["sensor"] in strays else m for m in messages]


def named(tracker):
    return {name: r.clock_offset for name, r in tracker.reports().items() if r.clock_offset is not None}


def blamed(tracker):
    return {event.sensor for event in tracker.events if event.kind == "wrong_clock"}


def lost(tracker, *but):
    return max(r.received - r.fused for name, r in tracker.reports().items() if name not in but)


@pytest.mark.parametrize("form", [list, singles])
@pytest.mark.parametrize("gain", [0.03, 0.1, 0.5])
@pytest.mark.parametrize("stray", "abc")
def test_a_clock_that_gains_is_named_and_costs_the_others_nothing(stray, gain, form):
    tracker, messages = tracker_of(TRIO), observe(CARS, 4 + 1 / gain, TRIO)
    frames = follow(form(misdated(messages, lambda t: np.clip(gain * (t - 1), 0, 1), stray)), tracker)
    assert named(tracker) == {stray: pytest.approx(1.0, abs=0.11)}
    assert blamed(tracker) == {stray}
    assert lost(tracker, stray) <= 2 * (len(CARS) if form is singles else 1)
    assert tracker.epoch == 1
    assert frames[-1].t == max(m["t"] for m in messages if m["sensor"] != stray)
    assert len(ids(frames[-1:]) & ids(frames[:30])) == len(CARS)


@pytest.mark.parametrize("offset", [-37, -4, -2, -1, 0.8, 1, 2, 4, 37])
@pytest.mark.parametrize("stray", "abc")
def test_the_majority_is_believed_whoever_speaks_first(stray, offset):
    tracker, messages = tracker_of(TRIO), observe(CARS, 6, TRIO)
    frames = follow(misdated(messages, lambda t: offset, stray), tracker)
    assert named(tracker) == {stray: pytest.approx(offset, abs=0.11)}
    assert blamed(tracker) == {stray}
    assert lost(tracker, stray) <= 5
    assert 5.8 < frames[-1].t < 6
    without_it = follow((m for m in messages if m["sensor"] != stray), tracker_of(TRIO))
    np.testing.assert_allclose(states(frames[-1])[:, :2], states(without_it[-1])[:, :2], atol=0.02)


@pytest.mark.parametrize(
    "error", [lambda t: 2.0, lambda t: min(0.2 * t, 1.5)], ids=["from the start", "gaining"]
)
def test_three_outvote_two_that_share_a_clock(error):
    sensors = [Sensor(name, "lidar", phase=0.017 * n) for n, name in enumerate("abcde")]
    tracker = tracker_of(sensors)
    follow(misdated(observe(CARS, 10, sensors), error, "a", "b"), tracker)
    assert named(tracker).keys() == blamed(tracker) == {"a", "b"}
    assert lost(tracker, "a", "b") <= 5


def test_a_stray_is_trusted_again_once_its_clock_is_set():
    tracker = tracker_of(TRIO)
    messages = misdated(observe(CARS, 10, TRIO), lambda t: 0.25 * t * (t < 6), "b")
    follow(messages[: len(messages) * 6 // 10 - 5], tracker)
    refused = lost(tracker)
    assert named(tracker).keys() == {"b"}
    follow(messages[len(messages) * 6 // 10 - 5 :], tracker)
    assert (named(tracker), tracker.epoch) == ({}, 1)
    assert lost(tracker) <= refused + 3


def test_a_stray_carries_on_when_the_majority_falls_silent():
    tracker, messages = tracker_of(TRIO), observe(CARS, 15, TRIO)
    messages = misdated(
        [m for m in messages if m["sensor"] == "b" or m["t"] < 6], lambda t: min(t / 4, 1), "b"
    )
    assert follow(messages, tracker)[-1].t == messages[-1]["t"]
    assert named(tracker) == {}


@pytest.mark.parametrize(
    "delay",
    [
        lambda t: 7 - t if 3 < t < 7 else 0,
        lambda t: max(4 - 0.8 * (t - 3), 0) if t > 3 else 0,
        lambda t: 0.43 + 0.15 * (round(t * 10) % 20 == 0),
    ],
    ids=["stalls", "stalls and catches up slowly", "is slow, at times too slow"],
)
def test_a_link_that_the_majority_shares_costs_no_id(delay):
    tracker = tracker_of(TRIO)
    messages = delayed(observe(CARS, 14, TRIO), lambda m: delay(m["t"]) * (m["sensor"] != "a"))
    frames = follow(messages, tracker)
    assert (named(tracker), tracker.epoch, len(ids(frames))) == ({}, 1, len(CARS))
    assert lost(tracker, "b", "c") <= 7


@pytest.mark.parametrize("sensors", [TRIO[:1], TRIO[:2]], ids=["one scanner", "two"])
@pytest.mark.parametrize("first", [False, True], ids=["scan first", "pose first"])
@pytest.mark.parametrize("lead", [0.6, 1.0, 4.0])
def test_poses_that_run_ahead_are_named_and_still_place_the_scans(lead, first, sensors):
    tracker, messages = tracker_of(sensors, pose=True), observe(CARS, 10, sensors, pose_period=0.02)
    messages = [m for m in messages if first or m["sensor"] != "ego" or m["t"] > 0.15]
    frames = follow(misdated(messages, lambda t: lead, "ego"), tracker)
    assert named(tracker) == {"ego": pytest.approx(lead, abs=0.15)}
    assert blamed(tracker) == {"ego"}
    on_time = follow(messages, tracker_of(sensors, pose=True))
    np.testing.assert_allclose(states(frames[-1])[:, :2], states(on_time[-1])[:, :2], atol=0.02)
    assert len(frames[-1].table) == len(CARS)
    assert frames[-1].t > 9.8


@pytest.mark.parametrize("mended", ["clock", "delay"])
def test_poses_are_cleared_when_they_no_longer_run_ahead(mended):
    tracker, messages = tracker_of(TRIO[:1], pose=True), observe(CARS, 10, TRIO[:1], pose_period=0.02)
    if mended == "clock":
        messages = misdated(messages, lambda t: 0.905 * (t < 5), "ego")
    else:
        messages = [m for m in messages if m["sensor"] == "ego" or not 4.1 < m["t"] < 5]
        messages = delayed(messages, lambda m: 0.9 * (m["sensor"] == "a" and m["t"] < 5))
    frames = follow(messages, tracker)
    assert (blamed(tracker), named(tracker), tracker.epoch) == ({"ego"}, {}, 1)
    assert len(ids(frames)) == len(CARS)
    assert frames[-1].t > 9.8


@pytest.mark.parametrize(
    "error", [lambda t: 2.0, lambda t: min(0.2 * t, 1.0)], ids=["from the start", "gaining"]
)
@pytest.mark.parametrize("stray", "ab")
def test_of_two_that_disagree_both_are_named(stray, error):
    tracker = tracker_of(TRIO[:2])
    follow(misdated(observe(CARS, 8, TRIO[:2]), error, stray), tracker)
    assert {name: report.clock_rival for name, report in tracker.reports().items()} == {"a": "b", "b": "a"}
    event = [event for event in tracker.events if event.kind == "wrong_clock"][-1]
    assert (
        f"those of {'b' if event.sensor == 'a' else 'a'!r}, so it is not fused; either clock" in event.detail
    )


@pytest.mark.parametrize(
    ("t", "count", "words"),
    [
        (float(np.float32(1.799e9)), 10, "a float32, which there has steps of 128 s"),
        (0.0, 520, "stands still at 0;"),
    ],
)
def test_a_time_that_stands_still_is_named_with_its_cause(t, count, words):
    tracker = Tracker()
    follow(({"sensor": "lidar", "t": t, "px": [5 + n / 1000], "py": [1.0]} for n in range(count)), tracker)
    (event,) = (event for event in tracker.events if event.kind == "frozen_time")
    assert words in event.detail
    assert tracker.reports()["lidar"].frozen
    tracker.feed({"sensor": "lidar", "t": t + 0.1, "px": [], "py": []})
    assert not tracker.reports()["lidar"].frozen


def test_a_sweep_in_many_messages_is_not_taken_for_frozen():
    tracker = Tracker()
    for t, column in ((1.8e9, float), (1.8e9 + 0.1, lambda x: [x])):
        follow(
            ({"sensor": "lidar", "t": t, "px": column(9.0 * n), "py": column(1.0)} for n in range(300)),
            tracker,
        )
        assert not tracker.reports()["lidar"].frozen


@pytest.mark.parametrize("gap", [0.05, 0.1, 2.5, 10.0])
@pytest.mark.parametrize("burst", [1, 100])
def test_a_picture_is_stale_within_three_usual_gaps_and_not_before(gap, burst):
    staleness, random, now, early = Staleness(), np.random.default_rng(0), 0.0, []
    for n in range(60):
        now += 100 * gap if n == 55 else gap * random.uniform(0.9, 1.1)
        early += [n] * (now > staleness.due)
        for k in range(burst):
            staleness.move(now + k * 1e-5)
    assert early == [1] * (gap > 1) + [55]
    assert 2 * gap < staleness.due - now < 3 * gap
