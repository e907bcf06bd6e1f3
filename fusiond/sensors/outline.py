"""A segment of a lidar's returns: a box around the sides of an object that are seen."""

import math

from fusiond.jit import Record, inline, kernel
from fusiond.models import box
from fusiond.models.algebra import along_axes
from fusiond.sensors.radar import Offset

SIZE_GAIN_UP, SIZE_GAIN_DOWN = 0.3, 0.03  # an object is at least as large as it was ever seen
KINEMATIC_WEIGHT = 0.3  # outlines slide, so that their positions alone are weak evidence of motion
FREE_SPACE_WEIGHT = 0.5  # successive sweeps repeat each other's evidence


@inline
def _axis(detection: Record) -> tuple[float, float]:
    if detection.heading_x == detection.heading_x:
        return detection.heading_x, detection.heading_y
    return detection.beam_x, detection.beam_y


@inline
def _towards_centre(seen: float, whole: float, open_ends: int) -> tuple[float, float]:
    """Along one axis, from the middle of what is seen to the object's centre: the mean and the variance."""
    hidden = 0.5 * (whole - seen)
    if open_ends == 1 or open_ends == 2:
        return hidden if open_ends == 1 else -hidden, (0.2 * hidden) ** 2
    return 0.0, hidden * hidden + (whole * whole if open_ends else 0.0) / 3.0


@kernel
def offset(detection: Record, track: Record) -> Offset:
    """From the segment's centre to that of the track's box: the mean, and the covariance."""
    c, s = _axis(detection)
    if not box.is_sized(track):
        xx, xy, yy = along_axes(c, s, detection.length**2 / 12.0, detection.width**2 / 12.0)
        return 0.0, 0.0, xx, xy, yy
    u, v = box.in_box_axes(track, c, s)
    length, width = u * u * track.length + v * v * track.width, v * v * track.length + u * u * track.width
    along, along_variance = _towards_centre(detection.length, length, detection.open_ends & 3)
    across, across_variance = _towards_centre(detection.width, width, detection.open_ends >> 2)
    xx, xy, yy = along_axes(c, s, along_variance, across_variance)
    return c * along - s * across, s * along + c * across, xx, xy, yy


@inline
def likeness(detection: Record, track: Record) -> float:
    """How much a segment's size says for its being this track's."""
    larger = max(detection.length, detection.width) / max(track.length, track.width)
    return 1.0 / max(larger * larger, 1.0)


@kernel
def update_box(detection: Record, track: Record, weight: float) -> tuple[float, float]:
    """Fits the track's box to the segment. Returns how far that moves its centre."""
    (c, s), sized = _axis(detection), box.is_sized(track)
    before = offset(detection, track)
    u, v = box.in_box_axes(track, c, s)
    length, width, floor = detection.length, detection.width, math.sqrt(detection.noise0)
    if sized and abs(v) > abs(u):
        c, s, length, width = -s, c, width, length
    if not sized or detection.heading_x == detection.heading_x:
        box.turn_towards(track, c, s, 0.3 * weight if sized else 1.0)
        track.heading_weight = 1.0
    length, width = max(length, floor), max(width, floor)
    if sized:
        length = track.length + (length - track.length) * (
            SIZE_GAIN_UP if length > track.length else SIZE_GAIN_DOWN
        )
        width = track.width + (width - track.width) * (
            SIZE_GAIN_UP if width > track.width else SIZE_GAIN_DOWN
        )
    track.length, track.width, track.size_weight, track.size_spread = length, width, 1.0, 0.0
    if detection.height == detection.height:
        track.height += (detection.height - track.height) * (0.3 if sized else 1.0)
    box.blend_height(track, detection.pz)
    if not sized:
        return 0.0, 0.0
    after = offset(detection, track)
    return after[0] - before[0], after[1] - before[1]


@inline
def follow_course(track: Record, c: float, s: float, certainty: float) -> None:
    """Lays the box's length along the course (c, s) of a track that moves."""
    u, v = box.in_box_axes(track, c, s)
    if abs(v) > abs(u) and certainty > 0.9:
        track.length, track.width = track.width, track.length
        track.heading_x, track.heading_y = -track.heading_y, track.heading_x


@inline
def motion_ratio(detection: Record, kinematic: float) -> float:
    """The likelihood ratio for moving against still, given that of the segment's position."""
    return math.exp(KINEMATIC_WEIGHT * min(math.log(kinematic), 3.0) + FREE_SPACE_WEIGHT * detection.motion)


@inline
def is_part(detection: Record, track: Record) -> bool:
    """Whether a segment that no track took is a further piece of this track's object."""
    along, across = box.in_box_axes(track, detection.x - track.px, detection.y - track.py)
    slack = 2.0 * math.sqrt(detection.noise0)
    return bool(abs(along) < 0.5 * track.length + slack and abs(across) < 0.5 * track.width + slack)
