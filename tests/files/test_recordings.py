"""The file commands on what a real daemon recorded."""

import shutil

import msgpack
import pytest
import tomli
from mcap.reader import make_reader
from mcap.writer import Writer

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


@pytest.fixture(scope="module")
def two_runs(recording, tmp_path_factory):
    """The recording, a second run with a noisier lidar, a third without input, and another program's file."""
    folder = shutil.copytree(recording, tmp_path_factory.mktemp("runs") / "folder")
    for messages in (SCENE.model_copy(update={"lidar_std": 0.2}).messages(), []):
        with Daemon(SCENE.config(), "--record", folder) as daemon:
            daemon.send(messages)
    foreign = Writer(str(folder / "camera.mcap"))
    foreign.start()
    foreign.add_message(foreign.register_channel("/input", "json", 0), 0, b"{}", 0)
    foreign.finish()
    return folder


def test_tune_takes_the_newest_run_says_so_and_takes_another_on_request(run, two_runs):
    def lidar_std(outcome):
        return tomli.loads(outcome.out)["sensors"]["lidar"]["std"]["px"]

    newest = run("tune", two_runs)
    assert "taking run 2 of 3" in newest.err
    assert "camera.mcap: skipped" in newest.err
    assert lidar_std(newest) == pytest.approx(0.2, rel=0.2)
    assert lidar_std(run("tune", two_runs, "--run", 1)) == pytest.approx(0.05, rel=0.2)
    status, _, err = run("tune", two_runs, "--run", 4)
    assert status == 2
    assert "has no run 4, only 1 from 2" in err


def test_track_takes_the_runs_in_turn_unless_one_is_chosen(run, two_runs):
    whole = run("track", two_runs)
    assert "holds 3 runs" in whole.err
    first, second = (run("track", two_runs, "--run", choice).lines for choice in (1, "newest"))
    assert whole.lines == first + second
    assert first[0]["epoch"] < second[0]["epoch"]


def test_the_released_recording_opens_whole(run, data):
    folder = data / "released/a62817d/recording"
    with next(folder.glob("*.mcap")).open("rb") as stream:
        found = make_reader(stream).iter_messages(["/input"], log_time_order=False)
        sent = [msgpack.unpackb(message.data) for _, _, message in found]
    assert list(read_messages(folder)) == sent
    outcome = run("track", folder)
    assert len(outcome.lines) == sum("yaw" not in message for message in sent) > 100
    assert outcome.lines[-1]["tracks"]
    assert "not fused" not in outcome.err
