"""The file commands on what a real daemon recorded."""

import shutil

import pytest
import tomli

from fusiond import Tracker
from fusiond.config import load_config
from fusiond.files.errors import InputError
from fusiond.files.readers import read_messages, trusted_config
from fusiond.files.recording import Start
from fusiond.sim import Scene
from tests.processes import Daemon

SCENE = Scene(seed=3, objects=5, duration=10.0, lidar_std=0.05)
MESSAGES = list(SCENE.messages())


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recording")
    with Daemon(SCENE.config(), "--record", folder) as daemon:
        daemon.send(MESSAGES)
    return folder


def tracked(config):
    tracker = Tracker(config)
    return [tracker.step(message).tracks for message in MESSAGES]


def test_a_recording_plays_under_its_own_configuration_unless_given_another(run, recording, tmp_path):
    (tmp_path / "defaults.toml").write_text("[tracker]")
    file = shutil.copy(next(recording.glob("*.mcap")), tmp_path / "misnamed.csv")
    for path in (recording, file):
        assert [line["tracks"] for line in run("track", path).lines] == tracked(SCENE.config())
    lines = run("track", recording, "--config", tmp_path / "defaults.toml").lines
    assert [line["tracks"] for line in lines] == tracked(None) != tracked(SCENE.config())


def test_a_recording_can_be_replayed_scored_and_tuned(run, recording):
    assert list(read_messages(recording)) == MESSAGES
    [result] = run("eval", recording, "--json").lines
    assert sum(sensor["fused"] for sensor in result["sensors"].values()) == len(MESSAGES)
    lidar = tomli.loads(run("tune", recording).out)["sensors"]["lidar"]
    assert lidar["fov"]["max_range"] == SCENE.config()["sensors"]["lidar"]["fov"]["max_range"]
    assert lidar["std"]["px"] == pytest.approx(0.05, rel=0.2)


def test_code_that_a_recording_names_is_not_run():
    config = load_config({"filter": {"motion": "theirs.py:move"}})
    with pytest.raises(InputError, match=r"filter\.motion names code to run; give .* --config"):
        trusted_config("theirs.mcap", Start(1, config))
