"""Bad input and limits."""

import math

import numpy as np
import pytest

from fusiond import MessageError, Tracker
from tests.tracking.world import follow, judge, line, observe

CARS = (line(10, 5, 2, 0), line(-20, 8, 0, -3))
LIDAR = {"sensor": "lidar", "t": 2.0, "px": 14.0, "py": 5.0}
RADAR = {"sensor": "radar", "t": 2.0, "rho": 15.0, "phi": 0.3}


@pytest.mark.parametrize(
    ("message", "cause", "named"),
    [
        ([1, 2], "not_a_map", "list"),
        ({"t": 2.0}, "missing_field", "sensor"),
        (LIDAR | {"sensor": "sonar"}, "unknown_sensor", "sonar"),
        (LIDAR | {"py": None}, "missing_field", "py"),
        (LIDAR | {"t": "noon"}, "wrong_type", "t"),
        (LIDAR | {"px": "14"}, "wrong_type", "px"),
        (LIDAR | {"px": b"123", "py": b"123"}, "wrong_type", "float64"),
        (LIDAR | {"py": True}, "wrong_type", "py"),
        (LIDAR | {"py": np.True_}, "wrong_type", "py"),
        (LIDAR | {"py": np.array(2.0)}, "wrong_type", "py"),
        (LIDAR | {"py": [True]}, "not_finite", "not a number"),
        (LIDAR | {"t": math.nan}, "not_finite", "t"),
        (LIDAR | {"px": math.inf}, "not_finite", "infinity"),
        (LIDAR | {"px": 1e200}, "out_of_range", "beyond"),
        (LIDAR | {"t": 1_800_000_000_000}, "time_unit", "seconds"),
        (LIDAR | {"px": [1.0, 2.0], "py": [1.0]}, "unequal_columns", "px has 2"),
        (LIDAR | {"px": [1.0] * 50_001, "py": [1.0] * 50_001}, "too_many_detections", "50000"),
        (RADAR | {"rho": -1.0}, "negative_range", "negative"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_refused_counted_and_changes_no_track(message, cause, named):
    messages, tracker = observe(CARS, 4.0), Tracker()
    follow(messages[:45], tracker)
    with pytest.raises(MessageError, match=named) as refusal:
        tracker.feed(message)
    assert refusal.value.cause == cause
    counts = [tracker.unattributed, *(report.refused for report in tracker.reports().values())]
    assert [count for count in counts if count] == [{cause: 1}]
    assert follow(messages[45:], tracker)[-1].rows == follow(messages)[-1].rows != b""


@pytest.mark.parametrize("bad", [math.nan, -math.inf, None, "3", True, 10**400], ids=lambda bad: str(bad)[:5])
def test_one_bad_row_costs_that_row_alone(bad):
    messages, tracker = observe(CARS, 2.0), Tracker()
    spoilt = [m | {"px": [bad, *m["px"]], "py": [0.5, *m["py"]]} if m.get("px") else m for m in messages]
    assert follow(spoilt, tracker)[-1].rows == follow(messages)[-1].rows != b""
    assert sum(tracker.reports()["lidar"].bad_rows.values()) == sum(bool(m.get("px")) for m in messages)


@pytest.mark.parametrize("convert", [tuple, np.array, lambda column: np.array(column, "<f8").tobytes()])
def test_every_form_of_a_column_gives_the_same_tracks(convert):
    messages = observe(CARS, 2.0)
    converted = [{key: convert(v) if isinstance(v, list) else v for key, v in m.items()} for m in messages]
    assert follow(converted)[-1].rows == follow(messages)[-1].rows != b""


def test_an_unknown_key_is_reported_once():
    tracker = Tracker()
    follow([RADAR | {"t": n / 10, "rhodot": 1.0} for n in range(5)], tracker)
    assert [(event.kind, event.detail) for event in tracker.events] == [("unknown_key", "ignoring 'rhodot'")]


@pytest.mark.parametrize("spread", [0.0, 0.1])
def test_fifty_thousand_detections_on_one_spot_disturb_no_other_track(spread):
    messages, tracker = observe(CARS, 6.0), Tracker()
    for message in messages:
        if message["sensor"] == "lidar" and 2 < message["t"] < 3:
            pile = np.random.default_rng(0).normal(40.0, spread, (2, 50_000 - len(message["px"])))
            message["px"], message["py"] = np.r_[message["px"], pile[0]], np.r_[message["py"], pile[1]]
    frames = follow(messages, tracker)
    assert not tracker.reports()["lidar"].refused
    assert max(len(frame.table) for frame in frames) <= len(CARS) + 1
    for car in CARS:
        followed = judge(frames, car)
        assert len(followed.ids) == 1
        assert followed.coverage > 0.95


def test_a_full_table_keeps_its_tracks_and_names_the_limit():
    tracker = Tracker({"tracker": {"max_tracks": 3}})
    frames = follow(observe([line(10 * n, 20) for n in range(5)], 2.0), tracker)
    assert len(frames[-1].table) == 3
    assert tracker.reports()["lidar"].unborn > 0
    assert any(event.kind == "tracks_full" and "max_tracks" in event.detail for event in tracker.events)
