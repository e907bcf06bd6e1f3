"""Starts a track from one detection."""

import math
from typing import Any

from fusiond.filters.interface import start, write_gaussian
from fusiond.filters.kalman import scalar_update
from fusiond.jit import Record, inline, kernel, row_of
from fusiond.models import box, classes
from fusiond.models.algebra import ZERO, Matrix, Vector, symmetric
from fusiond.models.motion import AccelerationNoise, coast
from fusiond.models.student import line_density
from fusiond.sensors import interface
from fusiond.tracking import confidence, manoeuvres, parts, population, range_rates, refutation, standstill
from fusiond.tracking.confirmation import first_floor
from fusiond.tracking.description import describe
from fusiond.tracking.existence import set_persistence
from fusiond.tracking.likelihood import doppler_fault
from fusiond.tracking.tables import Tables

# Of a long object whose heading is detected, chosen on the even nuScenes scenes:
FORWARD = 0.7  # its mean speed along its heading, over the class's
SIDEWAYS = 0.06  # the variance of its velocity across its heading, over the class's


@inline
def _fill(tables: Tables, track: Record, sensor: Record, detection: Record, t: float) -> None:
    """All that is not zero in a new track, but for its Gaussian and its existence."""
    track.serial, track.hits, track.confirmed_at = tables.scene.next_serial, 1, math.inf
    track.t = track.resolved_at = track.born = track.last_seen = t
    track.px = track.still_x = track.first_x = detection.x
    track.py = track.still_y = track.first_y = detection.y
    track.p22 = track.p33 = track.unrefuted = track.heading_x = track.class_probability = 1.0
    track.sensors = track.regular = track.swept = 1 << sensor.slot
    track.first_slot = track.resolver = track.last_slot = track.refuter = sensor.slot
    track.resolved_hits = track.resolved_lately = sensor.resolves
    track.first_cell, track.sweep_returns = detection.cell, detection.returns
    track.pz, track.rival_class = math.nan, -1
    classes.adopt(track, tables.classes, tables.settings.default_class)
    confidence.start(track, detection)


@inline
def _weigh_speed(track: Record, measured: float, variance: float, speed: float, fault: float) -> None:
    moving, still = line_density(measured, speed * speed), line_density(measured, variance)
    standstill.weigh(track, moving / ((1.0 - fault) * still + fault * moving + 1e-300), 1.0)


@inline
def _first_gaussian(
    tables: Tables, track: Record, sensor: Record, detection: Record
) -> tuple[Vector, Matrix]:
    """At rest but for what the detection says of its velocity, at the time that the beam passed it."""
    speed, (_, _, xx, xy, yy) = (
        tables.classes[track.class_number].speed,
        interface.centre(sensor, detection, track),
    )
    margin = 1e-13 * (xx + yy)  # keeps a far radar detection's thin ellipse positive definite
    shift, vxx, vxy, vyy = ZERO, speed * speed, 0.0, speed * speed
    if interface.gives_heading(sensor, detection) and track.length > box.ELONGATED * track.width:
        vxx, vxy, vyy = box.oriented(track, (1.0 - FORWARD**2) * vxx, SIDEWAYS * vxx)
        shift = 0.0, 0.0, FORWARD * speed * track.heading_x, FORWARD * speed * track.heading_y
    P = symmetric((xx + margin, xy, 0.0, 0.0, yy + margin, 0.0, 0.0, vxx, vxy, vyy))
    track.still_variance = track.precision = 0.5 * (xx + yy)
    if sensor.has_doppler:
        fault = (
            0.0
            if tables.settings.single_object
            else doppler_fault(sensor, tables.memories[sensor.slot], track)
        )
        track.reckoned_at, track.reckoned_range, track.last_rate = track.t, detection.range, detection.z2
        _weigh_speed(track, detection.doppler, detection.doppler_variance, speed, fault)
        if range_rates.can_check(sensor, detection, speed * speed, fault, speed):
            # An error in bearing lets the unknown speed across the beam into the range rate.
            variance = detection.doppler_variance + (detection.noise1 + 2.0 * fault) * speed * speed
            beam = 0.0, 0.0, detection.beam_x, detection.beam_y
            shift, P = scalar_update(shift, P, beam, detection.doppler, variance)
    if detection.vx == detection.vx:
        _weigh_speed(track, math.hypot(detection.vx, detection.vy), sensor.velocity_variance, speed, 0.0)
        shift, P = scalar_update(shift, P, (0.0, 0.0, 1.0, 0.0), detection.vx, sensor.velocity_variance)
        shift, P = scalar_update(shift, P, (0.0, 0.0, 0.0, 1.0), detection.vy, sensor.velocity_variance)
    x = detection.x, detection.y, shift[2], shift[3]
    return coast(x, P, AccelerationNoise(0.0, 0.0), detection.delay)


@kernel
def start_track(
    filter: Any, tables: Tables, sensor: Record, detection: Record, t: float, existence: float
) -> int:
    """Returns the new track's row, or -1 if the table is full."""
    scene, row = tables.scene, tables.scene.tracks
    if row == tables.settings.max_tracks:
        tables.memories[sensor.slot].unborn += 1.0
        return -1
    tables.tracks[row] = tables.blank_track
    track = tables.tracks[row]
    _fill(tables, track, sensor, detection, t)
    track.existence, track.floor = existence, first_floor(detection)
    describe(filter, tables, row, sensor, detection, 1.0)
    track.moving = population.moving_share(tables, track.class_number)
    standstill.weigh(track, interface.motion_ratio(sensor, detection, 1.0), 1.0)
    if sensor.scatters:
        parts.assume_scatter(track)
        refutation.await_look(tables, track)
    x, P = _first_gaussian(tables, track, sensor, detection)
    write_gaussian(track, x, P)
    manoeuvres.set_agility(tables, track)
    set_persistence(tables, track, tables.memories[sensor.slot])
    start(filter, track, row_of(tables.states, row))
    detection.owner, tables.owners[detection.row] = row, track.serial
    scene.tracks += 1
    scene.next_serial += 1
    return int(row)
