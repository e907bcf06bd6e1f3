"""A radar, whose returns may come from anywhere on an object, and several at once."""

import math

from fusiond.jit import Record, inline
from fusiond.models import box

PRIOR_CONFIDENCE = 3.0  # multipath makes lasting ghosts
BLIND_SHARE = 0.4  # people, and whatever stands still among clutter

NEAR_SIDE = 0.8  # of the way from a measured box's centre to its nearest point, where returns lie on average
BOX_SCATTER = 0.12  # their variance over the square of the box's side; 1/12 if they filled it evenly

Offset = tuple[float, float, float, float, float]


@inline
def offset(sensor: Record, track: Record) -> Offset:
    """From a return to its object's centre: the mean, and the covariance."""
    along, across, dx, dy = track.scatter_along * 1.0, track.scatter_across * 1.0, 0.0, 0.0
    if box.is_sized(track):
        along, across = BOX_SCATTER * track.length**2, BOX_SCATTER * track.width**2
        u, v = box.in_box_axes(track, track.px - sensor.x, track.py - sensor.y)
        per_metre = NEAR_SIDE * 0.5 / max(math.sqrt(u * u + v * v), 0.5 * track.length)
        dx, dy = box.from_box_axes(track, u * per_metre * track.length, v * per_metre * track.width)
    xx, xy, yy = box.oriented(track, along, across)
    return dx, dy, xx, xy, yy
