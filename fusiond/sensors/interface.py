"""What the tracker asks of a sensor. Each answer comes from the file for its kind of measurement."""

import math

from fusiond.jit import Record, Table, inline
from fusiond.models import box
from fusiond.models.algebra import along_axes
from fusiond.models.measurement import CUSTOM, LIDAR, RADAR, Measurement, place_covariance
from fusiond.sensors import lidar, outline, radar, returns
from fusiond.sensors.radar import Offset
from fusiond.sensors.records import OBJECTS, OUTLINES, RETURNS


@inline
def measured(detection: Record) -> Measurement:
    return detection.z0, detection.z1, detection.z2


@inline
def noise_of(detection: Record) -> Measurement:
    return detection.noise0, detection.noise1, detection.noise2


@inline
def position_noise(sensor: Record, detection: Record) -> Measurement:
    """The covariance of a detection's position in the tracks' frame."""
    if sensor.kind == RADAR and detection.range**2 > detection.noise0:
        return along_axes(
            detection.beam_x, detection.beam_y, detection.noise0, detection.range**2 * detection.noise1
        )
    return place_covariance(sensor, measured(detection), noise_of(detection), detection.x, detection.y)


@inline
def prepare(sensor: Record, detections: Table, count: int, index: Record, usual: Record) -> int:
    """Turns a scan's rows into detections of objects, and returns how many. `usual` is the default class."""
    return (
        returns.cluster(sensor, detections, count, index, usual.width) if sensor.reports == RETURNS else count
    )


@inline
def area_per_unit(sensor: Record, detection: Record) -> float:
    """What turns a density per square metre into one per unit of the first two columns."""
    if sensor.kind == CUSTOM:
        return float(1.0 / sensor.span)
    return 1.0 if sensor.kind == LIDAR else float(max(detection.range, math.sqrt(sensor.noise0)))


@inline
def offset(sensor: Record, detection: Record, track: Record) -> Offset:
    """From a detection to the centre of the track's object: x and y, and their covariance."""
    if sensor.kind == RADAR:
        return radar.offset(sensor, track)
    return outline.offset(detection, track) if sensor.reports == OUTLINES else lidar.offset(detection, track)


@inline
def centre(sensor: Record, detection: Record, track: Record) -> Offset:
    """Where a detection puts the centre of the track's object, and the covariance of that."""
    (dx, dy, xx, xy, yy), noise = offset(sensor, detection, track), position_noise(sensor, detection)
    return detection.x + dx, detection.y + dy, xx + noise[0], xy + noise[1], yy + noise[2]


@inline
def gives_heading(sensor: Record, detection: Record) -> bool:
    """Whether the detection says which way its object points, and not only how a seen side lies."""
    return bool(sensor.reports == OBJECTS and detection.heading_x == detection.heading_x)


@inline
def search_reach(sensor: Record, track: Record) -> float:
    """How far from a track's centre, noise apart, detections may bear on it."""
    centred = sensor.resolves and sensor.reports == OBJECTS and not lidar.follows_returns(track)
    along, across = box.core(track) if centred else box.reach(track)
    return float(max(along, across) * 1.5 + 2.0 * math.sqrt(track.scatter_along))


@inline
def is_outranked(sensor: Record, track: Record) -> bool:
    """Whether raw returns may only refine a track, because a sensor that resolves objects keeps it."""
    return bool(sensor.reports == RETURNS and track.resolved_lately > 0)


@inline
def noise_factors(sensor: Record, track: Record) -> tuple[float, float]:
    """What the variances of a detection's position and range rate are multiplied by, for this track."""
    return (returns.OUTRANKED_POSITION, returns.OUTRANKED_RATE) if is_outranked(sensor, track) else (1.0, 1.0)


@inline
def miss_gain(sensor: Record, seen: float) -> float:
    """How far a miss takes a track towards the least confidence, if a real object would have been `seen`."""
    return returns.MISS_GAIN if sensor.reports == RETURNS else lidar.MISS_GAIN * seen


@inline
def contradiction_penalty(sensor: Record, track: Record) -> float:
    """The log odds against a track for a range rate that does not fit it."""
    return returns.FAULT_PENALTY * (sensor.reports == RETURNS and not is_outranked(sensor, track))


@inline
def further_evidence(sensor: Record, track: Record, detection: Record) -> float:
    """The log odds for a track that a further detection in one sweep adds."""
    if sensor.reports != RETURNS or is_outranked(sensor, track):
        return 0.0
    return returns.SLOPE * math.log(1.0 + detection.returns / track.sweep_returns)


@inline
def can_tell(sensor: Record, track: Record, distance: float) -> bool:
    """Whether missing a track in view says anything. Its raw returns may pass for the still world's."""
    if sensor.reports != RETURNS:
        return True
    rate = track.moving * (track.vx * (track.px - sensor.x) + track.vy * (track.py - sensor.y)) / distance
    hidden = sensor.has_doppler and track.established and rate * rate < returns.NOTCH**2 * sensor.noise2
    return not (hidden or is_outranked(sensor, track))


@inline
def likeness(sensor: Record, detection: Record, track: Record) -> float:
    """The likelihood ratio of all that a detection says besides its measurement."""
    if not sensor.attributes:
        return 1.0
    return (
        outline.likeness(detection, track) if sensor.reports == OUTLINES else lidar.likeness(detection, track)
    )


@inline
def update_box(sensor: Record, detection: Record, track: Record, weight: float) -> tuple[float, float]:
    """Takes what a detection says of the box. Returns how far that moves its centre."""
    if sensor.reports == OUTLINES:
        return outline.update_box(detection, track, weight)
    recentred = sensor.resolves and lidar.follows_returns(track)
    if sensor.attributes and (sensor.reports == OBJECTS or not box.is_sized(track)):
        lidar.update_box(detection, track, weight)
    return (detection.x - track.px, detection.y - track.py) if recentred else (0.0, 0.0)


@inline
def follow_course(sensor: Record, track: Record, c: float, s: float, certainty: float) -> None:
    """Tells the box that its object moves in the direction (c, s)."""
    if sensor.reports == OUTLINES:
        outline.follow_course(track, c, s, certainty)


@inline
def motion_ratio(sensor: Record, detection: Record, kinematic: float) -> float:
    """The likelihood ratio for moving against still, given that of the measurement."""
    if sensor.reports == RETURNS:
        return min(kinematic, returns.MOST_MOTION_RATIO)
    return outline.motion_ratio(detection, kinematic) if sensor.reports == OUTLINES else kinematic


@inline
def is_part(sensor: Record, detection: Record, track: Record) -> bool:
    """For a sensor that resolves objects: whether a detection is a double or a piece of the track's."""
    if sensor.reports == OUTLINES:
        return outline.is_part(detection, track)
    along, across = box.in_box_axes(track, detection.x - track.px, detection.y - track.py)
    half_length, half_width = box.core(track)
    slack = 0.0 if box.is_sized(track) else lidar.DOUBLE_GATE * math.sqrt(detection.noise0 + detection.noise1)
    return bool((along / (half_length + slack)) ** 2 + (across / (half_width + slack)) ** 2 < 1.0)


@inline
def reach_of_pieces(track: Record) -> float:
    """How much further than its own box the rest of an object may be, if the track follows only a piece."""
    return outline.LONGEST_HALF * (outline.is_outlined(track) and track.moving > 0.5)


@inline
def is_piece_of(piece: Record, whole: Record, t: float) -> bool:
    return outline.is_piece_of(piece, whole, t)


@inline
def share_moving(track: Record) -> float:
    """How much of the filter's estimate, beside the still one, is published."""
    return outline.share_moving(track)
