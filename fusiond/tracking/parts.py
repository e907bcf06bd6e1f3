"""Several returns from one object, for a sensor that does not resolve objects."""

import math
from typing import Any

from fusiond.jit import Record, inline, kernel
from fusiond.models import box
from fusiond.models.algebra import Ellipse, plane_distance
from fusiond.sensors import doppler, interface
from fusiond.tracking import confidence, range_rates, updating
from fusiond.tracking.tables import Tables

# Chosen on the simulated cases, the even nuScenes scenes and RadarScenes:
RETURNS_GAIN = 0.15  # of the running number of extra returns
HABITUAL = 0.25  # extra returns a sweep, above which they are the object's and no passing clutter
CHANCE_MARGIN = 3.0  # times the mean number of those
LEAST_SCATTER = 0.5  # of the noise's variance
SCATTER_GAIN = 0.1
SCATTER_REACH = 3.0  # the square of an evenly filled body's half length, over the variance of its returns
PRIOR_SCATTER = 0.07  # that variance over the square of the class's reach, until returns say more
MAX_FUSED_RETURNS = 4  # a sweep; more would add cost and false certainty
HEADWAY = 1.5  # lengths of its class, at that class's speed
DOPPLER_GATE, DOUBLE_GATE = 4.0, 2.0  # deviations


@inline
def headway(tables: Tables, track: Record) -> float:
    """How much further its returns may reach: fast things are long, and keep their distance."""
    usual = tables.classes[track.class_number]
    speed = track.moving * math.sqrt(track.vx**2 + track.vy**2)
    return (
        0.0
        if box.is_sized(track) or not track.scatter_along
        else HEADWAY * usual.length * speed / usual.speed
    )


@inline
def outline(tables: Tables, track: Record, longer: float) -> Ellipse:
    """The ellipse that an object's returns may fill. `longer` is added to the square of its half length."""
    along, across = box.reach(track)
    along += headway(tables, track)
    corner = 2.0 if box.is_sized(track) else 1.0  # an ellipse through a box's corners
    along, across = corner * along * along + longer, corner * across * across
    return box.oriented(
        track, along + SCATTER_REACH * track.scatter_along, across + SCATTER_REACH * track.scatter_across
    )


@inline
def assume_scatter(track: Record) -> None:
    along, across = box.reach(track)
    track.scatter_along = max(track.scatter_along, PRIOR_SCATTER * along * along)
    track.scatter_across = max(track.scatter_across, PRIOR_SCATTER * across * across)


@inline
def _note_scatter(sensor: Record, track: Record, detection: Record) -> None:
    along, across = box.in_box_axes(track, detection.x - track.px, detection.y - track.py)
    most_along, most_across = box.reach(track)
    most_along *= 2.0 if sensor.scatters else 0.8  # raw returns show lorries whole
    track.scatter_along += SCATTER_GAIN * (min(along * along, most_along**2) - track.scatter_along)
    track.scatter_across += SCATTER_GAIN * (min(across * across, 0.5 * most_across**2) - track.scatter_across)


@inline
def _by_chance(track: Record, detection: Record) -> float:
    """More false detections a sweep than are likely to fall on the object."""
    along, across = box.reach(track)
    return float(CHANCE_MARGIN * math.pi * along * across * detection.crowding)


@inline
def note_first_return(sensor: Record, track: Record, detection: Record) -> None:
    if sensor.resolves:
        return
    track.fused_returns, track.sweep_returns = 0, detection.returns
    track.extra_returns = track.extra_returns * (1.0 - RETURNS_GAIN) if track.extra_returns > 1e-3 else 0.0
    habitual = track.extra_returns > 0.4 * HABITUAL + _by_chance(track, detection)
    if sensor.scatters or (habitual and track.scatter_along > LEAST_SCATTER * detection.noise0):
        if track.scatter_along > 0.0:
            _note_scatter(sensor, track, detection)
    else:
        track.scatter_along = track.scatter_across = 0.0


@kernel
def _moves_with(sensor: Record, track: Record, detection: Record) -> bool:
    if not sensor.has_doppler:
        return True
    error, noise = doppler.against_own_beam(sensor, detection, track.vx, track.vy)
    variance = noise + range_rates.speed_variance(track, detection)
    return bool(error * error < DOPPLER_GATE**2 * variance)


@kernel
def covers(tables: Tables, sensor: Record, track: Record, detection: Record) -> bool:
    """Whether a detection that no track took lies on this track's object."""
    if sensor.resolves:
        return interface.is_part(sensor, detection, track)
    xx, xy, yy = outline(tables, track, 0.0)
    # Until an object is known to be large, a noisy detection beside it is likelier a neighbour's.
    if track.scatter_along > 0.0 or box.is_sized(track):
        blur = interface.position_noise(sensor, detection)
        xx, xy, yy = xx + 2.0 * blur[0], xy + 2.0 * blur[1], yy + 2.0 * blur[2]
    if not plane_distance(detection.x - track.px, detection.y - track.py, xx, xy, yy) < 1.0:
        return False
    # Wheels and limbs move at up to twice the body's speed.
    body = track.vx * detection.beam_x + track.vy * detection.beam_y
    limb = sensor.scatters and abs(detection.doppler - body) < math.hypot(track.vx, track.vy)
    return bool(
        limb
        or _moves_with(sensor, track, detection)
        or (track.doppler_fault > 0.5 and not track.resolved_lately)
    )


@inline
def own_share(tables: Tables, sensor: Record, track: Record, detection: Record) -> float:
    """Of the further returns on a track, the share that is its object's and not clutter that fell there."""
    if sensor.resolves or sensor.scatters:
        return 1.0
    xx, xy, yy = outline(tables, track, 0.0)
    density = detection.background / interface.area_per_unit(sensor, detection)
    habit = max(track.extra_returns, HABITUAL)
    return float(habit / (habit + density * math.pi * math.sqrt(max(xx * yy - xy * xy, 0.0))))


@inline
def _is_a_double(sensor: Record, track: Record, detection: Record) -> bool:
    """Whether a further return is the first one again, give or take noise, and so shows no extent."""
    xx, xy, yy = interface.position_noise(sensor, detection)
    distance = plane_distance(detection.x - track.px, detection.y - track.py, xx, xy, yy)
    return bool(not track.scatter_along and distance < DOUBLE_GATE**2)


@kernel
def absorb(filter: Any, tables: Tables, row: int, sensor: Record, detection: Record) -> None:
    """Takes a further return. Once they are a habit each is fused, which centres the track among them."""
    track = tables.tracks[row]
    first_is_wanting = track.t - track.last_seen >= sensor.dwell_time  # so this may be an outlier instead
    if sensor.resolves or first_is_wanting or track.fused_returns >= MAX_FUSED_RETURNS or detection.still:
        return
    if not _moves_with(sensor, track, detection) or _is_a_double(sensor, track, detection):
        return
    track.fused_returns += 1
    confidence.nudge(track, interface.further_evidence(sensor, track, detection))
    track.sweep_returns += detection.returns
    share = own_share(tables, sensor, track, detection)
    track.extra_returns += share * RETURNS_GAIN * (2.0 if track.hits <= 3 else 1.0)
    if track.scatter_along == 0.0 and track.extra_returns > HABITUAL + _by_chance(track, detection):
        assume_scatter(track)
        dx, dy = detection.x - track.px, detection.y - track.py
        updating.shift(filter, tables, row, 0.5 * dx, 0.5 * dy)
    elif track.scatter_along > 0.0:
        _note_scatter(sensor, track, detection)
        trusted = sensor.has_doppler and track.doppler_fault < range_rates.DOUBTFUL and not sensor.fold
        rate = range_rates.nearest_alias(sensor, track, detection, 1.0 * trusted)
        updating.fuse(filter, tables, row, sensor, detection, 1.0, 1.0, rate)
