"""What `detection/` may know of the tracker's state when raw returns come."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fusiond.config.sensors import Detector
from fusiond.engine import Engine
from fusiond.messages import Pose
from fusiond.models.frames import AT_ORIGIN, sensor_to_world
from fusiond.timing.timeline import Timeline


class Surroundings:
    """Both answers are in the engine's frame, which a jump in the pose does not move."""

    def __init__(self, engine: Engine, timeline: Callable[[], Timeline]) -> None:
        self._engine, self._timeline = engine, timeline

    def placement(self, sensor: Detector, t: float) -> NDArray[np.float64]:
        poses, pose = self._timeline().poses, Pose(t, *AT_ORIGIN[:9])
        if poses and poses.newest:
            placed = poses.at(t, False)
            pose = Pose(t, *placed[:9]) if placed else poses.shift.undo(poses.newest)
        return sensor_to_world(sensor.mount, pose)

    def boxes(self, t: float) -> NDArray[np.float64]:
        self._timeline().settle()
        return self._engine.boxes(t)
