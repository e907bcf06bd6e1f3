"""FilterPy's filters over the same measurements as fusiond's. F and Q are built once, in its favour."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from filterpy.common import Q_discrete_white_noise
from filterpy.kalman import (
    ExtendedKalmanFilter,
    IMMEstimator,
    KalmanFilter,
    MerweScaledSigmaPoints,
    UnscentedKalmanFilter,
)

Array = Any
Stepper = tuple[Any, Callable[[int, Array], None]]  # a filter, and one predict and update of it

DT = 0.05
START = np.array([10.0, 1, 1, 0])
F = np.eye(4) + DT * np.eye(4, k=2)
Q = Q_discrete_white_noise(2, DT, 9, block_size=2, order_by_dim=False)
H_LIDAR, R_LIDAR, R_RADAR = np.eye(2, 4), 0.0225 * np.eye(2), np.diag([0.09, 0.0009, 0.09])


def lidar(x: Array) -> Array:
    return x[:2]


def radar(x: Array) -> Array:
    rho = math.hypot(x[0], x[1])
    return np.array([rho, math.atan2(x[1], x[0]), (x[0] * x[2] + x[1] * x[3]) / rho])


def radar_jacobian(x: Array) -> Array:
    rho = math.hypot(x[0], x[1])
    c, s = x[0] / rho, x[1] / rho
    w = (x[2] * s - x[3] * c) / rho
    return np.array([[c, s, 0, 0], [-s / rho, c / rho, 0, 0], [s * w, -c * w, c, s]])


def radar_residual(a: Array, b: Array) -> Array:
    y = a - b
    y[1] = math.remainder(y[1], math.tau)
    return y


def extended() -> Stepper:
    ekf = ExtendedKalmanFilter(4, 3)
    ekf.x, ekf.F, ekf.Q = START.copy(), F, Q

    def step(n: int, z: Array) -> None:
        ekf.predict()
        if n % 2:
            ekf.update(z, radar_jacobian, radar, R_RADAR, residual=radar_residual)
        else:
            ekf.update(z[:2], lambda x: H_LIDAR, lidar, R_LIDAR)

    return ekf, step


def unscented() -> Stepper:
    ukf = UnscentedKalmanFilter(4, 3, DT, radar, lambda x, dt: F @ x, MerweScaledSigmaPoints(4, 1, 2, 0))
    ukf.x, ukf.Q = START.copy(), Q

    def step(n: int, z: Array) -> None:
        ukf.predict()
        ukf.residual_z = radar_residual if n % 2 else np.subtract
        ukf.update(z, R_RADAR, hx=radar) if n % 2 else ukf.update(z[:2], R_LIDAR, hx=lidar)

    return ukf, step


def interacting() -> Stepper:
    """Cruise, turn and accelerate over (px, py, vx, vy, ax, ay). Its IMM takes linear filters only."""
    accelerate = np.eye(6) + DT * np.eye(6, k=2) + DT**2 / 2 * np.eye(6, k=4)
    cruise, turn = np.pad(F, (0, 2)), np.pad(F, (0, 2))
    turn[2, 3], turn[3, 2] = -0.3 * DT, 0.3 * DT
    modes = [KalmanFilter(6, 2) for _ in range(3)]
    for mode, transition in zip(modes, (cruise, turn, accelerate), strict=True):
        mode.x, mode.F, mode.H, mode.R = np.pad(START, (0, 2)), transition, np.eye(2, 6), R_LIDAR
        mode.Q = np.pad(Q, (0, 2)) + np.diag([0, 0, 0, 0, 0.1, 0.1])
    imm = IMMEstimator(modes, np.full(3, 1 / 3), 0.97 * np.eye(3) + 0.01)

    def step(n: int, z: Array) -> None:
        imm.predict()
        imm.update(z[:2])

    return imm, step


def measure(kind: str, measurements: list[list[float]]) -> list[float]:
    """Seconds a step, the best of three passes, and the final px."""
    zs, best = np.array(measurements), math.inf
    for _ in range(3):
        filter, step = {"ekf": extended, "ukf": unscented, "imm": interacting}[kind]()
        started = time.perf_counter()
        for n, z in enumerate(zs):
            step(n, z)
        best = min(best, time.perf_counter() - started)
    return [best / len(zs), float(filter.x[0])]
