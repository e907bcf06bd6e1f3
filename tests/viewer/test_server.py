"""`fusiond view` without a browser."""

import asyncio
import http.client
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import aiohttp
import pytest

from fusiond import Tracker
from fusiond.sim import Scene
from fusiond.viewer import file_source
from fusiond.viewer.frames import Question
from tests.processes import Daemon, fusiond
from tests.viewer.driving import loaded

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
            assert (await frame(quick))["t"] == messages[-1]["t"]

    with Daemon(scene.config()) as daemon, view("--config", daemon.config) as url:
        # This thread's event loop may be the browser driver's.
        ThreadPoolExecutor().submit(asyncio.run, asyncio.wait_for(browse(url, daemon), 120)).result()


def at(source, position, **question):
    return source.frame(Question(position=position, **question))


def test_positions_run_on_over_a_looped_log_and_ignore_a_wild_time():
    scene = Scene(duration=10, objects=3)
    messages = list(scene.messages())
    messages.insert(50, messages[50] | {"t": scene.start + 1e6})
    with loaded(messages + list(scene.messages()), scene.config()) as source:
        assert at(source, 0)["file"]["duration"] == pytest.approx(20, abs=1)
        assert [at(source, position)["epoch"] for position in (0, 9, 12, 99)] == [1, 1, 2, 2]
        assert at(source, 5)["t"] == scene.start + 5


def test_single_detections_are_shown_as_whole_sweeps():
    whole, single = (Scene(duration=2, sensors="lidar", form=form) for form in ("lists", "single"))
    with loaded(single.messages(), single.config(), start=0.95) as source:
        frames = [at(source, 0.05 + n / 10) for n in range(10)]
    shown = [frame["sensors"][0]["detections"]["px"] for frame in frames]
    assert shown == [message["px"] for message in whole.messages()][10:]
    tracker = Tracker(single.config())
    pictures = {message["t"]: tracker.step(message).table["px"].tolist() for message in single.messages()}
    assert [frame["tracks"]["px"].tolist() for frame in frames] == [*pictures.values()][10:]


def test_a_sensor_that_stops_is_shown_as_silent():
    scene = Scene(duration=15, objects=3)
    messages = (m for m in scene.messages() if m["sensor"] == "lidar" or m["t"] < scene.start + 4)
    with loaded(messages, scene.config()) as source:
        lidar, radar = at(source, 15)["sensors"]
    assert (lidar["verdict"], radar["verdict"], radar["detections"]["px"]) == ("fine", "silent", [])
    assert lidar["summary"].startswith("10.0 Hz")


@pytest.mark.parametrize("verdict", ["silent", "refused"])
def test_a_stretch_without_a_usable_message_is_an_outage(verdict):
    scene = Scene(duration=20, objects=3, sensors="lidar", start=0.0)
    spoilt = [m | {"px": "none"} if 4 < m["t"] < 14 else m for m in scene.messages()]
    with loaded([m for m in spoilt if verdict == "refused" or m["px"] != "none"], scene.config()) as source:
        before, during, after = (at(source, position) for position in (3, 12, 18))
    assert [frame["state"] for frame in (before, during, after)] == ["file", "stale", "file"]
    assert (during["t"], during["sensors"][0]["verdict"], after["t"]) == (4, verdict, 18)


def test_a_day_of_silence_costs_few_snapshots(monkeypatch):
    monkeypatch.setattr(file_source, "MAX_BYTES", 500_000)
    days = [Scene(duration=3, objects=1, sensors="lidar", start=start) for start in (0.0, 86_400.0)]
    with loaded([m for scene in days for m in scene.messages()], days[0].config()) as source:
        assert (source.problem, at(source, 1e6)["t"]) == (None, pytest.approx(86_402.9))


def test_the_strip_counts_errors_as_eval_does(run, tmp_path):
    Scene(duration=5, seed=2).write(tmp_path)
    messages, config, truth = (tmp_path / name for name in ("messages.jsonl", "config.toml", "truth.jsonl"))
    report = json.loads(run("eval", messages, "--config", config, "--truth", truth, "--json").out)
    with loaded(messages, config, truth) as source:
        errors = at(source, 0, strip=True)["file"]["strip"]["errors"]
    after_each_frame = [errors[int((n + 0.5) / 10 / 4.985 * len(errors))] for n in range(50)]
    assert sum(after_each_frame) == report["errors"] > 0


def test_a_udacity_file_brings_its_truth(udacity):
    with loaded(udacity[0]) as source:
        last = at(source, 99)
    true_px = float(udacity[0].read_text().splitlines()[-1].split()[5])
    assert last["truth"]["px"] == [true_px]
    assert last["tracks"]["px"] == pytest.approx([true_px], abs=0.3)


def test_a_fault_in_the_truth_leaves_what_came_before_on_show():
    scene = Scene(duration=5, objects=3)
    with loaded(scene.messages(), scene.config(), [*list(scene.truth())[:30], {}]) as source:
        file = at(source, 0)["file"]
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
