"""Owns the kernels' tables: fills them from a configuration, and saves and restores their state."""

import math
import mmap
import struct
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fusiond.config import Config, ConfigError
from fusiond.config.sensors import Detector
from fusiond.filters import build_estimator
from fusiond.jit import Record, compiled
from fusiond.messages import TRACK_ROW, Labels, Scan
from fusiond.models.frames import AT_ORIGIN, Shift
from fusiond.models.measurement import describe_model
from fusiond.tracking import clutter, tables
from fusiond.tracking.copier import Copier, Copy
from fusiond.tracking.existence import COAST_SWEEPS, UNKNOWN_PERIOD
from fusiond.tracking.geometry import PoseValues, place_scan
from fusiond.tracking.identity import carry_ids
from fusiond.tracking.picture import draw
from fusiond.tracking.step import fuse
from fusiond.tracking.tables import MEMORY, SCENE, TABLES, TRACK

MAX_DETECTION_PROBABILITY = 0.999  # certainty would make one miss a contradiction
_FIELDS: Any = TABLES.fields
_read_counts = struct.Struct("=2q").unpack_from  # the first two fields of SCENE


Snapshot = tuple[Copy, Copy, bytes]  # the scene with the tracks behind it, the states, and the memories


def _reserve(count: int, dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that take up memory only once touched, so that tables can be full-sized and never grow."""
    pages = mmap.mmap(-1, max(count * np.dtype(dtype).itemsize, 1), mmap.MAP_PRIVATE)
    return np.frombuffer(pages, dtype, count)


class Engine:
    def __init__(
        self, config: Config, slots: Mapping[str, int], on_compile: Callable[[], None] | None
    ) -> None:
        self._estimator = build_estimator(config.filter)
        self.capacity = min(config.tracker.max_tracks, self._estimator.max_tracks)
        width = self._estimator.state_size
        block, states = _reserve(TABLES.itemsize, np.uint8), _reserve(self.capacity * width, np.float64)
        # Kernels get an array of one record: numba takes 200 µs to unbox the record itself.
        self._block = block.view(TABLES)
        self._tables = held = self._block[0]
        self._states, self._state_bytes = states.reshape(self.capacity, width), states.view(np.uint8).data
        _assign(held["states"], address=states.ctypes.data, width=width)
        self._scene_bytes, self._memory_bytes, self._drawn_bytes = (
            block[_FIELDS[name][1] :].data for name in ("scene", "memories", "drawn")
        )
        self._drawn_rows = held["drawn_rows"]
        self._on_compile, self._copy = on_compile, Copier().copy
        self.configure(config, slots)
        self.clear()
        self._carry_ids = compiled(carry_ids, (self._block, np.frombuffer(b"", TRACK), 0, 0.0), on_compile)
        self._draw = compiled(draw, (self._block, 0.0), on_compile)
        self._place = compiled(place_scan, (self._block, 0, AT_ORIGIN, 0, b"", np.zeros((2, 2))), on_compile)

    def configure(self, config: Config, slots: Mapping[str, int]) -> None:
        """Takes over new settings, or raises ConfigError and changes nothing."""
        estimator, tracker = build_estimator(config.filter), config.tracker
        if type(estimator.filter) is not type(self._estimator.filter) or estimator[2:] != self._estimator[2:]:
            raise ConfigError("filter: a change in what the filter keeps for each track needs a restart")
        sensors = np.zeros(len(config.detectors), tables.SENSOR)
        edges: list[tuple[float, ...]] = []
        for row, (name, detector) in zip(sensors, config.detectors.items(), strict=True):
            _describe_sensor(row, slots[name], detector, edges)
            describe_model(row, detector, name)
        fixed, no_scan = (estimator.filter, self._block), (0.0, 0, 0, 0, 0, False, b"")
        self.class_names = tuple(config.classes)
        self._fuse = partial(compiled(fuse, (*fixed, no_scan, AT_ORIGIN, True), self._on_compile), *fixed)
        self._estimator = estimator
        held = self._tables
        held["edges"][: len(edges)] = edges
        held["sensors"][sensors["slot"]] = sensors
        self._memory_size = len(slots) * MEMORY.itemsize
        _assign(
            held["settings"],
            max_tracks=self.capacity,
            single_object=tracker.single_object,
            max_coast=tracker.max_coast,
            leave_rate=0.0 if tracker.single_object else 1 / tracker.mean_lifetime,
            confirm=tracker.confirm_existence,
            publish=tracker.publish_existence,
            speed_variance=config.classes["unknown"].speed ** 2,
            along=3.0,
            across=1.5,
            accel_density=estimator.coasting_noise.density,
            accel_variance=estimator.coasting_noise.variance,
        )

    def fuse(self, scan: Scan, pose: PoseValues, live: bool) -> None:
        self._fuse(scan[:7], pose, live)

    def shift(self, shift: Shift) -> None:
        self._shift = shift

    def boxes(self, t: float) -> NDArray[np.float64]:
        table = np.frombuffer(self.draw(t, t)[0], TRACK_ROW)
        return np.column_stack(
            [table[key] for key in ("px", "py", "length", "width", "yaw", "vx", "vy", "moving")]
        )

    def clear(self) -> None:
        """Forgets the tracks and all times; what was learnt of the sensors stays."""
        _assign(self._tables["scene"], tracks=0, confirmed=0, retired_at=-math.inf, merged_at=-math.inf)
        _assign(self.memories, sweeps=0, open_detections=0)

    def save(self) -> Snapshot:
        count = _read_counts(self._scene_bytes)[0]
        return (
            self._copy(self._scene_bytes[: SCENE.itemsize + count * TRACK.itemsize]),
            self._copy(self._state_bytes[: count * self._estimator.state_size * 8]),
            self._memory_bytes[: self._memory_size].tobytes(),
        )

    def rewind(self, snapshot: Snapshot, replay: Callable[[], float]) -> None:
        """Goes back to `snapshot` and calls `replay`, which returns the time it reached. Ids are kept."""
        count = _read_counts(self._scene_bytes)[0]
        before = self._copy(self._scene_bytes[SCENE.itemsize : SCENE.itemsize + count * TRACK.itemsize])
        for target, saved in zip(
            (self._scene_bytes, self._state_bytes, self._memory_bytes), snapshot, strict=True
        ):
            target[: len(saved)] = saved
        first_new_serial = _read_counts(snapshot[0])[1]
        t = replay()
        self._carry_ids(self._block, np.frombuffer(before, TRACK), first_new_serial, t)

    def draw(
        self, newest: float, t: float
    ) -> tuple[bytes, dict[str, NDArray[np.float64]], tuple[Labels, ...]]:
        """The published tracks at t as TRACK_ROW records, and the filter's own fields."""
        drawn = self._draw(self._block, t)
        extras = {}
        for name, where in self._estimator.published:
            extras[name] = self._states[self._drawn_rows[:drawn], where]
        return self._drawn_bytes[: drawn * TRACK_ROW.itemsize].tobytes(), extras, ()

    def place(self, scan: Scan, pose: PoseValues) -> NDArray[np.float64]:
        out = np.empty((scan.rows, 2))
        return out[: self._place(self._block, scan.slot, pose, scan.size, scan.columns, out)]

    @property
    def memories(self) -> NDArray[np.void]:
        """A MEMORY record for each sensor's slot."""
        return np.frombuffer(self._memory_bytes[: self._memory_size], MEMORY)

    @property
    def slow_coast(self) -> float:
        """For how long the tracks of the slowest sensor heard so far may coast."""
        periods = self.memories["period"][self.memories["sweeps"] > 0].tolist()
        return COAST_SWEEPS * max((period or UNKNOWN_PERIOD for period in periods), default=0.0)


def _assign(record: Record, **fields: Any) -> None:
    for name, value in fields.items():
        record[name] = value


def _describe_sensor(row: Record, slot: int, detector: Detector, edges: list[tuple[float, ...]]) -> None:
    """Fills in a SENSOR record, and appends its excluded polygons to `edges`."""
    fov, max_range, first_edge = detector.fov, detector.fov.max_range or math.inf, len(edges)
    for polygon in detector.exclude:
        edges += [(*polygon[n - 1], *corner, n == len(polygon) - 1) for n, corner in enumerate(polygon)]
    deviations = [*detector.columns.values(), 1.0, 1.0]
    _assign(
        row,
        slot=slot,
        starts_tracks=detector.starts_tracks,
        trusted_range=math.inf,
        first_edge=first_edge,
        last_edge=len(edges),
        clutter_per_scan=math.nan if detector.clutter_per_scan is None else detector.clutter_per_scan,
        area=min(fov.half_angle, math.pi) * (max_range**2 - fov.min_range**2),
        cell_areas=clutter.cell_areas(fov),
        min_range=fov.min_range,
        max_range=max_range,
        cos_half_angle=math.cos(fov.half_angle) if fov.half_angle < math.pi else -2.0,
        detection_probability=min(detector.detection_probability, MAX_DETECTION_PROBABILITY),
        **{f"mount_{axis}": value for axis, value in detector.mount if axis in ("x", "y", "yaw")},
        **{f"noise{n}": deviations[n] ** 2 for n in range(3)},
        **{f"gain{n}": gain for n, gain in enumerate(detector.gains)},
    )
