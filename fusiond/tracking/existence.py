"""Whether a track's object exists, and for how long the track is kept."""

import math
from typing import Any

from fusiond.filters.interface import predict
from fusiond.jit import Record, Table, inline, kernel, row_of
from fusiond.tracking import standstill
from fusiond.tracking.tables import Tables, fetch_ahead

GONE = 0.1  # existence below which a track that was crossing the edge of coverage counts as having left
LOST = 0.01  # below this existence a confirmed track takes no detections, and waits to be found again
COAST_SWEEPS = 2.5  # a slow sensor's tracks coast for this many of its sweeps
LEAST_SWEEPS_LIVED = 30.0  # on average
MOST_REAL_DEMANDED = 0.9  # below every sensor's prior
LONGEST_PERIOD = 10.0  # times `max_coast`
PRIOR_DEATHS = 4.0  # that `mean_lifetime` is worth
REMEMBERED_DEATHS, REMEMBERED_OUTCOMES = 200.0, 50.0


@inline
def is_confirmed(track: Record) -> bool:
    return bool(track.confirmed_at < math.inf)


@inline
def is_alive(track: Record) -> bool:
    return bool(track.existence > track.floor and track.p00 + track.p11 < 1e30)


@inline
def is_lost(track: Record) -> bool:
    return bool(track.existence < LOST and is_confirmed(track))


@inline
def passes(existence: float, real: float, threshold: float) -> bool:
    """Hits never prove a track real beyond its sensor's prior, so a higher threshold is on existence."""
    return existence >= threshold and existence * real >= min(threshold, MOST_REAL_DEMANDED)


@inline
def least_persistence(tables: Tables, memory: Record) -> float:
    """Whatever a slow sensor is there to follow stays for a good many of its sweeps."""
    return float(LEAST_SWEEPS_LIVED * memory.period / tables.settings.mean_lifetime)


@inline
def set_persistence(tables: Tables, track: Record, memory: Record) -> None:
    own = tables.classes[track.class_number].persistence
    track.persistence = max(own if track.established else min(own, 1.0), least_persistence(tables, memory))


@inline
def survival(scene: Record, track: Record, dt: float) -> float:
    """exp(-dt / lifetime), to the third order, which is exact enough and stays positive."""
    x = scene.leave_rate * dt / track.persistence
    return float(1.0 / (1.0 + x * (1.0 + x * (0.5 + x * (1 / 6)))))


@inline
def advance(filter: Any, tables: Tables, row: int, t: float) -> None:
    """Predicts a track to t."""
    track = tables.tracks[row]
    dt = t - track.t
    if dt > 0.0:
        standstill.predict(track, dt / (track.persistence * tables.settings.mean_lifetime))
        predict(filter, track, row_of(tables.states, row), dt)
        track.existence *= survival(tables.scene, track, dt)
        track.t = t


@inline
def weigh(track: Record, seen: float, detected: float) -> None:
    """Bayes' rule, given the probability that one of the sweep's detections is this object's."""
    if_missed = track.existence * (1.0 - seen) / (1.0 - track.existence * seen)
    track.existence = min(detected + (1.0 - detected) * if_missed, 1.0)


@kernel
def slow_coast(memories: Table, sensors: int) -> float:
    """For how long the slowest of these sensors needs a track to coast."""
    longest = 0.0
    for slot in range(len(memories)):
        if sensors >> slot & 1:
            longest = max(longest, memories[slot].period)
    return COAST_SWEEPS * longest


@inline
def is_current(track: Record, settings: Record, memories: Table, t: float) -> bool:
    """Whether the track is alive and has not coasted too long."""
    coasted = t - track.last_seen
    if not is_confirmed(track) and not memories[track.first_slot].period:  # it may be a slow sensor's
        coasted /= LONGEST_PERIOD
    return is_alive(track) and (
        coasted <= track.persistence * settings.max_coast or coasted <= slow_coast(memories, track.sensors)
    )


@inline
def note_outcome(memory: Record, lasted: bool) -> None:
    """Of a confirmed track that this sensor started."""
    kept = 1.0 - 1.0 / REMEMBERED_OUTCOMES
    memory.lasted, memory.failed = kept * memory.lasted + lasted, kept * memory.failed + (not lasted)


@kernel
def retire(tables: Tables, t: float) -> None:
    """Drops the tracks that are no longer current; the rest keep their order. Learns lifetimes."""
    scene, settings, tracks = tables.scene, tables.settings, tables.tracks
    kept = confirmed = 0
    dying = 0.0  # deaths to be expected among the tracks that still coast
    for row in range(scene.tracks):
        track = tracks[row]
        fetch_ahead(tables, row)
        if not is_current(track, settings, tables.memories, t):
            scene.deaths += track.established and 0.0 < track.existence < 0.5 and not track.exit_zone
            if is_confirmed(track) and not track.established and track.existence > 0.0:  # 0 if it was merged
                note_outcome(tables.memories[track.first_slot], False)
            continue
        if (
            track.resolved_lately
            and t - track.resolved_at > COAST_SWEEPS * tables.memories[track.resolver].period > 0.0
        ):
            track.resolved_lately = 0
        if track.exit_zone > 0 and track.existence < GONE:  # counted at once, and only once
            tables.memories[track.exit_slot].exits[track.exit_zone] += 1.0
            track.exit_zone = -1
        if is_confirmed(track) and not is_lost(track):
            confirmed += 1
            scene.lived += track.established * (t - max(scene.retired_at, track.born)) / track.persistence
        if track.established and not track.exit_zone:
            dying += 1.0 - track.existence
        if kept != row:
            tracks[kept] = track
            target, source = row_of(tables.states, kept), row_of(tables.states, row)
            for column in range(len(source)):
                target[column] = source[column]
        kept += 1
    if scene.deaths > REMEMBERED_DEATHS or scene.lived > REMEMBERED_DEATHS * settings.mean_lifetime:
        scene.deaths, scene.lived = 0.5 * scene.deaths, 0.5 * scene.lived
    deaths = scene.deaths + dying + PRIOR_DEATHS
    scene.leave_rate = deaths / (scene.lived + PRIOR_DEATHS * settings.mean_lifetime)
    tables.nearby.rows *= kept == scene.tracks
    scene.tracks, scene.confirmed, scene.retired_at = kept, confirmed, t
