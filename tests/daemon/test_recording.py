"""Recordings of real daemons."""

import json
import os
import random
import shutil
import signal
from pathlib import Path

import msgpack
import numpy as np
import pytest
from mcap.reader import make_reader

from fusiond.config import load_config
from fusiond.daemon.recorder import MAX_WAITING_BYTES, Recorder
from fusiond.files.errors import InputError
from fusiond.files.recording import Reload, Start, read_recording
from fusiond.messages import MAX_POINTS
from fusiond.sim import Scene
from tests.processes import Daemon, fusiond, wait_until


def scans(first, last):
    return [{"sensor": "lidar", "t": n / 10, "px": [5.0 + n / 10], "py": [1.0]} for n in range(first, last)]


def inputs(path, warnings=None):
    records = read_recording(path, None if warnings is None else warnings.append)
    return [record for record in records if not isinstance(record, Start | Reload)]


def written(folder):
    try:
        return len(inputs(folder))
    except InputError:  # not even the first file's start, yet
        return 0


def writer_of(daemon):
    pid = daemon.process.pid
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text())


@pytest.mark.parametrize("form", ["bins", "single"])
def test_track_gives_the_live_states_through_late_data_bursts_reloads_and_rotation(form, tmp_path):
    scene = Scene(seed=5, objects=10, duration=6, jitter=0.2, form=form)
    messages = list(scene.messages())
    half = len(messages) // 2
    tables = scene.config() | {"record": {"file_mb": 0.01}, "output": {"queue": 100_000}}
    with Daemon(tables, "--record", tmp_path) as daemon, daemon.receiver() as receiver:
        daemon.send([*messages[:half], {"sensor": "sonar"}])
        assert daemon.reload(tables | {"filter": {"accel_density": 4.0}})["event"] == "reloaded"
        with daemon.sender() as sender:  # not paced, so the daemon draws fewer pictures than `track` does
            for first in range(half, len(messages), 100):
                for message in messages[first : first + 100]:
                    sender.send(message)
                sender.flush()
        assert daemon.status()["shed"] == 0
        live = [picture for picture in iter(lambda: receiver.receive(0.2), None) if picture["tracks"]]
    assert len(list(tmp_path.glob("*.mcap"))) > 2
    result = fusiond("track", tmp_path)
    assert result.returncode == 0, result.stderr

    def states(picture):
        # A burst of late detections is replayed once live, and once for each by `track`, which can number
        # new tracks differently.
        tracks = [track | {"id": 0} if form == "single" else track for track in picture["tracks"]]
        return json.dumps([picture["epoch"], picture["t"], tracks])

    offline = {states(json.loads(line)) for line in result.stdout.splitlines()}
    assert len(live) > 40
    missing = [picture["t"] for picture in live if states(picture) not in offline]
    assert missing == []


def test_what_cannot_be_fused_is_kept_as_received_and_any_mcap_reader_opens_it(tmp_path):
    with Daemon({"record": {"directory": str(tmp_path)}}) as daemon, daemon.sender() as sender:
        sender.socket.send(b"\xc1 no msgpack")
        sender.send(scans(0, 1)[0])
        sender.flush()
    (file,) = tmp_path.glob("*.mcap")
    assert file.stat().st_mode & 0o007 == 0
    with file.open("rb") as stream:
        found = {channel.topic: message.data for _, channel, message in make_reader(stream).iter_messages()}
    assert found["/undecodable"] == b"\xc1 no msgpack"
    assert found["/input"] == msgpack.packb(scans(0, 1)[0])
    assert json.loads(found["/config"])["config"]["input"]["bind"] == [daemon.input]


def test_killing_daemon_and_writer_loses_nothing_older_than_a_status(tmp_path):
    with Daemon({}, "--record", tmp_path) as daemon:
        wait_until(lambda: daemon.status()["recording"]["file"])
        daemon.send(scans(0, 50))
        wait_until(lambda: written(tmp_path) == 50)  # without any request to flush
        os.kill(writer_of(daemon), signal.SIGKILL)
        daemon.stop(signal.SIGKILL)
        warnings = []
        assert inputs(tmp_path, warnings) == scans(0, 50)
        assert "unfinished" in warnings[0]
        daemon.start().send(scans(0, 5))
        finished = tmp_path / daemon.wait_for_log("finished an interrupted recording")["file"]
    with finished.open("rb") as stream:
        assert make_reader(stream).get_summary().statistics.message_count == 51
    assert inputs(tmp_path) == scans(0, 50) + scans(0, 5)
    assert sum(isinstance(record, Start) for record in read_recording(tmp_path, None)) == 2


def test_a_disk_that_fails_or_stalls_is_reported_and_tracking_goes_on(tmp_path):
    folder = tmp_path / "blocked" / "recordings"
    folder.parent.write_text("a file where a folder should be")

    def recording_says(problem):
        return daemon.status(lambda status: status["recording"]["problem"] == problem)

    with Daemon({}, "--record", folder) as daemon:
        daemon.send(scans(0, 10))
        daemon.status(lambda status: status["recording"]["lost"] == 10)
        status = recording_says("Not a directory")
        assert status["fused"] == 10
        assert "recording: Not a directory" in status["problems"]
        folder.parent.unlink()
        wait_until(lambda: daemon.send([{}]) or daemon.status()["recording"]["problem"] is None)

        os.kill(writer := writer_of(daemon), signal.SIGSTOP)
        try:
            daemon.send([scan | {"padding": bytes(100_000)} for scan in scans(10, 20)])
            assert recording_says("the disk is too slow")["fused"] == 20
        finally:
            os.kill(writer, signal.SIGCONT)
        recording_says(None)

        os.kill(writer, signal.SIGKILL)
        recording_says("the writing process ended")
        daemon.send(scans(20, 25))
        assert [line["level"] for line in daemon.logs("recording fails")][:2] == ["error", "error"]
    warnings = []
    assert [message["t"] for message in inputs(folder, warnings) if message] == [
        n / 10 for n in range(10, 25)
    ]
    assert "messages are missing before the first" in warnings[0]


def test_what_a_dying_writer_had_not_written_is_counted(tmp_path):
    with Daemon({}, "--record", tmp_path) as daemon:
        daemon.status(lambda status: status["recording"]["file"])
        os.kill(writer := writer_of(daemon), signal.SIGSTOP)
        daemon.send(scans(0, 7))
        os.kill(writer, signal.SIGKILL)
        assert daemon.wait_for_log("recording again")["lost"] == 7
        daemon.stop()
        assert daemon.logs("recording is incomplete")[0]["lost"] == 7


def test_a_deleted_file_is_noticed_without_further_input_and_recording_goes_on(tmp_path):
    with Daemon({}, "--record", tmp_path / "runs") as daemon:
        daemon.send(scans(0, 10))
        wait_until(lambda: written(tmp_path / "runs") == 10)
        shutil.rmtree(tmp_path / "runs")
        assert "was deleted" in daemon.wait_for_log("recording fails")["detail"]
        daemon.send(scans(10, 20))
        assert daemon.status()["recording"]["lost"] == 10
    assert inputs(tmp_path / "runs") == scans(10, 20)


def test_a_message_of_64_mib_and_a_stream_of_sweeps_are_recorded_whole(tmp_path):
    noise = np.random.default_rng(0).bytes(64 << 20)
    sizes = [64 << 20] + [4 << 20] * 10
    recorder = Recorder(tmp_path, load_config(), 1)
    for size in sizes:
        recorder.add_input(memoryview(noise)[:size])
        recorder.flush(1)
    recorder.close()
    assert recorder.status()["lost"] == 0
    found = []
    for file in sorted(tmp_path.glob("*.mcap")):
        with file.open("rb") as stream:
            for _, _, message in make_reader(stream, validate_crcs=True).iter_messages(["/input"]):
                assert noise.startswith(message.data)
                found.append(len(message.data))
        file.unlink()
    assert found == sizes


def test_a_stalled_disk_holds_a_bounded_number_of_sweeps_and_counts_the_rest(tmp_path):
    recorder, sweep = Recorder(tmp_path, load_config(), 1), bytes(4 << 20)
    os.kill(writer := recorder._writer.process.pid, signal.SIGSTOP)
    for _ in range(100):
        recorder.add_input(sweep)
        recorder.flush(1)
    os.kill(writer, signal.SIGCONT)
    recorder.close()
    assert recorder.status()["lost"] == 100 - written(tmp_path) == 100 - MAX_WAITING_BYTES // len(sweep)


def test_a_long_run_stops_at_the_quota_says_so_and_leaves_the_earlier_run(tmp_path):
    noise = random.Random(0)
    with Daemon({"record": {"quota_mb": 0.1}}, "--record", tmp_path) as daemon:
        daemon.send(scans(0, 10))
        daemon.stop()
        earlier = {file: file.read_bytes() for file in tmp_path.iterdir()}
        daemon.start().send([scan | {"padding": noise.randbytes(2000)} for scan in scans(0, 100)])
        assert "record.quota_mb is used up" in daemon.wait_for_log("recording fails")["detail"]
        status = daemon.status(lambda status: status["recording"]["lost"] + written(tmp_path) == 110)
        assert status["fused"] == 100
        assert any("recording has stopped" in problem for problem in status["problems"])
    assert earlier
    assert {file: file.read_bytes() for file in earlier} == earlier


def test_the_largest_cloud_goes_through_socket_and_recording_unchanged(tmp_path):
    points = np.zeros((MAX_POINTS, 8), "<f4")
    points[:, :3] = np.random.default_rng(0).uniform((-50, -50, -2), (50, 50, -1.9), (MAX_POINTS, 3))
    cloud = {"sensor": "roof", "t": 0.0, "points": points.tobytes(), "point_step": 32}
    with Daemon(
        {"sensors": {"roof": {"kind": "lidar", "reports": "points"}}}, "--record", tmp_path
    ) as daemon:
        daemon.send([cloud])
        assert daemon.status()["fused"] == 1
    [recorded] = inputs(tmp_path)
    assert (recorded | {"points": bytes(recorded["points"])} == cloud) is True  # without a diff of 64 MB
