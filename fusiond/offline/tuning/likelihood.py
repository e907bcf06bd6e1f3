"""The Kalman filter's innovations along fixed chains of detections, as a function of the settings."""

import numpy as np
from numpy.typing import NDArray

from fusiond.config import Config
from fusiond.config.sensors import Detector
from fusiond.filters import acceleration_noise
from fusiond.filters.kalman import absorb, decorrelate, diagonal, distance, innovation
from fusiond.jit import Table, compiled
from fusiond.models.algebra import symmetric
from fusiond.models.measurement import LOOK, describe_model
from fusiond.models.motion import AccelerationNoise, coast
from fusiond.offline.tuning.chains import Chains
from fusiond.offline.tuning.sample import Floats, corrected

MAX_DETECTIONS = 30_000  # more add time and no precision that matters
BREAK = 60.0  # squared deviations beyond which a chain has passed to another object
FIRST_VARIANCE = 100.0  # m^2 and m^2/s^2: next to nothing is assumed of where a chain starts
SETTLING = 2  # detections after a start, whose innovations reflect that assumption

_OWN_FIELDS = ("t", "z0", "z1", "z2", "px", "py", "speed_x", "speed_y")
_STEP = np.dtype(
    [*LOOK.descr, *((name, "f8") for name in _OWN_FIELDS), ("slot", "i8"), ("chain", "i8"), ("starts", "i8")],
    align=True,
)


def _filter(
    steps: Table, order: Table, noises: Table, motion: AccelerationNoise, limit: float, out: Table
) -> None:
    """Writes each step's three innovations and their precisions, zero where they do not count.

    With a `limit`, decides anew where chains start: at each one's first step, and at a distance above it.
    """
    wide = FIRST_VARIANCE
    first_P = symmetric((wide, 0.0, 0.0, 0.0, wide, 0.0, 0.0, wide, 0.0, wide))
    x, P, t, chain, age = (0.0, 0.0, 0.0, 0.0), first_P, 0.0, -1, 0
    for n in order:
        step = steps[n]
        z, R = (step.z0, step.z1, step.z2), (noises[step.slot, 0], noises[step.slot, 1], noises[step.slot, 2])
        if limit:
            step.starts = step.chain != chain
        while True:
            if step.starts:
                x, P, t, age = (step.px, step.py, step.speed_x, step.speed_y), first_P, step.t, 0
            x, P = coast(x, P, motion, step.t - t)
            y, H = innovation(step, x, P[0][0] + P[1][1], z)
            evidence = decorrelate(P, step.size, y, H, diagonal(R))
            if step.starts or not limit or distance(evidence) < limit:
                break
            step.starts = 1
        x, P = absorb(x, P, step.size, evidence, 1.0)
        for k in range(3):
            out[0, n, k], out[1, n, k] = evidence.y[k], evidence.precision[k] if age >= SETTLING else 0.0
        t, chain, age = step.t, step.chain, age + 1


class Likelihood:
    def __init__(self, chains: Chains) -> None:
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
            steps = np.zeros(len(t), _STEP)
            describe_model(steps, sensor)
            position, velocity = paths.moved(rows, t + sensor.time_offset), paths.velocity[rows]
            steps["px"], steps["py"] = position.real, position.imag
            steps["speed_x"], steps["speed_y"] = velocity.real, velocity.imag
            steps["slot"], steps["chain"], steps["size"] = slot, paths.track[rows], np.isfinite(z).sum(axis=1)
            self._parts[name] = slice(start, start + len(t)), t, np.nan_to_num(z)
            tables.append(steps)
            start += len(t)
        self._steps = np.concatenate(tables, dtype=_STEP)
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
        arguments = self._steps, self._order, noises, acceleration_noise(config.filter), limit, out
        compiled(_filter, arguments)(*arguments)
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
