"""A radar's pulse may bounce off a large object and come back by a longer way, which puts ghosts behind it.

Whether a sensor does that is learnt, from how many of its false detections lie in such shadows.
"""

import math

from fusiond.jit import Record, inline, kernel
from fusiond.models import box
from fusiond.tracking.existence import is_confirmed
from fusiond.tracking.occlusion import PER_RADIAN
from fusiond.tracking.tables import BEARINGS, Tables

BEHIND = 2  # the row of `Tables.shadows`
# Chosen on the even ferry scenes:
LEAST_ANGLE = 0.09  # rad that half of an object must span; the echo of a smaller one is too faint
BEARING_GATE = 2.5  # deviations
SIZE_GATE = 0.5  # of its reach
RANGE_RATIO = 1.5  # of a ghost's to its object's, at the least
PRIOR_COUNT = 2.0  # false detections, spread evenly
PENALTY = 16.0  # log odds against being real, for each e-fold by which clutter is denser in shadows
BY_CHANCE = 1.5  # such a factor says nothing


@kernel
def cast(tables: Tables, sensor: Record, memory: Record, views: int) -> float:
    """Works out the shadows. Returns how much denser false detections have been in them than elsewhere."""
    behind, covered = tables.shadows[BEHIND], 0
    for n in range(BEARINGS):
        behind[n] = math.inf
    for n in range(views):
        view = tables.views[n]
        track = tables.tracks[view.row]
        angle = box.reach(track)[0] / view.range
        if is_confirmed(track) and track.existence * track.real > 0.5 and LEAST_ANGLE < angle < 1.0:
            centre = view.bearing * PER_RADIAN + (2 * BEARINGS + 0.5)
            half = min(BEARING_GATE * math.sqrt(sensor.noise1) + SIZE_GATE * angle, 1.0) * PER_RADIAN
            for bearing in range(int(centre - half), int(centre + half) + 1):
                covered += behind[bearing & BEARINGS - 1] == math.inf
                behind[bearing & BEARINGS - 1] = min(behind[bearing & BEARINGS - 1], RANGE_RATIO * view.range)
    memory.shadow_share = min(covered / (2.0 * sensor.half_angle * PER_RADIAN), 1.0)
    return float((memory.shadowed + PRIOR_COUNT) / (memory.shadowed_by_chance + PRIOR_COUNT))


@inline
def is_behind(tables: Tables, detection: Record) -> bool:
    return bool(
        tables.shadows[BEHIND, int(detection.bearing * PER_RADIAN + (BEARINGS + 0.5)) & BEARINGS - 1]
        < detection.range
    )


@inline
def penalty(excess: float) -> float:
    return PENALTY * math.log(max(excess / BY_CHANCE, 1.0))


@inline
def count_false(memory: Record, detection: Record, probability: float) -> None:
    kept = 1.0 - 1e-3 * probability
    memory.shadowed = kept * memory.shadowed + probability * detection.shadowed
    memory.shadowed_by_chance = kept * memory.shadowed_by_chance + probability * memory.shadow_share
