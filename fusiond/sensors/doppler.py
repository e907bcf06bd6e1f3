"""Range rates. A share of them is wrong, being folded or a wheel's, and those count for nothing."""

import math

import numpy as np

from fusiond.jit import Record, inline
from fusiond.models.student import line_density

MAX_SLANT = 3.0  # steeper than this, a beam says little of motion in the plane
RESOLVED = 3.0  # deviations by which a track's speed must tell a range rate from its aliases


@inline
def unfold(sensor: Record, difference: float) -> float:
    """A difference of range rates, taking the nearest alias."""
    return float(difference - sensor.fold * np.rint(difference / sensor.fold)) if sensor.fold else difference


@inline
def read(sensor: Record, detection: Record, rho_dot: float, slant: float) -> None:
    """`slant` is the beam's length over that of its shadow on the plane."""
    own = sensor.vx * detection.beam_x + sensor.vy * detection.beam_y
    sideways = sensor.vy * detection.beam_x - sensor.vx * detection.beam_y
    rho_dot *= min(slant, MAX_SLANT)
    detection.z2 = rho_dot - own if sensor.compensated else rho_dot
    detection.doppler = unfold(sensor, detection.z2 + own)
    detection.noise2 = detection.noise2 * slant * slant + sensor.speed_variance
    detection.doppler_variance = detection.noise2 + sideways * sideways * detection.noise1


@inline
def against_own_beam(sensor: Record, detection: Record, vx: float, vy: float) -> tuple[float, float]:
    """The innovation for an object of this velocity, along the detection's own beam, and its noise."""
    along = vx * detection.beam_x + vy * detection.beam_y
    sideways = (vy - sensor.vy) * detection.beam_x - (vx - sensor.vx) * detection.beam_y
    return unfold(
        sensor, detection.doppler - along
    ), detection.noise2 + sideways * sideways * detection.noise1


@inline
def likelihood(
    sensor: Record, detection: Record, error: float, variance: float, fault: float
) -> tuple[float, float]:
    """The likelihood ratio, where a share `fault` is wrong; and the chance that this one is right."""
    density = line_density(error, variance)
    if sensor.fold:  # a vague track finds some alias anywhere
        density = max(density, min(math.sqrt(variance) / sensor.fold, 1.0) ** 2 / sensor.fold)
    right = (1.0 - fault) * density / detection.doppler_background
    return right + fault, right / (right + fault)
