"""Generated and mutated messages, and an engine that checks what they do to it."""

import math
import struct
from collections import Counter

import msgpack
import numpy as np

from fusiond import MessageError, Tracker, wire
from fusiond.intake.clouds import RAW_KEYS
from fusiond.messages import DETECTION_COLUMNS, GEOGRAPHIC_KEYS, REFUSAL_CAUSES, Pose

SENSORS = {
    "lidar": {"kind": "lidar", "fov": {"max_range": 120.0}, "exclude": [[[20, 20], [30, 20], [25, 30]]]},
    "radar": {"kind": "radar", "mount": {"x": 1.0, "yaw": 0.2}, "rho_dot_limit": 8.0},
}
CONFIGS = (
    {"sensors": SENSORS},
    {"sensors": SENSORS | {"ego": {"kind": "pose"}}},
    {"sensors": SENSORS, "tracker": {"single_object": True}},
    {"sensors": SENSORS, "tracker": {"max_tracks": 3, "max_lateness": 0.0}},
)
RAW_SENSORS = {
    "roof": {"kind": "lidar", "reports": "points", "mount": {"z": 1.8, "pitch": 0.02}},
    "laser": {"kind": "lidar", "reports": "points", "rotation": {"period": 0.1}},
    "radar": SENSORS["radar"] | {"reports": "points"},
}
RAW_CONFIGS = tuple(config | {"sensors": config["sensors"] | RAW_SENSORS} for config in CONFIGS[:2])
KEYS = sorted({"sensor", "seq", *DETECTION_COLUMNS, *Pose._fields, *GEOGRAPHIC_KEYS, *RAW_KEYS})
EDGES = (0.0, -0.0, 5e-324, 1e-160, 1e-9, math.pi, -math.pi, -1.0, 1e7, 1e8, -1e8, 1e11, -1e11, 1e300)
ODDITIES = (
    *EDGES,
    *(math.nan, math.inf, 2**64 - 1, -(2**63), True, None, "", "1", "radar", "ego", b"", b"odd"),
    *("car", ["car"], 12, 13, 16, {1: 2}, {(1,): b"\xff"}, struct.pack("<4f", 3.1, 4.0, math.nan, 0.0)),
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
            assert error.cause in REFUSAL_CAUSES  # noqa: PT017
            return error.cause
        if scan:
            assert np.isfinite(self.tracker.place(scan)).all()
            assert np.isfinite(self.tracker.returns(message, scan, 100)).all()
        return None

    def check_picture(self):
        picture = self.tracker.picture()
        columns = wire.decode_output("columns", self._encoder.columns(picture))
        for key, column in columns.items():
            assert not isinstance(column, np.ndarray | float) or np.isfinite(column).all(), key
        assert np.isfinite([*(columns["platform"] or {}).values()]).all()
        assert wire.decode_output("tracks", self._encoder.tracks(picture))["tracks"] == wire.tracks_in(
            columns
        )
        assert (columns["cov"][:, ::5] > 0).all()
        for key in ("existence", "class_probability", "moving"):
            assert ((columns[key] >= 0) & (columns[key] <= 1)).all(), key
        assert (columns["length"] > 0).all()
        assert (columns["width"] > 0).all()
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


def sound(random, t, raw=False, geographic=False):
    """A message about three objects that circle, in any of the forms."""
    sensor = random.choice(("lidar", "radar", "ego", *("roof", "laser") * raw))
    places = [(10 * n * math.cos(t / 9 + n), 10 * n * math.sin(t / 9 + n)) for n in (1, 2, 3)]
    places += [(random.uniform(-60, 60), random.uniform(-60, 60)) for _ in range(random.choice((0, 0, 1, 9)))]
    if sensor == "ego":
        return {"sensor": sensor, "t": t} | _pose(random, t, geographic)
    return {"sensor": sensor, "t": t} | (_returns if sensor in ("roof", "laser") else _scan)(
        random, sensor, places
    )


def _pose(random, t, geographic):
    x, yaw = math.sin(t / 9), 0.01 * math.sin(t)
    pose = {"x": x, "y": 0.0, "yaw": yaw}
    if geographic:
        pose = {"lat": 60.0, "lon": 10.0 + x / 55_800, "heading_deg": 90.0 - math.degrees(yaw)}
    return pose | ({"z": 0.1, "roll": yaw, "pitch": -yaw} if random.random() < 0.3 else {})


def _scan(random, sensor, places):
    columns, rows = {"px": [x for x, _ in places], "py": [y for _, y in places]}, len(places)
    optional = [{"score": [random.choice((0.0, 0.5, 1.0, 7.3, -2.0)) for _ in places]}, {"pz": [0.8] * rows}]
    optional += [{"length": [4.4] * rows, "width": [1.8] * rows, "height": [1.5] * rows}]
    optional += [{"yaw": [math.atan2(x, -y) for x, y in places]}]
    if sensor == "radar":
        columns = {"px": [x - 1 for x, _ in places], "py": columns["py"]}
        rho, phi = np.hypot(*columns.values()), np.arctan2(columns["py"], columns["px"]) - 0.2
        columns = {"px": (rho * np.cos(phi)).tolist(), "py": (rho * np.sin(phi)).tolist()}
        columns = {"rho": rho.tolist(), "phi": phi.tolist()} if random.random() < 0.8 else columns
        optional += 3 * [{"rho_dot": [0.0] * rows}] + [{"elevation": [0.01] * rows, "rcs": [9.5] * rows}]
    else:
        optional += [{"vx": [-y / 9 for _, y in places], "vy": [x / 9 for x, _ in places]}]
        optional += [{"std_px": [0.3] * rows, "std_py": [0.2] * rows}]
    text = {"class": [random.choice(("car", "car", "van", "pedestrian")) for _ in places]}
    text["label"] = random.choice(([*range(rows)], [*map(str, range(rows))]))
    for more in optional:
        columns |= more if random.random() < 0.25 else {}
    text = {key: column for key, column in text.items() if random.random() < 0.25}
    if random.random() < 0.25:
        return {key: column[0] for key, column in (columns | text).items()}
    if random.random() < 0.33:
        columns = {key: struct.pack(f"<{rows}d", *column) for key, column in columns.items()}
    return columns | text


def _returns(random, sensor, places):
    """Each object is a short piece of wall, and for the roof's lidar there is ground."""
    bearings = np.linspace(-math.pi, math.pi, 720, endpoint=False)
    ranges = np.zeros(len(bearings))
    for x, y in places:
        ranges[abs(bearings - math.atan2(y, x)) * math.hypot(x, y) < 0.8] = math.hypot(x, y)
    if sensor == "laser":
        column = random.choice((ranges.tolist(), ranges.tobytes()))
        return {"ranges": column, "phi_start": -math.pi, "phi_step": math.tau / len(bearings)}
    beams = np.exp(1j * bearings)
    rings = [(ranges[ranges > 0] * beams[ranges > 0], z) for z in (-1.3, -0.8, -0.3)]
    rings += [(radius * beams[::4], -1.8) for radius in (4.0, 6.0, 9.0)]
    points = np.vstack([np.c_[ring.real, ring.imag, np.full((len(ring), 2), z)] for ring, z in rings])
    if random.random() < 0.2:
        return {key: column.tobytes() for key, column in zip(("px", "py", "pz"), points.T, strict=False)}
    return {"points": points.astype("<f4").tobytes(), "point_step": 16}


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
            elif isinstance(value, bytes):
                with np.errstate(over="ignore"):
                    numbers = np.frombuffer(value, "<f4" if name == "points" else "<f8").copy()
                    numbers[random.randrange(3) :: random.choice((1, 4, 50))] = random.choice(
                        (*EDGES, math.nan)
                    )
                message[name] = numbers.tobytes()
            elif isinstance(value, float):
                message[name] = random.choice((value, random.choice(EDGES)))
    data = bytearray(msgpack.packb(message))
    for _ in range(random.randint(1, 3) if kind > 4 else 0):
        at = random.randrange(len(data) + 1)
        data[at : at + random.choice((0, 1, 1, 1, 8))] = random.randbytes(random.choice((0, 1, 1, 1, 8)))
    return bytes(data)


def stream(random, count, raw=False):
    """Sound and mutated messages, mixed, with late ones, gaps, jumps of the clock and sensors that stray."""
    t, geographic = random.choice((0.0, 1.8e9)), random.random() < 0.3
    errors = Counter()  # of each sensor's clock
    for _ in range(count):
        t += random.choice((0.0, 0.01, 0.05)) if random.random() < 0.997 else random.uniform(-60, 60)
        message = sound(random, t - random.choice((0.0, 0.0, 0.0, random.uniform(0, 0.6))), raw, geographic)
        if random.random() < 0.003:
            errors[message["sensor"]] = random.choice((0.0, 0.0, random.uniform(-6, 6)))
        message["t"] += errors[message["sensor"]]
        yield mutated(random, message) if random.random() < 0.5 else msgpack.packb(message)
