"""A track's box: upright, `length` along the unit vector (heading_x, heading_y)."""

import math

from fusiond.jit import Record, inline
from fusiond.models.algebra import Ellipse, along_axes

BOX_FIELDS = [
    *((name, "f4") for name in ("length", "width", "height", "pz", "heading_x", "heading_y")),
    ("size_weight", "f4"),  # how many measurements the size is worth; 0 while it is the class's
    ("heading_weight", "f4"),
    ("forward", "f4"),  # votes that the heading points to the front and not to the back
    ("size_spread", "f4"),  # of the class, until the size is measured
    # Of a sensor that does not resolve objects: how its returns lie about the centre, in m^2.
    ("scatter_along", "f4"),
    ("scatter_across", "f4"),
]

# Chosen on the even KITTI and nuScenes scenes:
SIZE_MEMORY = 8.0  # measurements
HEADING_MEMORY = 0.6
HEIGHT_GAIN = 0.6  # for pz
MOST_VOTES = 6.0
# In deviations of the size's logarithm: the largest and the smallest object that a class may well be.
LARGEST, SMALLEST = 2.5, 3.0
ELONGATED = 1.5  # length over width, above which an object moves the way that it points


@inline
def is_sized(track: Record) -> bool:
    return bool(track.size_weight > 0.0)


@inline
def in_box_axes(track: Record, dx: float, dy: float) -> tuple[float, float]:
    return track.heading_x * dx + track.heading_y * dy, track.heading_x * dy - track.heading_y * dx


@inline
def from_box_axes(track: Record, along: float, across: float) -> tuple[float, float]:
    c, s = track.heading_x, track.heading_y
    return c * along - s * across, s * along + c * across


@inline
def oriented(track: Record, along: float, across: float) -> Ellipse:
    """Variances along and across the box as a covariance, which is round as far as the heading is unknown."""
    known = min(track.heading_weight * 1.0, 1.0)
    return along_axes(track.heading_x * 1.0, track.heading_y * 1.0, across + known * (along - across), across)


@inline
def reach(track: Record) -> tuple[float, float]:
    """How far from its centre, along and across, the object may extend."""
    half = 0.5 * (1.0 + LARGEST * track.size_spread)
    return half * track.length, half * track.width


@inline
def core(track: Record) -> tuple[float, float]:
    """How far from its centre it surely extends, so that no other object can be there."""
    half = 0.5 / (1.0 + SMALLEST * track.size_spread)
    return half * (track.length if is_sized(track) else track.width), half * track.width


@inline
def blend_size(track: Record, length: float, width: float, height: float, weight: float) -> None:
    """A running mean of whichever sizes are not NaN."""
    gain = weight / (track.size_weight + weight)
    track.length += gain * (length - track.length) if length == length else 0.0
    track.width += gain * (width - track.width) if width == width else 0.0
    track.height += gain * (height - track.height) if height == height else 0.0
    if length == length or width == width:
        track.size_weight, track.size_spread = min(track.size_weight + weight, SIZE_MEMORY), 0.0


@inline
def blend_height(track: Record, pz: float) -> None:
    if pz == pz:
        track.pz = track.pz + HEIGHT_GAIN * (pz - track.pz) if track.pz == track.pz else pz


@inline
def turn_towards(track: Record, c: float, s: float, gain: float) -> float:
    """Turns the heading part of the way to (c, s), modulo pi. Returns 1 if that is forward, else -1."""
    sign = math.copysign(1.0, c * track.heading_x + s * track.heading_y)
    x = track.heading_x + gain * (sign * c - track.heading_x)
    y = track.heading_y + gain * (sign * s - track.heading_y)
    per_norm = 1.0 / math.sqrt(x * x + y * y)
    track.heading_x, track.heading_y = x * per_norm, y * per_norm
    return sign


@inline
def vote_forward(track: Record, votes: float) -> None:
    track.forward = min(track.forward + votes, MOST_VOTES)
    if track.forward < 0.0:
        track.forward, track.heading_x, track.heading_y = -track.forward, -track.heading_x, -track.heading_y


@inline
def blend_heading(track: Record, c: float, s: float, weight: float) -> None:
    """Takes a detector's heading, which counts for less the further it is from the axis so far."""
    agreement = (c * track.heading_x + s * track.heading_y) ** 2
    weight *= 0.1 + 0.9 * agreement**4
    gain = weight / (weight + HEADING_MEMORY * track.heading_weight)
    vote_forward(track, turn_towards(track, c, s, gain))
    track.heading_weight = min(track.heading_weight + 1.0, 2.0)
