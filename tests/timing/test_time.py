"""Late data, repeats, wild times, jumps of the clock, gaps and slow sensors."""

import numpy as np
import pytest

from fusiond import MessageError, Tracker
from tests.tracking.world import (
    BOTH,
    LIDAR,
    Sensor,
    delayed,
    follow,
    ids,
    judge,
    line,
    observe,
    singles,
    states,
)

CARS = [line(10 * n - 25, 15, 1, -2, during=lambda t, n=n: t > 0.4 * n) for n in range(6)]
NOISY = Sensor("lidar", clutter=5), Sensor("radar", period=0.075, phase=0.036, clutter=5)
IN_STEP = Sensor("lidar", clutter=5), Sensor("radar", clutter=5)


def shifted(messages, by, only=None):
    return [{**m, "t": m["t"] + by} if only in (None, m["sensor"]) else m for m in messages]


def accounted(tracker):
    return all(report.pending == 0 for report in tracker.reports().values())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("sensors", [NOISY, IN_STEP])
@pytest.mark.parametrize("jitter", [False, True])
def test_late_scans_give_the_ordered_states_and_keep_their_ids(seed, sensors, jitter):
    random, messages = np.random.default_rng(seed), observe(CARS, 6, sensors, seed)
    late = delayed(messages, lambda m: random.uniform(0, 0.45) if jitter else 0.2 * (m["sensor"] == "radar"))
    frames = follow(late)
    assert len(frames) == len(messages)
    np.testing.assert_array_equal(states(frames[-1]), states(follow(messages)[-1]))
    assert all(len(judge(frames, car, within=1).ids) == 1 for car in CARS)
    assert all(len(set(frame.table["id"])) == len(frame.table) for frame in frames)
    assert [frame.t for frame in frames] == sorted(frame.t for frame in frames)


def test_late_single_detections_give_the_ordered_states_whenever_pictures_are_taken():
    messages = list(singles(observe(CARS, 4, NOISY), 1e-5))
    late, tracker = delayed(messages, lambda m: 0.3 * (m["sensor"] == "radar")), Tracker()
    for message in late:
        tracker.feed(message)
    np.testing.assert_array_equal(states(tracker.picture()), states(follow(messages)[-1]))
    np.testing.assert_array_equal(states(follow(late)[-1]), states(follow(messages)[-1]))


def test_a_punctual_scan_shows_at_once():
    tracker = Tracker()
    assert all(tracker.step(message).t == message["t"] for message in observe(CARS, 1))


def test_a_sensor_that_is_too_late_is_counted_and_changes_nothing():
    messages, tracker = observe(CARS, 6), Tracker()
    late = [
        m
        for m in delayed(messages, lambda m: 0.8 * (m["sensor"] == "radar"))
        if m["sensor"] == "lidar" or m["t"] < 5
    ]
    frames = follow(late, tracker)
    radar = tracker.reports()["radar"]
    assert radar.refused == {"late": radar.received}
    np.testing.assert_array_equal(
        states(frames[-1]), states(follow(m for m in messages if m["sensor"] == "lidar")[-1])
    )


def test_a_stalled_link_that_delivers_its_backlog_resets_nothing():
    messages, tracker = observe(CARS, 12), Tracker()
    frames = follow(
        delayed(messages, lambda m: 10 - m["t"] if m["sensor"] == "radar" and 3 < m["t"] < 10 else 0), tracker
    )
    assert tracker.epoch == 1
    assert len(ids(frames)) == len(CARS)


def test_delays_far_beyond_the_limit_reset_nothing():
    random, tracker = np.random.default_rng(0), Tracker()
    follow(delayed(observe(CARS, 30), lambda m: random.uniform(0, 1.5)), tracker)
    assert tracker.epoch == 1


@pytest.mark.parametrize("form", [list, singles])
def test_a_repeated_message_is_fused_once(form):
    messages, tracker = list(form(observe(CARS, 3))), Tracker()
    doubled = delayed(messages + [{**m, "again": 1} for m in messages], lambda m: 0.15 * m.get("again", 0))
    assert follow(doubled, tracker)[-1].rows == follow(messages)[-1].rows
    assert sum(report.refused["repeated"] for report in tracker.reports().values()) == len(messages)


def test_lost_messages_are_told_from_overtaken_ones_and_restarts():
    tracker = Tracker()
    follow(
        (
            {"sensor": "lidar", "t": n / 10, "px": [], "py": [], "seq": seq}
            for n, seq in enumerate([5, 6, 8, 7, 11, 0, 1])
        ),
        tracker,
    )
    assert tracker.reports()["lidar"].lost == 2


@pytest.mark.parametrize("sensors", [BOTH, LIDAR])
@pytest.mark.parametrize("error", [-1e9, -30, -2, 1.5, 8, 3600, 1e10])
def test_one_wild_time_moves_nothing(sensors, error):
    messages, tracker = observe(CARS, 5, sensors), Tracker()
    wild = [*messages[:30], {**messages[30], "t": messages[30]["t"] + error}, *messages[30:]]
    frames = follow(wild, tracker)
    assert frames[-1].rows == follow(messages)[-1].rows
    assert max(frame.t for frame in frames) < 5
    assert tracker.epoch == 1
    assert sum(sum(report.refused.values()) for report in tracker.reports().values()) == 1


@pytest.mark.parametrize("error", [-1e6, 1e6])
def test_a_wild_first_time_is_left_behind(error):
    messages = observe(CARS, 5)
    frames = follow([{**messages[0], "t": error}, *messages[1:]])
    assert len(frames[-1].table) == len(CARS)
    assert judge([frame for frame in frames if abs(frame.t) < 5], CARS[0], after=0.7).coverage == 1


@pytest.mark.parametrize("form", [list, singles])
@pytest.mark.parametrize("sensors", [BOTH, LIDAR])
@pytest.mark.parametrize("jump", [0, -1000, 1000])
def test_a_lasting_jump_starts_an_epoch_and_loses_nothing(form, sensors, jump):
    messages, tracker = list(form(observe(CARS, 8, sensors))), Tracker()
    before = follow(messages, tracker)
    after = follow(shifted(messages, jump), tracker)
    resumed = [frame for frame in after if frame.epoch == 2]
    assert tracker.epoch == 2
    assert resumed[0].t - jump < 0.45
    assert len(resumed[0].table) >= 1 or len(resumed[3].table) >= 1
    assert len(after[-1].table) == len(CARS)
    assert not ids(resumed) & ids(before)
    assert all(report.fused == report.received for report in tracker.reports().values())


@pytest.mark.parametrize("offset", [-1e5, -37, 3, 37, 1e9])
@pytest.mark.parametrize("form", [list, singles])
def test_one_sensor_on_another_clock_is_named_and_disturbs_nobody(offset, form):
    messages, tracker = list(form(observe(CARS, 10))), Tracker()
    start = next(n for n, message in enumerate(messages) if message["t"] > 0.09)
    messages = [m for m in messages[:start] if m["sensor"] == "lidar"] + messages[start:]
    frames = follow(shifted(messages, offset, only="radar"), tracker)
    assert frames[-1].rows == follow(m for m in messages if m["sensor"] == "lidar")[-1].rows
    assert tracker.reports()["radar"].clock_offset == pytest.approx(offset, abs=0.2)
    assert tracker.reports()["lidar"].clock_offset is None
    assert [event.sensor for event in tracker.events if event.kind == "wrong_clock"] == ["radar"]
    assert accounted(tracker)


def test_the_majority_clock_wins_though_the_stray_spoke_first():
    sensors = Sensor("stray", "lidar"), Sensor("a", "lidar", phase=0.01), Sensor("b", "lidar", phase=0.02)
    tracker = Tracker({"sensors": {sensor.name: {"kind": "lidar"} for sensor in sensors}})
    frames = follow(shifted(observe(CARS, 5, sensors), 500, only="stray"), tracker)
    assert frames[-1].t < 5
    assert len(frames[-1].table) == len(CARS)
    assert [name for name, report in tracker.reports().items() if report.clock_offset] == ["stray"]


def test_time_offset_puts_a_sensor_on_the_common_clock():
    messages = observe(CARS, 4)
    config = {"sensors": {"lidar": {"kind": "lidar"}, "radar": {"kind": "radar", "time_offset": -64.0}}}
    corrected = follow(shifted(messages, 64, only="radar"), config)
    np.testing.assert_allclose(states(corrected[-1]), states(follow(messages)[-1]), atol=1e-9)


@pytest.mark.parametrize("gap", [1.5, 22])
def test_a_gap_loses_no_message(gap):
    car, tracker = line(5, 5, 1, 0), Tracker()
    frames = follow((m for m in observe([car], gap + 6) if not 3 < m["t"] < 3 + gap), tracker)
    assert tracker.epoch == 1
    assert judge(frames, car, after=gap + 3.3).coverage == 1
    assert len(ids(frames)) == (1 if gap < 3 else 2)
    assert all(report.fused == report.received for report in tracker.reports().values())


@pytest.mark.parametrize("form", [list, singles])
@pytest.mark.parametrize("period", [2.5, 5.0])
def test_a_slow_sensor_works(form, period):
    boats = line(40, 10, -1, 0.5), line(-100, 60, 2, 0)
    frames = follow(form(observe(boats, 30 * period, [Sensor("lidar", period=period)])))
    for boat in boats:
        followed = judge(frames, boat, after=4 * period, within=5)
        assert len(followed.ids) == 1
        assert followed.coverage > 0.9


def test_a_slow_sensor_carries_on_when_the_fast_one_dies():
    boat, tracker = line(20, 10, 0.5, 0), Tracker()
    messages = observe(
        [boat], 40, [Sensor("lidar"), Sensor("radar", period=3, phase=0.05, detection_probability=1)]
    )
    frames = follow((m for m in messages if m["sensor"] == "radar" or m["t"] < 10), tracker)
    assert ids(frames) == {1}
    assert frames[-1].t > 39
    assert tracker.coast_limit > 6


def test_history_stays_bounded_under_a_stuck_clock(monkeypatch):
    monkeypatch.setattr("fusiond.timing.timeline.HISTORY_BYTES", 1 << 20)
    monkeypatch.setattr("fusiond.timing.timeline.SEGMENT_BYTES", 1 << 17)
    tracker = Tracker()
    tracker.feed({"sensor": "lidar", "t": 0.9, "px": 0.0, "py": 0.0})
    for n in range(20_000):
        tracker.feed({"sensor": "lidar", "t": 1.0, "px": 5 + n * 1e-6, "py": 0.0})
    assert len(tracker._timeline.scans) < 3000
    with pytest.raises(MessageError, match="history"):
        tracker.feed({"sensor": "lidar", "t": 0.95, "px": 0.0, "py": 0.0})


@pytest.mark.parametrize("period", [12.0, 30.0, 300.0])
def test_a_lone_sensor_is_believed_however_slow(period):
    tracker = Tracker()
    for n in (*range(8), *range(10, 14)):
        tracker.feed({"sensor": "lidar", "t": n * period, "px": [5.0], "py": [1.0]})
    assert tracker.reports()["lidar"].fused == 12
    assert tracker.epoch == 1 + (period > 30)  # its first step, which nothing told from a jump
