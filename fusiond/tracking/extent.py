"""Objects that give several returns a sweep."""

from typing import Any

from fusiond.filters.interface import read_gaussian, start, update, write_gaussian
from fusiond.jit import Record, Table, inline, kernel
from fusiond.models.algebra import add_diagonal, dot, plane_distance, times
from fusiond.models.measurement import expect, linearise
from fusiond.tracking.detections import measured
from fusiond.tracking.gating import noise_of

LEARNING_RATE = 0.15  # a sweep
EXTENDED_ABOVE = 0.25  # extra returns a sweep, beyond what clutter explains
POINT_BELOW = 0.1
MAX_FUSED_RETURNS = 8  # a sweep; more would add cost and false certainty
RATE_TOLERANCE = 1.0  # m/s by which the range rates of one object's parts may differ


@inline
def outline(track: Record, settings: Record) -> tuple[float, float, float]:
    """The ellipse an object may fill, as a covariance (xx, xy, yy); round while its heading is unknown."""
    stretch = (settings.along**2 - settings.across**2) / (
        track.vx**2 + track.vy**2 + 2.0 * (track.p22 + track.p33) + 1.0
    )
    round_part = settings.across**2 + 1e-12
    return (
        round_part + stretch * track.vx**2,
        stretch * track.vx * track.vy,
        round_part + stretch * track.vy**2,
    )


@kernel
def covers(track: Record, settings: Record, sensor: Record, detection: Record) -> bool:
    """Whether a detection lies on the track's object and moves with it."""
    xx, xy, yy = outline(track, settings)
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
def absorb(
    filter: Any, track: Record, state: Table, settings: Record, sensor: Record, detection: Record
) -> None:
    """Takes a further return. Once they are a habit each is fused, which centres the track among them."""
    if track.fused_returns >= MAX_FUSED_RETURNS:
        return
    track.fused_returns += 1
    track.extra_returns += LEARNING_RATE
    spread = 0.5 * ((detection.x - track.px) ** 2 + (detection.y - track.py) ** 2)
    track.spread += (spread - track.spread) * max(LEARNING_RATE / track.extra_returns / 2, 0.05)
    by_chance = 3.0 * detection.crowding * settings.along * settings.across
    if not track.extended and track.extra_returns > EXTENDED_ABOVE + 3.0 * by_chance:
        # The move from one return to the centre must not pass for velocity.
        track.extended = 1
        x, P = read_gaussian(track)
        write_gaussian(track, x, add_diagonal(P, 2.0 * track.spread, 0.0))
        start(filter, track, state)
    if track.extended:
        update(filter, track, state, sensor, measured(detection), noise_of(track, sensor), 1.0)
