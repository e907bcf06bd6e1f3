"""Situations that defeat simple trackers, each over several seeds and sizes."""

import math

import numpy as np
import pytest

from fusiond import Tracker
from fusiond.config import parse_config, presets
from tests import targets
from tests.tracking.world import (
    LIDAR,
    MOVING,
    Sensor,
    clear_mot,
    driving,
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

RADAR = Sensor("radar", phase=0.04, std={"phi": 0.015})
FORWARD = {"kind": "radar", "std": {"phi": 0.015}, "fov": {"max_range": 200.0, "half_angle": 1.0}}
LIDAR_AND_RADAR = {"sensors": {"lidar": {"kind": "lidar"}, "radar": FORWARD}}


@pytest.mark.parametrize(("people", "apart"), [(2, 0.65), (2, 1.2), (5, 0.8)])
def test_people_abreast_stay_apart(seed, people, apart):
    walkers = [line(8 + apart * n, -8, 0, 1.3) for n in range(people)]
    lidar = Sensor("lidar", clutter=1, std={"px": 0.08, "py": 0.08})
    result = clear_mot(follow(observe(walkers, 12, [lidar], seed)), walkers, cutoff=0.5)
    assert result["mota"] >= 0.97
    assert result["switches"] == 0
    assert result["velocity_rmse"] <= 0.4


@pytest.mark.parametrize(("boats", "apart"), [(2, 25.0), (3, 40.0)])
def test_boats_abreast_stay_apart(seed, boats, apart):
    fleet = [line(-220, 120 + apart * n, 3, 0) for n in range(boats)] + [line(-80, -650)]
    std = {"rho": 3.0, "phi": 0.015}
    radar = Sensor("radar", period=2.5, clutter=2, reach=600, std=std)
    config = {"tracker": {"default_class": "boat"}, "sensors": {"radar": {"kind": "radar", "std": std}}}
    frames = follow(without(observe(fleet, 160, [radar], seed), "rho_dot"), config)
    assert clear_mot(frames, fleet, cutoff=15)["mota"] >= 0.9
    assert judge(frames, fleet[-1], after=10, within=20).coverage > 0.9


@pytest.mark.parametrize("distance", [150.0, 450.0])
def test_the_marine_preset_shows_a_vessel_at_anchor(seed, distance):
    anchored = line(distance, 40)
    radar = Sensor("radar", period=2.5, clutter=3, reach=350, std={"rho": 5.0})
    messages = observe([anchored], 60, [radar], seed, driving(1.0), pose_period=0.5)
    frames = follow(without(messages, "rho_dot"), parse_config(presets.text("marine")))
    followed = judge(frames, anchored, after=12.5, within=35)
    assert followed.coverage > 0.94
    assert len(followed.ids) == 1


def oncoming(limit, seed):
    cars = [line(60 + 35 * n, 3 + 3.5 * (n % 2), -6 - 7 * n) for n in range(3)]
    cars += [line(10 + 15 * n, -3 - 3.5 * (n % 2), 9.5 + 4 * n) for n in range(3)]
    messages = observe(cars, 5, [Sensor("radar", period=0.05, std=RADAR.std)], seed)
    return cars, [m | {"rho_dot": (np.array(m["rho_dot"]) + limit) % (2 * limit) - limit} for m in messages]


@pytest.mark.parametrize("limit", [4.0, 8.0, 12.0])
def test_folded_doppler_that_is_not_declared_costs_no_more_than_none(seed, limit):
    cars, messages = oncoming(limit, seed)
    config = {"sensors": {"radar": FORWARD}}
    folded, none = (clear_mot(follow(m, config), cars) for m in (messages, without(messages, "rho_dot")))
    assert folded["mota"] >= none["mota"] - 0.02
    assert folded["velocity_rmse"] <= 3


@pytest.mark.parametrize("limit", [4.0, 8.0, 12.0])
def test_folded_doppler_that_is_declared_is_used(seed, limit):
    cars, messages = oncoming(limit, seed)
    frames = follow(messages, {"sensors": {"radar": FORWARD | {"rho_dot_limit": limit}}})
    assert clear_mot(frames, cars)["mota"] >= 0.95
    assert clear_mot(frames, cars, after=0.5)["velocity_rmse"] <= 1.2


@pytest.mark.parametrize("speed", [4.0, 15.0])
def test_compensated_doppler_helps_if_declared_and_does_no_harm_if_not(seed, speed):
    cars = line(90, 4), line(30, -3, speed + 2), line(140, 8, -8)
    messages = observe(cars, 4, [RADAR], seed, driving(speed), pose_period=0.05)
    compensated = [
        m | {"rho_dot": m["rho_dot"] + speed * np.cos(m["phi"])} if "phi" in m else m for m in messages
    ]

    def scores(messages, **settings):
        return clear_mot(
            follow(messages, {"sensors": MOVING | {"radar": FORWARD | settings}}), cars, after=0.5
        )

    declared, undeclared = scores(compensated, rho_dot_compensated=True), scores(compensated)
    plain, none = scores(messages), scores(without(messages, "rho_dot"))
    assert declared["mota"] >= plain["mota"] - 0.01 > 0.9
    assert declared["velocity_rmse"] < 1.1 * plain["velocity_rmse"]
    lost, added = none["mota"] - undeclared["mota"], undeclared["velocity_rmse"] - none["velocity_rmse"]
    assert lost <= 0.03
    assert added <= 0.5


@pytest.mark.parametrize("speed", [2.0, 6.0, 25.0])
@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize("is_compensated", [False, True])
def test_a_wrong_setting_for_compensation_is_found_out_and_a_right_one_kept(
    seed, speed, declared, is_compensated
):
    cars = line(190, 4), line(30, -3, speed + 2), line(240, 8, -8)
    messages = [
        m | {"rho_dot": m["rho_dot"] + is_compensated * speed * np.cos(m["phi"])} if "phi" in m else m
        for m in observe(cars, 6, [RADAR], seed, driving(speed), pose_period=0.05)
    ]
    radar = {"kind": "radar", "std": FORWARD["std"], "rho_dot_compensated": declared}
    tracker = Tracker({"sensors": MOVING | {"radar": radar}})
    speeds = [np.sort(frame.table["vx"]) for frame in follow(messages, tracker)[-10:]]
    assert np.mean(speeds, axis=0) == pytest.approx([-8, 0, speed + 2], abs=0.4)
    tracker.reports()
    said = [event.detail for event in tracker.events if event.kind == "doppler_compensation"]
    expected = f"its Doppler is now read as with rho_dot_compensated = {str(is_compensated).lower()}"
    assert said == [expected] * (declared != is_compensated)


def test_a_lasting_echo_behind_a_ship_is_withheld_and_a_boat_that_passes_there_is_not(seed):
    random, ship, boat = np.random.default_rng(seed), line(110, -50, 0, 1), line(220, 150, 0, -3)
    messages = []
    for t in np.arange(0, 100, 1.6).tolist():
        near, far = complex(*ship(t)[:2]), complex(*boat(t)[:2])
        echoes = np.array([300, *random.uniform(360, 500, random.poisson(2))]) * near / abs(near)
        places = np.array([near, far, *echoes])
        polar = {"rho": random.normal(abs(places), 3), "phi": random.normal(np.angle(places), 0.02)}
        messages.append({"sensor": "radar", "t": t, **polar})
    radar = {"kind": "radar", "std": {"rho": 5.0, "phi": 0.03}, "fov": {"max_range": 500.0}}
    frames = follow(messages, {"tracker": {"default_class": "boat"}, "sensors": {"radar": radar}})
    result = clear_mot(frames, [ship, boat], 20.0, after=30)
    assert result["missed"] == 0
    assert result["false"] <= 0.1 * result["objects"]


@pytest.mark.parametrize("returns", [30, 1000])
def test_two_cars_stay_two_however_many_returns_each_gives(seed, returns):
    random, cars, messages = np.random.default_rng(seed), [line(20, 2, 8), line(25, -4, 8)], []
    for t in np.arange(0, 3, 0.07).tolist():
        spread = random.uniform(-2, 2, (returns, 2)) + 1j * random.uniform(-0.9, 0.9, (returns, 2))
        places = (spread + [complex(*car(t)[:2]) for car in cars]).ravel()
        rates = random.normal(8 * np.cos(np.angle(places)), 0.2)
        messages.append(
            {"sensor": "radar", "t": t, "rho": abs(places), "phi": np.angle(places), "rho_dot": rates}
        )
    frames = follow(messages, {"sensors": {"radar": {"kind": "radar", "reports": "points"}}})
    assert clear_mot(frames, cars, 1.0, after=0.5)["errors"] == 0


def test_a_large_scene_of_single_detections_is_tracked_as_its_whole_scans_are(seed):
    random = np.random.default_rng(seed)
    objects = [
        line(x, y, *random.normal(0, 2, 2)) for x, y in 20.0 * np.mgrid[-10:10, -10:10].reshape(2, -1).T + 5
    ]
    messages = observe(objects, 2, [Sensor("lidar", clutter=100, reach=200)], seed)
    whole, single = (
        clear_mot([*{frame.t: frame for frame in follow(given)}.values()], objects, after=0.5)
        for given in (messages, singles(messages))
    )
    assert whole["mota"] > 0.99
    assert single["mota"] > whole["mota"] - 0.01
    assert single["switches"] <= whole["switches"] + 1


@pytest.mark.parametrize("parts", [2, 5, 12])
def test_messages_that_hold_part_of_a_sweep(seed, parts):
    objects = [line(-25, 5, 5, 0), line(30, -5, -5, 0), line(9, -9, 0, 1.4), line(7, 13), line(-16, -12)]
    sectors = [
        Sensor(
            "lidar",
            phase=0.1 * n / parts,
            sees=lambda x, y, n=n: int(math.atan2(y, x) % math.tau / math.tau * parts) == n,
        )
        for n in range(parts)
    ]
    frames = follow(observe(objects, 10, sectors, seed))
    assert (
        clear_mot(frames, objects, after=0.7)["mota"] >= 0.99
    )  # it takes a few sweeps to tell that they are parts
    assert len(ids(frames)) == len(objects)


@pytest.mark.parametrize("wall", [5.0, 9.0])
def test_a_lidar_refutes_a_car_mirrored_in_a_wall(seed, wall):
    cars, ghost = [line(15, 2, 2, 0), line(60, -3, -2, 0), line(30, -9)], line(15, 2 * wall - 2, 2, 0)
    messages = observe(cars, 15, LIDAR, seed) + observe([*cars, ghost], 15, [RADAR], seed + 100)
    frames = follow(sorted(messages, key=lambda message: message["t"]), LIDAR_AND_RADAR)
    assert clear_mot(frames, cars)["mota"] >= 0.95


@pytest.mark.parametrize("score", [0.02, 0.9, -4.0, 250.0])
def test_a_constant_score_changes_nothing(seed, score):
    objects = [line(9 * n - 30, 15, 1, -1) for n in range(8)]
    messages = observe(objects, 6, [Sensor("lidar", clutter=25)], seed)
    plain, scored = follow(messages), follow(m | {"score": [score] * len(m["px"])} for m in messages)
    assert [frame.rows for frame in scored] == [frame.rows for frame in plain]
    assert clear_mot(scored, objects, cutoff=1, after=0.5)["mota"] >= 0.95


@pytest.mark.parametrize(("period", "speed"), [(3.0, 8.0), (10.0, 3.0), (30.0, 1.0)])
def test_a_slow_sensor(seed, period, speed):
    objects = [line(30, 12 * max(period, 10) * n, speed * (n % 2), 0) for n in range(6)]
    lidar = Sensor("lidar", period=period, detection_probability=1.0)
    assert clear_mot(follow(observe(objects, 60 * period, [lidar], seed)), objects, cutoff=5)["mota"] >= 0.93


@pytest.mark.parametrize(("room", "echoes"), [(6.0, 2), (14.0, 4), (14.0, 12)])
def test_a_radar_indoors_fills_no_room_with_tracks(seed, room, echoes):
    random, messages = np.random.default_rng(seed), []
    for t in np.arange(0, 30, 0.1).tolist():
        count = random.poisson(echoes)
        returns = random.uniform(1, room, count), random.uniform(-1, 1, count), random.normal(0, 0.5, count)
        messages.append({"sensor": "lidar", "t": t, "px": [], "py": []})
        messages.append(
            {"sensor": "radar", "t": t + 0.04, **dict(zip(("rho", "phi", "rho_dot"), returns, strict=True))}
        )
    targets.at_most(tracks_per_frame(follow(messages, LIDAR_AND_RADAR), after=0), 0.05, reached=0.09)


@pytest.mark.parametrize("returns", [100, 300])
@pytest.mark.parametrize("fixed", [True, False], ids=["fixed", "rustling"])
def test_an_object_that_passes_a_hedge_stays_tracked(seed, returns, fixed):
    random, walker = np.random.default_rng(seed), line(-16, 6, 3, 0)

    def leaf():
        return np.array([random.uniform(-8, 8), random.uniform(10, 11), 0, 0])

    hedge = [line(*leaf()) if fixed else lambda t: leaf() for _ in range(returns)]
    followed = judge(
        follow(observe([walker, *hedge], 10, [Sensor("lidar", detection_probability=1)], seed)),
        walker,
        within=1,
    )
    assert followed.coverage > 0.98
    assert len(followed.ids) == 1


@pytest.mark.parametrize("distance", [15.0, 40.0])
def test_a_radar_keeps_a_car_that_follows_another_at_twice_its_range(seed, distance):
    """Where a double bounce would be, and at its speed."""
    near, far = line(distance, 0.3, 2, 0), line(2 * distance, 0.6, 4, 0)
    config = {"tracker": {"default_class": "car"}, "sensors": {"radar": FORWARD}}
    frames = follow(observe([near, far], 10, [RADAR], seed), config)
    for car in (near, far):
        followed = judge(frames, car, within=3)
        assert followed.coverage > 0.97
        assert len(followed.ids) == 1


@pytest.mark.parametrize("clockwise", [True, False])
@pytest.mark.parametrize("end", [0.0, 2.0])
def test_a_spinning_radar_places_each_return_at_its_own_time(seed, clockwise, end):
    random, period = np.random.default_rng(seed), 2.5
    boats = [
        line(300 * math.cos(n), 300 * math.sin(n), 7 * math.cos(n), 7 * math.sin(n))
        for n in (0.7, 2.6, 4, 5.5)
    ]
    bearings = np.array([math.atan2(*boat(0)[1::-1]) for boat in boats])
    ages = ((bearings - end) * (1 if clockwise else -1)) % math.tau / math.tau * period
    messages = [
        {
            "sensor": "radar",
            "t": t,
            "rho": [
                math.hypot(*boat(t - age)[:2]) + random.normal(0, 0.5)
                for boat, age in zip(boats, ages, strict=True)
            ],
            "phi": random.normal(bearings, 0.002),
        }
        for t in np.arange(0, 60, period).tolist()
    ]
    radar = {"kind": "radar", "std": {"rho": 0.5, "phi": 0.002}}
    rotation = {"period": period, "clockwise": clockwise, "end": end}
    declared, undeclared = (
        clear_mot(
            follow(messages, {"tracker": {"default_class": "boat"}, "sensors": {"radar": each}}),
            boats,
            20,
            10,
        )
        for each in (radar | {"rotation": rotation}, radar)
    )
    assert declared["mota"] == 1
    assert declared["position_rmse"] < 2 < 6 < undeclared["position_rmse"]


def test_only_what_is_in_an_included_polygon_is_tracked(seed):
    lidar = {
        "kind": "lidar",
        "include": [[[0, 0], [30, 0], [0, 30]], [[-30, -30], [-10, -30], [-10, -10], [-30, -10]]],
        "exclude": [[[2, 12], [8, 12], [8, 18], [2, 18]]],
    }
    inside, outside = [line(10, 5), line(-20, -20, 1, 0)], [line(25, 25), line(5, 15), line(-20, 5)]
    tracker = Tracker({"sensors": {"lidar": lidar}})
    frames = follow(observe(inside + outside, 3, LIDAR, seed), tracker)
    assert ids(frames) == judge(frames, inside[0]).ids | judge(frames, inside[1]).ids
    assert tracker.reports()["lidar"].ignored > 75
