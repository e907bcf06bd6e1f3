"""The bootstrap filter of `particles` on a constant-velocity object seen by lidar."""

import math
import time

import numpy as np
import particles
from particles.kalman import MVLinearGauss
from particles.state_space_models import Bootstrap

DT = 0.05


def measure(count: int, measurements: list[list[float]]) -> list[float]:
    """Seconds a step, the best of three passes, and the final px. It works out no moments on the way."""
    F = np.eye(4) + DT * np.eye(4, k=2)
    Q = np.kron([[DT**3 / 3, DT**2 / 2], [DT**2 / 2, DT]], np.eye(2))
    model = MVLinearGauss(F, np.eye(2, 4), Q, 0.0225 * np.eye(2), np.array([10.0, 1, 1, 0]), np.eye(4))
    zs, best = list(np.array(measurements)[:, :2]), math.inf
    for _ in range(3):
        smc = particles.SMC(
            Bootstrap(model, zs), N=count, resampling="systematic", ESSrmin=0.5, collect="off"
        )
        started = time.perf_counter()
        smc.run()
        best = min(best, time.perf_counter() - started)
    return [best / len(zs), float(smc.W @ smc.X[:, 0])]
