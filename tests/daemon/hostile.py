"""Generated and mutated messages, and an engine that checks what they do to it."""

import math
import struct
from collections import Counter

import msgpack
import numpy as np

from fusiond import MessageError, Tracker, wire

SENSORS = {
    "lidar": {"kind": "lidar", "fov": {"max_range": 120.0}, "exclude": [[[20, 20], [30, 20], [25, 30]]]},
    "radar": {"kind": "radar", "mount": {"x": 1.0, "yaw": 0.2}, "trusted_range": 50.0},
}
CONFIGS = (
    {"sensors": SENSORS},
    {"sensors": SENSORS | {"ego": {"kind": "pose"}}},
    {"sensors": SENSORS, "tracker": {"single_object": True}},
    {"sensors": SENSORS, "tracker": {"max_tracks": 3, "max_lateness": 0.0}},
)
KEYS = "sensor t seq px py rho phi rho_dot score x y yaw vx vy yaw_rate".split()  # noqa: SIM905
EDGES = (0.0, -0.0, 5e-324, 1e-160, 1e-9, math.pi, -math.pi, -1.0, 1e7, 1e8, -1e8, 1e11, -1e11, 1e300)
ODDITIES = (
    *EDGES,
    *(math.nan, math.inf, 2**64 - 1, -(2**63), True, None, "", "1", "radar", "ego", b"", b"odd"),
    *([], [[]], {}, [None], {"t": 1}, msgpack.ExtType(5, b"x"), msgpack.Timestamp(1)),
)


class Probe:
    """Decodes, fuses and encodes as the daemon does, asserting what must hold whatever the bytes are."""

    def __init__(self, config):
        self.tracker, self.sent, self.undecodable = Tracker(config), 0, Counter()
        self._encoder, self._last = wire.Encoder(), (0, -math.inf)

    def take(self, data):
        """Returns the cause for which the message was refused, or None."""
        self.sent += 1
        try:
            message = wire.decode(data)
        except MessageError as error:
            self.undecodable[error.cause] += 1
            return error.cause
        try:
            scan = self.tracker.feed(message)
        except MessageError as error:
            return error.cause
        assert not scan or np.isfinite(self.tracker.place(scan)).all()
        return None

    def check_picture(self):
        picture = self.tracker.picture()
        columns = wire.decode_output("columns", self._encoder.columns(picture))
        for key, column in columns.items():
            assert key == "sensor_names" or np.isfinite(column).all(), key
        assert (columns["cov"][:, ::5] > 0).all()
        assert ((columns["existence"] >= 0) & (columns["existence"] <= 1)).all()
        assert len(set(columns["id"].tolist())) == len(columns["id"])
        if self.tracker.started:
            assert (picture.epoch, picture.t) >= self._last
            self._last = picture.epoch, picture.t
        return picture

    def check_counts(self):
        """Returns how many messages were fused."""
        reports = self.tracker.reports().values()
        unattributed = self.undecodable.total() + sum(self.tracker.unattributed.values())
        assert sum(report.received for report in reports) + unattributed == self.sent
        for report in reports:
            assert report.pending >= 0
            assert np.isfinite(
                [report.nis_sum, report.associated, report.lateness_sum, *report.bias_sum]
            ).all()
        return sum(report.fused for report in reports)


def sound(random, t):
    """A message about three objects that circle, in any of the forms."""
    sensor = random.choice(("lidar", "radar", "ego"))
    if sensor == "ego":
        return {"sensor": sensor, "t": t, "x": math.sin(t / 9), "y": 0.0, "yaw": 0.01 * math.sin(t)}
    places = [(10 * n * math.cos(t / 9 + n), 10 * n * math.sin(t / 9 + n)) for n in (1, 2, 3)]
    places += [(random.uniform(-60, 60), random.uniform(-60, 60)) for _ in range(random.choice((0, 0, 1, 9)))]
    columns = {"px": [x for x, _ in places], "py": [y for _, y in places]}
    if sensor == "radar":
        columns = {"rho": [math.hypot(x - 1, y) for x, y in places]}
        columns["phi"] = [math.atan2(y, x - 1) - 0.2 for x, y in places]
        columns |= {"rho_dot": [0.0] * len(places)} if random.random() < 0.7 else {}
    columns |= {"score": [random.choice((0.0, 0.5, 1.0)) for _ in places]} if random.random() < 0.2 else {}
    form = random.choice((list, list, lambda column: column[0], lambda c: struct.pack(f"<{len(c)}d", *c)))
    return {"sensor": sensor, "t": t} | {key: form(column) for key, column in columns.items()}


def mutated(random, message):
    """The bytes of a message with a field, a row or some bytes changed."""
    message, kind, key = dict(message), random.randrange(7), random.choice([*message])
    if kind == 0:
        del message[key]
    elif kind == 1:
        message[random.choice((key, *KEYS))] = random.choice(ODDITIES)
    elif kind == 2:
        message["t"] += random.choice((-1, 1)) * 10 ** random.uniform(-12, 3)
    elif kind in (3, 4):  # values that pass the checks, and so reach the kernels
        for name, value in list(message.items())[2:]:
            if isinstance(value, list):
                message[name] = [random.choice((row, row, value[0], random.choice(EDGES))) for row in value]
            elif isinstance(value, float):
                message[name] = random.choice((value, random.choice(EDGES)))
    data = bytearray(msgpack.packb(message))
    for _ in range(random.randint(1, 3) if kind > 4 else 0):
        at = random.randrange(len(data) + 1)
        data[at : at + random.choice((0, 1, 1, 1, 8))] = random.randbytes(random.choice((0, 1, 1, 1, 8)))
    return bytes(data)


def stream(random, count):
    """Sound and mutated messages, mixed, with late ones, gaps and jumps of the clock."""
    t = random.choice((0.0, 1.8e9))
    for _ in range(count):
        t += random.choice((0.0, 0.01, 0.05)) if random.random() < 0.997 else random.uniform(-60, 60)
        message = sound(random, t - random.choice((0.0, 0.0, 0.0, random.uniform(0, 0.6))))
        yield mutated(random, message) if random.random() < 0.5 else msgpack.packb(message)
