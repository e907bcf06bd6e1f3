"""Passes over a cloud: a 2-D array with a row for each state and a column for each particle."""

import math

from fusiond.filters.particle.draws import fill_normal
from fusiond.jit import Function, Table, inline, kernel
from fusiond.models.algebra import Matrix, Vector, add_outer, add_scaled, symmetric
from fusiond.models.manoeuvre import Motion, move, turn_kept

LEAST_LOG_WEIGHT = -40.0  # below the best particle's; a lesser weight is lost in rounding anyway


def summing(function: Function) -> Function:
    """A kernel whose sums may be regrouped, and so run over several particles at once."""
    return kernel(function, fastmath={"contract", "reassoc", "nsz"})


@inline
def particle(cloud: Table, n: int) -> Vector:
    return cloud[0, n], cloud[1, n], cloud[2, n], cloud[3, n]


@kernel
def fill(row: Table, value: float) -> None:
    for n in range(len(row)):
        row[n] = value


@kernel
def copy(source: Table, target: Table, size: int, count: int) -> None:
    for state in range(size):
        row, into = source[state], target[state]
        for n in range(count):
            into[n] = row[n]


@kernel
def reorder(rows: Table, ancestors: Table, spare: Table) -> None:
    for row in rows:
        for n in range(len(ancestors)):
            spare[n] = row[ancestors[n]]
        for n in range(len(ancestors)):
            row[n] = spare[n]


@kernel
def draw_normals(generator: Table, normals: Table, size: int, count: int) -> None:
    for state in range(size):
        fill_normal(generator, normals[state, :count])


@kernel
def scatter(cloud: Table, size: int, count: int, columns: Table, normals: Table) -> None:
    """x += L e for each particle, where row j of `columns` is column j of L."""
    for j in range(size):
        for i in range(j, size):
            row, draws, scale = cloud[i], normals[j], columns[j, i]
            if scale != 0.0:
                for n in range(count):
                    row[n] += scale * draws[n]


@kernel
def advance(cloud: Table, count: int, motion: Motion, dt: float) -> None:
    """x = f(x) for each particle"""
    kept, fifth, sixth = turn_kept(motion, dt), motion.size > 4, motion.size > 5
    for n in range(count):
        further = cloud[4, n] if fifth else 0.0, cloud[5, n] if sixth else 0.0
        x = move(motion, particle(cloud, n) + further, dt, kept)
        cloud[0, n], cloud[1, n], cloud[2, n], cloud[3, n] = x[:4]
        if fifth:
            cloud[4, n] = x[4]
        if sixth:
            cloud[5, n] = x[5]


@summing
def inner(a: Table, b: Table) -> float:
    total = 0.0
    for n in range(len(a)):
        total += a[n] * b[n]
    return total


@summing
def moments(cloud: Table, weights: Table, near: Vector) -> tuple[Vector, Matrix]:
    """The weighted mean and covariance, summed about a point `near` the cloud to keep their digits."""
    a = b = c = d = aa = ab = ac = ad = bb = bc = bd = cc = cd = dd = 0.0
    for n in range(len(weights)):
        px, py, vx, vy = add_scaled(particle(cloud, n), near, -1.0)
        wa, wb, wc, wd = weights[n] * px, weights[n] * py, weights[n] * vx, weights[n] * vy
        a, b, c, d = a + wa, b + wb, c + wc, d + wd
        aa, ab, ac, ad = aa + wa * px, ab + wa * py, ac + wa * vx, ad + wa * vy
        bb, bc, bd = bb + wb * py, bc + wb * vx, bd + wb * vy
        cc, cd, dd = cc + wc * vx, cd + wc * vy, dd + wd * vy
    squares = symmetric((aa, ab, ac, ad, bb, bc, bd, cc, cd, dd))
    return add_scaled(near, (a, b, c, d), 1.0), add_outer(squares, (a, b, c, d), -1.0)


@summing
def centre(row: Table) -> float:
    """Takes a row's mean out of it, and returns the mean."""
    total = 0.0
    for n in range(len(row)):
        total += row[n]
    mean = total / len(row)
    for n in range(len(row)):
        row[n] -= mean
    return mean


@inline
def _exp(x: float) -> float:
    """e^x for x <= 0, to one part in 1e10, by squarings that vectorise where the library's call does not."""
    t = max(x, LEAST_LOG_WEIGHT) * (1 / 1024)
    power = 1.0 + t * (1.0 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * (1 / 720))))))
    for _ in range(10):
        power *= power
    return power if x > LEAST_LOG_WEIGHT else 0.0


@summing
def exponentiate(log_weights: Table, gains: Table, weights: Table) -> float:
    """weights = exp(log_weights + gains) / total. Returns log(total). All are NaN if all vanish."""
    best, total = -math.inf, 0.0
    for n in range(len(weights)):
        best = max(best, log_weights[n] + gains[n])
    for n in range(len(weights)):
        weights[n] = _exp(log_weights[n] + gains[n] - best)
        total += weights[n]
    per_total = 1.0 / total
    for n in range(len(weights)):
        weights[n] *= per_total
    return best + math.log(total)
