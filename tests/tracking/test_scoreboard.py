"""Accuracy on real recordings and on the reference cases, each under its own configuration."""

from functools import cache

import pytest

from scripts import reference, scoreboard
from scripts.scoreboard import FAMILIES, pictures, scenes, score, settings
from tests import targets

pytestmark = pytest.mark.usefixtures("data")


@cache
def family_scores(name):
    only = FAMILIES[name].only
    return [
        score(scene, without=settings(scene)["sensors"].keys() - only if only else ())
        for scene in scenes(name)
    ]


@pytest.mark.parametrize(
    ("family", "target", "reached"),
    [
        ("crowd", 1250, 1250),
        ("nuscenes-lidar", 900, 900),
        ("ferry", 700, 920),
        ("nuscenes", 780, 820),
        ("nuscenes-radar", 230, 345),
        ("radarscenes", 70, 135),
        ("sweeps", 60, 60),
        ("laser", 35, 35),
    ],
)
def test_errors_on_real_recordings(family, target, reached):
    errors = sum(result["errors"] for result in family_scores(family))
    assert errors > 0
    targets.at_most(errors, target, reached)


def test_radars_add_to_a_lidar():
    both, alone = family_scores("nuscenes"), family_scores("nuscenes-lidar")
    assert sum(result["errors"] for result in both) <= sum(result["errors"] for result in alone)
    assert scoreboard.velocity_rmse(both) <= min(0.6, 0.8 * scoreboard.velocity_rmse(alone))


def test_both_boats_that_sail_together_are_tracked(data):
    """For the first 52 s most radar scans have one return for the two, and the lidar is out of range."""
    truth = reference.program("score").read_lines(data / "real/ferry-17/truth.jsonl")
    resolved = [frame for frame in truth if frame["t"] > truth[0]["t"] + 56]
    result = reference.program("judge").judge(resolved, [p.to_message() for p in pictures("ferry-17")], 8.0)
    assert result["missed"] < 0.1 * result["objects"]
    assert result["switches"] == 0
    assert score("ferry-17")["recall"] > 0.5  # which one track for both would give


def test_a_harbour_leaves_few_still_tracks_on_nothing():
    assert max(result["still"] for result in family_scores("ferry")) <= 5


def kitti_hota(change):
    return scoreboard.hota({scene: pictures(scene, change) for scene in scenes("kitti")})


def test_hota_on_kitti():
    found = kitti_hota({})
    assert found["pedestrian"] >= 44
    targets.at_least(found["car"], 78, reached=76.8)


def test_hota_on_kitti_with_the_neutral_score_learnt():
    assert kitti_hota({"sensors.*.neutral_score": None})["car"] >= 74


@pytest.mark.parametrize("case", ["people-abreast", "pose-jump"])
def test_cases_without_a_switch(case):
    result = score(case)
    assert (result["mota"] >= 0.97, result["switches"], result["velocity_rmse"] <= 0.4) == (True, 0, True), (
        result
    )


@pytest.mark.parametrize(
    ("case", "least"),
    [
        *((case, 0.95) for case in ("folded-doppler", "part-sweeps", "radar-ghost", "flat-scores")),
        ("junction", 0.88),
        ("slow-sensor", 0.93),
        ("boats-abreast", 0.90),
    ],
)
def test_mota_on_a_case(case, least):
    assert score(case)["mota"] >= least


def test_velocity_under_folded_doppler():
    assert score("folded-doppler")["velocity_rmse"] <= 3.0
    declared = score("folded-doppler", {"sensors.radar.rho_dot_limit": 8.0})
    targets.at_most(declared["velocity_rmse"], 1.2, reached=1.35)


def test_an_empty_room():
    assert score("empty-room")["false"] <= 30
