"""Vectors and matrices as tuples, so that they live in registers. Usually of (px, py, vx, vy)."""

import math
from typing import Any, TypeVar

import numpy as np

from fusiond.jit import inline, kernel
from fusiond.jit.tuples import each, replaced
from fusiond.jit.tuples import transpose as transpose

Vector = tuple[float, float, float, float]
Matrix = tuple[Vector, Vector, Vector, Vector]
Upper = tuple[float, float, float, float, float, float, float, float, float, float]
Ellipse = tuple[float, float, float]  # a covariance in the plane: xx, xy, yy
V = TypeVar("V", bound=tuple[float, ...])  # a vector of any length
M = TypeVar("M", bound=tuple[tuple[float, ...], ...])

ZERO = (0.0, 0.0, 0.0, 0.0)
TAN_EIGHTH = math.tan(math.pi / 8)
# (atan(t) - t) / t^3 as a polynomial in t^2, interpolated at Chebyshev nodes for |t| <= TAN_EIGHTH
ARCTANGENT = (
    -0.3333333333333325,
    0.19999999999898407,
    -0.1428571426609662,
    0.11111109636534361,
    -0.09090852557176049,
    0.0769105515839315,
    -0.06649613695291669,
    0.05736332165907643,
    -0.04483334622272886,
    0.02275052699336167,
)


@inline
def symmetric(upper: Upper) -> Matrix:
    """The matrix with this upper triangle, given row by row."""
    a, b, c, d, e, f, g, h, i, j = upper
    return (a, b, c, d), (b, e, f, g), (c, f, h, i), (d, g, i, j)


@inline
def dot(a: Vector, b: Vector) -> float:
    return (a[0] * b[0] + a[1] * b[1]) + (a[2] * b[2] + a[3] * b[3])


@inline
def times(matrix: Matrix, a: Vector) -> Vector:
    return dot(matrix[0], a), dot(matrix[1], a), dot(matrix[2], a), dot(matrix[3], a)


@inline
def _add_scaled(x: float, y: float, scale: float) -> float:
    return x + scale * y


@inline
def _scaled(x: float, _: float, scale: float) -> float:
    return scale * x


@inline
def add_scaled(a: V, b: V, scale: float) -> V:
    """a + scale b"""
    return each(_add_scaled, a, b, scale)  # type: ignore[no-any-return]


@inline
def scaled(a: V, scale: float) -> V:
    return each(_scaled, a, a, scale)  # type: ignore[no-any-return]


@inline
def add_matrix(m: M, other: M, scale: float) -> M:
    """m + scale other"""
    return each(add_scaled, m, other, scale)  # type: ignore[no-any-return]


@inline
def _add_outer_row(row: V, factor: float, outer: tuple[V, float]) -> V:
    return add_scaled(row, scaled(outer[0], factor), outer[1])


@inline
def add_outer(m: M, a: V, scale: float) -> M:
    """m + scale a a', as symmetric as m"""
    return each(_add_outer_row, m, a, (a, scale))  # type: ignore[no-any-return]


@inline
def add_diagonal(m: Matrix, position: float, velocity: float) -> Matrix:
    """m + diag(position, position, velocity, velocity)"""
    return (
        (m[0][0] + position, m[0][1], m[0][2], m[0][3]),
        (m[1][0], m[1][1] + position, m[1][2], m[1][3]),
        (m[2][0], m[2][1], m[2][2] + velocity, m[2][3]),
        (m[3][0], m[3][1], m[3][2], m[3][3] + velocity),
    )


@inline
def plane_distance(x: float, y: float, xx: float, xy: float, yy: float) -> float:
    """The squared Mahalanobis length of (x, y) under the covariance [[xx, xy], [xy, yy]]."""
    return (yy * x * x - 2.0 * xy * x * y + xx * y * y) / (xx * yy - xy * xy)


@inline
def along_axes(c: float, s: float, along: float, across: float) -> Ellipse:
    """The covariance with these variances along and across the direction (c, s)."""
    return c * c * along + s * s * across, c * s * (along - across), s * s * along + c * c * across


@inline
def variance_along(c: float, s: float, xx: float, xy: float, yy: float) -> float:
    return c * c * xx + 2.0 * c * s * xy + s * s * yy


@inline
def principal_axes(xx: float, xy: float, yy: float) -> Vector:
    """The arguments of `along_axes` that give this covariance."""
    half = 0.5 * (xx - yy)
    root = math.sqrt(half * half + xy * xy)
    c, s = (half + root, xy) if half >= 0.0 else (xy, root - half)
    norm, larger = math.sqrt(c * c + s * s), 0.5 * (xx + yy) + root
    if not norm > 0.0:
        return 1.0, 0.0, xx, yy
    return c / norm, s / norm, larger, max(larger - 2.0 * root, 1e-12 * larger)


@inline
def wrap(angle: float) -> float:
    """The same angle within ±pi."""
    if abs(angle) <= math.pi:
        return angle
    return angle - math.tau * float(np.rint(angle * (1 / math.tau)))


@inline
def atan2(y: float, x: float) -> float:
    """math.atan2 to 1e-15 in a third of the time, and without a branch, so that loops over it vectorise."""
    small, large = min(abs(x), abs(y)), max(abs(x), abs(y))
    diagonal = small > TAN_EIGHTH * large
    t = (small - large if diagonal else small) / (small + large if diagonal else max(large, 1e-300))
    c, u = ARCTANGENT, t * t
    u2 = u * u
    u4 = u2 * u2
    low, high = (c[0] + c[1] * u) + u2 * (c[2] + c[3] * u), (c[4] + c[5] * u) + u2 * (c[6] + c[7] * u)
    angle = (t + math.pi / 4 * diagonal) + t * u * (low + u4 * (high + u4 * (c[8] + c[9] * u)))
    angle = math.pi / 2 - angle if abs(y) > abs(x) else angle
    return math.copysign(math.pi - angle if x < 0.0 else angle, y)


@kernel
def cholesky(m: M) -> M:
    """The lower triangular L with L L' = m. It cannot fail: a direction without variance gets none."""
    rest: Any = m
    columns = m
    for j in range(len(m)):
        pivot = rest[j][j]
        column = scaled(rest[j], 1.0 / math.sqrt(pivot) if pivot > 1e-14 * m[j][j] else 0.0)
        for done in range(j):  # only rounding error remains there
            column = replaced(column, done, 0.0)
        rest, columns = add_outer(rest, column, -1.0), replaced(columns, j, column)
    return transpose(columns)  # type: ignore[no-any-return]


@inline
def _over(value: float, pivot: float) -> float:
    return value / pivot if pivot > 0.0 else 0.0


@inline
def whiten(L: Matrix, a: Vector) -> Vector:
    """L^-1 a, for a Cholesky factor L"""
    u0 = _over(a[0], L[0][0])
    u1 = _over(a[1] - L[1][0] * u0, L[1][1])
    u2 = _over(a[2] - L[2][0] * u0 - L[2][1] * u1, L[2][2])
    return u0, u1, u2, _over(a[3] - L[3][0] * u0 - L[3][1] * u1 - L[3][2] * u2, L[3][3])


@inline
def back_substitute(L: Matrix, u: Vector) -> Vector:
    """L'^-1 u, for a Cholesky factor L"""
    v3 = _over(u[3], L[3][3])
    v2 = _over(u[2] - L[3][2] * v3, L[2][2])
    v1 = _over(u[1] - L[2][1] * v2 - L[3][1] * v3, L[1][1])
    return _over(u[0] - L[1][0] * v1 - L[2][0] * v2 - L[3][0] * v3, L[0][0]), v1, v2, v3


@inline
def _weighted(a: V, b: V, shares: tuple[float, float]) -> V:
    return add_scaled(scaled(a, shares[0]), b, shares[1])


@inline
def merge(x: V, P: M, other_x: V, other_P: M, share: float) -> tuple[V, M]:
    """The mean and covariance of a mixture of two Gaussians, of which the other has this share."""
    apart, rest = add_scaled(other_x, x, -1.0), max(1.0 - share, 0.0)
    # P + share (other - P) would lose a small covariance beside a vast one that has no share.
    within = each(_weighted, P, other_P, (rest, share))
    return add_scaled(x, apart, share), add_outer(within, apart, share * rest)
