"""What the filters achieve through the commands and the whole tracker."""

import math

import numpy as np
import pytest
import tomli

from fusiond.analysis.evaluation import Evaluation
from fusiond.analysis.playback import Playback
from fusiond.sim import Scene
from tests import targets
from tests.conftest import ROOT
from tests.filters.problems import particles

EKF, IMM = ROOT / "config/udacity.toml", ROOT / "config/udacity-imm.toml"
STATE = ("px", "py", "vx", "vy")


def udacity_errors(run, path, *options):
    """Of what `track` prints, against each line's truth; and each line's time from the start."""
    rows = [line.split() for line in path.read_text().splitlines() if line]
    truth = np.array([row[3 if row[0] == "L" else 4 :][:5] for row in rows], float)
    tracks = [[line["tracks"][0][key] for key in STATE] for line in run("track", path, *options).lines]
    return tracks - truth[:, 1:], (truth[:, 0] - truth[0, 0]) / 1e6


def rmse(errors):
    return np.sqrt(np.mean(errors**2, axis=0))


def score(folder, settings, **tracker):
    config = tomli.loads((folder / "config.toml").read_text()) | {"filter": settings, "tracker": tracker}
    result = Evaluation(Playback(folder / "messages.jsonl", config), folder / "truth.jsonl").result()
    return result | {"position": math.hypot(*result["rmse"][:2]), "velocity": math.hypot(*result["rmse"][2:])}


@pytest.mark.parametrize(
    ("config", "file", "marks"),
    [
        (EKF, 0, (0.11, 0.11, 0.52, 0.52)),
        (EKF, 0, 1.01 * np.array([0.0972, 0.0854, 0.4509, 0.4396])),  # the textbook filter's
        (EKF, 1, (0.08, 0.08, 0.60, 0.60)),
        (EKF, 2, (0.20, 0.20, 0.50, 0.85)),
        (IMM, 0, (0.09, 0.10, 0.40, 0.30)),
        (IMM, 1, (0.09, 0.09, 0.65, 0.65)),
        (IMM, 2, (0.20, 0.20, 0.55, 0.55)),
    ],
)
def test_udacity_pass_marks(run, udacity, config, file, marks):
    errors, _ = udacity_errors(run, udacity[file], "--config", config)
    np.testing.assert_array_less(rmse(errors), marks)


def test_imm_halves_the_velocity_error_on_obj_pose_once_settled(run, udacity):
    errors, t = udacity_errors(run, udacity[0], "--config", IMM)
    np.testing.assert_array_less(rmse(errors[t >= 1.0, 2:]), (0.16, 0.21))


def test_obj_pose_gives_one_track_without_a_configuration(run, udacity):
    ids = [[track["id"] for track in line["tracks"]] for line in run("track", udacity[0]).lines]
    assert {id for picture in ids for id in picture} == {1}
    assert ids[5:] == [[1]] * (len(ids) - 5)


@pytest.mark.parametrize(("config", "share"), [(EKF, 2 / 3), (IMM, 3 / 4)], ids=["ekf", "imm"])
def test_smoothing_cuts_the_position_error_on_obj_pose(run, udacity, config, share):
    filtered, smoothed = (
        math.hypot(*rmse(udacity_errors(run, udacity[0], "--config", config, *flag)[0])[:2])
        for flag in ((), ("--smooth",))
    )
    assert smoothed < share * filtered


# traffic-100 is short, so new tracks, which no filter can help, make over half of its squared error.
@pytest.mark.parametrize(("name", "gain"), [("traffic-20", 0.20), ("traffic-100", 0.15)])
def test_imm_follows_traffic_better_than_the_default(data, name, gain):
    default, imm = (score(data / "scenes" / name, settings) for settings in ({}, {"kind": "imm"}))
    assert imm["position"] < default["position"]
    assert imm["errors"] <= default["errors"]
    targets.at_least(1 - imm["velocity"] / default["velocity"], gain, reached=0.1)


def test_student_t_particles_beat_the_ekf_under_heavy_tails(tmp_path):
    folder = Scene(tail_dof=3.0, duration=20.0).write(tmp_path)
    ekf, student = (score(folder, settings) for settings in ({}, particles(noise="student_t", dof=3.0)))
    assert student["position"] < ekf["position"]


def test_student_t_particles_far_outdo_the_ekf_where_no_gate_guards_it(tmp_path):
    lone = Scene(objects=1, spacing=100.0, clutter=0.0, tail_dof=2.0, duration=10.0)
    folder, robust = lone.write(tmp_path), particles(noise="student_t", dof=2.0)
    ekf, student = (score(folder, settings, single_object=True) for settings in ({}, robust))
    assert student["position"] < 0.8 * ekf["position"]
