"""Tells jumps and noise in a stream of poses from the platform's motion."""

import math
from typing import NamedTuple

from fusiond.config.tracker import TrackerConfig
from fusiond.messages import Pose
from fusiond.models.algebra import wrap

MEMORY = 50  # poses over which noise is averaged
WARM_UP = 5  # poses before a jump can be told from noise
JUMP_DEVIATIONS = 6.0
LEVER = 10.0  # a turn counts as the shift that it causes at this many times `least_pose_jump`


class PoseNoise(NamedTuple):
    position: float = 0.0  # m^2 on each axis
    yaw: float = 0.0  # rad^2


class JumpFinder:
    """Follows the surprise in each pose: how far it is from where the two before it were heading."""

    def __init__(self) -> None:
        self.noise = PoseNoise()
        self._before: Pose | None = None
        self._last: Pose | None = None
        self._count = 0
        self._surprise = self._jump = (0.0, 0.0, 0.0)
        self._square = self._yaw_square = 0.0  # mean of the surprise squared
        self._product = self._yaw_product = 0.0  # mean of its product with the one before

    def examine(self, pose: Pose, settings: TrackerConfig) -> Pose | None:
        """Takes the next pose. If it is a jump, returns the pose that the motion so far leads to."""
        before, last = self._before, self._last
        self._before, self._last = last, pose
        if not before or not last or max(pose.t - last.t, last.t - before.t) > settings.max_pose_age:
            return None
        dt, earlier = pose.t - last.t, last.t - before.t
        ratio = dt / earlier
        if ratio > JUMP_DEVIATIONS:  # two poses so close together give no heading
            return None
        dx, dy = pose.x - last.x - ratio * (last.x - before.x), pose.y - last.y - ratio * (last.y - before.y)
        turn = wrap(pose.yaw - last.yaw - ratio * wrap(last.yaw - before.yaw))
        least = settings.least_pose_jump + 0.5 * settings.platform_acceleration * dt * (dt + earlier)
        gain = JUMP_DEVIATIONS * max(ratio, 1.0)
        jumped = math.hypot(dx, dy) > least + gain * math.sqrt(self._square) or (
            abs(turn) > least / (LEVER * settings.least_pose_jump) + gain * math.sqrt(self._yaw_square)
        )
        # The same surprise twice running is a change of speed.
        repeated = dx * self._jump[0] + dy * self._jump[1] + turn * self._jump[2] > 0.0
        self._jump = (0.0, 0.0, 0.0)
        if jumped and not repeated and self._count >= WARM_UP:
            self._jump = dx, dy, turn
            c, s = math.cos(turn), math.sin(turn)
            vx, vy = c * pose.vx + s * pose.vy, c * pose.vy - s * pose.vx
            self._last = pose._replace(x=pose.x - dx, y=pose.y - dy, yaw=pose.yaw - turn, vx=vx, vy=vy)
            return self._last
        self._learn(dx, dy, turn)
        return None

    def _learn(self, dx: float, dy: float, turn: float) -> None:
        self._count += 1
        gain, (last_x, last_y, last_turn) = 1.0 / min(self._count, MEMORY), self._surprise
        self._surprise = dx, dy, turn
        self._square += gain * (0.5 * (dx * dx + dy * dy) - self._square)
        self._yaw_square += gain * (turn * turn - self._yaw_square)
        self._product += gain * (0.5 * (dx * last_x + dy * last_y) - self._product)
        self._yaw_product += gain * (turn * last_turn - self._yaw_product)
        # White noise makes that product -4 times its variance; a manoeuvre makes it positive.
        self.noise = PoseNoise(max(-0.25 * self._product, 0.0), max(-0.25 * self._yaw_product, 0.0))
