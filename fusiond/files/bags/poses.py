"""ROS's messages of poses, fixes and headings as fusiond's."""

import math
from typing import Any

from fusiond.files.bags.frames import Transform, Vector

ODOMETRY = "nav_msgs/msg/Odometry"
POSES = (ODOMETRY, "geometry_msgs/msg/PoseStamped", "geometry_msgs/msg/PoseWithCovarianceStamped")
TRANSFORMS = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
FIX = "sensor_msgs/msg/NavSatFix"
IMU = "sensor_msgs/msg/Imu"
COMPASS = "std_msgs/msg/Float64"  # degrees clockwise from north, as mavros sends
HEADINGS = ("geometry_msgs/msg/QuaternionStamped", COMPASS, IMU)  # the best first

TWIST_STRETCH = 0.2  # s over which a twist is compared with the poses
METRES_PER_DEGREE = 111_200.0  # within 0.6%: for an antenna's offset, and for judging a source


def pose_of(message: Any) -> Transform:
    pose = getattr(message.pose, "pose", message.pose)
    return Transform.of(pose.position, pose.orientation)


def pose_columns(pose: Transform) -> dict[str, float]:
    return dict(zip(("x", "y", "z", "roll", "pitch", "yaw"), (*pose[:3], *pose.angles()), strict=True))


def rate_columns(odometry: Any, child: Transform, platform: Transform) -> dict[str, float]:
    """The platform's rates in the world, where it and the odometry's child frame have those poses.

    Many nodes leave the twist zero. Rates then come from successive poses, which is right at rest too.
    """
    linear, angular = odometry.twist.twist.linear, odometry.twist.twist.angular
    vx, vy, _ = child.turn((linear.x, linear.y, linear.z))
    wx, wy, wz = child.turn((angular.x, angular.y, angular.z))
    dx, dy, dz = platform.x - child.x, platform.y - child.y, platform.z - child.z
    rates = {"vx": vx + wy * dz - wz * dy, "vy": vy + wz * dx - wx * dz} if vx or vy else {}
    rates |= {"yaw_rate": wz} if wz else {}
    return rates if math.isfinite(sum(rates.values())) else {}


class TwistCheck:
    """Whether twists agree with the poses. Gazebo's ground truth, for one, gives them in the world frame."""

    def __init__(self) -> None:
        self._start: tuple[float, float, float] | None = None  # t, x and y of the stretch under way
        self._velocities: list[complex] = []
        self._doubt = 0.0  # the recent share of stretches that disagreed

    def believes(self, t: float, pose: Transform, vx: float, vy: float) -> bool:
        start = self._start = self._start or (t, pose.x, pose.y)
        self._velocities.append(complex(vx, vy))
        if not 0 <= t - start[0] < TWIST_STRETCH or len(self._velocities) > 1000:
            if t > start[0]:
                seen = complex(pose.x - start[1], pose.y - start[2]) / (t - start[0])
                told = sum(self._velocities) / len(self._velocities)
                if abs(seen) > 0.2:  # m/s; at rest any frame gives zero
                    self._doubt += 0.25 * ((abs(told - seen) > 0.1 + 0.3 * abs(seen)) - self._doubt)
            self._start, self._velocities = (t, pose.x, pose.y), [complex(vx, vy)]
        return self._doubt < 0.5


def orientation_of(kind: str, message: Any) -> Transform | None:
    """A heading's message as a rotation from east, north and up. None if it holds none."""
    if kind == COMPASS:
        yaw = math.radians(90.0 - message.data)
        return Transform.from_angles(0, 0, 0, 0, 0, yaw) if math.isfinite(yaw) else None
    if kind != IMU:
        return Transform.of(None, message.quaternion)
    turn = message.orientation
    if message.orientation_covariance[0] < 0 or not (turn.x or turn.y or turn.z or turn.w):
        return None
    return Transform.of(None, turn)


def has_fix(fix: Any) -> bool:
    return (
        fix.status.status >= 0
        and math.isfinite(fix.latitude + fix.longitude)
        and bool(fix.latitude or fix.longitude)
    )


def geographic_columns(fix: Any, orientation: Transform, antenna: Vector) -> dict[str, float]:
    """The platform's pose, from its orientation and the fix of an antenna at that place on it."""
    east, north, _ = orientation.turn(antenna)
    roll, pitch, yaw = orientation.angles()
    lon = fix.longitude - east / (METRES_PER_DEGREE * math.cos(math.radians(fix.latitude)))
    return {
        "lat": fix.latitude - north / METRES_PER_DEGREE,
        "lon": math.remainder(lon, 360.0),
        "heading_deg": (90.0 - math.degrees(yaw)) % 360.0,
        "roll": roll,
        "pitch": pitch,
    }
