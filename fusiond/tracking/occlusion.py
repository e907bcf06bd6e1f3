"""How far each track is hidden from a sensor by nearer ones."""

import math

from fusiond.jit import Record, inline, kernel
from fusiond.models import box
from fusiond.tracking.existence import is_confirmed
from fusiond.tracking.tables import BEARINGS, Tables, fetch_ahead

MIDDLE, WHOLE = 0, 1  # rows of `Tables.shadows`
MIDDLE_SHARE = 0.4  # of an object's width; chosen on the crowd
PER_RADIAN = BEARINGS / math.tau


@inline
def _half_width(sensor: Record, track: Record, view: Record) -> float:
    """Half of the angle that the track's box takes up, in bearings of the table."""
    width = track.width * view.range
    if box.is_sized(track):
        along, across = box.in_box_axes(track, track.px - sensor.x, track.py - sensor.y)
        width = abs(across) * track.length + abs(along) * track.width
    return float(min(0.5 * width / (view.range * view.range + 1e-300), 0.5) * PER_RADIAN)


@kernel
def grade_views(tables: Tables, sensor: Record, views: int) -> None:
    """Sets each view's `occlusion`, from 0 to 3: clear; an edge hidden; its centre; behind a middle."""
    shadows = tables.shadows
    for n in range(BEARINGS):
        shadows[MIDDLE, n] = shadows[WHOLE, n] = math.inf
    for n in range(views):
        view = tables.views[n]
        track = tables.tracks[view.row]
        fetch_ahead(tables, view.row)
        view.half_width = half = _half_width(sensor, track, view)
        if is_confirmed(track) and track.existence * track.real > 0.5:
            centre = view.bearing * PER_RADIAN + (BEARINGS + 0.5)
            behind = view.range + 0.5 * track.width
            for bearing in range(int(centre - half), int(centre + half) + 1):
                at = bearing & BEARINGS - 1
                shadows[WHOLE, at] = min(shadows[WHOLE, at], behind)
                in_middle = abs(bearing + 0.5 - centre) <= MIDDLE_SHARE * half + 0.5
                shadows[MIDDLE, at] = min(shadows[MIDDLE, at], behind if in_middle else math.inf)
    for n in range(views):
        view = tables.views[n]
        centre = view.bearing * PER_RADIAN + (BEARINGS + 0.5)
        half, at = MIDDLE_SHARE * view.half_width, int(centre) & BEARINGS - 1
        edges = min(
            shadows[WHOLE, int(centre - half) & BEARINGS - 1],
            shadows[WHOLE, int(centre + half) & BEARINGS - 1],
        )
        hidden, deep = shadows[WHOLE, at] < view.range, shadows[MIDDLE, at] < view.range
        view.occlusion = max(2 * hidden + deep, int(edges < view.range))
