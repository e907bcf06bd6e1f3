"""Bytes to messages and back, and the constants that both ends of a socket share."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import count
from typing import TYPE_CHECKING, Any

import msgpack
import msgspec
import numpy as np
from numpy.typing import NDArray

from fusiond.messages import TRACK_ROW, MessageError, Pose, TrackFrame

if TYPE_CHECKING:
    import zmq

VERSION = 1
DEFAULT_INPUT = "tcp://127.0.0.1:5570"
DEFAULT_OUTPUT = "tcp://127.0.0.1:5571"
TOPICS = ("tracks", "columns", "detections", "status")
MAX_MESSAGE_BYTES = 64 << 20
MAX_PLAIN_BYTES = 4 << 20  # of a message's values other than bins, each of which becomes a Python object
MAX_NESTED = 200_000  # lists, maps and extension values in one message
LARGE_BYTES = 64 << 10  # from here on a message is not copied, where that can be helped

# Frames of senders and consumers that wait for the daemon: see docs/protocol.md.
PACED = b"\xc1paced"  # 0xc1 is in neither UTF-8 nor msgpack, so no other topic or message starts so
RECEIPT = b"\xc1receipt"
GREETING = b"\xc1fusiond"  # a subscription, by which a sender knows that receipts will come
NEWEST = b"newest "  # starts a subscription that asks for a topic's last message
PACED_WINDOW = 32  # messages such a sender may have under way

Body = bytes | memoryview

_SMALL = 1024  # bytes that cannot cost much to decode, whatever they claim to hold
_FEW_TRACKS = 4  # up to here numpy's overhead outweighs its speed
_INTEGER_COLUMNS = ("id", "sensors")
_FIELDS: tuple[str, ...] = TRACK_ROW.names or ()
_BIN_STARTS = (0xC4, 0xC5, 0xC6)
_UNDECODABLE = (msgspec.DecodeError, RecursionError, ValueError, OverflowError, msgpack.UnpackException)
_unpack = msgspec.msgpack.Decoder().decode
_walk = msgspec.msgpack.Decoder(msgspec.Raw).decode  # checks the form, and builds nothing
_split = msgspec.msgpack.Decoder(dict[str, msgspec.Raw]).decode  # the values stay where they are
_view = msgspec.msgpack.Decoder(memoryview).decode
_pack = msgspec.msgpack.Encoder().encode


def notice_dead_links(socket: "zmq.Socket[bytes]") -> None:
    """Makes a TCP connection end about 10 s after its peer lost power or its cable."""
    socket.tcp_keepalive, socket.tcp_keepalive_idle = 1, 4  # s
    socket.tcp_keepalive_intvl, socket.tcp_keepalive_cnt = 2, 3
    socket.tcp_maxrt = 10_000  # ms; TCP sends no keepalive while data is unacknowledged


def reachable(endpoint: str) -> str:
    """Where a client on the same machine finds a socket bound to `endpoint`."""
    for anywhere, here in (
        ("*", "127.0.0.1"),
        ("0.0.0.0", "127.0.0.1"),
        ("lo", "127.0.0.1"),
        ("[::]", "[::1]"),
    ):
        endpoint = endpoint.replace(f"tcp://{anywhere}:", f"tcp://{here}:")
    return endpoint


def decode(data: Body) -> Any:
    """What an input frame holds. Raises MessageError and nothing else.

    The `points` of a large message are a view of `data`.
    """
    try:
        message = _unpack(data) if len(data) <= _SMALL else _unpack_large(data)
    except MessageError:
        raise
    except _UNDECODABLE:
        message = _unpack_odd(data)
    # A map of under 16 keys says in its first byte how many it has.
    if type(message) is dict and len(message) != data[0] - 0x80 and len(message) != _declared_keys(data):
        raise MessageError("repeated_key", "a key occurs twice")
    return message


def check_size(size: int) -> None:
    if size > MAX_MESSAGE_BYTES:
        raise MessageError("too_large", f"{size} bytes are above the limit of 64 MiB a message")


def _declared_keys(data: Body) -> int:
    """How many keys the map that `data` starts with claims to have; 0 if it is no map."""
    if data[0] in (0xDE, 0xDF):
        return int.from_bytes(data[1 : 3 if data[0] == 0xDE else 5], "big")
    return data[0] - 0x80 if 0x80 <= data[0] < 0x90 else 0


def _unpack_large(data: Body) -> Any:
    check_size(len(data))
    _walk(data)  # a list is allocated as long as its header claims, so lies are found first
    if len(data) < LARGE_BYTES:
        return _unpack(data)
    if not 0 < _declared_keys(data) <= MAX_NESTED:
        return _unpack_counting(data)
    values = _split(data)
    bins = {key: _view(value) for key, value in values.items() if memoryview(value)[0] in _BIN_STARTS}
    _check_plain_size(len(data) - sum(map(len, bins.values())))
    message = _unpack_counting(_pack(values | dict.fromkeys(bins)))
    message.update((key, view if key == "points" else bytes(view)) for key, view in bins.items())
    return message


def _check_plain_size(size: int) -> None:
    if size > MAX_PLAIN_BYTES:
        raise MessageError(
            "too_large", f"{size} bytes other than bins are above the limit of 4 MiB a message"
        )


def _unpack_odd(data: Body) -> Any:
    """Decodes what is well formed but was too odd for the quick decoder, or says why it is not msgpack."""
    try:
        _walk(data)
        return _unpack_counting(data)
    except MessageError:
        raise
    except _UNDECODABLE as error:
        reason = "more follows the first value" if "trailing" in str(error) else str(error)
        hint = " (JSON?)" if data[:1] == b"{" else ""
        raise MessageError("not_msgpack", f"not msgpack{hint}: {reason or type(error).__name__}") from None


def _unpack_counting(data: Body) -> Any:
    """Takes any key and any bytes as text, since they may be in a value that is ignored."""
    _check_plain_size(len(data))
    nested = count(1)

    def counted(*value: Any) -> Any:
        if next(nested) > MAX_NESTED:
            raise MessageError("too_large", f"above the limit of {MAX_NESTED} lists and maps a message")
        return value[-1] if len(value) == 1 else value

    def as_map(pairs: list[tuple[Any, Any]]) -> Any:
        return counted({id(key) if type(key) in (list, dict) else key: value for key, value in pairs})

    hooks = {"list_hook": counted, "object_pairs_hook": as_map, "ext_hook": counted}
    return msgpack.unpackb(data, strict_map_key=False, unicode_errors="replace", **hooks)


class _Envelope(msgspec.Struct, gc=False):
    sensor: str


_unpack_envelope = msgspec.msgpack.Decoder(_Envelope).decode


def sensor_of(data: Body) -> str | None:
    """The sensor that an input frame names, found at far less cost than decoding it."""
    try:
        return _unpack_envelope(data).sensor
    except _UNDECODABLE:
        return None


def _cloud(points: NDArray[Any]) -> dict[str, Any]:
    """The keys for an array with x, y and z first along its last axis, or as named fields."""
    if points.dtype.names and {*"xyz"} <= {*points.dtype.names}:
        points = np.stack([points[axis] for axis in "xyz"], -1)
    if points.ndim == 1 and points.dtype in (np.uint8, np.dtype("<f4")):  # laid out as `point_step` says
        return {"points": np.ascontiguousarray(points).view(np.uint8).data}
    if points.size and (points.ndim < 2 or points.shape[-1] < 3 or points.dtype.kind not in "fiu"):
        raise TypeError(f"points should be numbers in the shape (n, 3 or more), not {points.shape}")
    if points.dtype != "<f4" or not points.flags.c_contiguous:
        points = np.ascontiguousarray(points[..., :3], "<f4")
    return {"points": points.reshape(-1).view(np.uint8).data, "point_step": 4 * max(points.shape[-1], 3)}


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "fiu":
        return value.astype("<f8", copy=False).tobytes()
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, int):  # too large for msgpack
        return float(value)
    raise TypeError(f"a message cannot hold a {type(value).__name__}")


class Encoder:
    """Turns messages into bytes. One thread at a time may use it."""

    def __init__(self) -> None:
        self.pack = msgpack.Packer(default=_plain).pack  # any message; numpy columns become bins

    def message(self, message: Mapping[str, Any]) -> bytes:
        """An input message, packed. A cloud may be a numpy array, and is copied once only."""
        if "points" not in message:
            return self.pack(message)  # type: ignore[no-any-return]
        if isinstance(message["points"], np.ndarray):
            message = {**message, **_cloud(message["points"])}
        values = message.items()
        return _pack({k: v if isinstance(v, Body) else msgspec.Raw(self.pack(v)) for k, v in values})

    def tracks(self, frame: TrackFrame) -> bytes:
        """`frame.to_message()`, packed."""
        if len(frame.rows) <= _FEW_TRACKS * TRACK_ROW.itemsize:
            return self.pack(frame.to_message())  # type: ignore[no-any-return]
        # All but a track's list of sensors has a fixed width, so numpy fills in a template for each.
        table = frame.table
        fields = {name: table[name] for name in _FIELDS[:-1]} | frame.extras
        template, views = _track_template(tuple((name, field.shape[1:]) for name, field in fields.items()))
        filled = bytearray(template) * len(table)
        for field, (offset, dtype) in zip(fields.values(), views, strict=True):
            strides = (len(template), 9)[: field.ndim]
            np.ndarray(field.shape, dtype, filled, offset, strides)[...] = field
        masks = table["sensors"].tolist()
        lists = {mask: self.pack(sensors_in(mask, frame.sensor_names)) for mask in set(masks)}
        parts = [b""] * (2 * len(table) + 1)
        parts[0] = self.pack(_header(frame) | {"tracks": []})[:-1] + b"\xdd" + len(table).to_bytes(4, "big")
        parts[1::2] = np.frombuffer(filled, f"V{len(template)}").tolist()
        parts[2::2] = map(lists.__getitem__, masks)
        return b"".join(parts)

    def columns(self, frame: TrackFrame) -> bytes:
        table, message = frame.table, _header(frame)
        for name in _FIELDS:
            message[name] = table[name].tobytes()
        for name, column in frame.extras.items():
            message[name] = column.tobytes()
        message["sensor_names"] = frame.sensor_names
        return self.pack(message)  # type: ignore[no-any-return]


def _header(frame: TrackFrame) -> dict[str, Any]:
    return {"v": VERSION, "epoch": frame.epoch, "seq": frame.seq, "t": frame.t}


@lru_cache(maxsize=16)
def _track_template(shapes: tuple[tuple[str, tuple[int, ...]], ...]) -> tuple[bytes, list[tuple[int, str]]]:
    """A packed track up to the value of `sensors`, with where and how each field's numbers go."""
    packer = msgpack.Packer()
    template, views = packer.pack_map_header(len(shapes) + 1), []
    for name, shape in shapes:
        template += packer.pack(name) + (packer.pack_array_header(shape[0]) if shape else b"")
        views.append((len(template) + 1, ">i8" if name == "id" else ">f8"))
        template += ((b"\xd3" if name == "id" else b"\xcb") + bytes(8)) * (shape[0] if shape else 1)
    return template + packer.pack("sensors"), views


def sensors_in(mask: int, names: Sequence[str]) -> list[str]:
    """The names that one value of the `sensors` column stands for."""
    return [name for bit, name in enumerate(names) if mask >> bit & 1]


def platform_message(pose: Pose | None) -> dict[str, float] | None:
    return None if pose is None else {"t": pose.t, "x": pose.x, "y": pose.y, "yaw": pose.yaw}


def detections_message(
    epoch: int, t: float, sensor: str, places: NDArray[np.float64], pose: Pose | None
) -> dict[str, Any]:
    """The `detections` message for the rows that `Tracker.place` gave."""
    px, py = places.T.tolist()
    message = {"v": VERSION, "epoch": epoch, "t": t, "sensor": sensor, "px": px, "py": py}
    return message | {"platform": platform_message(pose)}


def decode_output(topic: str, data: bytes) -> dict[str, Any]:
    """A published message. The bins of `columns` become read-only arrays with one row a track."""
    message: dict[str, Any] = _unpack(data)
    if topic == "columns":
        tracks = len(message["id"]) // 8
        for name, value in message.items():
            if isinstance(value, bytes):
                column = np.frombuffer(value, "<i8" if name in _INTEGER_COLUMNS else "<f8")
                wide = name == "cov" or len(column) > tracks
                message[name] = column.reshape(tracks, -1 if tracks else 16) if wide else column
    return message
