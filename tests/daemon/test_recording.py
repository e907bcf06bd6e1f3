"""Recordings of real daemons, and the archive under its quota."""

import json
import os
import random
import signal
from pathlib import Path

import msgpack
import pytest
from mcap.reader import make_reader

from fusiond.daemon.archive import Archive
from fusiond.files.errors import InputError
from fusiond.files.recording import Reload, Start, read_recording
from fusiond.sim import Scene
from tests.processes import Daemon, fusiond, wait_until

CONFIG = json.dumps({"reloads": 0, "config": {}}).encode()


def scans(first, last):
    return [{"sensor": "lidar", "t": n / 10, "px": [5.0 + n / 10], "py": [1.0]} for n in range(first, last)]


def inputs(path, warnings=None):
    records = read_recording(path, None if warnings is None else warnings.append)
    return [record for record in records if not isinstance(record, Start | Reload)]


def writer_of(daemon):
    pid = daemon.process.pid
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text())


def archived(folder, batches, quota=1 << 30, run=1):
    """Writes batches of ten messages that do not compress, checking the quota after each."""
    archive, noise, messages = Archive(folder, run, quota, quota), random.Random(0), []
    for first in range(0, 10 * batches, 10):
        batch = [{"n": first + n, "noise": noise.randbytes(500)} for n in range(10)]
        archive.write(run, CONFIG, first, [part for m in batch for part in (0, first, msgpack.packb(m))])
        assert sum(file.stat().st_size for file in folder.glob("*.mcap")) <= quota
        messages += batch
    archive.close()
    return messages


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
        wait_until(lambda: len(inputs(tmp_path)) == 50)  # without any request to flush
        os.kill(writer_of(daemon), signal.SIGKILL)
        daemon.stop(signal.SIGKILL)
        warnings = []
        assert inputs(tmp_path, warnings) == scans(0, 50)
        assert "unfinished" in warnings[0]
        daemon.start().send(scans(0, 5))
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


def test_the_quota_holds_by_dropping_the_oldest_and_only_its_own_files(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    messages = archived(tmp_path, 200, quota=200_000)
    kept = inputs(tmp_path)
    assert len(kept) > 200
    assert kept == messages[-len(kept) :]
    assert (tmp_path / "notes.txt").exists()


def test_a_full_disk_is_named_and_what_it_costs_is_counted(tmp_path, monkeypatch):
    opened = Path.open
    monkeypatch.setattr(Path, "open", lambda path, mode: opened(Path("/dev/full"), "wb"))
    archive = Archive(tmp_path, 1, 1 << 20, 1 << 20)
    archive.write(1, CONFIG, 0, [0, 0, b"\x80"] * 7)
    assert archive.report() == {"file": None, "problem": "No space left on device", "lost": 7}


def test_two_daemons_do_not_share_a_folder(tmp_path):
    first, second = (Archive(tmp_path, run, 1 << 20, 1 << 20) for run in (1, 2))
    for archive in (first, second):
        archive.write(1, CONFIG, 0, [0, 0, b"\x80"])
    assert (first.report()["lost"], second.report()["lost"]) == (0, 1)
    assert "another daemon" in second.report()["problem"]
    first.close()


def test_a_cut_or_damaged_file_gives_its_beginning_or_a_clear_error(tmp_path):
    messages = archived(tmp_path, 10)
    (file,) = tmp_path.glob("*.mcap")
    whole, noise, lengths = file.read_bytes(), random.Random(1), set()
    for at in noise.sample(range(len(whole)), 60):
        for content in (whole[:at], whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :]):
            file.write_bytes(content)
            warnings = []
            try:
                read = inputs(file, warnings)
            except InputError:
                assert at < len(whole) / 8  # in the first batch
                continue
            assert read == messages[: len(read)]
            assert warnings or read == messages
            lengths.add(len(read))
    assert len(lengths) > 8
