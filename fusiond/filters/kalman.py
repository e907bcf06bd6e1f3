"""The default filter: constant velocity, with a Kalman update for lidar and an extended one for radar."""

from typing import NamedTuple

from fusiond.filters import interface
from fusiond.filters.interface import implements, read_gaussian, write_gaussian
from fusiond.jit import Record, Table, inline
from fusiond.models.algebra import Matrix, Vector, add_outer, add_scaled, dot, times
from fusiond.models.measurement import (
    RADAR,
    Jacobian,
    Measurement,
    expect,
    linearise,
    place,
    residual,
    to_tracks_frame,
)
from fusiond.models.motion import AccelerationNoise, coast

# One update may shrink a variance by at most this factor, so that rounding cannot make it negative.
MAX_SHRINK = 1e-9


class Kalman(NamedTuple):
    noise: AccelerationNoise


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
    at = x
    if look.kind == RADAR and (x[0] - look.x) ** 2 + (x[1] - look.y) ** 2 < position_variance:
        seen_x, seen_y = place(look, z)
        px, py = to_tracks_frame(look, seen_x, seen_y)
        at = px, py, x[2], x[3]
    y, H = residual(look, z, expect(look, at)), linearise(look, at)
    back = add_scaled(at, x, -1.0)
    return (y[0] + dot(H[0], back), y[1] + dot(H[1], back), y[2] + dot(H[2], back)), H


@inline
def correct(
    x: Vector, P: Matrix, look: Record, z: Measurement, noise: Measurement, weight: float
) -> tuple[Vector, Matrix]:
    """x += K y and P -= K S K', a column at a time, which R being diagonal allows."""
    y, H = innovation(look, x, P[0][0] + P[1][1], z)
    shift, after = scalar_update((0.0, 0.0, 0.0, 0.0), P, H[0], y[0], noise[0])
    if look.size > 1:
        shift, after = scalar_update(shift, after, H[1], y[1], noise[1])
    if look.size > 2:
        shift, after = scalar_update(shift, after, H[2], y[2], noise[2])
    if weight < 1.0:
        # The moments of the mixture: P = w P+ + (1 - w) P- + w (1 - w) shift shift'
        doubt = 1.0 - weight
        after = (
            add_scaled(after[0], add_scaled(P[0], after[0], -1.0), doubt),
            add_scaled(after[1], add_scaled(P[1], after[1], -1.0), doubt),
            add_scaled(after[2], add_scaled(P[2], after[2], -1.0), doubt),
            add_scaled(after[3], add_scaled(P[3], after[3], -1.0), doubt),
        )
        after = add_outer(after, shift, weight * doubt)
    return add_scaled(x, shift, weight), after


@implements(interface.start, Kalman)
def start(filter: Kalman, track: Record, state: Table) -> None:
    """The track's Gaussian is the whole state."""


@implements(interface.predict, Kalman)
def predict(filter: Kalman, track: Record, state: Table, dt: float) -> None:
    x, P = read_gaussian(track)
    x, P = coast(x, P, filter.noise, dt)
    write_gaussian(track, x, P)


@implements(interface.update, Kalman)
def update(
    filter: Kalman,
    track: Record,
    state: Table,
    look: Record,
    z: Measurement,
    noise: Measurement,
    weight: float,
) -> None:
    x, P = read_gaussian(track)
    x, P = correct(x, P, look, z, noise, weight)
    write_gaussian(track, x, P)
