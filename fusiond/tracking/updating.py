"""Moves a track's estimate by one detection."""

import math
from typing import Any

from fusiond.filters.interface import start, translate, update, write_gaussian
from fusiond.jit import Record, inline, kernel, row_of
from fusiond.models.algebra import Ellipse, principal_axes, symmetric
from fusiond.models.measurement import LIDAR, VELOCITY, Measurement, can_place
from fusiond.models.student import LINE_DOF, line_density
from fusiond.sensors import doppler, interface
from fusiond.tracking import standstill
from fusiond.tracking.tables import Tables

CHECKED_HITS = 12  # up to which a track's velocity is checked against its positions alone
DOUBTFUL = 0.2  # share of wrong range rates above which each must agree with a speed known from positions
# Variances of raw returns on a track that a lidar keeps: their errors repeat from scan to scan.
OUTRANKED_POSITION, OUTRANKED_RATE = 20.0, 2.0
DOPPLER_FAULT_GAIN = 0.2
REMEMBERED_CHECKS = 500.0


@kernel
def apply(
    filter: Any, tables: Tables, row: int, look: Record, z: Measurement, noise: Measurement, weight: float
) -> None:
    """The one call of the filter's update, which is large."""
    update(filter, tables.tracks[row], row_of(tables.states, row), look, z, noise, weight)


@inline
def _stand_in(tables: Tables, sensor: Record, kind: int, size: int, c: float, s: float) -> Record:
    """A sensor of another kind in this one's place, turned to the direction (c, s)."""
    look = tables.stand_in
    look.kind, look.size, look.cos, look.sin, look.delay = kind, size, c, s, sensor.delay
    look.x, look.y, look.vx, look.vy = sensor.x, sensor.y, sensor.vx, sensor.vy
    return look


@kernel
def shift(filter: Any, tables: Tables, row: int, dx: float, dy: float) -> None:
    """Moves a track without giving it speed, as when more of its object is seen."""
    track = tables.tracks[row]
    track.px, track.py, track.still_x, track.still_y = (
        track.px + dx,
        track.py + dy,
        track.still_x + dx,
        track.still_y + dy,
    )
    track.first_x, track.first_y = track.first_x + dx, track.first_y + dy
    translate(filter, row_of(tables.states, row), dx, dy)


@inline
def fuse_velocity(
    filter: Any, tables: Tables, row: int, sensor: Record, z: Measurement, variance: float, weight: float
) -> None:
    apply(
        filter,
        tables,
        row,
        _stand_in(tables, sensor, VELOCITY, 2, 1.0, 0.0),
        z,
        (variance, variance, 1.0),
        weight,
    )


@kernel
def fuse(
    filter: Any,
    tables: Tables,
    row: int,
    sensor: Record,
    detection: Record,
    weight: float,
    inflation: float,
    rate: Measurement,
) -> None:
    """`inflation` is of the position's noise. `rate` is the third column's value, variance and weight."""
    track, size, sensor.delay = tables.tracks[row], sensor.size, detection.delay
    dx, dy, xx, xy, yy = interface.offset(sensor, detection, track)
    if interface.is_outranked(sensor, track):
        inflation, rate = OUTRANKED_POSITION * inflation, (rate[0], OUTRANKED_RATE * rate[1], rate[2])
    joint = xx + yy == 0.0 and (size < 3 or rate[2] > 0.9)
    if can_place(sensor):
        nxx, nxy, nyy = interface.position_noise(sensor, detection)
        x, y, xx, xy, yy = detection.x + dx, detection.y + dy, xx + nxx, xy + nxy, yy + nyy
        standstill.update(track, x, y, 0.5 * inflation * (xx + yy), weight)
    if joint or not can_place(sensor):
        noise = inflation * detection.noise0, inflation * detection.noise1, detection.noise2
        apply(filter, tables, row, sensor, (detection.z0, detection.z1, rate[0]), noise, weight)
    else:
        c, s, along, across = principal_axes(xx, xy, yy)
        x, y = x + sensor.vx * sensor.delay - sensor.x, y + sensor.vy * sensor.delay - sensor.y
        look, noise = _stand_in(tables, sensor, LIDAR, 2, c, s), (inflation * along, inflation * across, 1.0)
        apply(filter, tables, row, look, (c * x + s * y, c * y - s * x, 0.0), noise, weight)
        if size > 2 and rate[2] > 0.5:
            c, s = detection.beam_x, detection.beam_y
            z = rate[0] + sensor.vx * c + sensor.vy * s, 0.0, 0.0
            apply(
                filter,
                tables,
                row,
                _stand_in(tables, sensor, VELOCITY, 1, c, s),
                z,
                (rate[1], 1.0, 1.0),
                weight * rate[2],
            )
    if detection.vx == detection.vx:
        surprise = (detection.vx - track.vx) ** 2 + (detection.vy - track.vy) ** 2
        variance = sensor.velocity_variance
        variance *= max(surprise / (LINE_DOF * (variance + 0.5 * (track.p22 + track.p33))), 1.0) ** 2
        fuse_velocity(filter, tables, row, sensor, (detection.vx, detection.vy, 0.0), variance, weight)


@inline
def variance_along(track: Record, c: float, s: float) -> float:
    """Of the track's velocity in the direction (c, s)."""
    return float(c * c * track.p22 + 2.0 * c * s * track.p23 + s * s * track.p33)


@inline
def can_check(sensor: Record, detection: Record, variance: float, fault: float, speed: float) -> bool:
    """Whether a range rate may be fused into a speed of this variance, for a class of this `speed`."""
    bound = 0.5 * sensor.fold if sensor.fold else speed if fault > DOUBTFUL else math.inf
    return bool(doppler.RESOLVED**2 * (variance - detection.noise2) < bound * bound)


@inline
def note_check(memory: Record, wrong: float, weight: float) -> None:
    kept = 1.0 - weight / REMEMBERED_CHECKS
    memory.doppler_wrong = kept * memory.doppler_wrong + weight * wrong
    memory.doppler_checked = kept * memory.doppler_checked + weight


@kernel
def restart(filter: Any, tables: Tables, row: int, x: float, y: float, noise: Ellipse, span: float) -> None:
    """Starts the estimate afresh from the track's first position and this one, `span` seconds later."""
    track, (xx, xy, yy), k = tables.tracks[row], noise, 1.0 / span
    upper = xx, xy, k * xx, k * xy, yy, k * xy, k * yy, 2.0 * k * k * xx, 2.0 * k * k * xy, 2.0 * k * k * yy
    write_gaussian(track, (x, y, k * (x - track.first_x), k * (y - track.first_y)), symmetric(upper))
    start(filter, track, row_of(tables.states, row))


@kernel
def overrule_doppler(
    filter: Any, tables: Tables, row: int, sensor: Record, detection: Record, fault: float
) -> bool:
    """Starts a young track afresh if its positions contradict the speed that Doppler gave it."""
    track, c, s = tables.tracks[row], detection.beam_x, detection.beam_y
    span, (dx, dy, xx, xy, yy) = track.t - track.born, interface.offset(sensor, detection, track)
    if (
        track.hits > CHECKED_HITS
        or interface.is_outranked(sensor, track)
        or track.doppler_fault > 0.5
        or not span > 0.0
    ):
        return False
    nxx, nxy, nyy = interface.position_noise(sensor, detection)
    x, y, xx, xy, yy = detection.x + dx, detection.y + dy, xx + nxx, xy + nxy, yy + nyy
    error = c * (track.vx - (x - track.first_x) / span) + s * (track.vy - (y - track.first_y) / span)
    variance = 2.0 * (c * c * xx + 2.0 * c * s * xy + s * s * yy) / span**2 + variance_along(track, c, s)
    sound = math.exp(-0.5 * error * error / variance) / math.sqrt(math.tau * variance)
    if fault * line_density(error, variance + 4.0 * tables.classes[track.class_number].speed ** 2) < sound:
        return False
    restart(filter, tables, row, x, y, (xx, xy, yy), span)
    track.doppler_fault, track.moving = 0.9, 0.5
    note_check(tables.memories[sensor.slot], 1.0, track.existence * track.real)
    return True
