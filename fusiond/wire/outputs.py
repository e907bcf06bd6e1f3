"""Published messages to bytes and back."""

import struct
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from fusiond.messages import TRACK_ROW, Pose, TrackFrame, sensors_in
from fusiond.wire.inputs import Packer
from fusiond.wire.protocol import VERSION

_FEW_TRACKS, _FEW_COLUMN_ROWS = 12, 2  # up to here numpy's overhead outweighs its speed, by 17 and 0.6 µs
_FIELDS: tuple[str, ...] = TRACK_ROW.names or ()
_FLOAT_FIELDS = tuple(name for name in _FIELDS if TRACK_ROW[name].base.kind == "f")
_FLOAT = b"\xcb" + bytes(8)
_split_rows = struct.Struct("".join(f"{TRACK_ROW[name].itemsize}s" for name in _FIELDS)).iter_unpack
_pack, _unpack = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder().decode


class Encoder(Packer):
    """Turns pictures, and any other message, into bytes. One thread at a time may use it."""

    def tracks(self, frame: TrackFrame) -> bytes:
        """`frame.to_message()`, packed."""
        if len(frame.rows) <= _FEW_TRACKS * TRACK_ROW.itemsize:
            return _pack(frame.to_message())
        table = frame.table
        masks, classes = table["sensors"].tolist(), table["class"].tolist()
        # A track is its floats, which have a fixed width, and then its id, sensors, class and labels.
        pieces = (
            _packed_floats({name: table[name] for name in _FLOAT_FIELDS} | frame.extras),
            map(_pack, table["id"].tolist()),
            _packed_entries("sensors", masks, lambda mask: sensors_in(mask, frame.sensor_names), b""),
            _packed_entries("class", classes, frame.class_names.__getitem__, _pack("labels")),
            map(_pack, frame.labels) if frame.labels else [_pack({})] * len(table),
        )
        parts = [b""] * (len(pieces) * len(table) + 1)
        parts[0] = _pack(frame.header | {"tracks": []})[:-1] + b"\xdd" + len(table).to_bytes(4, "big")
        for n, piece in enumerate(pieces, 1):
            parts[n :: len(pieces)] = piece
        return b"".join(parts)

    def columns(self, frame: TrackFrame) -> bytes:
        message = frame.header
        if 0 < len(frame.rows) <= _FEW_COLUMN_ROWS * TRACK_ROW.itemsize:
            message.update(zip(_FIELDS, map(b"".join, zip(*_split_rows(frame.rows)))))  # noqa: B905
        else:
            table = frame.table
            for name in _FIELDS:
                message[name] = table[name].tobytes()
        for name, column in frame.extras.items():
            message[name] = column.tobytes()
        message["sensor_names"], message["class_names"] = frame.sensor_names, frame.class_names
        message["labels"] = frame.labels
        return _pack(message)


def _packed_entries(key: str, codes: list[int], meaning: Callable[[int], Any], end: bytes) -> list[bytes]:
    packed = {code: _pack(key) + _pack(meaning(code)) + end for code in set(codes)}
    return [*map(packed.__getitem__, codes)]


def _packed_floats(fields: Mapping[str, NDArray[np.float64]]) -> list[bytes]:
    """Each track's map up to the value of `id`.

    numpy fills in a template. For 1,000 tracks that takes half the time of msgspec's quickest way, structs.
    """
    template, offsets = _template(tuple((name, field.shape[1:]) for name, field in fields.items()))
    filled = bytearray(template) * len(fields["px"])
    for field, offset in zip(fields.values(), offsets, strict=True):
        np.ndarray(field.shape, ">f8", filled, offset, (len(template), len(_FLOAT))[: field.ndim])[...] = (
            field
        )
    return np.frombuffer(filled, f"V{len(template)}").tolist()  # type: ignore[no-any-return]


@lru_cache(maxsize=16)
def _template(shapes: tuple[tuple[str, tuple[int, ...]], ...]) -> tuple[bytes, list[int]]:
    """A packed track of zeros up to the value of `id`, and where each field's first number goes."""
    keys = len(shapes) + len(_FIELDS) - len(_FLOAT_FIELDS) + len(["labels"])
    template, offsets = b"\xde" + keys.to_bytes(2, "big"), []
    for name, shape in shapes:
        template += _pack(name) + _pack(np.zeros(shape).tolist())
        offsets.append(len(template) - len(_FLOAT) * (shape[0] if shape else 1) + 1)
    return template + _pack("id"), offsets


def platform_message(pose: Pose | None) -> dict[str, float] | None:
    return pose.to_message() if pose else None


def detections_message(
    epoch: int, t: float, sensor: str, places: NDArray[np.float64], pose: Pose | None
) -> dict[str, Any]:
    """The `detections` message for the rows that `Tracker.place` gave."""
    px, py = places.T.tolist()
    message = {"v": VERSION, "epoch": epoch, "t": t, "sensor": sensor, "px": px, "py": py}
    return message | {"platform": platform_message(pose)}


def returns_message(epoch: int, t: float, sensor: str, points: NDArray[np.float64]) -> dict[str, Any]:
    """The `returns` message for the rows that `Tracker.returns` gave."""
    px, py, pz = points.T
    return {"v": VERSION, "epoch": epoch, "t": t, "sensor": sensor, "px": px, "py": py, "pz": pz}


def decode_output(topic: str, data: bytes) -> dict[str, Any]:
    """A published message. The bins of `columns` and `returns` become read-only arrays, one row an item."""
    message: dict[str, Any] = _unpack(data)
    if topic in ("columns", "returns"):
        rows = len(message["px"]) // 8
        for name, value in message.items():
            if not isinstance(value, bytes):
                continue
            if name in _FIELDS:
                message[name] = np.frombuffer(value, TRACK_ROW[name])
            else:
                column = np.frombuffer(value, "<f8")
                message[name] = column.reshape(rows, -1) if len(column) > rows else column
    return message


def tracks_in(columns: Mapping[str, Any], rows: Any = slice(None)) -> list[dict[str, Any]]:
    """Rows of a decoded `columns` message, as the maps of a `tracks` message. `rows` is a numpy index."""
    fields = {name: value[rows].tolist() for name, value in columns.items() if isinstance(value, np.ndarray)}
    fields["sensors"] = [sensors_in(mask, columns["sensor_names"]) for mask in fields["sensors"]]
    fields["class"] = [columns["class_names"][number] for number in fields["class"]]
    labels = columns["labels"]
    fields["labels"] = [labels[row] if labels else {} for row in np.arange(len(columns["id"]))[rows]]
    return [dict(zip(fields, values, strict=True)) for values in zip(*fields.values(), strict=True)]
