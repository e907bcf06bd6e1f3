"""Which tracks a message may bear on: all of them, but for a single detection.

For those, a large scene keeps a spatial index of its tracks, so that most are never looked at.
"""

import math

from fusiond.jit import Record, inline, kernel
from fusiond.models import grid
from fusiond.models.measurement import can_place
from fusiond.sensors import interface
from fusiond.tracking.existence import is_alive, is_lost
from fusiond.tracking.tables import Tables, fetch_ahead

GATE = 8.0  # deviations; a Student-t tail beyond them holds 0.06%
FEWEST_INDEXED = 128  # tracks; fewer are as quickly walked through
HORIZON = 0.25  # periods for which an index serves
NEW_SHARE = 16  # times the tracks: the square of the new ones at which building costs less than listing
WIDE = 3.0  # times the mean radius: a vaguer track is listed apart, so that searches stay small


@inline
def _squared_radius(track: Record, dt: float) -> float:
    variance = track.p00 + track.p11 + 2.0 * dt * dt * (track.p22 + track.p33) + track.scatter_along
    return float(GATE * GATE * variance + 4.0 * track.length**2)


@inline
def _is_near(track: Record, detection: Record, allowance: float, t: float) -> bool:
    dt = t - track.t
    dx, dy = track.px + dt * track.vx - detection.x, track.py + dt * track.vy - detection.y
    return bool(dx * dx + dy * dy < _squared_radius(track, dt) + allowance)


@inline
def _encircle(tables: Tables, row: int, t: float) -> Record:
    """The track's circle, which holds for as long as the index does."""
    track, circle, until = tables.tracks[row], tables.nearby.circles[row], tables.nearby.until
    travelled = (until - t) * (abs(track.vx) + abs(track.vy))
    circle.x, circle.y = track.px + (t - track.t) * track.vx, track.py + (t - track.t) * track.vy
    circle.row, circle.radius = row, math.sqrt(_squared_radius(track, until - track.t)) + travelled
    return circle


@inline
def _list_apart(kept: Record, circle: Record) -> None:
    kept.loose[kept.loose_count] = circle
    kept.loose_count += 1


@kernel
def _build(tables: Tables, t: float, until: float) -> None:
    kept, total, count, mean = tables.nearby, tables.scene.tracks, 0, 0.0
    kept.rows, kept.until, kept.radius, kept.loose_count, kept.new_count = total, until, 0.0, 0, 0
    for row in range(total):
        mean += math.sqrt(_encircle(tables, row, t).radius) / total  # roots, against a few huge ones
    for row in range(total):
        circle, point = kept.circles[row], kept.index.loose[count]
        if circle.radius < WIDE * mean * mean:
            point.u, point.v, point.index = circle.x, circle.y, row
            kept.radius, count = max(kept.radius, circle.radius), count + 1
        else:
            _list_apart(kept, circle)
    cell = kept.radius + 1e-300 if count else 1.0
    kept.per_u, kept.per_v, kept.bits_u, kept.bits_v, _ = grid.build(kept.index, count, cell, cell, 0)


@inline
def _bring_up_to_date(tables: Tables, sensor: Record, t: float) -> None:
    kept, total = tables.nearby, tables.scene.tracks
    if not kept.rows or t > kept.until or kept.new_count**2 > NEW_SHARE * total:
        _build(tables, t, t + HORIZON * (tables.memories[sensor.slot].period or sensor.dwell_time))
    for row in range(kept.rows, total):
        _list_apart(kept, _encircle(tables, row, t))
    kept.rows, kept.new_count = total, kept.new_count + total - kept.rows


@inline
def _reaches(circle: Record, x: float, y: float, margin: float) -> bool:
    return not (circle.x - x) ** 2 + (circle.y - y) ** 2 > (circle.radius + margin) ** 2


@inline
def _offer(tables: Tables, count: int, row: int, allowance: float, t: float) -> int:
    """Puts a track among the first `count` views if it is near. They stay in order of age."""
    track, views, at = tables.tracks[row], tables.views, count
    if allowance < math.inf and not _is_near(track, tables.detections[0], allowance, t):
        return count
    if not is_alive(track) or is_lost(track):
        return count
    while at and views[at - 1].row > row:
        views[at].row, at = views[at - 1].row, at - 1
    views[at].row = row
    return count + 1


@kernel
def list_tracks(tables: Tables, sensor: Record, detections: int, t: float, whole: bool) -> int:
    """Sets the `row` of as many views as it returns."""
    kept, lone, total = tables.nearby, tables.detections[0], tables.scene.tracks
    allowance, count = math.inf, 0
    if not whole and detections == 1 and can_place(sensor) and not sensor.sweep_per_radian:
        xx, _, yy = interface.position_noise(sensor, lone)
        allowance = GATE * GATE * (xx + yy)
    if allowance < math.inf and total >= FEWEST_INDEXED:
        _bring_up_to_date(tables, sensor, t)
        x, y, margin = lone.x, lone.y, math.sqrt(allowance)
        cells = grid.Grid(kept.per_u, kept.per_v, kept.bits_u, kept.bits_v, 0)
        found = grid.gather(kept.index, cells, x, y, kept.radius + margin, kept.radius + margin)
        if found < grid.MAX_FOUND:
            for n in range(found):
                if _reaches(kept.circles[kept.index.found[n]], x, y, margin):
                    count = _offer(tables, count, kept.index.found[n] + 0, allowance, t)
            for n in range(kept.loose_count):
                if _reaches(kept.loose[n], x, y, margin):
                    count = _offer(tables, count, kept.loose[n].row + 0, allowance, t)
            return count
    for row in range(total):
        fetch_ahead(tables, row)
        count = _offer(tables, count, row, allowance, t)
    return count
