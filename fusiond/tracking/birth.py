"""What becomes of detections that no track took: further returns, new tracks, or clutter."""

import math
from typing import Any

from fusiond.filters.interface import start, write_gaussian
from fusiond.filters.kalman import scalar_update
from fusiond.jit import Record, inline, kernel, row_of
from fusiond.models import box, classes, grid
from fusiond.models.algebra import ZERO, Matrix, Vector, symmetric
from fusiond.models.measurement import can_place, linearise
from fusiond.models.motion import AccelerationNoise, coast
from fusiond.models.student import line_density
from fusiond.sensors import interface
from fusiond.sensors.records import OBJECTS, RETURNS
from fusiond.tracking import clutter, manoeuvres, multipath, parts, population, scores, standstill, updating
from fusiond.tracking.background import FIRST_SHARE, is_first_sweep
from fusiond.tracking.description import describe
from fusiond.tracking.existence import (
    ESTABLISHED_EXISTENCE,
    ESTABLISHED_HITS,
    is_confirmed,
    passes,
    set_persistence,
)
from fusiond.tracking.likelihood import doppler_fault
from fusiond.tracking.tables import Tables
from fusiond.tracking.visibility import await_look

LEAST_UNEXPLAINED = 0.1
FLOOR_SHARE = 0.03  # of its first existence: a new track outlives one miss but not two
MAX_FLOOR = 2e-3
FLOOR_GROWTH, TOP_FLOOR = 2.5, 0.05  # at each hit of a tentative track
TOO_CROWDED = 0.25  # false detections within the noise of one, beyond which no hit could favour a track
FORWARD = 0.7  # its mean speed along its heading, over the class's
SIDEWAYS = 0.06  # variance of a long object's velocity across its heading, over that along it


@inline
def _clear(tables: Tables, track: Record, sensor: Record, detection: Record, t: float) -> None:
    """All that a new track is, but for its Gaussian and its existence."""
    track.serial, track.hits, track.id, track.resolved_hits = tables.scene.next_serial, 1, 0, sensor.resolves
    track.t = track.resolved_at = track.born = track.last_seen = t
    track.confirmed_at, track.moving = math.inf, 0.0
    track.px = track.still_x = track.first_x = detection.x
    track.py = track.still_y = track.first_y = detection.y
    track.vx = track.vy = track.p23 = 0.0
    track.p22 = track.p33 = 1.0
    track.sensors = track.regular = track.swept = 1 << sensor.slot
    track.first_slot = track.resolver = track.last_slot = track.refuter = sensor.slot
    track.first_cell, track.first_count, track.unrefuted = detection.cell, 0.0, 1.0
    track.scored = detection.scored
    track.confidence = detection.confidence * (scores.FIRST_GAIN if track.scored else 1.0)
    track.covered_length = track.drift_x = track.drift_y = track.doppler_fault = track.extra_returns = (
        track.clear_hits
    ) = 0.0
    track.size_weight = track.heading_weight = track.forward = track.scatter_along = track.scatter_across = (
        0.0
    )
    track.votes = track.rival_votes = track.all_votes = track.top_speed = 0.0
    track.established, track.resolved_lately, track.sweep_returns = 0, sensor.resolves, detection.returns
    track.piece_checks = track.missed = track.exit_zone = track.occlusions = track.close_checks = (
        track.corroborated
    ) = track.fused_returns = track.has_height = 0
    track.heading_x, track.heading_y, track.pz, track.rival_class, track.class_probability = (
        1.0,
        0.0,
        math.nan,
        -1,
        1.0,
    )
    for slot in range(len(track.misses)):
        track.misses[slot] = 0
    classes.adopt(track, tables.classes, tables.settings.default_class)
    scores.reassess(track)


@inline
def _first_gaussian(
    tables: Tables, track: Record, sensor: Record, detection: Record
) -> tuple[Vector, Matrix]:
    """At rest but for what the detection says of its velocity, at the time that the beam passed it."""
    speed, c, s = tables.classes[track.class_number].speed, detection.beam_x, detection.beam_y
    xx, xy, yy = interface.position_noise(sensor, detection)
    _, _, more_xx, more_xy, more_yy = interface.offset(sensor, detection, track)
    xx, xy, yy = xx + more_xx, xy + more_xy, yy + more_yy
    margin = 1e-13 * (xx + yy)  # keeps a far radar detection's thin ellipse positive definite
    vxx, vxy, vyy = speed * speed, 0.0, speed * speed
    shift = ZERO
    if (
        sensor.reports == OBJECTS
        and track.heading_weight > 0.0
        and track.length > box.ELONGATED * track.width
    ):
        vxx, vxy, vyy = box.oriented(track, (1.0 - FORWARD**2) * vxx, SIDEWAYS * vxx)
        shift = 0.0, 0.0, FORWARD * speed * track.heading_x, FORWARD * speed * track.heading_y
    P = symmetric((xx + margin, xy, 0.0, 0.0, yy + margin, 0.0, 0.0, vxx, vxy, vyy))
    track.still_variance = track.precision = 0.5 * (xx + yy)
    if sensor.has_doppler:
        fault = doppler_fault(sensor, tables.memories[sensor.slot], track) * (
            not tables.settings.single_object
        )
        moving, still = (
            line_density(detection.doppler, speed * speed),
            line_density(detection.doppler, detection.doppler_variance),
        )
        standstill.weigh(track, moving / ((1.0 - fault) * still + fault * moving + 1e-300), 1.0)
        if updating.can_check(sensor, detection, speed * speed, fault, speed):
            # An error in bearing lets the unknown speed across the beam into the range rate.
            variance = detection.doppler_variance + (detection.noise1 + 2.0 * fault) * speed * speed
            shift, P = scalar_update(shift, P, (0.0, 0.0, c, s), detection.doppler, variance)
    if detection.vx == detection.vx:
        shift, P = scalar_update(shift, P, (0.0, 0.0, 1.0, 0.0), detection.vx, sensor.velocity_variance)
        shift, P = scalar_update(shift, P, (0.0, 0.0, 0.0, 1.0), detection.vy, sensor.velocity_variance)
        moving = line_density(math.hypot(detection.vx, detection.vy), speed * speed)
        standstill.weigh(
            track,
            moving / line_density(math.hypot(detection.vx, detection.vy), sensor.velocity_variance),
            1.0,
        )
    return coast(
        (detection.x, detection.y, shift[2], shift[3]), P, AccelerationNoise(0.0, 0.0), detection.delay
    )


@kernel
def start_track(
    filter: Any, tables: Tables, sensor: Record, detection: Record, t: float, existence: float
) -> int:
    """Returns the new track's row, or -1 if the table is full."""
    scene, row = tables.scene, tables.scene.tracks
    if row == tables.settings.max_tracks:
        tables.memories[sensor.slot].unborn += 1.0
        return -1
    track = tables.tracks[row]
    _clear(tables, track, sensor, detection, t)
    track.existence, track.floor = existence, min(FLOOR_SHARE * detection.birth, MAX_FLOOR)
    describe(filter, tables, row, sensor, detection, 1.0)
    track.moving = population.moving_share(tables, track.class_number)
    standstill.weigh(track, interface.motion_ratio(sensor, detection, 1.0), 1.0)
    if sensor.reports == RETURNS:
        parts.assume_scatter(track)
        await_look(tables, track)
    x, P = _first_gaussian(tables, track, sensor, detection)
    write_gaussian(track, x, P)
    manoeuvres.set_agility(tables, track)
    set_persistence(tables, track, tables.memories[sensor.slot])
    start(filter, track, row_of(tables.states, row))
    detection.owner, tables.owners[detection.row] = row, track.serial
    scene.tracks += 1
    scene.next_serial += 1
    return int(row)


@inline
def confirm(track: Record, scene: Record) -> None:
    track.confirmed_at, track.floor = track.t, min(track.floor, MAX_FLOOR)
    scene.newly_confirmed += 1


@inline
def confirm_if_due(tables: Tables, track: Record) -> None:
    """Comes after each hit. A track that has lasted also shows where objects are born, and was no clutter."""
    if not is_confirmed(track) and passes(track.existence, track.real, tables.settings.confirm):
        confirm(track, tables.scene)
    if not is_confirmed(track):  # what gains nothing from its hits is living off clutter
        track.floor = min(FLOOR_GROWTH * track.floor, TOP_FLOOR)
    if track.established and track.hits == population.CENSUS_HITS:
        population.count(tables, track)
    lasted = track.hits >= ESTABLISHED_HITS and track.existence > ESTABLISHED_EXISTENCE
    if lasted and is_confirmed(track) and not track.established:
        memory, track.floor, track.established = tables.memories[track.first_slot], 0.0, 1
        clutter.take_back(tables.sensors[track.first_slot], memory, track)
        if track.first_count > 0.0 and track.born > memory.settled_at:
            clutter.add(memory.births, track.first_cell, 1.0)


@kernel
def _find_host(tables: Tables, sensor: Record, index: grid.Grid, detection: Record) -> int:
    """The row of a track whose object the detection lies on, or -1. It may have started in this very scan."""
    owner = detection.owner
    if owner >= 0:  # it has shared a track's probability with a double of itself
        return int(owner) if is_confirmed(tables.tracks[owner]) and detection.explained > 0.3 else -1
    if detection.host >= 0:
        row = tables.views[detection.host].row
        if parts.covers(tables, sensor, tables.tracks[row], detection):
            return int(row)
    usual = tables.classes[max(detection.class_number, tables.settings.default_class)]
    reach = detection.length if detection.length > 0.0 else usual.width * (0.5 if sensor.resolves else 2.0)
    H = linearise(sensor, (detection.x, detection.y, 0.0, 0.0))
    reach0, reach1 = (
        reach * math.sqrt(H[0][0] ** 2 + H[0][1] ** 2),
        reach * math.sqrt(H[1][0] ** 2 + H[1][1] ** 2),
    )
    for n in range(grid.gather(tables.spatial, index, detection.z0, detection.z1, reach0, reach1)):
        row = tables.detections[tables.spatial.found[n]].owner
        if row >= 0 and parts.covers(tables, sensor, tables.tracks[row], detection):
            return int(row)
    return -1


@inline
def _is_buried(sensor: Record, detection: Record) -> bool:
    area = (
        math.tau * interface.area_per_unit(sensor, detection) * math.sqrt(detection.noise0 * detection.noise1)
    )
    return bool(detection.crowding * area > TOO_CROWDED)


@kernel
def use_leftovers(
    filter: Any, tables: Tables, sensor: Record, index: grid.Grid, detections: int, t: float
) -> None:
    memory = tables.memories[sensor.slot]
    counted = is_first_sweep(sensor, memory)  # beforehand
    for n in range(detections):
        detection, row = tables.detections[n], -1
        unexplained = 1.0 - detection.explained
        if (
            unexplained > LEAST_UNEXPLAINED
            and can_place(sensor)
            and not (detection.still or _is_buried(sensor, detection))
        ):
            host = _find_host(tables, sensor, index, detection)
            if host >= 0:
                if detection.owner < 0:
                    parts.absorb(filter, tables, host, sensor, detection)
                track = tables.tracks[host]
                if track.established and (
                    sensor.resolves or track.scatter_along > 0.0 or detection.owner >= 0
                ):
                    memory.associated += detection.returns
                    continue
            elif detection.birth > 0.0:
                row = start_track(filter, tables, sensor, detection, t, unexplained * detection.birth)
        false = max(1.0 - detection.accounted, 0.0) * (1.0 - detection.birth)
        if false > 0.01 and not counted:
            clutter.count_false(sensor, memory, detection, false)
            memory.false_movers += false * (1 - detection.still)
            multipath.count_false(memory, detection, false * (1 - detection.still))
            scores.note(memory.false_scores, detection, false * max(unexplained, 0.0) * (1 - detection.still))
        if row >= 0:
            tables.tracks[row].first_count = 1.0 - FIRST_SHARE if counted else false
            confirm_if_due(tables, tables.tracks[row])
