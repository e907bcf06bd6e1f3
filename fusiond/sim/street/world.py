"""The street at any time. It is a function of the time alone, so it can be asked in any order."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusiond.jit import Table
from fusiond.sim.street.geometry import KERB_Y, SOLID, STREET_LENGTH, Floats, Terrain, ground_height
from fusiond.sim.street.layout import CROSSING, WALKING, lay_out
from fusiond.sim.street.shapes import SHAPES, Part
from fusiond.sim.world import Points

GREEN_TIME, SPEED_CHANGE_TIME = 28.0, 5.0  # s
CROSSING_TIME = 12.0  # s
GREEN_AT_START = 8.0  # s for which the light has been green when the scene begins
SWAY_LENGTH, WALKING_SWAY_LENGTH = 120.0, 30.0  # m travelled in one sway
STRIDE = 1.4  # m, of two steps
ROADSIDE = -1j * (KERB_Y + 0.3)  # where a fixed platform stands
_STEP = 1e-4  # s, for derivatives


def rotation(roll: float, pitch: float, yaw: float) -> Floats:
    """Rz(yaw) Ry(pitch) Rx(roll)."""
    (cr, cp, cy), (sr, sp, sy) = np.cos([roll, pitch, yaw]), np.sin([roll, pitch, yaw])
    about_z = np.array([[cy, -sy, 0], [sy, cy, 0], [0, 0, 1]])
    return np.asarray(
        about_z @ [[cp, 0, sp], [0, 1, 0], [-sp, 0, cp]] @ [[1, 0, 0], [0, cr, -sr], [0, sr, cr]]
    )


class Platform(NamedTuple):
    position: Floats  # x, y and z of its origin, which is on the ground
    angles: tuple[float, float, float]  # roll, pitch and yaw
    velocity: complex = 0j
    yaw_rate: float = 0.0


@dataclass(frozen=True)
class Snapshot:
    """One time. Each body stands at the repeat of its place that is nearest to the platform."""

    terrain: Terrain
    platform: Platform
    # One for each body:
    ids: NDArray[np.int64]
    kinds: NDArray[np.str_]
    sizes: Floats
    centres: Floats
    yaws: Floats
    velocities: Points
    # One for each solid:
    solids: Table
    bodies: NDArray[np.intp]
    speed_ratios: Floats  # its speed over its body's
    wheels: NDArray[np.bool_]


class World:
    """Traffic drives for GREEN_TIME, then waits for `wait` seconds while people cross."""

    def __init__(
        self,
        random: np.random.Generator,
        *,
        moving: bool,
        traffic: float,
        grade: float,
        wait: float,
        yaw: float,
    ) -> None:
        """`yaw` is a fixed platform's."""
        self.terrain = Terrain(float(grade), grade * random.uniform(-0.4, 0.4), random.random())
        self._moving, self._cycle, self._yaw = moving, GREEN_TIME + wait, yaw
        placements = lay_out(random, traffic)[0 if moving else 1 :]
        self._kinds, self._sizes, self._start, self._schedule, self._travel, self._sway = (
            np.array(column) for column in zip(*placements, strict=True)
        )
        self._sway_length = np.where(self._schedule == WALKING, WALKING_SWAY_LENGTH, SWAY_LENGTH)
        self._gait = random.uniform(0, math.tau, len(placements))
        parts = [SHAPES[placement.kind].parts for placement in placements]
        self._bodies = np.repeat(np.arange(len(parts)), [len(some) for some in parts])
        self._parts = np.rec.fromrecords([part for some in parts for part in some], names=Part._fields)  # type: ignore[call-overload]

    def platform(self, t: float) -> Platform:
        if not self._moving:
            height = ground_height(self.terrain, ROADSIDE.real, ROADSIDE.imag)
            return Platform(np.array([ROADSIDE.real, ROADSIDE.imag, height]), (0.0, 0.0, self._yaw))
        (place, facing, _), (later, facing_later, _) = self._paths(t), self._paths(t + _STEP)
        wheels = place[0] + facing[0] * np.array([1.35, -1.35, 0.8j, -0.8j])
        front, rear, left, right = ground_height(self.terrain, wheels.real, wheels.imag)
        angles = math.atan((left - right) / 1.6), math.atan((rear - front) / 2.7), np.angle(facing[0])
        position = np.array([place[0].real, place[0].imag, (front + rear) / 2])
        turn = float(np.angle(facing_later[0] / facing[0]))
        return Platform(position, angles, (later[0] - place[0]) / _STEP, turn / _STEP)

    def at(self, t: float) -> Snapshot:
        platform = self.platform(t)
        place, facing, travelled = self._paths(t)
        velocity = (self._paths(t + _STEP)[0] - place) / _STEP
        repeat = np.round((place.real - platform.position[0]) / STREET_LENGTH).astype(int)
        place = place - repeat * STREET_LENGTH
        front, rear = (
            ground_height(self.terrain, end.real, end.imag)
            for end in (place + 0.3 * self._sizes[:, 0] * facing, place - 0.3 * self._sizes[:, 0] * facing)
        )
        long = self._sizes[:, 0] > 1.0  # people stay upright on a kerb
        grade, floor = long * (front - rear) / (0.6 * self._sizes[:, 0]), (front + rear) / 2
        # A limb swings out as the walk gets going, and is at rest when its body is.
        gait, striding = self._gait + math.tau * travelled / STRIDE, np.minimum(abs(velocity), 1.0)

        part, body = self._parts, self._bodies
        size, swing = self._sizes[body], part.swing * striding[body]
        ahead = part.x * size[:, 0] + swing * STRIDE / math.tau * np.sin(gait[body])
        centre = place[body] + facing[body] * (ahead + 1j * part.y * size[:, 1])
        height = floor[body] + grade[body] * ahead + (part.bottom + part.top) / 2 * size[:, 2]
        solids = np.empty(len(body), SOLID)
        solids["centre"] = np.column_stack([centre.real, centre.imag, height])
        solids["half"] = size * np.column_stack([part.length, part.width, part.top - part.bottom]) / 2
        solids["cos"], solids["sin"], solids["grade"] = facing[body].real, facing[body].imag, grade[body]
        solids["squareness"], solids["opacity"] = part.squareness, part.opacity
        return Snapshot(
            self.terrain,
            platform,
            ids=np.arange(len(place)) + 1 + len(place) * (2 * abs(repeat) - (repeat < 0)),
            kinds=self._kinds,
            sizes=self._sizes,
            centres=np.column_stack([place.real, place.imag, floor + self._sizes[:, 2] / 2]),
            yaws=np.angle(facing),
            velocities=velocity,
            solids=solids,
            bodies=body,
            speed_ratios=1 + swing * np.cos(gait[body]),
            wheels=part.wheel,
        )

    def _paths(self, t: float) -> tuple[Points, Points, Floats]:
        """Each body's place, the unit vector that it faces along, and how far it has come."""
        cycles, into = divmod(t + GREEN_AT_START, self._cycle)
        driven = cycles + _eased(into, GREEN_TIME, SPEED_CHANGE_TIME)
        crossed, returning = _eased(into - GREEN_TIME, CROSSING_TIME, 1.0), cycles % 2 == 1
        progress = np.array([0.0, driven, t, 1 - crossed if returning else crossed])[self._schedule]
        travelled = progress * abs(self._travel)
        turn = math.tau * travelled / self._sway_length
        # Both terms are zero, and flat, at the places where traffic waits.
        sway = self._sway * (1 - np.cos(turn)) / 2
        tangent = self._travel / abs(self._travel) + self._sway * np.sin(turn) * math.pi / self._sway_length
        tangent[self._schedule == CROSSING] *= -1 if returning else 1
        return self._start + progress * self._travel + sway, tangent / abs(tangent), travelled


def _eased(t: float, duration: float, ramp: float) -> float:
    """From 0 to 1 in `duration`, at a speed that rises and falls evenly for `ramp` at either end."""
    t = min(max(t, 0.0), duration)
    rising, falling = min(t, ramp), max(t - duration + ramp, 0.0)
    return (t - rising + (rising**2 - falling**2) / (2 * ramp)) / (duration - ramp)
