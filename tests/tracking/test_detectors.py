"""What real detectors do: several returns, outliers, occlusion, scores, clutter, single detections."""

import math

import numpy as np
import pytest

from fusiond import Tracker
from tests.tracking.world import (
    BOTH,
    LIDAR,
    Sensor,
    clear_mot,
    follow,
    ids,
    judge,
    line,
    observe,
    singles,
    tracks_per_frame,
    without,
)

pytestmark = pytest.mark.parametrize("seed", range(3))

CARS = {"tracker": {"default_class": "car"}}


def parts(centre, offsets):
    return [lambda t, offset=offset: centre(t) + np.array([*offset, 0, 0]) for offset in offsets]


def scattered(centre, count, seed, length=4.0, width=1.6):
    random = np.random.default_rng(seed)
    return [lambda t: centre(t) + np.array([length, width, 0, 0]) * random.uniform(-0.5, 0.5, 4)] * count


def fused(centres, returns, duration, seed):
    """A lidar that reports each object once, and a radar that has several returns from it."""
    messages = observe(centres, duration, LIDAR, seed) + observe(returns, duration, BOTH[1:], seed + 100)
    return sorted(messages, key=lambda message: message["t"])


@pytest.mark.parametrize("lidar", [True, False], ids=["fused", "alone"])
@pytest.mark.parametrize("form", [list, singles])
@pytest.mark.parametrize("offsets", [[(0, 0), (0.1, 0.1)], [(-1.8, 0), (0, 0.6), (1.8, -0.3)]])
def test_several_returns_of_a_radar_make_one_track(seed, offsets, form, lidar):
    car = line(-20, 12, 6, 0)
    frames = follow(form(fused([car] * lidar, parts(car, offsets), 8, seed)), CARS)
    followed = judge(frames, car, after=1.5)
    assert ids(frames, after=1.5) == followed.ids
    assert len(followed.ids) == 1
    assert followed.position_rmse < 0.7


def test_returns_from_anywhere_on_the_body_make_one_track(seed):
    car = line(-20, 12, 6, 0)
    frames = follow(fused([car], scattered(car, 4, seed), 8, seed), CARS)
    followed = judge(frames, car, after=1.5)
    assert tracks_per_frame(frames, after=1.5) < 1.03
    assert len(followed.ids) == 1
    assert followed.velocity_rmse < 1.0


@pytest.mark.parametrize("offsets", [[(0, 0)], [(-0.8, 0.3), (0.8, -0.3)]])
def test_cars_side_by_side_stay_two(seed, offsets):
    cars = line(-30, 10, 8, 0), line(-30, 13, 8, 0)
    frames = follow(fused(cars, [part for car in cars for part in parts(car, offsets)], 8, seed), CARS)
    first, second = (judge(frames, car, within=1.2) for car in cars)
    assert len(first.ids) == len(second.ids) == 1
    assert first.ids != second.ids
    assert min(first.coverage, second.coverage) > 0.98


def test_crossing_objects_keep_their_ids(seed):
    objects = line(20, -12, 0, 4), line(8, 0, 4, 0)
    frames = follow(observe(objects, 6, seed=seed))
    assert len(ids(frames)) == 2
    early, late = frames[: len(frames) // 3], frames[-len(frames) // 3 :]
    assert all(judge(early, each).ids == judge(late, each).ids for each in objects)


def test_duplicates_merge_into_the_older_id(seed):
    car = line(0, 10, 5, 0)

    def trailer(t):  # a second return that drifts onto the car
        return car(t) + np.array([0, max(6 - t, 0.3), 0, -1.0 * (t < 5.7)]) if t > 1 else None

    frames = follow(observe([car, trailer], 10, seed=seed), CARS)
    assert ids([frame for frame in frames if 2 < frame.t < 3]) == {1, 2}
    assert ids(frames, after=8.5) == {1}


@pytest.mark.parametrize("size", [1.0, 2.0, 4.0, 20.0])
def test_one_outlier_neither_drags_nor_splits(seed, size):
    car = line(5, 5, 3, 1)
    messages = observe([car], 6, [Sensor("lidar", detection_probability=1.0)], seed)
    messages[30]["py"][0] += size
    frames = follow(messages)
    assert ids(frames) == {1}
    assert judge(frames[29:35], car).worst < 0.35
    assert judge(frames, car).coverage == 1


@pytest.mark.parametrize("sensors", [BOTH, LIDAR])
def test_a_sudden_turn_keeps_the_id(seed, sensors):
    def swerving(t):
        return np.array([5 + 3 * min(t, 3), 5 + 3 * max(t - 3, 0), 3.0 * (t < 3), 3.0 * (t >= 3)])

    frames = follow(observe([swerving], 6, sensors, seed))
    assert ids(frames) == {1}
    assert judge(frames, swerving).worst < 1.6


@pytest.mark.parametrize("hidden_for", [1.0, 2.0])
@pytest.mark.parametrize("clutter", [0, 10])
def test_a_hidden_object_returns_with_its_id(seed, hidden_for, clutter):
    car = line(-20, 10, 5, 0, during=lambda t: not 3 < t < 3 + hidden_for)
    sensors = Sensor("lidar", clutter=clutter), Sensor("radar", period=0.075, phase=0.036, clutter=clutter)
    frames = follow(observe([car], 7, sensors, seed))
    (own,) = judge(frames, car).ids
    meanwhile = [frame for frame in frames if 3.3 < frame.t < 3 + hidden_for]
    assert np.mean([own in frame.table["id"] for frame in meanwhile]) < 0.1
    assert judge(frames, car, after=3.3 + hidden_for).coverage > 0.95


def test_a_car_hidden_by_its_neighbour_is_not_merged_with_it(seed):
    near, far = line(-20, 10, 5, 0), line(-20, 13.5, 5, 0, during=lambda t: not 3 < t < 5)
    frames = follow(observe([near, far], 7, seed=seed))
    assert len(ids(frames)) == 2
    assert len(judge(frames, near).ids) == len(judge(frames, far).ids) == 1


def test_a_fast_object_is_picked_up(seed):
    car = line(-100, 5, 45, 0)
    assert judge(follow(observe([car], 3, LIDAR, seed)), car, after=0.6).coverage > 0.95


def scored(seed, transform=lambda score: score):
    """Ten objects that score high, ten false boxes that recur and score low, and clutter."""
    random = np.random.default_rng(seed)
    objects = [line(10 * n - 45, 25, 0, -2, lambda t, n=n: t > 0.4 * n) for n in range(10)]
    false = [line(10 * n - 45, -20) for n in range(10)]
    real = observe(objects, 12, LIDAR, seed)
    unreal = observe(false, 12, [Sensor("lidar", clutter=10, detection_probability=0.7)], seed + 100)
    messages = []
    for a, b in zip(real, unreal, strict=True):
        scores = np.r_[random.normal(3, 1, len(a["px"])), random.normal(-2, 1, len(b["px"]))]
        messages.append(a | {"px": a["px"] + b["px"], "py": a["py"] + b["py"], "score": transform(scores)})
    return objects, messages


@pytest.mark.parametrize("declared", [True, False], ids=["declared", "learnt"])
@pytest.mark.parametrize(
    "scale",
    [lambda s: s, lambda s: 1 / (1 + np.exp(-s)), lambda s: 500 + 40 * s],
    ids=["logit", "probability", "other"],
)
def test_scores_on_any_scale_tell_objects_from_false_boxes_that_recur(seed, scale, declared):
    """Learning the neutral score takes some seconds here, where at first nearly all that lasts is false."""
    objects, messages = scored(seed, scale)
    lidar = {"kind": "lidar", "neutral_score": float(scale(0.5)) if declared else None}
    assert (
        clear_mot(follow(messages, {"sensors": {"lidar": lidar}}), objects, after=1 if declared else 8)[
            "mota"
        ]
        > 0.9
    )
    assert clear_mot(follow(without(messages, "score")), objects, after=1)["mota"] < 0.3


def test_a_patch_of_clutter_is_learnt_but_a_standing_object_is_not(seed):
    random, post, walker = np.random.default_rng(seed), line(-15, 5), line(-30, -30, 1, 0, lambda t: t > 40)
    bushes = [lambda t: np.array([*random.uniform(20, 40, 2), 0, 0])] * 12
    frames = follow(observe([post, walker, *bushes], 50, [Sensor("lidar", clutter=1)], seed))
    assert len(judge(frames, post).ids) == 1
    assert judge(frames, post).coverage > 0.99
    assert judge(frames, walker, after=40.5).coverage > 0.98
    in_bushes = [np.sum(frame.table["px"] > 15) for frame in frames if frame.t > 5]
    assert np.mean(in_bushes) < 0.3


def test_excluded_polygons_and_the_bumper_start_nothing(seed):
    lidar = {"kind": "lidar", "exclude": [[[10, 10], [20, 10], [15, 20]]], "fov": {"min_range": 1.0}}
    tracker = Tracker({"sensors": {"lidar": lidar}})
    beside = line(19, 18)  # within the triangle's bounding box
    frames = follow(observe([line(15, 13), line(0.2, 0.1), beside], 3, LIDAR, seed), tracker)
    assert ids(frames) == judge(frames, beside).ids
    assert tracker.reports()["lidar"].ignored > 50


def test_a_sensor_that_may_not_start_tracks_still_keeps_them(seed):
    sensors = {
        "lidar": {"kind": "lidar", "fov": {"max_range": 20}},
        "radar": {"kind": "radar", "starts_tracks": False},
    }
    leaving, far = line(10, 0, 5, 0), line(0, 35)
    short = Sensor("lidar", sees=lambda x, y: math.hypot(x, y) < 20)
    frames = follow(observe([leaving, far], 6, [short, BOTH[1]], seed), {"sensors": sensors})
    assert ids(frames) == {1}
    assert judge(frames, leaving).coverage > 0.98


def test_a_blind_sensor_does_not_end_what_another_sees(seed):
    car = line(10, 5, 2, 0)
    sensors = Sensor("lidar", period=0.05, detection_probability=0), Sensor("radar", period=0.25, phase=0.01)
    followed = judge(follow(observe([car], 10, sensors, seed)), car, after=2)
    assert len(followed.ids) == 1
    assert followed.coverage > 0.95


@pytest.mark.parametrize("spacing", [0.0, 1e-4])
def test_single_detections_are_tracked_as_well_as_scans(seed, spacing):
    objects = [line(8 * n - 30, 10, 1, -3, during=lambda t, n=n: t < 3 + n) for n in range(8)]
    sensors = Sensor("lidar", clutter=5), Sensor("radar", period=0.075, phase=0.036, clutter=5)
    messages = observe(objects, 6, sensors, seed)
    scans, single = follow(messages), follow(singles(messages, spacing))
    for each in objects:
        followed = judge(single, each)
        assert len(followed.ids) == 1
        assert followed.coverage > 0.97
        assert followed.position_rmse < 1.5 * judge(scans, each).position_rmse
    assert len(single[-1].table) == 5


def test_a_spinning_sensor_that_times_each_detection(seed):
    random = np.random.default_rng(seed)
    objects = [line(30 * math.cos(n), 30 * math.sin(n), 1, 0, lambda t, n=n: n or t < 10) for n in range(6)]
    messages = [
        {
            "sensor": "lidar",
            "t": t,
            "px": each(t)[0] + random.normal(0, 0.15),
            "py": each(t)[1] + random.normal(0, 0.15),
        }
        for turn in range(30)
        for n, each in enumerate(objects)
        if each(t := 0.5 * (turn + n / math.tau)) is not None
    ]
    frames = follow(messages)
    assert all(judge(frames, each, after=2).coverage == 1 for each in objects)
    assert len(ids(frames)) == 6
    assert len(ids(frames, after=12)) == 5
