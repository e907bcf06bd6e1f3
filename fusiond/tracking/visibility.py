"""The probability that a sensor detects a track, and what a hit or a miss teaches.

It is a logistic regression on the track's range, occlusion, confidence and run of misses, learnt for each sensor
as it goes. A miss is learnt from only once the object is known to have been there, so that objects that leave
do not pass for ones that are hard to see.
"""

import math

from fusiond.jit import Record, inline, kernel
from fusiond.sensors.records import RINGS, SECTORS
from fusiond.tracking import exits, scores
from fusiond.tracking.existence import COAST_SWEEPS, is_confirmed, is_established
from fusiond.tracking.tables import QUADRANTS, RUNS, Tables

# The priors, in log odds. Misses of real detectors come in runs.
PER_MISS = -0.4
PER_OCCLUSION = -0.3
PRIOR_INFORMATION, MOST_INFORMATION = 3.0, 100.0  # one over a weight's variance, at first and at the most
MAX_SEEN, MIN_SEEN = 0.995, 0.02
MOST_MISSES = 30
KEPT_OCCLUSIONS = 15
AWAITED = 1e-3  # `unrefuted` of a track that waits for a look
FAIR_LOOK, FAIR_HIDDEN_LOOK = 0.4, 0.9  # the least detection probability at which a miss refutes
LEAST_BLIND_SHARE, BLIND_PRIOR = 0.01, 20.0  # the second in looks
COVERAGE_KEPT, LOOKS_KEPT = 0.9, 0.995  # each sweep
DECLARED_SHARE = 0.2  # of its hits elsewhere
COVERAGE_RINGS = 4  # a sensor that detects objects further out would detect this one
UNPROVEN_BLIND_SHARE, PROOF = 0.5, 0.2  # where it has detected nothing lately; the hits that halve that


@inline
def _run(misses: int) -> int:
    """Longer runs share classes."""
    return misses if misses < 6 else min(3 + misses // 2, RUNS - 1)


@inline
def _probability(
    sensor: Record, memory: Record, track: Record, ring: int, misses: int, occlusion: int
) -> float:
    run = _run(misses)
    odds = sensor.detection_odds + PER_MISS * min(run, 6) + PER_OCCLUSION * occlusion
    odds += memory.by_run[run].value + memory.by_occlusion[occlusion].value
    odds += memory.by_ring[ring].value + memory.by_grade[scores.grade(track.confidence)].value
    return min(max(1.0 / (1.0 + math.exp(-odds)), MIN_SEEN), MAX_SEEN)


@kernel
def _learn(
    sensor: Record, memory: Record, track: Record, ring: int, misses: int, occlusion: int, hit: bool
) -> None:
    """A step of a Kalman filter over the four weights, with their correlations left out."""
    expected = _probability(sensor, memory, track, ring, misses, occlusion)
    grade, variance = memory.by_grade[scores.grade(track.confidence)], expected * (1.0 - expected)
    weights = memory.by_run[_run(misses)], memory.by_occlusion[occlusion], memory.by_ring[ring], grade
    uncertainty = 0.0
    for weight in weights:
        uncertainty += 1.0 / (PRIOR_INFORMATION + weight.information)
    step = (hit - expected) / (1.0 + variance * uncertainty)
    for weight in weights:
        weight.value = min(max(weight.value + step / (PRIOR_INFORMATION + weight.information), -6.0), 6.0)
        weight.information = min(weight.information + 0.5 * variance, MOST_INFORMATION)


@inline
def _coverage_at(cell: int) -> int:
    """Quadrants are centred on the sensor's axes."""
    quadrant = (cell % SECTORS + SECTORS // 8) % SECTORS // (SECTORS // QUADRANTS)
    return quadrant * RINGS + cell // SECTORS


@inline
def _blind_share(sensor: Record, memory: Record, view: Record) -> float:
    # A sensor whose range is configured is taken at its word, for as long as it detects anything.
    first, hits = (
        _coverage_at(view.cell),
        DECLARED_SHARE * memory.all_coverage * (sensor.max_range < math.inf),
    )
    for n in range(min(COVERAGE_RINGS, RINGS - view.cell // SECTORS)):
        hits += memory.coverage[first + n]
    # Ghosts would pass for objects that it cannot see, so its share of those is only ever learnt downwards.
    learnt = (memory.blind_looks + BLIND_PRIOR * sensor.blind_share) / (
        memory.established_looks + BLIND_PRIOR
    )
    return float(
        max(min(learnt, sensor.blind_share), LEAST_BLIND_SHARE, UNPROVEN_BLIND_SHARE * PROOF / (PROOF + hits))
    )


@inline
def _unseen_if_visible(view: Record, misses: int) -> float:
    """The chance of so many misses, of which only every other counts as they come in runs."""
    return float((1.0 - view.usually_seen) ** ((misses + 1) // 2))


@inline
def is_regular(track: Record, sensor: Record) -> bool:
    return bool(track.regular >> sensor.slot & 1)


@inline
def assess(sensor: Record, memory: Record, track: Record, view: Record) -> None:
    """Sets the view's probabilities of detection."""
    misses, ring = track.misses[sensor.slot] + 0, view.cell // SECTORS
    if is_regular(track, sensor):
        view.seen = view.usually_seen = _probability(sensor, memory, track, ring, misses, view.occlusion)
        return
    # It has not seen this object, and the more it looks the likelier it is that it cannot.
    view.usually_seen, blind = (
        _probability(sensor, memory, track, ring, 0, view.occlusion),
        _blind_share(sensor, memory, view),
    )
    visible = (1.0 - blind) * _unseen_if_visible(view, misses)
    view.seen = max(view.usually_seen * visible / (visible + blind), MIN_SEEN)


@inline
def _is_vouched_for(track: Record, sensor: Record) -> bool:
    """Whether another sensor has just seen the object, so that missing it is this sensor's failure."""
    return bool(
        is_confirmed(track)
        and track.last_slot != sensor.slot
        and track.existence > 0.99
        and not (sensor.resolves and track.scatter_along > 0.0 and track.moving < 0.99)
    )


@inline
def _count_look(sensor: Record, memory: Record, track: Record, view: Record, hit: bool) -> None:
    if is_established(track) and is_regular(track, sensor) and (hit or not track.misses[sensor.slot]):
        exits.note_look(sensor, memory, track, view, hit)
    if is_established(track) and track.regular & ~(1 << sensor.slot):
        memory.established_looks += 1.0
        memory.blind_looks += not is_regular(track, sensor)


@inline
def await_look(tables: Tables, track: Record) -> None:
    """Holds back a track of raw returns until a sensor that resolves objects has had a look, if one is at work.

    An object in that sensor's view would most likely have had its track already.
    """
    for slot in range(tables.settings.slots):
        if tables.sensors[slot].resolves and _is_at_work(tables.memories[slot], track.t):
            track.unrefuted, track.refuter = AWAITED, slot
            scores.reassess(track)


@inline
def _is_at_work(memory: Record, t: float) -> bool:
    return bool(memory.sweeps > 0 and t - memory.heard_at < COAST_SWEEPS * memory.period)


@inline
def note_no_look(sensor: Record, track: Record) -> None:
    """This sensor could not have seen the track, so it is not waited for."""
    if track.refuter == sensor.slot and track.unrefuted < 1.0 and not track.misses[sensor.slot]:
        track.unrefuted = 1.0
        scores.reassess(track)


@inline
def forget_the_silent(tables: Tables, track: Record) -> None:
    """A sensor that has stopped refutes nothing."""
    if track.unrefuted < 1.0 and not _is_at_work(tables.memories[track.refuter], track.t):
        track.unrefuted = 1.0
        scores.reassess(track)


@kernel
def note_miss(sensor: Record, memory: Record, track: Record, view: Record) -> None:
    """Comes before the miss is weighed."""
    misses, vouched = track.misses[sensor.slot] + 0, _is_vouched_for(track, sensor)
    memory.chances += vouched and track.real > 0.5
    _count_look(sensor, memory, track, view, False)
    if is_regular(track, sensor):
        track.missed = 1
        track.occlusions = (track.occlusions << 2 | view.occlusion) & (1 << 2 * KEPT_OCCLUSIONS) - 1
        if vouched:
            _learn(sensor, memory, track, view.cell // SECTORS, misses, view.occlusion, False)
    elif view.usually_seen < FAIR_LOOK or (view.occlusion > 1 and view.usually_seen < FAIR_HIDDEN_LOOK):
        note_no_look(sensor, track)
        return
    else:  # a ghost of another sensor would never be seen
        blind = _blind_share(sensor, memory, view)
        unrefuted = blind + (1.0 - blind) * _unseen_if_visible(view, misses + 1)
        if unrefuted < track.unrefuted or track.refuter == sensor.slot:
            track.unrefuted, track.refuter = unrefuted, sensor.slot
            scores.reassess(track)
    track.misses[sensor.slot] = min(misses + 1, MOST_MISSES)


@kernel
def learn_gap(sensor: Record, memory: Record, track: Record, ring: int, misses: int) -> None:
    """Learns from the misses of a track that has now been seen again."""
    for earlier in range(misses):
        back = min(track.misses[sensor.slot] - 1 - earlier, KEPT_OCCLUSIONS - 1)
        _learn(sensor, memory, track, ring, earlier, track.occlusions >> 2 * max(back, 0) & 3, False)


@inline
def note_hit(sensor: Record, memory: Record, track: Record, view: Record) -> None:
    """Comes before the hit is weighed."""
    misses, bit, vouched = track.misses[sensor.slot] + 0, 1 << sensor.slot, _is_vouched_for(track, sensor)
    memory.chances += vouched
    memory.chances_taken += vouched
    _count_look(sensor, memory, track, view, True)
    if is_established(track):
        memory.coverage[_coverage_at(view.cell)] += 1.0
        memory.all_coverage += 1.0
        if is_regular(track, sensor):
            if misses and not vouched:
                learn_gap(sensor, memory, track, view.cell // SECTORS, misses)
            _learn(sensor, memory, track, view.cell // SECTORS, misses, view.occlusion, True)
    # After many misses by a sensor that never saw it, one hit may be clutter.
    track.misses[sensor.slot] = 0 if is_regular(track, sensor) else misses // 6
    if not track.misses[sensor.slot] and not is_regular(track, sensor):
        track.regular |= bit
        if track.refuter == sensor.slot:
            track.unrefuted = 1.0
            scores.reassess(track)
    track.sensors |= bit
    track.swept |= bit
    track.hits += 1
    if sensor.resolves:
        track.resolved_hits += 1
        track.resolved_lately, track.resolved_at, track.resolver = 1, track.t, sensor.slot
    track.last_seen, track.last_slot, track.missed = track.t, sensor.slot, 0


@inline
def fade_coverage(memory: Record) -> None:
    memory.established_looks, memory.blind_looks = (
        LOOKS_KEPT * memory.established_looks,
        LOOKS_KEPT * memory.blind_looks,
    )
    memory.all_coverage = COVERAGE_KEPT * memory.all_coverage + 1e-9
    for n in range(RINGS * QUADRANTS):
        memory.coverage[n] = COVERAGE_KEPT * memory.coverage[n] if memory.coverage[n] > 1e-3 else 0.0


@kernel
def forget(memory: Record) -> None:
    for weights in (memory.by_run[:], memory.by_occlusion[:], memory.by_ring[:], memory.by_grade[:]):
        for n in range(len(weights)):
            weights[n].value = weights[n].information = 0.0
