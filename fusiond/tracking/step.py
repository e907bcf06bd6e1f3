"""One message through the tracker, in one compiled call."""

from typing import Any

from fusiond.filters.interface import update
from fusiond.jit import Record, Table, kernel, row_of
from fusiond.messages import Scan
from fusiond.models.measurement import can_place
from fusiond.tracking import clutter, sweeps
from fusiond.tracking.association import associate
from fusiond.tracking.birth import start_track, use_leftovers
from fusiond.tracking.correction import correct_tracks, count_innovation
from fusiond.tracking.detections import load, measured
from fusiond.tracking.existence import advance, confirm, note_hit, retire
from fusiond.tracking.gating import (
    distance_of,
    find_candidates,
    index_detections,
    innovation_of,
    look_at_tracks,
    noise_of,
    project,
)
from fusiond.tracking.geometry import PoseValues, aim
from fusiond.tracking.identity import name_confirmed
from fusiond.tracking.merging import merge_duplicates
from fusiond.tracking.tables import Tables

RETIRE_EVERY = 0.02  # s; a pass over all tracks is too dear for every single detection
MERGE_EVERY = 0.2  # s, and whenever a track is confirmed


def fuse(filter: Any, block: Table, scan: Scan, pose: PoseValues, live: bool) -> None:
    """Fuses a scan. Only a `live` one gives ids."""
    t, slot, rows, size, scored, whole, columns = scan
    tables = block[0]
    scene, sensor, memory = tables.scene, tables.sensors[slot], tables.memories[slot]
    aim(sensor, pose, size)
    if whole or sweeps.is_over(memory, t):
        sweeps.begin(filter, tables, sensor, t)
    detections = load(tables, sensor, columns, rows, scored)
    if tables.settings.single_object:
        _follow_one(filter, tables, sensor, detections, t)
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


@kernel
def _follow_one(filter: Any, tables: Tables, sensor: Record, detections: int, t: float) -> None:
    """The textbook filter: every detection is the one object's."""
    scene, track, view, memory = (
        tables.scene,
        tables.tracks[0],
        tables.views[0],
        tables.memories[sensor.slot],
    )
    for n in range(detections):
        detection = tables.detections[n]
        if scene.tracks:
            advance(filter, tables, scene.tracks - 1, t)
            project(view, track, sensor, 0.0)
            y = innovation_of(view, sensor, detection)
            count_innovation(track, view, sensor, memory, y, distance_of(view, y))
            update(
                filter,
                track,
                row_of(tables.states, 0),
                sensor,
                measured(detection),
                noise_of(track, sensor),
                1.0,
            )
            note_hit(track, sensor, memory)
        elif can_place(sensor) and sensor.starts_tracks:
            start_track(filter, tables, sensor, detection, t, 1.0)
            confirm(track, scene)
