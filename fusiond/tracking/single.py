"""The textbook filter: every detection is the one object's."""

from typing import Any

from fusiond.filters.interface import update
from fusiond.jit import Record, inline, kernel, row_of
from fusiond.models.measurement import can_place
from fusiond.tracking.birth import start_track
from fusiond.tracking.correction import count_innovation
from fusiond.tracking.detections import measured
from fusiond.tracking.existence import advance, confirm, note_hit
from fusiond.tracking.gating import distance_of, innovation_of, noise_of, project
from fusiond.tracking.tables import Tables

MAX_SPEED = 1e5  # m/s


@inline
def _is_sound(track: Record) -> bool:
    """With no gate, a wild detection can throw a filter so far that rounding ruins its covariance."""
    positive = track.p00 > 0.0 and track.p11 > 0.0 and track.p22 > 0.0 and track.p33 > 0.0
    return bool(positive and abs(track.vx) + abs(track.vy) < MAX_SPEED)


@kernel
def _correct(filter: Any, tables: Tables, sensor: Record, detection: Record) -> None:
    track, view, memory = tables.tracks[0], tables.views[0], tables.memories[sensor.slot]
    project(view, track, sensor, 0.0)
    y = innovation_of(view, sensor, detection)
    count_innovation(track, view, sensor, memory, y, distance_of(view, y))
    update(filter, track, row_of(tables.states, 0), sensor, measured(detection), noise_of(track, sensor), 1.0)
    note_hit(track, sensor, memory)


@kernel
def follow_one(filter: Any, tables: Tables, sensor: Record, detections: int, t: float) -> None:
    scene, track = tables.scene, tables.tracks[0]
    for n in range(detections):
        detection = tables.detections[n]
        if scene.tracks:
            advance(filter, tables, scene.tracks - 1, t)
            if _is_sound(track):
                _correct(filter, tables, sensor, detection)
            scene.tracks = _is_sound(track)
        if not scene.tracks and can_place(sensor) and sensor.starts_tracks:
            start_track(filter, tables, sensor, detection, t, 1.0)
            confirm(track, scene)
