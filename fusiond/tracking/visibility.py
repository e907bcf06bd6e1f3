"""The probability that a sensor detects a track, and what a hit or a miss teaches.

It is a logistic regression on the track's range, occlusion, confidence and run of misses, learnt for each
sensor as it goes. A miss is learnt from only once the object is known to have been there, so that objects
that leave do not pass for ones that are hard to see.
"""

import math

from fusiond.jit import Record, inline, kernel
from fusiond.sensors import scores
from fusiond.sensors.records import SECTORS
from fusiond.tracking import confidence, exits, refutation
from fusiond.tracking.existence import is_confirmed
from fusiond.tracking.tables import RUNS

# The priors, in log odds, chosen on the even scenes of all families. Misses of real detectors come in runs.
PER_MISS, LONGEST_RUN = -0.4, 6
PER_OCCLUSION = -0.3
PRIOR_INFORMATION, MOST_INFORMATION = 3.0, 100.0  # one over a weight's variance, at first and at the most
MOST_WEIGHT = 6.0
MAX_SEEN, MIN_SEEN = 0.995, 0.02  # certainty would make one look a contradiction
MOST_MISSES = 30  # that are counted
KEPT_OCCLUSIONS = 15  # as many as fit in `occlusions`
CHANCE_MISSES = 6  # after so many by a sensor that never saw the track, its first hit may be clutter
VOUCHED = 0.99  # existence


@inline
def _run(misses: int) -> int:
    """Longer runs share classes."""
    return misses if misses < LONGEST_RUN else min((LONGEST_RUN + misses) // 2, RUNS - 1)


@inline
def _probability(
    sensor: Record, memory: Record, track: Record, ring: int, misses: int, occlusion: int
) -> float:
    run = _run(misses)
    odds = sensor.detection_odds + PER_MISS * min(run, LONGEST_RUN) + PER_OCCLUSION * occlusion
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
        value = weight.value + step / (PRIOR_INFORMATION + weight.information)
        weight.value = min(max(value, -MOST_WEIGHT), MOST_WEIGHT)
        weight.information = min(weight.information + 0.5 * variance, MOST_INFORMATION)


@kernel
def learn_gap(sensor: Record, memory: Record, track: Record, ring: int, misses: int) -> None:
    """Learns from the misses of a track that has now been seen again."""
    for earlier in range(misses):
        back = min(track.misses[sensor.slot] - 1 - earlier, KEPT_OCCLUSIONS - 1)
        _learn(sensor, memory, track, ring, earlier, track.occlusions >> 2 * max(back, 0) & 3, False)


@kernel
def forget(memory: Record) -> None:
    for weights in (memory.by_run[:], memory.by_occlusion[:], memory.by_ring[:], memory.by_grade[:]):
        for n in range(len(weights)):
            weights[n].value = weights[n].information = 0.0


@inline
def is_regular(track: Record, sensor: Record) -> bool:
    return bool(track.regular >> sensor.slot & 1)


@inline
def assess(sensor: Record, memory: Record, track: Record, view: Record) -> None:
    """Sets the view's probabilities of detection."""
    misses, regular = track.misses[sensor.slot] + 0, is_regular(track, sensor)
    view.seen = _probability(sensor, memory, track, view.cell // SECTORS, misses * regular, view.occlusion)
    view.usually_seen = view.seen
    if not regular:
        view.seen = max(view.seen * refutation.chance_of_sight(sensor, memory, view, misses), MIN_SEEN)


@inline
def _is_vouched_for(track: Record, sensor: Record) -> bool:
    """Whether another sensor has just seen the object, so that missing it is this sensor's failure."""
    among_clutter = sensor.resolves and track.scatter_along > 0.0 and track.moving < VOUCHED
    seen_by_another = track.last_slot != sensor.slot and track.existence > VOUCHED
    return bool(is_confirmed(track) and seen_by_another and not among_clutter)


@inline
def _count_look(sensor: Record, memory: Record, track: Record, view: Record, hit: bool) -> None:
    if track.established:
        refutation.count_look(sensor, memory, track, view, hit)
        if is_regular(track, sensor) and (hit or not track.misses[sensor.slot]):
            exits.note_look(sensor, memory, track, view, hit)


@kernel
def note_miss(sensor: Record, memory: Record, track: Record, view: Record) -> None:
    """Comes before the miss is weighed."""
    if not view.in_view:
        refutation.withdraw(sensor, track)
        return
    misses, vouched = track.misses[sensor.slot] + 0, _is_vouched_for(track, sensor)
    memory.chances += vouched and track.real > 0.5
    _count_look(sensor, memory, track, view, False)
    if is_regular(track, sensor):
        track.missed = 1
        track.occlusions = (track.occlusions << 2 | view.occlusion) & (1 << 2 * KEPT_OCCLUSIONS) - 1
        if vouched:
            _learn(sensor, memory, track, view.cell // SECTORS, misses, view.occlusion, False)
        confidence.weigh_miss(track, sensor, view)
    elif refutation.is_fair(view):
        refutation.refute(sensor, memory, track, view, misses + 1)
    else:
        refutation.withdraw(sensor, track)
        return
    track.misses[sensor.slot] = min(misses + 1, MOST_MISSES)


@inline
def note_hit(sensor: Record, memory: Record, track: Record, view: Record) -> None:
    """Comes before the hit is weighed."""
    misses, bit, vouched = track.misses[sensor.slot] + 0, 1 << sensor.slot, _is_vouched_for(track, sensor)
    memory.chances += vouched
    memory.chances_taken += vouched
    _count_look(sensor, memory, track, view, True)
    if track.established and is_regular(track, sensor):
        if misses and not vouched:
            learn_gap(sensor, memory, track, view.cell // SECTORS, misses)
        _learn(sensor, memory, track, view.cell // SECTORS, misses, view.occlusion, True)
    track.misses[sensor.slot] = 0 if is_regular(track, sensor) else misses // CHANCE_MISSES
    if not track.misses[sensor.slot]:
        track.regular |= bit
        refutation.withdraw(sensor, track)
    track.sensors |= bit
    track.swept |= bit
    track.hits += 1
    if sensor.resolves:
        track.resolved_hits += 1
        track.resolved_lately, track.resolved_at, track.resolver = 1, track.t, sensor.slot
    track.last_seen, track.last_slot, track.missed = track.t, sensor.slot, 0
