"""Mounts, fields of view and moving platforms."""

import math

import numpy as np
import pytest

from fusiond import Tracker
from tests.tracking.world import (
    BOTH,
    MOVING,
    Sensor,
    circling,
    delayed,
    follow,
    ids,
    judge,
    line,
    observe,
    states,
    without_rates,
)

ARM = {"x": 4.0, "y": 1.0, "yaw": 2.0}
MOUNTED = Sensor("lidar"), Sensor("radar", period=0.075, phase=0.036, mount=ARM)
CONFIG = {"sensors": {**MOVING, "radar": {"kind": "radar", "mount": ARM}}}
OBJECTS = line(25, -8), line(-10, 30, 2, 0)


def drive(objects=OBJECTS, origin=(0.0, 0.0), pose_period=0.02, sensors=MOUNTED):
    return observe(objects, 10, sensors, platform=circling(6, 0.7, origin), pose_period=pose_period)


@pytest.mark.parametrize("strip", [list, without_rates])
@pytest.mark.parametrize("pose_period", [0.02, 0.13])
def test_a_turning_platform_with_a_lever_arm(strip, pose_period):
    tracker = Tracker(CONFIG)
    frames = follow(strip(drive(pose_period=pose_period)), tracker)
    assert len(ids(frames)) == 2
    for each in OBJECTS:
        assert judge(frames, each).position_rmse < 0.25
        assert judge(frames, each).velocity_rmse < 0.6
    radar = tracker.reports()["radar"]
    assert radar.nis_sum / radar.innovations < 1.3  # the arm alone moves at 2.9 m/s


@pytest.mark.parametrize("strip", [list, without_rates])
@pytest.mark.parametrize("pose_delay", [-0.3, 0.3])
@pytest.mark.parametrize("pose_period", [0.02, 0.4])
def test_poses_may_come_before_or_after_their_scans(strip, pose_delay, pose_period):
    messages = strip(drive(pose_period=pose_period))
    trackers = Tracker(CONFIG), Tracker(CONFIG)
    follow(messages, trackers[0])
    follow(delayed(messages, lambda m: pose_delay * (m["sensor"] == "ego")), trackers[1])
    assert len(trackers[0].picture().table) == 2
    np.testing.assert_allclose(*(states(tracker.picture()) for tracker in trackers), atol=1e-9)


def test_utm_coordinates_lose_nothing():
    east, north = 570_000.0, 7_030_000.0
    far = line(25 + east, -8 + north), line(-10 + east, 30 + north, 2, 0)
    near, utm = follow(drive(), CONFIG)[-1], follow(drive(far, (east, north)), CONFIG)[-1]
    np.testing.assert_allclose(states(utm) - [east, north, 0, 0], states(near), atol=1e-5)
    np.testing.assert_allclose(utm.table["cov"], near.table["cov"], atol=1e-6)


def test_missing_and_stale_poses_are_reported_not_assumed():
    messages, tracker = drive(), Tracker(CONFIG)
    frames = follow((m for m in messages if m["sensor"] != "ego" or 4 < m["t"] < 5), tracker)
    lidar = tracker.reports()["lidar"]
    assert lidar.fused < 40
    assert lidar.refused["no_pose"] + lidar.pending == lidar.received - lidar.fused
    assert lidar.refused["no_pose"] > 40
    assert frames[-1].t < 6.5
    details = [event.detail for event in tracker.events if event.kind == "no_pose"]
    assert "has sent none" in details[0]
    assert "s old" in details[-1]


def test_a_miss_counts_only_in_view():
    front = Sensor("lidar", sees=lambda x, y: abs(math.atan2(y, x)) < 1)
    rear = Sensor("rear", "lidar", phase=0.05, mount={"x": -2.0, "y": 0.0, "yaw": math.pi}, sees=front.sees)
    fov = {"half_angle": 1.0}
    config = {
        "sensors": {
            "lidar": {"kind": "lidar", "fov": fov},
            "rear": {"kind": "lidar", "fov": fov, "mount": rear.mount},
        }
    }
    overtaking = line(-30, 4, 7, 0)
    frames = follow(observe([overtaking], 8, [front, rear]), config)
    assert ids(frames) == {1}
    assert judge(frames, overtaking).coverage == 1
    assert frames[-1].tracks[0]["sensors"] == ["lidar", "rear"]


def test_sixty_four_sensors():
    sensors = [
        Sensor(
            f"s{n}", "radar" if n % 2 else "lidar", phase=n / 640, mount={"x": n / 8, "y": 0.0, "yaw": n / 11}
        )
        for n in range(64)
    ]
    config = {"sensors": {sensor.name: {"kind": sensor.kind, "mount": sensor.mount} for sensor in sensors}}
    car = line(10, 20, 2, 0)
    frames = follow(observe([car], 2, sensors), config)
    assert ids(frames) == {1}
    assert judge(frames, car).position_rmse < 0.08
    assert frames[-1].tracks[0]["sensors"] == [sensor.name for sensor in sensors]


@pytest.mark.parametrize(
    "car", [line(-20, 8, 0, -3), line(-15, 0.05, 5, 0)], ids=["across pi", "over the sensor"]
)
def test_radar_alone_where_bearings_are_awkward(car):
    frames = follow(m | {"rho": np.abs(m["rho"]).tolist()} for m in observe([car], 6, BOTH[1:]))
    assert ids(frames) == {1}
    assert judge(frames, car).coverage > 0.97


def test_a_radar_track_starts_with_the_polar_covariance():
    frame = Tracker({"tracker": {"single_object": True}}).step(
        {"sensor": "radar", "t": 0, "rho": 50, "phi": 0.7, "rho_dot": 4}
    )
    c, s = math.cos(0.7), math.sin(0.7)
    J = np.array([[c, -50 * s], [s, 50 * c]])
    np.testing.assert_allclose(frame.table["cov"].reshape(4, 4)[:2, :2], J @ np.diag([0.3, 0.03]) ** 2 @ J.T)
    np.testing.assert_allclose(states(frame)[0], [50 * c, 50 * s, 4 * c, 4 * s], rtol=0.01)


def test_degrees_mirroring_and_reversed_doppler_are_corrected():
    messages = observe(OBJECTS, 3)
    odd = [
        m
        | (
            {"py": -np.array(m["py"])}
            if "py" in m
            else {"phi": -np.degrees(m["phi"]), "rho_dot": -np.array(m["rho_dot"])}
        )
        for m in messages
    ]
    radar = {"kind": "radar", "mirrored": True, "phi_unit": "deg", "rho_dot_reversed": True}
    corrected = follow(odd, {"sensors": {"lidar": {"kind": "lidar", "mirrored": True}, "radar": radar}})
    np.testing.assert_allclose(states(corrected[-1]), states(follow(messages)[-1]), atol=1e-9)


def test_detections_are_placed_in_the_tracks_frame():
    tracker = Tracker(CONFIG)
    tracker.feed({"sensor": "ego", "t": 0, "x": 100, "y": 0, "yaw": math.pi / 2})
    scan = tracker.feed({"sensor": "radar", "t": 0, "rho": [10], "phi": [-2.0]})
    np.testing.assert_allclose(tracker.place(scan), [[99, 14]])
