"""Where one sweep of a sensor ends and the next begins.

A scan is a sweep. Single detections do not say, so their sweep ends when the sensor comes back to an object,
pauses after a burst, or is overdue. Only then is it known which tracks it missed.
"""

from typing import Any

from fusiond.jit import Record, inline, kernel
from fusiond.tracking import clutter
from fusiond.tracking.existence import advance, allow_for_exit, chance_of_seeing, note_miss, weigh
from fusiond.tracking.tables import Tables

SAME_LOOK = 0.015  # s within which two detections of an object are two returns of one sweep
MAX_PERIOD = 30.0  # s
BURST_DETECTIONS = 4
BURST_PAUSE = 5.0  # times the burst's own length
OVERDUE = 1.5  # periods


@inline
def just_seen(track: Record, sensor: Record, t: float) -> bool:
    """Whether this sensor has already seen the track in this pass over it."""
    recent = t - track.last_seen < SAME_LOOK
    return bool(recent and track.last_slot == sensor.slot and track.swept >> sensor.slot & 1)


@inline
def is_over(memory: Record, t: float) -> bool:
    """Whether a single detection at t belongs to a new sweep, judging by time alone."""
    pause, burst = t - memory.heard_at, memory.heard_at - memory.swept_at
    paused = memory.open_detections >= BURST_DETECTIONS and pause > max(BURST_PAUSE * burst, SAME_LOOK)
    return bool(memory.open_detections == 0 or paused or 0.0 < OVERDUE * memory.period < t - memory.swept_at)


@inline
def is_revisit(track: Record, sensor: Record, memory: Record, t: float) -> bool:
    return bool(track.swept >> sensor.slot & 1 and t - memory.swept_at >= SAME_LOOK)


@kernel
def begin(filter: Any, tables: Tables, sensor: Record, t: float) -> None:
    """Starts a sweep, first charging the misses of one that was left open."""
    memory, bit = tables.memories[sensor.slot], 1 << sensor.slot
    if memory.open_detections:
        for row in range(tables.scene.tracks):
            track = tables.tracks[row]
            if not track.swept & bit and track.born <= memory.swept_at:
                advance(filter, tables, row, memory.heard_at)
                seen = chance_of_seeing(track, sensor, tables.edges)
                if seen > 0.0:
                    allow_for_exit(track, sensor, tables.memories, seen, False)
                    weigh(track, seen, 0.0)
                    note_miss(track, sensor, memory)
            track.swept &= ~bit
        memory.open_detections = 0
        clutter.count_sweep(memory)
    interval = min(t - memory.swept_at, MAX_PERIOD)
    if memory.sweeps and interval > 0.0:
        # A lone gap must not pass for the sensor's pace.
        known = memory.period or interval
        memory.period = 0.5 * (known + min(interval, 2.0 * known))
    memory.sweeps += 1
    memory.swept_at = t
