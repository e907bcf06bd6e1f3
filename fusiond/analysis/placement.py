"""Where the platform, its sensors and their detections were. Points are complex numbers, x + iy."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusiond.config.sensors import Detector, Radar
from fusiond.messages import Pose, Scan
from fusiond.models.frames import rotation

# numpy's annotations lose the element type in arithmetic, so these names only say what is meant.
Floats = NDArray[Any]
Flags = NDArray[Any]
Indices = NDArray[Any]
Points = NDArray[Any]

PLANAR_POSE = ("t", "x", "y", "yaw", "vx", "vy", "yaw_rate")
RATE_BASELINE = 0.1  # s over which rates are derived from poses that lack them
FULL_TURN = 2 * math.pi + 0.5  # rad, with room for noise


class Placement(NamedTuple):
    """The platform, or a sensor on it, at each of several times."""

    position: Points
    velocity: Points
    yaw: Floats
    yaw_rate: Floats

    @property
    def heading(self) -> Points:
        return np.exp(1j * self.yaw)

    def carrying(self, sensor: Detector) -> "Placement":
        arm = complex(sensor.mount.x, sensor.mount.y) * self.heading
        swing = 1j * self.yaw_rate * arm
        return Placement(
            self.position + arm, self.velocity + swing, self.yaw + sensor.mount.yaw, self.yaw_rate
        )


def pose_table(poses: Iterable[Pose]) -> Floats:
    """A row of PLANAR_POSE for each."""
    rows = [(pose.t, pose.x, pose.y, pose.yaw, pose.vx, pose.vy, pose.yaw_rate) for pose in poses]
    return np.array(rows, float).reshape(-1, len(PLANAR_POSE))


class Platform:
    """Its path through the world, from a `pose_table`. Without poses it stands at the origin."""

    def __init__(self, poses: Floats) -> None:
        self.poses = poses[np.unique(poses[:, 0], return_index=True)[1]]
        self._t: Floats
        self._t, x, y, yaw, vx, vy, yaw_rate = self.poses.T if len(poses) else np.zeros((len(PLANAR_POSE), 1))
        position, yaw = x + 1j * y, np.unwrap(yaw)
        self._path = Placement(position, self._rate(vx + 1j * vy, position), yaw, self._rate(yaw_rate, yaw))

    def at(self, t: Floats) -> Placement:
        position, velocity, yaw, yaw_rate = (np.interp(t, self._t, column) for column in self._path)
        beyond = t - t.clip(self._t[0], self._t[-1])
        return Placement(position + velocity * beyond, velocity + 0j, yaw + yaw_rate * beyond, yaw_rate)

    def knows(self, t: Floats, max_age: float) -> Flags:
        """Whether there is a pose within `max_age` of each time."""
        if not len(self.poses):
            return np.ones(len(t), bool)
        return np.searchsorted(self._t, t + max_age) > np.searchsorted(self._t, t - max_age)

    def _rate(self, given: Any, values: Any) -> Any:
        times = [(self._t + side * RATE_BASELINE / 2).clip(self._t[0], self._t[-1]) for side in (-1, 1)]
        before, after = (np.interp(t, self._t, values) for t in times)
        return np.where(np.isnan(given), (after - before) / np.maximum(times[1] - times[0], 1e-9), given)


def measurements(scan: Scan, sensor: Detector) -> Floats:
    """A row for each detection, in its sensor's conventions: px, py, NaN, or rho, phi, rho_dot or NaN.

    The mount's roll and pitch are taken out, so that all else can be done in the plane.
    """
    z = np.full((scan.rows, 3), math.nan)
    z[:, : scan.size] = (
        np.frombuffer(scan.columns, count=scan.size * scan.rows).reshape(scan.size, scan.rows).T
    )
    if sensor.mount.roll or sensor.mount.pitch:
        polar, flat = isinstance(sensor, Radar), local_points(z, sensor)
        pz, elevation = (
            np.nan_to_num(column) if (column := scan.column(key)) is not None else 0.0
            for key in ("pz", "elevation")
        )
        height, flat = pz + abs(flat) * np.sin(elevation), flat * np.cos(elevation)
        x, y, _ = np.array(rotation(sensor.mount.roll, sensor.mount.pitch, 0.0)) @ [
            flat.real,
            flat.imag,
            height,
        ]
        z[:, :2] = np.transpose([np.hypot(x, y), np.arctan2(y, x)] if polar else [x, y]) / sensor.gains[:2]
    return z


def sweep_delays(z: Floats, sensor: Detector) -> Floats:
    """How long before its message's time each detection was made."""
    if not (spin := sensor.rotation):
        return np.zeros(len(z))
    ahead = np.angle(local_points(z, sensor)) - spin.end
    return np.asarray((ahead if spin.clockwise else -ahead) % math.tau * spin.period / math.tau)


def corrected(z: Floats, sensor: Detector) -> Floats:
    """Measurements in fusiond's conventions."""
    return z * sensor.gains


def local_points(z: Floats, sensor: Detector) -> Points:
    """Raw measurements as points in the sensor's frame."""
    first, second, _ = corrected(z, sensor).T
    return np.asarray(first * np.exp(1j * second) if isinstance(sensor, Radar) else first + 1j * second)


def in_view(local: Points, sensor: Detector) -> Flags:
    fov, distance = sensor.fov, abs(local)
    within = (fov.min_range <= distance) & (distance <= (fov.max_range or math.inf))
    return np.asarray(within & (abs(np.angle(local)) <= fov.half_angle))


def moved(sensor: Detector, shift: complex = 0j, turn: float = 0.0, delay: float = 0.0) -> Detector:
    """The sensor with its mount shifted and turned on the platform, and `delay` added to its times."""
    mount = sensor.mount
    x, y, yaw = mount.x + shift.real, mount.y + shift.imag, math.remainder(mount.yaw + turn, math.tau)
    mount = mount.model_copy(update={"x": float(x), "y": float(y), "yaw": yaw})
    return sensor.model_copy(update={"mount": mount, "time_offset": sensor.time_offset + float(delay)})


def wrapped(values: Floats, limit: float = math.pi) -> Floats:
    """Folded into ±limit."""
    return np.asarray(values - 2 * limit * np.rint(values / (2 * limit)))
