"""Frames of reference: where the platform is, and how its sensors are turned."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusiond.config.sensors import Mount
from fusiond.jit import inline
from fusiond.messages import Pose

Triple = tuple[float, float, float]
Rotation = tuple[Triple, Triple, Triple]

# A Pose without its time, then the variances of its position, its yaw and its velocity.
Placement = tuple[float, ...]
AT_ORIGIN: Placement = (0.0,) * (len(Pose._fields) + 2)


class Shift(NamedTuple):
    """A turn about the origin and then a move, in the plane."""

    x: float
    y: float
    yaw: float

    @classmethod
    def between(cls, source: Pose, target: Pose) -> "Shift":
        turned = cls(0.0, 0.0, target.yaw - source.yaw).apply(source)
        return cls(target.x - turned.x, target.y - turned.y, target.yaw - source.yaw)

    def apply(self, pose: Pose) -> Pose:
        if self is NO_SHIFT:
            return pose
        c, s = math.cos(self.yaw), math.sin(self.yaw)
        x, y = self.x + c * pose.x - s * pose.y, self.y + s * pose.x + c * pose.y
        yaw = math.remainder(pose.yaw + self.yaw, math.tau)
        return Pose(pose.t, x, y, yaw, c * pose.vx - s * pose.vy, s * pose.vx + c * pose.vy, *pose[6:])

    def undo(self, pose: Pose) -> Pose:
        if self is NO_SHIFT:
            return pose
        return Shift(0.0, 0.0, -self.yaw).apply(pose._replace(x=pose.x - self.x, y=pose.y - self.y))


NO_SHIFT = Shift(0.0, 0.0, 0.0)


@inline
def rotation(roll: float, pitch: float, yaw: float) -> Rotation:
    """Rz(yaw) Ry(pitch) Rx(roll)"""
    cy, sy = math.cos(yaw), math.sin(yaw)
    if roll == 0.0 and pitch == 0.0:
        return (cy, -sy, 0.0), (sy, cy, 0.0), (0.0, 0.0, 1.0)
    cr, sr, cp, sp = math.cos(roll), math.sin(roll), math.cos(pitch), math.sin(pitch)
    return (
        (cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr),
        (sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr),
        (-sp, cp * sr, cp * cr),
    )


@inline
def rotate(R: Rotation, v: Triple) -> Triple:
    return (
        R[0][0] * v[0] + R[0][1] * v[1] + R[0][2] * v[2],
        R[1][0] * v[0] + R[1][1] * v[1] + R[1][2] * v[2],
        R[2][0] * v[0] + R[2][1] * v[1] + R[2][2] * v[2],
    )


def sensor_to_world(mount: Mount, pose: Pose) -> NDArray[np.float64]:
    """The 3 by 4 matrix [R | p]."""
    on_platform = np.empty((3, 4))
    on_platform[:, :3], on_platform[:, 3] = (
        rotation(mount.roll, mount.pitch, mount.yaw),
        (mount.x, mount.y, mount.z),
    )
    matrix: NDArray[np.float64] = np.array(rotation(pose.roll, pose.pitch, pose.yaw)) @ on_platform
    matrix[:, 3] += pose.x, pose.y, pose.z
    return matrix
