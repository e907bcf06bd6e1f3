"""The Kalman filter's innovations along fixed chains of detections, as a function of the settings."""

import numpy as np
from numpy.typing import NDArray

from fusiond.analysis.placement import Floats, corrected
from fusiond.analysis.tuning.chains import Chains, range_rate_misses, range_rates
from fusiond.analysis.tuning.innovations import STEP, filter_chains
from fusiond.config import Config
from fusiond.config.sensors import Detector
from fusiond.filters import acceleration_noise
from fusiond.jit import compiled
from fusiond.models.measurement import describe_model

MAX_DETECTIONS = 30_000  # more add time and no precision that matters
BREAK = 30.0  # squared deviations beyond which a chain has passed to another object


class Likelihood:
    """With `manoeuvres`, objects have a lasting acceleration, driven by `filter.acceleration.density`."""

    def __init__(self, chains: Chains, manoeuvres: bool = False) -> None:
        self.manoeuvres = manoeuvres
        self._platform, self._single = chains.sample.platform, chains.sample.config.tracker.single_object
        self._parts: dict[str, tuple[slice, Floats, Floats]] = {}
        self._placed: dict[str, tuple[object, ...]] = {}
        paths, tables, start = chains.trajectories, [], 0
        self._origin = float(paths.times[0])  # a step in `time_offset` would drown in a Unix time's rounding
        for slot, (name, hits) in enumerate(chains.hits.items()):
            stream, sensor = chains.sample.streams[name], chains.sample.config.detectors[name]
            chosen = _thinned(paths.track[hits.rows], paths.t[hits.rows] - self._origin, chains.size)
            rows, t, z = (
                hits.rows[chosen],
                stream.t[hits.detections[chosen]],
                stream.z[hits.detections[chosen]],
            )
            placed = self._platform.at(t + sensor.time_offset).carrying(sensor)
            expected = range_rates(paths, rows, t + sensor.time_offset, placed)
            z[:, 2] = (expected + range_rate_misses(z, sensor, placed, expected)) * sensor.gains[2]
            steps = np.zeros(len(t), STEP)
            describe_model(steps, sensor)
            position, velocity = paths.moved(rows, t + sensor.time_offset), paths.velocity[rows]
            steps["px"], steps["py"] = position.real, position.imag
            steps["speed_x"], steps["speed_y"] = velocity.real, velocity.imag
            steps["slot"], steps["chain"], steps["size"] = slot, paths.track[rows], np.isfinite(z).sum(axis=1)
            self._parts[name] = slice(start, start + len(t)), t, np.nan_to_num(z)
            tables.append(steps)
            start += len(t)
        self._steps = np.concatenate(tables, dtype=STEP)
        self._order = np.arange(len(self._steps))

    @property
    def groups(self) -> NDArray[np.intp]:
        """A number for each step, shared by those of one object within a few seconds."""
        stretch = (self._steps["t"] // 5.0).astype(np.int64)
        return np.unique(self._steps["chain"] << 32 ^ stretch, return_inverse=True)[1]

    def innovations(self, config: Config, rearrange: bool) -> tuple[Floats, Floats]:
        """Three innovations a detection, and their precisions.

        Unless told to `rearrange` them, it keeps the order and the breaks of the last call, and so is smooth.
        """
        detectors, noises = config.detectors, np.ones((len(self._parts), 3))
        for slot, name in enumerate(self._parts):
            std = [*detectors[name].columns.values()]
            noises[slot, : len(std)] = np.square(std)
            self._place(name, detectors[name])
        if rearrange:
            self._order = np.lexsort((self._steps["t"], self._steps["chain"]))
        limit = 0.0 if not rearrange else np.inf if self._single else BREAK
        out = np.empty((2, len(self._steps), 3))
        jerk = config.filter.acceleration.density if self.manoeuvres else 0.0
        arguments = self._steps, self._order, noises, acceleration_noise(config.filter), jerk, limit, out
        compiled(filter_chains, arguments)(*arguments)
        return out[0].ravel(), out[1].ravel()

    def costs(self, config: Config) -> Floats:
        """Each detection's negative log-likelihood, a break counting as the distance that makes one."""
        y, precision = self.innovations(config, True)
        counted = precision > 0
        costs = (y * y * precision - np.log(np.where(counted, precision, 1.0))).reshape(-1, 3).sum(axis=1)
        return np.asarray((costs + BREAK * self._steps["starts"]) / 2)

    def _place(self, name: str, sensor: Detector) -> None:
        geometry = sensor.mount, sensor.time_offset, sensor.gains
        if self._placed.get(name) == geometry:
            return
        self._placed[name] = geometry
        part, t, z = self._parts[name]
        steps, placed = self._steps[part], self._platform.at(t + sensor.time_offset).carrying(sensor)
        steps["t"] = (
            t - (self._origin - round(sensor.time_offset)) + (sensor.time_offset - round(sensor.time_offset))
        )
        steps["z0"], steps["z1"], steps["z2"] = corrected(z, sensor).T
        steps["x"], steps["y"], steps["yaw"] = placed.position.real, placed.position.imag, placed.yaw
        steps["vx"], steps["vy"] = placed.velocity.real, placed.velocity.imag
        steps["cos"], steps["sin"] = np.cos(placed.yaw), np.sin(placed.yaw)


def _thinned(tracks: NDArray[np.intp], t: Floats, total: int) -> NDArray[np.bool_]:
    """Picks ten-second stretches of tracks, the same for every sensor, that hold about MAX_DETECTIONS."""
    golden = (5**0.5 - 1) / 2
    return np.asarray((tracks * golden + t // 10.0 * 2**0.5) % 1.0 < MAX_DETECTIONS / max(total, 1))
