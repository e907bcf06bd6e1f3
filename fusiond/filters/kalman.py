"""The default filter: constant velocity, with a Kalman update for lidar and an extended one for radar.

The other filters also take these steps for a track that is still young. Most tracks in clutter die young,
and a first Gaussian is too wide to linearise a turn about or to sample well.
"""

import math
from typing import NamedTuple

from fusiond.filters import interface
from fusiond.filters.interface import implements, read_gaussian, write_gaussian
from fusiond.jit import Record, Table, inline, kernel
from fusiond.models import algebra
from fusiond.models.algebra import ZERO, M, Matrix, V, Vector, add_outer, add_scaled, dot, times
from fusiond.models.measurement import (
    CUSTOM,
    RADAR,
    Jacobian,
    Measurement,
    expect,
    linearise,
    place,
    residual,
    to_tracks_frame,
)
from fusiond.models.motion import AccelerationNoise, coast, scaled

# One update may shrink a variance by at most this factor, so that rounding cannot make it negative.
MAX_SHRINK = 1e-9


Noise = tuple[float, float, float, float, float, float]  # the upper triangle of R


class Kalman(NamedTuple):
    noise: AccelerationNoise


class Evidence(NamedTuple):
    """A measurement recombined into columns whose innovations are uncorrelated, so each is fused alone."""

    y: Measurement
    precision: Measurement  # one over each innovation's variance; zero for a column that is not there
    H: Jacobian
    Ph: Jacobian  # P times each row of H


@inline
def scalar_update(shift: Vector, P: Matrix, h: Vector, y: float, variance: float) -> tuple[Vector, Matrix]:
    """Fuses one column with innovation y, given the `shift` of the mean that earlier columns have caused."""
    Ph = times(P, h)
    spread = dot(h, Ph)
    per_variance = 1.0 / (spread + max(variance, MAX_SHRINK * spread))
    return add_scaled(shift, Ph, (y - dot(h, shift)) * per_variance), add_outer(P, Ph, -per_variance)


@inline
def innovation(
    look: Record, x: Vector, position_variance: float, z: Measurement
) -> tuple[Measurement, Jacobian]:
    """y and H, linearised at x unless the radar lies within x's uncertainty: then at the detection."""
    if not surrounds_radar(look, x, position_variance):
        return residual(look, z, expect(look, x)), linearise(look, x)
    return _innovation_at_detection(look, x, z)


@inline
def surrounds_radar(look: Record, x: Vector, position_variance: float) -> bool:
    return bool(look.kind == RADAR and (x[0] - look.x) ** 2 + (x[1] - look.y) ** 2 < position_variance)


@kernel
def _innovation_at_detection(look: Record, x: Vector, z: Measurement) -> tuple[Measurement, Jacobian]:
    seen_x, seen_y = place(look, z)
    px, py = to_tracks_frame(look, seen_x, seen_y)
    at = px, py, x[2], x[3]
    H = linearise(look, at)
    return carry(residual(look, z, expect(look, at)), H, at, x), H


@inline
def carry(y: Measurement, H: Jacobian, source: Vector, x: Vector) -> Measurement:
    """The innovation at x, to first order, given the innovation y at `source`."""
    back = add_scaled(source, x, -1.0)
    return y[0] + dot(H[0], back), y[1] + dot(H[1], back), y[2] + dot(H[2], back)


@inline
def diagonal(noise: Measurement) -> Noise:
    return noise[0], 0.0, 0.0, noise[1], 0.0, noise[2]


@inline
def decorrelate(P: Matrix, size: int, y: Measurement, H: Jacobian, R: Noise) -> Evidence:
    """Factors S = H P H' + R as L D L'. The pivots come from minors, so no division waits for another."""
    u0, u1 = times(P, H[0]), times(P, H[1])
    s00, s01, s11 = _with_noise(dot(H[0], u0), R[0]), dot(H[1], u0) + R[1], _with_noise(dot(H[1], u1), R[3])
    minor = s00 * s11 - s01 * s01
    per_s00, per_minor = 1.0 / s00, 1.0 / minor if size > 1 else 0.0
    l10 = s01 * per_s00
    h1, w1, y1 = add_scaled(H[1], H[0], -l10), add_scaled(u1, u0, -l10), y[1] - l10 * y[0]
    h2, w2, y2, precision2 = ZERO, ZERO, 0.0, 0.0
    if size > 2:
        u2 = times(P, H[2])
        s02, s12, s22 = dot(H[2], u0) + R[2], dot(H[2], u1) + R[4], _with_noise(dot(H[2], u2), R[5])
        shared = s00 * s12 - s01 * s02
        precision2 = s00 * minor / (minor * (s00 * s22 - s02 * s02) - shared * shared)
        l20, l21 = s02 * per_s00, shared * per_minor
        h2, w2 = (
            add_scaled(add_scaled(H[2], H[0], -l20), h1, -l21),
            add_scaled(add_scaled(u2, u0, -l20), w1, -l21),
        )
        y2 = y[2] - l20 * y[0] - l21 * y1
    return Evidence((y[0], y1, y2), (per_s00, s00 * per_minor, precision2), (H[0], h1, h2), (u0, w1, w2))


@inline
def _with_noise(spread: float, variance: float) -> float:
    return spread + max(variance, MAX_SHRINK * spread)


@inline
def distance(evidence: Evidence) -> float:
    """y' S^-1 y"""
    y, precision = evidence.y, evidence.precision
    return y[0] * y[0] * precision[0] + y[1] * y[1] * precision[1] + y[2] * y[2] * precision[2]


@inline
def absorb(x: V, P: M, Ph: tuple[V, V, V], size: int, evidence: Evidence, weight: float) -> tuple[V, M]:
    """x += K y and P -= K S K', mixed with no update at all where `weight` is below one.

    `Ph` is the evidence's own, or the same for a state with more than four entries.
    """
    y, precision = evidence.y, evidence.precision
    shift = add_scaled(algebra.scaled(Ph[0], y[0] * precision[0]), Ph[1], y[1] * precision[1])
    P = add_outer(add_outer(P, Ph[0], -weight * precision[0]), Ph[1], -weight * precision[1])
    if size > 2:
        shift, P = add_scaled(shift, Ph[2], y[2] * precision[2]), add_outer(P, Ph[2], -weight * precision[2])
    if weight < 1.0:
        P = add_outer(P, shift, weight * (1.0 - weight))
    return add_scaled(x, shift, weight), P


@inline
def correct(
    x: Vector, P: Matrix, look: Record, z: Measurement, noise: Measurement, weight: float
) -> tuple[Vector, Matrix]:
    """The extended Kalman update. A detection that the model cannot explain in numbers changes nothing."""
    y, H = innovation(look, x, P[0][0] + P[1][1], z)
    evidence = decorrelate(P, look.size, y, H, diagonal(noise))
    if look.kind == CUSTOM and not math.isfinite(distance(evidence)):
        return x, P
    return absorb(x, P, evidence.Ph, look.size, evidence, weight)


@inline
def predict_track(track: Record, noise: AccelerationNoise, dt: float) -> None:
    x, P = read_gaussian(track)
    x, P = coast(x, P, scaled(noise, track.agility), dt)
    write_gaussian(track, x, P)


@inline
def update_track(track: Record, look: Record, z: Measurement, noise: Measurement, weight: float) -> None:
    x, P = read_gaussian(track)
    x, P = correct(x, P, look, z, noise, weight)
    write_gaussian(track, x, P)


@implements(interface.start, Kalman, forceinline=True)
def start(filter: Kalman, track: Record, state: Table) -> None:
    """The track's Gaussian is the whole state."""


@implements(interface.translate, Kalman, forceinline=True)
def translate(filter: Kalman, state: Table, dx: float, dy: float) -> None:
    """It has no positions of its own."""


@implements(interface.predict, Kalman, forceinline=True)
def predict(filter: Kalman, track: Record, state: Table, dt: float) -> None:
    predict_track(track, filter.noise, dt)


@implements(interface.update, Kalman, forceinline=True)
def update(
    filter: Kalman,
    track: Record,
    state: Table,
    look: Record,
    z: Measurement,
    noise: Measurement,
    weight: float,
) -> None:
    update_track(track, look, z, noise, weight)
