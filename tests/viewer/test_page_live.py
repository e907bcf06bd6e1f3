"""The page on a running daemon, in a real browser."""

import math
import re

import msgpack
import pytest

from fusiond import Tracker
from fusiond.sim import Scene
from fusiond.sim.street import Laser, Street
from fusiond.viewer import live_source
from fusiond.viewer.live_source import LiveSource
from fusiond.viewer.server import listen, serving
from tests.processes import Daemon, free_port, wait_until

HOSTILE = "<img src=x>"


def test_a_live_daemon_through_restarts(tab, view):
    scene, port, page = Scene(duration=2, objects=8, moving=True), free_port(), tab.page
    config = scene.config()
    config["sensors"][HOSTILE] = config["sensors"].pop("radar")
    messages = [m | {"sensor": HOSTILE} if m["sensor"] == "radar" else m for m in scene.messages()]
    tracker = Tracker(config)
    tracks = [tracker.step(message) for message in messages][-1].tracks
    assert len(tracks) >= 6

    with Daemon(config) as daemon:
        with view("--config", daemon.config, port=port) as url:
            page.goto(url)
            tab["#state"].to_have_text("Waiting")
            tab[".verdict"].to_have_text(["never heard"] * 3)
            tab[".advice >> nth=0"].not_to_contain_text("`")
            tab[".advice >> nth=0 >> code"].to_have_text("sensor")
            daemon.send(messages)
            wait_until(lambda: tab.ask("frame.tracks.px") == [track["px"] for track in tracks])
            assert tab.ask("camera.x") == pytest.approx(50 * math.sin(0.2), abs=0.5)
            tab["#state"].to_have_text("Stale")  # as the messages have ended
            tab["#count"].to_have_text(str(len(tracks)))

            track = next(track for track in tracks if HOSTILE in track["sensors"])
            page.mouse.click(*tab.on_screen(track["px"], track["py"]))
            tab["#find"].to_have_value(str(track["id"]))
            tab["#details"].to_contain_text(f"{track['px']:.2f}, {track['py']:.2f} m")
            for place in ("#details", "#sensors", "#legend"):
                tab[place].to_contain_text(HOSTILE)
            tab["img"].to_have_count(1)  # the logo

            before = tab.ask("camera.x")
            tab.press("ArrowRight")
            assert tab.ask("camera.x") > before

            page.focus("#find")
            daemon.stop()
            tab["#cause"].to_contain_text("No word from the daemon")
            daemon.start()
            tab["#state"].to_have_text("Waiting")
            tab["#count"].to_have_text("0")
            tab["#find"].to_have_value("")

        tab["#cause"].to_contain_text("No word from the viewer")
        with serving(source := LiveSource("again"), listen(port)), source.subscribed(daemon.output):
            tab["#state"].to_have_text("Waiting")
            daemon.send(messages)
            tab["#count"].to_have_text(str(len(tracks)))
            tab["#cause"].not_to_contain_text("No word")


def test_the_daemons_own_problems_and_its_returns_reach_the_page(tab, monkeypatch):
    monkeypatch.setattr(live_source, "RETURNS_LINGER", 1.0)
    street = Street(duration=math.inf, sensors={"laser": Laser(y=0.4)})
    crowd = Scene(duration=math.inf, objects=24, sensors="lidar")
    tables = {
        "sensors": street.config()["sensors"] | crowd.config()["sensors"],
        "tracker": {"max_tracks": 12},
    }
    scans = zip(street.messages(), crowd.messages(), strict=True)
    source = LiveSource("daemon")

    with Daemon(tables) as daemon, source.subscribed(daemon.output), serving(source, listen(0)) as url:

        def feed_until(condition, extra=()):
            wait_until(lambda: [sender.send(m) for m in (*next(scans), *extra)] and condition())

        def notices():
            return tab.page.inner_text("#notices")

        with daemon.sender() as sender:
            tab.page.goto(url)
            feed_until(lambda: "max_tracks" in notices() and tab.page.inner_text("#state") == "Live")
            tab["body"].not_to_have_attribute("data-health", "good")
            tab["#problems"].to_have_text(re.compile(r"\d problems?"))
            feed_until(lambda: "as unknown_sensor" in notices(), [{"sensor": "stranger", "t": 0.0}])

            feed_until(lambda: tab.ask("frame.sensors[0].returns?.px.length > 500"))
            tab.page.uncheck("[name=returns]")
            # Once nobody asks for them, the subscription ends and they are let go of.
            feed_until(lambda: len(source._collector.snapshot().scans) == 2)


def test_any_problem_in_a_status_is_shown(tab):
    source, problems = LiveSource("daemon"), ["overloaded: input is shed", f"recording: {HOSTILE} is full"]
    status = {"epoch": 1, "sensors": {}, "problems": problems, "refused": {}, "platform": None}
    packed = "status", msgpack.packb(status)
    with serving(source, listen(0)) as url:
        tab.page.goto(url)
        wait_until(
            lambda: source._take(packed) or all(text in tab.page.inner_text("#notices") for text in problems)
        )
        tab["img"].to_have_count(1)
