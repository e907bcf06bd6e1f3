"""What a detector's scores say, on whatever scale they come.

Successive scores of one object are far from independent, so a track's confidence is their running mean, not
their sum. Hits prove that something keeps causing detections; confidence says whether that is an object.
"""

import math
from typing import NamedTuple

from fusiond.jit import Record, inline, kernel
from fusiond.sensors import returns
from fusiond.sensors.records import RETURNS
from fusiond.tracking.tables import GRADES

MEMORY = 5000.0  # scores
# Chosen on the even KITTI and nuScenes scenes:
SLOPE = 6.0  # log odds for each deviation of the scores above the neutral one
MOST_CONFIDENCE, LEAST_CONFIDENCE = 14.0, -5.0
GAIN = 0.2  # of the running mean
MISS_GAIN = 0.03
MARGIN = 0.0  # log odds by which a neutral score is short of even
FIRST_GAIN = 0.35
CLUTTER_SLOPE = 0.9  # log odds against being clutter, for each of confidence
NEUTRAL_SHARE = 0.75  # of the way from the false scores to where they meet the tracked ones
RANGE_SHARE = 0.3  # of the fall of tracked scores with range, that the neutral score follows
MOST_FALL = 0.3  # deviations of the scores
FALLING_GAIN = 1.0  # times GAIN, for a track that has been sure
CLEAR_HITS = 8.0  # after which a track is no echo, wherever it goes
CORROBORATION = 2.0  # log odds, once sensors of two kinds have seen it
RECURRING_WEIGHT = 0.5  # of a recurring false detection's score, against a passing one's
SCORES_TO_TRUST = 10.0


class Scale(NamedTuple):
    neutral: float  # at no range
    per_metre: float  # how the neutral score changes with range
    slope: float
    trust: float  # from 0, where scores say nothing, to 1
    least: float  # that the neutral score falls to


@inline
def note(moments: Record, detection: Record, weight: float) -> None:
    score = detection.score
    if score == score and weight > 0.0:
        moments.count = min(moments.count + weight, MEMORY)
        gain, apart = weight / moments.count, score - moments.mean
        moments.mean += gain * apart
        moments.square = (1.0 - gain) * (moments.square + gain * apart * apart)
        further = detection.range - moments.range
        moments.range += gain * further
        moments.range_square = (1.0 - gain) * (moments.range_square + gain * further * further)
        moments.product = (1.0 - gain) * (moments.product + gain * further * apart)


@inline
def _fall_with_range(memory: Record) -> float:
    """Real objects score lower with range, and false detections do not."""
    tracked = memory.tracked_scores
    slope = min(tracked.product, 0.0) / (tracked.range_square + 0.1 * memory.all_scores.range_square + 1e-300)
    return float(slope * tracked.count / (tracked.count + SCORES_TO_TRUST**2))


@inline
def _about(memory: Record, neutral: float, trust: float) -> Scale:
    """The scale whose neutral score is this at the sensor's mean range."""
    scores, per_metre = memory.all_scores, RANGE_SHARE * _fall_with_range(memory)
    deviation = math.sqrt(scores.square)
    return Scale(
        neutral - per_metre * scores.range,
        per_metre,
        SLOPE / deviation,
        trust,
        neutral - MOST_FALL * deviation,
    )


@kernel
def scale_of(sensor: Record, memory: Record) -> Scale:
    scores, false, tracked = memory.all_scores, memory.false_scores, memory.tracked_scores
    deviation = math.sqrt(scores.square)
    if sensor.reports == RETURNS:
        known = tracked.count / (tracked.count + returns.PRIOR_CLUSTERS)
        per_metre = returns.NEUTRAL_SHARE * known * _fall_with_range(memory)
        neutral = returns.NEUTRAL_SHARE * (known * tracked.mean + (1.0 - known) * returns.PRIOR_SCORE)
        false_clusters = (memory.false_movers + returns.PRIOR_CLUSTERS) / (memory.looks + 1.0)
        least = returns.NEUTRAL_OFFSET + returns.CLUTTER_SHARE * math.log(0.5 + false_clusters)
        return Scale(least + neutral - per_metre * tracked.range, per_metre, returns.SLOPE, 1.0, least)
    if not deviation > 1e-6 * abs(scores.mean):
        return Scale(0.0, 0.0, 0.0, 0.0, 0.0)
    if sensor.neutral_score == sensor.neutral_score:
        return _about(memory, sensor.neutral_score, 1.0)
    # The score that is as many deviations above the false detections' as it is below the tracked ones'.
    low, high, apart = math.sqrt(false.square), math.sqrt(tracked.square), tracked.mean - false.mean
    if not (apart > 0.0 and tracked.count > 0.0):
        return Scale(0.0, 0.0, 0.0, 0.0, 0.0)
    trust = min(2.0 * apart / (low + high + 1e-300), 1.0) ** 2 * min(false.count / SCORES_TO_TRUST, 1.0)
    share = NEUTRAL_SHARE * (low + 0.01 * deviation) / (low + high + 0.02 * deviation)
    return _about(memory, false.mean + share * apart, trust)


@inline
def evidence(scale: Scale, detection: Record) -> float:
    above = detection.score - max(scale.neutral + scale.per_metre * detection.range, scale.least)
    return float(min(max(scale.slope * above - MARGIN, LEAST_CONFIDENCE), MOST_CONFIDENCE))


@inline
def grade(confidence: float) -> int:
    """Which of GRADES a confidence is in: doubtful, fair or sure."""
    return min(int(confidence > 0.0) + int(confidence > 0.5 * MOST_CONFIDENCE), GRADES - 1)


@inline
def reassess(track: Record) -> None:
    odds = math.exp(track.confidence + CORROBORATION * track.corroborated) * track.unrefuted
    track.real = odds / (1.0 + odds)


@inline
def weigh(track: Record, detection: Record, scored: bool, weight: float) -> None:
    """Takes in a detection's confidence. A sensor without scores does not overrule one that has them."""
    if track.clear_hits < CLEAR_HITS:
        track.clear_hits = max(track.clear_hits + (-2.0 if detection.suspect else 1.0), 0.0)
    elif detection.suspect:
        return
    if (scored or not track.scored) and not detection.still and detection.confidence != track.confidence:
        gain = GAIN * (FALLING_GAIN if track.confidence > max(detection.confidence, 0.0) else 1.0)
        track.confidence += weight * gain * (detection.confidence - track.confidence)
        track.scored = scored
        reassess(track)


@inline
def weigh_miss(sensor: Record, track: Record, seen: float) -> None:
    """A miss is a score too low to be sent, as far as a real object would have been `seen`."""
    gain = returns.MISS_GAIN if sensor.reports == RETURNS else MISS_GAIN * seen
    track.confidence += gain * (LEAST_CONFIDENCE - track.confidence)
    reassess(track)


@inline
def weigh_further_returns(track: Record, detection: Record) -> None:
    """Raises the confidence to what one cluster of all the sweep's returns would have given."""
    gained = math.log(1.0 + detection.returns / track.sweep_returns)
    track.confidence = min(track.confidence + GAIN * returns.SLOPE * gained, MOST_CONFIDENCE)
    track.sweep_returns += detection.returns
    reassess(track)


@inline
def weigh_contradiction(track: Record, probability: float) -> None:
    """A ghost's Doppler need not fit its motion."""
    track.confidence = max(track.confidence - GAIN * returns.FAULT_PENALTY * probability, LEAST_CONFIDENCE)
    reassess(track)
