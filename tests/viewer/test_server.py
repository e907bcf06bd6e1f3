"""`fusiond view` without a browser."""

import asyncio
import http.client
import json
import socket
from tempfile import TemporaryFile
from urllib.parse import urlsplit

import aiohttp
import pytest

from fusiond import Tracker
from fusiond.analysis.playback import Playback
from fusiond.files.truth import read_truth
from fusiond.sim import Scene
from fusiond.viewer import film
from fusiond.viewer.server import Question
from fusiond.viewer.shooting import shoot
from tests.processes import Daemon, fusiond

UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


def status_of(url, path, **headers):
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    connection.request("GET", path, headers=headers)
    return connection.getresponse().status


def test_it_serves_only_its_own_page(view, tmp_path):
    with view("--endpoint", f"ipc://{tmp_path}/nobody") as url:
        port = urlsplit(url).port
        assert status_of(url, "/") == status_of(url, "/main.js", Host="localhost:9000") == 200
        assert status_of(url, "/frames", Origin=url[:-1], **UPGRADE) == 101
        assert status_of(url, "/../server.py") in (403, 404)
        for host in (f"other.test:{port}", f"127.0.0.1.other.test:{port}", "localhost.other.test"):
            assert status_of(url, "/", Host=host) == 403
            assert status_of(url, "/frames", Host=host, Origin=f"http://{host}", **UPGRADE) == 403
        for origin in ("http://other.test", "null", f"http://127.0.0.1:{port + 1}"):
            assert status_of(url, "/frames", Origin=origin, **UPGRADE) == 403


def test_a_slow_page_gets_the_newest_frame_and_no_backlog(view):
    scene = Scene(duration=20, objects=5)
    messages = list(scene.messages())

    async def browse(url, daemon):
        async with aiohttp.ClientSession() as session:
            slow, quick = [await session.ws_connect(f"{url}frames") for _ in range(2)]

            async def frame(page):
                await page.send_json({})
                return await page.receive_json()

            while (await frame(slow))["state"] != "idle":
                pass
            daemon.send(messages)
            while (await frame(quick))["t"] != messages[-1]["t"]:
                pass
            assert (await frame(slow))["t"] == messages[-1]["t"]
            await slow.send_str("nonsense")
            assert (await slow.receive()).type == aiohttp.WSMsgType.CLOSE
            assert (await frame(quick))["state"] == "live"

    with Daemon(scene.config()) as daemon, view("--config", daemon.config) as url:
        asyncio.run(asyncio.wait_for(browse(url, daemon), 120))


def shots_of(tmp_path, config, messages, start=0.0):
    path = tmp_path / "messages.jsonl"
    path.write_text("\n".join(map(json.dumps, messages)))
    return list(shoot(Playback(path, config), (), start))


def test_positions_run_on_over_a_looped_log_and_ignore_a_wild_time(tmp_path):
    scene = Scene(duration=10, objects=3)
    messages = list(scene.messages())
    messages.insert(50, messages[50] | {"t": scene.start + 1e6})
    shots = shots_of(tmp_path, scene.config(), messages + list(scene.messages()))
    positions = [position for position, _ in shots]
    assert positions == sorted(positions)
    assert positions[-1] == pytest.approx(20, abs=1)
    assert [shots[n][1].picture()["epoch"] for n in (0, -1)] == [1, 2]


def test_single_detections_are_shown_as_whole_sweeps(tmp_path):
    whole, single = (Scene(duration=2, sensors="lidar", form=form) for form in ("lists", "single"))
    shots = shots_of(tmp_path, single.config(), single.messages(), start=0.95)
    shown = [snapshot.sensors[0]["detections"]["px"] for _, snapshot in shots]
    assert shown == [message["px"] for message in whole.messages()][10:]
    tracker = Tracker(single.config())
    pictures = {message["t"]: tracker.step(message).table["px"].tolist() for message in single.messages()}
    assert [snapshot.picture()["tracks"]["px"].tolist() for _, snapshot in shots] == [*pictures.values()][10:]


def test_a_sensor_that_stops_is_shown_as_silent(tmp_path):
    scene = Scene(duration=15, objects=3)
    messages = (m for m in scene.messages() if m["sensor"] == "lidar" or m["t"] < scene.start + 4)
    lidar, radar = shots_of(tmp_path, scene.config(), messages)[-1][1].sensors
    assert (lidar["verdict"], radar["verdict"], radar["detections"]["px"]) == ("fine", "silent", [])
    assert lidar["summary"].startswith("10.0 Hz")


def test_a_udacity_file_brings_its_truth(data):
    path = data / "udacity/obj_pose-laser-radar-synthetic-input.txt"
    _, last = list(shoot(Playback(path), (), 0.0))[-1]
    true_px = float(path.read_text().splitlines()[-1].split()[5])
    assert last.truth["px"] == [true_px]
    assert last.picture()["tracks"]["px"] == pytest.approx([true_px], abs=0.3)


def test_a_film_stops_at_its_limit_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(film, "MAX_BYTES", 50_000)
    scene = Scene(duration=5)
    with TemporaryFile() as spool:
        reel = film.Film("scene", spool)
        reel.load(shots_of(tmp_path, scene.config(), scene.messages()))
        assert spool.tell() <= 50_000
        file = reel.frame(Question(position=99))["file"]
    assert "--start" in file["problem"]
    assert 0 < file["duration"] < 2


def test_a_fault_in_the_truth_leaves_what_came_before_on_show(tmp_path):
    scene = Scene(duration=5, objects=3)
    truth = scene.write(tmp_path) / "truth.jsonl"
    truth.write_text("\n".join([*truth.read_text().splitlines()[:30], "{"]))
    with TemporaryFile() as spool:
        reel = film.Film("scene", spool)
        reel.load(shoot(Playback(tmp_path / "messages.jsonl", scene.config()), read_truth(truth), 0.0))
        file = reel.frame(Question())["file"]
    assert "truth.jsonl: line 31" in file["problem"]
    assert (file["duration"], file["loading"]) == (pytest.approx(2.9, abs=0.1), False)


def test_bad_usage_is_named(tmp_path):
    missing = fusiond("view", tmp_path / "absent.jsonl", "--port", 0)
    assert (missing.returncode, missing.stdout) == (2, "")
    assert "absent.jsonl" in missing.stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = fusiond("view", "--port", taken.getsockname()[1], "--endpoint", f"ipc://{tmp_path}/nobody")
    assert busy.returncode == 1
    assert "in use" in busy.stderr
    assert "Traceback" not in missing.stderr + busy.stderr
