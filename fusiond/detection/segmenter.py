"""One lidar's returns, message by message, as segments."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusiond.config.sensors import Lidar
from fusiond.detection import (
    background,
    banks,
    body,
    boxes,
    clusters,
    free_space,
    ground,
    hits,
    outlines,
    projection,
    segments,
    specks,
)
from fusiond.detection.history import History
from fusiond.detection.report import report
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

FEWEST = 2  # returns; one alone is rain, dust or a beam split by an edge


class Segmenter:
    """Turns sweeps or scans into segments, and remembers what it needs of the earlier ones.

    `placement` is [R | p] from the sensor's frame to the tracks'. `tracks` has a row of px, py, length,
    width, yaw, vx, vy and moving for each confirmed track. The result has SEGMENT_COLUMNS, in the
    sensor's frame.
    """

    def __init__(self, sensor: Lidar, on_compile: Callable[[], None] | None = None) -> None:
        self.left_out = 0  # segments beyond MAX_SEGMENTS, in all messages so far
        # Of the last cloud: z under the sensor and the slopes along x and y, in the tracks' axes.
        self.ground_plane: tuple[float, float, float] | None = None
        self.hits = np.zeros(0, HIT)  # the last message's, until the next one comes
        self._mirror = np.array([1.0, -1.0 if sensor.mirrored else 1.0, 1.0])
        self._farthest = float(min(sensor.fov.max_range or MAX_RANGE, MAX_RANGE))
        self._limits = float(sensor.fov.min_range), self._farthest
        self._on_compile = on_compile
        self._code: dict[Callable[..., Any], Callable[..., Any]] = {}
        self._arrays: dict[str, Table] = {}
        self._grid = np.zeros(ground.GRID_SHAPE, np.uint16)
        self._segments = np.zeros(MAX_SEGMENTS, SEGMENT)
        self._tiles = np.zeros((segments.TILE_SLOTS, 2), np.int64)
        self._outline = np.zeros((boxes.OUTLINE_POINTS, 2), np.float32)
        self._work = np.zeros(ground.WORK_SIZE, np.float32)
        self._staged = np.zeros(2 * projection.BLOCK, np.uint32)
        self._history: History | None = None
        self._compile()

    def _compile(self) -> None:
        """Runs every stage once, so that no message waits for the compiler."""
        placement, tracks = np.eye(3, 4), np.zeros((1, 8))
        self.scan(np.ones(2), np.arange(2.0), 0.0, placement, tracks)
        self.cloud(-np.ones((1, 3), np.float32), 0.0, placement, tracks)
        self._history = self.ground_plane = None

    def cloud(self, points: NDArray[np.float32], t: float, placement: Floats, tracks: Floats) -> Columns:
        """The segments of a cloud, whose rows start with x, y and z."""
        if points.ndim != 2 or points.shape[1] < 3:
            raise ValueError(
                f"a cloud needs a row of x, y and z for each point, not the shape {points.shape}"
            )
        points = np.ascontiguousarray(points, np.float32)
        points = points.view() if points.flags.aligned else points.copy()
        points.flags.writeable = False
        if (self._history is None or self._history.flat) and self._run(projection.is_flat, points):
            return self.scan(*_as_scan(points), t, placement, tracks)
        history = self._advance(ROWS, CLOUD_COLUMNS, t, placement)
        rotation, returns = self._rotation * self._mirror, self._array("returns", len(points), np.int64)
        values, work = (points.ravel(), points.shape[1]), (self._work, self._staged)
        returns = returns[: self._run(projection.project_cloud, *values, rotation, *work, returns)]
        self._run(projection.draw_cloud, returns, history.image, history.view)
        self.ground_plane = self._run(ground.find_ground, returns, self._grid, self._work)
        return self._segment(returns[: self._run(hits.keep_obstacles, returns, self._grid)], history, tracks)

    def scan(self, ranges: Floats, bearings: Floats, t: float, placement: Floats, tracks: Floats) -> Columns:
        """The segments of a flat scan. A range of 0, NaN or infinity is a beam without a return."""
        if len(ranges) != len(bearings):
            raise ValueError(f"a scan has {len(ranges)} ranges and {len(bearings)} bearings")
        history, returns = (
            self._advance(1, SCAN_COLUMNS, t, placement),
            self._array("returns", len(ranges), np.int64),
        )
        beams = np.array(ranges, float), np.array(bearings, float), self._rotation * self._mirror
        count = self._run(projection.project_scan, *beams, returns, history.image, history.view)
        return self._segment(returns[:count], history, tracks)

    def is_ground(self, points: NDArray[np.float32]) -> NDArray[np.bool_]:
        """Which of the last cloud's returns were taken for ground."""
        return np.asarray(ground.is_ground(self._grid, points[:, :3] @ (self._rotation * self._mirror).T))

    def _segment(self, returns: Table, history: History, tracks: Floats) -> Columns:
        """The stages that clouds and scans share."""
        tracks, run = np.array(tracks, float, order="C").reshape(-1, 8), self._run
        image, view, flat = history.image, history.view, history.flat
        found, starts = self._find_hits(returns, history)
        if history.fixed:
            run(background.learn_background, *history.background_lesson())
            run(background.mark_background, found, history.background)
        run(body.mark_body, found, self._rotation, history.body, history.odometer, flat)
        if not flat:
            run(specks.mark_specks, found, image, view)
        self._link(found, starts, history, tracks)
        table, members = self._list_segments(found, history)
        listed, earlier = (table, members, found), history.earlier(free_space.LAGS)
        run(body.learn_body, *listed, self._rotation, history.body, history.odometer, history.driven, flat)
        if not flat:
            run(banks.mark_banks, *listed, tracks, image, view)
        run(boxes.fit_boxes, *listed, starts, image, view, self._farthest, self._outline, self._work)
        run(free_space.weigh_motion, *listed, history.images, history.views, history.slot, earlier)
        columns = np.empty((len(SEGMENT_COLUMNS), len(table)))
        count = run(report, table, self._rotation, columns)
        return dict(zip(SEGMENT_COLUMNS, columns[:, :count], strict=True))

    def _find_hits(self, returns: Table, history: History) -> tuple[Table, Table]:
        """The hits, and where each column's begin."""
        bins = self._bins, self._filled
        self._run(hits.fill_bins, returns, *bins)
        found = self._array("hits", min(len(returns), self._bins.size), HIT)
        starts = self._array("starts", history.columns + 1, np.int32)
        count = self._run(hits.list_hits, *bins, self._grid, history.flat, *self._limits, found, starts)
        self.hits = found[:count]
        return self.hits, starts

    def _link(self, found: Table, starts: Table, history: History, tracks: Floats) -> None:
        view = history.view
        depths = self._array("depths", len(found), float)
        per_track = self._array("per_track", len(tracks), np.int64)
        self._run(clusters.claim_hits, found, starts, tracks, view, depths, per_track)
        sides = self._array("sides", 2 * len(found), np.int32).reshape(-1, 2)
        self._run(clusters.link_hits, found, starts, tracks, view, sides)
        if history.flat:
            self._run(outlines.bridge_shadows, found, tracks, SCAN_COLUMNS, float(view[0]["column_step"]))
            self._run(outlines.pair_legs, found, tracks, self._array("reaches", len(found), float), sides)
        self._run(clusters.link_within_boxes, found, tracks, depths, per_track)

    def _list_segments(self, found: Table, history: History) -> tuple[Table, Table]:
        """The segments, and the indices of their hits."""
        groups = self._array("clusters", len(found), segments.CLUSTER)
        self._run(segments.cut_structures, found, history.view, groups, self._tiles)
        members = self._array("members", len(found), np.uint32)
        count, left_out = self._run(
            segments.list_segments, found, groups, FEWEST, history.view, self._segments, members
        )
        self.left_out += left_out
        count = self._run(
            segments.split_corners, self._segments, count, members, found, history.columns, history.flat
        )
        return self._segments[:count], members

    def _advance(self, rows: int, columns: int, t: float, placement: Floats) -> History:
        if self._history is None or self._history.image.shape != (rows, columns):
            self._history = History(columns, rows)
            self._bins = np.zeros(RINGS * columns, hits.BIN)
            self._filled = np.zeros(columns * hits.WORDS, np.uint64)
        self._history.advance(t, placement)
        self._rotation = np.array(placement[:, :3], float, order="C")
        return self._history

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


def _as_scan(points: NDArray[np.float32]) -> tuple[Floats, Floats]:
    """A flat cloud's ranges and bearings, with the beams that its driver left out put back."""
    x, y = points[np.isfinite(points[:, :3]).all(1) & points[:, :2].any(1), :2].astype(float).T
    bearings = np.arctan2(y, x)
    order = np.argsort(bearings)
    ranges, bearings = np.hypot(x, y)[order], bearings[order]
    if len(bearings) < 2:
        return ranges, bearings
    step = min(max(float(np.median(np.diff(bearings))), np.pi / SCAN_COLUMNS), projection.COARSEST_SCAN)
    every = np.arange(bearings[0], bearings[-1], step)
    places = np.searchsorted(bearings, every).clip(1)
    lost = np.minimum(every - bearings[places - 1], bearings[places] - every) > step / 2
    return np.insert(ranges, places[lost], 0.0), np.insert(bearings, places[lost], every[lost])
