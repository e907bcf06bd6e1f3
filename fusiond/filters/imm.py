"""Interacting multiple models: an extended Kalman filter each for cruising, turning and accelerating."""

import math
from typing import NamedTuple

import numpy as np

from fusiond.config.filter import MOTIONS, FilterConfig
from fusiond.filters import interface, kalman
from fusiond.filters.gaussian import GROWN_HITS, absorb, marginal, seed
from fusiond.filters.interface import Estimator, implements, read_gaussian, write_gaussian
from fusiond.filters.kalman import Evidence, carry, decorrelate, diagonal, distance, innovation
from fusiond.jit import Record, Table, inline, kernel
from fusiond.models import wide
from fusiond.models.algebra import Matrix, Vector, add_matrix, merge
from fusiond.models.manoeuvre import (
    ACCELERATE,
    CRUISE,
    TURN,
    Motion,
    build_motion,
    motion_noise,
    move_linearised,
    turn_kept,
    widen,
)
from fusiond.models.measurement import Jacobian, Measurement
from fusiond.models.motion import AccelerationNoise

MODES = ("cruise", "turn", "accelerate")
MIN_PROBABILITY = 1e-200  # keeps every logarithm and ratio finite
MIN_SPEED = 1.0  # m/s; slower than this, a sideways acceleration is no turn

# `state` begins with the three modes' probabilities and ends with their Gaussians.
TURN_RATE, AX, AY, GROWN, GAUSSIANS = 3, 4, 5, 6, 7

Triple = tuple[float, float, float]


class Switching(NamedTuple):
    """The Markov chain over modes. Its generator A has eigenvalues 0 and -decay ± sqrt(discriminant)."""

    generator: Table
    steady: Triple
    decay: float
    discriminant: float


class Imm(NamedTuple):
    motions: tuple[Motion, Motion, Motion]
    switching: Switching
    young_noise: AccelerationNoise


def build(config: FilterConfig, noise: AccelerationNoise) -> Estimator:
    cruise, turn, accelerate = (
        build_motion(config, name, AccelerationNoise(share * noise.density, share * noise.variance))
        for name, (_, share) in zip(MOTIONS, config.imm.noise, strict=True)
    )
    accelerate = accelerate._replace(lengthwise=1.0 - config.imm.sideways**2)
    filter = Imm((cruise, turn, accelerate), build_switching(dict(config.imm.rates)), noise)
    published = ("turn_rate", TURN_RATE), ("ax", AX), ("ay", AY), ("mode_probabilities", slice(0, 3))
    return Estimator(filter, noise, GAUSSIANS + 3 * wide.STORED_SIZE, published)


def build_switching(rates: dict[str, float]) -> Switching:
    A = np.array([[rates.get(f"{source}_to_{target}", 0.0) for target in MODES] for source in MODES])
    A -= np.diag(A.sum(axis=1))
    a, b, c = (float(A[i, i] * A[j, j] - A[i, j] * A[j, i]) for i, j in ((1, 2), (0, 2), (0, 1)))
    total, decay = a + b + c, -0.5 * float(np.trace(A))
    return Switching(A, (a / total, b / total, c / total), decay, decay * decay - total or 1e-300)


@inline
def switching_terms(switching: Switching, dt: float) -> tuple[float, float]:
    """The a and b of exp(A dt) = a I + b A + (1 - a) steady, by the Cayley-Hamilton theorem."""
    root = math.sqrt(abs(switching.discriminant))
    if switching.discriminant > 0.0:
        slow, gap = math.exp((root - switching.decay) * dt), 0.5 * math.expm1(-2.0 * root * dt)
        even, odd = slow * (1.0 + gap), -slow * gap / root
    else:
        fade = math.exp(-switching.decay * dt)
        even, odd = fade * math.cos(root * dt), fade * math.sin(root * dt) / root
    return even + switching.decay * odd, odd


@inline
def transition(switching: Switching, terms: tuple[float, float], source: int, target: int) -> float:
    """The probability of being in the target mode after the step, having been in the source mode before."""
    a, b = terms
    return float(
        a * (source == target)
        + b * switching.generator[source, target]
        + (1.0 - a) * switching.steady[target]
    )


@inline
def _at(mode: int) -> int:
    """Where a mode's Gaussian begins in `state`."""
    return GAUSSIANS + mode * wide.STORED_SIZE


@kernel
def _mix_and_move(
    stored: Table, motion: Motion, others: tuple[Vector, Matrix], share: float, dt: float, agility: float
) -> None:
    """One mode's step. The `share` that arrives from the others begins a manoeuvre of unknown strength."""
    x, P = wide.load(stored)
    new_x, new_P = widen(motion, others[0], others[1])
    x, P = merge(x, P, new_x, new_P, share)
    kept = turn_kept(motion, dt)
    x, P = move_linearised(motion, x, P, dt, kept)
    wide.store(stored, x, add_matrix(P, motion_noise(motion, dt, kept, agility), 1.0))


@inline
def _blend(state: Table, first: int, second: int, masses: tuple[float, float]) -> tuple[Vector, Matrix]:
    x, P = marginal(state[_at(first) :])
    other_x, other_P = marginal(state[_at(second) :])
    return merge(x, P, other_x, other_P, masses[1] / (masses[0] + masses[1]))


@kernel
def _arrivals(
    switching: Switching, terms: tuple[float, float], state: Table, mode: int
) -> tuple[tuple[Vector, Matrix], float, float]:
    """The Gaussian that switches into a mode, its share of the mode, and the mode's new probability."""
    first, second = (mode + 1) % 3, (mode + 2) % 3
    masses = (
        max(transition(switching, terms, first, mode) * state[first], MIN_PROBABILITY),
        max(transition(switching, terms, second, mode) * state[second], MIN_PROBABILITY),
    )
    staying = max(transition(switching, terms, mode, mode), 0.0) * state[mode]
    total = staying + masses[0] + masses[1]
    return _blend(state, first, second, masses), (masses[0] + masses[1]) / total, total


@kernel
def _publish(track: Record, state: Table) -> None:
    cruising, turning, accelerating = state[CRUISE], state[TURN], state[ACCELERATE]
    x, P = _blend(state, CRUISE, TURN, (cruising, turning))
    other_x, other_P = marginal(state[_at(ACCELERATE) :])
    x, P = merge(x, P, other_x, other_P, accelerating)
    write_gaussian(track, x, P)
    turn_rate = turning * state[_at(TURN) + 4]
    ax, ay = accelerating * state[_at(ACCELERATE) + 4], accelerating * state[_at(ACCELERATE) + 5]
    state[TURN_RATE] = turn_rate + (x[2] * ay - x[3] * ax) / max(x[2] * x[2] + x[3] * x[3], MIN_SPEED**2)
    state[AX], state[AY] = ax - turn_rate * x[3], ay + turn_rate * x[2]


@kernel
def _weigh(
    stored: Table, size: int, at: Vector, y: Measurement, H: Jacobian, noise: Measurement
) -> tuple[Evidence, float]:
    """A measurement linearised `at` the combined estimate, as one mode sees it; and its log likelihood."""
    x, P = marginal(stored)
    evidence = decorrelate(P, size, carry(y, H, at, x), H, diagonal(noise))
    a, b, c = evidence.precision
    return evidence, 0.5 * (
        math.log(a * (b if size > 1 else 1.0) * (c if size > 2 else 1.0)) - distance(evidence)
    )


@implements(interface.start, Imm)
def start(filter: Imm, track: Record, state: Table) -> None:
    state[CRUISE], state[TURN], state[ACCELERATE] = filter.switching.steady
    state[TURN_RATE] = state[AX] = state[AY] = state[GROWN] = 0.0


@implements(interface.translate, Imm)
def translate(filter: Imm, state: Table, dx: float, dy: float) -> None:
    for mode in range(3):
        state[_at(mode)] += dx
        state[_at(mode) + 1] += dy


@implements(interface.predict, Imm)
def predict(filter: Imm, track: Record, state: Table, dt: float) -> None:
    if not state[GROWN]:
        if track.hits < GROWN_HITS:
            kalman.predict_track(track, filter.young_noise, dt)
            return
        for mode in range(3):
            seed(state[_at(mode) :], filter.motions[mode], track)
        state[GROWN] = 1.0
    terms = switching_terms(filter.switching, dt)
    arrivals = (
        _arrivals(filter.switching, terms, state, CRUISE),
        _arrivals(filter.switching, terms, state, TURN),
        _arrivals(filter.switching, terms, state, ACCELERATE),
    )
    for mode, (others, share, probability) in enumerate(arrivals):
        _mix_and_move(state[_at(mode) :], filter.motions[mode], others, share, dt, track.agility)
        state[mode] = probability
    _publish(track, state)


@implements(interface.update, Imm)
def update(
    filter: Imm, track: Record, state: Table, look: Record, z: Measurement, noise: Measurement, weight: float
) -> None:
    if not state[GROWN]:
        kalman.update_track(track, look, z, noise, weight)
        return
    x, P = read_gaussian(track)
    y, H = innovation(look, x, P[0][0] + P[1][1], z)
    cruise, log_cruise = _weigh(state[_at(CRUISE) :], look.size, x, y, H, noise)
    turn, log_turn = _weigh(state[_at(TURN) :], look.size, x, y, H, noise)
    accelerate, log_accelerate = _weigh(state[_at(ACCELERATE) :], look.size, x, y, H, noise)
    if not math.isfinite(log_cruise + log_turn + log_accelerate):
        return
    best = max(log_cruise, log_turn, log_accelerate)
    if_seen = (
        state[CRUISE] * math.exp(log_cruise - best),
        state[TURN] * math.exp(log_turn - best),
        state[ACCELERATE] * math.exp(log_accelerate - best),
    )
    scale = weight / sum(if_seen)
    for mode, evidence in enumerate((cruise, turn, accelerate)):
        seen = max(scale * if_seen[mode], MIN_PROBABILITY)
        state[mode] = seen + (1.0 - weight) * state[mode]
        absorb(state[_at(mode) :], look.size, evidence, seen / state[mode])
    _publish(track, state)
