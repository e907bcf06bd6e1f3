"""What the sensors make of the world."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fusiond.sim.world import Body, Objects, Points, scatter

CLUTTER_SPEED = 15.0  # m/s; a false return's range rate is spread evenly within it
Columns = dict[str, NDArray[np.float64]]


@dataclass
class Detector:
    """A lidar or, where `std` has `rho`, a radar."""

    std: dict[str, float]
    detection_probability: float
    clutter_per_scan: float
    mount: tuple[float, float, float] = (0.0, 0.0, 0.0)

    def scan(
        self,
        random: np.random.Generator,
        noise: Callable[[int], NDArray[np.float64]],
        objects: Objects,
        platform: Body,
        radius: float,
        max_range: float,
    ) -> Columns:
        """One sweep in random order. False returns lie within `radius` of the platform, as objects do."""
        sensor = platform.carrying(*self.mount)
        seen = random.random(len(objects.ids)) < self.detection_probability
        seen &= abs(objects.position - sensor.position) <= max_range
        false = platform.position + scatter(random, random.poisson(self.clutter_per_scan), radius)
        sight: Points = np.concatenate([objects.position[seen], false]) - sensor.position
        local = sight * np.exp(-1j * sensor.yaw)
        if "rho" in self.std:
            relative = (objects.velocity[seen] - sensor.velocity) * np.exp(
                -1j * np.angle(sight[: seen.sum()])
            )
            rho_dot = np.append(relative.real, random.uniform(-CLUTTER_SPEED, CLUTTER_SPEED, len(false)))
            exact = {"rho": abs(local), "phi": np.angle(local), "rho_dot": rho_dot}
        else:
            exact = {"px": local.real, "py": local.imag}
        order = random.permutation(len(local))
        columns = {key: exact[key][order] + std * noise(len(local)) for key, std in self.std.items()}
        if "rho" in columns:
            columns["rho"] = abs(columns["rho"])
            columns["phi"] = (columns["phi"] + np.pi) % (2 * np.pi) - np.pi
        return {key: column.round(6) for key, column in columns.items()}
