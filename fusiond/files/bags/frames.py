"""Rigid transforms, their histories, and tf's tree of them."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

MAX_FRAMES = 4096
MAX_SAMPLES = 20_000  # of one transform
MAX_HOLD = 1.0  # s for which a moving transform is taken to stay as last seen

# Names by REP 105 and by custom.
_WORLD_FRAME = re.compile(r"(.*[/_])?(odom|map|world|earth|utm|enu|camera_init)([/_].*)?", re.IGNORECASE)
BASE_FRAME = re.compile(r"(.*[/_])?base(_link|_footprint)?")

Vector = tuple[float, float, float]


class Transform(NamedTuple):
    """Where a child frame lies in its parent: a shift, and a unit quaternion."""

    x: float = 0.0
    y: float = 0.0
    z: float = 0.0
    qx: float = 0.0
    qy: float = 0.0
    qz: float = 0.0
    qw: float = 1.0

    @classmethod
    def of(cls, shift: Any, turn: Any) -> "Transform":
        """From ROS's point and quaternion. A quaternion of zeros, which many nodes send, is no rotation."""
        x, y, z = (shift.x, shift.y, shift.z) if shift else (0.0, 0.0, 0.0)
        norm = math.hypot(turn.x, turn.y, turn.z, turn.w)
        return (
            cls(x, y, z, turn.x / norm, turn.y / norm, turn.z / norm, turn.w / norm) if norm else cls(x, y, z)
        )

    @classmethod
    def from_angles(cls, x: float, y: float, z: float, roll: float, pitch: float, yaw: float) -> "Transform":
        return (
            cls(x, y, z, 0.0, 0.0, math.sin(yaw / 2), math.cos(yaw / 2))
            @ cls(qy=math.sin(pitch / 2), qw=math.cos(pitch / 2))
            @ cls(qx=math.sin(roll / 2), qw=math.cos(roll / 2))
        )

    def __matmul__(self, inner: "Transform") -> "Transform":
        x, y, z, a, b, c, w = self
        dx, dy, dz = self.turn(inner[:3])
        d, e, f, v = inner[3:]
        return Transform(
            x + dx,
            y + dy,
            z + dz,
            w * d + a * v + b * f - c * e,
            w * e - a * f + b * v + c * d,
            w * f + a * e - b * d + c * v,
            w * v - a * d - b * e - c * f,
        )

    def turn(self, vector: Vector) -> Vector:
        # v + 2w (q x v) + 2 q x (q x v)
        (x, y, z), (a, b, c, w) = vector, self[3:]
        tx, ty, tz = 2 * (b * z - c * y), 2 * (c * x - a * z), 2 * (a * y - b * x)
        return x + w * tx + b * tz - c * ty, y + w * ty + c * tx - a * tz, z + w * tz + a * ty - b * tx

    def inverse(self) -> "Transform":
        back = Transform(qx=-self.qx, qy=-self.qy, qz=-self.qz, qw=self.qw)
        return back @ Transform(-self.x, -self.y, -self.z)

    def apply(self, points: NDArray[Any]) -> NDArray[np.float64]:
        """The child's points, one (x, y, z) a row, in the parent frame."""
        axes = np.array([self.turn(axis) for axis in ((1, 0, 0), (0, 1, 0), (0, 0, 1))], float)
        return np.asarray(points @ axes + self[:3])

    def angles(self) -> Vector:
        """Roll, pitch and yaw."""
        forward, left, up = self.turn((1, 0, 0)), self.turn((0, 1, 0)), self.turn((0, 0, 1))
        level = math.hypot(forward[0], forward[1])
        pitch = math.atan2(-forward[2], level)
        if level < 1e-6:  # straight up or down, where roll and yaw are one
            return 0.0, pitch, math.atan2(-left[0], left[1])
        return math.atan2(left[2], up[2]), pitch, math.atan2(forward[1], forward[0])

    def towards(self, other: "Transform", share: float) -> "Transform":
        if sum(a * b for a, b in zip(self[3:], other[3:], strict=True)) < 0:  # q and -q are one rotation
            other = Transform(*other[:3], *(-part for part in other[3:]))
        mixed = [a + share * (b - a) for a, b in zip(self, other, strict=True)]
        norm = math.hypot(*mixed[3:])
        return Transform(*mixed[:3], *(part / norm for part in mixed[3:]))

    def is_near(self, other: "Transform", metres: float, radians: float) -> bool:
        cosine = abs(sum(a * b for a, b in zip(self[3:], other[3:], strict=True)))
        return math.dist(self[:3], other[:3]) <= metres and cosine >= math.cos(radians / 2)


IDENTITY = Transform()


class History:
    """One transform over the last `horizon` seconds. Until it changes, it holds at all times."""

    def __init__(self, horizon: float) -> None:
        self.moves = False
        self.times: list[float] = []
        self.samples: list[Transform] = []
        self._horizon = horizon

    def add(self, t: float, sample: Transform) -> None:
        times, samples = self.times, self.samples
        if not math.isfinite(sum(sample)):
            return
        if samples and not self.moves:
            self.moves = not sample.is_near(samples[0], 1e-5, 1e-5)
            if not self.moves and len(samples) > 1:
                times[-1] = t
                return
        if times and t < times[-1] - self._horizon:  # the clock was reset
            del times[:], samples[:]
        at = bisect_left(times, t)
        times.insert(at, t)
        samples.insert(at, sample)
        if len(times) % 64 == 0:
            stale = max(bisect_left(times, t - self._horizon) - 1, len(times) - MAX_SAMPLES, 0)
            del times[:stale], samples[:stale]

    def at(self, t: float, hold: float = MAX_HOLD) -> Transform | None:
        times, samples = self.times, self.samples
        if not self.moves:
            return samples[0] if samples else None
        after = bisect_left(times, t)
        if after in (0, len(times)) or times[after] == t:
            nearest = min(after, len(times) - 1)
            return samples[nearest] if abs(times[nearest] - t) <= hold else None
        start, end = times[after - 1], times[after]
        if min(t - start, end - t) > MAX_HOLD and samples[after - 1] != samples[after]:
            return None
        return samples[after - 1].towards(samples[after], (t - start) / (end - start))


class Link(NamedTuple):
    parent: str
    history: History
    static: bool


class FrameTree:
    def __init__(self, horizon: float) -> None:
        self.links: dict[str, Link] = {}  # by child
        self._horizon = horizon

    def add(self, parent: str, child: str, t: float, transform: Transform, static: bool) -> None:
        link = self.links.get(child)
        if static or not link or link.parent != parent:
            if child in self.ancestry(parent) or (not link and len(self.links) >= MAX_FRAMES):
                return
            link = self.links[child] = Link(parent, History(self._horizon), static)
        link.history.add(t, transform)

    def ancestry(self, frame: str) -> Iterator[str]:
        """The frame, its parent, and so on to the root."""
        yield frame
        while link := self.links.get(frame):
            frame = link.parent
            yield frame

    def path(self, target: str, source: str) -> tuple[list[str], list[str]] | None:
        """The frames below their common ancestor, from each of the two upwards. None if there is none."""
        down, up = list(self.ancestry(target)), list(self.ancestry(source))
        if down[-1] != up[-1]:
            return None
        while down and up and down[-1] == up[-1]:
            del down[-1], up[-1]
        return down, up

    def find(self, target: str, source: str, t: float, hold: float = MAX_HOLD) -> Transform | None:
        """Where `source` lies in `target` at time t."""
        if (path := self.path(target, source)) is None:
            return None
        sides = []
        for frames in path:
            side = IDENTITY
            for frame in frames:
                if (step := self.links[frame].history.at(t, hold)) is None:
                    return None
                side = step if side is IDENTITY else step @ side
            sides.append(side)
        return sides[1] if sides[0] is IDENTITY else sides[0].inverse() @ sides[1]


def is_world(frame: str) -> bool:
    return bool(_WORLD_FRAME.fullmatch(frame))


def frame_name(frame_id: str) -> str:
    """Old tf put a slash in front."""
    return frame_id.strip().lstrip("/")
