"""A sensor that looks at a track and never sees it speaks against it: another sensor's ghost would not show.

It counts for only as much as the sensor has proved, by detecting other objects there or further out.
"""

import math

from fusiond.jit import Record, inline
from fusiond.sensors.records import RINGS, SECTORS
from fusiond.tracking.confidence import reassess
from fusiond.tracking.existence import COAST_SWEEPS
from fusiond.tracking.tables import QUADRANTS, Tables

# Chosen on the even nuScenes scenes and simulated ghosts:
AWAITED = 1e-3  # `unrefuted` of a track that waits for a look
FAIR_LOOK, FAIR_HIDDEN_LOOK = 0.4, 0.9  # the least detection probability at which a miss refutes
LEAST_BLIND_SHARE, BLIND_PRIOR = 0.01, 20.0  # the second in looks
COVERAGE_KEPT, LOOKS_KEPT = 0.9, 0.995  # each sweep
DECLARED_SHARE = 0.2  # of its hits elsewhere, that count where its range is configured
COVERAGE_RINGS = 4
UNPROVEN_BLIND_SHARE, PROOF = 0.5, 0.2  # where it has detected nothing lately; the hits that halve that


@inline
def _coverage_at(cell: int) -> int:
    """Quadrants are centred on the sensor's axes."""
    quadrant = (cell % SECTORS + SECTORS // 8) % SECTORS // (SECTORS // QUADRANTS)
    return quadrant * RINGS + cell // SECTORS


@inline
def _blind_share(sensor: Record, memory: Record, view: Record) -> float:
    """Of the real objects there, those that the sensor would never detect."""
    first = _coverage_at(view.cell)
    hits = DECLARED_SHARE * memory.all_coverage * (sensor.max_range < math.inf)
    for n in range(min(COVERAGE_RINGS, RINGS - view.cell // SECTORS)):
        hits += memory.coverage[first + n]
    # Ghosts would pass for objects that it cannot see, so the share is only ever learnt downwards.
    learnt = (memory.blind_looks + BLIND_PRIOR * sensor.blind_share) / (
        memory.established_looks + BLIND_PRIOR
    )
    unproven = UNPROVEN_BLIND_SHARE * PROOF / (PROOF + hits)
    return float(max(min(learnt, sensor.blind_share), LEAST_BLIND_SHARE, unproven))


@inline
def _unseen_if_visible(view: Record, misses: int) -> float:
    """The chance of so many misses, of which only every other counts as they come in runs."""
    return float((1.0 - view.usually_seen) ** ((misses + 1) // 2))


@inline
def chance_of_sight(sensor: Record, memory: Record, view: Record, misses: int) -> float:
    """That a sensor can see an object at all, having missed it so often and never seen it."""
    blind = _blind_share(sensor, memory, view)
    visible = (1.0 - blind) * _unseen_if_visible(view, misses)
    return visible / (visible + blind)


@inline
def count_look(sensor: Record, memory: Record, track: Record, view: Record, hit: bool) -> None:
    """Learns from a look at an established track."""
    memory.coverage[_coverage_at(view.cell)] += hit
    memory.all_coverage += hit
    if track.regular & ~(1 << sensor.slot):
        memory.established_looks += 1.0
        memory.blind_looks += not track.regular >> sensor.slot & 1


@inline
def is_fair(view: Record) -> bool:
    return bool(view.usually_seen >= (FAIR_HIDDEN_LOOK if view.occlusion > 1 else FAIR_LOOK))


@inline
def refute(sensor: Record, memory: Record, track: Record, view: Record, misses: int) -> None:
    blind = _blind_share(sensor, memory, view)
    unrefuted = blind + (1.0 - blind) * _unseen_if_visible(view, misses)
    if unrefuted < track.unrefuted or track.refuter == sensor.slot:
        track.unrefuted, track.refuter = unrefuted, sensor.slot
        reassess(track)


@inline
def withdraw(sensor: Record, track: Record) -> None:
    """This sensor has now seen the track, or has had no chance to, so it holds nothing against it."""
    if track.refuter == sensor.slot and track.unrefuted < 1.0 and not track.misses[sensor.slot]:
        track.unrefuted = 1.0
        reassess(track)


@inline
def _is_at_work(memory: Record, t: float) -> bool:
    return bool(memory.sweeps > 0 and t - memory.heard_at < COAST_SWEEPS * memory.period)


@inline
def await_look(tables: Tables, track: Record) -> None:
    """Holds back a track of raw returns until a sensor that resolves objects, if any, has had a look.

    An object in that sensor's view would most likely have had its track already.
    """
    for slot in range(tables.settings.slots):
        if tables.sensors[slot].resolves and _is_at_work(tables.memories[slot], track.t):
            track.unrefuted, track.refuter = AWAITED, slot
            reassess(track)


@inline
def forget_the_silent(tables: Tables, track: Record) -> None:
    """A sensor that has stopped refutes nothing."""
    if track.unrefuted < 1.0 and not _is_at_work(tables.memories[track.refuter], track.t):
        track.unrefuted = 1.0
        reassess(track)


@inline
def fade(memory: Record) -> None:
    memory.established_looks *= LOOKS_KEPT
    memory.blind_looks = LOOKS_KEPT * memory.blind_looks + 1e-9  # denormals are slow
    memory.all_coverage = COVERAGE_KEPT * memory.all_coverage + 1e-9
    for n in range(RINGS * QUADRANTS):
        memory.coverage[n] = COVERAGE_KEPT * memory.coverage[n] if memory.coverage[n] > 1e-3 else 0.0
