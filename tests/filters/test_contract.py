"""What every filter must do."""

import numpy as np
import pytest

from tests.filters import textbook
from tests.filters.problems import (
    GAUSSIAN_FILTERS,
    circle,
    every_filter,
    nees,
    observe,
    rms,
    straight,
)

P0 = np.diag([0.1, 0.1, 1.0, 1.0])


def assert_sound(run):
    assert np.isfinite(run.x).all()
    assert all(np.isfinite(column).all() for column in run.fields.values())
    np.linalg.cholesky(run.P)  # only one triangle is stored, so it is symmetric


@every_filter
def test_beats_its_measurements_and_is_not_overconfident(settings):
    x = np.array([20.0, -10.0, 3.0, 4.0])
    truth = straight(x, 0.05, 300)
    run = observe(truth, 0.05, np.random.default_rng(0)).run(settings, x, P0)
    assert_sound(run)
    assert rms((run.x - truth)[:, :2]) < 0.18  # the lidar alone: 0.25
    assert rms((run.x - truth)[20:, 2:]) < 0.5
    assert 1 < nees(run, truth).mean() < 5


@every_filter
@pytest.mark.parametrize("vy", [2.0, 0.0], ids=["across", "along"])
def test_follows_bearings_at_pi(settings, vy):
    x = np.array([-15.0, -4 * vy, 0.5, vy])
    truth = straight(x, 0.05, 160)
    problem = observe(truth, 0.05, np.random.default_rng(1), ("radar",))
    problem.steps["z"][::3, 1] += 2 * np.pi  # as in recordings whose bearings leave ±pi
    run = problem.run(settings, x, P0)
    assert_sound(run)
    assert abs(run.x - truth)[:, :2].max() < 0.9


@every_filter
def test_a_wide_spread_of_bearings_about_pi_does_not_flip(settings):
    x = np.array([-10.0, 0.0, 0.0, 0.0])
    problem = observe(straight(x, 0.05, 10), 0.05, np.random.default_rng(2), ("radar",))
    run = problem.run(settings, x, np.diag([1.0, 30.0, 1.0, 1.0]))
    assert_sound(run)
    assert abs(run.x[:, :2] - x[:2]).max() < 2.5
    assert abs(run.x[-1, :2] - x[:2]).max() < 0.7


@every_filter
@pytest.mark.parametrize("miss", [0.0, 0.05, 0.5])
@pytest.mark.parametrize("sensors", [("lidar", "radar"), ("radar",)], ids=["both", "radar"])
def test_follows_an_object_past_the_sensor(settings, miss, sensors):
    x = np.array([-10.0001, miss, 4.0, 0.0])
    truth = straight(x, 0.05, 100)
    run = observe(truth, 0.05, np.random.default_rng(3), sensors).run(settings, x, P0)
    assert_sound(run)
    assert abs(run.x - truth)[:, :2].max() < 1.5
    assert rms((run.x - truth)[-20:, :2]) < 0.4


@every_filter
def test_sits_on_the_sensor(settings):
    problem = observe(straight(np.ones(4), 0.05, 50), 0.05, np.random.default_rng(4), ("radar", "bare radar"))
    problem.steps["z"] = 0.0
    run = problem.run(settings, np.zeros(4), P0)
    assert_sound(run)
    assert abs(run.x[:, :2]).max() < 1.0


@every_filter
@pytest.mark.parametrize("gap", [22.0, 3600.0])
def test_resumes_after_a_long_gap(settings, gap):
    truth = circle(0.05, 200)
    truth[100:] = circle(0.05, 300)[200:]
    problem = observe(truth, 0.05, np.random.default_rng(5))
    problem.steps["dt"][100] = gap
    run = problem.run({**settings, "accel_density": 4.0}, truth[0], P0)
    assert_sound(run)
    assert rms((run.x - truth)[-40:, :2]) < 0.4


@every_filter
def test_fuses_measurements_that_share_a_time(settings):
    x = np.array([20.0, -10.0, 3.0, 4.0])
    truth = np.repeat(straight(x, 0.1, 40), 4, axis=0)
    problem = observe(truth, 0.0, np.random.default_rng(6))
    problem.steps["dt"][::4] = 0.1
    run = problem.run(settings, x, P0)
    assert_sound(run)
    assert rms((run.x - truth)[3::4, :2]) < 0.15
    assert np.mean(run.P[3::4, 0, 0] / run.P[::4, 0, 0]) < 0.9


@every_filter
def test_a_doubted_detection_pulls_in_proportion(settings):
    x = np.array([20.0, -10.0, 3.0, 4.0])
    problem = observe(np.array([[20.7, -9.6, 3.0, 4.0]]), 0.1, np.random.default_rng(7), ("lidar",))
    runs = []
    for problem.steps["weight"] in (0.0, 1.0, 0.3):
        run = problem.run(settings, x, P0)
        runs.append((run.x[0], run.P[0]))
    expected = textbook.merged([0.7, 0.3], runs[:2])
    np.testing.assert_allclose(runs[2][0], expected[0], atol=0.04)
    np.testing.assert_allclose(runs[2][1], expected[1], atol=0.03, rtol=0.1)


@every_filter
def test_loses_nothing_in_utm_coordinates(settings):
    truth, shift = circle(0.05, 60), np.array([5e5, 6e6, 0.0, 0.0])
    near = observe(truth, 0.05, np.random.default_rng(8))
    far = near._replace(pose={**near.pose, "x": shift[0], "y": shift[1]})
    errors = [
        problem.run(settings, truth[0] + by, P0).x - by - truth for problem, by in ((near, 0), (far, shift))
    ]
    assert rms(errors[1]) == pytest.approx(
        rms(errors[0]), rel=0.1 if settings["kind"] == "particle" else 1e-6
    )


@every_filter
def test_a_young_track_takes_the_kalman_filters_steps(settings):
    problem = observe(circle(0.05, 5), 0.05, np.random.default_rng(9))
    run, kalman = (problem.run(each, circle(0.05, 1)[0], P0, hits=1) for each in (settings, {}))
    assert_sound(run)
    np.testing.assert_allclose(run.x, kalman.x, rtol=1e-12)


@every_filter
def test_stays_positive_definite_under_abuse(settings):
    """Steps from a microsecond to a minute, noise over twelve decades, and detections from anywhere."""
    random = np.random.default_rng(10)
    count = 3000 if settings in GAUSSIAN_FILTERS.values() else 300
    problem = observe(random.normal(0, 30, (count, 4)), 1.0, random, ("lidar", "radar", "bare radar"))
    problem.steps["dt"] = 10 ** random.uniform(-6, 1.8, count) * (random.random(count) < 0.8)
    problem.steps["noise"] *= 10 ** random.uniform(-6, 6, (count, 1))
    problem.steps["weight"] = random.uniform(0, 2, count).clip(0, 1)
    assert_sound(problem.run(settings, np.zeros(4), P0))


def test_imm_names_the_manoeuvre():
    def finish(truth):
        run = observe(truth, 0.05, np.random.default_rng(11)).run({"kind": "imm"}, truth[0], P0)
        return {name: column[-40:].mean(axis=0) for name, column in run.fields.items()}

    t = 0.05 * np.arange(100)
    cruising = finish(straight(np.array([20.0, -10.0, 3.0, 4.0]), 0.05, 100))
    turning = finish(circle(0.05, 100))
    braking = finish(np.c_[15 * t - t**2, 0 * t + 10, 15 - 2 * t, 0 * t])
    assert [np.argmax(end["mode_probabilities"]) for end in (cruising, turning, braking)] == [0, 1, 2]
    assert turning["turn_rate"] == pytest.approx(0.4, abs=0.05)
    assert (braking["ax"], braking["ay"]) == pytest.approx((-2.0, 0.0), abs=0.4)
