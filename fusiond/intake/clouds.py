"""Reads raw returns: point clouds and laser scans."""

import reprlib
import zlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from fusiond.config.sensors import Detector, Lidar
from fusiond.intake.scans import ScanReader
from fusiond.intake.values import column_bytes, is_empty, is_number, read_number, require_equal_lengths
from fusiond.messages import ATTRIBUTES, MAX_CLOUD_BYTES, MAX_POINTS, MessageError, Scan

RAW_KEYS = frozenset({"points", "point_step", "ranges", "phi_start", "phi_step"})


class LaserScan(NamedTuple):
    ranges: NDArray[np.float64]
    bearings: NDArray[np.float64]


Returns = LaserScan | NDArray[np.float32]  # a cloud has a row for each point, with x, y and z first


class Surroundings(Protocol):
    """What the tracker knows when a message comes, in the frame that it tracks in."""

    def placement(self, sensor: Detector, t: float) -> NDArray[np.float64]:
        """[R | p], from the sensor's frame."""

    def boxes(self, t: float) -> NDArray[np.float64]:
        """px, py, length, width, yaw, vx, vy and moving of each confirmed track."""


class CloudReader:
    """Reads the messages of a sensor that reports points. A lidar's are cut into segments at once."""

    def __init__(
        self,
        slot: int,
        detector: Detector,
        columns: ScanReader,
        surroundings: Surroundings,
        on_compile: Callable[[], None] | None,
    ) -> None:
        self.keys = columns.keys | RAW_KEYS
        self._slot, self._detector, self._columns, self._surroundings = slot, detector, columns, surroundings
        self._last: tuple[float, int] | None = None
        self._segmenter = None
        if isinstance(detector, Lidar):
            from fusiond.detection import Segmenter

            self._segmenter = Segmenter(detector, on_compile)

    def read(self, message: Mapping[str, Any], t: float) -> Scan:
        if not self._segmenter:
            return self._columns.read(_as_columns(message) if "points" in message else message, t)
        returns = read_returns(message)
        sample = returns.ranges if isinstance(returns, LaserScan) else returns[:: len(returns) // 64 + 1]
        last, self._last = self._last, (t, zlib.crc32(sample.tobytes()))
        if last == self._last:
            raise MessageError("repeated", "the same message has been fused already")
        known = self._surroundings.placement(self._detector, t), self._surroundings.boxes(t)
        left_out = self._segmenter.left_out
        if isinstance(returns, LaserScan):
            segments = self._segmenter.scan(*returns, t, *known)
        else:
            segments = self._segmenter.cloud(returns, t, *known)
        if self._segmenter.left_out > left_out:
            self._columns.on_faults({"too_many_segments": self._segmenter.left_out - left_out})
        keys = [key for key in ATTRIBUTES if key in segments]
        columns = b"".join(segments[key].tobytes() for key in ("px", "py", *keys))
        attributes = sum(1 << ATTRIBUTES.index(key) for key in keys)
        return Scan(t, self._slot, len(segments["px"]), 2, attributes, True, columns)


def read_returns(message: Mapping[str, Any]) -> Returns:
    """A lidar's returns, from whichever form the message has."""
    if "points" in message:
        return _read_points(message)
    if "ranges" in message:
        (ranges,) = _read_columns(message, ("ranges",))
        start, step = read_number(message, "phi_start", 7.0), read_number(message, "phi_step", 7.0)
        return LaserScan(ranges, start + step * np.arange(len(ranges)))
    if "px" not in message:
        raise MessageError("missing_field", "points, ranges or px is missing")
    if is_number(message["px"]):
        raise MessageError(
            "wrong_type", "a sensor that reports points sends lists or bins, not single returns"
        )
    if not is_empty(message.get("pz")):
        return _frozen(np.column_stack(_read_columns(message, ("px", "py", "pz"))))
    x, y = _read_columns(message, ("px", "py"))
    bearings = np.nan_to_num(np.arctan2(y, x))
    order = bearings.argsort()
    return LaserScan(np.hypot(x, y)[order], bearings[order])


def as_points(returns: Returns) -> NDArray[np.floating]:
    """x, y and z of each return, in the sensor's frame."""
    if not isinstance(returns, LaserScan):
        return returns[:, :3]
    ranges = np.where((returns.ranges > 0.0) & (returns.ranges < np.inf), returns.ranges, 0.0)
    return np.column_stack(
        [ranges * np.cos(returns.bearings), ranges * np.sin(returns.bearings), 0.0 * ranges]
    )


def _read_columns(message: Mapping[str, Any], keys: tuple[str, ...]) -> list[NDArray[np.float64]]:
    parts = [b"" if message.get(key) is None else column_bytes(key, message[key], MAX_POINTS) for key in keys]
    require_equal_lengths(keys, parts)
    return [np.frombuffer(part).copy() for part in parts]


def _read_points(message: Mapping[str, Any]) -> NDArray[np.float32]:
    points = message["points"]
    if is_empty(points):
        points = b""
    if (
        isinstance(points, np.ndarray)
        and points.ndim == 2
        and points.shape[1] >= 3
        and points.dtype.kind in "fiu"
    ):
        _require_within_limits(len(points), 0)
        return _frozen(points)
    if not isinstance(points, (bytes, bytearray, memoryview)):
        hint = "; only a file may name a PCD file" if isinstance(points, str) else ""
        raise MessageError("wrong_type", f"points should be a bin, not {reprlib.repr(points)}{hint}")
    step = 12.0 if message.get("point_step") is None else read_number(message, "point_step", 4096)
    data = np.frombuffer(points, np.uint8)
    if step < 12 or step % 1:
        raise MessageError("bad_point_step", f"point_step is {step:g}, and x, y and z alone take 12 bytes")
    if len(data) % step:
        raise MessageError("bad_point_step", f"a point_step of {step:g} does not divide {len(data)} bytes")
    rows = data.reshape(-1, int(step))
    _require_within_limits(len(rows), len(data))
    if step % 4:
        rows = rows[:, :12].view("V12").copy()
    cloud = rows.view("<f4")
    return _frozen(cloud if cloud.flags.aligned else rows.copy().view("<f4"))


def _require_within_limits(points: int, size: int) -> None:
    if points > MAX_POINTS or size > MAX_CLOUD_BYTES:
        limits = f"{MAX_POINTS} points and {MAX_CLOUD_BYTES >> 20} MiB"
        raise MessageError("too_large", f"a cloud of {points} points is above the limit of {limits}")


def _frozen(points: NDArray[Any]) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        view = np.ascontiguousarray(points, np.float32).view()
    view.flags.writeable = False
    return view


def _as_columns(message: Mapping[str, Any]) -> dict[str, Any]:
    x, y, z = _read_points(message)[:, :3].T
    return {**message, "px": x, "py": y, "pz": z}
