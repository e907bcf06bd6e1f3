"""Constant-velocity motion."""

from typing import NamedTuple

from fusiond.jit import inline
from fusiond.models.algebra import Matrix, Vector, symmetric


class AccelerationNoise(NamedTuple):
    """Random acceleration on each axis: the sum of two kinds."""

    density: float  # m^2/s^3, continuous and white
    variance: float  # m^2/s^4, held over each step


@inline
def scaled(noise: AccelerationNoise, factor: float) -> AccelerationNoise:
    return AccelerationNoise(factor * noise.density, factor * noise.variance)


@inline
def process_noise(noise: AccelerationNoise, dt: float) -> tuple[float, float, float]:
    """One axis of Q: the position's variance, its covariance with velocity, and the velocity's variance."""
    white, held = noise.density * dt, noise.variance * dt * dt
    return dt * dt * (white * (1 / 3) + held * 0.25), dt * (white + held) * 0.5, white + held


@inline
def coast(x: Vector, P: Matrix, noise: AccelerationNoise, dt: float) -> tuple[Vector, Matrix]:
    """x = F x and P = F P F' + Q at constant velocity."""
    q_pp, q_pv, q_vv = process_noise(noise, dt)
    x_vx, x_vy = P[0][2] + dt * P[2][2], P[0][3] + dt * P[2][3]
    y_vx, y_vy = P[1][2] + dt * P[2][3], P[1][3] + dt * P[3][3]
    xx = P[0][0] + dt * (P[0][2] + x_vx) + q_pp
    xy = P[0][1] + dt * (P[1][2] + x_vy)
    yy = P[1][1] + dt * (P[1][3] + y_vy) + q_pp
    upper = xx, xy, x_vx + q_pv, x_vy, yy, y_vx, y_vy + q_pv, P[2][2] + q_vv, P[2][3], P[3][3] + q_vv
    return (x[0] + dt * x[2], x[1] + dt * x[3], x[2], x[3]), symmetric(upper)
