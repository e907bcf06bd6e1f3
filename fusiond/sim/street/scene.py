"""A street's settings, and the messages, truth and configuration that follow from them."""

import cmath
import heapq
import math
from collections.abc import Iterator
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import orjson
from pydantic import Field

from fusiond.sim.scenario import Message, Scenario
from fusiond.sim.street.sensors import Angle, Laser, Lidar, Radar, Sensor
from fusiond.sim.street.shapes import ROAD_USERS
from fusiond.sim.street.world import CROSSING_TIME, Snapshot, World

POSE_PERIOD, TRUTH_PERIOD = 0.02, 0.1  # s
SENSOR_STAGGER = 0.035  # s between the first scans of one sensor and the next
MIN_VISIBLE_SHARE = 0.4  # an object of which no sensor sees this much is marked `ignore`
# Only what moves is scored, since a tracker also publishes walls and poles, which are not in the truth.
SCORING = {"cutoff": 0.5, "moving": 0.8}
ON_CAR: dict[str, Sensor] = {"lidar": Lidar(z=2.0), "radar": Radar(x=2.3)}
ON_POLE: dict[str, Sensor] = {"lidar": Lidar(z=4.0, elevations=(-0.6, 0.05)), "radar": Radar(z=3.0, yaw=0.5)}


class Street(Scenario):
    """Cars, vans, lorries, cyclists and people, among parked cars, poles, trees and walls, on uneven ground.

    Traffic drives for the first 20 s, waits while people cross, and drives on. Equal settings give equal
    scenes, and the sensors have no bearing on the street.
    """

    moving: bool = Field(False, description="the platform is a car in the traffic, not a pole at the kerb")
    sensors: dict[str, Lidar | Laser | Radar] | None = Field(
        None, min_length=1, description="by name; a lidar and a radar that suit the platform unless given"
    )
    traffic: float = Field(1.0, ge=0, le=10, description="scales the number of things that move")
    grade: float = Field(0.04, ge=0, le=0.2, description="the street's steepest rise over run")
    wait: Annotated[float, Field(ge=CROSSING_TIME, le=3600)] = Field(
        CROSSING_TIME, description="seconds for which the traffic stands at a red light"
    )
    heading: Angle = Field(0.0, description="the street's direction in the tracks' frame")

    @property
    def rig(self) -> dict[str, Sensor]:
        """The sensors, whether given or not."""
        return dict(self.sensors or (ON_CAR if self.moving else ON_POLE))

    def config(self) -> dict[str, Any]:
        sensors = {name: sensor.config() for name, sensor in self.rig.items()}
        return {"sensors": sensors | ({"ego": {"kind": "pose"}} if self.moving else {})}

    def snapshot(self, t: float) -> Snapshot:
        """Everything in the street, t seconds into the scene, in the street's own frame."""
        return self._world.at(t)

    def arrivals(self) -> Iterator[tuple[float, Message]]:
        poses = ((t, self._pose(t)) for t, _ in self._times("ego", 0.0, POSE_PERIOD))
        scans = [
            self._times(name, n * SENSOR_STAGGER, 1 / sensor.rate)
            for n, (name, sensor) in enumerate(self.rig.items())
        ]
        return heapq.merge(poses if self.moving else (), self._scans(heapq.merge(*scans)), key=itemgetter(0))

    def truth(self) -> Iterator[Message]:
        """The road users in range, ten times a second. Those that are mostly hidden have `ignore`."""
        rig = self.rig.values()
        reach = max(sensor.max_range + math.hypot(sensor.x, sensor.y) for sensor in rig)
        for t, _ in self._times("truth", 0.0, TRUTH_PERIOD):
            now = self.snapshot(t)
            near = np.linalg.norm(now.centres - now.platform.position, axis=1) < reach + now.sizes[:, 0] / 2
            near[0] &= not self.moving  # the platform itself
            bodies = np.flatnonzero(near & np.isin(now.kinds, ROAD_USERS))
            visible = np.max([sensor.visible_shares(now, bodies) for sensor in rig], axis=0)
            place, pz = self._in_tracks_frame(now.centres[bodies])
            velocity = now.velocities[bodies] * self._turn
            yaw = np.angle(np.exp(1j * now.yaws[bodies]) * self._turn)
            numbers = [place.real, place.imag, pz, velocity.real, velocity.imag, *now.sizes[bodies].T, yaw]
            keys = ("px", "py", "pz", "vx", "vy", "length", "width", "height", "yaw")
            tracks = [
                {"id": int(now.ids[body]), "class": str(now.kinds[body])}
                | dict(zip(keys, row, strict=True))
                | ({"ignore": True} if share < MIN_VISIBLE_SHARE else {})
                for body, row, share in zip(bodies, np.round(numbers, 4).T.tolist(), visible, strict=True)
            ]
            yield {"t": self.start + t, "tracks": tracks}

    def write(self, folder: Path) -> Path:
        """Also writes the sweeps, and `scoring.json` for `fusiond eval`."""
        (super().write(folder) / "scoring.json").write_bytes(orjson.dumps(SCORING))
        return folder

    @cached_property
    def _world(self) -> World:
        settings = self.model_dump(include={"moving", "traffic", "grade", "wait"})
        return World(self._random("world"), yaw=-self.heading, **settings)

    @cached_property
    def _origin(self) -> Any:
        return self._world.platform(0.0).position

    @property
    def _turn(self) -> complex:
        return cmath.rect(1, self.heading)

    def _in_tracks_frame(self, points: Any) -> tuple[Any, Any]:
        """x + iy and z, from where the platform is at the start."""
        x, y, z = (points - self._origin).T
        return (x + 1j * y) * self._turn, z

    def _pose(self, t: float) -> Message:
        position, (roll, pitch, yaw), velocity, yaw_rate = self._world.platform(t)
        (place, z), velocity = self._in_tracks_frame(position), velocity * self._turn
        pose = {"x": place.real, "y": place.imag, "z": z, "roll": roll, "pitch": pitch}
        pose |= {"yaw": math.remainder(yaw + self.heading, math.tau), "yaw_rate": yaw_rate}
        pose |= {"vx": velocity.real, "vy": velocity.imag}
        return {"sensor": "ego", "t": self.start + t} | {key: round(float(pose[key]), 6) for key in pose}

    def _scans(self, times: Iterator[tuple[float, str]]) -> Iterator[tuple[float, Message]]:
        rig = self.rig
        randoms = {name: self._random(name) for name in rig}
        for t, name in times:
            yield t, {"sensor": name, "t": self.start + t} | rig[name].scan(self.snapshot(t), randoms[name])

    def _saved_messages(self, folder: Path) -> Iterator[Message]:
        """Each sweep goes to a PCD file, which its message then names."""
        for number, message in enumerate(self.messages()):
            if "points" in message:
                from pypcd4.pypcd4 import PointCloud

                path = Path("sweeps", f"{number:06}.pcd")
                (folder / path.parent).mkdir(exist_ok=True)
                points = np.frombuffer(message["points"], "<f4").reshape(-1, 3)
                PointCloud.from_xyz_points(points).save(folder / path)
                message["points"] = str(path)
            yield message
