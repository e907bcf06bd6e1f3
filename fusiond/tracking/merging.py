"""Folds tracks of one object into the one that was confirmed first."""

import math
from typing import Any

from fusiond.filters.interface import read_gaussian
from fusiond.jit import Record, Table, inline, kernel, row_of
from fusiond.models import box, grid
from fusiond.models.algebra import Matrix, Vector, add_scaled, plane_distance
from fusiond.models.motion import AccelerationNoise, coast
from fusiond.sensors import interface
from fusiond.sensors.records import SECTORS
from fusiond.tracking import parts, pieces, standstill, updating, visibility
from fusiond.tracking.existence import is_alive, is_confirmed
from fusiond.tracking.tables import Tables, fetch_ahead

# Chosen on the simulated cases, but for the quantiles.
SAME_VELOCITY = 9.0  # squared Mahalanobis distances: 99% of two degrees of freedom, and 98% of four
SAME_OBJECT = 12.0
SPEED_TOLERANCE = 0.06  # of the class's speed, between the parts of one object
RESOLVED_HITS = 3  # by a sensor that resolves objects, after which a track is an object of its own
MOST_CHECKS = 8  # for which two old tracks must stay together; objects that pass close have a past apart
YOUNG_HITS = 10  # up to which a track may be one that has taken over an older one's detections
TOGETHER = 2.0  # half lengths between their first detections
IN_SIGHT = 3.0  # times the variance after a hit
SIZE_RATIO = 1.6  # beyond which a lost track and a new one are different objects
WIDEST_SEARCH = 2.5  # lengths, as the deviation of a lost track's position


@inline
def coasted(track: Record, settings: Record, t: float) -> tuple[Vector, Matrix]:
    """The filter's Gaussian carried on to t, leaving the track as it is."""
    x, P = read_gaussian(track)
    if t <= track.t:
        return x, P
    noise = AccelerationNoise(settings.accel_density * track.agility, settings.accel_variance * track.agility)
    return coast(x, P, noise, t - track.t)


@kernel
def estimate_at(track: Record, settings: Record, t: float) -> tuple[Vector, Matrix]:
    """The same, mixed with the chance that it stands still."""
    x, P = coasted(track, settings, t)
    if track.moving > 0.999 or settings.single_object:
        return x, P
    return standstill.blend(track, x, P, interface.share_moving(track))


@kernel
def separation(a: Record, b: Record, tables: Tables, t: float) -> tuple[float, float, float]:
    """Squared distances between two tracks: in one object's size, and in position and velocity errors."""
    (xa, A), (xb, B) = estimate_at(a, tables.settings, t), estimate_at(b, tables.settings, t)
    d = add_scaled(xa, xb, -1.0)
    xx, xy, yy = A[0][0] + B[0][0], A[0][1] + B[0][1], A[1][1] + B[1][1]
    if min(a.resolved_hits, b.resolved_hits) >= min(RESOLVED_HITS, b.hits):  # two bodies cannot overlap
        (a_along, a_across), (b_along, b_across) = box.core(a), box.core(b)
        body = box.oriented(a, max(a_along, b_along) ** 2, max(a_across, b_across) ** 2)
    else:
        body = parts.outline(tables, a, 4.0 * b.scatter_along)
    slack = (SPEED_TOLERANCE * tables.classes[a.class_number].speed) ** 2
    return (
        plane_distance(d[0], d[1], body[0] + xx, body[1] + xy, body[2] + yy),
        plane_distance(d[0], d[1], xx, xy, yy),
        plane_distance(d[2], d[3], A[2][2] + B[2][2] + slack, A[2][3] + B[2][3], A[3][3] + B[3][3] + slack),
    )


@inline
def enlist(tables: Tables, count: int, row: int, t: float) -> None:
    """Puts a track's position at t in the next place of the spatial index."""
    point, track = tables.spatial.loose[count], tables.tracks[row]
    ahead = track.moving * (t - track.t)
    point.u, point.v, point.index = track.px + track.vx * ahead, track.py + track.vy * ahead, row


@kernel
def index_tracks(tables: Tables, count: int) -> grid.Grid:
    cell = 3.0 * tables.classes[tables.settings.default_class].length
    return grid.build(tables.spatial, count, cell, 2.0 * cell, 0)


@inline
def tracks_near(tables: Tables, index: grid.Grid, track: Record, t: float, gate: float) -> int:
    """Lists in `spatial.found` the enlisted tracks within its reach and this squared distance of `track`."""
    x, P = coasted(track, tables.settings, t)
    extent = box.reach(track)[0] + parts.headway(tables, track) + 2.0 * math.sqrt(track.scatter_along)
    extent = max(extent + interface.reach_of_pieces(track), tables.classes[track.class_number].pieces)
    reach_x, reach_y = extent + math.sqrt(gate * P[0][0]), extent + math.sqrt(gate * P[1][1])
    return grid.gather(tables.spatial, index, x[0], x[1], reach_x, reach_y)


@inline
def _could_return_as(senior: Record, junior: Record) -> bool:
    """Whether the newer track began after the older was last seen, and is of the same sort of object."""
    if junior.born <= senior.last_seen:
        return False
    if senior.votes > 0.0 and junior.votes > 0.0:
        longer = max(senior.length, junior.length) / min(senior.length, junior.length)
        return bool(longer < SIZE_RATIO or senior.class_number == junior.class_number)
    return True


@kernel
def _resume(tables: Tables, senior_row: int, junior_row: int) -> None:
    """The older track goes on from the newer one's estimate."""
    senior, junior = tables.tracks[senior_row], tables.tracks[junior_row]
    sensor, memory = tables.sensors[junior.first_slot], tables.memories[junior.first_slot]
    if visibility.is_regular(senior, sensor) and memory.period > 0.0 and senior.established:
        misses = int(min((junior.born - senior.last_seen) / memory.period - 0.5, visibility.MOST_MISSES))
        visibility.learn_gap(sensor, memory, senior, junior.first_cell // SECTORS, misses)
    junior.serial, junior.id = senior.serial, senior.id
    junior.born, junior.confirmed_at = senior.born, senior.confirmed_at
    junior.sensors |= senior.sensors
    junior.hits, junior.floor = junior.hits + senior.hits, senior.floor
    junior.established = senior.established
    junior.resolved_hits += senior.resolved_hits
    junior.first_x, junior.first_y = senior.first_x, senior.first_y
    tables.tracks[senior_row], tables.nearby.rows = junior, 0
    target: Table = row_of(tables.states, senior_row)
    for column, value in enumerate(row_of(tables.states, junior_row)):
        target[column] = value


@kernel
def _join(filter: Any, tables: Tables, row: int, junior: Record) -> None:
    """Each track has followed a part of the object."""
    senior = tables.tracks[row]
    if senior.resolved_hits < RESOLVED_HITS:
        dx, dy, _, _ = add_scaled(
            coasted(junior, tables.settings, senior.t)[0], read_gaussian(senior)[0], -1.0
        )
        share = 0.25 if senior.scatter_along > 0.0 else 0.5
        parts.assume_scatter(senior)
        senior.scatter_along = max(
            senior.scatter_along,
            junior.scatter_along,
            min(0.25 * (dx * dx + dy * dy), 0.5 * box.reach(senior)[0] ** 2),
        )
        senior.extra_returns = max(senior.extra_returns, 2.0 * parts.HABITUAL)
        updating.shift(filter, tables, row, share * dx, share * dy)
    senior.sensors |= junior.sensors
    senior.swept |= junior.swept


@inline
def _are_in_sight(a: Record, b: Record, slack: float) -> bool:
    """A hidden track's wide covariance must not swallow the neighbour that hides it."""
    return bool(0.5 * max(a.p00 + a.p11, b.p00 + b.p11) < slack * IN_SIGHT * max(a.precision, b.precision))


@inline
def _has_taken_over(senior: Record, junior: Record) -> bool:
    """Whether a young track gets the detections that the older one has just stopped getting."""
    young = junior.hits <= YOUNG_HITS and junior.born > senior.confirmed_at
    starved = senior.missed and junior.last_seen > senior.last_seen
    return bool(young and starved and _are_in_sight(senior, junior, IN_SIGHT))


@inline
def _began_together(senior: Record, junior: Record) -> bool:
    """Whether two tracks that no sensor has resolved started on one body, and so have no past apart."""
    if senior.resolved_hits or junior.resolved_hits or abs(senior.hits - junior.hits) > YOUNG_HITS:
        return False
    later = junior.born - senior.born
    dx = senior.first_x + later * senior.vx - junior.first_x
    dy = senior.first_y + later * senior.vy - junior.first_y
    return bool(dx * dx + dy * dy < (TOGETHER * box.reach(senior)[0]) ** 2)


@inline
def _fold(filter: Any, tables: Tables, row: int, other: int) -> None:
    """For two tracks that are on one body: merges them once they have been for long enough."""
    senior, junior = tables.tracks[row], tables.tracks[other]
    junior.close_checks += 2
    if junior.close_checks > min(junior.hits // 4, MOST_CHECKS) or _began_together(senior, junior):
        if junior.resolved_hits > senior.resolved_hits + 1 and senior.resolved_hits < RESOLVED_HITS:
            _resume(tables, row, other)
        else:
            _join(filter, tables, row, junior)
        junior.existence = 0.0


@kernel
def _merge_near(filter: Any, tables: Tables, index: grid.Grid, row: int, t: float) -> None:
    tracks, senior, heir, nearest = tables.tracks, tables.tracks[row], -1, SAME_OBJECT
    if senior.p00 + senior.p11 > 2.0 * (WIDEST_SEARCH * box.reach(senior)[0]) ** 2 + 10.0 * senior.precision:
        return
    for k in range(tracks_near(tables, index, senior, t, 2.0 if senior.last_seen == t else SAME_OBJECT)):
        other = tables.spatial.found[k] + 0
        junior = tracks[other]
        if (junior.confirmed_at, other) <= (senior.confirmed_at, row) or not is_alive(junior):
            continue
        follows_piece = interface.is_piece_of(senior, junior, t)
        if follows_piece or interface.is_piece_of(junior, senior, t):
            if follows_piece:
                _resume(tables, row, other)
            junior.existence = 0.0
            continue
        in_body, in_position, in_velocity = separation(senior, junior, tables, t)
        new, alike = junior.confirmed_at > tables.scene.merged_at, in_velocity < SAME_VELOCITY
        if in_body < 1.0 and in_position < SAME_OBJECT and _has_taken_over(senior, junior):
            heir, nearest = other, 0.0
        elif new and _could_return_as(senior, junior):
            distance = min(in_position, SAME_OBJECT * in_body) + in_velocity
            heir, nearest = other if distance < nearest else heir, min(distance, nearest)
        else:
            if alike and tables.classes[senior.class_number].pieces:
                pieces.check(tables, senior, junior)
            # A track that has just grown from an object's scattered returns may have any velocity.
            alike |= new and senior.scatter_along > 0.0
            if alike and in_body < 1.0 and senior.existence > 0.5 and _are_in_sight(senior, junior, 1.0):
                _fold(filter, tables, row, other)
    if heir >= 0:
        _resume(tables, row, heir)
        tracks[heir].existence = 0.0


@kernel
def merge_duplicates(filter: Any, tables: Tables, t: float) -> None:
    scene, tracks, count = tables.scene, tables.tracks, 0
    for row in range(scene.tracks):
        fetch_ahead(tables, row)
        if is_confirmed(tracks[row]) and is_alive(tracks[row]):
            tracks[row].close_checks = max(tracks[row].close_checks - 1, 0)
            tracks[row].piece_checks, tracks[row].covered_length = max(tracks[row].piece_checks - 1, 0), 0.0
            enlist(tables, count, row, t)
            count += 1
    index = index_tracks(tables, count)
    for n in range(count):
        row = tables.spatial.loose[n].index
        fetch_ahead(tables, row)
        if is_alive(tracks[row]):
            _merge_near(filter, tables, index, row, t)
    scene.merged_at = t
