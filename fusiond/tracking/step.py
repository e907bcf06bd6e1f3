"""One message through the tracker, in one compiled call."""

from typing import Any

from fusiond.jit import Record, Table, kernel
from fusiond.tracking import clutter, sweeps
from fusiond.tracking.association import associate
from fusiond.tracking.birth import use_leftovers
from fusiond.tracking.correction import correct_tracks
from fusiond.tracking.detections import load
from fusiond.tracking.existence import retire
from fusiond.tracking.gating import find_candidates, index_detections, look_at_tracks
from fusiond.tracking.geometry import PoseValues, aim
from fusiond.tracking.identity import name_confirmed
from fusiond.tracking.merging import merge_duplicates
from fusiond.tracking.single import follow_one
from fusiond.tracking.tables import Tables

RETIRE_EVERY = 0.02  # s; a pass over all tracks is too dear for every single detection
MERGE_EVERY = 0.2  # s, and whenever a track is confirmed


def fuse(filter: Any, block: Table, scan: Any, pose: PoseValues, live: bool) -> None:
    """Fuses a scan. Only a `live` one gives ids."""
    t, slot, rows, size, attributes, whole, columns = scan
    scored = attributes & 1 == 1
    tables = block[0]
    scene, sensor, memory = tables.scene, tables.sensors[slot], tables.memories[slot]
    aim(sensor, pose, size)
    if whole or sweeps.is_over(memory, t):
        sweeps.begin(filter, tables, sensor, t)
    detections = load(tables, sensor, columns, rows, scored)
    if tables.settings.single_object:
        follow_one(filter, tables, sensor, detections, t)
    elif whole or detections:
        _follow_many(filter, tables, sensor, detections, t, whole)
    if whole:
        clutter.count_sweep(memory)
    else:
        memory.open_detections += 1
    memory.heard_at = t
    if live and scene.newly_confirmed:
        name_confirmed(tables)
    scene.newly_confirmed = 0


@kernel
def _follow_many(filter: Any, tables: Tables, sensor: Record, detections: int, t: float, whole: bool) -> None:
    scene = tables.scene
    if whole or t - scene.retired_at >= RETIRE_EVERY:
        retire(tables, t)
    views = look_at_tracks(filter, tables, sensor, t, whole)
    index = index_detections(tables, sensor, detections, views)
    find_candidates(tables, sensor, index, views, t, whole)
    associate(tables, views)
    correct_tracks(filter, tables, sensor, views, t, whole)
    use_leftovers(filter, tables, sensor, index, detections, t)
    if scene.newly_confirmed or t - scene.merged_at >= MERGE_EVERY:
        merge_duplicates(filter, tables, t)
