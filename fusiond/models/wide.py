"""Vectors and symmetric matrices over six states: px, py, vx, vy and two that a motion model may add."""

from fusiond.jit import Table, inline, kernel
from fusiond.models.algebra import Matrix, Vector, add_scaled, cholesky, scaled

State = tuple[float, float, float, float, float, float]
Covariance = tuple[State, State, State, State, State, State]

ZERO = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
NO_COVARIANCE = (ZERO, ZERO, ZERO, ZERO, ZERO, ZERO)
STORED_SIZE = 27  # a mean, and the upper triangle of its covariance


@inline
def times(P: Covariance, h: Vector) -> State:
    """P h, for an h that is zero beyond the velocity"""
    return add_scaled(add_scaled(add_scaled(scaled(P[0], h[0]), P[1], h[1]), P[2], h[2]), P[3], h[3])


@inline
def narrow(x: State, P: Covariance) -> tuple[Vector, Matrix]:
    """The marginal over position and velocity."""
    return x[:4], (P[0][:4], P[1][:4], P[2][:4], P[3][:4])


@inline
def load(stored: Table) -> tuple[State, Covariance]:
    s = stored
    return (s[0], s[1], s[2], s[3], s[4], s[5]), (
        (s[6], s[7], s[9], s[12], s[16], s[21]),
        (s[7], s[8], s[10], s[13], s[17], s[22]),
        (s[9], s[10], s[11], s[14], s[18], s[23]),
        (s[12], s[13], s[14], s[15], s[19], s[24]),
        (s[16], s[17], s[18], s[19], s[20], s[25]),
        (s[21], s[22], s[23], s[24], s[25], s[26]),
    )


@inline
def store(stored: Table, x: State, P: Covariance) -> None:
    """Keeps one triangle, so P is exactly symmetric, and the compiler drops the work on the other."""
    s = stored
    s[0], s[1], s[2], s[3], s[4], s[5] = x
    s[6], s[7], s[8] = P[0][0], P[1][0], P[1][1]
    s[9], s[10], s[11] = P[2][:3]
    s[12], s[13], s[14], s[15] = P[3][:4]
    s[16], s[17], s[18], s[19], s[20] = P[4][:5]
    s[21], s[22], s[23], s[24], s[25], s[26] = P[5]


@inline
def place_of(i: int, j: int) -> int:
    """Where P[i][j] is stored, for j <= i."""
    return 6 + i * (i + 1) // 2 + j


@kernel
def store_root(stored: Table, size: int, columns: Table) -> None:
    """Row j of `columns` becomes column j of L, where L L' is the stored covariance of `size` states."""
    for i, row in enumerate(cholesky(load(stored)[1])):
        for j, entry in enumerate(row):
            columns[j, i] = entry if i < size else 0.0
