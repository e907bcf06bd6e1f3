"""`fusiond tune`, against simulated sensors and the reference recordings."""

import math

import numpy as np
import pytest

from fusiond.analysis.tuning import tune
from fusiond.analysis.tuning.reading import read_sample
from fusiond.config import load_config, parse_config
from fusiond.sim import Scene
from fusiond.sim.street import Lidar, Street
from scripts import scoreboard, tuning_accuracy
from scripts.diagnosis_accuracy import as_degrees, spoilt
from tests import targets
from tests.conftest import ROOT
from tests.files.samples import read_lines, write_lines
from tests.tracking.world import LIDAR, line, observe


@pytest.mark.parametrize(
    ("kind", "seed"), [("standing", 0), ("standing", 1), ("moving", 2), ("blunders", 0), ("blunders", 3)]
)
def test_it_recovers_noise_mount_and_clock(tmp_path, kind, seed):
    noise, mount, yaw, clock, detection, clutter, gospa, _ = tuning_accuracy.trial(kind, seed, tmp_path)
    assert noise < 15  # %
    assert mount < 0.1  # m
    assert yaw < 0.2  # degrees
    assert clock < 5  # ms
    assert detection < 0.05
    assert clutter < 15  # %
    assert gospa < 5  # %


def test_it_prints_a_configuration_and_says_what_changed(run, tmp_path):
    Scene(duration=15.0, radar_mount=(0.0, 0.0, 0.04)).write(tmp_path)
    outcome = run("tune", tmp_path / "messages.jsonl")
    assert outcome.status == 0
    assert parse_config(outcome.out).sensors["radar"].mount.yaw == pytest.approx(0.04, abs=0.003)
    assert "sensors.radar.mount.yaw" in outcome.err
    assert "standard error" in outcome.err


def test_what_the_data_cannot_determine_stays_and_is_named(run, tmp_path):
    path = write_lines(tmp_path / "lidar.jsonl", observe([line(5, 5, 1, 0), line(-9, 3)], 20, LIDAR))
    outcome = run("tune", path)
    assert parse_config(outcome.out).sensors["radar"] == load_config().sensors["radar"]
    assert "sensors.radar" in outcome.err.partition("not determined")[2]


def test_too_little_data_is_refused(run, tmp_path):
    outcome = run("tune", write_lines(tmp_path / "few.jsonl", observe([line(5, 5)], 0.5, LIDAR)))
    assert (outcome.status, outcome.out) == (2, "")
    assert "too little to tune on" in outcome.err


def test_it_halves_the_error_on_udacity_sample_1_without_the_truth(data, tmp_path):
    (path,), config = (data / "udacity").glob("sample*1.txt"), ROOT / "config/udacity.toml"
    rows = (row.split() for row in path.read_text().splitlines())
    (tmp_path / "blind.txt").write_text("\n".join("\t".join(row[:-4]) for row in rows))
    tuned = tuning_accuracy.tuned(tmp_path / "blind.txt", config)
    before, after = (math.hypot(*tuning_accuracy.scores(path, c)["rmse"][:2]) for c in (config, tuned))
    assert after < before / 2


def test_it_edits_the_users_file_and_adds_no_defaults(run, tmp_path):
    Scene(duration=15.0, radar_mount=(0.0, 0.0, 0.04)).write(tmp_path)
    text = (
        "# The van.\r\n[sensors.lidar]\r\nkind = 'lidar'  # on the roof\r\n\r\n"
        "[sensors.radar]\r\nkind = 'radar'\r\nmount = { yaw = 0.0 }  # by eye\r\nstd.phi = 0.05\r\n"
    )
    (path := tmp_path / "van.toml").write_bytes(b"\xef\xbb\xbf" + text.encode())
    outcome = run("tune", tmp_path / "messages.jsonl", "--config", path, "--write")
    assert (outcome.status, outcome.out) == (0, "")
    after, radar = path.read_bytes().decode(), load_config(path).sensors["radar"]
    assert (radar.mount.yaw, radar.std.phi) == pytest.approx((0.04, 0.01), abs=0.003)
    assert after.startswith(text[: text.index("\r\n\r\n")])
    assert "# by eye" in after
    changed = outcome.err.partition("\nchanged")[2].partition("\n\n")[0]
    assert after.count("=") <= text.count("=") + 2 * changed.count("\n")


@pytest.mark.parametrize(
    ("blunder", "key"), [("fold", "rho_dot_limit"), ("compensation", "rho_dot_compensated")]
)
def test_it_finds_folded_and_compensated_doppler(tmp_path, blunder, key):
    scene = Scene(seed=5, duration=15.0, moving=True, radar_mount=(1.0, 0.5, 0.3))
    messages, config = spoilt(
        blunder, list(scene.messages()), scene.config(), "radar", np.random.default_rng(0)
    )
    radar = tuning_accuracy.tuned(write_lines(tmp_path / "file", messages), config).sensors["radar"]
    fastest = max(abs(rate) for message in messages for rate in message.get("rho_dot", ()))
    assert getattr(radar, key) == (pytest.approx(fastest, abs=0.1) if blunder == "fold" else True)
    assert radar.std.rho_dot == pytest.approx(0.3, rel=0.15)


@pytest.mark.parametrize(
    "mount", [{"z": 4.0, "pitch": 0.2, "roll": -0.05}, {"z": 2.0, "pitch": 0.0, "roll": 0.0}]
)
def test_it_finds_a_lidars_height_and_tilt(tmp_path, mount):
    lidar = Lidar(beams=16, columns=256, elevations=(-0.5, 0.1), rate=5.0, **mount)
    Street(duration=3.0, grade=0.0, sensors={"roof": lidar}).write(tmp_path)
    config = {"sensors": {"roof": {"kind": "lidar", "reports": "points"}}}
    found = tuning_accuracy.tuned(tmp_path / "messages.jsonl", config).sensors["roof"].mount
    assert found.z == pytest.approx(mount["z"], abs=0.15)  # it stands on the pavement
    assert (found.roll, found.pitch) == pytest.approx((mount["roll"], mount["pitch"]), abs=0.012)


def test_it_finds_a_real_radar_turned_by_two_degrees(data):
    assert tuning_accuracy.yaw_found("nuscenes-0655-radar", "front", 2.0) == pytest.approx(2.0, abs=0.3)


def test_a_change_that_holds_only_where_it_was_fitted_is_not_made(tmp_path):
    knocked, sound = (Scene(duration=18.0, radar_mount=(0.0, 0.0, yaw)) for yaw in (0.03, 0.0))
    switch = sound.start + 11.0
    messages = [m for m in knocked.messages() if m["t"] < switch] + [
        m for m in sound.messages() if m["t"] >= switch
    ]
    tuning = tune(read_sample(write_lines(tmp_path / "file", messages), load_config(sound.config())))
    (yaw,) = (finding for finding in tuning.findings if finding.key == ("sensors", "radar", "mount", "yaw"))
    assert (yaw.new, yaw.kept) == (pytest.approx(0.03, abs=0.005), False)
    assert tuning.config.sensors["radar"].mount.yaw == 0.0


@pytest.mark.parametrize(
    ("scene", "reached"), [("empty-room", 1.03), ("part-sweeps", 1.03), ("ferry-5", 1.03), ("ferry-3", 1.15)]
)
def test_it_does_no_harm(data, scene, reached):
    before = scoreboard.score(scene)["errors"]
    after = tuning_accuracy.errors(scene, tuning_accuracy.tuned_scene(scene).config)
    targets.at_most(after, 1.03 * before, reached * before)


def test_it_fits_the_neutral_score_and_with_truth_corrects_a_wrong_one(data):
    key, scene = "sensors.lidar.neutral_score", "kitti-04"
    (finding,) = (
        it for it in tuning_accuracy.tuned_scene(scene, {key: None}).findings if ".".join(it.key) == key
    )
    assert 1.0 < finding.new < 4.0  # where this detector's boxes are as often false as true
    wrong = scoreboard.score(scene, {key: -1.0})["errors"]
    assert (
        tuning_accuracy.errors(scene, tuning_accuracy.tuned_scene(scene, {key: -1.0}, True).config)
        < 0.7 * wrong
    )


def test_a_bag_gets_the_commented_configuration_of_init(run, data):
    bag = data / "bags/sick.bag"
    outcome, guess = run("tune", bag), run("init", bag).out
    assert outcome.status == 0, outcome.err
    assert {line for line in guess.splitlines() if line.startswith("#")} <= {*outcome.out.splitlines()}
    assert list(parse_config(outcome.out).sensors) == list(parse_config(guess).sensors)


def test_latitude_sent_as_x_is_named(run, tmp_path):
    scene = Scene(duration=6.0, moving=True).write(tmp_path)
    path = write_lines(tmp_path / "file", map(as_degrees, read_lines(scene / "messages.jsonl")))
    outcome = run("tune", path, "--config", scene / "config.toml")
    assert (outcome.status, outcome.out) == (2, "")
    assert "latitude" in outcome.err
