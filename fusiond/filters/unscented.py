"""The scaled unscented transform with alpha = 1, beta = 2 and kappa = 3 - n, through either kind of model.

Each pair of sigma points is reduced to a slope and a bend about the centre point. The covariance is then a
sum of squares, which no negative weight can make indefinite, and angles are only ever subtracted, never
averaged.
"""

import math

from fusiond.filters.kalman import Noise, diagonal, innovation, surrounds_radar
from fusiond.jit import Record, Table, inline, kernel
from fusiond.models import wide
from fusiond.models.algebra import (
    Matrix,
    Vector,
    add_outer,
    add_scaled,
    back_substitute,
    cholesky,
    dot,
    transpose,
)
from fusiond.models.manoeuvre import Motion, move
from fusiond.models.measurement import LIDAR, Jacobian, Measurement, expect, residual
from fusiond.models.wide import Covariance, State

REACH = math.sqrt(3.0)  # standard deviations from the mean to a sigma point


@inline
def move_unscented(
    motion: Motion, stored: Table, dt: float, kept: float, columns: Table
) -> tuple[State, Covariance]:
    """The mean and covariance of f(x) for a stored Gaussian. `columns` is 6 by 6 scratch."""
    wide.store_root(stored, motion.size, columns)
    x, _ = wide.load(stored)
    centre = move(motion, x, dt, kept)
    bias, P = wide.ZERO, wide.NO_COVARIANCE
    for j in range(motion.size):
        c = columns[j]
        column = c[0], c[1], c[2], c[3], c[4], c[5]
        above = add_scaled(move(motion, add_scaled(x, column, REACH), dt, kept), centre, -1.0)
        below = add_scaled(move(motion, add_scaled(x, column, -REACH), dt, kept), centre, -1.0)
        bias = add_scaled(add_scaled(bias, above, 1 / 6), below, 1 / 6)
        P = add_outer(add_outer(P, above, 1 / 6), below, 1 / 6)
    return add_scaled(centre, bias, 1.0), add_outer(P, bias, 1.0)


@kernel
def _slope_and_bend(
    look: Record, x: Vector, centre: Measurement, column: Vector
) -> tuple[Measurement, Measurement]:
    a = residual(look, expect(look, add_scaled(x, column, REACH)), centre)
    b = residual(look, expect(look, add_scaled(x, column, -REACH)), centre)
    k = 0.5 / REACH
    return (k * (a[0] - b[0]), k * (a[1] - b[1]), k * (a[2] - b[2])), (
        k * (a[0] + b[0]),
        k * (a[1] + b[1]),
        k * (a[2] + b[2]),
    )


@kernel
def linear_fit(
    look: Record, x: Vector, P: Matrix, z: Measurement, noise: Measurement, unscented: bool
) -> tuple[Measurement, Jacobian, Noise]:
    """y, H and R with which the Kalman update is the extended or the unscented one.

    The unscented H is the regression of h on the sigma points, and what that leaves unexplained joins R.
    Points on opposite sides of a radar have no common bearing, so there the extended fit stands in.
    """
    position_variance = P[0][0] + P[1][1]
    if not unscented or look.kind == LIDAR or surrounds_radar(look, x, REACH**2 * position_variance):
        y, H = innovation(look, x, position_variance, z)
        return y, H, diagonal(noise)
    L, centre = cholesky(P), expect(look, x)
    columns = transpose(L)
    slope0, bend0 = _slope_and_bend(look, x, centre, columns[0])
    slope1, bend1 = _slope_and_bend(look, x, centre, columns[1])
    slope2, bend2 = _slope_and_bend(look, x, centre, columns[2])
    slope3, bend3 = _slope_and_bend(look, x, centre, columns[3])
    slopes = transpose(((*slope0, 0.0), (*slope1, 0.0), (*slope2, 0.0), (*slope3, 0.0)))
    a, b, c, _ = transpose(((*bend0, 0.0), (*bend1, 0.0), (*bend2, 0.0), (*bend3, 0.0)))
    bias = sum(a) / REACH, sum(b) / REACH, sum(c) / REACH
    return (
        residual(look, z, (centre[0] + bias[0], centre[1] + bias[1], centre[2] + bias[2])),
        (back_substitute(L, slopes[0]), back_substitute(L, slopes[1]), back_substitute(L, slopes[2])),
        (
            dot(a, a) + bias[0] * bias[0] + noise[0],
            dot(a, b) + bias[0] * bias[1],
            dot(a, c) + bias[0] * bias[2],
            dot(b, b) + bias[1] * bias[1] + noise[1],
            dot(b, c) + bias[1] * bias[2],
            dot(c, c) + bias[2] * bias[2] + noise[2],
        ),
    )
