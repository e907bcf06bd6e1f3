"""`fusiond tune`, against simulated sensors and the reference recordings."""

import math

import numpy as np
import pytest

from fusiond.config import load_config, parse_config
from fusiond.sim import Scene
from scripts import tuning_accuracy
from tests.conftest import ROOT
from tests.files.samples import write_lines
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


def test_it_improves_the_rough_configuration_of_the_ferry(data):
    rows = []
    for folder in (data / "scenes").glob("autoferry-*"):
        path, rough = folder / "messages.jsonl", folder / "config.toml"
        configs = rough, tuning_accuracy.tuned(path, rough)
        results = [tuning_accuracy.scores(path, c, folder / "truth.jsonl", 20.0) for c in configs]
        rows.append([results[0]["gospa_rms"], results[1]["gospa_rms"], results[1]["recall"]])
    before, after, recall = np.mean(rows, axis=0)
    assert after < 0.9 * before
    assert recall > 0.8
