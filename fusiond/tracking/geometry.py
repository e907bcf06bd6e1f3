"""Where a sensor is, what it can see, and where its detections lie."""

import math

from fusiond.jit import Record, Table, float_at, inline, kernel
from fusiond.models.frames import Placement
from fusiond.models.measurement import Measurement, can_place, place, to_tracks_frame

PoseValues = Placement


@kernel
def aim(sensor: Record, pose: PoseValues, size: int) -> None:
    """Puts the sensor where the platform's pose has it."""
    x, y, yaw, vx, vy, yaw_rate = pose[:6]
    c, s = math.cos(yaw), math.sin(yaw)
    arm_x, arm_y = c * sensor.mount_x - s * sensor.mount_y, s * sensor.mount_x + c * sensor.mount_y
    sensor.x, sensor.y, sensor.yaw = x + arm_x, y + arm_y, yaw + sensor.mount_yaw
    sensor.cos, sensor.sin = math.cos(sensor.yaw), math.sin(sensor.yaw)
    sensor.vx, sensor.vy = vx - yaw_rate * arm_y, vy + yaw_rate * arm_x
    sensor.size, sensor.nearest_known = size, 0


@inline
def measurement(sensor: Record, columns: bytes, rows: int, row: int) -> Measurement:
    """One row of a scan's columns, in fusiond's conventions."""
    return (
        float_at(columns, row) * sensor.gain0,
        float_at(columns, rows + row) * sensor.gain1 if sensor.size > 1 else 0.0,
        float_at(columns, 2 * rows + row) * sensor.gain2 if sensor.size > 2 else 0.0,
    )


@inline
def in_view(sensor: Record, x: float, y: float) -> bool:
    """Whether a point of the tracks' frame is within the sensor's field of view."""
    dx, dy = x - sensor.x, y - sensor.y
    distance = math.sqrt(dx * dx + dy * dy)
    ahead = dx * sensor.cos + dy * sensor.sin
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
def excluded(sensor: Record, edges: Table, x: float, y: float) -> bool:
    """Whether a point of the tracks' frame is in one of the sensor's excluded polygons."""
    return sensor.last_edge > sensor.first_edge and _in_polygons(
        edges, sensor.first_edge, sensor.last_edge, x, y
    )


def place_scan(block: Table, slot: int, pose: PoseValues, size: int, columns: bytes, out: Table) -> int:
    """Fills `out`, one row a detection, with positions in the tracks' frame. Returns how many have one."""
    sensor = block[0].sensors[slot]
    if not can_place(sensor):
        return 0
    aim(sensor, pose, size)
    for row in range(len(out)):
        x, y = place(sensor, measurement(sensor, columns, len(out), row))
        out[row, 0], out[row, 1] = to_tracks_frame(sensor, x, y)
    return len(out)
