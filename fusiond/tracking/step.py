"""The tracker's step, in its two halves: which detection is whose, and what follows from that."""

from typing import Any

from fusiond.jit import Record, kernel
from fusiond.models.grid import Grid
from fusiond.tracking import background
from fusiond.tracking.association import associate
from fusiond.tracking.correction import correct_tracks
from fusiond.tracking.existence import retire
from fusiond.tracking.gating import find_candidates, index_detections, look_at_tracks
from fusiond.tracking.leftovers import use_leftovers
from fusiond.tracking.merging import merge_duplicates
from fusiond.tracking.nearby import FEWEST_INDEXED
from fusiond.tracking.tables import Tables

# In periods of the sensor. A pass over all tracks is too dear for every single detection.
RETIRE_EVERY, MERGE_EVERY = 0.2, 1.9
# In a large scene, new tracks wait to be merged and named until a detection has come for so many tracks.
TRACKS_A_DETECTION = 32


@kernel
def match(
    filter: Any, tables: Tables, sensor: Record, detections: int, t: float, whole: bool
) -> tuple[int, Grid]:
    """Returns the number of views, and the index of the detections."""
    if whole or t - tables.scene.retired_at > RETIRE_EVERY * tables.memories[sensor.slot].period:
        retire(tables, t)
    background.read_scores(tables, sensor, detections)
    views = look_at_tracks(filter, tables, sensor, detections, t, whole)
    background.weigh(tables, sensor, detections, views, whole)
    index = index_detections(tables, sensor, detections, views)
    find_candidates(tables, sensor, index, views, t, whole)
    associate(tables, views)
    return views, index


@kernel
def conclude(
    filter: Any,
    tables: Tables,
    sensor: Record,
    detections: int,
    views: int,
    index: Grid,
    t: float,
    whole: bool,
) -> None:
    correct_tracks(filter, tables, sensor, views, whole)
    use_leftovers(filter, tables, sensor, index, detections, t)
    scene = tables.scene
    scene.unmerged += detections
    waits = not whole and scene.tracks >= max(FEWEST_INDEXED, TRACKS_A_DETECTION * scene.unmerged)
    overdue = t - scene.merged_at > MERGE_EVERY * tables.memories[sensor.slot].period
    if overdue or (scene.newly_confirmed and not waits):
        merge_duplicates(filter, tables, t)
        scene.unmerged = 0
