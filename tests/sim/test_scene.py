import json
import math
import subprocess
import sys
from itertools import islice, pairwise

import numpy as np
import pytest

from fusiond import load_config
from fusiond.sim import Scene

CLEAN = {"objects": 1, "spacing": 200, "clutter": 0, "lidar_detection": 1, "radar_detection": 1}


def states(frame):
    return np.array([[row[key] for key in ("px", "py", "vx", "vy")] for row in frame["tracks"]])


def residuals(scene, sensor):
    """Measured minus true, worked out from the truth and the poses alone."""
    truth = {round(frame["t"] - scene.start, 3): states(frame)[0] for frame in scene.truth()}
    pose, rows = dict.fromkeys(("x", "y", "yaw", "vx", "vy", "yaw_rate"), 0.0), []
    for message in scene.messages():
        if message["sensor"] == "ego":
            pose = message
        t = round(message["t"] - scene.start - scene.radar_clock * (sensor == "radar"), 3)
        frame = truth.get(t) if sensor == "lidar" else truth.get(round(t - 0.01, 3))
        if message["sensor"] != sensor or frame is None:
            continue
        if sensor == "lidar":
            c, s = math.cos(pose["yaw"]), math.sin(pose["yaw"])
            local = np.array([[c, s], [-s, c]]) @ (frame[:2] - [pose["x"], pose["y"]])
            rows.append(np.ravel([message["px"], message["py"]]) - local)
            continue
        # These sweeps come 10 ms after a line of truth and a pose.
        yaw = pose["yaw"] + 0.01 * pose["yaw_rate"]
        arm = (
            np.array([[math.cos(yaw), -math.sin(yaw)], [math.sin(yaw), math.cos(yaw)]])
            @ scene.radar_mount[:2]
        )
        velocity = frame[2:] - [pose["vx"], pose["vy"]]
        sight = frame[:2] - [pose["x"], pose["y"]] + 0.01 * velocity - arm
        velocity -= pose["yaw_rate"] * np.array([-arm[1], arm[0]])
        rho, phi = np.hypot(*sight), math.atan2(sight[1], sight[0]) - yaw - scene.radar_mount[2]
        turned = math.remainder(message["phi"][0] - phi, math.tau)
        rows.append([message["rho"][0] - rho, turned, message["rho_dot"][0] - sight @ velocity / rho])
    return np.array(rows)


@pytest.mark.parametrize("moving", [False, True])
def test_measurements_are_the_truth_plus_the_stated_noise(moving):
    scene = Scene(
        duration=150,
        moving=moving,
        radar_mount=(3, 1, 0.6),
        radar_clock=0.05,
        radar_std=(0.2, 0.02, 0.1),
        **CLEAN,
    )
    for sensor, std in (("lidar", (0.15, 0.15)), ("radar", scene.radar_std)):
        errors = residuals(scene, sensor) / std
        assert len(errors) > 400
        assert abs(errors.mean(axis=0)).max() < 0.15
        assert errors.std(axis=0) == pytest.approx(1, abs=0.12)


def test_heavy_tails():
    errors = residuals(Scene(duration=100, tail_dof=3, sensors="lidar", **CLEAN), "lidar") / 0.15
    assert (abs(errors) > 3.182).mean() == pytest.approx(0.05, abs=0.015)


def test_truth_moves_as_its_velocity_says():
    frames = list(Scene(objects=50, duration=20).truth())
    ids = np.array([[row["id"] for row in frame["tracks"]] for frame in frames])
    table = np.array([states(frame) for frame in frames])
    drift = np.diff(table[..., :2], axis=0) - 0.05 * (table[1:, :, 2:] + table[:-1, :, 2:])
    assert abs(drift[ids[1:] == ids[:-1]]).max() < 1e-3
    assert ids.max() == len(np.unique(ids)) > 60


def test_resembles_the_reference_scene(data):
    def summary(frames):
        tracks = [{row["id"]: complex(row["vx"], row["vy"]) for row in frame["tracks"]} for frame in frames]
        pairs = np.array([(a[id], b[id]) for a, b in pairwise(tracks) for id in a if id in b])
        change = abs(np.diff(pairs)) / 0.1
        reach = np.mean([np.hypot(*states(frame)[:, :2].T) for frame in frames])
        return abs(pairs).mean(), change.mean(), (change > 0.1).mean(), reach, len(set().union(*tracks))

    lines = (data / "scenes/traffic-100/truth.jsonl").read_text().splitlines()
    ours = np.mean([summary(list(Scene(seed=n, objects=100, duration=10).truth())) for n in range(4)], axis=0)
    assert ours == pytest.approx(summary([json.loads(line) for line in lines]), rel=0.25)


def test_scans_hold_the_seen_objects_and_the_clutter():
    sizes = [len(message["px"]) for message in Scene(objects=100, clutter=30, sensors="lidar").messages()]
    assert len(sizes) == 300
    assert np.mean(sizes) == pytest.approx(120, abs=1.5)


def test_delays_only_reorder():
    punctual = list(Scene(duration=3).messages())
    arrivals = list(Scene(duration=3, radar_delay=0.2, jitter=0.1).arrivals())
    late = [message for _, message in arrivals]
    assert late != punctual == sorted(late, key=lambda message: message["t"])
    assert [at for at, _ in arrivals] == sorted(at for at, _ in arrivals)
    for at, message in arrivals:
        assert -1e-6 < at - (message["t"] - 1.8e9) - 0.2 * (message["sensor"] == "radar") < 0.1


def test_forms_carry_the_same_numbers():
    lists, bins, single = (
        list(Scene(duration=1, form=form, sensors="radar", rho_dot=False).messages())
        for form in ("lists", "bins", "single")
    )
    assert list(lists[0]) == ["sensor", "t", "rho", "phi"]
    assert [np.frombuffer(message["phi"]).tolist() for message in bins] == [
        message["phi"] for message in lists
    ]
    assert [message["phi"] for message in single] == [phi for message in lists for phi in message["phi"]]


def test_an_endless_scene_streams_and_seeds_differ():
    endless = list(islice(Scene(duration=math.inf).messages(), 10))
    assert (
        endless == list(Scene(duration=1).messages())[:10] != list(Scene(seed=1, duration=1).messages())[:10]
    )


def simulate(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "fusiond", "simulate", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def test_command_writes_a_scene_without_numba_and_overwrites_nothing(tmp_path):
    result = simulate(
        tmp_path, "--duration", 1, "--moving", "--radar-mount", 1, 2, 0.5, "--radar-clock", 0.05
    )
    assert result.returncode == 0
    assert "numba" not in result.stderr
    config = load_config(tmp_path / "config.toml")
    assert config.pose_source == "ego"
    assert (config.sensors["radar"].mount.yaw, config.sensors["radar"].time_offset) == (0.5, -0.05)
    before = (tmp_path / "truth.jsonl").read_text()
    assert len(before.splitlines()) == 10
    assert "--force" in simulate(tmp_path).stderr
    assert (tmp_path / "truth.jsonl").read_text() == before


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [("--objects", -1, "--objects"), ("--duration", "inf", "endless"), ("--duration", "nan", "--duration")],
)
def test_command_names_a_bad_option(tmp_path, option, value, cause):
    result = simulate(tmp_path, option, value)
    assert result.returncode == 2
    assert cause in result.stderr.splitlines()[-1]
