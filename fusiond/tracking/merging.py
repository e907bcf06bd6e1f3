"""Folds tracks of one object into the one that was confirmed first."""

import math
from typing import Any

from fusiond.filters.interface import read_gaussian, start, write_gaussian
from fusiond.jit import Record, Table, inline, kernel, row_of
from fusiond.models.algebra import Matrix, Vector, add_scaled, plane_distance
from fusiond.models.motion import AccelerationNoise, coast
from fusiond.tracking import grid
from fusiond.tracking.existence import is_alive, is_confirmed
from fusiond.tracking.extent import join_part, outline, spread_of
from fusiond.tracking.tables import Tables

SPEED_TOLERANCE = 0.25  # m^2/s^2 between the parts of one object
SAME_VELOCITY = 9.0  # squared Mahalanobis distances
SAME_OBJECT = 12.0
IN_SIGHT = 3.0  # for a track that was just hit, and so is not one to come back from hiding
NEW_FOR = 0.5  # s
PROBATION = 0.5  # of the time a track stood alone, that it must stay close before it is merged
MAX_PROBATION = 1.5  # s


@inline
def estimate_at(track: Record, settings: Record, t: float) -> tuple[Vector, Matrix]:
    """The track's Gaussian carried on to t, leaving the track as it is."""
    x, P = read_gaussian(track)
    return coast(
        x, P, AccelerationNoise(settings.accel_density, settings.accel_variance), max(t - track.t, 0.0)
    )


@kernel
def separation(a: Record, b: Record, settings: Record, t: float) -> tuple[float, float, float]:
    """Squared distances between two tracks: in outlines of `a`, in position errors and in velocity errors."""
    (xa, A), (xb, B) = estimate_at(a, settings, t), estimate_at(b, settings, t)
    d = add_scaled(xa, xb, -1.0)
    xx, xy, yy = A[0][0] + B[0][0], A[0][1] + B[0][1], A[1][1] + B[1][1]
    body = outline(a, settings, 4.0 * (spread_of(a) + spread_of(b)))
    slack = SPEED_TOLERANCE
    return (
        plane_distance(d[0], d[1], body[0] + xx, body[1] + xy, body[2] + yy),
        plane_distance(d[0], d[1], xx, xy, yy),
        plane_distance(d[2], d[3], A[2][2] + B[2][2] + slack, A[2][3] + B[2][3], A[3][3] + B[3][3] + slack),
    )


@inline
def enlist(tables: Tables, count: int, row: int, t: float) -> None:
    """Puts a track's position at t in the next place of the spatial index."""
    point, track = tables.spatial.loose[count], tables.tracks[row]
    point.u, point.v, point.index = (
        track.px + track.vx * (t - track.t),
        track.py + track.vy * (t - track.t),
        row,
    )


@kernel
def index_tracks(tables: Tables, count: int) -> grid.Grid:
    settings = tables.settings
    cell = 2.0 * max(settings.along, settings.across, 1.0)
    return grid.build(tables.spatial, count, cell, 2.0 * cell, 0)


@kernel
def tracks_near(
    spatial: Any, index: grid.Grid, track: Record, settings: Record, t: float, gate: float
) -> int:
    """Lists in `spatial.found` the enlisted tracks within an extent and this squared distance of `track`."""
    x, P = estimate_at(track, settings, t)
    extent = max(settings.along, settings.across)
    reach_x, reach_y = extent + math.sqrt(gate * P[0][0]), extent + math.sqrt(gate * P[1][1])
    return grid.gather(spatial, index, x[0], x[1], reach_x, reach_y)


@inline
def _is_duplicate(senior: Record, junior: Record, settings: Record, t: float) -> bool:
    in_outlines, in_position, in_velocity = separation(senior, junior, settings, t)
    new = t - junior.confirmed_at < NEW_FOR
    if new and junior.born >= senior.last_seen and in_position + in_velocity < SAME_OBJECT:
        return True  # the object has come back from hiding
    # A track that has just grown from an object's scattered returns may have any velocity.
    same_velocity = in_velocity < SAME_VELOCITY or (new and (senior.extended or junior.extended))
    # A hidden track's wide covariance must not swallow the neighbour that hides it.
    both_seen = min(senior.visible, junior.visible) > 0.5 or (new and junior.born >= senior.last_seen)
    return bool(both_seen and same_velocity and in_outlines < 1.0)


@kernel
def _take_over(filter: Any, senior: Record, state: Table, junior: Record, settings: Record) -> None:
    if senior.visible > 0.5:  # each follows a part of the object
        offset = add_scaled(estimate_at(junior, settings, senior.t)[0], read_gaussian(senior)[0], -1.0)
        join_part(filter, senior, state, offset[0], offset[1])
    else:
        x, P = read_gaussian(junior)
        write_gaussian(senior, x, P)
        senior.t, senior.last_seen, senior.last_slot = junior.t, junior.last_seen, junior.last_slot
        senior.visible, senior.hidden, senior.missed = junior.visible, junior.hidden, junior.missed
        start(filter, senior, state)
    senior.sensors |= junior.sensors
    senior.swept |= junior.swept
    junior.visible = junior.hidden = 0.0


@kernel
def merge_duplicates(filter: Any, tables: Tables, t: float) -> None:
    scene, settings, tracks, count = tables.scene, tables.settings, tables.tracks, 0
    for row in range(scene.tracks):
        if is_confirmed(tracks[row]) and is_alive(tracks[row]):
            enlist(tables, count, row, t)
            count += 1
    index = index_tracks(tables, count)
    for n in range(count):
        row = tables.spatial.loose[n].index
        senior = tracks[row]
        if not is_alive(senior):
            continue
        gate = IN_SIGHT if senior.last_seen == t and not senior.extended else SAME_OBJECT
        for k in range(tracks_near(tables.spatial, index, senior, settings, t, gate)):
            other = tables.spatial.found[k]
            junior = tracks[other]
            if (junior.confirmed_at, other) <= (senior.confirmed_at, row) or not is_alive(junior):
                continue
            if not _is_duplicate(senior, junior, settings, t):
                continue
            if not 0.0 <= t - junior.close_until < NEW_FOR:
                junior.close_since = t
            junior.close_until = t
            # Objects that pass close by have a past apart; duplicates have none.
            apart = junior.close_since - junior.confirmed_at - NEW_FOR
            if t - junior.close_since >= min(PROBATION * apart, MAX_PROBATION):
                _take_over(filter, senior, row_of(tables.states, row), junior, settings)
    scene.merged_at = t
