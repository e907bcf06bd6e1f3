"""Bad input and limits."""

import math
import tracemalloc

import numpy as np
import pytest

from fusiond import MessageError, Tracker
from fusiond.intake.clouds import read_returns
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


@pytest.mark.parametrize(
    "convert",
    [
        tuple,
        np.array,
        lambda c: np.array(c).tobytes(),
        lambda c: np.array(c).data,
        lambda c: np.repeat(c, 2)[::2],
    ],
)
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


BOX = {
    "pz": 0.8,
    "length": 4.4,
    "width": 1.8,
    "height": 1.5,
    "yaw": 0.1,
    "class": "car",
    "score": 3.0,
    "label": 5,
}


def two_boxes(t, **first):
    second = BOX | {"px": -20.0, "py": 8.0, "label": "b"}
    first = BOX | {"px": 10 + 2 * t, "py": 5.0} | first
    return {"sensor": "lidar", "t": t, **{key: [first[key], second[key]] for key in first}}


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        *(("length", size, "bad_size") for size in (-4.0, 0.0, 1e6, math.nan, "long", True)),
        ("height", math.inf, "bad_size"),
        *(("yaw", angle, "bad_value") for angle in (math.nan, None, 1e300)),
        ("pz", -math.inf, "bad_value"),
        ("score", math.nan, "bad_value"),
        *(("class", name, "unknown_class") for name in ("giraffe", "x" * 10_000, 3, True, ["car"], b"car")),
        *(("label", label, "bad_label") for label in ("x" * 65, "\x1b[2J", 1.5, 2**64, math.nan, [1], False)),
        *((key, nothing, None) for key in ("class", "label") for nothing in ("", None)),
    ],
    ids=lambda value: repr(value)[:12],
)
def test_a_bad_optional_value_costs_that_value_alone(key, value, cause):
    tracker, times = Tracker(), np.arange(0, 2, 0.1).tolist()
    frame = follow((two_boxes(t, **{key: value} if n % 2 else {}) for n, t in enumerate(times)), tracker)[-1]
    report = tracker.reports()["lidar"]
    assert (report.bad_rows, report.refused, report.detections) == ({cause: 10} if cause else {}, {}, 40)
    assert len(frame.tracks) == 2
    for track, clean in zip(frame.tracks, follow(map(two_boxes, times))[-1].tracks, strict=True):
        for name in ("id", "px", "py", "vx", "last_seen", "pz", "length", "width", "height", "yaw"):
            assert track[name] == pytest.approx(clean[name], abs=0.05), name
        assert (track["class"], track["labels"]) == (clean["class"], clean["labels"])


def test_a_bad_row_takes_its_class_and_label_with_it():
    tracker = Tracker()
    frame = follow((two_boxes(n / 10, px=math.nan, **{"class": "giraffe"}) for n in range(10)), tracker)[-1]
    assert [(track["class"], track["labels"]) for track in frame.tracks] == [("car", {"lidar": "b"})]
    assert tracker.reports()["lidar"].bad_rows == {"not_finite": 10}


@pytest.mark.parametrize("bare", [float, np.float64, int])
def test_a_bare_box_is_one_row(bare):
    row = {"px": 3, "py": 4, "length": 5, "width": 2, "yaw": 1}
    names = {"sensor": "lidar", "t": 0, "class": "BUS", "label": "a"}
    single = Tracker().feed({key: bare(value) for key, value in row.items()} | names)
    listed = Tracker().feed({key: [value] for key, value in row.items()} | names | {"class": ["bus"]})
    assert single == listed._replace(whole=False)
    assert listed.whole
    assert (single.column("length").tolist(), single.labels) == ([5], ("a",))


def test_ever_new_class_names_take_no_more_memory():
    tracker = Tracker()

    def feed(scans):
        for n in scans:
            tracker.feed({**two_boxes(n / 10), "class": [f"a{n}", f"b{n}"]})

    feed(range(1000))
    tracemalloc.start()
    feed(range(1000, 1400))
    before = tracemalloc.get_traced_memory()[0]
    feed(range(1400, 3400))
    grown = tracemalloc.get_traced_memory()[0] - before
    tracemalloc.stop()
    assert grown < 100_000
    assert tracker.reports()["lidar"].bad_rows == {"unknown_class": 6800}


@pytest.mark.parametrize("zero", [False, True])
@pytest.mark.parametrize("rows", [2, 40])
def test_a_bin_of_float32_is_named_and_one_of_float64_is_not(rows, zero):
    for seed in range(20):
        px, py = np.random.default_rng(seed).uniform(4, 60, (2, rows)).astype("<f4")
        px[0] *= not zero or rows == 2
        with pytest.raises(MessageError, match="float32"):
            Tracker().feed(LIDAR | {"px": px.tobytes(), "py": py.tobytes()})
        assert (
            Tracker().feed(LIDAR | {"px": px.astype("<f8").tobytes(), "py": py.astype("<f8").tobytes()}).rows
            == rows
        )


@pytest.mark.parametrize("offset", [0, 1])
@pytest.mark.parametrize("step", [12, 16, 22])
@pytest.mark.parametrize("count", [0, 1, 50])
def test_points_are_read_at_any_step_and_alignment(count, step, offset):
    points = np.random.default_rng(0).normal(0, 10, (count, 3)).astype("<f4")
    data = bytes(offset) + b"".join(point.tobytes().ljust(step, b"\xff") for point in points)
    cloud = read_returns({"points": memoryview(data)[offset:], "point_step": step})
    np.testing.assert_array_equal(cloud[:, :3], points)
    assert cloud.flags.aligned
    assert cloud.flags.c_contiguous


def test_clusters_beyond_the_limit_are_counted():
    x, y = np.mgrid[-40:40:2.0, -40:40:2.0].reshape(2, -1) + 1
    stakes = np.vstack([np.column_stack([x, y, 0 * x + z]) for z in (-2.0, -1.5, -1.0, -0.5)])
    tracker, counts = Tracker({"sensors": {"roof": {"kind": "lidar", "reports": "points"}}}), []
    for n, points in enumerate([stakes, stakes[:100]]):
        tracker.feed({"sensor": "roof", "t": n / 10, "points": points})
        counts.append(tracker.reports()["roof"].bad_rows["too_many_segments"])
    assert 200 < counts[0] == counts[1] < len(x)
