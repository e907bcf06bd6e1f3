"""The daemon as a user meets it: real processes on both sides."""

import json
import math
import os
import pty
import shutil
import signal
import subprocess
import sys
import time

import msgpack
import numpy as np
import pytest
import tomli
import zmq

import fusiond as package
from fusiond import wire
from fusiond.cli.replay import _on_time
from fusiond.client import NoDaemon, Receiver, Sender
from fusiond.sim import Scene
from tests.conftest import ROOT
from tests.processes import FUSIOND, Daemon, free_port, fusiond, wait_until

RUN_KEYS = {"epoch": 0, "seq": 0}  # a pause of the sender adds a stale picture, which takes a `seq`
CONSUMER = """
import json, sys, msgpack, zmq
socket = zmq.Context().socket(zmq.SUB)
socket.subscribe(b"tracks")
socket.connect(sys.argv[1])
socket.subscribe(b"status")
socket.recv_multipart()
socket.unsubscribe(b"status")
print("listening", flush=True)
while True:
    topic, body = socket.recv_multipart()
    picture = msgpack.unpackb(body)
    if topic == b"tracks" and not picture["stale"]:
        print(json.dumps(picture), flush=True)
"""


def lidar(t, **more):
    return {"sensor": "lidar", "t": t, "px": 5.0 + t, "py": 1.0} | more


def replayed(daemon, file, count, speed=0):
    """The first pictures that a plain consumer gets while a file is replayed."""
    command, heard = [sys.executable, "-c", CONSUMER, daemon.output], daemon.folder / "heard"
    with heard.open("w") as sink, subprocess.Popen(command, stdout=sink) as consumer:
        try:
            wait_until(heard.read_text)
            result = fusiond("replay", file, "--speed", speed, "--config", daemon.config)
            assert result.returncode == 0, result.stderr
            wait_until(lambda: heard.read_text().count("\n") > count)
        finally:
            consumer.kill()
    return [json.loads(line) | RUN_KEYS for line in heard.read_text().splitlines()[1 : count + 1]]


def test_a_plain_consumer_gets_from_replay_the_states_that_track_prints(data, run):
    (file,) = (data / "udacity").glob("obj_pose*")
    with Daemon(tomli.loads((ROOT / "config/udacity.toml").read_text()), tcp=True) as daemon:
        offline = [picture | RUN_KEYS for picture in run("track", file, "--config", daemon.config).lines]
        assert len(offline) == 500
        assert replayed(daemon, file, 500) == offline


def test_a_plain_consumer_gets_the_boxes_and_classes_of_a_real_drive(data, run):
    file = data / "real/kitti-07/messages.jsonl"
    with Daemon(tomli.loads(file.with_name("config.toml").read_text()), tcp=True) as daemon:
        offline = [picture | RUN_KEYS for picture in run("track", file, "--config", daemon.config).lines]
        assert replayed(daemon, file, len(offline)) == offline
    cars = [track for picture in offline for track in picture["tracks"] if track["class"] == "car"]
    assert len(cars) > 1500
    assert 3.5 < np.median([car["length"] for car in cars]) < 4.5
    assert len({car["length"] for car in cars}) > 500


def test_real_sweeps_in_real_time_give_the_tracks_that_their_recording_gives(data, run, tmp_path):
    scene, sweeps = data / "real/kitti-sweeps", 30
    lines = (scene / "messages.jsonl").read_text().splitlines(keepends=True)[: 2 * sweeps]
    (tmp_path / "part.jsonl").write_text("".join(lines))
    (tmp_path / "sweeps").mkdir()
    for line in lines[1::2]:
        shutil.copy(scene / json.loads(line)["points"], tmp_path / "sweeps")
    with Daemon(tomli.loads((scene / "config.toml").read_text()), "--record", tmp_path / "record") as daemon:
        live = replayed(daemon, tmp_path / "part.jsonl", sweeps, speed=1)
        status = daemon.status()
    assert (status["fused"], status["shed"]) == (len(lines), 0)
    assert len(live[-1]["tracks"]) > 3
    assert [picture | RUN_KEYS for picture in run("track", tmp_path / "record").lines] == live


def test_every_topic_carries_what_the_engine_gives():
    scene = Scene(seed=3, objects=12, duration=2, moving=True, form="bins")
    tracker, places = package.Tracker(scene.config()), []
    for message in scene.messages():
        if scan := tracker.feed(message):
            places.append((message["sensor"], tracker.place(scan)))
    expected = tracker.picture()
    with (
        Daemon(scene.config()) as daemon,
        daemon.receiver("tracks") as tracks,
        daemon.receiver("columns") as columns,
        daemon.receiver("detections") as detections,
    ):
        daemon.send(scene.messages())
        picture = next(picture for picture in tracks if picture["t"] == expected.t)
        table = next(table for table in columns if table["seq"] == picture["seq"])
        for sensor, placed in places:
            seen = detections.receive(60)
            assert (seen["sensor"], seen["px"], seen["py"]) == (sensor, *placed.T.tolist())
        status = daemon.status()
        assert len(picture["tracks"]) >= 10
        for track, wanted in zip(picture["tracks"], expected.tracks, strict=True):
            assert (track["id"], track["px"]) == (wanted["id"], pytest.approx(wanted["px"], abs=1e-3))
        assert wire.tracks_in(table) == picture["tracks"]
        assert status["platform"]["x"] == tracker.platform.x
        assert status["received"] == status["fused"] == len(list(scene.messages()))
        assert 0 < status["latency"]["p50"] <= status["latency"]["p99"]

        assert picture["platform"] == pytest.approx(expected.platform.to_message())


def test_bad_input_is_counted_by_cause_and_logged_sparingly():
    pack = msgpack.packb
    bad = {
        "not_msgpack": [b'{"sensor": "lidar"}'],
        "not_a_map": [pack([1, 2])],
        "repeated_key": [b"\x82" + 2 * (pack("sensor") + pack("lidar"))],
        "too_many_frames": [b"a", b"b", pack(lidar(9.0))],
        "missing_field": [pack({"sensor": "lidar", "t": 1.0, "px": 1.0})],
        "not_finite": [pack(lidar(1.0, px=math.nan))],
        "negative_range": [pack({"sensor": "radar", "t": 1.0, "rho": -1.0, "phi": 0.0})],
        "unequal_columns": [pack(lidar(1.0, px=[1.0, 2.0], py=[1.0]))],
        "unknown_sensor": [pack(lidar(1.0, sensor="\x1b[2Jsonar"))],
        "time_unit": [pack(lidar(1.7e12))],
    }
    good = [[pack(lidar(1.0, rhodot=1))], [b"a topic", pack(lidar(1.1, rhodot=1))], [b"", pack(lidar(1.2))]]
    with Daemon() as daemon, zmq.Context() as context, context.socket(zmq.XPUB) as socket:
        socket.connect(daemon.input)
        assert socket.recv() == b"\x01"
        for frames in [*list(bad.values()) * 50, *good]:
            socket.send_multipart(frames)
        status = daemon.status(lambda status: status["fused"] == 3)
        assert status["refused"] == dict.fromkeys(bad, 50)
        assert status["received"] == 503
        assert daemon.stop(signal.SIGINT) == 0
        assert sorted(line["cause"] for line in daemon.logs("refused")) == sorted(bad)
        assert len(daemon.logs("unknown key")) == 1
        assert daemon.logs()[-1]["event"] == "stopped"
        assert not os.path.exists(daemon.input.removeprefix("ipc://"))


def test_senders_and_consumers_start_first_and_outlast_a_restart():
    daemon = Daemon({"tracker": {"single_object": True}})
    with Sender(daemon.input, wait=0) as sender, Receiver(daemon.output, wait=0) as receiver:
        assert not sender.send(lidar(0.0))
        assert sender.dropped == 1
        times = (n / 50 for n in range(1, 10**6))

        def answer():
            sender.send(lidar(next(times), px=np.array([5.0]), py=np.float32([1.0])))
            return receiver.receive(0.01)

        with daemon:
            first = wait_until(answer)
            assert first["tracks"][0]["px"] == 5.0
            daemon.stop(signal.SIGKILL)
            daemon.start()
            wait_until(lambda: (answer() or first)["epoch"] != first["epoch"])


def test_commands_show_a_running_daemon():
    tables = {"tracker": {"single_object": True}, "sensors": {"li\x1bdar": {"kind": "lidar"}}}
    with Daemon(tables) as daemon, daemon.sender() as sender:
        unheard = fusiond("status", "--config", daemon.config)
        assert unheard.returncode == 1
        assert "li\\x1bdar  never heard" in unheard.stdout
        times = (n / 50 for n in range(10**6))

        def while_sending(*arguments, stdout=subprocess.PIPE):
            with subprocess.Popen(
                [*FUSIOND, *arguments, "--endpoint", daemon.output], stdout=stdout
            ) as process:
                wait_until(
                    lambda: sender.send(lidar(next(times), sensor="li\x1bdar")) and process.poll() is not None
                )
                assert process.returncode == 0
                return process.stdout and [json.loads(line) for line in process.stdout]

        first, second = while_sending("echo", "--count", "2")
        assert second["seq"] == first["seq"] + 1
        assert while_sending("echo", "--count", "1", "--topic", "columns")[0]["id"] == [
            first["tracks"][0]["id"]
        ]
        assert while_sending("status", "--json")[0]["healthy"]
        screen, terminal = pty.openpty()
        for topic, heading in (("columns", b"speed"), ("detections", b"detections 1")):
            while_sending("echo", "--count", "1", "--topic", topic, stdout=terminal)
            shown = os.read(screen, 10000)
            assert heading in shown
            assert b"li\\x1bdar" in shown


def test_replay_keeps_the_recorded_pace_but_waits_out_no_wild_time(tmp_path):
    times = [0.0, 0.2, 5e6, 0.4, 0.6, 1.6]
    (tmp_path / "in.jsonl").write_text("".join(json.dumps(lidar(t)) + "\n" for t in times))
    with zmq.Context() as context, context.socket(zmq.SUB) as plain:
        plain.subscribe(b"")
        endpoint = f"tcp://127.0.0.1:{plain.bind_to_random_port('tcp://127.0.0.1')}"
        with subprocess.Popen(
            [*FUSIOND, "replay", tmp_path / "in.jsonl", "--speed", "2", "--endpoint", endpoint]
        ) as replay:
            assert msgpack.unpackb(plain.recv())["t"] == 0.0
            assert [msgpack.unpackb(plain.recv())["t"] for _ in times[1:]] == times[1:]
    assert replay.returncode == 0
    began = time.monotonic()
    assert len(list(_on_time(map(lidar, times), 4.0))) == 6
    assert time.monotonic() - began >= 1.4 / 4


@pytest.mark.parametrize("command", ["status", "echo", "replay"])
def test_commands_say_when_no_daemon_listens_and_import_no_numba(command, tmp_path):
    (tmp_path / "in.jsonl").write_text(json.dumps(lidar(0.0)))
    arguments = [tmp_path / "in.jsonl"] if command == "replay" else []
    arguments += ["--endpoint", f"ipc://{tmp_path.parent}/none", "--timeout", 0.1]
    result = fusiond(command, *arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("fusiond: no daemon is listening")
    assert "zmq" in result.stderr
    assert "numba" not in result.stderr


def test_the_client_names_a_bad_endpoint():
    with pytest.raises(NoDaemon, match="neither tcp"):
        Sender(f"127.0.0.1:{free_port()}")


def test_check_prints_a_configuration_that_loads_and_names_a_bad_key(tmp_path):
    printed = fusiond("check", ROOT / "config/udacity.toml").stdout
    assert package.load_config(tomli.loads(printed)) == package.load_config(ROOT / "config/udacity.toml")
    (tmp_path / "bad.toml").write_text("[input]\nbnid = []\n")
    for command in ("check", "run"):
        result = fusiond(command, "--config", tmp_path / "bad.toml")
        assert (result.returncode, result.stderr) == (
            2,
            f"fusiond: {tmp_path}/bad.toml: input.bnid: unknown key\n",
        )
