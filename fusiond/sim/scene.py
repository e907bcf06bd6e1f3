"""A scene's settings, and the messages, truth and configuration that follow from them."""

import heapq
import math
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from fusiond.config.section import Coordinate, Positive, Probability
from fusiond.sim.scenario import Message, Scenario
from fusiond.sim.sensors import Columns, Detector
from fusiond.sim.world import TICK, World

Delay = Annotated[float, Field(ge=0, le=25)]

SCHEDULE = {"ego": (0.0, 0.02), "lidar": (0.0, 0.1), "radar": (0.035, 0.075)}  # first message and period, s
MAX_OBJECTS = 25_000  # so that a scan with its clutter stays under the limit on detections
RANGE_MARGIN = 5.0  # m that the sensors see beyond the scene's edge


class Scene(Scenario):
    """Objects that cruise, turn, brake, appear and vanish, seen by a lidar and a radar.

    Equal settings give equal scenes. The objects depend on `seed`, `objects`, `spacing` and `moving` alone.
    """

    objects: int = Field(20, ge=0, le=MAX_OBJECTS, description="how many there are at any time")
    spacing: Positive = Field(15.0, description="the scene's radius in metres over the root of `objects`")
    clutter: float | None = Field(
        None, ge=0, le=20_000, description="false detections a scan; half of `objects` unless given"
    )
    sensors: Literal["both", "lidar", "radar"] = Field("both", description="which of them report")
    lidar_std: Positive = Field(0.15, description="noise in metres")
    radar_std: tuple[Positive, Positive, Positive] = Field(
        (0.3, 0.01, 0.3), description="noise of rho, phi and rho_dot"
    )
    lidar_detection: Probability = Field(0.9, description="the lidar's detection probability")
    radar_detection: Probability = Field(0.85, description="the radar's detection probability")
    tail_dof: float | None = Field(
        None,
        ge=1,
        description="makes the noise Student-t, with these degrees of freedom and std as its scale",
    )
    moving: bool = Field(False, description="the platform drives in a circle and sends poses as `ego`")
    radar_mount: tuple[Coordinate, Coordinate, Annotated[float, Field(ge=-6.2832, le=6.2832)]] = Field(
        (0.0, 0.0, 0.0), description="the radar's x, y and yaw on the platform"
    )
    radar_clock: Coordinate = Field(0.0, description="seconds by which the radar's clock is ahead")
    radar_delay: Delay = Field(0.0, description="seconds by which every radar message arrives late")
    jitter: Delay = Field(0.0, description="each scan arrives up to this many seconds later still")
    rho_dot: bool = Field(True, description="the radar measures range rate")
    form: Literal["lists", "bins", "single"] = Field(
        "lists", description="scans as lists or binary columns, or one detection a message"
    )

    @property
    def radius(self) -> float:
        """How far from the platform the objects roam, in metres."""
        return self.spacing * math.sqrt(max(self.objects, 1))

    def config(self) -> dict[str, Any]:
        sensors: dict[str, dict[str, Any]] = {
            name: {
                "kind": name,
                "std": detector.std,
                "detection_probability": detector.detection_probability,
                "clutter_per_scan": detector.clutter_per_scan,
                "fov": {"max_range": self._max_range},
                "mount": dict(zip(("x", "y", "yaw"), detector.mount, strict=True)),
            }
            for name, detector in self._detectors().items()
        }
        if self.radar_clock and "radar" in sensors:
            sensors["radar"]["time_offset"] = -self.radar_clock
        if self.moving:
            sensors["ego"] = {"kind": "pose"}
        if (lateness := self.radar_delay + self.jitter) > 0.5:
            return {"tracker": {"max_lateness": lateness}, "sensors": sensors}
        return {"sensors": sensors}

    def arrivals(self) -> Iterator[tuple[float, Message]]:
        random, serial = self._random("delay"), count()
        under_way: list[tuple[float, int, Message]] = []
        for t, name, messages in self._measurements():
            delay = (
                0.0 if name == "ego" else self.radar_delay * (name == "radar") + self.jitter * random.random()
            )
            for message in messages:
                heapq.heappush(under_way, (t + delay, next(serial), message))
            while under_way and under_way[0][0] <= t:
                yield heapq.heappop(under_way)[::2]
        yield from (entry[::2] for entry in sorted(under_way))

    def truth(self) -> Iterator[Message]:
        world = self._world()
        for t, _ in self._times("truth", 0.0, TICK):
            ids, position, velocity = world.objects(t)
            states = np.round([position.real, position.imag, velocity.real, velocity.imag], 6).tolist()
            tracks = [
                {"id": id, "px": px, "py": py, "vx": vx, "vy": vy}
                for id, px, py, vx, vy in zip(ids.tolist(), *states, strict=True)
            ]
            yield {"t": self.start + t, "tracks": tracks}

    def _saved_messages(self, folder: Path) -> Iterator[Message]:
        if self.form == "bins":
            raise ValueError("a file cannot hold binary columns")
        return self.messages()

    @property
    def _max_range(self) -> float:
        return round(self.radius + RANGE_MARGIN, 1)

    def _world(self) -> World:
        return World(self._random("world"), self.objects, self.radius, self.moving)

    def _detectors(self) -> dict[str, Detector]:
        clutter = self.objects / 2 if self.clutter is None else self.clutter
        radar_std = dict(zip(("rho", "phi", "rho_dot")[: 2 + self.rho_dot], self.radar_std, strict=False))
        detectors = {
            "lidar": Detector({"px": self.lidar_std, "py": self.lidar_std}, self.lidar_detection, clutter),
            "radar": Detector(radar_std, self.radar_detection, clutter, self.radar_mount),
        }
        return {name: detector for name, detector in detectors.items() if self.sensors in (name, "both")}

    def _measurements(self) -> Iterator[tuple[float, str, list[Message]]]:
        world, detectors = self._world(), self._detectors()
        randoms = {name: self._random(name) for name in detectors}
        names = [*detectors, "ego"] if self.moving else [*detectors]
        for t, name in heapq.merge(*(self._times(name, *SCHEDULE[name]) for name in names)):
            header = {"sensor": name, "t": self.start + t + self.radar_clock * (name == "radar")}
            platform = world.platform(t)
            if name == "ego":
                position, velocity, yaw, yaw_rate = platform
                pose = {"x": position.real, "y": position.imag, "yaw": yaw}
                yield (
                    t,
                    name,
                    [header | pose | {"vx": velocity.real, "vy": velocity.imag, "yaw_rate": yaw_rate}],
                )
                continue
            random = randoms[name]
            noise: Any = (
                partial(random.standard_t, self.tail_dof) if self.tail_dof else random.standard_normal
            )
            scan = detectors[name].scan(
                random, noise, world.objects(t), platform, self.radius, self._max_range
            )
            yield t, name, self._packed(header, scan)

    def _packed(self, header: Message, scan: Columns) -> list[Message]:
        if self.form == "bins":
            return [header | {key: column.astype("<f8").tobytes() for key, column in scan.items()}]
        lists = {key: column.tolist() for key, column in scan.items()}
        if self.form == "lists":
            return [header | lists]
        return [header | dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
