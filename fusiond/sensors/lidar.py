"""A detector that reports each object once, as a point or a box."""

from fusiond.jit import Record, inline
from fusiond.models import box
from fusiond.models.algebra import along_axes
from fusiond.sensors.radar import BOX_SCATTER, NEAR_SIDE, Offset

PRIOR_CONFIDENCE = 6.0  # without scores, nothing tells its rare lasting false detections from objects
BLIND_SHARE = 0.01  # glass, matt black, or hidden by something that has no track

# Chosen on the even KITTI and nuScenes scenes:
MISS_GAIN = 0.03  # see interface.miss_gain
SIZE_ERROR = 0.12  # deviation of the relative difference between a box's sides and its track's
OTHER_SIZE = 0.005  # share of boxes that have nothing to do with their object's size
OTHER_CLASS = 0.1  # likelihood of a class that the track has not been given, against one that it has
OTHER_HEADING, FLIPPED = 0.1, 0.3  # likelihoods of a box turned by a right angle, and by two
DOUBLE_GATE = 1.0  # deviations, beyond a body, within which a second point is a double of the first
LIKENESS = 2.0  # how much likelier an object's own box is to match it than a box at random


@inline
def follows_returns(track: Record) -> bool:
    """Whether the track is still where a radar's returns lie, which is not at its object's centre."""
    return bool(track.scatter_along > 0.0 and track.resolved_hits <= 1 and not box.is_sized(track))


@inline
def offset(detection: Record, track: Record) -> Offset:
    if not follows_returns(track):
        return 0.0, 0.0, 0.0, 0.0, 0.0
    if not detection.length + detection.width + detection.heading_x > -1.0:
        xx, xy, yy = box.oriented(track, track.scatter_along * 1.0, track.scatter_across * 1.0)
        return 0.0, 0.0, xx, xy, yy
    c, s = detection.heading_x, detection.heading_y
    along, across = c * detection.beam_x + s * detection.beam_y, c * detection.beam_y - s * detection.beam_x
    along, across = 0.5 * NEAR_SIDE * along * detection.length, 0.5 * NEAR_SIDE * across * detection.width
    xx, xy, yy = along_axes(c, s, BOX_SCATTER * detection.length**2, BOX_SCATTER * detection.width**2)
    return s * across - c * along, -s * along - c * across, xx, xy, yy


@inline
def _heading_likeness(detection: Record, track: Record) -> float:
    along, across = box.in_box_axes(track, detection.heading_x, detection.heading_y)
    known = min(track.heading_weight * 1.0, 1.0)
    return (
        1.0
        - known * (1.0 - OTHER_HEADING) * across * across
        - known * (along < 0.0) * (1.0 - FLIPPED) * along * along
    )


@inline
def likeness(detection: Record, track: Record) -> float:
    """How much a detection's size and class say for its being this track's."""
    ratio = 1.0
    if box.is_sized(track) and detection.length + detection.width > 0.0:
        longer = (detection.length - track.length) / (detection.length + track.length)
        wider = (detection.width - track.width) / (detection.width + track.width)
        base = 1.0 + (longer * longer + wider * wider) * (4.0 / 6.0) / (SIZE_ERROR * SIZE_ERROR)
        ratio = OTHER_SIZE + LIKENESS / (base * base) ** 2
    if detection.heading_x == detection.heading_x and track.length > box.ELONGATED * track.width:
        ratio *= _heading_likeness(detection, track)
    named = detection.class_number
    if named >= 0 and track.votes > 0.0 and named != track.class_number and named != track.rival_class:
        ratio *= OTHER_CLASS
    return ratio


@inline
def update_box(detection: Record, track: Record, weight: float) -> None:
    box.blend_size(track, detection.length, detection.width, detection.height, weight)
    box.blend_height(track, detection.pz)
    if detection.heading_x == detection.heading_x:
        box.blend_heading(track, detection.heading_x, detection.heading_y, weight)
