"""What a detector's scores say, on whatever scale they come.

Successive scores of one object are far from independent, so a track's confidence is their running mean, not
their sum. Hits prove that something keeps causing detections; confidence says whether that is an object.
"""

import math
from typing import NamedTuple

from fusiond.jit import Record, inline, kernel
from fusiond.tracking.tables import GRADES

MEMORY = 5000.0  # scores
# Chosen on the even KITTI and nuScenes scenes:
SLOPE = 6.0  # log odds for each deviation of the scores above the neutral one
MOST_CONFIDENCE, LEAST_CONFIDENCE = 10.0, -4.0
GAIN = 0.2  # of the running mean
FIRST_GAIN = 0.35
CLUTTER_SLOPE = 0.5  # log odds against being clutter, for each of confidence
NEUTRAL_SHARE = 1.0  # of the way from the false scores to where they meet the tracked ones
CORROBORATION = 3.0  # log odds, once sensors of two kinds have seen it
FALSE_SCORES_TO_TRUST = 10.0


class Scale(NamedTuple):
    neutral: float
    slope: float
    trust: float  # from 0, where scores say nothing, to 1


@inline
def note(moments: Record, score: float, weight: float) -> None:
    if score == score and weight > 0.0:
        moments.count = min(moments.count + weight, MEMORY)
        gain, apart = weight / moments.count, score - moments.mean
        moments.mean += gain * apart
        moments.square = (1.0 - gain) * (moments.square + gain * apart * apart)


@kernel
def scale_of(sensor: Record, memory: Record) -> Scale:
    scores, false, tracked = memory.all_scores, memory.false_scores, memory.tracked_scores
    deviation = math.sqrt(scores.square)
    if not deviation > 1e-6 * abs(scores.mean):
        return Scale(0.0, 0.0, 0.0)
    if sensor.neutral_score == sensor.neutral_score:
        return Scale(sensor.neutral_score, SLOPE / deviation, 1.0)
    # The score that is as many deviations above the false detections' as it is below the tracked ones'.
    low, high, apart = math.sqrt(false.square), math.sqrt(tracked.square), tracked.mean - false.mean
    if not (apart > 0.0 and tracked.count > 0.0):
        return Scale(0.0, 0.0, 0.0)
    trust = min(2.0 * apart / (low + high + 1e-300), 1.0) ** 2 * min(false.count / FALSE_SCORES_TO_TRUST, 1.0)
    share = NEUTRAL_SHARE * (low + 0.01 * deviation) / (low + high + 0.02 * deviation)
    return Scale(false.mean + share * apart, SLOPE / deviation, trust)


@inline
def evidence(scale: Scale, score: float) -> float:
    return min(max(scale.slope * (score - scale.neutral), LEAST_CONFIDENCE), MOST_CONFIDENCE)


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
    if (scored or not track.scored) and not detection.still and detection.confidence != track.confidence:
        track.confidence += weight * GAIN * (detection.confidence - track.confidence)
        track.scored = scored
        reassess(track)
