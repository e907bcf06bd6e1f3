"""Whether a track is of a real object. Hits prove only that something keeps causing detections.

Successive scores of one object are far from independent, so a track's confidence is their running mean,
not their sum.
"""

import math

from fusiond.jit import Record, inline
from fusiond.sensors import interface, scores
from fusiond.sensors.scores import LEAST_CONFIDENCE
from fusiond.tracking.tables import Tables

# Chosen on the even KITTI, nuScenes and ferry scenes:
GAIN, FIRST_GAIN = 0.2, 0.35  # of the running mean
FEW_SCORES = 30.0
CORROBORATION = 2.0  # log odds, once sensors of two kinds have seen it
RECURRING_WEIGHT = 0.5  # of a recurring false detection's score, against a passing one's
CLEAR_HITS = 8.0  # after which a track is no multipath ghost, wherever it goes
SUSPECT_HIT, SUSPECT_MISS = 0.1, -3.0  # what counts towards those where ghosts are, which come and go
SURELY_MOVING, SOUND_DOPPLER = 0.99, 0.1  # a probability, and a share of wrong range rates


@inline
def reassess(track: Record) -> None:
    odds = math.exp(track.confidence + CORROBORATION * track.corroborated) * track.unrefuted
    track.real = odds / (1.0 + odds)


@inline
def start(track: Record, detection: Record) -> None:
    own = max(detection.confidence - detection.penalty, LEAST_CONFIDENCE)
    track.confidence, track.scored = own * (FIRST_GAIN if detection.scored else 1.0), detection.scored
    reassess(track)


@inline
def _corroborate(track: Record, sensor: Record, first: Record) -> None:
    """Raw returns lie all about, so only those that move with the track bear it out."""
    if not track.corroborated and sensor.kind != first.kind and track.regular >> sensor.slot & 1:
        moves_along = track.moving > SURELY_MOVING and track.doppler_fault < SOUND_DOPPLER and track.hits > 2
        track.corroborated = moves_along or not (sensor.scatters or first.scatters)
        reassess(track)


@inline
def weigh_hit(tables: Tables, track: Record, sensor: Record, detection: Record, weight: float) -> None:
    first, memory = tables.sensors[track.first_slot], tables.memories[sensor.slot]
    _corroborate(track, sensor, first)
    if track.clear_hits < CLEAR_HITS:
        track.clear_hits += SUSPECT_HIT if detection.shadowed else 1.0
    own = max(detection.confidence - detection.penalty * (track.clear_hits < CLEAR_HITS), LEAST_CONFIDENCE)
    if sensor.resolves and first.scatters and track.resolved_hits == 1:
        start(track, detection)
    # A sensor without scores does not overrule one that has them.
    heeded = (detection.scored or not track.scored) and not interface.is_outranked(sensor, track)
    if heeded and not detection.still and own != track.confidence:
        first_score = detection.scored and not track.scored and sensor.resolves  # it replaces a mere prior
        gain = 1.0 if first_score else GAIN
        track.confidence += weight * gain * (own - track.confidence)
        track.scored = detection.scored
        reassess(track)
    # Until something is known of a detector's scores, a track's second hit is enough to learn from.
    if track.hits >= scores.LASTING_HITS or (sensor.resolves and memory.tracked_scores.count < FEW_SCORES):
        scores.note(memory.tracked_scores, detection, weight * track.real * detection.returns)
        scores.note(memory.false_scores, detection, weight * RECURRING_WEIGHT * (1.0 - track.real))


@inline
def weigh_miss(track: Record, sensor: Record, view: Record) -> None:
    """For a sensor that has been seeing the track, a miss in the clear is a score too low to be sent."""
    if track.clear_hits < CLEAR_HITS:
        track.clear_hits = max(track.clear_hits + SUSPECT_MISS * sensor.has_multipath, 0.0)
    if track.scored and view.occlusion < 2:
        track.confidence += interface.miss_gain(sensor, view.seen) * (LEAST_CONFIDENCE - track.confidence)
        reassess(track)


@inline
def nudge(track: Record, change: float) -> None:
    """Has the last hit count as if its confidence had been higher by `change`."""
    if change:
        track.confidence = scores.bounded(track.confidence + GAIN * change)
        reassess(track)
