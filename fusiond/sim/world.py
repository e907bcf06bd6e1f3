"""What is really there. Points and velocities are complex numbers, x + iy."""

import cmath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.complex128]

TICK = 0.1  # s; objects appear, vanish and change manoeuvre only at its multiples
MEAN_LIFETIME = 50.0  # s, unless the object leaves the scene first
MANOEUVRE_TIME = (1.0, 5.0)  # s
TURN_SHARE, SPEED_CHANGE_SHARE = 0.25, 0.2  # of manoeuvres; the rest cruise
MAX_TURN_RATE = 0.8  # rad/s
MAX_LATERAL_ACCELERATION = 5.0  # m/s^2
ACCELERATION = (-4.0, 2.5)  # m/s^2
FIRST_SPEED, TOP_SPEED = 12.0, 16.0  # m/s
PLATFORM_SPEED, PLATFORM_TURN_RATE = 5.0, 0.1  # m/s, rad/s


class Body(NamedTuple):
    """The platform, or a sensor on it, in the world frame."""

    position: complex = 0j
    velocity: complex = 0j
    yaw: float = 0.0
    yaw_rate: float = 0.0

    def carrying(self, x: float, y: float, yaw: float) -> "Body":
        """The body that is mounted on this one."""
        arm = complex(x, y) * cmath.rect(1, self.yaw)
        swing = 1j * self.yaw_rate * arm
        return Body(self.position + arm, self.velocity + swing, self.yaw + yaw, self.yaw_rate)


class Objects(NamedTuple):
    ids: NDArray[np.int64]
    position: Points
    velocity: Points


def scatter(random: np.random.Generator, count: int, radius: float) -> Points:
    """Points spread evenly over a disc around the origin."""
    return np.asarray(radius * np.sqrt(random.random(count)) * np.exp(2j * np.pi * random.random(count)))


class World:
    """A constant number of objects within `radius` of the platform; each that goes is replaced."""

    def __init__(self, random: np.random.Generator, count: int, radius: float, moving: bool) -> None:
        self._random, self._radius, self._moving = random, radius, moving
        self._ticks = self._births = 0
        self._ids = np.zeros(count, np.int64)
        self._position = np.zeros(count, np.complex128)
        self._speed, self._heading, self._turn_rate, self._acceleration, self._until = np.zeros((5, count))
        self._renew(np.arange(count))

    def platform(self, t: float) -> Body:
        if not self._moving:
            return Body()
        ahead = cmath.rect(1, PLATFORM_TURN_RATE * t)
        position = 1j * (1 - ahead) * PLATFORM_SPEED / PLATFORM_TURN_RATE
        return Body(position, PLATFORM_SPEED * ahead, cmath.phase(ahead), PLATFORM_TURN_RATE)

    def objects(self, t: float) -> Objects:
        """The objects t seconds into the scene. t must not fall; asking does not alter the scene."""
        while (self._ticks + 1) * TICK <= t + 1e-7:
            self._position, self._speed, self._heading = self._moved(TICK)
            self._ticks += 1
            outside = abs(self._position - self.platform(self._ticks * TICK).position) > self._radius
            vanished = self._random.random(len(outside)) < TICK / MEAN_LIFETIME
            self._renew(np.flatnonzero(outside | vanished))
        position, speed, heading = self._moved(t - self._ticks * TICK)
        return Objects(self._ids.copy(), position, speed * np.exp(1j * heading))

    def _moved(self, dt: float) -> tuple[Points, NDArray[np.float64], NDArray[np.float64]]:
        # Exact, because an object either turns or changes speed, never both.
        turn, gain = self._turn_rate * dt, self._acceleration * dt
        chord = (self._speed + gain / 2) * dt * np.sinc(turn / (2 * np.pi))
        position = self._position + chord * np.exp(1j * (self._heading + turn / 2))
        return position, self._speed + gain, self._heading + turn

    def _renew(self, gone: NDArray[np.intp]) -> None:
        """Replaces the objects that are gone, and settles what everyone does until the next tick."""
        random, now = self._random, self._ticks * TICK
        if count := len(gone):
            self._ids[gone] = self._births + 1 + np.arange(count)
            self._births += count
            self._position[gone] = self.platform(now).position + scatter(random, count, self._radius)
            self._speed[gone] = random.uniform(0, FIRST_SPEED, count)
            self._heading[gone] = random.uniform(-np.pi, np.pi, count)
            self._until[gone] = now
        due = np.flatnonzero(self._until <= now)
        if count := len(due):
            choice = random.random(count)
            sharpest = np.minimum(MAX_TURN_RATE, MAX_LATERAL_ACCELERATION / (self._speed[due] + 1e-9))
            self._turn_rate[due] = (choice < TURN_SHARE) * random.uniform(-sharpest, sharpest)
            self._acceleration[due] = (choice > 1 - SPEED_CHANGE_SHARE) * random.uniform(*ACCELERATION, count)
            self._until[due] = now + random.uniform(*MANOEUVRE_TIME, count)
        self._acceleration = self._acceleration.clip(-self._speed / TICK, (TOP_SPEED - self._speed) / TICK)
