"""Where one sweep of a sensor ends and the next begins. Only then is it known which tracks it missed.

A scan is a sweep, unless its bearings come round again only every few scans. Single detections do not say, so
their sweep ends when the sensor comes back to an object, pauses after a burst, or is overdue.
"""

import math
from typing import Any

import numpy as np

from fusiond.jit import Record, inline, kernel
from fusiond.models.measurement import can_place
from fusiond.tracking import clutter, existence, exits, gating, refutation, visibility
from fusiond.tracking.association import likeliest
from fusiond.tracking.tables import LAGS, Tables

BURST_DETECTIONS = 4
BURST_PAUSE = 5.0  # times the burst's own length
OVERDUE = 1.5  # periods
SETTLED_SWEEPS = 3  # after which a new track is of an object that has just come
RECURRENCE_KEPT = 0.99  # each scan
LEAST_RECURRENCE = 5.0  # bearings that came round again, before scans are taken for parts
PART_CONTRAST = 0.25  # the most that recur in the very next scan, against those that recur a sweep later


@inline
def _bits_set(word: np.uint64) -> int:
    count = 0
    while word:  # the compiler makes one instruction of this
        word &= word - np.uint64(1)
        count += 1
    return count


@kernel
def count_parts(tables: Tables, sensor: Record, detections: int) -> int:
    """Notes a scan's bearings, and returns how many scans make up one of this sensor's sweeps."""
    memory, mask = tables.memories[sensor.slot], np.uint64(0)
    if not can_place(sensor):
        return 1
    for n in range(detections):
        mask |= np.uint64(1) << np.uint64(math.floor(tables.detections[n].bearing * (64 / math.tau)) & 63)
    recurrence, most = memory.recurrence, 0.0
    for lag in range(1, LAGS):
        shared = _bits_set(mask & memory.sector_masks[memory.scans - lag & LAGS - 1])
        recurrence[lag] = RECURRENCE_KEPT * recurrence[lag] + shared + 1e-6
        most = max(most, recurrence[lag])
    memory.sector_masks[memory.scans & LAGS - 1] = mask
    memory.scans += 1
    parts = 1
    # Random clutter recurs equally at every lag, give or take the root of its count.
    if most > LEAST_RECURRENCE and recurrence[1] < PART_CONTRAST * (most - 2.0 * math.sqrt(most)):
        while recurrence[parts] < 0.5 * most:
            parts += 1
    if parts > 1 and memory.parts == 1:  # what was learnt of misses and clutter took each part for a sweep
        memory.looks, memory.period = memory.looks / parts, memory.period * parts
        visibility.forget(memory)
        memory.settled_at, memory.sweeps = memory.heard_at, min(memory.sweeps, 2)
    memory.parts = parts
    return parts


@inline
def is_over(sensor: Record, memory: Record, t: float, listed: bool) -> bool:
    """Whether a part or a single detection at t belongs to a new sweep, judging by time alone."""
    pause, burst = t - memory.heard_at, memory.heard_at - memory.swept_at
    if listed:
        return bool(memory.open_messages == 0 or memory.open_messages >= memory.parts)
    paused = memory.open_messages >= BURST_DETECTIONS and pause > max(BURST_PAUSE * burst, sensor.dwell_time)
    return bool(memory.open_messages == 0 or paused or 0.0 < OVERDUE * memory.period < t - memory.swept_at)


@inline
def is_revisit(tables: Tables, sensor: Record, views: int, t: float) -> bool:
    """Whether a single detection is of a track that the open sweep has seen already."""
    if t - tables.memories[sensor.slot].swept_at >= sensor.dwell_time:
        for n in range(views):
            view = tables.views[n]
            if tables.tracks[view.row].swept >> sensor.slot & 1 and likeliest(view, tables.pairs)[1] > 0.5:
                return True
    return False


@kernel
def _charge_misses(filter: Any, tables: Tables, sensor: Record) -> None:
    memory, bit, view = tables.memories[sensor.slot], 1 << sensor.slot, tables.missed
    for row in range(tables.scene.tracks):
        track = tables.tracks[row]
        if not track.swept & bit and track.born <= memory.swept_at and not existence.is_lost(track):
            existence.advance(filter, tables, row, memory.heard_at)
            gating.place(tables, sensor, view, row)
            visibility.assess(sensor, memory, track, view)
            visibility.note_miss(sensor, memory, track, view)
            existence.weigh(track, view.seen * view.in_view, 0.0)
        track.swept &= ~bit


@inline
def _end(memory: Record) -> None:
    clutter.count_sweep(memory)
    refutation.fade(memory)
    exits.fade(memory)


@kernel
def begin(filter: Any, tables: Tables, sensor: Record, t: float) -> None:
    """Starts a sweep, first ending one that was left open."""
    memory = tables.memories[sensor.slot]
    if memory.open_messages:
        _charge_misses(filter, tables, sensor)
        _end(memory)
        memory.open_messages = 0
    interval = min(t - memory.swept_at, existence.LONGEST_PERIOD * tables.settings.max_coast)
    if memory.sweeps and interval > 0.0:
        # A lone gap must not pass for the sensor's pace.
        known = memory.period or interval
        memory.period = 0.5 * (known + min(interval, 2.0 * known))
    memory.sweeps += 1
    memory.swept_at = t
    if memory.sweeps <= SETTLED_SWEEPS:
        memory.settled_at = t


@inline
def note_message(memory: Record, t: float, whole: bool) -> None:
    memory.heard_at = t
    if whole:
        _end(memory)
    else:
        memory.open_messages += 1
