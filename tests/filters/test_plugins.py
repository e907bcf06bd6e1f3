"""Users' functions: the manual's examples, and copies of built-in parts, which must give the same numbers."""

import re
import runpy

import numpy as np
import pytest

from fusiond import Tracker
from fusiond.config import ConfigError, load_config
from fusiond.config.sensors import CustomSensor
from fusiond.filters import build_estimator
from tests.conftest import ROOT
from tests.filters import driver
from tests.filters.problems import ASKEW, FAMILIES, GAUSSIAN_FILTERS, circle, observe, particles, rms
from tests.tracking import world

P0 = np.diag([0.1, 0.1, 1.0, 1.0])
FUNCTIONS = """
import cmath, math
from numba import njit

@njit
def length(x, y):
    return math.hypot(x, y)

def radar(state):
    px, py, vx, vy = state
    return length(px, py), math.atan2(py, px), (px * vx + py * vy) / length(px, py)

def turn(state, dt):
    px, py, vx, vy, rate = state
    half = cmath.rect(1.0, rate * dt / 2)
    chord = complex(vx, vy) * half * (2 * half.imag / rate if rate else dt)
    v = complex(vx, vy) * half * half
    return px + chord.real, py + chord.imag, v.real, v.imag, rate

def fussy(state):
    if state[1] > 0:
        raise ValueError("out of my range")
    return (state[0],)

def scalar(state):
    return state[0]

def hopeless(state, dt):
    return state[7 + int(dt)], 0.0, 0.0, 0.0

def lazy(weights, uniforms, ancestors):
    ancestors[:] = 0
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The files that the manual lists, and FUNCTIONS as mine.py."""
    folder, manual = tmp_path_factory.mktemp("plugins"), (ROOT / "docs/plugins.md").read_text()
    for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", manual, re.DOTALL):
        (folder / name).write_text(text)
    (folder / "mine.py").write_text(FUNCTIONS)
    (folder / "broken.py").write_text("def f(:")
    return folder


def test_the_manuals_bearing_only_sensor(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    runpy.run_path("try_camera.py")
    without, with_camera = map(float, re.findall(r"error (\S+) m", capsys.readouterr().out))
    assert with_camera < without / 4


@pytest.mark.parametrize("settings", FAMILIES.values(), ids=FAMILIES)
def test_a_late_bearing_only_sensor_on_a_turning_platform_helps_every_filter(folder, settings):
    cars, mount = (world.line(-40, -8, 1, 3), world.line(30, 30, -4, 1)), {"x": 1.0, "y": 0.5, "yaw": 2.0}
    sensors = world.Sensor("radar"), world.Sensor("camera", "lidar", phase=0.05, mount=mount)
    messages = world.observe(cars, 6.0, sensors, platform=world.circling(3.0, 0.2), pose_period=0.05)
    radar_only = [message for message in messages if message["sensor"] != "camera"]
    for message in messages:
        if message["sensor"] == "camera":
            message["azimuth"] = np.arctan2(message.pop("py"), message.pop("px")).tolist()
    camera = {"kind": "custom", "model": f"{folder}/camera.py:bearing", "std": {"azimuth": 0.004}}
    tables = {**world.MOVING, "camera": {**camera, "angles": ["azimuth"], "mount": mount}}
    late = world.delayed(messages, lambda message: 0.12 * (message["sensor"] == "camera"))
    alone, both = (world.follow(each, {"filter": settings, "sensors": tables}) for each in (radar_only, late))
    assert len(world.ids(both)) == 2
    assert both[-1].tracks[0]["sensors"] == ["radar", "camera"]
    errors = [sum(world.judge(frames, car).position_rmse for car in cars) for frames in (alone, both)]
    assert errors[1] < 0.6 * errors[0]


def test_the_manuals_motion_model_learns_and_publishes_its_own_state(folder):
    def glider(t):
        speed = 20 * np.exp(-0.3 * t)
        return np.array([(20 - speed) / 0.3, 15.0, speed, 0.0])

    (track,) = world.follow(world.observe([glider], 5.0), folder / "drag.toml")[-1].tracks
    assert track["drag"] == pytest.approx(0.3, abs=0.03)


def test_the_manuals_resampler_equals_the_built_in_one(folder):
    messages = world.observe([world.line(10, 5, 2, 1)], 2.0)
    configs = folder / "resample.toml", {"filter": particles(resampler="stratified")}, {"filter": particles()}
    own, same, other = (world.states(world.follow(messages, config)[-1]) for config in configs)
    np.testing.assert_allclose(own, same, rtol=1e-9)
    assert (own != other).all()


@pytest.mark.parametrize(
    "settings",
    [*GAUSSIAN_FILTERS.values(), particles(), particles(proposal="unscented")],
    ids=[*GAUSSIAN_FILTERS, "bootstrap", "unscented"],
)
def test_a_copy_of_the_radar_model_equals_it(folder, settings):
    truth = circle(0.1, 12)
    problem = observe(truth, 0.1, np.random.default_rng(0), ("radar",), ASKEW)
    std = dict.fromkeys(("a", "b", "c"), 1.0)
    look = driver.make_look(CustomSensor(model=f"{folder}/mine.py:radar", std=std, angles=["b"]), **ASKEW)
    own = driver.run(settings, truth[0], P0, [look], problem.steps)
    np.testing.assert_allclose(own.x, problem.run(settings, truth[0], P0).x, atol=1e-6)


@pytest.mark.parametrize("settings", [{"kind": "ukf"}, particles()], ids=["ukf", "particle"])
def test_a_copy_of_the_turn_model_equals_it(folder, settings):
    truth, drift = circle(0.1, 12), {"std": 0.3, "density": 0.0}
    problem = observe(truth, 0.1, np.random.default_rng(1))
    own, built_in = (
        problem.run(settings | motion, truth[0], P0)
        for motion in (
            {"motion": f"{folder}/mine.py:turn", "states": {"yaw_rate": drift}},
            {"motion": "coordinated_turn", "turn_rate": drift},
        )
    )
    np.testing.assert_allclose(own.x, built_in.x, atol=1e-6)
    np.testing.assert_allclose(own.fields["yaw_rate"], built_in.fields["turn_rate"], atol=1e-6)


@pytest.mark.parametrize("settings", FAMILIES.values(), ids=FAMILIES)
def test_a_model_that_raises_costs_only_its_own_detections(folder, settings):
    car, gauge = world.line(20, -6, 1, 3), {"kind": "custom", "model": f"{folder}/mine.py:fussy"}
    messages = world.observe([car], 4.0, world.LIDAR)
    messages += [{"sensor": "gauge", "t": t, "x": [car(t)[0]]} for t in np.arange(0.05, 4, 0.1).tolist()]
    config = {
        "filter": settings,
        "sensors": {"lidar": {"kind": "lidar"}, "gauge": gauge | {"std": {"x": 0.1}}},
    }
    frames = world.follow(world.delayed(messages, lambda message: 0), config)
    followed = world.judge(frames, car)
    assert (len(world.ids(frames)), followed.coverage) == (1, 1.0)
    assert rms(world.states(frames[-1]) - car(frames[-1].t)) < 1.0


@pytest.mark.parametrize(
    ("model", "complaint"),
    [
        ("absent.py:f", "cannot load .*absent.py: FileNotFoundError"),
        ("broken.py:f", "cannot load .*SyntaxError"),
        ("mine.py:absent", "has no function absent"),
        ("mine.py:scalar", r"cannot compile scalar as f\(state\) returning a tuple of 1"),
    ],
)
def test_a_bad_measurement_model_is_refused_by_its_key_and_a_reload_changes_nothing(folder, model, complaint):
    tracker, sensor = Tracker(), {"kind": "custom", "model": f"{folder}/{model}", "std": {"x": 1.0}}
    with pytest.raises(ConfigError, match=f"sensors.gauge.model: .*{complaint}"):
        tracker.reconfigure({"sensors": {"lidar": {"kind": "lidar"}, "gauge": sensor}})
    assert tracker.config == load_config()


def test_a_motion_model_or_resampler_that_cannot_work_is_refused(folder):
    for settings, complaint in (
        (
            {"motion": f"{folder}/mine.py:hopeless"},
            "filter.motion: it fails on every state tried.*IndexError",
        ),
        (particles(resampler=f"{folder}/mine.py:lazy"), "filter.particle.resampler: .* it chose ancestors"),
    ):
        with pytest.raises(ConfigError, match=complaint):
            build_estimator(load_config({"filter": settings}).filter)
