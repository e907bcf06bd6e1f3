"""Moves a track's estimate by one detection."""

from typing import Any

from fusiond.filters.interface import translate, update
from fusiond.jit import Record, inline, kernel, row_of
from fusiond.models.algebra import principal_axes
from fusiond.models.measurement import LIDAR, VELOCITY, Measurement, can_place
from fusiond.models.student import LINE_DOF
from fusiond.sensors import interface
from fusiond.tracking import standstill
from fusiond.tracking.tables import Tables

SURELY_RIGHT = 0.9  # a range rate less likely to be right is fused apart from the position


@kernel
def _apply(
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
    track.px, track.py = track.px + dx, track.py + dy
    track.still_x, track.still_y = track.still_x + dx, track.still_y + dy
    track.first_x, track.first_y = track.first_x + dx, track.first_y + dy
    translate(filter, row_of(tables.states, row), dx, dy)


@inline
def fuse_velocity(
    filter: Any, tables: Tables, row: int, sensor: Record, velocity: Measurement, weight: float
) -> None:
    """`velocity` is vx, vy and the variance of each."""
    look, (vx, vy, variance) = _stand_in(tables, sensor, VELOCITY, 2, 1.0, 0.0), velocity
    _apply(filter, tables, row, look, (vx, vy, 0.0), (variance, variance, 1.0), weight)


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
    """`inflation` is of the noise. `rate` is the third column's value, variance and weight."""
    track, sensor.delay = tables.tracks[row], detection.delay
    position_factor, rate_factor = interface.noise_factors(sensor, track)
    rate_noise = inflation * rate[1]
    inflation, as_measured = position_factor * inflation, True
    if can_place(sensor):
        x, y, xx, xy, yy = interface.centre(sensor, detection, track)
        standstill.update(track, x, y, 0.5 * inflation * (xx + yy), weight)
        extent = interface.offset(sensor, detection, track)
        as_measured = extent[2] + extent[4] == 0.0 and (sensor.size < 3 or rate[2] > SURELY_RIGHT)
    if as_measured:
        noise = inflation * detection.noise0, inflation * detection.noise1, rate_noise
        _apply(filter, tables, row, sensor, (detection.z0, detection.z1, rate[0]), noise, weight)
    else:  # the centre along the axes of its covariance, and then the speed along the beam
        c, s, along, across = principal_axes(xx, xy, yy)
        x, y = x + sensor.vx * sensor.delay - sensor.x, y + sensor.vy * sensor.delay - sensor.y
        look, noise = _stand_in(tables, sensor, LIDAR, 2, c, s), (inflation * along, inflation * across, 1.0)
        _apply(filter, tables, row, look, (c * x + s * y, c * y - s * x, 0.0), noise, weight)
        if sensor.size > 2 and rate[2] > 0.5:
            c, s = detection.beam_x, detection.beam_y
            look, z = _stand_in(tables, sensor, VELOCITY, 1, c, s), rate[0] + sensor.vx * c + sensor.vy * s
            _apply(
                filter,
                tables,
                row,
                look,
                (z, 0.0, 0.0),
                (rate_factor * rate_noise, 1.0, 1.0),
                weight * rate[2],
            )
    if detection.vx == detection.vx:
        surprise = (detection.vx - track.vx) ** 2 + (detection.vy - track.vy) ** 2
        variance = sensor.velocity_variance
        variance *= max(surprise / (LINE_DOF * (variance + 0.5 * (track.p22 + track.p33))), 1.0) ** 2
        fuse_velocity(filter, tables, row, sensor, (detection.vx, detection.vy, variance), weight)
