"""One pass that touches each dependency. CI repeats it on their lowest declared versions."""

import asyncio
import os
import pty
import subprocess
import threading
from contextlib import suppress

import aiohttp
import pytest
import tomli

from fusiond import Tracker
from fusiond.sim import Scene
from tests.daemon.test_metrics import scrape
from tests.processes import FUSIOND, PATIENCE, Daemon, free_port, wait_until

SCENE = Scene(seed=1, objects=4, duration=8.0)


def test_a_daemon_on_a_terminal_records_and_the_file_commands_read_that(run, tmp_path):
    scene, port, shown = SCENE.write(tmp_path / "scene"), free_port(), bytearray()
    daemon = Daemon(SCENE.config() | {"metrics": {"enabled": True, "port": port}})
    screen, terminal = pty.openpty()

    def watch():
        with suppress(OSError), open(screen, "rb", buffering=0) as output:
            while text := output.read(4096):
                shown.extend(text)

    threading.Thread(target=watch, daemon=True).start()
    with daemon.running():
        command = [*FUSIOND, "run", "--config", daemon.config, "--record", tmp_path / "recording"]
        daemon.process = subprocess.Popen(command, stdout=terminal, stderr=terminal)
        os.close(terminal)
        wait_until(lambda: b"ready" in shown or daemon.process.poll() is not None, PATIENCE)
        assert daemon.process.poll() is None, shown.decode()
        assert run("replay", scene / "messages.jsonl", "--config", daemon.config, "--speed", 0).status == 0
        count = len(list(SCENE.messages()))
        wait_until(lambda: scrape(port).get(("fusiond_fused_total",)) == count)
        assert "lidar" in run("status", "--alive", "--config", daemon.config).out
        assert daemon.stop() == 0
    assert b"Traceback" not in shown
    assert len(run("track", tmp_path / "recording").lines) == count
    truth = "--truth", scene / "truth.jsonl"
    [score] = run("eval", tmp_path / "recording", *truth, "--json", "--plot", tmp_path / "plot.png").lines
    assert score["mota"] > 0.5
    assert (tmp_path / "plot.png").stat().st_size
    assert "lidar" in tomli.loads(run("tune", tmp_path / "recording").out)["sensors"]


def test_the_viewer_serves_its_page_and_a_frame(tmp_path):
    async def browse(url):
        async with aiohttp.ClientSession() as session, session.ws_connect(f"{url}frames") as frames:
            await frames.send_json({})
            return await (await session.get(url)).text(), await frames.receive()

    command = [*FUSIOND, "view", "--port", "0", "--endpoint", f"ipc://{tmp_path}/nobody"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as viewer:
        try:
            page, frame = asyncio.run(browse(viewer.stdout.readline().split()[-1]))
        finally:
            viewer.terminate()
    assert "<canvas" in page
    assert frame.type in (aiohttp.WSMsgType.TEXT, aiohttp.WSMsgType.BINARY)


def test_a_geographic_pose_places_tracks_on_the_globe():
    tracker = Tracker({"sensors": {"lidar": {"kind": "lidar"}, "ego": {"kind": "pose"}}})
    for n in range(20):
        tracker.feed({"sensor": "ego", "t": n / 10, "lat": 60.0, "lon": 10.0, "heading_deg": 0.0})
        tracker.feed({"sensor": "lidar", "t": n / 10, "px": [11.14], "py": [0.0]})
    [track] = tracker.picture().tracks
    assert (track["lat"], track["lon"]) == pytest.approx((60.0001, 10.0), abs=1e-6)
