"""Weighs a scan's evidence on each track, and updates it with its likeliest detection.

The other candidates count towards existence only: averaging over them would draw close tracks together.
"""

import math
from typing import Any

from fusiond.filters.interface import weighs_outliers
from fusiond.jit import Record, inline, kernel, prefetch
from fusiond.models.measurement import can_place
from fusiond.models.student import PLANE_DOF
from fusiond.sensors import interface, scores
from fusiond.tracking import (
    compensation,
    confidence,
    existence,
    manoeuvres,
    noise,
    parts,
    population,
    range_rates,
    refutation,
    standstill,
    updating,
    visibility,
)
from fusiond.tracking.association import likeliest
from fusiond.tracking.confirmation import confirm_if_due
from fusiond.tracking.description import describe
from fusiond.tracking.likelihood import distance_of, innovation, third_column
from fusiond.tracking.tables import AHEAD, Tables, fetch_ahead

LEAST_UPDATE = 0.2  # a weight below which an update only blurs the estimate
SURE_UPDATE = 0.9  # and one above which the innovation is learnt from
VAGUE = 100.0  # times a detection's variance: ten deviations


@kernel
def _update(filter: Any, tables: Tables, sensor: Record, view: Record, pair: Record, weight: float) -> None:
    track, detection = tables.tracks[view.row], tables.detections[pair.detection]
    memory, settled = tables.memories[sensor.slot], track.established > 0 and weight > SURE_UPDATE
    y, rate, third = innovation(sensor, view, track, detection), (detection.z2, detection.noise2, 1.0), 0.0
    if sensor.size > 2:
        error, variance = third_column(sensor, view, track, detection, y)
        third = error / math.sqrt(variance)
    if settled:
        grade = scores.grade(detection.confidence)
        noise.count_innovation(sensor, memory, y, third, 1.0 + memory.noise_scales[grade])
        if not y.extended:
            noise.learn(memory, grade, track, view, y)
    ratio = interface.motion_ratio(sensor, detection, pair.motion_ratio * standstill.creeping(track))
    standstill.weigh(track, ratio, weight)
    if sensor.has_doppler:
        if weight > 0.5:
            overruled = range_rates.overrule(filter, tables, view.row, sensor, detection)
            compensation.follow(sensor, memory, track, detection)
            if overruled:
                return
        rate = range_rates.vet(tables, sensor, view, pair, weight, settled)
    distance, inflation = distance_of(y), 1.0
    if can_place(sensor):
        third *= sensor.has_doppler and track.doppler_fault < 0.5 and rate[2] > 0.0
        drift = manoeuvres.in_deviations(view, detection, y, third)
        distance *= 1.0 - manoeuvres.note(tables, track, drift, weight, settled and not y.extended)
    if track.hits > 2 and not weighs_outliers(filter):  # a young track's tail is that of the speed's prior
        inflation = max((PLANE_DOF + distance) / (PLANE_DOF + 2.0), 1.0)  # as Student-t noise has it
    updating.fuse(filter, tables, view.row, sensor, detection, weight, inflation, rate)
    if pair.usual > 0.5:
        variance = population.speed_variance(tables, track.class_number) / pair.usual
        updating.fuse_velocity(filter, tables, view.row, sensor, (0.0, 0.0, variance), weight)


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
    refutation.forget_the_silent(tables, track)
    confidence.weigh_hit(tables, track, sensor, detection, weight)
    memory.associated += existence.is_confirmed(track) * detection.returns
    confirm_if_due(tables, track)


@inline
def _is_vague(track: Record, view: Record, detection: Record) -> bool:
    """Whether a tentative track's prediction is so wide that no one Gaussian can hold both it and a fix."""
    return bool(view.s00 > VAGUE * detection.noise0 and not existence.is_confirmed(track))


@inline
def _account(track: Record, sensor: Record, detection: Record, probability: float) -> None:
    """A young track may be living off clutter, so its detections count as that until it is established."""
    accounted = probability * (1.0 if track.established else track.existence)
    detection.explained += probability
    detection.accounted += accounted
    track.first_count += (probability - accounted) * (sensor.slot == track.first_slot)


@kernel
def correct_tracks(filter: Any, tables: Tables, sensor: Record, views: int, whole: bool) -> None:
    memory, pairs = tables.memories[sensor.slot], tables.pairs
    for n in range(views):
        view = tables.views[n]
        fetch_ahead(tables, view.row)
        prefetch(tables.detections, pairs[tables.views[min(n + AHEAD, views - 1)].first].detection)
        track, seen = tables.tracks[view.row], view.seen * view.in_view
        for k in range(view.first, view.last):
            _account(track, sensor, tables.detections[pairs[k].detection], pairs[k].probability)
        best, detected = likeliest(view, pairs)
        # Likelier to have been detected than to be there unseen?
        hit = detected * (1.0 - track.existence * seen) > (1.0 - detected) * track.existence * (1.0 - seen)
        if hit:
            visibility.note_hit(sensor, memory, track, view)
        elif whole:
            visibility.note_miss(sensor, memory, track, view)
        else:  # its own detection may be yet to come
            continue
        existence.weigh(track, seen, detected)
        if best < 0:
            continue
        # The probability of the detection given that the object exists.
        weight = min(pairs[best].probability / track.existence, 1.0)
        if hit and weight > 0.5 and _is_vague(track, view, tables.detections[pairs[best].detection]):
            weight = 1.0
        if weight > LEAST_UPDATE:
            _update(filter, tables, sensor, view, pairs[best], weight)
        if hit:
            _take(filter, tables, sensor, view, tables.detections[pairs[best].detection], weight)
