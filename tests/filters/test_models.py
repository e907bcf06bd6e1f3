"""The models' kernels, called as plain Python."""

import math

import numpy as np
import pytest
from scipy.linalg import expm

from fusiond.config.filter import FilterConfig, SwitchingRates
from fusiond.config.sensors import Lidar, Radar
from fusiond.filters import imm
from fusiond.models import algebra, manoeuvre, measurement
from fusiond.models.motion import AccelerationNoise
from tests.filters import textbook
from tests.filters.driver import make_look
from tests.filters.problems import ASKEW, MOTIONS


def differences(f, x, step=1e-6):
    return np.array([np.subtract(f(x + d), f(x - d)) / (2 * step) for d in step * np.eye(len(x))]).T


@pytest.mark.parametrize("sensor", [Lidar(), Radar()], ids=["lidar", "radar"])
def test_measurement_jacobian_matches_finite_differences(sensor):
    look = make_look(sensor, **ASKEW).view(np.recarray)[0]
    for x in np.random.default_rng(0).normal(0, 20, (50, 4)):
        expected = differences(lambda x: measurement.expect(look, x), x)
        np.testing.assert_allclose(measurement.linearise(look, x), expected, atol=1e-7)


@pytest.mark.parametrize("name", MOTIONS)
@pytest.mark.parametrize("turn_rate", [0.0, 1e-300, 1e-9, -0.19999, 0.20001, 3.0])
def test_motion_jacobian_matches_finite_differences(name, turn_rate):
    motion = manoeuvre.build_motion(FilterConfig(), name, AccelerationNoise(1.0, 0.0))
    used = np.arange(6) < motion.size
    x, root = np.array([3, -4, 8, 5, turn_rate, 0.7]) * used, np.random.default_rng(0).normal(size=(6, 6))
    P = root @ root.T * np.outer(used, used)
    F = differences(lambda x: manoeuvre.move(motion, x, 0.5, 0.9), x)
    moved, spread = manoeuvre.move_linearised(motion, x, P, 0.5, 0.9)
    np.testing.assert_allclose(moved, manoeuvre.move(motion, x, 0.5, 0.9))
    np.testing.assert_allclose(spread, F @ P @ F.T, atol=1e-6)


@pytest.mark.parametrize("turn_rate", [0.0, 1e-300, 1e-9, 1e-4, -0.19999, 0.20001, 3.0])
def test_a_turn_is_exact_at_any_rate(turn_rate):
    motion = manoeuvre.build_motion(FilterConfig(), "coordinated_turn", AccelerationNoise(1.0, 0.0))
    f, _ = textbook.coordinated_turn(0.5, 1.0, 1.0, 0.0)
    x = np.array([3, -4, 8, 5, turn_rate])
    np.testing.assert_allclose(manoeuvre.move(motion, (*x, 0.0), 0.5, 1.0)[:5], f(x), rtol=0, atol=1e-13)


def test_arctangent_matches_the_standard_library():
    random = np.random.default_rng(0)
    edges = [(y, x) for y in (-1.0, -0.0, 0.0, 1e-200, 1.0) for x in (-1.0, 0.0, 1.0, 1e200)]
    for y, x in [*(random.normal(size=(5000, 2)) * 10 ** random.uniform(-2, 2, (5000, 2))).tolist(), *edges]:
        assert algebra.atan2(y, x) == pytest.approx(math.atan2(y, x), rel=0, abs=1e-15)


def test_cholesky_survives_singular_and_indefinite_matrices():
    root = np.random.default_rng(0).normal(size=(4, 2))
    L = np.array(algebra.cholesky(root @ root.T))
    np.testing.assert_allclose(L @ L.T, root @ root.T, atol=1e-12)
    assert np.isfinite(algebra.cholesky(root @ root.T - 1e-3 * np.eye(4))).all()


@pytest.mark.parametrize(
    "rates",
    [
        {},
        dict.fromkeys(SwitchingRates.model_fields, 0.5),  # a repeated eigenvalue
        {"cruise_to_turn": 5.0, "turn_to_accelerate": 5.0, "accelerate_to_cruise": 5.0},  # complex ones
        {"cruise_to_turn": 1e3, "accelerate_to_turn": 1e-6},
    ],
)
@pytest.mark.parametrize("dt", [1e-6, 0.05, 3.0, 1e4])
def test_switching_rates_are_per_second(rates, dt):
    switching = imm.build_switching(dict(SwitchingRates(**rates)))
    terms = imm.switching_terms(switching, dt)
    matrix = [
        [imm.transition(switching, terms, source, target) for target in range(3)] for source in range(3)
    ]
    np.testing.assert_allclose(matrix, expm(switching.generator * dt), atol=1e-9)
