"""What the engine publishes."""

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusiond.messages.detections import Pose

MAX_TRACKS = 100_000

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
        ("pz", "<f8"),
        ("length", "<f8"),
        ("width", "<f8"),
        ("height", "<f8"),
        ("yaw", "<f8"),
        ("class", "<i8"),  # its place in `class_names`
        ("class_probability", "<f8"),
        ("moving", "<f8"),
    ],
    align=True,
)

Labels = dict[str, str | int]  # by the name of the sensor that sent each


def sensors_in(mask: int, names: Sequence[str]) -> list[str]:
    """The names that one value of the `sensors` column stands for."""
    return [name for bit, name in enumerate(names) if mask >> bit & 1]


def _compile_reader() -> Callable[["TrackFrame", tuple[str, ...], tuple[str, ...]], list[dict[str, Any]]]:
    """A function from rows to maps, written out from TRACK_ROW: a dict display takes half the time of zip."""
    fields = TRACK_ROW.names or ()
    special = {"sensors": "names_in(_sensors, sensors)[:]", "class": "classes[_class]"}
    items = ", ".join(f"{name!r}: {special.get(name, '_' + name)}" for name in fields)
    scalars = ", ".join("_" + name for name in fields if name != "cov")
    source = (
        f"lambda frame, sensors, classes: [{{{items}, 'labels': {{}}}}"
        f" for ({scalars}), _cov in zip(unpack(frame.rows), frame.table['cov'].tolist())]"
    )
    codes = {"i": "q", "f": "d", "V": f"{TRACK_ROW['cov'].itemsize}x"}
    layout = struct.Struct("<" + "".join(codes[TRACK_ROW[name].kind] for name in fields))
    names = {"unpack": layout.iter_unpack, "names_in": lru_cache(4096)(sensors_in)}
    return eval(source, names)  # type: ignore[no-any-return]


_read_rows = _compile_reader()


class TrackFrame(NamedTuple):
    """The complete picture at one time: every confirmed track."""

    epoch: int
    seq: int
    t: float
    rows: bytes  # TRACK_ROW records
    sensor_names: tuple[str, ...]
    extras: dict[str, NDArray[np.float64]]  # the filter's own fields, and lat and lon; one row a track
    class_names: tuple[str, ...] = ("unknown",)
    labels: tuple[Labels, ...] = ()  # for each track; empty while no sensor sends any
    platform: Pose | None = None  # at `t`
    stale: bool = False

    @property
    def table(self) -> NDArray[np.void]:
        """The tracks as a read-only numpy array of TRACK_ROW records."""
        return np.frombuffer(self.rows, TRACK_ROW)

    @property
    def tracks(self) -> list[dict[str, Any]]:
        """The tracks as the maps of a `tracks` message."""
        tracks = _read_rows(self, self.sensor_names, self.class_names)
        for track, labels in zip(tracks, self.labels, strict=False):
            track["labels"] |= labels
        for name, column in self.extras.items():
            for track, value in zip(tracks, column.tolist(), strict=True):
                track[name] = value
        return tracks

    @property
    def header(self) -> dict[str, Any]:
        """A `tracks` message without its tracks."""
        platform = self.platform and self.platform.to_message()
        return {
            "v": 1,
            "epoch": self.epoch,
            "seq": self.seq,
            "t": self.t,
            "stale": self.stale,
            "platform": platform,
        }

    def to_message(self) -> dict[str, Any]:
        """The `tracks` message."""
        message = self.header
        message["tracks"] = self.tracks
        return message
