"""One message through the tracker, in one compiled call."""

from typing import Any

from fusiond.engine import sweeps
from fusiond.engine.identity import name_confirmed
from fusiond.jit import Table
from fusiond.models.frames import Placement
from fusiond.models.measurement import can_place
from fusiond.sensors.reading import read
from fusiond.sensors.view import aim, as_published
from fusiond.tracking import background, compensation, step
from fusiond.tracking.single import follow_one

Packed = tuple[float, int, int, int, int, bool, bytes]  # a Scan without its labels


def fuse(filter: Any, block: Table, scan: Packed, pose: Placement, live: bool) -> None:
    """Fuses a scan. Only a `live` one gives ids."""
    t, slot, rows, size, attributes, listed, columns = scan
    tables = block[0]
    scene, sensor, memory = tables.scene, tables.sensors[slot], tables.memories[slot]
    aim(sensor, pose, size, attributes)
    compensation.assume(sensor, memory)
    tables.ground = pose[6]
    detections = background.load(tables, sensor, columns, rows)
    whole = listed and sweeps.count_parts(tables, sensor, detections) == 1
    if whole or sweeps.is_over(sensor, memory, t, listed):
        sweeps.begin(filter, tables, sensor, t)
    if tables.settings.single_object:
        follow_one(filter, tables, sensor, detections, t)
    elif whole or detections:
        views, index = step.match(filter, tables, sensor, detections, t, whole)
        if not listed and sweeps.is_revisit(tables, sensor, views, t):
            sweeps.begin(filter, tables, sensor, t)
        step.conclude(filter, tables, sensor, detections, views, index, t, whole)
    sweeps.note_message(memory, t, whole)
    if scene.newly_confirmed and not scene.unmerged:
        scene.newly_confirmed = 0
        if live:
            name_confirmed(tables)


def place_scan(block: Table, scan: Packed, pose: Placement, out: Table) -> int:
    """Fills `out`, one row a detection, with positions in the tracks' frame. Returns how many have one."""
    _, slot, rows, size, attributes, _, columns = scan
    tables = block[0]
    sensor, detection = tables.sensors[slot], tables.detections[0]
    if not can_place(sensor):
        return 0
    aim(sensor, pose, size, attributes)
    for row in range(rows):
        read(sensor, detection, columns, rows, row)
        out[row, 0], out[row, 1] = as_published(tables.shift, detection.x, detection.y)
    return rows
