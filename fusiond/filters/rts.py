"""The backward pass of the Rauch-Tung-Striebel smoother, at constant velocity."""

from fusiond.jit import Record, Table, inline
from fusiond.models.algebra import Matrix, Vector, add_scaled, back_substitute, cholesky, dot, times, whiten
from fusiond.models.motion import AccelerationNoise, coast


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


def smooth_backwards(rows: Table, t: Table, successors: Table, noise: AccelerationNoise) -> None:
    """Smooths TRACK_ROW records in place. `successors` holds the index of each track's next row, or -1."""
    for n in range(len(rows) - 1, -1, -1):
        if successors[n] < 0:
            continue
        row, dt = rows[n], t[successors[n]] - t[n]
        x, P = _read(row)
        later_x, later_P = _read(rows[successors[n]])
        ahead_x, ahead_P = coast(x, P, noise, dt)
        root = cholesky(ahead_P)
        C = (
            _gain_row(root, P[0], dt),
            _gain_row(root, P[1], dt),
            _gain_row(root, P[2], dt),
            _gain_row(root, P[3], dt),
        )
        # x += C (later x - F x) and P += C (later P - F P F' - Q) C'
        row.px, row.py, row.vx, row.vy = add_scaled(x, times(C, add_scaled(later_x, ahead_x, -1.0)), 1.0)
        for i in range(4):
            change = add_scaled(times(later_P, C[i]), times(ahead_P, C[i]), -1.0)
            for j in range(i + 1):
                row.cov[4 * i + j] = row.cov[4 * j + i] = P[i][j] + dot(C[j], change)
