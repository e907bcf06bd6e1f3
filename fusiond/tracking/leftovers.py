"""What becomes of detections that no track took: further returns, new tracks, or clutter."""

import math
from typing import Any

from fusiond.jit import Record, inline, kernel
from fusiond.models import grid
from fusiond.models.measurement import can_place, linearise
from fusiond.sensors import interface, scores
from fusiond.tracking import clutter, multipath, parts
from fusiond.tracking.background import FIRST_SHARE, is_first_sweep
from fusiond.tracking.birth import start_track
from fusiond.tracking.confirmation import confirm_if_due
from fusiond.tracking.existence import is_confirmed
from fusiond.tracking.tables import Tables

LEAST_UNEXPLAINED = 0.1  # probabilities below which a detection is not looked into, and not counted
LEAST_FALSE = 0.01
SHARED = 0.3  # of a track's probability: what each of two or three doubles has
TOO_CROWDED = 0.25  # false detections within the noise of one, beyond which no hit could favour a track


@kernel
def _find_host(tables: Tables, sensor: Record, index: grid.Grid, detection: Record) -> int:
    """The row of a track whose object the detection lies on, or -1. It may have started in this very scan."""
    owner = detection.owner
    if owner >= 0:
        return int(owner) if is_confirmed(tables.tracks[owner]) and detection.explained > SHARED else -1
    if detection.host >= 0:
        row = tables.views[detection.host].row
        if parts.covers(tables, sensor, tables.tracks[row], detection):
            return int(row)
    usual = tables.classes[max(detection.class_number, tables.settings.default_class)]
    reach = detection.length if detection.length > 0.0 else usual.width * (0.5 if sensor.resolves else 2.0)
    H = linearise(sensor, (detection.x, detection.y, 0.0, 0.0))
    reach0 = reach * math.sqrt(H[0][0] ** 2 + H[0][1] ** 2)
    reach1 = reach * math.sqrt(H[1][0] ** 2 + H[1][1] ** 2)
    for n in range(grid.gather(tables.spatial, index, detection.z0, detection.z1, reach0, reach1)):
        row = tables.detections[tables.spatial.found[n]].owner
        if row >= 0 and parts.covers(tables, sensor, tables.tracks[row], detection):
            return int(row)
    return -1


@inline
def _may_be_an_object(sensor: Record, detection: Record) -> bool:
    if detection.explained > 1.0 - LEAST_UNEXPLAINED or detection.still or not can_place(sensor):
        return False
    area = (
        math.tau * math.sqrt(detection.noise0 * detection.noise1) * interface.area_per_unit(sensor, detection)
    )
    return bool(detection.crowding * area <= TOO_CROWDED)


@inline
def _count_false(sensor: Record, memory: Record, detection: Record, probability: float) -> None:
    clutter.count_false(sensor, memory, detection, probability)
    scores.note(memory.false_scores, detection, probability * max(1.0 - detection.explained, 0.0))
    if not detection.still:
        memory.false_movers += probability
        multipath.count_false(memory, detection, probability)


@kernel
def use_leftovers(
    filter: Any, tables: Tables, sensor: Record, index: grid.Grid, detections: int, t: float
) -> None:
    memory = tables.memories[sensor.slot]
    counted = is_first_sweep(sensor, memory)  # beforehand
    for n in range(detections):
        detection, row = tables.detections[n], -1
        if _may_be_an_object(sensor, detection):
            host = _find_host(tables, sensor, index, detection)
            if host >= 0:
                track, taken = tables.tracks[host], detection.owner >= 0
                if not taken:
                    parts.absorb(filter, tables, host, sensor, detection)
                if track.established and (taken or sensor.resolves or track.scatter_along > 0.0):
                    share = parts.own_share(tables, sensor, track, detection)
                    memory.associated += share * detection.returns * (not taken)
                    detection.accounted += share * (1.0 - detection.accounted)
            elif detection.birth > 0.0:
                existence = (1.0 - detection.explained) * detection.birth
                row = start_track(filter, tables, sensor, detection, t, existence)
        false = max(1.0 - detection.accounted, 0.0) * (1.0 - detection.birth)
        if false > LEAST_FALSE and not counted:
            _count_false(sensor, memory, detection, false)
        if row >= 0:
            tables.tracks[row].first_count = 1.0 - FIRST_SHARE if counted else false
            confirm_if_due(tables, tables.tracks[row])
