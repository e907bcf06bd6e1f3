"""Whether a track's object exists: visible, hidden behind something, or gone."""

import math
from typing import Any

from fusiond.filters.interface import predict
from fusiond.jit import Record, Table, inline, kernel, row_of
from fusiond.tracking import frontier
from fusiond.tracking.geometry import excluded, in_view
from fusiond.tracking.tables import Tables

HIDDEN_SHARE = 0.5  # of objects that drop out of sight, those that are only hidden
HIDING_HITS = 5  # a track with fewer is too vague to be known again
RETURN_RATE = 0.7  # 1/s at which a hidden object reappears
MAX_LEAVE = 0.03  # in one step, so that a slow sensor's single miss does not end a track
BLOCKED_FACTOR = 0.1  # on the detection probability of a sensor that keeps missing what others see
CONFIRMED_FLOOR = 1e-3
COAST_SWEEPS = 2.5  # a slow sensor's tracks coast for this many of its sweeps
UNKNOWN_PERIOD = 4.0  # s, allowed for until a sensor has swept twice


@inline
def is_confirmed(track: Record) -> bool:
    return bool(track.confirmed_at < math.inf)


@inline
def is_alive(track: Record) -> bool:
    return bool(track.visible + track.hidden > track.floor and track.p00 + track.p11 < 1e30)


@inline
def aged(track: Record, settings: Record, dt: float) -> tuple[float, float]:
    """The probabilities that the object is visible and that it is hidden, dt seconds on."""
    leaving = track.visible * min(settings.leave_rate * dt, MAX_LEAVE)
    returning = track.hidden * min(RETURN_RATE * dt, 0.5)
    hiding = leaving * HIDDEN_SHARE if track.hits >= HIDING_HITS and is_confirmed(track) else 0.0
    return track.visible - leaving + returning, track.hidden - returning + hiding


@inline
def advance(filter: Any, tables: Tables, row: int, t: float) -> None:
    """Predicts a track to t."""
    track = tables.tracks[row]
    dt = t - track.t
    if dt > 0.0:
        predict(filter, track, row_of(tables.states, row), dt)
        track.visible, track.hidden = aged(track, tables.settings, dt)
        track.t = t


@inline
def chance_of_seeing(track: Record, sensor: Record, edges: Table) -> float:
    """The probability that this sensor detects the object, if it is visible."""
    if not in_view(sensor, track.px, track.py) or excluded(sensor, edges, track.px, track.py):
        return 0.0
    blocked = track.blocked | track.missed & ~track.sensors
    return float(sensor.detection_probability * (BLOCKED_FACTOR if blocked >> sensor.slot & 1 else 1.0))


@inline
def allow_for_exit(track: Record, sensor: Record, memories: Table, seen: float, hit: bool) -> None:
    regular = (track.sensors & ~track.blocked) >> sensor.slot & 1
    if regular and seen > 0.0 and is_confirmed(track):
        leaving = track.visible * frontier.chance_of_exit(track, sensor, memories, seen, hit)
        if not hit:
            track.visible, track.hidden = track.visible - leaving, track.hidden + HIDDEN_SHARE * leaving


@inline
def weigh(track: Record, seen: float, detected: float) -> None:
    """Bayes' rule, given the probability that one of the sweep's detections is this object's."""
    if_missed = (1.0 - detected) / (1.0 - track.visible * seen)
    track.visible = min(detected + if_missed * track.visible * (1.0 - seen), 1.0)
    track.hidden *= if_missed


@inline
def _is_test_of(track: Record, sensor: Record) -> bool:
    """Whether another sensor vouches for the object, so that missing it is this sensor's failure."""
    return bool(is_confirmed(track) and track.last_slot != sensor.slot and track.visible > 0.9)


@inline
def note_miss(track: Record, sensor: Record, memory: Record) -> None:
    memory.chances += _is_test_of(track, sensor)
    track.missed |= 1 << sensor.slot


@inline
def note_hit(track: Record, sensor: Record, memory: Record) -> None:
    tested, bit = _is_test_of(track, sensor), 1 << sensor.slot
    memory.chances += tested
    memory.chances_taken += tested
    track.blocked = (track.blocked | track.doubted & track.missed) & ~bit
    track.doubted = (track.doubted | track.missed) & ~bit
    track.missed = 0
    track.sensors |= bit
    track.swept |= bit
    track.hits += 1
    track.last_seen, track.last_slot = track.t, sensor.slot


@inline
def confirm(track: Record, scene: Record) -> None:
    track.confirmed_at, track.floor = track.t, CONFIRMED_FLOOR
    scene.newly_confirmed += 1


@kernel
def slow_coast(memories: Table, sensors: int) -> float:
    """For how long the slowest of these sensors needs a track to coast."""
    longest = 0.0
    for slot in range(64):
        if sensors >> slot & 1:
            longest = max(longest, memories[slot].period or UNKNOWN_PERIOD)
    return COAST_SWEEPS * longest


@inline
def is_current(track: Record, settings: Record, memories: Table, t: float) -> bool:
    """Whether the track is alive and has not coasted too long."""
    coasted = t - track.last_seen
    return is_alive(track) and (
        coasted <= settings.max_coast or coasted <= slow_coast(memories, track.sensors)
    )


@kernel
def retire(tables: Tables, t: float) -> None:
    """Drops the tracks that are no longer current; the rest keep their order."""
    scene, settings, tracks = tables.scene, tables.settings, tables.tracks
    kept = confirmed = 0
    for row in range(scene.tracks):
        if is_current(tracks[row], settings, tables.memories, t):
            confirmed += is_confirmed(tracks[row])
            if kept != row:
                tracks[kept] = tracks[row]
                target, source = row_of(tables.states, kept), row_of(tables.states, row)
                for column in range(len(source)):
                    target[column] = source[column]
            kept += 1
    scene.tracks, scene.confirmed, scene.retired_at = kept, confirmed, t
