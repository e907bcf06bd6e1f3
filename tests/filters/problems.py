"""Filters to test, and one-object problems to test them on."""

from typing import NamedTuple

import numpy as np
import pytest

from fusiond import Tracker
from fusiond.config.sensors import Lidar, Radar
from tests.filters import driver, textbook

ASKEW = {"x": 3.0, "y": -2.0, "yaw": 2.5, "vx": 1.0, "vy": -0.5}
VARIANCES = {"lidar": (0.0225, 0.04), "radar": (0.09, 0.0009, 0.09), "bare radar": (0.09, 0.0009)}
MOTIONS = ("constant_velocity", "coordinated_turn", "constant_acceleration")


def particles(motion="constant_velocity", **parts):
    return {"kind": "particle", "motion": motion, "particle": {"max_tracks": 200, **parts}}


GAUSSIAN_FILTERS = {
    **{f"{kind} {motion}": {"kind": kind, "motion": motion} for kind in ("ekf", "ukf") for motion in MOTIONS},
    "imm": {"kind": "imm"},
}
FILTERS = {
    **GAUSSIAN_FILTERS,
    "bootstrap": particles(),
    "extended turning": particles("coordinated_turn", proposal="extended", resampler="stratified", moves=1),
    "unscented accelerating": particles("constant_acceleration", proposal="unscented", resampler="residual"),
    "student kld": particles(noise="student_t", kld={}, resample="always", resampler="multinomial"),
}
# One for each compilation of the tracker
FAMILIES = {
    name: FILTERS[name] for name in ("ekf constant_velocity", "ukf coordinated_turn", "imm", "bootstrap")
}
every_filter = pytest.mark.parametrize("settings", FILTERS.values(), ids=FILTERS)


class Problem(NamedTuple):
    """Sensors take turns to measure the truth, one row of it every dt."""

    sensors: tuple
    pose: dict
    steps: np.ndarray

    @property
    def looks(self):
        return [
            driver.make_look(Lidar() if name == "lidar" else Radar(), len(VARIANCES[name]), **self.pose)
            for name in self.sensors
        ]

    def run(self, settings, x, P, **options):
        return driver.run(settings, x, P, self.looks, self.steps, **options)

    def track(self, settings):
        """The Run of a whole tracker, which starts from the first measurement; and that tracker."""
        sensors = {"lidar": {"kind": "lidar", "std": {"px": 0.15, "py": 0.2}}, "radar": {"kind": "radar"}}
        tracker = Tracker({"filter": settings, "sensors": sensors, "tracker": {"single_object": True}})
        tables = []
        for t, step in zip(np.cumsum(self.steps["dt"]).tolist(), self.steps, strict=True):
            name = self.sensors[step["look"]].removeprefix("bare ")
            columns = zip(
                tracker.config.sensors[name].columns, self.measurement(step)[1].tolist(), strict=False
            )
            tables.append(tracker.step({"sensor": name, "t": t, **dict(columns)}).table)
        rows = np.concatenate(tables)
        x = np.array(rows[["px", "py", "vx", "vy"]].tolist())
        return driver.Run(x, rows["cov"].reshape(-1, 4, 4), {}, None), tracker

    def measurement(self, step):
        """h, z, R and whether it has an angle, as the textbook filters take them."""
        name = self.sensors[step["look"]]
        size, model = len(VARIANCES[name]), textbook.lidar if name == "lidar" else textbook.radar
        return (
            (lambda x: model(x, self.pose)[:size]),
            step["z"][:size],
            np.diag(VARIANCES[name]),
            name != "lidar",
        )


def observe(truth, dt, random, sensors=("lidar", "radar"), pose=textbook.AT_ORIGIN, weight=1.0):
    problem = Problem(sensors, pose, np.zeros(len(truth), driver.STEP))
    steps = problem.steps
    steps["dt"], steps["weight"], steps["noise"] = dt, weight, 1.0
    steps["look"] = np.arange(len(truth)) % len(sensors)
    for x, step in zip(truth, steps, strict=True):
        h, z, R, angle = problem.measurement(step)
        step["noise"][: len(z)] = np.diag(R)
        z[:] = random.normal(h(x), np.sqrt(np.diag(R)))
        if angle:
            z[:2] = abs(z[0]), textbook.wrapped(z[1])
    return problem


def wander(x, model, count, random):
    """States drawn from a motion model."""
    f, Q = model
    states = [np.asarray(x, float)]
    for noise in random.multivariate_normal(np.zeros(len(Q)), Q, count):
        states.append(f(states[-1]) + noise)
    return np.array(states[1:])


def straight(x, dt, count):
    t = dt * np.arange(1, count + 1)[:, None]
    return np.hstack([np.add(x[:2], t * x[2:]), np.tile(x[2:], (count, 1))])


def circle(dt, count, radius=20.0, turn_rate=0.4):
    """Anticlockwise from (radius + 5, 0)."""
    arm = radius * np.exp(1j * turn_rate * dt * np.arange(1, count + 1))
    return np.c_[arm.real + 5, arm.imag, -turn_rate * arm.imag, turn_rate * arm.real]


def nees(run, truth):
    error = run.x - truth[:, :4]
    return np.einsum("ni,nij,nj->n", error, np.linalg.inv(run.P), error)


def rms(errors):
    return float(np.sqrt(np.mean(np.sum(np.square(errors), axis=-1))))
