"""The textbook filter: every detection is the one object's."""

from typing import Any

from fusiond.jit import Record, inline, kernel
from fusiond.models.measurement import can_place
from fusiond.sensors import doppler
from fusiond.sensors.scores import LASTING_HITS
from fusiond.tracking import gating, standstill, updating
from fusiond.tracking.birth import start_track
from fusiond.tracking.confirmation import confirm
from fusiond.tracking.description import describe
from fusiond.tracking.existence import advance
from fusiond.tracking.likelihood import innovation, third_column
from fusiond.tracking.noise import count_innovation
from fusiond.tracking.tables import Tables

MAX_SPEED = 1e4  # times the speed of its class


@inline
def _is_sound(tables: Tables, track: Record) -> bool:
    """With no gate, a wild detection can throw a filter so far that rounding ruins its covariance."""
    positive = track.p00 > 0.0 and track.p11 > 0.0 and track.p22 > 0.0 and track.p33 > 0.0
    return bool(
        positive and abs(track.vx) + abs(track.vy) < MAX_SPEED * tables.classes[track.class_number].speed
    )


@kernel
def _correct(filter: Any, tables: Tables, sensor: Record, detection: Record) -> None:
    track, view, memory, row = (
        tables.tracks[0],
        tables.views[0],
        tables.memories[sensor.slot],
        tables.scene.tracks - 1,
    )
    gating.place(tables, sensor, view, row)
    gating.project(view, track, sensor, sensor.noise0, sensor.noise1, 0.0)
    y, third = innovation(sensor, view, track, detection), 0.0
    if sensor.size > 2:
        error, variance = third_column(sensor, view, track, detection, y)
        third = error / variance**0.5
    if track.hits >= LASTING_HITS:
        count_innovation(sensor, memory, y, third, 1.0)
    memory.associated += detection.returns
    rate = detection.z2 + doppler.unfold(sensor, y.y2) - y.y2 if sensor.fold else detection.z2
    updating.fuse(filter, tables, row, sensor, detection, 1.0, 1.0, (rate, detection.noise2, 1.0))
    track.moving = 1.0 - standstill.at_rest(track)
    describe(filter, tables, row, sensor, detection, 1.0)
    track.hits, track.sensors, track.last_seen = track.hits + 1, track.sensors | 1 << sensor.slot, track.t
    tables.owners[detection.row] = track.serial


@kernel
def follow_one(filter: Any, tables: Tables, sensor: Record, detections: int, t: float) -> None:
    scene, track = tables.scene, tables.tracks[0]
    for n in range(detections):
        detection = tables.detections[n]
        detection.birth, detection.confidence, detection.scored = 0.0, sensor.prior_confidence, 0
        if detection.still:
            continue
        if scene.tracks:
            advance(filter, tables, scene.tracks - 1, t)
            if _is_sound(tables, track):
                _correct(filter, tables, sensor, detection)
            scene.tracks = _is_sound(tables, track)
        if not scene.tracks and can_place(sensor) and sensor.starts_tracks:
            start_track(filter, tables, sensor, detection, t, 1.0)
            track.real = 1.0
            confirm(track, scene)
