"""The daemon's life: systemd's notifications, reloads, logs and stopping."""

import os
import shutil
import signal
import socket
import subprocess
import time

import pytest

from fusiond.jit import cache_root
from tests.processes import FUSIOND, PATIENCE, Daemon, fusiond


def scans(first, last, sensor="lidar"):
    return [{"sensor": sensor, "t": n / 10, "px": [5.0 + n / 10], "py": [1.0]} for n in range(first, last)]


@pytest.fixture(params=["path", "abstract"])
def systemd(request, tmp_path_factory):
    """A real notify socket, and the environment that names it."""
    path = str(tmp_path_factory.mktemp("n") / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices:
        notices.bind(path if request.param == "path" else f"\0{path}")
        notices.settimeout(60)
        name = path if request.param == "path" else f"@{path}"
        yield notices, {"NOTIFY_SOCKET": name, "WATCHDOG_USEC": "1000000"}


def next_notice(notices, start):
    while not (notice := notices.recv(4096).decode()).startswith(start):
        pass
    return notice


def test_systemd_hears_of_readiness_the_watchdog_reloads_and_the_stop(systemd):
    notices, environment = systemd
    with Daemon(env=environment) as daemon:
        assert next_notice(notices, ("READY", "WATCHDOG")) == "READY=1"
        assert "lidar: never heard" in next_notice(notices, "STATUS")
        for _ in range(3):
            assert next_notice(notices, "WATCHDOG") == "WATCHDOG=1"
        before = time.monotonic_ns() // 1000
        daemon.process.send_signal(signal.SIGHUP)
        state, stamp = next_notice(notices, ("RELOADING", "READY")).split("\n")
        assert state == "RELOADING=1"
        assert before <= int(stamp.removeprefix("MONOTONIC_USEC=")) <= time.monotonic_ns() // 1000
        assert next_notice(notices, ("READY", "STOPPING")) == "READY=1"
        daemon.process.terminate()
        assert next_notice(notices, ("READY", "STOPPING")) == "STOPPING=1"
        assert daemon.process.wait(60) == 0


def test_a_reload_keeps_the_tracks_and_a_bad_one_keeps_the_settings():
    sensors = {"lidar": {"kind": "lidar"}}
    more = sensors | {"rear": {"kind": "lidar"}}
    with (
        Daemon({"sensors": sensors, "tracker": {"max_coast": 600.0}}) as daemon,
        daemon.receiver() as pictures,
    ):

        def picture_after(messages):
            daemon.send(messages)
            return next(picture for picture in pictures if picture["t"] == messages[-1]["t"])

        before = picture_after(scans(0, 10))
        assert daemon.reload({"sensors": more})["event"] == "reloaded"
        for tables, reason in [
            ({"trakcer": {}}, "trakcer: unknown key"),
            ({"filter": {"kind": "ukf"}}, "filter.kind: this change needs a restart"),
            ({"output": {"queue": 9}}, "output.queue: this change needs a restart"),
        ]:
            line = daemon.reload({"sensors": sensors} | tables)
            assert (line["event"], line["level"]) == ("reload refused", "error")
            assert reason in line["detail"]
        daemon.config.write_text("[sensors")
        assert "not valid TOML" in daemon.reload()["detail"]
        daemon.config.unlink()
        assert "No such file" in daemon.reload()["detail"]
        assert "reload refused: " in fusiond("status", "--endpoint", daemon.output).stdout
        after = picture_after(scans(10, 12, "rear"))
        (was,), (now,) = before["tracks"], after["tracks"]
        assert (after["epoch"], now["id"]) == (before["epoch"], was["id"])
        assert "rear" in now["sensors"]
        assert now["age"] == pytest.approx(was["age"] + 0.2)

        assert daemon.reload({"sensors": sensors})["event"] == "reloaded"
        daemon.send(scans(12, 13, "rear"))
        status = daemon.status()
        assert list(status["sensors"]) == ["lidar"]
        assert status["reload_refused"] is None
        assert (status["received"], status["fused"], status["refused"]) == (13, 12, {"unknown_sensor": 1})


def test_the_journal_gets_levels_and_a_log_that_nobody_reads_stops_nothing():
    daemon, (reader, writer) = Daemon(), os.pipe()
    pipe = os.fstat(writer)
    environment = os.environ | {"JOURNAL_STREAM": f"{pipe.st_dev}:{pipe.st_ino}"}
    daemon.process = subprocess.Popen(
        [*FUSIOND, "run", "--config", daemon.config], stderr=writer, env=environment
    )
    with daemon.running(), open(reader) as log:
        assert next(line for line in log if '"ready"' in line).startswith("<6>{")
        daemon.send([{"sensor": "sonar"}])
        assert next(log).startswith("<4>{")
        os.write(writer, b"." * 65536)  # fills the pipe
        daemon.send([{"sensor": "lidar"}, *scans(0, 5)])
        assert daemon.status()["fused"] == 5
        assert daemon.stop() == 0
    os.close(writer)


def test_a_first_start_says_that_it_compiles_and_can_be_stopped_meanwhile(tmp_path):
    daemon = Daemon(env={"NUMBA_CACHE_DIR": str(tmp_path)}).launch()
    with daemon.running():
        daemon.wait_for_log("compiling", PATIENCE)
        assert daemon.stop() == 0
        assert not daemon.logs("ready")


def test_a_damaged_cache_is_mended_and_the_compilers_memory_is_not_kept(tmp_path):
    with Daemon() as daemon:
        usual = daemon.megabytes("VmRSS")
    cache = shutil.copytree(cache_root(), tmp_path / "fusiond" / cache_root().name)
    for code in cache.glob("draw-*/**/*.nbc"):  # a kernel that is quick to compile
        code.write_bytes(code.read_bytes()[::-1])
    with Daemon(env={"NUMBA_CACHE_DIR": str(tmp_path)}) as daemon:
        assert [line["event"] for line in daemon.logs()] == ["compiling", "ready"]
        assert daemon.megabytes("VmRSS") < usual + 5
        daemon.send(scans(0, 10))
        assert daemon.status()["tracks"] == 1
        assert daemon.stop() == 0


def test_a_taken_port_is_named_without_a_traceback():
    daemon = Daemon(tcp=True)
    with daemon.running(), socket.create_server(("127.0.0.1", int(daemon.output.rpartition(":")[2]))):
        result = fusiond("run", "--config", daemon.config)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith(f"fusiond: cannot bind {daemon.output}: Address already")
    assert "Traceback" not in result.stderr
