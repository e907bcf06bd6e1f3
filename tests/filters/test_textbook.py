"""The Gaussian filters against plain numpy ones."""

import numpy as np
import pytest
from scipy.linalg import block_diag, expm
from scipy.stats import chi2

from fusiond.config.filter import FilterConfig
from tests.filters import textbook
from tests.filters.problems import ASKEW, MOTIONS, circle, nees, observe, wander

X0, P0 = np.array([25.0, 0.0, 0.0, 8.0]), np.diag([0.5, 0.8, 4.0, 3.0]) + 0.2
ALL_SENSORS = ("lidar", "radar", "bare radar")
NOISE = {
    "accel_density": 2.0,
    "turn_rate": {"std": 0.3, "density": 0.05},
    "acceleration": {"std": 2.0, "density": 0.7},
}
FURTHER_VARIANCES = ([], [0.09], [4.0, 4.0])


def models(dt, densities=(2.0, 2.0, 2.0)):
    return (
        textbook.constant_velocity(dt, densities[0]),
        textbook.coordinated_turn(dt, densities[1], 0.3, 0.05),
        textbook.constant_acceleration(dt, densities[2], 0.7),
    )


def widen(mode, x, P):
    return np.r_[x, np.zeros(mode)], block_diag(P, *FURTHER_VARIANCES[mode])


def follow(problem, x, P, model, predict=textbook.extended_predict, update=textbook.extended_update):
    for step in problem.steps:
        x, P = predict(x, P, *model)
        x, P = textbook.merged(
            [step["weight"], 1 - step["weight"]], [update(x, P, *problem.measurement(step)), (x, P)]
        )
        yield x, P


def assert_same(run, expected):
    np.testing.assert_allclose(run.x, [x[:4] for x, _ in expected], rtol=0, atol=1e-9)
    np.testing.assert_allclose(run.P, [P[:4, :4] for _, P in expected], rtol=0, atol=1e-9)


@pytest.mark.parametrize("pose", [textbook.AT_ORIGIN, ASKEW])
@pytest.mark.parametrize("weight", [1.0, 0.6])
@pytest.mark.parametrize(("key", "name"), [("accel_density", "density"), ("accel_std", "std")])
def test_default_filter(pose, weight, key, name):
    problem = observe(circle(0.1, 200), 0.1, np.random.default_rng(1), ALL_SENSORS, pose, weight)
    expected = list(follow(problem, X0, P0, textbook.constant_velocity(0.1, **{name: 3.0})))
    assert_same(problem.run({key: 3.0}, X0, P0), expected)


@pytest.mark.parametrize("kind", ["ekf", "ukf"])
@pytest.mark.parametrize("mode", range(3), ids=MOTIONS)
@pytest.mark.parametrize("weight", [1.0, 0.6])
def test_each_motion_model(kind, mode, weight):
    problem = observe(circle(0.2, 80), 0.2, np.random.default_rng(2), ALL_SENSORS, ASKEW, weight)
    steps = (textbook.unscented_predict, textbook.unscented_update) if kind == "ukf" else ()
    expected = list(follow(problem, *widen(mode, X0, P0), models(0.2)[mode], *steps))
    run = problem.run({"kind": kind, "motion": MOTIONS[mode], **NOISE}, X0, P0)
    assert_same(run, expected)
    assert list(run.fields) == [[], ["turn_rate"], ["ax", "ay"]][mode]
    for n, column in enumerate(run.fields.values()):
        np.testing.assert_allclose(column, [x[4 + n] for x, _ in expected], rtol=0, atol=1e-9)


@pytest.mark.parametrize("noise", [{"accel_density": 9.0}, {"accel_std": 3.0}])
def test_ukf_equals_kf_on_a_linear_problem(noise):
    problem = observe(circle(0.5, 100), 0.5, np.random.default_rng(3), ("lidar",), ASKEW)
    kf = problem.run(noise, X0, P0)
    assert_same(problem.run({"kind": "ukf", **noise}, X0, P0), list(zip(kf.x, kf.P, strict=True)))
    # A turn that cannot turn is linear too, and does go through the sigma points.
    unturning = {"motion": "coordinated_turn", "turn_rate": {"std": 1e-6, "density": 0.0}}
    run = problem.run({"kind": "ukf", **unturning, **noise}, X0, P0)
    assert_same(run, list(zip(kf.x, kf.P, strict=True)))


@pytest.mark.parametrize("weight", [1.0, 0.6])
def test_imm(weight):
    settings = {"kind": "imm", "imm": {"sideways": 1.0}, **NOISE}
    config, modes = FilterConfig(**settings).imm, ("cruise", "turn", "accelerate")
    rates = np.array([[dict(config.rates).get(f"{a}_to_{b}", 0.0) for b in modes] for a in modes])
    rates -= np.diag(rates.sum(axis=1))
    problem = observe(circle(0.2, 60), 0.2, np.random.default_rng(4), ("lidar",), ASKEW, weight)
    moving = models(0.2, [2.0 * share for _, share in config.noise])
    state = expm(1e4 * rates)[0], [widen(mode, X0, P0) for mode in range(3)]
    expected, probabilities = [], []
    for step in problem.steps:
        state = textbook.imm_predict(*state, expm(0.2 * rates), moving, widen)
        state = textbook.imm_update(*state, *problem.measurement(step)[:3], weight)
        expected.append(textbook.merged(state[0], [(x[:4], P[:4, :4]) for x, P in state[1]]))
        probabilities.append(state[0])
    run = problem.run(settings, X0, P0)
    assert_same(run, expected)
    np.testing.assert_allclose(run.fields["mode_probabilities"], probabilities, rtol=0, atol=1e-9)


@pytest.mark.parametrize(("kind", "mode"), [("ekf", 0), ("ukf", 0), ("ukf", 1), ("ukf", 2)])
def test_nees_and_nis_lie_within_chi_square_bounds(kind, mode):
    random, runs, model = np.random.default_rng(5), 200, models(0.05)[mode]
    errors, innovations = [], []
    for _ in range(runs):
        truth = wander(random.multivariate_normal(*widen(mode, X0, P0)), model, 12, random)
        problem = observe(truth, 0.05, random)
        errors.append(nees(problem.run({"kind": kind, "motion": MOTIONS[mode], **NOISE}, X0, P0), truth)[-1])
        problem.steps["weight"][-1] = 0.0  # stops short of the last update
        run = problem.run({"kind": kind, "motion": MOTIONS[mode], **NOISE}, X0, P0)
        y, S, _ = textbook.innovation(run.x[-1], run.P[-1], *problem.measurement(problem.steps[-1]))
        innovations.append(y @ np.linalg.solve(S, y))
    for values, size in ((errors, 4), (innovations, 3)):
        low, high = chi2.interval(0.99, size * runs)
        assert low < sum(values) < high


def test_the_whole_tracker_equals_the_textbook_filter():
    problem = observe(circle(0.125, 200), 0.125, np.random.default_rng(6), ALL_SENSORS)
    run, _ = problem.track({"accel_std": 3.0})
    first = np.r_[problem.steps["z"][0, :2], 0.0, 0.0], run.P[0]
    np.testing.assert_allclose(run.P[0], np.diag([0.0225, 0.04, 64.0, 64.0]), atol=1e-9)
    rest = problem._replace(steps=problem.steps[1:])
    assert_same(run, [first, *follow(rest, *first, textbook.constant_velocity(0.125, std=3.0))])


def test_ukf_equals_kf_in_the_whole_tracker():
    problem = observe(circle(0.5, 100), 0.5, np.random.default_rng(7), ("lidar",))
    kf, ukf = (problem.track({"kind": kind, "accel_density": 9.0})[0] for kind in ("ekf", "ukf"))
    assert_same(ukf, list(zip(kf.x, kf.P, strict=True)))


@pytest.mark.parametrize("kind", ["ekf", "ukf"])
def test_the_whole_trackers_nees_and_nis_lie_within_chi_square_bounds(kind):
    random, errors, reports = np.random.default_rng(8), [], []
    for _ in range(100):
        truth = wander(X0, models(0.05)[0], 30, random)
        run, tracker = observe(truth, 0.05, random).track({"kind": kind, "accel_density": 2.0})
        errors.append(nees(run, truth)[-1])
        reports.append(tracker.reports())
    sums = [(sum(errors), 4 * len(errors))]
    for name, size in (("lidar", 2), ("radar", 3)):
        sums.append(size * np.sum([(each[name].nis_sum, each[name].innovations) for each in reports], axis=0))
    for total, freedom in sums:
        low, high = chi2.interval(0.99, freedom)
        assert low < total < high
