"""One lidar's returns, message by message, as segments."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusiond.config.sensors import Lidar
from fusiond.detection import background, boxes, clusters, free_space, ground, hits, projection, segments
from fusiond.detection.history import History
from fusiond.detection.tables import (
    CLOUD_COLUMNS,
    HIT,
    MAX_RANGE,
    MAX_SEGMENTS,
    RINGS,
    ROWS,
    SCAN_COLUMNS,
    SEGMENT,
    SEGMENT_COLUMNS,
)
from fusiond.jit import Table, compiled

Floats = NDArray[np.float64]
Columns = dict[str, Floats]

FEWEST_IN_CLOUD, FEWEST_IN_SCAN = 3, 2  # returns; fewer are rain, dust or a beam split by an edge
COARSEST_SCAN = math.radians(5)


class Segmenter:
    """Turns sweeps or scans into segments, and remembers what it needs of the earlier ones."""

    def __init__(self, sensor: Lidar, on_compile: Callable[[], None] | None = None) -> None:
        self.left_out = 0  # segments beyond MAX_SEGMENTS, in all messages so far
        self._mirror = np.array([1.0, -1.0 if sensor.mirrored else 1.0, 1.0])
        self._nearest, self._farthest = float(sensor.fov.min_range), float(sensor.fov.max_range or MAX_RANGE)
        self._on_compile = on_compile
        self._code: dict[Callable[..., Any], Callable[..., Any]] = {}
        self._arrays: dict[str, Table] = {}
        self._cells = np.zeros((ground.BANDS, ground.SECTORS), ground.CELL)
        self._bins, self._filled = hits.empty_bins(), np.zeros(RINGS // 64, np.int64)
        self._history: History | None = None
        self._compile()

    def _compile(self) -> None:
        """Runs every stage once, so that no message waits for the compiler."""
        placement, no_boxes = np.eye(3, 4), np.zeros((0, 8))
        self.scan(np.ones(2), np.arange(2.0), 0.0, placement, no_boxes)
        self.cloud(-np.ones((1, 3), np.float32), 0.0, placement, no_boxes)
        self._history = None

    def cloud(self, points: NDArray[np.float32], t: float, placement: Floats, tracks: Floats) -> Columns:
        """The segments of a cloud, whose rows start with x, y and z."""
        points = _read_only(np.ascontiguousarray(points, np.float32))
        if (self._history is None or self._history.flat) and self._run(projection.is_flat, points):
            x, y = points[np.isfinite(points[:, :3]).all(1) & points[:, :2].any(1), :2].astype(float).T
            bearings = np.arctan2(y, x)
            order = np.argsort(bearings)
            return self.scan(np.hypot(x, y)[order], bearings[order], t, placement, tracks)
        history = self._advance(CLOUD_COLUMNS, ROWS, t, placement)
        rotation, (keys, ranges, zs) = placement[:, :3] * self._mirror, self._per_point(len(points))
        block = self._array("block", 3 * projection.BLOCK, np.float32)
        self._run(projection.project_cloud, points, rotation, block, keys, ranges, zs)
        self._run(projection.draw_cloud, keys, ranges, history.image, history.view)
        samples = self._array("samples", 3 * self._cells.size, float).reshape(-1, 3)
        trail = self._array("trail", 4 * ground.SECTORS, float).reshape(4, -1)
        self._run(ground.find_ground, keys, zs, self._cells, samples, trail)
        chosen = self._array("chosen", len(points) + 1, np.uint32)
        count = self._run(
            hits.select_obstacles, keys, ranges, zs, self._cells, self._nearest, self._farthest, chosen
        )
        return self._segment(points, rotation, chosen[:count], history, placement, tracks)

    def scan(self, ranges: Floats, bearings: Floats, t: float, placement: Floats, tracks: Floats) -> Columns:
        """The segments of a flat scan. A range of 0, NaN or infinity is a beam without a return."""
        beams, bearings = np.array(ranges, float), np.array(bearings, float)
        history = self._advance(SCAN_COLUMNS, 1, t, placement)
        rotation, (keys, distances, zs) = placement[:, :3] * self._mirror, self._per_point(len(beams))
        points = self._array("points", 3 * len(beams), np.float32).reshape(-1, 3)
        self._run(
            projection.project_scan, beams, bearings, rotation, points, keys, distances, zs, history.image
        )
        history.view["column_step"], history.view["row_step"] = _beam_step(bearings), 0.0
        within = (keys != projection.NOWHERE) & (beams >= self._nearest) & (beams <= self._farthest)
        chosen = within.nonzero()[0].astype(np.uint32)
        return self._segment(_read_only(points), rotation, chosen, history, placement, tracks)

    def _segment(
        self,
        points: Table,
        rotation: Floats,
        chosen: Table,
        history: History,
        placement: Floats,
        tracks: Floats,
    ) -> Columns:
        tracks, view = np.array(tracks, float, order="C").reshape(-1, 8), history.view
        found, starts = self._gather(points, rotation, chosen, history)
        if history.fixed:
            self._run(background.learn_background, *history.background_lesson())
            self._run(background.mark_background, found, history.background, view)
        self._run(clusters.claim_hits, found, starts, tracks, view, self._array("depths", len(found), float))
        self._run(
            clusters.link_hits, found, starts, tracks, view, self._array("anchors", len(tracks), np.int64)
        )
        groups = self._array("clusters", len(found), segments.CLUSTER)
        tiles = self._array("tiles", 2 * segments.TILE_SLOTS, np.int64).reshape(-1, 2)
        self._run(segments.cut_structures, found, view, groups, tiles)
        table, members = (
            self._array("segments", MAX_SEGMENTS, SEGMENT),
            self._array("members", len(found), np.uint32),
        )
        fewest = FEWEST_IN_SCAN if history.flat else FEWEST_IN_CLOUD
        count, left_out = self._run(segments.list_segments, found, groups, fewest, table, members)
        table, self.left_out = table[:count], self.left_out + left_out
        outline = self._array("outline", 2 * boxes.OUTLINE_POINTS, np.float32).reshape(-1, 2)
        work = self._array("work", 7 * boxes.ANGLES, np.float32)
        self._run(
            boxes.fit_boxes, table, members, found, tracks, history.image, view, self._farthest, outline, work
        )
        earlier = history.earlier(free_space.LAGS)
        self._run(
            free_space.weigh_motion,
            table,
            members,
            found,
            history.images,
            history.views,
            history.slot,
            earlier,
        )
        self.hits, self.table = found, table
        shown = ~table["background"] | table["free_standing"] | table["tracked"] | (table["motion"] > 0)
        return _in_sensor_frame(table[shown], placement[:, :3])

    def _gather(
        self, points: Table, rotation: Floats, chosen: Table, history: History
    ) -> tuple[Table, Table]:
        """The hits, and where each column's begin."""
        keys, ranges, zs = self._per_point(len(points))
        starts = self._array("starts", len(history.image) + 1, np.int32)
        ordered = self._array("ordered", len(chosen), np.uint32)
        self._run(hits.sort_by_column, chosen, keys, starts, ordered)
        found = self._array("hits", min(len(chosen), len(history.image) * RINGS), HIT)
        count = self._run(
            hits.gather_hits,
            *(points, rotation, keys, ranges, zs, self._cells, history.flat),
            *(ordered, starts, self._bins, self._filled, found),
        )
        return found[:count], starts

    def _advance(self, columns: int, rows: int, t: float, placement: Floats) -> History:
        if self._history is None or self._history.image.shape != (columns, rows):
            self._history = History(columns, rows)
        self._history.advance(t, placement)
        return self._history

    def _per_point(self, count: int) -> tuple[Table, Table, Table]:
        """Room for each point's key, level range and height."""
        return (
            self._array("keys", count, np.int32),
            self._array("ranges", count, np.float32),
            self._array("zs", count, np.float32),
        )

    def _array(self, name: str, count: int, dtype: Any) -> Table:
        """Working memory, kept between messages: fresh pages would cost more than the work done in them."""
        if name not in self._arrays or len(self._arrays[name]) < count:
            self._arrays[name] = np.zeros(count + count // 8, dtype)
        return self._arrays[name][:count]

    def _run(self, stage: Callable[..., Any], *arguments: Any) -> Any:
        """Calls a stage as machine code. Its arguments must be of the same types every time."""
        if stage not in self._code:
            self._code[stage] = compiled(stage, arguments, self._on_compile)
        return self._code[stage](*arguments)


def _read_only(array: Table) -> Table:
    view = array.view()
    view.flags.writeable = False
    return view


def _beam_step(bearings: Floats) -> float:
    steps = np.abs(np.diff(bearings))
    steps = steps[steps > 0]
    usual = float(np.partition(steps, len(steps) // 2)[len(steps) // 2]) if len(steps) else 0.0
    return min(max(usual, math.tau / SCAN_COLUMNS), COARSEST_SCAN)


def _in_sensor_frame(table: Table, rotation: Floats) -> Columns:
    columns = {name: table[name].copy() for name in SEGMENT_COLUMNS}
    columns["px"], columns["py"], columns["pz"] = rotation.T @ [table["px"], table["py"], table["pz"]]
    # The direction in the sensor's own plane that, seen from above, has this yaw.
    (a, b), (c, d) = rotation[:2, :2] * math.copysign(1.0, rotation[2, 2])
    cos, sin = np.cos(table["yaw"]), np.sin(table["yaw"])
    columns["yaw"] = np.where(table["oriented"], np.arctan2(a * sin - c * cos, d * cos - b * sin), np.nan)
    return columns
