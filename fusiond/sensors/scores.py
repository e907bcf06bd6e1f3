"""What a detection's score says, on whatever scale it comes: the log odds that it is of a real object."""

import math
from typing import NamedTuple

from fusiond.jit import Record, inline, kernel
from fusiond.models.records import record
from fusiond.sensors import returns
from fusiond.sensors.records import OBJECTS, OUTLINES, RETURNS

MOMENTS = record(f8="count mean square range range_square product")  # of scores and their ranges
MEMORY = 5000.0  # scores
GRADES = 3
LASTING_HITS = 5  # after which a track is no passing clutter
# Chosen on the even KITTI and nuScenes scenes:
SLOPE = 6.0  # log odds for each deviation of the scores above the neutral one
MOST_CONFIDENCE, LEAST_CONFIDENCE = 14.0, -5.0
CLUTTER_SLOPE = 0.9  # log odds against being passing clutter, for each of confidence
NEUTRAL_SHARE = 0.75  # of the way from the false scores to where they meet the tracked ones
RANGE_SHARE = 0.5  # of the fall of tracked scores with range, that the neutral score follows
MOST_FALL, MOST_RISE = 0.4, 0.35  # deviations of the scores
DOUBTFUL = 0.3  # likewise, about the neutral score
SCORES_TO_TRUST = 10.0


class Scale(NamedTuple):
    neutral: float  # at no range
    per_metre: float  # how the neutral score changes with range
    least: float  # that it falls to
    most: float
    slope: float
    trust: float  # from 0, where scores say nothing, to 1
    doubtful: tuple[float, float]  # the scores near the neutral one, whatever their range


@inline
def note(moments: Record, detection: Record, weight: float) -> None:
    score = detection.score
    if score == score and weight > 0.0 and not detection.still:
        moments.count = min(moments.count + weight, MEMORY)
        gain, apart, further = weight / moments.count, score - moments.mean, detection.range - moments.range
        moments.mean += gain * apart
        moments.range += gain * further
        moments.square = (1.0 - gain) * (moments.square + gain * apart * apart)
        moments.range_square = (1.0 - gain) * (moments.range_square + gain * further * further)
        moments.product = (1.0 - gain) * (moments.product + gain * further * apart)


@inline
def _fall_with_range(memory: Record) -> float:
    """Real objects score lower with range, and false detections do not."""
    tracked = memory.tracked_scores
    slope = min(tracked.product, 0.0) / (tracked.range_square + 0.1 * memory.all_scores.range_square + 1e-300)
    return float(slope * tracked.count / (tracked.count + SCORES_TO_TRUST**2))


@inline
def _learnt_neutral(memory: Record) -> tuple[float, float]:
    """The score between the false detections' and the tracked ones', and how far they are told apart."""
    false, tracked = memory.false_scores, memory.tracked_scores
    apart, least = tracked.mean - false.mean, 0.01 * math.sqrt(memory.all_scores.square)
    if not (apart > 0.0 and tracked.count > 0.0):
        return 0.0, 0.0
    low, high = math.sqrt(false.square) + least, math.sqrt(tracked.square) + least
    trust = min(2.0 * apart / (low + high), 1.0) ** 2 * min(false.count / SCORES_TO_TRUST, 1.0)
    return false.mean + NEUTRAL_SHARE * apart * low / (low + high), trust


@kernel
def scale_of(sensor: Record, memory: Record) -> Scale:
    if sensor.reports == RETURNS:
        neutral, per_metre, least = returns.neutral_line(memory, _fall_with_range(memory))
        return Scale(neutral, per_metre, least, math.inf, returns.SLOPE, 1.0, (0.0, 0.0))
    scores, neutral, trust = memory.all_scores, sensor.neutral_score, 1.0
    deviation = math.sqrt(scores.square)
    if sensor.reports == OUTLINES or not deviation > 1e-6 * abs(scores.mean):
        return Scale(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, (0.0, 0.0))
    if neutral != neutral:
        neutral, trust = _learnt_neutral(memory)
    # One neutral score for all ranges is right where the detections that score so much are.
    at_range = memory.doubtful_scores.range if memory.doubtful_scores.count else scores.range
    per_metre = RANGE_SHARE * _fall_with_range(memory)
    least, most = neutral - MOST_FALL * deviation, neutral + MOST_RISE * deviation
    doubtful = neutral - DOUBTFUL * deviation, neutral + DOUBTFUL * deviation
    return Scale(neutral - per_metre * at_range, per_metre, least, most, SLOPE / deviation, trust, doubtful)


@inline
def bounded(confidence: float) -> float:
    return min(max(confidence, LEAST_CONFIDENCE), MOST_CONFIDENCE)


@inline
def judge(sensor: Record, memory: Record, scale: Scale, detection: Record) -> None:
    """Sets a detection's `scored`, `confidence` and `evidence`."""
    given = detection.score == detection.score
    detection.scored, detection.evidence = given and scale.trust > 0.0, 0.0
    # A segment's score is in log odds already.
    detection.confidence = (
        detection.score if given and sensor.reports == OUTLINES else sensor.prior_confidence
    )
    if detection.scored:
        note(
            memory.doubtful_scores, detection, 1.0 * (scale.doubtful[0] < detection.score < scale.doubtful[1])
        )
        neutral = min(max(scale.neutral + scale.per_metre * detection.range, scale.least), scale.most)
        odds = bounded(scale.slope * (detection.score - neutral))
        detection.confidence += scale.trust * (odds - detection.confidence)
        share = 1.0 if sensor.reports == OBJECTS else returns.CLUTTER_EVIDENCE
        detection.evidence = CLUTTER_SLOPE * share * scale.trust * odds


@inline
def grade(confidence: float) -> int:
    """Which of GRADES a confidence is in: doubtful, fair or sure."""
    return int(confidence > 0.0) + int(confidence > 0.5 * MOST_CONFIDENCE)
