"""Other people's bags, and real scenes written as bags, from the command line to tracks."""

import json

import numpy as np
import pytest
import tomli

from fusiond.files.readers import read_messages
from scripts import reference
from tests import targets
from tests.processes import Daemon, fusiond
from tests.ros import bags

TRACKED = ["model-cars.bag", "ouster.mcap", "sick.bag", "samples/types-mcap", "samples/types-sqlite3"]
REFUSED = {
    "husky.bag": "or Detection3DArray to track; its topics are /fix",
    "tilt-laser.bag": "/scan: by tf its scan plane is swung up and down",
    "samples/example-bz2.bag": "/tf (2688 tf/tfMessage)",
    "samples/example-lz4.bag": "/turtle1/pose (1344 turtlesim/Pose)",
    "samples/example-unsorted-chunks.bag": "/foo (3 std_msgs/String)",
    "samples/no-messages.bag": "holds no message",
    "samples/split-mcap": "/AAA (804 std_msgs/String)",
    "samples/split-sqlite3": "/AAA (804 std_msgs/String)",
}


@pytest.mark.parametrize("name", TRACKED)
def test_a_bag_is_tracked_without_a_configuration_as_init_would_have_it(run, data, tmp_path, name):
    guessed = run("track", data / "bags" / name)
    assert len(guessed.lines) >= 2
    assert "using /" in guessed.err
    assert "not fused" not in guessed.err
    (tmp_path / "mine.toml").write_text(run("init", data / "bags" / name).out)
    assert run("track", data / "bags" / name, "--config", tmp_path / "mine.toml").out == guessed.out


@pytest.mark.parametrize("name", REFUSED)
def test_or_gets_one_sentence(run, data, name):
    result = run("track", data / "bags" / name)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert REFUSED[name] in result.err


def test_walkers_are_tracked_and_walls_stay_still(run, data):
    """In a plot of all its returns, people walk on an open floor, and all that is fixed lies beyond it."""

    def on_the_floor(places, margin=0.0):
        return (
            (places.real > 0.3 - margin) & (places.real < 3.75 + margin) & (abs(places.imag) < 3.3 + margin)
        )

    _, scans, _ = bags.read(data / "bags/people.bag")
    beams = np.exp(1j * (scans[0]["phi_start"] + scans[0]["phi_step"] * np.arange(512)))
    covered, walking, astray, ids = [], 0, 0, set()
    for picture, scan in zip(run("track", data / "bags/people.bag").lines, scans, strict=True):
        tracks, legs = picture["tracks"], scan["ranges"] * beams
        places = np.array([complex(track["px"], track["py"]) for track in tracks], complex)
        fast = np.array([np.hypot(track["vx"], track["vy"]) > 0.3 for track in tracks], bool)
        covered += [*(abs(legs[on_the_floor(legs), None] - places).min(axis=1, initial=9) < 0.6)]
        walking += (fast & on_the_floor(places, 0.2)).sum()
        astray += (fast & ~on_the_floor(places, 0.2)).sum()
        ids |= {track["id"] for track, moves in zip(tracks, fast, strict=True) if moves}
    assert np.mean(covered) > 0.9
    assert 1.8 * len(scans) < walking < 3 * len(scans)  # three people, who stand for the first and last 10 s
    assert astray < 0.01 * walking
    assert len(ids) < 20


def as_bag(scene, path, form):
    """The scene as drivers would publish it, recorded 30 ms late."""
    sensors = tomli.loads((scene / "config.toml").read_text())["sensors"]
    links = [("base_link", name, x.get("mount", {})) for name, x in sensors.items() if x["kind"] != "pose"]

    def records():
        for number, message in enumerate(read_messages(scene / "messages.jsonl")):
            name, t = message.pop("sensor"), message.pop("t")
            if not number:
                yield t, "/tf_static", bags.tf(t, *links)
            if sensors[name]["kind"] == "pose":
                yield t + 0.03, "/odom", bags.odometry(t, **message)
            elif "points" in message:
                points = message["points"]
                points = points if isinstance(points, np.ndarray) else bags.points_of(message)
                yield t + 0.03, f"/{name}/points", bags.cloud(t, name, points[:, :3])
            else:
                yield (
                    t + 0.03,
                    f"/{name}",
                    (bags.radar_scan if "rho" in message else bags.boxes)(t, name, message),
                )

    return bags.write_bag(path, records(), form)


@pytest.mark.parametrize(
    ("name", "form", "reached"), [("kitti-sweeps", "mcap", 42), ("nuscenes-1094", "sqlite3", 335)]
)
def test_a_scene_scores_as_a_bag_what_it_does_as_json_lines(run, data, tmp_path, name, form, reached):
    judge_scene, scene = reference.program("judge").judge_scene, data / "real" / name
    bag, config = as_bag(scene, tmp_path / "bag", form), ["--config", scene / "config.toml"]
    plain, given, guessed = (
        judge_scene(scene, run("track", *arguments).lines)
        for arguments in ([scene / "messages.jsonl", *config], [bag, *config], [bag])
    )
    assert plain["missed"] < 0.5 * plain["objects"]
    assert given["errors"] == pytest.approx(plain["errors"], rel=0.02)
    # A bag lacks the detector's neutral score, which has to be learnt.
    targets.at_most(guessed["errors"], 1.02 * plain["errors"], reached=reached)


def test_eval_tune_and_replay_take_a_bag(run, data):
    bag = data / "bags/model-cars.bag"
    assert json.loads(run("eval", bag, "--json").out)["sensors"]["laser"]["fused"] == 219
    tuned = run("tune", bag)
    assert tomli.loads(tuned.out)["sensors"]["laser"]["topic"] == "/scan", tuned.err
    with Daemon(tomli.loads(run("init", bag).out)) as daemon:
        assert fusiond("replay", bag, "--config", daemon.config, "--speed", 0).returncode == 0
        assert daemon.status()["sensors"]["laser"]["fused"] == 219
