"""A Kalman filter that runs along chains of detections and keeps its innovations."""

import math

import numpy as np

from fusiond.filters.kalman import decorrelate, diagonal, distance, innovation
from fusiond.jit import Table, inline
from fusiond.models.algebra import add_matrix, add_outer, add_scaled, transpose
from fusiond.models.manoeuvre import on_both_axes
from fusiond.models.measurement import LOOK
from fusiond.models.motion import AccelerationNoise, process_noise
from fusiond.models.wide import ZERO, Covariance, State, narrow, times

FIRST_VARIANCE = 100.0  # m^2 and m^2/s^2: next to nothing is assumed of where a chain starts
MANOEUVRE_TIME = 3.0  # s for which an acceleration lasts
SETTLING = 2  # detections after a start, whose innovations reflect that assumption

_OWN_FIELDS = ("t", "z0", "z1", "z2", "px", "py", "speed_x", "speed_y")
STEP = np.dtype(
    [*LOOK.descr, *((name, "f8") for name in _OWN_FIELDS), ("slot", "i8"), ("chain", "i8"), ("starts", "i8")],
    align=True,
)


@inline
def _moved(x: State, dt: float, fade: float) -> State:
    """F x, for an acceleration that has faded to this share of itself after dt."""
    gained = MANOEUVRE_TIME * (1.0 - fade)
    covered = MANOEUVRE_TIME * (dt - gained)
    px, py = x[0] + dt * x[2] + covered * x[4], x[1] + dt * x[3] + covered * x[5]
    return px, py, x[2] + gained * x[4], x[3] + gained * x[5], fade * x[4], fade * x[5]


@inline
def _each_moved(P: Covariance, dt: float, fade: float) -> Covariance:
    return (
        _moved(P[0], dt, fade),
        _moved(P[1], dt, fade),
        _moved(P[2], dt, fade),
        _moved(P[3], dt, fade),
        _moved(P[4], dt, fade),
        _moved(P[5], dt, fade),
    )


@inline
def _predict(
    x: State, P: Covariance, motion: AccelerationNoise, jerk: float, dt: float
) -> tuple[State, Covariance]:
    """Singer's model, its jerk taken to strike at mid-step. Without jerk it is constant velocity."""
    half_fade = math.exp(-dt / (2 * MANOEUVRE_TIME))
    fade, impulse = half_fade**2, jerk * dt
    p, _, v, _, a, _ = _moved((0.0, 0.0, 0.0, 0.0, 1.0, 0.0), dt / 2, half_fade)
    pp, pv, vv = process_noise(motion, dt)
    ip, iv = impulse * p, impulse * v
    aa = impulse * a * a
    Q = on_both_axes(pp + ip * p, pv + ip * v, ip * a, vv + iv * v, iv * a, aa, aa)
    return _moved(x, dt, fade), add_matrix(_each_moved(transpose(_each_moved(P, dt, fade)), dt, fade), Q, 1.0)


def filter_chains(
    steps: Table,
    order: Table,
    noises: Table,
    motion: AccelerationNoise,
    jerk: float,
    limit: float,
    out: Table,
) -> None:
    """Writes each step's three innovations and their precisions, zero where they do not count.

    With a `limit`, decides anew where chains start: at each one's first step, and at a distance above it.
    """
    first_aa = jerk * MANOEUVRE_TIME / 2
    first_P = on_both_axes(FIRST_VARIANCE, 0.0, 0.0, FIRST_VARIANCE, 0.0, first_aa, first_aa)
    x, P, t, chain, age = ZERO, first_P, 0.0, -1, 0
    for n in order:
        step = steps[n]
        z, R = (step.z0, step.z1, step.z2), (noises[step.slot, 0], noises[step.slot, 1], noises[step.slot, 2])
        if limit:
            step.starts = step.chain != chain
        while True:
            if step.starts:
                x, P, t, age = (step.px, step.py, step.speed_x, step.speed_y, 0.0, 0.0), first_P, step.t, 0
            x, P = _predict(x, P, motion, jerk, step.t - t)
            seen, seen_P = narrow(x, P)
            y, H = innovation(step, seen, P[0][0] + P[1][1], z)
            evidence = decorrelate(seen_P, step.size, y, H, diagonal(R))
            if step.starts or not limit or distance(evidence) < limit:
                break
            step.starts = 1
        prior = P
        for k in range(3):
            Ph, precision = times(prior, evidence.H[k]), evidence.precision[k]
            x, P = add_scaled(x, Ph, evidence.y[k] * precision), add_outer(P, Ph, -precision)
            out[0, n, k], out[1, n, k] = evidence.y[k], precision if age >= SETTLING else 0.0
        t, chain, age = step.t, step.chain, age + 1
