"""How well a track explains a detection."""

from typing import NamedTuple

from fusiond.jit import Record, inline
from fusiond.models.algebra import Ellipse, plane_distance
from fusiond.models.measurement import can_place, residual
from fusiond.models.student import line_density, plane_density
from fusiond.sensors import doppler, interface
from fusiond.tracking.population import USUAL_SHARE

# The prior on a radar's wrong range rates: their share, and how many checked ones that is worth.
WRONG_SHARE, WRONG_PRIOR = 0.02, 20.0


class Innovation(NamedTuple):
    """Of the first two columns."""

    y0: float
    y1: float
    y2: float
    R: Ellipse  # the noise, with what the object's extent adds
    S: Ellipse  # H P H' + R
    extended: bool


@inline
def doppler_fault(sensor: Record, memory: Record, track: Record) -> float:
    """The probability that the sensor's next range rate for this track is wrong."""
    usual = (memory.doppler_wrong + WRONG_SHARE * WRONG_PRIOR) / (memory.doppler_checked + WRONG_PRIOR)
    own = 0.0 if interface.is_outranked(sensor, track) else track.doppler_fault
    return float(min(max(usual, own, 0.25 * WRONG_SHARE), 0.95))


@inline
def innovation(sensor: Record, view: Record, track: Record, detection: Record) -> Innovation:
    y0, y1, y2 = residual(sensor, interface.measured(detection), (view.z0, view.z1, view.z2))
    dx, dy, xx, xy, yy = interface.offset(sensor, detection, track)
    r00, r10, r11, extended = detection.noise0, 0.0, detection.noise1, xx + yy > 0.0
    if extended:  # y += H d and R += H X H'
        a, b, c, d = view.h00, view.h01, view.h10, view.h11
        y0, y1, u, v = y0 + a * dx + b * dy, y1 + c * dx + d * dy, xx * a + xy * b, xy * a + yy * b
        r00, r10, r11 = r00 + a * u + b * v, c * u + d * v, r11 + c * c * xx + 2.0 * c * d * xy + d * d * yy
    return Innovation(y0, y1, y2, (r00, r10, r11), (view.s00 + r00, view.s10 + r10, view.s11 + r11), extended)


@inline
def _about_still(view: Record, y: Innovation, variance: float) -> float:
    """The density for an object that lies about the track's still position with this variance."""
    r00, r11 = (
        y.R[0] + variance * (view.h00**2 + view.h01**2),
        y.R[2] + variance * (view.h10**2 + view.h11**2),
    )
    return plane_density(y.y0 - view.still0, y.y1 - view.still1, (r00, y.R[1], r11))


@inline
def third_column(
    sensor: Record, view: Record, track: Record, detection: Record, y: Innovation
) -> tuple[float, float]:
    """Its innovation and variance, given the other two."""
    error, noise, (s00, s10, s11) = y.y2, detection.noise2, y.S
    if sensor.has_doppler and y.extended:
        error, noise = doppler.against_own_beam(sensor, detection, track.vx, track.vy)
    per_determinant = 1.0 / max(s00 * s11 - s10 * s10, 1e-12 * s00 * s11)
    k0, k1 = (
        (view.s20 * s11 - view.s21 * s10) * per_determinant,
        (view.s21 * s00 - view.s20 * s10) * per_determinant,
    )
    variance = max(view.s22 - k0 * view.s20 - k1 * view.s21, 0.0) + noise
    return doppler.unfold(sensor, error - k0 * y.y0 - k1 * y.y1), variance


@inline
def likelihood(
    sensor: Record, view: Record, track: Record, detection: Record, fault: float
) -> tuple[float, float, float, float]:
    """The detection's density, and then what a PAIR keeps: `motion_ratio`, `usual` and `doppler_right`."""
    y, usual, right = innovation(sensor, view, track, detection), 0.0, 1.0
    moving = still = plane_density(y.y0, y.y1, y.S) if sensor.size > 1 else line_density(y.y0, y.S[0])
    if can_place(sensor):
        still = _about_still(view, y, track.still_variance)
        if view.usual_variance:
            usual = USUAL_SHARE * _about_still(view, y, track.still_variance + view.usual_variance)
            moving = usual + (1.0 - USUAL_SHARE) * moving
            usual /= moving + 1e-300
    if sensor.size > 2:
        error, variance = third_column(sensor, view, track, detection, y)
        if sensor.has_doppler:
            ratio, right = doppler.likelihood(sensor, detection, error, variance, fault)
            moving *= ratio
            still *= doppler.likelihood(
                sensor, detection, detection.doppler, detection.doppler_variance, fault
            )[0]
        else:
            moving = still = moving * line_density(error, variance)
    density = (track.moving * moving + (1.0 - track.moving) * still) * interface.likeness(
        sensor, detection, track
    )
    return density, (moving + 1e-300) / (still + 1e-300), usual, right


@inline
def distance_of(y: Innovation) -> float:
    """y' inv(S) y"""
    return abs(plane_distance(y.y0, y.y1, y.S[0], y.S[1], y.S[2]))
