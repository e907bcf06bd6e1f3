"""The page in real Chromium."""

import math
import re

import pytest
from playwright.sync_api import expect

from fusiond import Tracker
from fusiond.sim import Scene
from tests.processes import Daemon, free_port, wait_until

HOSTILE = "<img src=x>"
LIDAR_BLUE, RADAR_ORANGE, TRACK_WHITE, TRUTH_PINK = (
    (76, 194, 255),
    (255, 169, 77),
    (241, 245, 249),
    (240, 171, 252),
)


def ask(page, expression):
    """Evaluates an expression over the page's `camera`, `frame` and `trails`."""
    return page.evaluate(f"import('./main.js').then(({{camera, frame, trails}}) => {expression})")


def pixels(page, colour, tolerance=12):
    return page.evaluate(
        """([colour, tolerance]) => {
            const map = document.getElementById("map");
            const { data } = map.getContext("2d").getImageData(0, 0, map.width, map.height);
            let count = 0;
            for (let n = 0; n < data.length; n += 4) {
                count += colour.every((level, k) => Math.abs(data[n + k] - level) <= tolerance);
            }
            return count;
        }""",
        [colour, tolerance],
    )


def tracks_of(config, messages):
    tracker = Tracker(config)
    return [tracker.step(message) for message in messages][-1].tracks


def click_at(page, x, y):
    left, top = ask(page, f"[camera.screenX({x}), camera.screenY({y})]")
    page.click("#map", position={"x": left, "y": top})


def seek(page, position):
    page.locator("#seek").fill(str(position))


def test_a_live_daemon_through_restarts(page, view):
    scene, port = Scene(duration=2, objects=8, moving=True), free_port()
    config = scene.config()
    config["sensors"][HOSTILE] = config["sensors"].pop("radar")
    messages = [m | {"sensor": HOSTILE} if m["sensor"] == "radar" else m for m in scene.messages()]
    config["tracker"] = {"max_coast": 1000.0}  # so that the picture outlasts a slow test
    tracks = tracks_of(config, messages)
    assert len(tracks) >= 6

    with Daemon(config) as daemon:
        with view("--config", daemon.config, port=port) as url:
            page.goto(url)
            expect(page.locator("#state")).to_have_text("Waiting")
            expect(page.locator(".verdict")).to_have_text(["never heard"] * 3)
            daemon.send(messages)
            expect(page.locator("#state")).to_have_text("Live")
            wait_until(lambda: ask(page, "frame.tracks.px") == [track["px"] for track in tracks])
            expect(page.locator("#count")).to_have_text(str(len(tracks)))
            wait_until(lambda: pixels(page, TRACK_WHITE) > 20 * len(tracks))
            assert ask(page, "camera.x") == pytest.approx(50 * math.sin(0.2), abs=0.5)

            track = next(track for track in tracks if HOSTILE in track["sensors"])
            click_at(page, track["px"], track["py"])
            expect(page.locator("#find")).to_have_value(str(track["id"]))
            expect(page.locator("#details")).to_contain_text(f"{track['px']:.2f}, {track['py']:.2f} m")
            expect(page.locator("#details")).to_contain_text(HOSTILE)
            expect(page.locator(".name").filter(has_text=HOSTILE)).to_have_count(1)
            expect(page.locator("img")).to_have_count(1)  # the logo

            daemon.stop()
            expect(page.locator("#notice")).to_contain_text("No word from the daemon")
            daemon.start()
            expect(page.locator("#state")).to_have_text("Waiting")
            expect(page.locator("#count")).to_have_text("0")
            expect(page.locator("#find")).to_have_value("")

        expect(page.locator("#notice")).to_contain_text("No word from the viewer")
        with view("--endpoint", daemon.output, port=port):
            expect(page.locator("#state")).to_have_text("Waiting")
            daemon.send(messages)
            expect(page.locator("#count")).to_have_text(str(len(tracks)))
            expect(page.locator("#notice")).to_be_hidden()


def test_a_file_is_played_paused_sought_and_explored(page, view, tmp_path):
    scene = Scene(duration=8, objects=8)
    scene.write(tmp_path)
    files = (
        tmp_path / "messages.jsonl",
        "--config",
        tmp_path / "config.toml",
        "--truth",
        tmp_path / "truth.jsonl",
    )
    with view(*files) as url:
        page.goto(url)
        expect(page.locator("#position")).to_have_text(re.compile(r"/ 7\.9\d s$"))
        page.select_option("#speed", "20")
        expect(page.locator("#play")).to_have_text("Play")  # it has run to the end

        for position in (6, 3):
            seek(page, position)
            expect(page.locator("#clock")).to_have_text(f"{scene.start + position:.2f} s")
            tracks = tracks_of(
                scene.config(), (m for m in scene.messages() if m["t"] <= scene.start + position)
            )
            assert ask(page, "frame.tracks.px") == [track["px"] for track in tracks]
        truth = list(scene.truth())[30]["tracks"]
        assert ask(page, "frame.truth.px") == pytest.approx([row["px"] for row in truth])
        assert ask(page, "Math.max(...[...trails.paths.values()].map((path) => path.length / 2))") >= 8

        for layer, colour, tolerance in (("truth", TRUTH_PINK, 40), ("detections", LIDAR_BLUE, 5)):
            wait_until(lambda: pixels(page, colour, tolerance) > 60)  # noqa: B023
            assert pixels(page, RADAR_ORANGE) > 60
            page.uncheck(f"[name={layer}]")
            wait_until(lambda: pixels(page, colour, tolerance) <= 60)  # noqa: B023

        page.mouse.move(300, 300)
        page.mouse.down()
        page.mouse.move(400, 250)
        page.mouse.up()
        expect(page.locator("#follow")).to_have_attribute("aria-pressed", "false")
        scale = ask(page, "camera.scale")
        assert ask(page, "[camera.x, camera.y]") == pytest.approx([-100 / scale, -50 / scale])
        page.mouse.wheel(0, -500)
        wait_until(lambda: ask(page, "camera.scale") == pytest.approx(scale * math.e))
        page.click("#follow")
        wait_until(lambda: ask(page, "[camera.x, camera.y]") == [0, 0])
        bar = page.locator("#scale")
        metres = float(bar.inner_text().removesuffix(" m"))
        assert bar.bounding_box()["width"] == pytest.approx(metres * scale * math.e, abs=1)

        page.fill("#find", "999")
        expect(page.locator("#hint")).to_contain_text("No track 999")
        page.fill("#find", str(tracks[0]["id"]))
        expect(page.locator("#details")).to_contain_text(f"{tracks[0]['vx']:.2f}, {tracks[0]['vy']:.2f} m/s")

        page.select_option("#speed", "0.1")
        page.click("#play")
        expect(page.locator("#clock")).not_to_have_text(f"{scene.start + 3:.2f} s")
        page.click("#play")
        expect(page.locator("#play")).to_have_text("Play")


def test_a_thousand_tracks_are_drawn(page, view, tmp_path):
    Scene(duration=1, objects=1000, sensors="lidar").write(tmp_path)
    with view(tmp_path / "messages.jsonl", "--config", tmp_path / "config.toml") as url:
        page.goto(url)
        expect(page.locator("#play")).to_have_text("Play")
        expect(page.locator("#count")).to_have_text(re.compile(r"^(9[5-9]|10[0-4])\d$"))
        page.uncheck("[name=detections]")
        wait_until(lambda: pixels(page, TRACK_WHITE) > 7 * 950)


def test_ellipse_velocity_and_field_of_view_point_the_right_way(page, view, tmp_path):
    # Deviations of 4 m towards the north-east and 1 m across; a radar that looks north, then 45 degrees left.
    track = {
        "id": 1,
        "px": -15,
        "py": -10,
        "vx": 8,
        "vy": -8,
        "existence": 1,
        "xx": 8.5,
        "xy": 7.5,
        "yy": 8.5,
    }
    radar = {
        "mount": {"x": 5, "y": 0, "yaw": math.pi / 4},
        "fov": {"min_range": 0, "max_range": 15, "half_angle": 0.3},
    }
    frame = {
        "tracks": {key: [value] for key, value in track.items()},
        "sensors": [radar],
        "platform": {"x": 0, "y": 0, "yaw": math.pi / 2},
    }
    draw = """async ([frame, layer, x, y]) => {
        const [{ drawMap }, { Camera }] = [await import("./map.js"), await import("./camera.js")];
        const camera = Object.assign(new Camera(), { width: 600, height: 600 });
        const around = (layers) => {
            const pen = new OffscreenCanvas(600, 600).getContext("2d");
            drawMap(pen, camera, frame, { layers });
            return pen.getImageData(camera.screenX(x) - 1, camera.screenY(y) - 1, 3, 3).data.join();
        };
        return around({ [layer]: true }) !== around({});
    }"""
    reach = math.sqrt(5.991 / 2)  # along x and along y, for each metre of a diagonal deviation
    with view("--endpoint", f"ipc://{tmp_path}/nobody") as url:
        page.goto(url)
        for layer, drawn, mirrored in (
            ("ellipses", (-15 + 4 * reach, -10 + 4 * reach), (-15 + 4 * reach, -10 - 4 * reach)),
            ("ellipses", (-15 + reach, -10 - reach), (-15 + reach, -10 + reach)),
            ("velocity", (-7, -18), (-7, -2)),
            ("fields", (-10, 15), (10, 15)),
        ):
            assert page.evaluate(draw, [frame, layer, *drawn]), layer
            assert not page.evaluate(draw, [frame, layer, *mirrored]), layer
