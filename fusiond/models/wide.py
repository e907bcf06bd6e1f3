"""Vectors and symmetric matrices over six states: px, py, vx, vy and two that a motion model may add."""

from fusiond.jit import Table, inline, kernel
from fusiond.models.algebra import Matrix, Vector, pivot_root

State = tuple[float, float, float, float, float, float]
Covariance = tuple[State, State, State, State, State, State]

ZERO = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
NO_COVARIANCE = (ZERO, ZERO, ZERO, ZERO, ZERO, ZERO)
STORED_SIZE = 27  # a mean, and the upper triangle of its covariance


@inline
def add_scaled(a: State, b: State, scale: float) -> State:
    """a + scale b"""
    s = scale
    return (
        a[0] + s * b[0],
        a[1] + s * b[1],
        a[2] + s * b[2],
        a[3] + s * b[3],
        a[4] + s * b[4],
        a[5] + s * b[5],
    )


@inline
def add_rows(m: Covariance, rows: Covariance, scales: State) -> Covariance:
    """m + diag(scales) rows"""
    return (
        add_scaled(m[0], rows[0], scales[0]),
        add_scaled(m[1], rows[1], scales[1]),
        add_scaled(m[2], rows[2], scales[2]),
        add_scaled(m[3], rows[3], scales[3]),
        add_scaled(m[4], rows[4], scales[4]),
        add_scaled(m[5], rows[5], scales[5]),
    )


@inline
def add_matrix(m: Covariance, other: Covariance, scale: float) -> Covariance:
    """m + scale other"""
    return add_rows(m, other, (scale, scale, scale, scale, scale, scale))


@inline
def add_outer(m: Covariance, a: State, scale: float) -> Covariance:
    """m + scale a a'"""
    return add_rows(m, (a, a, a, a, a, a), add_scaled(ZERO, a, scale))


@inline
def transpose(m: Covariance) -> Covariance:
    a, b, c, d, e, f = m
    return (
        (a[0], b[0], c[0], d[0], e[0], f[0]),
        (a[1], b[1], c[1], d[1], e[1], f[1]),
        (a[2], b[2], c[2], d[2], e[2], f[2]),
        (a[3], b[3], c[3], d[3], e[3], f[3]),
        (a[4], b[4], c[4], d[4], e[4], f[4]),
        (a[5], b[5], c[5], d[5], e[5], f[5]),
    )


@inline
def times(P: Covariance, h: Vector) -> State:
    """P h, for an h that is zero beyond the velocity"""
    return add_scaled(
        add_scaled(add_scaled(add_scaled(ZERO, P[0], h[0]), P[1], h[1]), P[2], h[2]), P[3], h[3]
    )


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
def cholesky(stored: Table, size: int, columns: Table) -> None:
    """Row j of `columns` becomes column j of L, where L L' is the stored covariance of `size` states."""
    for j in range(size):
        for i in range(6):
            columns[j, i] = 0.0
        per_pivot = 0.0
        for i in range(j, size):
            entry = remainder = stored[place_of(i, j)]
            for k in range(j):
                remainder -= columns[k, i] * columns[k, j]
            if i == j:
                columns[j, j], per_pivot = pivot_root(remainder, entry)
            else:
                columns[j, i] = remainder * per_pivot
