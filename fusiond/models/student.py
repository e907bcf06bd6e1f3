"""Student-t densities: errors of real sensors have heavier tails than a Gaussian's.

The degrees of freedom are the usual few, chosen so that the powers are whole and need no exponential.
"""

import math

from fusiond.jit import inline

PLANE_DOF, LINE_DOF = 6.0, 5.0
_LINE_PEAK = 8 / (3 * math.pi * math.sqrt(5))


@inline
def plane_density(distance: float, determinant: float) -> float:
    """At this squared Mahalanobis distance, in two dimensions."""
    base = 1.0 + distance * (1 / PLANE_DOF)
    squared = base * base
    return (1 / math.tau) / (squared * squared * math.sqrt(determinant))


@inline
def line_density(error: float, variance: float) -> float:
    base = 1.0 + error * error / (LINE_DOF * variance)
    return _LINE_PEAK / (base * base * base * math.sqrt(variance))
