"""Student-t densities: errors of real sensors have heavier tails than a Gaussian's.

The degrees of freedom are the usual few, chosen so that the powers are whole and need no exponential.
"""

import math

from fusiond.jit import inline
from fusiond.models.algebra import Ellipse

PLANE_DOF, LINE_DOF = 6.0, 5.0
_LINE_PEAK = 8 / (3 * math.pi * math.sqrt(5))


@inline
def _determinant(S: Ellipse) -> float:
    return max(S[0] * S[2] - S[1] * S[1], 1e-12 * S[0] * S[2])


@inline
def plane_falloff(x: float, y: float, S: Ellipse) -> float:
    """The density at (x, y) over that at the centre: (1 + d^2 / 6)^-4, with one division."""
    scale = PLANE_DOF * _determinant(S)
    return (scale / (scale + abs(S[2] * x * x - 2.0 * S[1] * x * y + S[0] * y * y))) ** 4


@inline
def plane_density(x: float, y: float, S: Ellipse) -> float:
    return plane_falloff(x, y, S) * ((1 / math.tau) / math.sqrt(_determinant(S)))


@inline
def line_density(error: float, variance: float) -> float:
    scale = LINE_DOF * variance
    return (scale / (scale + error * error)) ** 3 * (_LINE_PEAK / math.sqrt(variance))
