"""Poses that jump, shake, stop or come as latitude and longitude."""

import cmath
import math

import numpy as np
import pytest
from pyproj import Geod

from fusiond import MessageError, Tracker
from tests.tracking.world import (
    BOTH,
    LIDAR,
    MOVING,
    Sensor,
    circling,
    clear_mot,
    driving,
    follow,
    ids,
    judge,
    line,
    observe,
    tracks_per_frame,
    without_rates,
)

CONFIG = {"sensors": MOVING}
STREET = [line(6 * n, 5 * (-1) ** n) for n in range(1, 6)] + [line(25, 1.5, -1.2, 0), line(0, -2, 1.4, 0)]
WGS84 = Geod(ellps="WGS84")


def jumps(tracker):
    return [event for event in tracker.events if event.kind == "pose_jump"]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("strip", [list, without_rates])
@pytest.mark.parametrize(("shift", "turn"), [(1 - 1j, 0.0), (1.2, 0.05), (0.0, -0.3), (400 + 90j, 2.0)])
def test_a_jump_in_the_pose_moves_the_tracks_with_it(seed, strip, shift, turn):
    def moved(state, t):
        if t < 4.95:
            return state
        place, velocity = np.array([complex(*state[:2]), complex(*state[2:])]) * cmath.exp(1j * turn)
        return np.array([(place + shift).real, (place + shift).imag, velocity.real, velocity.imag])

    messages, keys = (
        observe(STREET, 10, [Sensor("lidar", phase=0.01)], seed, driving(1.0), pose_period=0.1),
        ("x", "y", "vx", "vy"),
    )
    for m in messages:
        if m["sensor"] == "ego":
            m |= dict(
                zip(keys, moved([m[key] for key in keys], m["t"]), strict=True), yaw=turn * (m["t"] > 4.95)
            )
    tracker = Tracker(CONFIG)
    frames = follow(strip(messages), tracker)
    result = clear_mot(frames, [lambda t, each=each: moved(each(t), t) for each in STREET], 1.0, after=1)
    assert result["mota"] >= 0.99
    assert result["switches"] == 0
    assert result["velocity_rmse"] <= 0.4
    assert len(jumps(tracker)) == 1


@pytest.mark.parametrize("pose_period", [0.02, 0.1, 1.0])
def test_hard_braking_and_turning_are_no_jumps(pose_period):
    def braking(t):
        slowed = min(max(t - 6, 0), 2.5)
        return {"x": 20 * min(t, 8.5) - 4 * slowed**2, "y": 0.0, "yaw": 0.0}

    for platform in (braking, circling(10, 0.8)):
        tracker = Tracker(CONFIG)
        follow(without_rates(observe([], 12, [], 0, platform, pose_period)), tracker)
        assert not jumps(tracker)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("pose_period", "noise", "yaw_noise"), [(0.01, 0.03, 0.002), (0.1, 0.1, 0.005), (0.1, 0.3, 0.01)]
)
def test_noisy_poses_without_rates_do_not_multiply_tracks(seed, pose_period, noise, yaw_noise):
    random = np.random.default_rng(seed)
    messages = without_rates(observe(STREET, 10, BOTH, seed, driving(2.0), pose_period))
    for m in messages:
        if m["sensor"] == "ego":
            m |= {
                key: random.normal(m[key], std)
                for key, std in (("x", noise), ("y", noise), ("yaw", yaw_noise))
            }
    tracker = Tracker(CONFIG)
    frames = follow(messages, tracker)
    assert abs(tracks_per_frame(frames, after=2) - len(STREET)) < 0.1
    assert len(ids(frames, after=2)) == len(STREET)
    assert not jumps(tracker)


@pytest.mark.parametrize("outage", [4.0, 20.0, 300.0])
@pytest.mark.parametrize("scans_go_on", [True, False])
def test_an_id_never_changes_objects_when_poses_stop(outage, scans_go_on):
    leaving, arriving = line(20, 5, 1, 0, lambda t: t < 6), line(20, 65, during=lambda t: t > 4 + outage)
    messages = observe([leaving, arriving], 10 + outage, LIDAR, pose_period=0.1)
    frames = follow(
        (m for m in messages if not 5 < m["t"] < 5 + outage or (scans_go_on and m["sensor"] != "ego")), CONFIG
    )
    before, after = (
        {
            (frame.epoch, track["id"])
            for frame in frames
            for track in frame.tracks
            if (track["py"] > 35) == far
        }
        for far in (False, True)
    )
    assert len(before) == len(after) == 1
    assert before != after


@pytest.mark.parametrize(
    ("lat", "lon", "course"),
    [
        (63.44, 10.39, 70),
        (-33.9, 151.2, 200),
        (-16.8, 179.95, 90),
        (65.5, -179.9, 280),
        (0.05, 0.05, 200),
        (89.0, 20, 90),
    ],
    ids=["north", "south", "date line eastwards", "date line westwards", "equator", "near the pole"],
)
def test_geographic_poses_are_good_to_a_tenth_of_a_metre_over_20_km(lat, lon, course):
    speed, tracker = 50.0, Tracker(CONFIG)
    end_lon, end_lat, _ = WGS84.fwd(lon, lat, course, 20_000)
    buoy_lon, buoy_lat, _ = WGS84.fwd(end_lon, end_lat, course + 60, 300)
    for t in range(401):
        here_lon, here_lat, back = WGS84.fwd(lon, lat, course, speed * t)
        heading = (back + 180 + 10) % 360  # it makes leeway
        tracker.feed({"sensor": "ego", "t": t, "lat": here_lat, "lon": here_lon, "heading_deg": heading})
        if t > 390:
            azimuth, _, distance = WGS84.inv(here_lon, here_lat, buoy_lon, buoy_lat)
            seen = cmath.rect(distance, math.radians(heading - azimuth))
            frame = tracker.step({"sensor": "lidar", "t": t, "px": [seen.real], "py": [seen.imag]})
    (track,) = frame.tracks
    assert WGS84.inv(track["lon"], track["lat"], buoy_lon, buoy_lat)[2] < 0.1
    assert math.hypot(track["vx"], track["vy"]) < 0.05
    assert (
        abs(complex(frame.platform.x, frame.platform.y) - cmath.rect(20_000, math.radians(90 - course))) < 0.1
    )
    assert not jumps(tracker)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"lat": 0.0, "lon": 0.0}, "out_of_range"),
        ({"lat": 634.4}, "out_of_range"),
        ({"lon": math.nan}, "not_finite"),
        ({"heading_deg": None}, "missing_field"),
        ({"vx": 1.0}, "missing_field"),
    ],
)
def test_a_bad_first_fix_does_not_become_the_origin(change, cause):
    tracker, fix = (
        Tracker(CONFIG),
        {"sensor": "ego", "t": 0.0, "lat": 63.44, "lon": 10.39, "heading_deg": 0.0},
    )
    with pytest.raises(MessageError) as refusal:
        tracker.feed(fix | {"lat": 50.0} | change)
    assert refusal.value.cause == cause
    tracker.feed(fix)
    assert tracker.platform[1:4] == pytest.approx((0, 0, math.pi / 2), abs=1e-6)


def test_tracks_have_no_latitude_without_geographic_poses():
    frames = follow(observe(STREET, 1, LIDAR, pose_period=0.1), CONFIG)
    assert judge(frames, STREET[0], after=0.5).coverage == 1
    assert "lat" not in frames[-1].tracks[0]
