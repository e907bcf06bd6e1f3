"""Accuracy on real recordings and on the reference cases, each under its own configuration."""

from functools import cache

import pytest

from scripts import scoreboard
from scripts.scoreboard import FAMILIES, pictures, scenes, score, settings

pytestmark = pytest.mark.usefixtures("data")


@cache
def family_scores(name):
    only = FAMILIES[name].only
    return [
        score(scene, without=settings(scene)["sensors"].keys() - only if only else ())
        for scene in scenes(name)
    ]


@pytest.mark.parametrize(
    ("family", "most"),
    [
        ("crowd", 1250),
        ("nuscenes-lidar", 900),
        ("ferry", 700),
        ("nuscenes", 780),
        ("nuscenes-radar", 230),
        ("radarscenes", 70),
        ("sweeps", 60),
        ("laser", 35),
    ],
)
def test_errors_on_real_recordings(family, most):
    errors = sum(result["errors"] for result in family_scores(family))
    assert 0 < errors <= most


def test_both_boats_that_sail_together_are_tracked():
    assert score("ferry-17")["recall"] > 0.75  # one track for both would give a half


def test_a_harbour_leaves_few_still_tracks_on_nothing():
    assert max(result["still"] for result in family_scores("ferry")) <= 5


@pytest.mark.parametrize(
    ("change", "least"),
    [({}, {"car": 78, "pedestrian": 44}), ({"sensors.*.neutral_score": None}, {"car": 74})],
    ids=["neutral score given", "learnt"],
)
def test_hota_on_kitti(change, least):
    found = scoreboard.hota({scene: pictures(scene, change) for scene in scenes("kitti")})
    assert all(found[name] >= bound for name, bound in least.items()), found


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


@pytest.mark.parametrize(("change", "most"), [({}, 3.0), ({"sensors.radar.rho_dot_limit": 8.0}, 1.2)])
def test_velocity_under_folded_doppler(change, most):
    assert score("folded-doppler", change)["velocity_rmse"] <= most


def test_an_empty_room():
    assert score("empty-room")["false"] <= 30
