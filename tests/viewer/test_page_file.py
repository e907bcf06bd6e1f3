"""What the page says of a file, in a real browser."""

import json
import re

import pytest

from fusiond import Tracker
from fusiond.sim import Scene
from fusiond.viewer import file_source
from tests.viewer.driving import served

LIDAR, RADAR, TRUTH, ERRORS, OUTAGE = "#4cc2ff", "#ffa94d", "#f0abfc", "#a673b3", "#ef4444"
CAR, PEDESTRIAN = "#5eead4", "#fb7185"


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_a_file_is_played_paused_and_sought(tab, view, tmp_path):
    scene, page = Scene(duration=8, objects=8), tab.page
    messages, config, truth = (
        scene.write(tmp_path) / name for name in ("messages.jsonl", "config.toml", "truth.jsonl")
    )
    with view(messages, "--config", config, "--truth", truth, "--start", 0) as url:
        page.goto(url)
        tab["#position"].to_have_text(re.compile(r"/ 7\.9\d s$"))
        page.select_option("#speed", "20")
        tab["#play"].to_have_text("Play")  # it has run to the end

        for position in (6, 3):
            tab.seek(position)
            tab["#clock"].to_have_text(f"{scene.start + position:.2f} s")
            tracker = Tracker(config)
            *_, last = (tracker.step(m) for m in scene.messages() if m["t"] <= scene.start + position)
            assert tab.ask("frame.tracks.px") == last.table["px"].tolist()
        tab["body"].to_have_attribute("data-health", "good")
        assert tab.ask("frame.truth.px") == pytest.approx(
            [row["px"] for row in lines_of(truth)[30]["tracks"]]
        )
        assert tab.ask("Math.max(...[...trails.paths.values()].map((path) => path.length / 2))") >= 8
        for layer, colour, tolerance in (("truth", TRUTH, 40), ("detections", LIDAR, 5)):
            assert min(tab.pixels(colour, tolerance), tab.pixels(RADAR)) > 60
            shown = tab.pixels(colour, tolerance)
            page.uncheck(f"[name={layer}]")
            assert tab.pixels(colour, tolerance) < shown - 60

        for position in (0.5, 1.2, 2.2):
            tab.seek(position)
            rate = re.match(r"[\d.]+(?=\sHz)", page.inner_text("#sensors small >> nth=0"))
            assert (not rate and position < 2) or float(rate[0]) == pytest.approx(10, abs=1)  # whole messages

        page.select_option("#speed", "0.1")
        page.click("#play")
        tab["#clock"].not_to_have_text(f"{scene.start + 2.2:.2f} s")


@pytest.mark.parametrize("resumed", [14, 99])
def test_missing_poses_are_an_outage(tab, data, resumed):
    folder = data / "scenes/moving-20"
    messages = lines_of(folder / "messages.jsonl")
    start = messages[0]["t"]
    kept = [
        m
        for m in messages
        if m["t"] < start + 20 and (m["sensor"] != "ego" or not 5 < m["t"] - start < resumed)
    ]
    with served(kept, folder / "config.toml") as url:
        tab.open_paused(url, 12)
        tab["#position"].to_have_text(re.compile(r"/ 19\.9\d s"))
        tab["#state"].to_have_text("Stale")
        tab["#cause"].to_contain_text("last known tracks")
        tab["#map"].to_have_css("filter", "grayscale(1)")
        assert sorted(tab.page.locator(".verdict").all_inner_texts()) == ["no pose", "no pose", "silent"]
        tab["#legend"].to_contain_text("outage")
        marked = [
            tab.pixels(OUTAGE, canvas="strip", between=(t / 20, (t + 1) / 20)) > 0 for t in (3, 9, 13, 17)
        ]
        assert marked == [False, True, True, resumed > 17]
        tab.seek(17)
        tab["#state"].to_have_text("File" if resumed < 17 else "Stale")


def test_a_full_table_of_tracks_is_a_problem(tab):
    scene = Scene(duration=4, objects=24)
    with served(scene.messages(), scene.config() | {"tracker": {"max_tracks": 12}}) as url:
        tab.open_paused(url, 3)
        tab["#notices"].to_contain_text("max_tracks")
        tab["body"].to_have_attribute("data-health", "doubtful")


def test_truth_on_another_clock_is_named(tab):
    scene = Scene(duration=2, objects=3)
    with served(scene.messages(), scene.config(), Scene(duration=2, objects=3, start=0.0).truth()) as url:
        tab.open_paused(url, 1)
        tab["#notices"].to_contain_text("1799999999.1 s earlier. Is it on another clock?")


def test_the_notice_on_a_partly_shown_file_closes_and_opens_again(tab, monkeypatch):
    monkeypatch.setattr(file_source, "MAX_BYTES", 100_000)
    scene = Scene(duration=5)
    with served(scene.messages(), scene.config()) as url:
        tab.open_paused(url, 0.2)
        tab["#notices code"].to_have_text("--start")
        tab.page.click("#notices li:has(code) button")
        tab.seek(0.1)
        tab["#notices code"].to_have_count(0)
        tab.page.click("#problems")
        tab["#notices"].to_contain_text("only in part")


def test_missed_objects_are_in_view_and_on_the_strip(tab):
    scene = Scene(duration=6, objects=3, sensors="lidar", clutter=0, start=0.0)
    truth = list(scene.truth())
    for frame in truth[40:]:
        frame["tracks"] += [{"id": 100 + n, "px": 700.0, "py": -300.0 + 10 * n} for n in range(9)]
    with served(scene.messages(), scene.config(), truth) as url:
        tab.open_paused(url, 5)
        assert tab.in_view(700, -300)
        tab.press("+", "+", "+")
        assert not tab.in_view(700, -300)
        tab.page.click("#fit")
        assert tab.in_view(700, -300)
        early, late = (tab.pixels(ERRORS, 20, "strip", between) for between in ((0.3, 0.6), (0.7, 1)))
        assert late > 5 * early + 1000


def test_a_ferry_scene_opens_on_its_boats(tab, data):
    folder = data / "real/ferry-2"
    messages = lines_of(folder / "messages.jsonl")[:200]
    with served(messages, folder / "config.toml") as url:
        tab.open_paused(url, 0)
        assert tab.ask("camera.height / camera.scale") > 100
        tab.seek(3)
        places = tab.ask(
            "frame.sensors.flatMap(({ detections: { px, py } }) => px.map((x, n) => [x, py[n]]))"
        )
        assert sum(tab.in_view(*place) for place in places[:12]) >= 0.8 * len(places[:12]) > 0


def test_the_zoom_comes_back_after_a_pose_glitch(tab):
    scene = Scene(duration=16, objects=5, moving=True, start=0.0)
    messages = [m | {"x": 5e3} if m["sensor"] == "ego" and 2 < m["t"] < 2.3 else m for m in scene.messages()]
    with served(messages, scene.config(), scene.truth()) as url:
        tab.open_paused(url, 1)
        before = tab.ask("camera.scale")
        tab.seek(2.2)
        assert tab.ask("camera.scale") < before / 20
        tab.page.select_option("#speed", "20")
        tab.page.click("#play")
        tab.wait("frame.t > 15.8")
        assert tab.ask("camera.scale") > before / 2


def test_boxes_are_coloured_by_class_and_still_ones_subdued(tab):
    def scan(t):
        boxes = {"px": [4 * t - 14, 6.0, 0.0], "py": [5.0, -5.0, 1.4 * t - 9], "yaw": [0.0, 0.0, 1.57]}
        boxes |= {"length": [4.4, 4.4, 0.7], "width": [1.8, 1.8, 0.7], "class": ["car", "car", "pedestrian"]}
        return {"sensor": "lidar", "t": t} | boxes

    with served([scan(n / 10) for n in range(20)]) as url:
        tab.open_paused(url, 1.9)
        tab["#legend li"].to_have_text(["car", "pedestrian", "still", "lidar", "radar"])
        assert tab.pixels(CAR, between=(0, 0.5)) > 200
        assert tab.pixels(CAR, between=(0.6, 1)) == 0
        assert tab.pixels(PEDESTRIAN) > 20
        tab.page.mouse.click(*tab.on_screen(7.9, -5))  # far from the centre, but in the box
        tab["#details"].to_contain_text(re.compile(r"car, \d+%.*4\.4 × 1\.8"))  # noqa: RUF001


def test_real_sweeps_are_drawn_under_the_tracks(tab, data, tmp_path):
    folder = data / "real/kitti-sweeps"
    messages = lines_of(folder / "messages.jsonl")[:20]
    (tmp_path / "sweeps").mkdir()
    for message in messages[1::2]:
        (tmp_path / message["points"]).write_bytes((folder / message["points"]).read_bytes())
    (tmp_path / "messages.jsonl").write_text("\n".join(map(json.dumps, messages)))
    with served(tmp_path / "messages.jsonl", folder / "config.toml") as url:
        tab.open_paused(url, 0.9)
        assert tab.ask("frame.sensors[0].returns.t") == 0.9
        # The labelled van, which is in the tracks' frame.
        van = lines_of(folder / "truth.jsonl")[9]["tracks"][0]
        on_van = (
            f"(x, n) => Math.hypot(x - {van['px']}, r.py[n] - {van['py']}) < 2.5 && r.pz[n] > {van['pz']}"
        )
        assert tab.ask(f"((r) => r.px.filter({on_van}).length)(frame.sensors[0].returns)") > 20
        # The lidar looks one way, so the platform makes room for what it sees.
        assert tab.ask("(camera.x - frame.platform.x) * camera.scale") > 100
        shown = tab.pixels(LIDAR, 150)
        tab.page.uncheck("[name=returns]")
        assert tab.pixels(LIDAR, 150) < shown - 500


def test_a_bag_needs_no_configuration(tab, view, data):
    with view(data / "bags/ouster.mcap") as url:
        tab.open_paused(url, 0)
        tab["#source"].to_have_text("ouster.mcap")
        assert tab.pixels(LIDAR, 100) > 2000


def test_a_thousand_tracks_are_drawn(tab):
    scene = Scene(duration=1, objects=1000, sensors="lidar")
    with served(scene.messages(), scene.config()) as url:
        tab.open_paused(url, 0.9)
        tab["#count"].to_have_text(re.compile(r"^(9[5-9]|10[0-4])\d$"))
        tab.page.uncheck("[name=detections]")
        assert tab.pixels("#dbe4ef") > 5 * 950
