"""Runs one filter over one object's measurements, without the tracker."""

from typing import NamedTuple

import numpy as np

from fusiond.config import load_config
from fusiond.filters import build_estimator, interface
from fusiond.jit import compiled
from fusiond.models.measurement import LOOK, describe_model

TRACK = np.dtype(interface.ESTIMATE_FIELDS, align=True)
STEP = np.dtype(
    [("dt", "f8"), ("z", "f8", 3), ("noise", "f8", 3), ("weight", "f8"), ("look", "i8")], align=True
)
UPPER = np.triu_indices(4)


class Run(NamedTuple):
    x: np.ndarray  # after each step
    P: np.ndarray
    fields: dict  # the filter's published extras
    heads: np.ndarray  # the first numbers of its state


def drive(filter, tracks, state, looks, steps, trail, heads):
    track = tracks[0]
    interface.start(filter, track, state)
    for n in range(len(steps)):
        step = steps[n]
        if step.dt > 0.0:
            interface.predict(filter, track, state, step.dt)
        if step.weight > 0.0:
            z, noise = (step.z[0], step.z[1], step.z[2]), (step.noise[0], step.noise[1], step.noise[2])
            interface.update(filter, track, state, looks[step.look], z, noise, step.weight)
        if n < len(trail):
            trail[n] = track
            for k in range(heads.shape[1]):
                heads[n, k] = state[k]


def make_look(sensor, size=None, x=0.0, y=0.0, yaw=0.0, vx=0.0, vy=0.0):
    look = np.zeros(1, LOOK)
    describe_model(look[0], sensor)
    values = {"x": x, "y": y, "yaw": yaw, "cos": np.cos(yaw), "sin": np.sin(yaw), "vx": vx, "vy": vy}
    for name, value in {"size": size or len(sensor.columns), **values}.items():
        look[name] = value
    return look


def prepare(settings, x, P, looks, steps, hits=10, record=True):
    estimator = build_estimator(load_config({"filter": settings}).filter)
    track = np.array([(*x, *np.asarray(P)[UPPER], 1, hits, 1.0)], TRACK)
    length = len(steps) if record else 0
    # The tracker reuses rows, so a filter may rely on nothing that it finds there.
    state = np.full(estimator.state_size, np.nan)
    trail, heads = np.zeros(length, TRACK), np.zeros((length, min(estimator.state_size, 8)))
    arguments = estimator.filter, track, state, np.concatenate(looks), np.array(steps, STEP), trail, heads
    return estimator, compiled(drive, arguments), arguments


def run(settings, x, P, looks, steps, hits=10):
    estimator, function, arguments = prepare(settings, x, P, looks, steps, hits)
    function(*arguments)
    trail, heads = arguments[-2:]
    numbers = trail.view("f8").reshape(len(trail), -1)
    covariances = np.zeros((len(trail), 4, 4))
    covariances[:, UPPER[0], UPPER[1]] = covariances[:, UPPER[1], UPPER[0]] = numbers[:, 4:14]
    return Run(numbers[:, :4], covariances, {name: heads[:, at] for name, at in estimator.published}, heads)
