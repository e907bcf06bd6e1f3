"""Where a sensor is, and what it can see from there."""

import math

import numpy as np

from fusiond.jit import Record, Table, inline, kernel
from fusiond.messages import ATTRIBUTES
from fusiond.models.algebra import atan2, wrap
from fusiond.models.frames import Placement, Rotation, Triple, rotate, rotation
from fusiond.models.measurement import RADAR
from fusiond.sensors.records import RINGS, SECTORS

_ATTRIBUTE_COUNT = len(ATTRIBUTES)


@inline
def _matrix(m: Table) -> Rotation:
    return (m[0], m[1], m[2]), (m[3], m[4], m[5]), (m[6], m[7], m[8])


@kernel
def aim(sensor: Record, pose: Placement, size: int, attributes: int) -> None:
    """Puts the sensor where the platform's pose has it, ready for a scan with these columns."""
    x, y, yaw, vx, vy, sensor.yaw_rate, z, roll, pitch = pose[:9]
    sensor.position_variance, sensor.yaw_variance, sensor.speed_variance = pose[9:]
    platform, at, m = rotation(roll, pitch, yaw), sensor.mount_position, sensor.mount_rotation
    arm_x, arm_y, arm_z = rotate(platform, (at[0], at[1], at[2]))
    sensor.x, sensor.y, sensor.z = x + arm_x, y + arm_y, z + arm_z
    sensor.vx, sensor.vy = vx - sensor.yaw_rate * arm_y, vy + sensor.yaw_rate * arm_x
    ahead = rotate(platform, (m[0], m[3], m[6]))
    sensor.yaw = math.atan2(ahead[1], ahead[0])
    sensor.cos, sensor.sin = c, s = math.cos(sensor.yaw), math.sin(sensor.yaw)
    sensor.level = sensor.mount_level and roll == 0.0 and pitch == 0.0
    for axis in range(0 if sensor.level else 3):
        u, v, w = rotate(platform, (m[axis], m[3 + axis], m[6 + axis]))
        sensor.rotation[axis], sensor.rotation[3 + axis], sensor.rotation[6 + axis] = (
            c * u + s * v,
            c * v - s * u,
            w,
        )
    sensor.size, sensor.delay, sensor.has_doppler = size, 0.0, sensor.kind == RADAR and size > 2
    sensor.attributes = attributes
    for n in range(_ATTRIBUTE_COUNT if attributes else 0):
        sensor.columns[n] = size if attributes >> n & 1 else -1
        size += attributes >> n & 1


@inline
def levelled(sensor: Record, vector: Triple) -> Triple:
    """A vector of the sensor's frame in the level frame that has its yaw."""
    return vector if sensor.level else rotate(_matrix(sensor.rotation), vector)


@inline
def polar(sensor: Record, x: float, y: float) -> tuple[float, float]:
    """The range and bearing of a point of the tracks' frame."""
    dx, dy = x - sensor.x, y - sensor.y
    return math.sqrt(dx * dx + dy * dy), atan2(
        sensor.cos * dy - sensor.sin * dx, sensor.cos * dx + sensor.sin * dy
    )


@inline
def cell_of(sensor: Record, distance: float, bearing: float) -> int:
    """The cell of the polar maps, whose rings each reach sqrt(2) times as far as the last."""
    squared = np.float64((distance * sensor.per_unit_range) ** 2)
    # The exponent's bits in place of math.log2, whose call costs 2% of a scan.
    ring = min(max(int(squared.view(np.int64) >> 52 & 0x7FF) - 1022, 0), RINGS - 1)
    return ring * SECTORS + (math.floor(bearing * (SECTORS / math.tau)) & SECTORS - 1)


@inline
def delay_at(sensor: Record, bearing: float) -> float:
    """How long before the scan's time a spinning sensor's beam passed a bearing."""
    if not sensor.sweep_per_radian:
        return 0.0
    still_to_turn = math.copysign(1.0, sensor.sweep_per_radian) * wrap(sensor.end_bearing - bearing)
    return float(abs(sensor.sweep_per_radian) * (still_to_turn + math.tau * (still_to_turn < 0.0)))


@inline
def in_view(sensor: Record, x: float, y: float, distance: float) -> bool:
    """Whether a point of the tracks' frame, at this distance, is within the sensor's field of view."""
    ahead = (x - sensor.x) * sensor.cos + (y - sensor.y) * sensor.sin
    return bool(
        sensor.min_range <= distance <= sensor.max_range and ahead >= distance * sensor.cos_half_angle
    )


@kernel
def _in_polygons(edges: Table, first: int, last: int, x: float, y: float) -> bool:
    inside = False
    for n in range(first, last):
        edge = edges[n]
        if (edge.y0 > y) != (edge.y1 > y):
            inside ^= x - edge.x0 < (edge.x1 - edge.x0) * (y - edge.y0) / (edge.y1 - edge.y0)
        if edge.closes and inside:
            return True
    return False


@inline
def as_published(shift: Record, x: float, y: float) -> tuple[float, float]:
    """A point of the engine's frame in that of the poses, which has jumped by `shift`."""
    return shift.x + shift.cos * x - shift.sin * y, shift.y + shift.sin * x + shift.cos * y


@inline
def excluded(sensor: Record, edges: Table, shift: Record, x: float, y: float) -> bool:
    """Whether a point is in one of the sensor's excluded polygons, or in none of those it includes."""
    if sensor.last_edge == sensor.first_edge:
        return False
    x, y = as_published(shift, x, y)
    return _in_polygons(edges, sensor.first_edge, sensor.first_included, x, y) or (
        sensor.last_edge > sensor.first_included
        and not _in_polygons(edges, sensor.first_included, sensor.last_edge, x, y)
    )
