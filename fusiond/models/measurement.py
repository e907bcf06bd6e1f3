"""What a lidar or radar measures of an object. States are in the tracks' frame.

A measurement is three numbers, of which the first `look.size` count:
(px, py) for lidar; (rho, phi) or (rho, phi, rho_dot) for radar; its own columns for a custom sensor.
VELOCITY is the object's velocity along the look's own axes.
"""

import math

import numpy as np

from fusiond.config.sensors import CustomSensor, Detector, Radar
from fusiond.jit import Record, inline
from fusiond.models.algebra import ZERO, Vector, along_axes, atan2, wrap
from fusiond.models.foreign import call_with_numbers

Measurement = tuple[float, float, float]
Jacobian = tuple[Vector, Vector, Vector]

LIDAR, RADAR, CUSTOM, VELOCITY = range(4)
MIN_RANGE = 1e-3  # m; nearer than this a bearing means nothing

# One sensor at the instant of one message.
LOOK = np.dtype(
    [
        ("kind", "i8"),
        ("size", "i8"),
        ("angles", "i8"),  # bit n is set where column n is an angle
        ("delay", "f8"),  # s by which the measurement is older than the state, for a spinning sensor
        ("expect_address", "i8"),  # of a custom sensor's compiled functions
        ("linearise_address", "i8"),
        *((name, "f8") for name in ("x", "y", "yaw", "cos", "sin", "vx", "vy")),  # in the tracks' frame
    ],
    align=True,
)


def describe_model(look: Record, sensor: Detector, name: str = "NAME") -> None:
    """Fills in the fields of a LOOK that do not change from message to message."""
    if isinstance(sensor, CustomSensor):
        from fusiond.models.plugins import measurement_addresses

        angles = sum(1 << n for n, column in enumerate(sensor.columns) if column in sensor.angles)
        look["kind"], look["angles"] = CUSTOM, angles
        look["expect_address"], look["linearise_address"] = measurement_addresses(
            f"sensors.{name}.model", sensor.model, len(sensor.columns), angles
        )
    else:
        look["kind"], look["angles"] = (RADAR, 0b010) if isinstance(sensor, Radar) else (LIDAR, 0)


@inline
def _relative(look: Record, x: Vector) -> Vector:
    """The state from the sensor, when it measured."""
    dvx, dvy = x[2] - look.vx, x[3] - look.vy
    return x[0] - look.x - look.delay * dvx, x[1] - look.y - look.delay * dvy, dvx, dvy


@inline
def expect(look: Record, x: Vector) -> Measurement:
    """h(x). NaN where a custom sensor's function fails."""
    dx, dy, dvx, dvy = _relative(look, x)
    if look.kind == LIDAR:
        return look.cos * dx + look.sin * dy, look.cos * dy - look.sin * dx, 0.0
    if look.kind == VELOCITY:
        return look.cos * x[2] + look.sin * x[3], look.cos * x[3] - look.sin * x[2], 0.0
    if look.kind == CUSTOM:
        z = call_with_numbers(look.expect_address, (dx, dy, dvx, dvy, look.cos, look.sin))
        return z[0], z[1], z[2]
    rho = math.sqrt(dx * dx + dy * dy)
    return rho, atan2(dy, dx) - look.yaw, (dx * dvx + dy * dvy) / max(rho, MIN_RANGE)


@inline
def linearise(look: Record, x: Vector) -> Jacobian:
    """H = dh/dx"""
    c, s, back = look.cos, look.sin, -look.delay
    if look.kind == LIDAR:
        return (c, s, back * c, back * s), (-s, c, -back * s, back * c), ZERO
    if look.kind == VELOCITY:
        return (0.0, 0.0, c, s), (0.0, 0.0, -s, c), ZERO
    dx, dy, dvx, dvy = _relative(look, x)
    if look.kind == CUSTOM:
        padded = dx, dy, dvx, dvy, look.cos, look.sin, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
        H = call_with_numbers(look.linearise_address, padded)
        return H[0:4], H[4:8], H[8:12]
    rho = math.sqrt(dx * dx + dy * dy)
    if rho < MIN_RANGE:
        dx, dy, rho = MIN_RANGE, 0.0, MIN_RANGE
    per_metre = 1.0 / rho
    c, s = dx * per_metre, dy * per_metre
    bearing_rate = (c * dvy - s * dvx) * per_metre
    return (
        (c, s, back * c, back * s),
        (-s * per_metre, c * per_metre, -back * s * per_metre, back * c * per_metre),
        (-s * bearing_rate, c * bearing_rate, c, s),
    )


@inline
def residual(look: Record, z: Measurement, expected: Measurement) -> Measurement:
    """z - expected, with angles the short way round and unused columns zero."""
    y0, y1, y2 = z[0] - expected[0], z[1] - expected[1], z[2] - expected[2]
    return (
        wrap(y0) if look.angles & 1 else y0,
        0.0 if look.size < 2 else wrap(y1) if look.angles & 2 else y1,
        0.0 if look.size < 3 else wrap(y2) if look.angles & 4 else y2,
    )


@inline
def can_place(look: Record) -> bool:
    """Whether one detection fixes a position. The functions below need that."""
    return bool(look.kind <= RADAR)


@inline
def place(look: Record, z: Measurement) -> tuple[float, float]:
    """A detection's position in the sensor's frame."""
    if look.kind == LIDAR:
        return z[0], z[1]
    return z[0] * math.cos(z[1]), z[0] * math.sin(z[1])


@inline
def to_tracks_frame(look: Record, x: float, y: float) -> tuple[float, float]:
    return look.x + look.cos * x - look.sin * y, look.y + look.sin * x + look.cos * y


@inline
def place_covariance(look: Record, z: Measurement, noise: Measurement, x: float, y: float) -> Measurement:
    """J R J' as (xx, xy, yy) in the tracks' frame, for a detection that lies at (x, y) there."""
    c, s, along, across = look.cos, look.sin, noise[0], noise[1]
    if look.kind == RADAR:
        if z[0] * z[0] <= max(along, MIN_RANGE**2):  # the object may be on any side of the sensor
            return along, 0.0, along
        c, s, across = (x - look.x) / z[0], (y - look.y) / z[0], z[0] * z[0] * noise[1]
    return along_axes(c, s, along, across)
