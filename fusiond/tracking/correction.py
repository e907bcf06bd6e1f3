"""Weighs a scan's evidence on each track, and updates it with its likeliest detection.

The other candidates count towards existence only: averaging over them would draw close tracks together.
"""

import math
from typing import Any

from fusiond.filters.interface import weighs_outliers
from fusiond.jit import Record, inline, kernel
from fusiond.models.measurement import can_place
from fusiond.models.student import PLANE_DOF
from fusiond.sensors import doppler, interface
from fusiond.sensors.records import RETURNS
from fusiond.tracking import (
    birth,
    existence,
    manoeuvres,
    parts,
    population,
    scores,
    standstill,
    updating,
    visibility,
)
from fusiond.tracking.association import likeliest
from fusiond.tracking.description import describe
from fusiond.tracking.likelihood import Innovation, distance_of, doppler_fault, innovation, third_column
from fusiond.tracking.tables import Tables

LEAST_UPDATE = 0.2  # a weight below which an update only blurs the estimate
YOUNG_SHARE, GHOST_SHARE = 1.0, 0.0
OUTLIER = 2.0  # squared distance above which a detection's noise is taken for larger
MOVING = 0.99
MAX_NIS = 25.0  # per dimension, so that one outlier does not decide a sensor's health
NOISE_PRIOR, NOISE_MEMORY = 10.0, 300.0  # innovations that the configured noise is worth, and that are kept
LEAST_NOISE, MOST_NOISE = 1.0, 25.0  # times the configured variance
NOISE_CLIP = 4.0  # of the NIS, in that learning


@inline
def count_innovation(sensor: Record, memory: Record, y: Innovation, third: float, inflation: float) -> None:
    """Sums innovations as the configured noise would have them. `third` is that column's, in deviations."""
    memory.innovations += 1.0
    memory.nis_sum += min((inflation * distance_of(y) + third * third) / sensor.size, MAX_NIS)
    memory.bias_sum[0] += y.y0 * math.sqrt(inflation / y.S[0])
    memory.bias_sum[1] += y.y1 * math.sqrt(inflation / y.S[2])
    memory.bias_sum[2] += third


@inline
def _learn_noise(memory: Record, grade: int, track: Record, view: Record, y: Innovation) -> None:
    """An object that stands still shows the sensor's noise best, as no process noise hides it."""
    share, distance = 0.5 * (y.R[0] / y.S[0] + y.R[2] / y.S[2]), distance_of(y)  # of S, that is the sensor's
    if track.moving < 0.1:
        spread = track.still_variance * (view.h00**2 + view.h01**2) / y.R[0]
        share = 1.0 / (1.0 + spread)
        distance = share * ((y.y0 - view.still0) ** 2 / y.R[0] + (y.y1 - view.still1) ** 2 / y.R[2])
    memory.noise_counts[grade] = min(memory.noise_counts[grade] + share * share, NOISE_MEMORY)
    step = share * (min(0.5 * distance, NOISE_CLIP) - 1.0) / (memory.noise_counts[grade] + NOISE_PRIOR)
    memory.noise_scales[grade] = (
        min(max((1.0 + memory.noise_scales[grade]) * (1.0 + step), LEAST_NOISE), MOST_NOISE) - 1.0
    )


@kernel
def _update(filter: Any, tables: Tables, sensor: Record, view: Record, pair: Record, weight: float) -> None:
    track, detection, memory = (
        tables.tracks[view.row],
        tables.detections[pair.detection],
        tables.memories[sensor.slot],
    )
    y, settled = innovation(sensor, view, track, detection), existence.is_established(track) and weight > 0.9
    distance, rate, third = distance_of(y), (detection.z2, detection.noise2, 1.0), 0.0
    if sensor.size > 2:
        error, variance = third_column(sensor, view, track, detection, y)
        third = error / math.sqrt(variance)
    if settled:
        grade = scores.grade(detection.confidence)
        count_innovation(sensor, memory, y, third, 1.0 + memory.noise_scales[grade])
        if not y.extended:
            _learn_noise(memory, grade, track, view, y)
    ratio = pair.motion_ratio * standstill.creeping(track)
    standstill.weigh(track, interface.motion_ratio(sensor, detection, ratio), weight)
    if sensor.has_doppler:
        fault, speed = doppler_fault(sensor, memory, track), tables.classes[track.class_number].speed
        if weight > 0.5 and updating.overrule_doppler(filter, tables, view.row, sensor, detection, fault):
            return
        error, noise = doppler.against_own_beam(sensor, detection, track.vx, track.vy)
        unfolded = (
            detection.z2
            + error
            - (detection.doppler - track.vx * detection.beam_x - track.vy * detection.beam_y)
        )
        checked = updating.can_check(sensor, detection, view.s22, fault, speed)
        rate = unfolded, noise, pair.doppler_right * checked
        if checked and not detection.still:
            track.doppler_fault += (
                weight * updating.DOPPLER_FAULT_GAIN * (1.0 - pair.doppler_right - track.doppler_fault)
            )
            updating.note_check(memory, 1.0 - pair.doppler_right, track.real * settled)
            if sensor.reports == RETURNS and not interface.is_outranked(sensor, track):
                scores.weigh_contradiction(track, weight * (1.0 - pair.doppler_right))
    inflation = 1.0
    if can_place(sensor):
        third = (
            manoeuvres.RATE_SHARE
            * third
            * (sensor.has_doppler and track.doppler_fault < 0.5 and rate[2] > 0.0)
        )
        distance *= 1.0 - manoeuvres.note(
            tables,
            track,
            view,
            y,
            (third * detection.beam_x, third * detection.beam_y),
            weight,
            settled and not y.extended,
        )
    if track.hits > 2 and not weighs_outliers(filter):  # a young track's tail is that of the speed's prior
        inflation = max((PLANE_DOF + distance) / (PLANE_DOF + OUTLIER), 1.0)
    updating.fuse(filter, tables, view.row, sensor, detection, weight, inflation, rate)
    if pair.usual > 0.5:
        variance = population.speed_variance(tables, track.class_number) / pair.usual
        updating.fuse_velocity(filter, tables, view.row, sensor, (0.0, 0.0, 0.0), variance, weight)


@inline
def _take(
    filter: Any, tables: Tables, sensor: Record, view: Record, detection: Record, weight: float
) -> None:
    """What follows from a hit, once the estimate has moved."""
    track, memory = tables.tracks[view.row], tables.memories[sensor.slot]
    detection.owner, tables.owners[detection.row] = view.row, track.serial
    track.precision = 0.5 * (track.p00 + track.p11)
    parts.note_first_return(sensor, track, detection)
    describe(filter, tables, view.row, sensor, detection, weight)
    manoeuvres.set_agility(tables, track)
    existence.set_persistence(tables, track, memory)
    first = tables.sensors[track.first_slot]
    if not track.corroborated and sensor.kind != first.kind and visibility.is_regular(track, sensor):
        # Raw returns lie all about; only those that move with the track bear it out.
        raw = sensor.reports == RETURNS or first.reports == RETURNS
        track.corroborated = not raw or (
            track.moving > MOVING and track.doppler_fault < 0.1 and track.hits > 2
        )
        scores.reassess(track)
    visibility.forget_the_silent(tables, track)
    if not interface.is_outranked(sensor, track):
        if (
            sensor.resolves
            and track.resolved_hits == 1
            and tables.sensors[track.first_slot].reports == RETURNS
        ):
            track.confidence, track.scored = scores.FIRST_GAIN * detection.confidence, 0
            scores.reassess(track)
        scores.weigh(track, detection, detection.scored > 0, weight)
    if track.hits >= existence.ESTABLISHED_HITS and not detection.still:
        scores.note(memory.tracked_scores, detection, weight * track.real * detection.returns)
        scores.note(memory.false_scores, detection, weight * scores.RECURRING_WEIGHT * (1.0 - track.real))
    memory.associated += existence.is_confirmed(track) * detection.returns
    birth.confirm_if_due(tables, track)


@kernel
def correct_tracks(filter: Any, tables: Tables, sensor: Record, views: int, whole: bool) -> None:
    memory, pairs = tables.memories[sensor.slot], tables.pairs
    for n in range(views):
        view = tables.views[n]
        track, seen = tables.tracks[view.row], view.seen * view.in_view
        for k in range(view.first, view.last):
            detection = tables.detections[pairs[k].detection]
            detection.explained += pairs[k].probability
            # A young track may be living off clutter; if it lasts, what was counted is taken back.
            accounted = (
                pairs[k].probability
                * (1.0 if track.established else YOUNG_SHARE * track.existence)
                * (1.0 - GHOST_SHARE * (1.0 - track.real))
            )
            detection.accounted += accounted
            track.first_count += (pairs[k].probability - accounted) * (sensor.slot == track.first_slot)
        best, detected = likeliest(view, pairs)
        # Likelier to have been detected than to be there unseen?
        hit = detected * (1.0 - track.existence * seen) > (1.0 - detected) * track.existence * (1.0 - seen)
        if hit:
            visibility.note_hit(sensor, memory, track, view)
        elif not whole:  # its own detection may be yet to come
            continue
        elif view.in_view:
            visibility.note_miss(sensor, memory, track, view)
            if track.scored and view.occlusion < 2 and visibility.is_regular(track, sensor):
                scores.weigh_miss(sensor, track, view.seen)
        else:
            visibility.note_no_look(sensor, track)
        existence.weigh(track, seen, detected)
        if best < 0:
            continue
        # The probability of the detection given that the object exists.
        weight = min(pairs[best].probability / track.existence, 1.0)
        if weight > LEAST_UPDATE:
            _update(filter, tables, sensor, view, pairs[best], weight)
        if hit:
            _take(filter, tables, sensor, view, tables.detections[pairs[best].detection], weight)
