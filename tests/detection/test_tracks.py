"""From returns to tracks, through the tracker."""

import re
import subprocess
import sys
from collections import Counter, defaultdict

import numpy as np
import pytest

from fusiond import Tracker
from fusiond.analysis.playback import Playback
from fusiond.config import parse_config
from scripts import scoreboard
from tests.conftest import ROOT
from tests.detection.scenes import BEARINGS, box, cast, post

ROOM = box(0j, 70, 70)
LASER = {"laser": {"kind": "lidar", "reports": "points"}}


def follow(scene, seconds, speed=0.0, rate=10):
    """Each time's tracks, with `at` and `velocity` as x + iy, from a scanner that drives along x."""
    tracker = Tracker({"sensors": LASER | ({"ego": {"kind": "pose"}} if speed else {})})
    for n in range(round(seconds * rate)):
        t = n / rate
        if speed:
            tracker.feed({"sensor": "ego", "t": t, "x": speed * t, "y": 0.0, "yaw": 0.0})
        scan = {
            "ranges": cast(scene(t), speed * t, seed=n),
            "phi_start": BEARINGS[0],
            "phi_step": np.radians(0.25),
        }
        tracks = tracker.step({"sensor": "laser", "t": t} | scan).tracks
        yield (
            t,
            [
                row | {"at": complex(row["px"], row["py"]), "velocity": complex(row["vx"], row["vy"])}
                for row in tracks
            ],
        )


def test_a_parked_car_keeps_its_place_and_gets_no_speed_while_it_is_passed():
    for t, tracks in follow(lambda t: box(15 + 4j, 4.5, 1.8) + box(-9j, 200, 0.3), 6, speed=5.0):
        if t > 0.5:
            (car,) = (track for track in tracks if track["py"] > 0)
            assert car["at"] == pytest.approx(15 + 4j, abs=0.3)
            assert car["moving"] < 0.1
            assert max(abs(track["velocity"]) for track in tracks) < 0.1
    assert (car["length"], car["width"], car["class"]) == (
        pytest.approx(4.5, abs=0.2),
        pytest.approx(1.8, abs=0.2),
        "car",
    )


def test_a_car_seen_only_from_behind_gets_the_length_of_a_car():
    *_, (t, tracks) = follow(lambda t: ROOM + box(10 + 6 * t, 4.3, 1.8), 3)
    (car,) = tracks
    assert car["class"] == "car"
    assert car["at"] == pytest.approx(10 + 6 * t, abs=0.3)
    assert car["velocity"] == pytest.approx(6, abs=0.2)


@pytest.mark.parametrize(
    ("name", "length", "width", "speed"),
    [
        ("pedestrian", 0.35, 0.5, 1.4),
        ("cyclist", 1.8, 0.6, 5.0),
        ("car", 4.4, 1.8, 8.0),
        ("truck", 9.0, 2.5, 8.0),
    ],
)
def test_what_passes_behind_posts_is_one_track_of_its_class(name, length, width, speed):
    def scene(t):
        return ROOM + post(5 + 1j, 0.15) + post(6 - 2j, 0.15) + box(12 + 1j * speed * (t - 3), width, length)

    ids = []
    for t, tracks in follow(scene, 5.5):
        movers = [track for track in tracks if track["px"] > 8 and t > 1.5]
        for mover in movers:
            assert mover["at"] == pytest.approx(12 + 1j * speed * (t - 3), abs=0.5)
            assert mover["velocity"] == pytest.approx(1j * speed, abs=0.7)
            ids.append(mover["id"])
    assert len(ids) >= 32  # of 39; a post hides a walker altogether
    assert (len(set(ids)), mover["class"]) == (1, name)


def test_a_car_that_waits_a_minute_keeps_its_track():
    def place(t):
        return 12 + 1j * (max(t - 68, 0) ** 2 - max(4 - t, 0) ** 2)

    ids = set()
    for t, tracks in follow(lambda t: ROOM + box(place(t), 1.8, 4.5), 71, rate=5):
        if t > 2:
            (car,) = tracks
            ids.add(car["id"])
            assert not 10 < t < 68 or (car["moving"] < 0.1 and abs(car["velocity"]) < 0.05)
    assert len(ids) == 1
    assert car["moving"] > 0.9


def test_real_sweeps(data):
    result = scoreboard.score(data / "real/kitti-sweeps")
    assert result["errors"] <= 60
    assert result["position_rmse"] <= 0.5


def test_real_scans_from_a_model_car(data):
    assert sum(scoreboard.score(scene)["errors"] for scene in data.glob("real/laser-*")) <= 45


def test_a_junction(data):
    assert scoreboard.score(data / "cases/junction")["mota"] >= 0.88


def test_three_walkers_legs_in_a_hall(data):
    paths, movers = defaultdict(list), Counter()
    for tracker, scan in Playback(data / "bags/people.bag", None):
        if scan:
            tracks = tracker.picture().tracks
            movers[sum(track["moving"] > 0.5 for track in tracks)] += 1
            for track in tracks:
                paths[track["id"]].append(complex(track["px"], track["py"]))
    assert 3 <= sum(np.ptp(np.imag(path)) > 2 for path in paths.values()) <= 6
    assert movers[3] > 0.6 * movers.total()
    assert sum(count for number, count in movers.items() if number > 3) < 0.03 * movers.total()


def test_the_manuals_examples():
    page = (ROOT / "docs/points.md").read_text()
    (code,), (settings,) = (
        re.findall(rf"```{kind}\n(.*?)```", page, re.DOTALL) for kind in ("python", "toml")
    )
    assert parse_config(settings).sensors["roof"].reports == "points"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "4.4 m long at 10 m\n"
