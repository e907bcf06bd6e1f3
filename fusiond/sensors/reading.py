"""Turns a row of a scan into a DETECTION, as a level sensor would have measured it."""

import math

from fusiond.jit import Record, float_at, inline, kernel
from fusiond.messages import ATTRIBUTES
from fusiond.models.algebra import atan2, wrap
from fusiond.models.measurement import CUSTOM, LIDAR, to_tracks_frame
from fusiond.sensors import doppler
from fusiond.sensors.view import delay_at, levelled

_NAMES = "score pz length width height yaw class vx vy std_px std_py elevation open_ends motion".split()  # noqa: SIM905
SCORE, PZ, LENGTH, WIDTH, HEIGHT, YAW, CLASS, VX, VY, STD_PX, STD_PY, ELEVATION, OPEN_ENDS, MOTION = map(
    ATTRIBUTES.index, _NAMES
)


@inline
def _attribute(sensor: Record, columns: bytes, rows: int, row: int, attribute: int) -> float:
    if not sensor.attributes >> attribute & 1:
        return math.nan
    return float_at(columns, sensor.columns[attribute] * rows + row)


@inline
def _or(value: float, otherwise: float) -> float:
    return value if value == value else otherwise


@inline
def _direction(sensor: Record, x: float, y: float) -> tuple[float, float]:
    """A vector of the sensor's own plane in the tracks' frame."""
    x, y, _ = levelled(sensor, (x, math.copysign(1.0, sensor.gain1) * y, 0.0))
    return sensor.cos * x - sensor.sin * y, sensor.sin * x + sensor.cos * y


@kernel
def _read_attributes(sensor: Record, detection: Record, columns: bytes, rows: int, row: int) -> None:
    detection.score = _attribute(sensor, columns, rows, row, SCORE)
    detection.class_number = int(_or(_attribute(sensor, columns, rows, row, CLASS), -1.0))
    detection.length = _attribute(sensor, columns, rows, row, LENGTH)
    detection.width = _attribute(sensor, columns, rows, row, WIDTH)
    detection.height = _attribute(sensor, columns, rows, row, HEIGHT)
    detection.open_ends = int(_or(_attribute(sensor, columns, rows, row, OPEN_ENDS), 0.0))
    detection.motion = _or(_attribute(sensor, columns, rows, row, MOTION), 0.0)
    yaw = _attribute(sensor, columns, rows, row, YAW)
    if yaw == yaw:
        detection.heading_x, detection.heading_y = _direction(sensor, math.cos(yaw), math.sin(yaw))
    vx, vy = _attribute(sensor, columns, rows, row, VX), _attribute(sensor, columns, rows, row, VY)
    if vx + vy == vx + vy:
        detection.vx, detection.vy = _direction(sensor, vx, vy)
    detection.noise0 = _or(_attribute(sensor, columns, rows, row, STD_PX) ** 2, detection.noise0)
    detection.noise1 = _or(_attribute(sensor, columns, rows, row, STD_PY) ** 2, detection.noise1)


@inline
def read(sensor: Record, detection: Record, columns: bytes, rows: int, row: int) -> None:
    z0 = float_at(columns, row) * sensor.gain0
    z1 = float_at(columns, rows + row) * sensor.gain1 if sensor.size > 1 else 0.0
    z2 = float_at(columns, 2 * rows + row) * sensor.gain2 if sensor.size > 2 else 0.0
    detection.row, detection.returns, detection.still, detection.class_number = row, 1.0, 0, -1
    detection.noise0, detection.noise1, detection.noise2 = sensor.noise0, sensor.noise1, sensor.noise2
    detection.score = detection.length = detection.width = detection.height = math.nan
    detection.heading_x = detection.vx = detection.pz = math.nan
    if sensor.attributes:
        _read_attributes(sensor, detection, columns, rows, row)
    if sensor.kind == CUSTOM:
        detection.z0, detection.z1, detection.z2 = z0, z1, z2
        detection.x, detection.y, detection.range = sensor.x, sensor.y, 0.0
        detection.bearing = detection.delay = 0.0
        return
    up, slant = _attribute(sensor, columns, rows, row, PZ), 1.0
    x, y = (z0, z1) if sensor.kind == LIDAR else (z0 * math.cos(z1), z0 * math.sin(z1))
    elevation = _attribute(sensor, columns, rows, row, ELEVATION)
    if elevation == elevation:
        x, y, up = x * math.cos(elevation), y * math.cos(elevation), z0 * math.sin(elevation)
    if up == up or not sensor.level:
        x, y, height = levelled(sensor, (x, y, _or(up, 0.0)))
        detection.pz = sensor.z + height + 0.0 * up
        slant = math.sqrt(1.0 + height * height / (x * x + y * y + detection.noise0))
    distance, bearing = (
        (z0, wrap(z1))
        if sensor.kind != LIDAR and slant == 1.0 and sensor.level
        else (
            math.sqrt(x * x + y * y),
            atan2(y, x),
        )
    )
    detection.range, detection.delay = distance, delay_at(sensor, bearing)
    if detection.delay:  # the platform has turned since
        bearing = wrap(bearing - sensor.yaw_rate * detection.delay)
        x, y = distance * math.cos(bearing), distance * math.sin(bearing)
    world_x, world_y = to_tracks_frame(sensor, x, y)
    detection.x, detection.y = world_x - sensor.vx * detection.delay, world_y - sensor.vy * detection.delay
    per_metre = 1.0 / max(distance, 1e-300)
    ahead, aside = (x * per_metre, y * per_metre) if distance else (math.cos(bearing), math.sin(bearing))
    detection.beam_x, detection.beam_y = (
        sensor.cos * ahead - sensor.sin * aside,
        sensor.sin * ahead + sensor.cos * aside,
    )
    detection.bearing, turned = bearing, sensor.yaw_variance
    if sensor.kind == LIDAR:
        detection.z0, detection.z1, detection.z2 = x, y, 0.0
        detection.noise0 += sensor.position_variance + turned * y * y
        detection.noise1 += sensor.position_variance + turned * x * x
        return
    detection.z0, detection.z1, detection.z2 = distance, bearing, 0.0
    detection.noise0 += sensor.position_variance
    detection.noise1 += turned + sensor.position_variance / (distance * distance + detection.noise0)
    if sensor.has_doppler:
        doppler.read(sensor, detection, z2, slant)
