"""Motion models over six states. Those that a model does not use stay zero.

constant velocity      px, py, vx, vy
coordinated turn       px, py, vx, vy, turn rate
constant acceleration  px, py, vx, vy, ax, ay
"""

import math
from typing import NamedTuple

from fusiond.config.filter import MOTIONS, FilterConfig
from fusiond.jit import inline
from fusiond.models.algebra import Matrix, Vector, transpose
from fusiond.models.foreign import call_with_numbers
from fusiond.models.motion import AccelerationNoise, process_noise, scaled
from fusiond.models.wide import Covariance, State

CRUISE, TURN, ACCELERATE, PLUGIN = range(4)  # in the order of MOTIONS
SERIES_ANGLE = 0.1  # rad; below this the series in `_arc` are exact to rounding

Pair = tuple[float, float]


class Motion(NamedTuple):
    kind: int
    size: int  # states in use
    noise: AccelerationNoise
    initial: Pair  # the two further states, when nothing is known of them
    variance: Pair
    density: Pair
    address: int  # of a plugin's compiled function
    lengthwise: float = 0.0  # the share of an unknown acceleration's variance that never acts sideways


class Arc(NamedTuple):
    """What a turn through the angle w dt does to a velocity."""

    cos: float
    sin: float
    ahead: float  # sin(w dt) / w
    aside: float  # (1 - cos(w dt)) / w
    ahead_per_rate: float  # their derivatives by w
    aside_per_rate: float


def build_motion(config: FilterConfig, name: str, noise: AccelerationNoise) -> Motion:
    states = config.further_states(name).values()
    kind, size, address = MOTIONS.index(name) if name in MOTIONS else PLUGIN, 4 + len(states), 0
    if kind == PLUGIN:
        from fusiond.models.plugins import motion_address

        address = motion_address("filter.motion", name, size)
    rows = [(getattr(state, "initial", 0.0), state.std**2, state.density) for state in states]
    first, second, *_ = [*rows, (0.0, 0.0, 0.0), (0.0, 0.0, 0.0)]
    initial, variance, density = ((float(a), float(b)) for a, b in zip(first, second, strict=True))
    return Motion(kind, size, noise, initial, variance, density, address)


@inline
def widen(motion: Motion, x: Vector, P: Matrix) -> tuple[State, Covariance]:
    """A Gaussian over position and velocity, with nothing known of the further states."""
    scale = motion.lengthwise * motion.variance[0] / (x[2] * x[2] + x[3] * x[3] + P[2][2] + P[3][3])
    first, second = motion.variance[0] - scale * x[3] * x[3], motion.variance[1] - scale * x[2] * x[2]
    return x + motion.initial, (
        (*P[0], 0.0, 0.0),
        (*P[1], 0.0, 0.0),
        (*P[2], 0.0, 0.0),
        (*P[3], 0.0, 0.0),
        (0.0, 0.0, 0.0, 0.0, first, scale * x[2] * x[3]),
        (0.0, 0.0, 0.0, 0.0, scale * x[2] * x[3], second),
    )


@inline
def _arc(turn_rate: float, dt: float) -> Arc:
    angle = turn_rate * dt
    u = angle * angle
    # even = (1 - cos(angle)) / angle^2 and odd = (angle - sin(angle)) / angle^3
    if abs(angle) < SERIES_ANGLE:
        even = 1 / 2 - u * (1 / 24 - u * (1 / 720 - u * (1 / 40320)))
        odd = 1 / 6 - u * (1 / 120 - u * (1 / 5040 - u * (1 / 362880)))
    else:
        even, odd = (1.0 - math.cos(angle)) / u, (1.0 - math.sin(angle) / angle) / u
    sinc = 1.0 - u * odd
    return Arc(
        1.0 - u * even,
        angle * sinc,
        dt * sinc,
        dt * angle * even,
        dt * dt * angle * (odd - even),
        dt * dt * (sinc - even),
    )


@inline
def _turn(arc: Arc, kept: float, x: State) -> State:
    px, py, vx, vy, turn_rate, _ = x
    return (
        px + (arc.ahead * vx - arc.aside * vy),
        py + (arc.aside * vx + arc.ahead * vy),
        arc.cos * vx - arc.sin * vy,
        arc.sin * vx + arc.cos * vy,
        kept * turn_rate,
        0.0,
    )


@inline
def _accelerate(x: State, dt: float) -> State:
    px, py, vx, vy, ax, ay = x
    return px + dt * (vx + 0.5 * dt * ax), py + dt * (vy + 0.5 * dt * ay), vx + dt * ax, vy + dt * ay, ax, ay


@inline
def turn_kept(motion: Motion, dt: float) -> float:
    """The share of a turn rate left after dt. Fading bounds it at a standstill, where it cannot be seen."""
    return math.exp(-0.5 * dt * motion.density[0] / motion.variance[0]) if motion.kind == TURN else 1.0


@inline
def move(motion: Motion, x: State, dt: float, kept: float) -> State:
    """f(x), given `turn_kept`"""
    if motion.kind == TURN:
        return _turn(_arc(x[4], dt), kept, x)
    if motion.kind == PLUGIN:
        moved: State = call_with_numbers(motion.address, (*x, dt))[:6]
        return moved
    return _accelerate(x, dt)


@inline
def _turn_change(arc: Arc, kept: float, by_rate: Vector, v: State) -> State:
    """F v for a turn, where `by_rate` is the derivative of position and velocity by the turn rate"""
    a, b, c, d, e, _ = _turn(arc, kept, v)
    return a + by_rate[0] * v[4], b + by_rate[1] * v[4], c + by_rate[2] * v[4], d + by_rate[3] * v[4], e, 0.0


@inline
def _turn_rows(arc: Arc, kept: float, by_rate: Vector, m: Covariance) -> Covariance:
    return (
        _turn_change(arc, kept, by_rate, m[0]),
        _turn_change(arc, kept, by_rate, m[1]),
        _turn_change(arc, kept, by_rate, m[2]),
        _turn_change(arc, kept, by_rate, m[3]),
        _turn_change(arc, kept, by_rate, m[4]),
        m[5],
    )


@inline
def _accelerate_rows(m: Covariance, dt: float) -> Covariance:
    return (
        _accelerate(m[0], dt),
        _accelerate(m[1], dt),
        _accelerate(m[2], dt),
        _accelerate(m[3], dt),
        _accelerate(m[4], dt),
        _accelerate(m[5], dt),
    )


@inline
def move_linearised(
    motion: Motion, x: State, P: Covariance, dt: float, kept: float
) -> tuple[State, Covariance]:
    """f(x) and F P F', for a built-in model"""
    if motion.kind != TURN:
        return _accelerate(x, dt), _accelerate_rows(transpose(_accelerate_rows(P, dt)), dt)
    arc = _arc(x[4], dt)
    moved = _turn(arc, kept, x)
    by_rate = (
        arc.ahead_per_rate * x[2] - arc.aside_per_rate * x[3],
        arc.aside_per_rate * x[2] + arc.ahead_per_rate * x[3],
        -dt * moved[3],
        dt * moved[2],
    )
    return moved, _turn_rows(arc, kept, by_rate, transpose(_turn_rows(arc, kept, by_rate, P)))


@inline
def motion_noise(motion: Motion, dt: float, kept: float, agility: float = 1.0) -> Covariance:
    """Q, given `turn_kept`. `agility` scales the random acceleration."""
    pp, pv, vv = process_noise(scaled(motion.noise, agility), dt)
    pa, va, first, second = 0.0, 0.0, motion.density[0] * dt, motion.density[1] * dt
    if motion.kind == TURN:
        first = motion.variance[0] * (1.0 - kept * kept)
    elif motion.kind == ACCELERATE:  # white jerk, integrated
        va, pa = first * dt * (1 / 2), first * dt * dt * (1 / 6)
        pp, pv, vv = pp + pa * dt * dt * (3 / 10), pv + pa * dt * (3 / 4), vv + 2.0 * pa
    return on_both_axes(pp, pv, pa, vv, va, first, second)


@inline
def on_both_axes(
    pp: float, pv: float, pa: float, vv: float, va: float, first: float, second: float
) -> Covariance:
    """One axis's covariance for both. `first` and `second` are the variances of the last two states."""
    return (
        (pp, 0.0, pv, 0.0, pa, 0.0),
        (0.0, pp, 0.0, pv, 0.0, pa),
        (pv, 0.0, vv, 0.0, va, 0.0),
        (0.0, pv, 0.0, vv, 0.0, va),
        (pa, 0.0, va, 0.0, first, 0.0),
        (0.0, pa, 0.0, va, 0.0, second),
    )
