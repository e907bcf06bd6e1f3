"""Where a sensor's coverage really ends, which is often short of its configured range.

The frontier is the farthest it has lately reported anything. If tracks that cross it tend not to be seen
again, a miss out there says much more than a miss elsewhere.
"""

import math

from fusiond.jit import Record, Table, inline, kernel

MARGIN = 2.0  # standard deviations of range, since the farthest detection is also the luckiest
MAX_EXIT = 0.9


@inline
def extend(memory: Record, sensor: Record, farthest: float) -> None:
    """Notes the range of a message's farthest detection."""
    memory.x, memory.y = sensor.x, sensor.y
    memory.recent_frontier = max(memory.recent_frontier, farthest - MARGIN * math.sqrt(sensor.noise0))
    memory.frontier = max(memory.frontier, memory.recent_frontier)


@inline
def fade(memory: Record, kept: float) -> None:
    memory.frontier, memory.recent_frontier = memory.recent_frontier, 0.0
    for own in range(2):
        memory.frontier_expected[own] *= kept
        memory.frontier_shortfall[own] *= kept


@inline
def is_past(track: Record, memory: Record) -> bool:
    return bool((track.px - memory.x) ** 2 + (track.py - memory.y) ** 2 > memory.frontier**2)


@kernel
def chance_of_exit(track: Record, sensor: Record, memories: Table, seen: float, hit: bool) -> float:
    """Learns from a look at a track that has just crossed a frontier; returns the chance that it has left.

    It has left only if none of its sensors tends to see such tracks again.
    """
    crossed, chance, slot = False, MAX_EXIT, 0
    while slot < len(memories) and track.sensors >> slot:
        if track.sensors >> slot & 1:
            crossed |= is_past(track, memories[slot]) and not track.blocked >> slot & 1
        slot += 1
    if not crossed:
        return 0.0
    for other in range(slot):
        if track.sensors >> other & 1:
            memory = memories[other]
            own = int(is_past(track, memory))
            if other == sensor.slot:
                memory.frontier_expected[own] += track.visible * seen
                memory.frontier_shortfall[own] += track.visible * (seen - hit)
            expected = memory.frontier_expected[own]
            by_chance = 2.0 * math.sqrt(expected * (1.0 - sensor.detection_probability))
            chance = min(chance, max(memory.frontier_shortfall[own] - by_chance, 0.0) / (expected + 1.0))
    return chance
