"""The backward pass of the Rauch-Tung-Striebel smoother, at constant velocity."""

from typing import NamedTuple

from fusiond.config.filter import FilterConfig
from fusiond.filters import acceleration_noise
from fusiond.jit import Record, Table, inline
from fusiond.models.algebra import (
    Matrix,
    Vector,
    add_diagonal,
    add_scaled,
    back_substitute,
    cholesky,
    dot,
    times,
    whiten,
)
from fusiond.models.motion import AccelerationNoise, coast

MANOEUVRE_TIME = 0.4  # s; turns an acceleration's variance into the white noise that stands in for it
WANDER = 3.0  # 1/s; chosen on simulated objects that creep


class Smoother(NamedTuple):
    noise: AccelerationNoise
    exact: bool  # the filter had this very model
    wander: float = 0.0  # 1/s: variance that a still track's position gains, over that which it has


def build_smoother(config: FilterConfig, single_object: bool = True) -> Smoother:
    """What a richer model explained as a manoeuvre must pass for noise here, or corners would be cut."""
    noise, wander = acceleration_noise(config), 0.0 if single_object else WANDER
    if config.kind != "imm" and config.motion == "constant_velocity":
        return Smoother(noise, True, wander)
    density = max(noise.density, MANOEUVRE_TIME * config.acceleration.std**2)
    return Smoother(noise._replace(density=density), False, wander)


@inline
def _read(row: Record) -> tuple[Vector, Matrix]:
    c = row.cov
    return (row.px, row.py, row.vx, row.vy), (
        (c[0], c[1], c[2], c[3]),
        (c[4], c[5], c[6], c[7]),
        (c[8], c[9], c[10], c[11]),
        (c[12], c[13], c[14], c[15]),
    )


@inline
def _gain_row(root: Matrix, p: Vector, dt: float) -> Vector:
    """One row of C = P F' (F P F' + Q)^-1, from that row of P and the Cholesky factor of the bracket."""
    return back_substitute(root, whiten(root, (p[0] + dt * p[2], p[1] + dt * p[3], p[2], p[3])))


def smooth_backwards(rows: Table, t: Table, successors: Table, smoother: Smoother) -> None:
    """Smooths TRACK_ROW records in place. `successors` holds the index of each track's next row, or -1."""
    for n in range(len(rows) - 1, -1, -1):
        if successors[n] < 0:
            continue
        row, dt = rows[n], t[successors[n]] - t[n]
        x, P = _read(row)
        later_x, later_P = _read(rows[successors[n]])
        ahead_x, ahead_P = coast(x, P, smoother.noise, dt)
        # A track that is taken to stand still has no velocity to explain creeping, so its position wanders.
        wander = smoother.wander * (1.0 - row.moving) * dt * 0.5 * (P[0][0] + P[1][1])
        ahead_P = add_diagonal(ahead_P, wander, 0.0)
        root = cholesky(ahead_P)
        C = (
            _gain_row(root, P[0], dt),
            _gain_row(root, P[1], dt),
            _gain_row(root, P[2], dt),
            _gain_row(root, P[3], dt),
        )
        # x += C (later x - F x) and P += C (later P - F P F' - Q) C'
        row.px, row.py, row.vx, row.vy = add_scaled(x, times(C, add_scaled(later_x, ahead_x, -1.0)), 1.0)
        if not smoother.exact:  # the formula would then claim too much; the filter's P is a safe bound
            continue
        for i in range(4):
            change = add_scaled(times(later_P, C[i]), times(ahead_P, C[i]), -1.0)
            for j in range(i + 1):
                row.cov[4 * i + j] = row.cov[4 * j + i] = P[i][j] + dot(C[j], change)
