"""Input messages to bytes and back."""

import struct
from collections.abc import Mapping
from itertools import count
from typing import Any

import msgpack
import msgspec
import numpy as np
from numpy.typing import NDArray

from fusiond.messages import MessageError
from fusiond.wire.protocol import LARGE_BYTES, MAX_MESSAGE_BYTES, MAX_NESTED, MAX_PLAIN_BYTES, Body

_SMALL = 1024  # bytes that cannot cost much to decode, whatever they claim to hold
_BIN_STARTS = (0xC4, 0xC5, 0xC6)
_UNDECODABLE = (msgspec.DecodeError, RecursionError, ValueError, OverflowError, msgpack.UnpackException)
_unpack = msgspec.msgpack.Decoder().decode
_walk = msgspec.msgpack.Decoder(msgspec.Raw).decode  # checks the form, and builds nothing
_split = msgspec.msgpack.Decoder(dict[str, msgspec.Raw]).decode  # the values stay where they are
_view = msgspec.msgpack.Decoder(memoryview).decode
_pack = msgspec.msgpack.Encoder().encode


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


class Packer:
    """Turns input messages into bytes. One thread at a time may use it."""

    def __init__(self) -> None:
        self.pack = msgpack.Packer(default=_plain).pack  # any message; numpy columns become bins

    def message(self, message: Mapping[str, Any]) -> bytes:
        """An input message, packed. A cloud may be a numpy array, and is copied once only."""
        if "points" not in message:
            return self.pack(message)  # type: ignore[no-any-return]
        if isinstance(message["points"], np.ndarray):
            message = {**message, **_cloud(message["points"])}
        if not isinstance(points := message["points"], Body):
            return self.pack(message)  # type: ignore[no-any-return]
        # Headers longer than need be put the cloud at byte 16, where the daemon can read floats in place.
        head = struct.pack(">BH8sBI", 0xDE, len(message), b"\xd9\x06points", 0xC6, memoryview(points).nbytes)
        rest = (self.pack(part) for item in message.items() if item[0] != "points" for part in item)
        return b"".join([head, points, *rest])
