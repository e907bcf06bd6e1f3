"""Turns a scan's columns into rows of the detection table."""

import math

from fusiond.jit import Record, float_at, inline, kernel
from fusiond.models.measurement import Measurement, area_per_unit, can_place, place, to_tracks_frame
from fusiond.tracking import clutter, frontier
from fusiond.tracking.geometry import excluded, in_view, measurement
from fusiond.tracking.tables import Tables

SCORE_LIMIT = 0.02  # no detector is trusted beyond odds of 49 to 1
MAX_BIRTH = 0.5  # one detection never makes an object more likely than not
AREA_SAMPLES = 8  # a scan


@inline
def measured(detection: Record) -> Measurement:
    return detection.z0, detection.z1, detection.z2


@kernel
def load(tables: Tables, sensor: Record, columns: bytes, rows: int, scored: bool) -> int:
    """Fills the detection table with the rows that are not to be ignored, and returns how many."""
    memory, placed = tables.memories[sensor.slot], can_place(sensor)
    if placed and math.isinf(sensor.area):
        for row in range(0, rows, rows // AREA_SAMPLES + 1):
            x, y = place(sensor, measurement(sensor, columns, rows, row))
            clutter.sample_area(memory, x, y)
    turnover, confirmed = tables.settings.leave_rate, tables.scene.confirmed
    background = clutter.expect_background(sensor, memory, turnover, confirmed, rows)
    count, farthest = 0, 0.0
    for row in range(rows):
        detection, z = tables.detections[count], measurement(sensor, columns, rows, row)
        false, new, per_unit = background.clutter, 0.0, 1.0 / sensor.span
        detection.cell = 0
        if placed:
            x, y = place(sensor, z)
            detection.x, detection.y = to_tracks_frame(sensor, x, y)
            distance = math.sqrt(x * x + y * y)
            if distance < sensor.min_range or excluded(sensor, tables.edges, detection.x, detection.y):
                continue
            farthest = max(farthest, distance)
            detection.cell = clutter.cell_of(x, y)
            false, per_unit = (
                clutter.density(sensor, memory, background, detection.cell),
                area_per_unit(sensor, z),
            )
            # Out of view no miss would ever end a false track, so none starts there.
            if sensor.starts_tracks and in_view(sensor, detection.x, detection.y):
                new = background.births / background.area
        detection.crowding = false
        if scored:
            score = min(max(float_at(columns, sensor.size * rows + row), SCORE_LIMIT), 1.0 - SCORE_LIMIT)
            false *= (1.0 - score) / score
        detection.birth = min(new / (new + false), MAX_BIRTH)
        detection.background = false / (1.0 - detection.birth) * per_unit
        detection.z0, detection.z1, detection.z2 = z
        detection.claims = detection.explained = detection.accounted = detection.extras = 0.0
        detection.host = detection.started = -1
        detection.host_distance, detection.suitors = math.inf, 0
        count += 1
    frontier.extend(memory, sensor, farthest if placed else math.inf)
    memory.detections += rows
    memory.ignored += rows - count
    return count
