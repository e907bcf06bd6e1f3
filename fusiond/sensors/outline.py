"""A segment of a lidar's returns: a box around the sides of an object that are seen.

The segment's middle slides as the view changes, so the object's centre is measured from an end that is seen.
Where the box grows, the centre moves with it and gains no speed.
"""

import math

from fusiond.jit import Record, inline, kernel
from fusiond.models import box
from fusiond.models.algebra import along_axes
from fusiond.sensors.radar import Offset

AHEAD_OPEN, BEHIND_OPEN, BOTH_OPEN = 1, 2, 3  # an axis's two bits of `open_ends`

# Chosen on the KITTI sweeps, the model cars, the junction and simulated streets.
# Deviations of the centre, as shares of the half of the box that is hidden:
FROM_SEEN_END = 0.15  # the box's size is a little off
FROM_NEAR_END = 0.3  # the far end seems seen, and yet the segment is short
FROM_NO_END = 0.6  # anywhere within it
SLIDE = 0.3  # and as a share of the whole box, if both ends are cut off

GROWTH, SHRINKAGE = 0.2, 0.1  # gains; a vehicle turns out smaller only when seen from end to end
CLOSING = 0.5  # of the belief that it has been
FIRST_GROWTH = 0.7  # while it has not been
PERSON = 1.3  # m; up to this size an outline changes with each step, and is about as deep as it is wide
DEEPEST = 0.4  # m from a person's chest to their back
HEADING_GAIN = 0.4
HEIGHT_GAIN = 0.2
SMALLEST = 0.1  # m; about the spacing of beams, below which a size says nothing
SIZE_SLACK = 0.5  # m by which segments of one object differ, as limbs swing and fragments come and go
KINEMATIC_WEIGHT = 0.25  # outlines slide, so that their positions alone are weak evidence of motion
MOST_KINEMATIC = 3.0
FREE_SPACE_WEIGHT = 0.35  # successive sweeps repeat each other's evidence
NO_NEWS = 0.25  # log odds; what moves soon shows in free space, so that no evidence is some against
DOUBT = 0.01  # and they repeat its errors, so that certainty of motion has an end
SLIP = 0.5  # of a vehicle's speed, by which the track of a piece of it may be off
LIMBS = 1.0  # m/s, likewise for a walker
RADAR_SLACK = 0.8  # m outside a box, within which a radar's track is of the same object
UNSEEN_FOR = 0.25  # s; two sweeps of a usual lidar
LONGEST_HALF = 7.0  # m from a piece of a lorry to its centre
PART_SLACK = 0.2  # m outside a box, within which a segment is still a part of it


@inline
def _is_oriented(detection: Record) -> bool:
    return bool(detection.heading_x == detection.heading_x)


@inline
def _axis(detection: Record) -> tuple[float, float]:
    """The direction of the segment's length. One without a face is laid along the beam."""
    if _is_oriented(detection):
        return detection.heading_x, detection.heading_y
    return detection.beam_x, detection.beam_y


@inline
def _sides_along(track: Record, c: float, s: float) -> tuple[float, float]:
    """The track's size along and across the direction (c, s)."""
    u, v = box.in_box_axes(track, c, s)
    return u * u * track.length + v * v * track.width, v * v * track.length + u * u * track.width


@inline
def _to_centre(
    seen: float, whole: float, open_ends: int, outward: float, expected: float
) -> tuple[float, float]:
    """Along one axis, from the middle of what is seen to the object's centre: the mean and the variance.

    `outward` is the beam's part along the axis, and `expected` where the track has the centre.
    """
    hidden = 0.5 * (whole - seen)
    if 0 < open_ends < BOTH_OPEN:
        share = FROM_SEEN_END if hidden > 0.0 else FROM_NO_END
        return hidden if open_ends == AHEAD_OPEN else -hidden, (share * hidden) ** 2
    if open_ends != BOTH_OPEN and hidden > 0.0 and abs(outward) > 0.5:
        return math.copysign(hidden, outward), (FROM_NEAR_END * hidden) ** 2
    # All that is known is that the shorter lies within the longer.
    variance = (FROM_NO_END * hidden) ** 2 + (SLIDE * whole) ** 2 * (open_ends == BOTH_OPEN)
    room = abs(hidden) * (1.0 if open_ends == BOTH_OPEN or hidden < 0.0 else 0.5)
    return min(max(expected, -room), room), variance


@kernel
def offset(detection: Record, track: Record) -> Offset:
    """From the segment's centre to that of the track's box: the mean, and the covariance."""
    (c, s), ends = _axis(detection), detection.open_ends
    length, width = _sides_along(track, c, s)
    dx, dy, beam_x, beam_y = (
        track.px - detection.x,
        track.py - detection.y,
        detection.beam_x,
        detection.beam_y,
    )
    along, along_variance = _to_centre(
        detection.length, length, ends & 3, c * beam_x + s * beam_y, c * dx + s * dy
    )
    across, across_variance = _to_centre(
        detection.width, width, ends >> 2, c * beam_y - s * beam_x, c * dy - s * dx
    )
    xx, xy, yy = along_axes(c, s, along_variance, across_variance)
    if not box.is_sized(track):  # a radar's track, whose place on the object is unknown
        return 0.0, 0.0, xx + 0.25 * width * width, xy, yy + 0.25 * width * width
    return c * along - s * across, s * along + c * across, xx, xy, yy


@inline
def likeness(detection: Record, track: Record) -> float:
    """How much a segment's size says for its being this track's. It is seldom larger, and often smaller."""
    if not box.is_sized(track):
        return 1.0
    ratio = (max(detection.length, detection.width) + SIZE_SLACK) / (
        max(track.length, track.width) + SIZE_SLACK
    )
    whole = track.length_closed > 0.5
    return float(ratio if ratio < 1.0 else 1.0 / ratio**2 if whole else 1.0 / ratio)


@inline
def _measured(size: float, closed: float, seen: float, open_ends: int) -> tuple[float, float]:
    """A side's measured size, and how sure it is that both ends have been seen, after one more segment."""
    if seen > size:
        # What is longer than it ever was and still cut off had not been seen to its end.
        closed *= size / seen if open_ends else 1.0
        size += (GROWTH if closed > 0.5 else FIRST_GROWTH) * (seen - size)
    elif not open_ends or size < PERSON:
        size += SHRINKAGE * (seen - size)
    return size, closed if open_ends else closed + CLOSING * (seen / size) ** 2 * (1.0 - closed) * (
        seen < 2.0 * size
    )


@inline
def _turn_box(track: Record) -> None:
    """Calls the width the length."""
    track.length, track.width = track.width, track.length
    track.seen_length, track.seen_width = track.seen_width, track.seen_length
    track.length_closed, track.width_closed = track.width_closed, track.length_closed
    track.heading_x, track.heading_y = -track.heading_y, track.heading_x


@kernel
def update_box(detection: Record, track: Record, weight: float) -> tuple[float, float]:
    """Fits the track's box to the segment. Returns how far that moves its centre."""
    (c, s), sized, before = _axis(detection), box.is_sized(track), offset(detection, track)
    length, width = max(detection.length, SMALLEST), max(detection.width, SMALLEST)
    length_ends, width_ends = detection.open_ends & 3, detection.open_ends >> 2
    u, v = box.in_box_axes(track, c, s)
    if (sized or track.heading_weight > 0.0) and abs(v) > abs(u):
        c, s, u, length, width, length_ends, width_ends = -s, c, v, width, length, width_ends, length_ends
    if not sized:
        box.turn_towards(track, c, s, 1.0)
        track.seen_length, track.seen_width = length, width
    elif track.seen_length == 0.0:  # a detector has measured it so far
        track.seen_length, track.seen_width = track.length, track.width
        track.length_closed = track.width_closed = 1.0
    elif _is_oriented(detection):  # a fragment, or a fit that disagrees, says little of the heading
        share = min(max(length, width) / max(track.seen_length, track.seen_width), 1.0)
        box.turn_towards(track, c, s, HEADING_GAIN * share * (u * u) ** 2)
    track.heading_weight = 1.0 if _is_oriented(detection) else track.heading_weight
    track.seen_length, track.length_closed = _measured(
        track.seen_length, track.length_closed, length, length_ends
    )
    track.seen_width, track.width_closed = _measured(track.seen_width, track.width_closed, width, width_ends)
    # A side that has not been seen to its end is as long as is usual for the class.
    least = min(max(track.seen_length, track.seen_width), DEEPEST)
    track.length = max(track.seen_length, max(track.usual_length, least) * (track.length_closed < 0.5))
    track.width = max(track.seen_width, max(track.usual_width, least) * (track.width_closed < 0.5))
    track.moving = min(max(track.moving, DOUBT), 1.0 - DOUBT)
    track.outlined_at = track.t
    track.size_weight, track.size_spread = max(track.size_weight, 1.0), 0.0
    if detection.height == detection.height:
        gain = 1.0 if not sized else FIRST_GROWTH if detection.height > track.height else HEIGHT_GAIN * weight
        track.height += gain * (detection.height - track.height)
        box.blend_height(track, detection.pz + 0.5 * (track.height - detection.height))
    else:
        box.blend_height(track, detection.pz)
    after = offset(detection, track)
    if track.top_speed == 0.0 and track.width > 1.2 * track.length:
        _turn_box(track)
    return (after[0] - before[0], after[1] - before[1]) if sized else (0.0, 0.0)


@inline
def follow_course(track: Record, c: float, s: float, certainty: float) -> None:
    """Lays the box's length along the course (c, s) of a track that moves."""
    u, v = box.in_box_axes(track, c, s)
    if abs(v) > abs(u) and certainty > 0.8:
        _turn_box(track)


@inline
def motion_ratio(detection: Record, kinematic: float) -> float:
    """The likelihood ratio for moving against still, given that of the segment's position."""
    position = KINEMATIC_WEIGHT * min(max(math.log(kinematic), -MOST_KINEMATIC), MOST_KINEMATIC)
    ends = detection.open_ends
    if ends & (ends - 1):  # more is open than the far side, and shadows slide over what stands still
        position = min(position, 0.0)
    return math.exp(position + FREE_SPACE_WEIGHT * detection.motion - NO_NEWS)


@inline
def is_part(detection: Record, track: Record) -> bool:
    """Whether a segment that no track took is a further piece of this track's object."""
    along, across = box.in_box_axes(track, detection.x - track.px, detection.y - track.py)
    return bool(abs(along) < 0.5 * track.length + PART_SLACK and abs(across) < 0.5 * track.width + PART_SLACK)


@inline
def is_outlined(track: Record) -> bool:
    """Whether the track's box was made from segments."""
    return bool(track.seen_length > 0.0)


@inline
def _is_lost_to_lidar(track: Record, t: float) -> bool:
    return bool(not is_outlined(track) or t - track.outlined_at > UNSEEN_FOR)


@inline
def is_piece_of(piece: Record, whole: Record, t: float) -> bool:
    """Whether one track follows a piece of the moving object that another follows as a whole.

    The piece is the shorter part of a vehicle, or has no segment of its own and lives on a radar's returns.
    """
    if _is_lost_to_lidar(whole, t) or not min(piece.moving, whole.moving) > 0.5:
        return False
    along, across = box.in_box_axes(whole, piece.px - whole.px, piece.py - whole.py)
    along, across = abs(along) - 0.5 * whole.length, abs(across) - 0.5 * whole.width
    slip, vehicle = (piece.vx - whole.vx) ** 2 + (piece.vy - whole.vy) ** 2, whole.length > PERSON
    alike = slip < max(SLIP**2 * (whole.vx**2 + whole.vy**2), LIMBS**2)
    if _is_lost_to_lidar(piece, t):
        near = max(along, across) < (RADAR_SLACK if vehicle or not is_outlined(piece) else PART_SLACK)
        return bool(near and t - piece.last_seen < UNSEEN_FOR and (alike or not is_outlined(piece)))
    overlaps = along < 0.5 * piece.length - PART_SLACK and across < PART_SLACK
    return bool(vehicle and alike and overlaps and whole.length > piece.length)


@inline
def share_moving(track: Record) -> float:
    """The weight of the moving estimate in what is published, beside the still one.

    A filter that follows a sliding outline has a speed that is wholly false, so the likelier one prevails.
    """
    if not is_outlined(track):
        return float(track.moving)
    moving, still = track.moving**3, (1.0 - track.moving) ** 3
    return float(moving / (moving + still))
