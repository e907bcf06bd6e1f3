"""Small scenarios: objects as functions of time, and sensors that look at them."""

import contextlib
import math
from dataclasses import dataclass, field

import numpy as np

from fusiond import MessageError, Tracker
from fusiond.analysis.scoring import score_pictures
from fusiond.files.truth import Rules, TruthFrame


def line(x, y, vx=0.0, vy=0.0, during=lambda t: True):
    """An object at constant velocity, detectable while `during(t)`."""
    return lambda t: np.array([x + vx * t, y + vy * t, vx, vy]) if during(t) else None


def standing(t):
    return {"x": 0.0, "y": 0.0, "yaw": 0.0, "vx": 0.0, "vy": 0.0, "yaw_rate": 0.0}


def driving(speed):
    return lambda t: standing(t) | {"x": speed * t, "vx": speed}


def circling(speed, yaw_rate, origin=(0.0, 0.0)):
    def pose(t):
        yaw, radius = yaw_rate * t, speed / yaw_rate
        return {
            "x": origin[0] + radius * math.sin(yaw),
            "y": origin[1] + radius * (1 - math.cos(yaw)),
            "yaw": math.remainder(yaw, math.tau),
            "vx": speed * math.cos(yaw),
            "vy": speed * math.sin(yaw),
            "yaw_rate": yaw_rate,
        }

    return pose


@dataclass
class Sensor:
    name: str
    kind: str = ""
    period: float = 0.1
    phase: float = 0.0
    detection_probability: float = 0.95
    clutter: float = 0.0  # a sweep, within `reach` on each axis
    reach: float = 50.0
    std: dict = field(default_factory=dict)  # where it is not the configuration's default
    mount: dict = field(default_factory=lambda: {"x": 0.0, "y": 0.0, "yaw": 0.0})
    sees: object = lambda x, y: True  # in its own frame

    def __post_init__(self):
        self.kind = self.kind or self.name

    def position(self, platform, t):
        pose = platform(t)
        arm = complex(self.mount["x"], self.mount["y"]) * np.exp(1j * pose["yaw"])
        return complex(pose["x"], pose["y"]) + arm

    def scan(self, objects, t, random, platform):
        # The sensor's velocity is taken by differences, so that it owes nothing to the tracker's formula.
        velocity = (self.position(platform, t + 1e-3) - self.position(platform, t - 1e-3)) / 2e-3
        turn = np.exp(-1j * (platform(t)["yaw"] + self.mount["yaw"]))
        seen = []
        for state in (each(t) for each in objects):
            if state is not None and random.random() < self.detection_probability:
                where = (complex(*state[:2]) - self.position(platform, t)) * turn
                if self.sees(where.real, where.imag):
                    seen.append((where, ((complex(*state[2:]) - velocity) * turn / where).real * abs(where)))
        for _ in range(random.poisson(self.clutter)):
            seen.append((complex(*random.uniform(-self.reach, self.reach, 2)), random.uniform(-15, 15)))
        random.shuffle(seen)
        where, rates = np.array([row[0] for row in seen]), np.array([row[1] for row in seen])
        columns = {"px": (where.real, 0.15), "py": (where.imag, 0.15)}
        if self.kind == "radar":
            columns = {"rho": (abs(where), 0.3), "phi": (np.angle(where), 0.03), "rho_dot": (rates, 0.3)}
        noisy = {
            key: random.normal(mean, self.std.get(key, std)).tolist() for key, (mean, std) in columns.items()
        }
        return {"sensor": self.name, "t": t, **noisy}


BOTH = (Sensor("lidar"), Sensor("radar", period=0.075, phase=0.036))
LIDAR = BOTH[:1]
MOVING = {"lidar": {"kind": "lidar"}, "radar": {"kind": "radar"}, "ego": {"kind": "pose"}}


def observe(objects, duration, sensors=BOTH, seed=0, platform=standing, pose_period=None):
    """Messages in order of time."""
    random, messages = np.random.default_rng(seed), []
    if pose_period:
        times = np.arange(-pose_period, duration + pose_period, pose_period).tolist()
        messages += [{"sensor": "ego", "t": t, **platform(t)} for t in times]
    for sensor in sensors:
        times = np.arange(sensor.phase, duration, sensor.period).tolist()
        messages += [sensor.scan(objects, t, random, platform) for t in times]
    return sorted(messages, key=lambda message: message["t"])


def delayed(messages, delay):
    """In order of arrival, each `delay(message)` seconds late."""
    return sorted(messages, key=lambda message: message["t"] + delay(message))


def without(messages, *keys):
    return [{key: value for key, value in message.items() if key not in keys} for message in messages]


def without_rates(messages):
    return without(messages, "vx", "vy", "yaw_rate")


def singles(messages, spacing=0.0):
    for message in messages:
        keys = [key for key, value in message.items() if isinstance(value, list)]
        if not keys:
            yield message
        for n, row in enumerate(zip(*(message[key] for key in keys), strict=True)):
            yield {**message, **dict(zip(keys, row, strict=True)), "t": message["t"] + n * spacing}


def follow(messages, tracker=None):
    """The picture after each scan that is not refused."""
    tracker, frames = tracker if isinstance(tracker, Tracker) else Tracker(tracker), []
    for message in messages:
        with contextlib.suppress(MessageError):
            if tracker.feed(message):
                frames.append(tracker.picture())
    return frames


def ids(frames, after=-math.inf):
    return {track for frame in frames if frame.t >= after for track in frame.table["id"].tolist()}


def tracks_per_frame(frames, after=1.0):
    return np.mean([len(frame.table) for frame in frames if frame.t >= after])


def states(frame):
    """Rows of px, py, vx, vy, in an order that does not depend on ids."""
    return np.array(sorted(frame.table[["px", "py", "vx", "vy"]].tolist())).reshape(-1, 4)


@dataclass
class Followed:
    """How one object was tracked."""

    ids: set
    coverage: float
    position_rmse: float
    velocity_rmse: float
    worst: float


def judge(frames, truth, after=1.0, within=2.0):
    frames = [frame for frame in frames if frame.t >= after and truth(frame.t) is not None]
    found, errors = set(), []
    for frame in frames:
        offsets = np.array(frame.table[["px", "py", "vx", "vy"]].tolist()).reshape(-1, 4) - truth(frame.t)
        distances = np.hypot(offsets[:, 0], offsets[:, 1])
        if len(distances) and distances.min() < within:
            found.add(int(frame.table["id"][distances.argmin()]))
            errors.append((distances.min(), np.hypot(*offsets[distances.argmin(), 2:])))
    assert errors, "the object was never tracked"
    rmse = np.sqrt(np.mean(np.square(errors), axis=0))
    return Followed(found, len(errors) / len(frames), *rmse, max(error[0] for error in errors))


def clear_mot(frames, objects, cutoff=2.0, after=0.0):
    """The scores of `fusiond eval`, with truth at the time of each picture."""
    frames, truth = [*{frame.t: frame for frame in frames if frame.t >= after}.values()], []
    for frame in frames:
        present = {n: state for n, each in enumerate(objects) if (state := each(frame.t)) is not None}
        truth.append(TruthFrame(frame.t, [*present], np.reshape([*present.values()], (-1, 4))))
    return score_pictures(truth, frames, Rules(cutoff))
