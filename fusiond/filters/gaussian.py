"""The extended and unscented Kalman filters over any motion model."""

import math
from typing import NamedTuple

import numpy as np

from fusiond.config.filter import FilterConfig
from fusiond.filters import interface, kalman
from fusiond.filters.interface import Estimator, implements, read_gaussian, write_gaussian
from fusiond.filters.kalman import Evidence, decorrelate, distance
from fusiond.filters.unscented import linear_fit, move_unscented
from fusiond.jit import Record, Table, inline, kernel
from fusiond.models import wide
from fusiond.models.algebra import Matrix, Vector, add_matrix
from fusiond.models.manoeuvre import (
    PLUGIN,
    TURN,
    Motion,
    build_motion,
    motion_noise,
    move_linearised,
    turn_kept,
    widen,
)
from fusiond.models.measurement import Measurement
from fusiond.models.motion import AccelerationNoise

GROWN_HITS = 2
GROWN = wide.STORED_SIZE  # where `state`, after the Gaussian, says whether that is in use yet


class Gaussian(NamedTuple):
    motion: Motion
    unscented: bool
    scratch: Table


def build(config: FilterConfig, noise: AccelerationNoise) -> Estimator:
    filter = Gaussian(build_motion(config, config.motion, noise), config.kind == "ukf", np.zeros((6, 6)))
    published = tuple((name, 4 + n) for n, name in enumerate(config.further_states(config.motion)))
    return Estimator(filter, noise, GROWN + 1, published)


@kernel
def absorb(stored: Table, size: int, evidence: Evidence, weight: float) -> None:
    """`kalman.absorb` for a stored Gaussian over six states."""
    x, P = wide.load(stored)
    H = evidence.H
    Ph = wide.times(P, H[0]), wide.times(P, H[1]), wide.times(P, H[2])
    x, P = kalman.absorb(x, P, Ph, size, evidence, weight)
    wide.store(stored, x, P)


@inline
def marginal(stored: Table) -> tuple[Vector, Matrix]:
    x, P = wide.load(stored)
    return wide.narrow(x, P)


@kernel
def seed(stored: Table, motion: Motion, track: Record) -> None:
    """Stores the track's Gaussian, widened to the model's states."""
    x, P = read_gaussian(track)
    wide_x, wide_P = widen(motion, x, P)
    wide.store(stored, wide_x, wide_P)


@inline
def _publish(track: Record, state: Table) -> None:
    x, P = marginal(state)
    write_gaussian(track, x, P)


@implements(interface.start, Gaussian)
def start(filter: Gaussian, track: Record, state: Table) -> None:
    state[GROWN] = 0.0
    state[4], state[5] = filter.motion.initial


@implements(interface.translate, Gaussian)
def translate(filter: Gaussian, state: Table, dx: float, dy: float) -> None:
    state[0] += dx
    state[1] += dy


@implements(interface.predict, Gaussian)
def predict(filter: Gaussian, track: Record, state: Table, dt: float) -> None:
    motion = filter.motion
    if not state[GROWN]:
        if track.hits < GROWN_HITS:
            kalman.predict_track(track, motion.noise, dt)
            return
        seed(state, motion, track)
        state[GROWN] = 1.0
    kept = turn_kept(motion, dt)
    # Sigma points would only reproduce F P F' for a linear model, and a plugin has no F.
    if motion.kind == PLUGIN or (filter.unscented and motion.kind == TURN):
        x, P = move_unscented(motion, state, dt, kept, filter.scratch)
    else:
        x, P = wide.load(state)
        x, P = move_linearised(motion, x, P, dt, kept)
    wide.store(state, x, add_matrix(P, motion_noise(motion, dt, kept, track.agility), 1.0))
    _publish(track, state)


@implements(interface.update, Gaussian)
def update(
    filter: Gaussian,
    track: Record,
    state: Table,
    look: Record,
    z: Measurement,
    noise: Measurement,
    weight: float,
) -> None:
    if not state[GROWN]:
        kalman.update_track(track, look, z, noise, weight)
        return
    x, P = marginal(state)
    y, H, R = linear_fit(look, x, P, z, noise, filter.unscented)
    evidence = decorrelate(P, look.size, y, H, R)
    if math.isfinite(distance(evidence)):
        absorb(state, look.size, evidence, weight)
        _publish(track, state)
