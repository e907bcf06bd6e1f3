"""Every filter inside the tracker: clutter, poses, late data and rewinds."""

import re
from random import Random

import numpy as np
import pytest

from fusiond import Tracker
from fusiond.config import ConfigError, parse_config
from fusiond.sim import Scene
from tests.conftest import ROOT
from tests.daemon import hostile
from tests.filters.problems import FAMILIES, every_filter, particles
from tests.tracking import world

MOVING = Scene(objects=6, duration=3.0, moving=True, radar_mount=(3.5, 0.8, 0.6), start=0.0)


def picture_after(scene, settings):
    """Every published number of the last picture, in an order that does not depend on ids."""
    tracker = Tracker(scene.config() | {"filter": settings})
    frame = world.follow(scene.messages(), tracker)[-1]
    assert not any(report.refused for report in tracker.reports().values())
    table = frame.table
    numbers = [table[name] for name in ("px", "py", "vx", "vy", "cov", "existence")]
    return np.column_stack([*numbers, *frame.extras.values()])[np.argsort(table["px"])]


@every_filter
def test_late_data_gives_the_very_numbers_of_ordered_data(settings):
    ordered = picture_after(MOVING, settings)
    assert len(ordered) >= 5
    late = MOVING.model_copy(update={"radar_delay": 0.12, "jitter": 0.2})
    np.testing.assert_array_equal(picture_after(late, settings), ordered)


@pytest.mark.parametrize("settings", FAMILIES.values(), ids=FAMILIES)
def test_late_single_detections_give_the_very_numbers_of_ordered_ones(settings):
    singly = MOVING.model_copy(update={"form": "single", "duration": 1.5})
    ordered = picture_after(singly, settings)
    assert len(ordered) >= 5
    np.testing.assert_array_equal(
        picture_after(singly.model_copy(update={"radar_delay": 0.1}), settings), ordered
    )


@every_filter
def test_follows_cars_across_pi_and_past_the_sensors_of_a_turning_platform(settings):
    platform = world.circling(5.0, 0.2)
    passing = world.line(platform(3.0)["x"] + 18.0, platform(3.0)["y"] + 0.3, -6.0, 0.0)
    cars = passing, world.line(-15.0, 8.0, 2.0, -4.0), world.line(20.0, -20.0)
    sensors = (
        world.Sensor("lidar", clutter=5.0),
        world.Sensor("radar", period=0.075, phase=0.036, clutter=5.0),
    )
    messages = world.observe(cars, 6.0, sensors, platform=platform, pose_period=0.02)
    frames = world.follow(messages, {"filter": settings, "sensors": world.MOVING})
    for car in cars:
        followed = world.judge(frames, car)
        assert (len(followed.ids), followed.coverage) == (1, 1.0)
        assert followed.position_rmse < 0.25
        assert followed.velocity_rmse < 0.6


@pytest.mark.parametrize(
    ("settings", "fields"),
    [
        ({}, {}),
        ({"kind": "ukf", "motion": "coordinated_turn"}, {"turn_rate": 0.15}),
        (particles("coordinated_turn"), {"turn_rate": 0.15}),
        ({"motion": "constant_acceleration"}, {"ax": -1.35, "ay": 0.0}),
        ({"kind": "imm"}, {"turn_rate": 0.15, "ax": -1.35, "ay": 0.0, "mode_probabilities": [0.0, 1.0, 0.0]}),
    ],
)
def test_tracks_gain_the_fields_that_the_filter_has(settings, fields):
    def car(t):
        arm = 60.0 * np.exp(0.15j * (t - 8.0))
        return np.array([arm.real - 40.0, arm.imag, -0.15 * arm.imag, 0.15 * arm.real])

    (track,) = world.follow(world.observe([car], 8.0), {"filter": settings})[-1].to_message()["tracks"]
    usual = {"id", "px", "py", "vx", "vy", "cov", "existence", "age", "last_seen", "sensors", "labels"}
    usual |= {"pz", "length", "width", "height", "yaw", "class", "class_probability", "moving"}
    assert track.keys() == usual | fields.keys()
    tolerances = {"turn_rate": 0.06, "ax": 0.7, "ay": 0.7, "mode_probabilities": 0.2}
    for name, value in fields.items():
        assert track[name] == pytest.approx(value, abs=tolerances[name])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("turn_rate", [0.4, 0.7])
def test_a_sudden_manoeuvre_keeps_the_modes_of_the_imm(seed, turn_rate):
    def car(t):
        velocity = 12.0 * np.exp(1j * turn_rate * max(t - 4.0, 0.0))
        place = complex(-20.0 + 12.0 * min(t, 4.0), 5.0) + (velocity - 12.0) / (1j * turn_rate)
        return np.array([place.real, place.imag, velocity.real, velocity.imag])

    frames = world.follow(world.observe([car], 8.0, seed=seed), {"filter": {"kind": "imm"}})
    assert world.ids(frames) == {1}
    cruising, turning = (
        [track for frame in frames if start < frame.t < start + 2 for track in frame.tracks]
        for start in (2, 5.5)
    )
    assert np.mean([track["mode_probabilities"][0] for track in cruising]) > 0.7
    assert np.mean([track["mode_probabilities"][1] for track in turning]) > 0.8
    assert min(track["turn_rate"] for track in turning) > 0.25 * turn_rate  # a fresh start would have 0


def test_a_reload_may_change_a_filters_settings_but_not_what_it_stores():
    car, tracker = world.line(10.0, 5.0, 2.0, 1.0), Tracker({"filter": particles()})
    messages = world.observe([car], 4.0)
    frames = world.follow(messages[:40], tracker)
    tracker.reconfigure({"filter": particles(proposal="extended", noise="student_t", moves=1, kld={})})
    with pytest.raises(ConfigError, match="needs a restart"):
        tracker.reconfigure({"filter": particles(count=500)})
    followed = world.judge(frames + world.follow(messages[40:], tracker), car)
    assert (followed.ids, followed.coverage) == ({1}, 1.0)
    assert followed.position_rmse < 0.2


def test_the_manuals_configurations_track():
    examples = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/filters.md").read_text(), re.DOTALL)
    assert examples
    car = world.line(10.0, 5.0, 2.0, 1.0)
    for text in examples:
        assert (
            world.judge(world.follow(world.observe([car], 2.0), parse_config(text)), car).position_rmse < 0.2
        )


@pytest.mark.parametrize("settings", FAMILIES.values(), ids=FAMILIES)
def test_wild_values_for_a_single_object_leave_the_covariance_positive(settings):
    for seed in range(4):
        probe = hostile.Probe(hostile.CONFIGS[2] | {"filter": settings})
        assert probe.tracker.config.tracker.single_object
        for data in hostile.stream(Random(seed), 500):
            probe.take(data)
            probe.check_picture()
