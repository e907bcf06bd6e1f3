"""The files that the writing process makes, on real folders and small real disks."""

import json
import os
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import msgpack
import pytest
from mcap.reader import make_reader

from fusiond.daemon import archive as archive_module
from fusiond.daemon.archive import Archive
from fusiond.files.errors import InputError
from tests.conftest import ROOT
from tests.daemon.test_recording import inputs

CONFIG = json.dumps({"reloads": 0, "config": {}}).encode()


@pytest.fixture(autouse=True)
def retry_at_once(monkeypatch):
    monkeypatch.setattr(archive_module, "RETRY_INTERVAL", 0.0)


def write(archive, batches, start=0, after_each=lambda: None):
    """Writes batches of ten messages that do not compress, and returns the messages."""
    noise, messages = random.Random(start), []
    for first in range(10 * start, 10 * (start + batches), 10):
        batch = [{"n": first + n, "noise": noise.randbytes(500)} for n in range(10)]
        records = [part for message in batch for part in (0, first, msgpack.packb(message))]
        archive.write(1, None if first else CONFIG, first, records)
        after_each()
        messages += batch
    return messages


def archived(folder, batches, quota=1 << 30, run=1, overwrite=False):
    def check_quota():
        assert sum(file.stat().st_size for file in folder.glob("*.mcap")) <= quota

    archive = Archive(folder, run, quota, quota, overwrite)
    messages = write(archive, batches, after_each=check_quota)
    report = archive.report()
    archive.close()
    check_quota()
    return messages, report


@pytest.fixture
def small_disk(tmp_path):
    """A folder on a file system of 2 MiB, which a process of the test's own keeps mounted."""
    script = 'mount -t tmpfs -o size=2m tmpfs "$0" && echo mounted && read -r _'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path]
    if not shutil.which("unshare"):
        pytest.skip("unshare is not installed")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this user may not mount a file system in a namespace")
        yield Path(f"/proc/{holder.pid}/root{tmp_path}")


def test_a_used_up_quota_stops_recording_and_deletes_nothing(tmp_path):
    earlier, _ = archived(tmp_path, 10, quota=200_000)
    later, report = archived(tmp_path, 200, quota=200_000, run=2)
    assert "record.quota_mb is used up" in report["problem"]
    assert 200 < len(later) - report["lost"] < 300
    assert inputs(tmp_path) == earlier + later[: -report["lost"]]


def test_overwriting_keeps_the_quota_by_deleting_the_oldest_of_its_own_files(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    messages, report = archived(tmp_path, 200, quota=200_000, overwrite=True)
    kept = inputs(tmp_path)
    assert len(kept) > 200
    assert kept == messages[-len(kept) :]
    assert (tmp_path / "notes.txt").exists()
    assert report["deleted_files"] + len(list(tmp_path.glob("*.mcap"))) == int(report["file"].split("-")[1])
    assert [event for event, _ in report["notes"]] == ["overwriting recordings"]


def test_a_message_above_the_quota_costs_only_itself(tmp_path):
    archive = Archive(tmp_path, 1, 1 << 20, 100_000)
    archive.write(1, CONFIG, 0, [0, 0, b"\1", 0, 0, bytes(200_000), 0, 0, b"\3"])
    archive.close()
    assert (inputs(tmp_path), archive.report()["lost"]) == ([1, 3], 1)


def test_recording_stops_short_of_a_full_disk_and_resumes_when_there_is_room(small_disk):
    (small_disk / "other").write_bytes(bytes(1 << 20))
    archive = Archive(small_disk, 1, 64 << 20)
    before = write(archive, 300)
    report = archive.report()
    assert "the disk is nearly full" in report["problem"]
    assert 100_000 < shutil.disk_usage(small_disk).free < 200_000
    (small_disk / "other").unlink()
    after = write(archive, 10, start=300)
    archive.close()
    assert archive.report()["problem"] is None
    assert inputs(small_disk) == before[: -report["lost"]] + after


def test_overwriting_without_a_quota_keeps_the_newest_that_the_disk_holds(small_disk):
    archive = Archive(small_disk, 1, 64 << 20, overwrite=True)
    messages = write(archive, 1000)
    archive.close()
    kept = inputs(small_disk)
    assert len(kept) > 2000
    assert kept == messages[-len(kept) :]


def test_a_disk_that_another_program_fills_is_named_and_what_it_costs_is_counted(small_disk):
    archive = Archive(small_disk, 1, 64 << 20)
    kept = write(archive, 3)
    (small_disk / "other").write_bytes(bytes(shutil.disk_usage(small_disk).free))
    write(archive, 5, start=3)
    assert "the disk is nearly full" in archive.report()["problem"]
    assert (inputs(small_disk), archive.report()["lost"]) == (kept, 50)


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
def test_files_and_their_folder_are_synced_on_rotation_when_idle_and_on_close(tmp_path):
    program = """if True:
        import os, pathlib, sys, time
        from fusiond.daemon.archive import Archive, file
        archive = Archive(pathlib.Path(sys.argv[1]), 1, 20_000)
        for n in range(8):
            archive.write(1, None if n else b"{}", n, [0, 0, os.urandom(5000)])
            file._syncer.submit(int).result()
        archive.write(1, None, 8, [])
        file._syncer.submit(int).result()
        os.write(1, b"idle")
        archive.close()
    """
    folder, trace = tmp_path / "new", tmp_path / "trace"
    strace = ["strace", "-f", "-y", "-o", trace, "-e", "trace=fsync,write"]
    subprocess.run(
        [*strace, sys.executable, "-c", program, folder], check=True, cwd=ROOT, capture_output=True
    )
    files = sorted(map(str, folder.iterdir()))
    assert len(files) == 3
    until_idle = trace.read_text().partition('"idle"')[0]
    for calls in (until_idle, trace.read_text()):
        found = re.findall(r"(write|fsync)\(\d+<([^>]+)>", calls)
        last_call = {path: call for call, path in found}
        assert [last_call[file] for file in files] == ["fsync"] * 3
        assert found.count(("fsync", str(folder))) == 3
        assert ("fsync", str(tmp_path)) in found


@pytest.mark.parametrize("tail", [b"", bytes(5000)], ids=["cut", "zeros"])
def test_the_next_start_finishes_an_interrupted_file_but_leaves_a_damaged_one(tmp_path, tail):
    messages, _ = archived(tmp_path, 10)
    (cut,) = tmp_path.glob("*.mcap")
    start = cut.read_bytes()[: cut.stat().st_size // 2]
    cut.write_bytes(start + tail)
    readable = inputs(cut)
    assert readable == messages[:50]
    damaged = cut.with_name(cut.name.replace("00000001", "00000002"))
    damaged.write_bytes(content := start[:7000] + bytes(20) + start[7020:])
    archive = Archive(tmp_path, 2, 1 << 20)
    write(archive, 1)
    archive.close()
    assert [(event.split()[0], found["file"]) for event, found in archive.report()["notes"]] == [
        ("cannot", damaged.name),
        ("finished", cut.name),
    ]
    with cut.open("rb") as stream:
        assert make_reader(stream).get_summary().statistics.message_count == 51
    warnings = []
    assert (inputs(cut, warnings), warnings, damaged.read_bytes()) == (readable, [], content)
    assert len(os.listdir(tmp_path)) == 3


def test_two_daemons_do_not_share_a_folder(tmp_path):
    first, second = (Archive(tmp_path, run, 1 << 20) for run in (1, 2))
    for archive in (first, second):
        archive.write(1, CONFIG, 0, [0, 0, b"\x80"])
    assert (first.report()["lost"], second.report()["lost"]) == (0, 1)
    assert "another daemon" in second.report()["problem"]
    first.close()


def test_a_cut_or_damaged_file_gives_its_beginning_or_a_clear_error(tmp_path):
    messages, _ = archived(tmp_path, 10)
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
