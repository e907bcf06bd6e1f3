"""Objects that give several returns a sweep."""

import math
from typing import Any

from fusiond.filters.interface import read_gaussian, start, update, write_gaussian
from fusiond.jit import Record, Table, inline, kernel
from fusiond.models.algebra import add_diagonal, dot, plane_distance, times
from fusiond.models.measurement import expect, linearise, place_covariance
from fusiond.tracking.detections import measured
from fusiond.tracking.gating import noise_of
from fusiond.tracking.sweeps import SAME_LOOK

LEARNING_RATE = 0.15  # a sweep
EXTENDED_ABOVE = 0.25  # extra returns a sweep, beyond what clutter explains
YOUNG_HITS = 3  # up to which one extra return says twice as much
POINT_BELOW = 0.1
SHAPE_KNOWN_ABOVE = 1.0  # with fewer extra returns, the spread may be that of a passing neighbour
SPREAD_REACH = 3.0  # the square of a uniform body's half length, over the variance of its returns
MAX_FUSED_RETURNS = 8  # a sweep; more would add cost and false certainty
RATE_TOLERANCE = 1.0  # m/s by which the range rates of one object's parts may differ


@inline
def outline(track: Record, settings: Record, longer: float) -> tuple[float, float, float]:
    """The ellipse an object may fill, as a covariance (xx, xy, yy); round while its heading is unknown.

    `longer` is added to the square of its half length.
    """
    vx, vy, round_part = track.vx, track.vy, settings.across**2 + 1e-12
    stretch = (settings.along**2 + longer - round_part) / (vx * vx + vy * vy + track.p22 + track.p33 + 0.5)
    learnt = SPREAD_REACH * track.extended * (track.extra_returns > SHAPE_KNOWN_ABOVE)
    return (
        round_part + stretch * vx * vx + learnt * track.spread_xx,
        stretch * vx * vy + learnt * track.spread_xy,
        round_part + stretch * vy * vy + learnt * track.spread_yy,
    )


@inline
def spread_of(track: Record) -> float:
    """The mean squared distance of an object's returns from its centre."""
    return float(track.extended * (track.spread_xx + track.spread_yy))


@kernel
def covers(track: Record, settings: Record, sensor: Record, detection: Record) -> bool:
    """Whether a detection lies on the track's object and moves with it."""
    xx, xy, yy = outline(track, settings, spread_of(track))
    if track.extended:  # until then a noisy sensor's detection is likelier to be a neighbour's
        noise = sensor.noise0, sensor.noise1, sensor.noise2
        blur = place_covariance(sensor, measured(detection), noise, detection.x, detection.y)
        xx, xy, yy = xx + 2.0 * blur[0], xy + 2.0 * blur[1], yy + 2.0 * blur[2]
    if not plane_distance(detection.x - track.px, detection.y - track.py, xx, xy, yy) < 1.0:
        return False
    if sensor.size < 3:
        return True
    x, P = read_gaussian(track)
    there = detection.x, detection.y, x[2], x[3]
    h = linearise(sensor, there)[2]
    allowed = 9.0 * (dot(h, times(P, h)) + sensor.noise2) + RATE_TOLERANCE**2
    return bool((detection.z2 - expect(sensor, there)[2]) ** 2 < allowed)


@inline
def note_first_return(track: Record) -> None:
    track.fused_returns = 0
    track.extra_returns = track.extra_returns * (1.0 - LEARNING_RATE) if track.extra_returns > 1e-3 else 0.0
    track.extended &= track.extra_returns > POINT_BELOW


@kernel
def _extend(filter: Any, track: Record, state: Table, dx: float, dy: float) -> None:
    """Marks the object as extended, and widens the track lest finding its centre pass for speed."""
    track.extended = 1
    x, P = read_gaussian(track)
    write_gaussian(
        track, (x[0] + dx, x[1] + dy, x[2], x[3]), add_diagonal(P, spread_of(track), spread_of(track))
    )
    start(filter, track, state)


@inline
def join_part(filter: Any, track: Record, state: Table, dx: float, dy: float) -> None:
    """Takes in another part of the object, which lies (dx, dy) from the track."""
    if not track.extended:
        track.spread_xx, track.spread_xy, track.spread_yy = 0.5 * dx * dx, 0.5 * dx * dy, 0.5 * dy * dy
    track.extra_returns = max(track.extra_returns, 2.0 * EXTENDED_ABOVE)
    share = 0.25 if track.extended else 0.5
    _extend(filter, track, state, share * dx, share * dy)


@kernel
def absorb(
    filter: Any, track: Record, state: Table, settings: Record, sensor: Record, detection: Record
) -> None:
    """Takes a further return. Once they are a habit each is fused, which centres the track among them."""
    first_is_wanting = track.t - track.last_seen >= SAME_LOOK  # so this may be an outlier instead
    if track.fused_returns >= MAX_FUSED_RETURNS or first_is_wanting:
        return
    track.fused_returns += 1
    track.extra_returns += LEARNING_RATE * (2.0 if track.hits <= YOUNG_HITS else 1.0)
    dx, dy = detection.x - track.px, detection.y - track.py
    rate = 0.1 if track.extended else 0.5
    track.spread_xx += rate * (dx * dx - track.spread_xx)
    track.spread_xy += rate * (dx * dy - track.spread_xy)
    track.spread_yy += rate * (dy * dy - track.spread_yy)
    by_chance = math.pi * detection.crowding * settings.along * settings.across
    if not track.extended and track.extra_returns > EXTENDED_ABOVE + 3.0 * by_chance:
        _extend(filter, track, state, 0.0, 0.0)
    if track.extended:
        update(filter, track, state, sensor, measured(detection), noise_of(track, sensor), 1.0)
