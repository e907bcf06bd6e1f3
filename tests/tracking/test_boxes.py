"""Boxes, classes, heights, labels and the other optional columns."""

import cmath
import contextlib
import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from fusiond import ConfigError, Tracker, load_config
from tests.tracking.world import (
    BOTH,
    LIDAR,
    MOVING,
    Sensor,
    delayed,
    follow,
    ids,
    judge,
    line,
    observe,
    states,
)

CAR = line(-20, 8, 6, 2)
HEADING = math.atan2(2, 6)
seeds = pytest.mark.parametrize("seed", range(3))


def boxes(seed, truth=CAR, duration=6, period=0.1, size=(4.8, 1.9, 1.4), yaw=HEADING, name="car"):
    random = np.random.default_rng(seed)
    sizes = dict(zip(("length", "width", "height"), size, strict=True))
    return [
        m
        | {key: [value * random.lognormal(0, 0.04)] for key, value in sizes.items()}
        | {"pz": [random.normal(0.7, 0.05)], "yaw": [random.normal(yaw, 0.05)], "class": [name]}
        for m in observe([truth], duration, [Sensor("lidar", period=period, detection_probability=1)], seed)
    ]


def only_track(frames):
    assert ids(frames) == {1}
    (track,) = frames[-1].tracks
    return track


@seeds
def test_a_track_has_its_box_and_class(seed):
    track = only_track(follow(boxes(seed)))
    assert [track[key] for key in ("length", "width", "height")] == pytest.approx([4.8, 1.9, 1.4], rel=0.04)
    assert (track["pz"], track["yaw"]) == pytest.approx((0.7, HEADING), abs=0.08)
    assert track["class"] == "car"
    assert min(track["class_probability"], track["moving"]) > 0.9


@seeds
def test_a_parked_car_does_not_move_and_keeps_its_heading(seed):
    frames = follow(boxes(seed, line(10, 5), yaw=1.0))
    assert np.mean([frame.table["moving"][0] for frame in frames[15:]]) < 0.1
    assert only_track(frames)["yaw"] == pytest.approx(1.0, abs=0.08)


def test_an_unmeasured_box_is_that_of_the_class():
    messages, classes = observe([CAR], 2, LIDAR), load_config().classes
    for name, frames in {
        "unknown": follow(messages),
        "bus": follow(m | {"class": ["bus"] * len(m["px"])} for m in messages),
        "boat": follow(messages, {"tracker": {"default_class": "boat"}}),
    }.items():
        track = only_track(frames)
        assert track["class"] == name
        assert (track["length"], track["width"]) == pytest.approx((classes[name].length, classes[name].width))


@seeds
@pytest.mark.parametrize("share", [0.2, 0.5, 1.0])
def test_flipped_headings_make_no_second_track_and_motion_settles_the_way(seed, share):
    random = np.random.default_rng(seed)
    frames = follow(m | {"yaw": [m["yaw"][0] - math.pi * (random.random() < share)]} for m in boxes(seed))
    only_track(frames)
    assert max(abs(math.remainder(frame.table["yaw"][0] - HEADING, math.tau)) for frame in frames[15:]) < 0.15


@seeds
@pytest.mark.parametrize("mistakes", [["van"], ["truck", "bus", "pedestrian"]])
def test_confused_classes_make_no_second_track(seed, mistakes):
    random = np.random.default_rng(seed)
    frames = follow(
        m | {"class": [random.choice(mistakes)]} if random.random() < 0.25 else m for m in boxes(seed)
    )
    only_track(frames)
    assert np.mean([frame.tracks[0]["class"] == "car" for frame in frames[15:]]) > 0.85
    assert 0.5 < np.mean([frame.table["class_probability"][0] for frame in frames[15:]]) < 0.9


@seeds
@pytest.mark.parametrize("share", [0.3, 1.0])
@pytest.mark.parametrize(("offset", "name"), [(0.2, "car"), (0.9, "van")])
def test_doubled_boxes_make_no_second_track(seed, share, offset, name):
    random = np.random.default_rng(seed)
    second = boxes(seed + 100, lambda t: CAR(t + offset / 6.3), name=name)
    messages = [
        {key: value + b[key] if isinstance(value, list) else value for key, value in a.items()}
        if random.random() < share
        else a
        for a, b in zip(boxes(seed), second, strict=True)
    ]
    frames = follow(messages)
    only_track(frames)
    assert judge(frames, CAR).position_rmse < offset + 0.1


@seeds
def test_a_person_beside_a_car_is_an_object_of_their_own(seed):
    person = line(10, 6.4, 0.3, 0)
    pair = (
        boxes(seed, line(10, 5), yaw=0.0),
        boxes(seed + 100, person, size=(0.7, 0.6, 1.7), name="pedestrian"),
    )
    frames = follow(
        {key: value + b[key] if isinstance(value, list) else value for key, value in a.items()}
        for a, b in zip(*pair, strict=True)
    )
    assert len(ids(frames)) == 2
    assert sorted(track["class"] for track in frames[-1].tracks) == ["car", "pedestrian"]


@seeds
def test_an_oncoming_car_is_picked_up_at_two_scans_a_second(seed):
    car = line(80, 4, -15, 0)
    frames = follow(boxes(seed, car, period=0.5, yaw=math.pi))
    only_track(frames)
    assert judge(frames, car, after=1).coverage == 1


def test_a_users_class_gives_its_size_and_speed():
    drone = line(-200, 10, 90, 0)
    messages = [m | {"class": ["Drone "] * len(m["px"])} for m in observe([drone], 3, LIDAR)]
    frames = follow(messages, {"classes": {"drone": {"length": 0.4, "width": 0.4, "speed": 60.0}}})
    track = only_track(frames)
    assert (track["class"], track["length"]) == ("drone", pytest.approx(0.4))
    assert judge(frames, drone, after=0.4).coverage == 1


@pytest.mark.parametrize("kind", ["lidar", "radar", "radar in px and py", "radar in px, py and elevation"])
@pytest.mark.parametrize("tilt", [(0.0, 0.0), (0.15, -0.1)], ids=["level", "heeling"])
@pytest.mark.parametrize(
    "angles", [(0, 0, 0.4), (0.1, 0.35, -1.0), (math.pi, 0.05, 0.5)], ids=["upright", "tilted", "upside down"]
)
def test_mounts_and_poses_in_three_dimensions(kind, tilt, angles):
    mount = dict(zip(("x", "y", "z", "roll", "pitch", "yaw"), (1.0, -0.5, 4.0, *angles), strict=True))
    pose = {"x": 30.0, "y": -8.0, "z": 2.0, "roll": tilt[0], "pitch": tilt[1], "yaw": 0.7, "vx": 0, "vy": 0}
    platform = Rotation.from_euler("xyz", (*tilt, 0.7))
    to_sensor = (platform * Rotation.from_euler("xyz", angles)).inv()
    origin, velocity = np.array([30, -8, 2]) + platform.apply([1, -0.5, 4]), np.array([2.0, 1.0, 0.0])
    tracker = Tracker({"sensors": {"ego": {"kind": "pose"}, "it": {"kind": kind[:5], "mount": mount}}})
    for t in np.arange(0, 4, 0.1):
        place = np.array([40.0, 0.0, 0.9]) + velocity * t
        x, y, z = seen = to_sensor.apply(place - origin)
        rho, (ahead, left, _) = np.linalg.norm(seen), to_sensor.apply(velocity)
        rho_dot = velocity @ (place - origin) / rho
        columns = {
            "lidar": {"px": x, "py": y, "pz": z, "length": 4.0, "width": 2.0, "yaw": math.atan2(left, ahead)},
            "radar": {
                "rho": rho,
                "phi": math.atan2(y, x),
                "elevation": math.asin(z / rho),
                "rho_dot": rho_dot,
            },
            "radar in px and py": {"px": x, "py": y, "pz": z, "rho_dot": rho_dot},
            "radar in px, py and elevation": {"px": x, "py": y, "elevation": math.asin(z / rho)},
        }[kind]
        tracker.feed({"sensor": "ego", "t": t, "yaw_rate": 0, **pose})
        frame = tracker.step({"sensor": "it", "t": t, **{key: [value] for key, value in columns.items()}})
    track = only_track([frame])
    assert [track[key] for key in ("px", "py", "pz", "vx", "vy")] == pytest.approx([*place, 2, 1], abs=0.06)
    assert track["yaw"] == pytest.approx(math.atan2(1, 2), abs=0.06)


@pytest.mark.parametrize("settings", [{}, {"phi_unit": "deg"}, {"mirrored": True}])
def test_a_radar_may_send_px_and_py(settings):
    messages, side = observe([CAR], 3, BOTH[1:]), -1 if "mirrored" in settings else 1
    cartesian = [
        {"sensor": "radar", "t": m["t"], "rho_dot": m["rho_dot"]}
        | {"px": m["rho"] * np.cos(m["phi"]), "py": side * np.sin(m["phi"]) * m["rho"]}
        for m in messages
    ]
    frames = follow(cartesian, {"sensors": {"radar": {"kind": "radar", **settings}}})
    only_track(frames)
    np.testing.assert_allclose(states(frames[-1]), states(follow(messages)[-1]), atol=1e-6)


@seeds
def test_a_detectors_own_velocity_is_used_from_the_start(seed):
    random, mount = np.random.default_rng(seed), {"x": 0.0, "y": 0.0, "yaw": 1.0}
    velocity = (6 + 2j) * cmath.exp(-1j)
    messages = observe(
        [CAR], 3, [Sensor("lidar", detection_probability=1, mount=mount, std={"px": 1, "py": 1})], seed
    )
    told = [
        m | {"vx": random.normal([velocity.real], 0.3), "vy": random.normal([velocity.imag], 0.3)}
        for m in messages
    ]
    config = {"sensors": {"lidar": {"kind": "lidar", "mount": mount, "std": {"px": 1.0, "py": 1.0}}}}
    errors = [judge(follow(each, config), CAR, after=0, within=4).velocity_rmse for each in (told, messages)]
    assert errors[0] < 0.5 < errors[1]


@seeds
def test_each_detection_may_have_its_own_deviations(seed):
    random, messages = np.random.default_rng(seed), []
    for n in range(80):
        std = [0.05, 2.0][:: 1 if n % 2 else -1]
        x, y = random.normal(CAR(n / 10)[:2], std)
        messages.append(
            {"sensor": "lidar", "t": n / 10, "px": [x], "py": [y], "std_px": std[:1], "std_py": std[1:]}
        )
    frames = follow(messages)
    only_track(frames)
    assert judge(frames, CAR).position_rmse < 0.15


def labelled(messages):
    """Each detection's label says which side it is on and, for the radar, when it was made."""
    return [
        m | {"label": ["left" if y > 0 else "right" for y in m["py"]]}
        if "py" in m
        else m | {"label": [int(math.copysign(1 + m["t"] * 1000, phi)) for phi in m["phi"]]}
        for m in messages
    ]


@pytest.mark.parametrize("late", ["lidar", "radar", None])
def test_a_track_has_the_last_label_of_each_sensor_in_any_order_of_arrival(late):
    messages = labelled(observe([line(20, 10, 1, 0), line(20, -10, 1, 0)], 3))
    random = np.random.default_rng(0)
    frame = follow(delayed(messages, lambda m: random.uniform(0, 0.4) * (m["sensor"] == late)))[-1]
    sent = [label for m in messages if m["sensor"] == "radar" for label in m["label"]]
    assert [track["labels"] for track in sorted(frame.tracks, key=lambda track: track["py"])] == [
        {"lidar": "right", "radar": min(sent)},
        {"lidar": "left", "radar": max(sent)},
    ]


def test_labels_are_not_trusted():
    random, messages = np.random.default_rng(0), observe([line(20, 10, 1, 0), line(20, -10, 1, 0)], 3, LIDAR)
    frames = follow(m | {"label": random.integers(0, 2, len(m["px"]))} for m in messages)
    assert frames[-1].rows == follow(messages)[-1].rows != b""


def test_a_new_track_inherits_no_label():
    first, second = line(20, 10, during=lambda t: t < 2), line(20, -10, during=lambda t: t > 8)
    messages = observe([first, second], 10, LIDAR, pose_period=0.1)
    frames = follow(
        (m | {"label": [7] * len(m["px"])} if "px" in m and m["t"] < 2 else m for m in messages),
        {"sensors": MOVING},
    )
    assert [track["labels"] for n in (15, -1) for track in frames[n].tracks] == [{"lidar": 7}, {}]


@pytest.mark.parametrize("later", [["drone", "forklift"], ["forklift", "drone"], ["drone"], []])
def test_a_reload_never_gives_a_track_another_class(later):
    tracker, messages = Tracker({"classes": {"forklift": {}}}), boxes(0, name="forklift")
    follow(messages[:30], tracker)
    with contextlib.suppress(ConfigError):
        tracker.reconfigure({"classes": {name: {} for name in later}})
    kept = "forklift" if "forklift" in tracker.config.classes else "unknown"
    frames = [tracker.picture(), *follow(messages[30:], tracker)]
    only_track(frames)
    assert {frame.tracks[0]["class"] for frame in frames} <= {"forklift", kept}
