"""What goes into the engine and what comes out."""

import struct
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

MAX_DETECTIONS = 50_000  # in one scan
MAX_TRACKS = 100_000
MAX_SENSORS = 64


class MessageError(ValueError):
    """An input message is refused. `cause` is one of a fixed set of words, fit for a counter's label."""

    def __init__(self, cause: str, detail: str, sensor: str | None = None) -> None:
        super().__init__(detail)
        self.cause = cause
        self.sensor = sensor  # None unless the message names a configured sensor


class Event(NamedTuple):
    """Something an operator should hear of that did not refuse a message outright."""

    kind: str
    sensor: str | None
    detail: str


class Pose(NamedTuple):
    """The platform in the world frame. Rates that the sender left out are NaN."""

    t: float
    x: float
    y: float
    yaw: float
    vx: float
    vy: float
    yaw_rate: float


class Scan(NamedTuple):
    """One checked message of detections, as the sensor sent them."""

    t: float
    slot: int  # the sensor's row in the engine's tables
    rows: int
    size: int  # measurement columns
    scored: bool  # a column of scores follows them
    whole: bool  # a whole sweep, so that absence is evidence
    columns: bytes  # float64, one column after another


@dataclass(slots=True)
class SensorReport:
    """One sensor's totals since the tracker was made. received = fused + pending + sum(refused)."""

    received: int = 0
    fused: int = 0
    refused: dict[str, int] = field(default_factory=dict)  # messages, by cause
    bad_rows: dict[str, int] = field(default_factory=dict)  # rows cut from scans, by cause
    lost: int = 0  # gaps in `seq`; falls again when a message was only overtaken
    lateness_sum: float = 0.0  # s behind the newest message, over all received
    clock_offset: float | None = None  # s ahead of the other sensors, while it is on another clock
    # The sums below are revised when late data is fused, so they may dip slightly.
    detections: float = 0.0
    ignored: float = 0.0  # detections in an excluded polygon or under `min_range`
    associated: float = 0.0  # detections that a confirmed track accounts for
    innovations: float = 0.0  # hits on settled tracks, over which the next two are summed
    nis_sum: float = 0.0  # normalised innovation squared per dimension; its mean should be 1
    bias_sum: tuple[float, ...] = (0.0, 0.0, 0.0)  # innovation over its deviation, per column
    chances: float = 0.0  # times it swept a confirmed track that another sensor had just seen
    chances_taken: float = 0.0  # of those, times it saw the track too
    unborn: float = 0.0  # detections that started no track because the table was full

    def refuse(self, cause: str) -> None:
        self.refused[cause] = self.refused.get(cause, 0) + 1

    @property
    def pending(self) -> int:
        """Messages held back until a pose arrives or a jump in time is borne out."""
        return self.received - self.fused - sum(self.refused.values())


TRACK_ROW = np.dtype(
    [
        ("id", "<i8"),
        ("px", "<f8"),
        ("py", "<f8"),
        ("vx", "<f8"),
        ("vy", "<f8"),
        ("cov", "<f8", 16),
        ("existence", "<f8"),
        ("age", "<f8"),
        ("last_seen", "<f8"),
        ("sensors", "<i8"),  # bit n stands for `sensor_names[n]`
    ],
    align=True,
)
_unpack_rows = struct.Struct("<q23dq").iter_unpack


@lru_cache(maxsize=4096)
def _names_in(mask: int, names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for bit, name in enumerate(names) if mask >> bit & 1)


class TrackFrame(NamedTuple):
    """The complete picture at one time: every confirmed track."""

    epoch: int
    seq: int
    t: float
    rows: bytes  # TRACK_ROW records
    sensor_names: tuple[str, ...]
    extras: dict[str, NDArray[np.float64]]  # the filter's own fields, one row a track

    @property
    def table(self) -> NDArray[np.void]:
        """The tracks as a read-only numpy array of TRACK_ROW records."""
        return np.frombuffer(self.rows, TRACK_ROW)

    @property
    def tracks(self) -> list[dict[str, Any]]:
        """The tracks as the maps of a `tracks` message."""
        names = self.sensor_names
        tracks = [
            {
                "id": row[0],
                "px": row[1],
                "py": row[2],
                "vx": row[3],
                "vy": row[4],
                "cov": [*row[5:21]],
                "existence": row[21],
                "age": row[22],
                "last_seen": row[23],
                "sensors": [*_names_in(row[24], names)],
            }
            for row in _unpack_rows(self.rows)
        ]
        for name, column in self.extras.items():
            for track, value in zip(tracks, column.tolist(), strict=True):
                track[name] = value
        return tracks

    def to_message(self) -> dict[str, Any]:
        """The `tracks` message."""
        return {"v": 1, "epoch": self.epoch, "seq": self.seq, "t": self.t, "tracks": self.tracks}
