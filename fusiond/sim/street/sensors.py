"""What a 3-D lidar, a 2-D laser scanner and a radar return from the street."""

import math
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fusiond.config.section import Coordinate, NonNegative, Positive, Section
from fusiond.sim.street.geometry import NOTHING, Floats, Hits, cast
from fusiond.sim.street.layout import WALL_Y
from fusiond.sim.street.shapes import SHAPES
from fusiond.sim.street.world import Platform, Snapshot, rotation

Angle = Annotated[float, Field(ge=-6.2832, le=6.2832)]
HalfAngle = Annotated[float, Field(gt=0, le=math.pi)]
Share = Annotated[float, Field(ge=0, le=1)]

REFERENCE_RANGE = 20.0  # m, at which a shape gives its `radar_points`
RADAR_DEPTH = 0.25  # m; the mean distance behind a vehicle's skin from which an echo comes
CLUTTER_SPEED = 10.0  # m/s


class Viewpoint(NamedTuple):
    """A sensor in the street's frame."""

    origin: Floats
    axes: Floats  # as columns
    velocity: complex


class Sensor(Section):
    """Its mount is on the platform, whose origin is on the ground. A positive pitch looks down."""

    x: Coordinate = 0.0
    y: Coordinate = 0.0
    z: Positive = 0.5
    roll: Angle = 0.0
    pitch: Angle = 0.0
    yaw: Angle = 0.0
    rate: Annotated[float, Field(gt=0, le=1000)] = 10.0  # scans a second
    max_range: Annotated[float, Field(gt=0, le=110)] = 80.0
    half_angle: HalfAngle = math.pi
    elevations: tuple[Angle, Angle] = (0.0, 0.0)  # the lowest and highest that it sees
    range_std: NonNegative = 0.02

    def config(self) -> dict[str, Any]:
        """What its user would write in `[sensors.NAME]`."""
        return {
            "kind": "lidar",
            "reports": "points",
            "mount": self.model_dump(include={"x", "y", "z", "roll", "pitch", "yaw"}),
            "fov": {"max_range": self.max_range, "half_angle": self.half_angle},
        }

    def scan(self, snapshot: Snapshot, random: np.random.Generator) -> dict[str, Any]:
        """A message, but for `sensor` and `t`."""
        raise NotImplementedError

    def viewpoint(self, platform: Platform) -> Viewpoint:
        attitude = rotation(*platform.angles)
        arm = attitude @ [self.x, self.y, self.z]
        velocity = platform.velocity + 1j * platform.yaw_rate * complex(*arm[:2])
        return Viewpoint(
            platform.position + arm, attitude @ rotation(self.roll, self.pitch, self.yaw), velocity
        )

    def visible_shares(self, snapshot: Snapshot, bodies: NDArray[np.intp]) -> Floats:
        """How much of each body's width is in view and not hidden, at the best of three heights."""
        view = self.viewpoint(snapshot.platform)
        along, up = np.meshgrid(np.linspace(-0.4, 0.4, 5), [-0.25, 0.0, 0.25])
        size, centre = snapshot.sizes[bodies, :, None, None], snapshot.centres[bodies, :, None, None]
        reach = along * np.where(size[:, 0] > 1, size[:, 0], size[:, 0] / 3)  # a person fills little of a box
        reach = reach * np.exp(1j * snapshot.yaws[bodies, None, None])
        points = np.stack(
            [centre[:, 0] + reach.real, centre[:, 1] + reach.imag, centre[:, 2] + up * size[:, 2]], -1
        )
        _, phi, elevation = _polar((points.reshape(-1, 3) - view.origin) @ view.axes)
        rays = _directions(phi, elevation.clip(*self.elevations))
        hits = self._cast(snapshot, view, rays, np.zeros(len(rays)))
        seen = (hits.solid >= 0) & (snapshot.bodies[hits.solid] == np.repeat(bodies, along.size))
        seen &= abs(phi) <= self.half_angle
        return np.asarray(seen.reshape(-1, *along.shape).mean(axis=2).max(axis=1))

    def _cast(self, snapshot: Snapshot, view: Viewpoint, rays: Floats, chances: Floats) -> Hits:
        """`rays` are in the sensor's frame."""
        return cast(
            snapshot.terrain, snapshot.solids, view.origin, _turned(rays, view.axes), chances, self.max_range
        )


class _Scanner(Sensor):
    columns: Annotated[int, Field(ge=2, le=8192)] = 1024  # bearings in a scan
    dropout: Share = 0.02  # of returns

    @property
    def _phi_step(self) -> float:
        return 2 * self.half_angle / self.columns

    @cached_property
    def _bearings(self) -> Floats:
        return -self.half_angle + self._phi_step * (np.arange(self.columns) + 0.5)

    def _ranges(self, snapshot: Snapshot, rays: Floats, random: np.random.Generator) -> tuple[Floats, Hits]:
        """Zero where nothing returns."""
        hits = self._cast(snapshot, self.viewpoint(snapshot.platform), rays, random.random(len(rays)))
        returned = (hits.solid != NOTHING) & (random.random(len(rays)) >= self.dropout)
        return returned * abs(hits.distance + self.range_std * random.standard_normal(len(rays))), hits


class Lidar(_Scanner):
    """Evenly spaced beams. A sweep is taken in one instant."""

    z: Positive = 2.0
    beams: Annotated[int, Field(ge=1, le=256)] = 32
    elevations: tuple[Angle, Angle] = (-0.43, 0.17)
    organised: bool = False  # a ray without a return gives a point of zeros, as many drivers have it

    @cached_property
    def _rays(self) -> Floats:
        phi, elevation = np.meshgrid(self._bearings, np.linspace(*self.elevations, self.beams))
        return _directions(phi.ravel(), elevation.ravel())

    def sweep(
        self, snapshot: Snapshot, random: np.random.Generator
    ) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """Points in the sensor's frame, and for each the index of its body, or GROUND or NOTHING."""
        ranges, hits = self._ranges(snapshot, self._rays, random)
        points = (self._rays * ranges[:, None]).astype("<f4")
        bodies = np.where(
            ranges > 0, np.where(hits.solid < 0, hits.solid, snapshot.bodies[hits.solid]), NOTHING
        )
        return (
            (points, bodies) if self.organised else (points.compress(ranges > 0, axis=0), bodies[ranges > 0])
        )

    def scan(self, snapshot: Snapshot, random: np.random.Generator) -> dict[str, Any]:
        return {"points": self.sweep(snapshot, random)[0].tobytes()}


class Laser(_Scanner):
    """One plane of beams."""

    max_range: Annotated[float, Field(gt=0, le=110)] = 40.0
    half_angle: HalfAngle = 2.356
    columns: Annotated[int, Field(ge=2, le=8192)] = 1080

    def scan(self, snapshot: Snapshot, random: np.random.Generator) -> dict[str, Any]:
        ranges, _ = self._ranges(snapshot, _directions(self._bearings, np.zeros(self.columns)), random)
        return {
            "ranges": ranges.round(3).tolist(),
            "phi_start": float(self._bearings[0]),
            "phi_step": self._phi_step,
        }


class Radar(Sensor):
    """Points spread over what it sees, with the Doppler of wheels and limbs, mirror images and noise."""

    rate: Annotated[float, Field(gt=0, le=1000)] = 13.0
    half_angle: HalfAngle = 1.05
    elevations: tuple[Angle, Angle] = (-0.25, 0.25)
    range_std: Positive = 0.12
    phi_std: Positive = 0.012
    rho_dot_std: Positive = 0.1
    density: Annotated[float, Field(ge=0, le=100)] = 1.0  # scales the number of real echoes
    wall_points: Annotated[float, Field(ge=0, le=10_000)] = 40.0  # tried in a scan, at density 1
    mirror_share: Share = 0.08  # of the echoes of moving things, seen again behind a wall
    clutter: Annotated[float, Field(ge=0, le=10_000)] = 2.0  # false points a scan

    def config(self) -> dict[str, Any]:
        std = {"rho": self.range_std, "phi": self.phi_std, "rho_dot": self.rho_dot_std}
        return super().config() | {"kind": "radar", "std": std}

    def scan(self, snapshot: Snapshot, random: np.random.Generator) -> dict[str, Any]:
        view = self.viewpoint(snapshot.platform)
        points, velocities = self._echoes(snapshot, view, random)
        images, image_velocities = self._mirror_images(snapshot, view, points, velocities, random)
        sight = np.concatenate([points, images]) - view.origin
        relative = np.concatenate([velocities, image_velocities]) - view.velocity
        rho, phi, elevation = _polar(sight @ view.axes)
        rho_dot = (sight[:, 0] * relative.real + sight[:, 1] * relative.imag) / rho
        real = np.column_stack([rho, phi, rho_dot, elevation])
        real = random.normal(real, (self.range_std, self.phi_std, self.rho_dot_std, 2 * self.phi_std))
        low = (1.0, -self.half_angle, -CLUTTER_SPEED, self.elevations[0])
        high = (self.max_range, self.half_angle, CLUTTER_SPEED, self.elevations[1])
        rows = random.permutation(
            np.concatenate([real, random.uniform(low, high, (random.poisson(self.clutter), 4))])
        )
        rows = rows[(rows[:, 0] > 0) & (rows[:, 0] <= self.max_range) & (abs(rows[:, 1]) <= self.half_angle)]
        return dict(zip(("rho", "phi", "rho_dot", "elevation"), rows.round(4).T.tolist(), strict=True))

    def _echoes(
        self, snapshot: Snapshot, view: Viewpoint, random: np.random.Generator
    ) -> tuple[Floats, NDArray[np.complex128]]:
        """The points that reflect, and their velocities."""
        # Rays go to random points of each body's parts, and end on whatever is first in their way.
        distance = np.linalg.norm(snapshot.centres - view.origin, axis=1)
        expected = np.array([SHAPES[kind].radar_points for kind in snapshot.kinds.tolist()])
        expected = self.density * expected * np.minimum(REFERENCE_RANGE / distance, 2.0)
        bulk = np.cbrt(snapshot.solids["half"].prod(axis=1))
        share = bulk / np.bincount(snapshot.bodies, bulk)[snapshot.bodies]
        parts = np.repeat(np.arange(len(share)), random.poisson(expected[snapshot.bodies] * share))
        solids = snapshot.solids[parts]
        inside = random.uniform(-1, 1, (len(parts), 3)) * solids["half"]
        turned = (inside[:, 0] + 1j * inside[:, 1]) * (solids["cos"] + 1j * solids["sin"])
        targets = solids["centre"] + np.column_stack([turned.real, turned.imag, inside[:, 2]])
        _, phi, elevation = _polar((targets - view.origin) @ view.axes)
        sweeping = random.poisson(self.density * self.wall_points)
        phi = np.append(phi, random.uniform(-self.half_angle, self.half_angle, sweeping))
        elevation = np.append(elevation, random.uniform(*self.elevations, sweeping))

        rays = _directions(phi, elevation)
        hits = self._cast(snapshot, view, rays, random.random(len(rays)))
        body = snapshot.bodies[hits.solid]
        wanted = np.append(
            body[: len(parts)] == snapshot.bodies[parts], snapshot.kinds[body[len(parts) :]] == "wall"
        )
        kept = wanted & (hits.solid >= 0) & (elevation == elevation.clip(*self.elevations))
        solid, body = hits.solid[kept], body[kept]
        depth = np.minimum(random.exponential(RADAR_DEPTH, len(solid)), snapshot.solids["half"][solid, 1])
        depth *= snapshot.kinds[body] != "wall"
        points = view.origin + _turned(rays[kept], view.axes) * (hits.distance[kept] + depth)[:, None]
        ratio = np.where(
            snapshot.wheels[solid], random.uniform(0, 2, len(solid)), snapshot.speed_ratios[solid]
        )
        return points, snapshot.velocities[body] * ratio

    def _mirror_images(
        self,
        snapshot: Snapshot,
        view: Viewpoint,
        points: Floats,
        velocities: NDArray[np.complex128],
        random: np.random.Generator,
    ) -> tuple[Floats, NDArray[np.complex128]]:
        """Moving echoes reflected in the nearer row of house fronts, where a wall is in sight."""
        chosen = (velocities != 0) & (random.random(len(points)) < self.mirror_share)
        images = points[chosen]
        images[:, 1] = 2 * np.copysign(WALL_Y, images[:, 1]) - images[:, 1]
        rays = _directions(*_polar((images - view.origin) @ view.axes)[1:])
        hits = self._cast(snapshot, view, rays, np.zeros(len(rays)))
        mirrored = (hits.solid >= 0) & (snapshot.kinds[snapshot.bodies[hits.solid]] == "wall")
        return images[mirrored], velocities[chosen][mirrored].conj()


def _turned(rays: Floats, axes: Floats) -> Floats:
    # Not `@`: on a whole sweep BLAS would start threads, which then spin.
    return np.asarray(np.einsum("ij,kj->ik", rays, axes))


def _polar(points: Floats) -> tuple[Floats, Floats, Floats]:
    x, y, z = points.T
    return np.linalg.norm(points, axis=1), np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))


def _directions(phi: Floats, elevation: Floats) -> Floats:
    level = np.cos(elevation)
    return np.column_stack([level * np.cos(phi), level * np.sin(phi), np.sin(elevation)])
