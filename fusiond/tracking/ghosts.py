"""Returns that persist without being objects of interest: the shore, and echoes that have bounced twice.

Both are only looked for beyond a sensor's `trusted_range`.
"""

import math

from fusiond.jit import Record, inline, kernel
from fusiond.models.algebra import plane_distance
from fusiond.tracking.existence import is_confirmed
from fusiond.tracking.tables import BEARINGS, Tables

MOVING = 4.0  # squared Mahalanobis distance of a velocity from zero
ECHO_RATIO = 1.9  # a second bounce doubles the range at least
PROBATION = 10.0  # s; noise makes anything seem to move now and then, but not for this long


@inline
def is_on_probation(track: Record, sensor: Record) -> bool:
    """Whether a track is so newly confirmed that suspicion withdraws it again."""
    return bool(sensor.trusted_range < math.inf and 0.0 <= track.t - track.confirmed_at < PROBATION)


@inline
def _polar(track: Record, sensor: Record) -> tuple[float, int]:
    dx, dy = track.px - sensor.x, track.py - sensor.y
    return math.sqrt(dx * dx + dy * dy), math.floor(math.atan2(dy, dx) * (BEARINGS / math.tau)) % BEARINGS


@kernel
def is_suspect(tables: Tables, track: Record, sensor: Record) -> bool:
    """Whether a track is far away, and either stands still or lies behind a much nearer one."""
    distance, bearing = _polar(track, sensor)
    if distance <= sensor.trusted_range:
        return False
    if plane_distance(track.vx, track.vy, track.p22, track.p23, track.p33) < MOVING:
        return True
    nearest = sensor.nearest
    if not sensor.nearest_known:
        sensor.nearest_known = 1
        for n in range(BEARINGS):
            nearest[n] = math.inf
        for row in range(tables.scene.tracks):
            other = tables.tracks[row]
            if is_confirmed(other) and other.visible > 0.5:
                other_distance, other_bearing = _polar(other, sensor)
                for n in range(other_bearing - 1, other_bearing + 2):
                    nearest[n % BEARINGS] = min(nearest[n % BEARINGS], other_distance)
    return bool(distance > ECHO_RATIO * nearest[bearing])
