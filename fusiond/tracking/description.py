"""What a detection says of a track besides its motion: its box, its heading and its class."""

import math
from typing import Any

from fusiond.jit import Record, inline, kernel
from fusiond.models import box, classes
from fusiond.sensors import interface
from fusiond.tracking import updating
from fusiond.tracking.tables import Tables

CLASSIFY_EVERY = 4  # hits
COURSE_GAIN = 0.1  # towards the course, for a heading that is also measured
WEAK_WEIGHT = 0.2  # of a doubtful detection's box and class, against a sure one's


@kernel
def _follow_course(sensor: Record, track: Record) -> None:
    """What moves points the way that it goes."""
    squared = track.vx**2 + track.vy**2
    certainty = track.moving * squared / (squared + 2.0 * (track.p22 + track.p33))
    if not certainty > 0.5:
        return
    speed = math.sqrt(squared)
    c, s = track.vx / speed, track.vy / speed
    track.top_speed = max(track.top_speed, certainty * certainty * speed)
    interface.follow_course(sensor, track, c, s, certainty)
    if box.is_sized(track) and track.heading_weight > 0.0:
        box.vote_forward(track, 2.0 * certainty * box.turn_towards(track, c, s, COURSE_GAIN * certainty**4))
    elif track.heading_weight <= 1.0:
        track.heading_x, track.heading_y, track.heading_weight = c, s, certainty


@inline
def describe(filter: Any, tables: Tables, row: int, sensor: Record, detection: Record, weight: float) -> None:
    track, settings = tables.tracks[row], tables.settings
    if sensor.attributes:
        weight *= min(max(WEAK_WEIGHT + 0.1 * detection.confidence, WEAK_WEIGHT), 1.0)
        if detection.class_number >= 0:
            classes.vote(track, tables.classes, detection.class_number, weight)
        track.has_height |= detection.height == detection.height
        dx, dy = interface.update_box(sensor, detection, track, weight)
        if dx or dy:
            updating.shift(filter, tables, row, dx, dy)
    _follow_course(sensor, track)
    unnamed = track.all_votes == 0.0 and settings.default_class == classes.UNKNOWN
    if unnamed and box.is_sized(track) and track.hits % CLASSIFY_EVERY == 1:
        classes.classify(track, tables.classes, settings.class_count, track.has_height > 0)
