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
from fusiond.engine.copier import Copier, Copy
from fusiond.engine.fusion import fuse, place_scan
from fusiond.engine.identity import carry_ids
from fusiond.engine.labels import SPARE, LabelBook
from fusiond.engine.picture import draw
from fusiond.filters import build_estimator
from fusiond.jit import compiled
from fusiond.messages import TRACK_ROW, Labels, Scan
from fusiond.models.classes import describe_class
from fusiond.models.frames import AT_ORIGIN, NO_SHIFT, Placement, Shift
from fusiond.models.records import assign
from fusiond.sensors.description import Edge, describe_sensor
from fusiond.sensors.records import SENSOR
from fusiond.tracking.existence import slow_coast
from fusiond.tracking.tables import MEMORY, SCENE, TABLES, TRACK

_NO_SCAN = (0.0, 0, 0, 0, 0, False, b"")
_BOX_KEYS = ("px", "py", "length", "width", "yaw", "vx", "vy", "moving")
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
        assign(held["states"], address=states.ctypes.data, width=width)
        self._scene_bytes, self._memory_bytes, self._drawn_bytes = (
            block[_FIELDS[name][1] :].data for name in ("scene", "memories", "drawn")
        )
        self._drawn_rows, self._owners, self._serials = (
            held["drawn_rows"],
            held["owners"],
            held["tracks"]["serial"],
        )
        self._on_compile, self._copy, self._labels = on_compile, Copier().copy, LabelBook()
        self.class_names: tuple[str, ...] = ()
        self.configure(config, slots)
        self.clear()
        self._carry_ids = compiled(carry_ids, (self._block, np.frombuffer(b"", TRACK), 0, 0.0), on_compile)
        self._draw = compiled(draw, (self._block, 0.0, 0.0, True), on_compile)
        self._place = compiled(place_scan, (self._block, _NO_SCAN, AT_ORIGIN, np.zeros((2, 2))), on_compile)

    def configure(self, config: Config, slots: Mapping[str, int]) -> None:
        """Takes over new settings, or raises ConfigError and changes nothing."""
        estimator, tracker, class_names = (
            build_estimator(config.filter),
            config.tracker,
            tuple(config.classes),
        )
        if type(estimator.filter) is not type(self._estimator.filter) or estimator[2:] != self._estimator[2:]:
            raise ConfigError("filter: a change in what the filter keeps for each track needs a restart")
        if class_names[: len(self.class_names)] != self.class_names:
            raise ConfigError("classes: taking one out, or adding one but at the end, needs a restart")
        sensors = np.zeros(len(config.detectors), SENSOR)
        edges: list[Edge] = []
        for row, (name, detector) in zip(sensors, config.detectors.items(), strict=True):
            describe_sensor(row, slots[name], name, detector, edges)
        fixed = estimator.filter, self._block
        self._fuse = partial(compiled(fuse, (*fixed, _NO_SCAN, AT_ORIGIN, True), self._on_compile), *fixed)
        self._estimator, self.class_names, self._sensor_names = estimator, class_names, tuple(slots)
        held = self._tables
        held["edges"][: len(edges)] = edges
        held["sensors"][sensors["slot"]] = sensors
        for row, settings in zip(held["classes"], config.classes.values(), strict=False):
            describe_class(row, settings)
        self._memory_size = len(slots) * MEMORY.itemsize
        assign(
            held["settings"],
            max_tracks=self.capacity,
            single_object=tracker.single_object,
            default_class=class_names.index(tracker.default_class),
            adapts=config.filter.kind != "imm",  # it has modes for that
            slots=len(slots),
            class_count=len(class_names),
            max_coast=tracker.max_coast,
            mean_lifetime=tracker.mean_lifetime,
            confirm=tracker.confirm_existence,
            publish=tracker.publish_existence,
            accel_density=estimator.coasting_noise.density,
            accel_variance=estimator.coasting_noise.variance,
        )

    def fuse(self, scan: Scan, pose: Placement, live: bool) -> None:
        """Only a `live` scan gives ids; those of a replay come from `rewind`."""
        self._fuse(scan[:7], pose, live)
        if scan.labels:
            self._labels.note(self._sensor_names[scan.slot], self._owners[: scan.rows].tolist(), scan.labels)
            count = _read_counts(self._scene_bytes)[0]
            if len(self._labels.by_serial) > 2 * count + SPARE:
                self._labels.keep(self._serials[:count].tolist())

    def shift(self, shift: Shift) -> None:
        """From now on, tracks are published in a frame that has jumped by this much from the engine's."""
        assign(self._tables["shift"], **shift._asdict(), cos=math.cos(shift.yaw), sin=math.sin(shift.yaw))

    def clear(self) -> None:
        """Forgets the tracks and all times; what was learnt of the sensors stays."""
        assign(
            self._tables["scene"],
            tracks=0,
            confirmed=0,
            unmerged=0,
            retired_at=-math.inf,
            merged_at=-math.inf,
        )
        assign(self.memories, sweeps=0, open_messages=0, compensation_at=-math.inf)
        self._tables["nearby"]["rows"] = 0
        self.shift(NO_SHIFT)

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
        if self._labels.by_serial:  # later serials may now go to other objects
            self._labels.keep([serial for serial in self._labels.by_serial if serial < first_new_serial])
        self._tables["nearby"]["rows"] = 0
        t = replay()
        self._carry_ids(self._block, np.frombuffer(before, TRACK), first_new_serial, t)

    def draw(
        self, newest: float, t: float
    ) -> tuple[bytes, dict[str, NDArray[np.float64]], tuple[Labels, ...]]:
        """The tracks published at `newest`, carried to t: TRACK_ROW records, extra fields and labels."""
        drawn = self._draw(self._block, newest, t, True)
        extras = {}
        for name, where in self._estimator.published:
            extras[name] = self._states[self._drawn_rows[:drawn], where]
        labels = (
            self._labels.of(self._serials[self._drawn_rows[:drawn]].tolist())
            if self._labels.by_serial
            else ()
        )
        return self._drawn_bytes[: drawn * TRACK_ROW.itemsize].tobytes(), extras, labels

    def boxes(self, t: float) -> NDArray[np.float64]:
        """px, py, length, width, yaw, vx, vy and moving of each published track, in the engine's frame."""
        table = np.frombuffer(self._drawn_bytes, TRACK_ROW, self._draw(self._block, t, t, False))
        return np.column_stack([table[key] for key in _BOX_KEYS])

    def place(self, scan: Scan, pose: Placement) -> NDArray[np.float64]:
        out = np.empty((scan.rows, 2))
        return out[: self._place(self._block, scan[:7], pose, out)]

    @property
    def memories(self) -> NDArray[np.void]:
        """A MEMORY record for each sensor's slot."""
        return np.frombuffer(self._memory_bytes[: self._memory_size], MEMORY)

    @property
    def slow_coast(self) -> float:
        """For how long the tracks of the slowest sensor heard so far may coast."""
        return slow_coast(self.memories.view(np.recarray), -1)
