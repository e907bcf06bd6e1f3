"""Updates each track with its likeliest detection.

The other candidates count towards existence only: averaging over them would draw close tracks together.
"""

import math
from typing import Any

from fusiond.filters.interface import read_gaussian, start, update, weighs_outliers, write_gaussian
from fusiond.jit import Record, Table, inline, kernel, row_of
from fusiond.models.algebra import add_scaled, dot, times
from fusiond.models.measurement import Measurement, linearise
from fusiond.tracking import sweeps
from fusiond.tracking.association import likeliest
from fusiond.tracking.detections import measured
from fusiond.tracking.existence import allow_for_exit, confirm, is_confirmed, note_hit, note_miss, weigh
from fusiond.tracking.extent import note_first_return
from fusiond.tracking.gating import innovation_of, noise_of
from fusiond.tracking.ghosts import is_on_probation, is_suspect
from fusiond.tracking.tables import Tables

LEAST_UPDATE = 0.01  # a weight below which an update changes nothing that matters
WARY_HITS = 3
AGREEMENT = 0.6  # cosine between two outliers' pulls
SETTLED_HITS = 5  # before this, innovations say more about the prior than about the sensor
MAX_NIS = 25.0  # per dimension, so that one outlier does not decide a sensor's health


@kernel
def _is_manoeuvre(track: Record, view: Record, sensor: Record, y: Measurement) -> bool:
    """Whether this outlier pulls the same way as one just before, which puts the model at fault."""
    x, P = read_gaussian(track)
    H = linearise(sensor, x)
    pull = add_scaled((0.0, 0.0, 0.0, 0.0), H[0], y[0] * view.per_d0)
    pull = add_scaled(add_scaled(pull, H[1], y[1] * view.per_d1), H[2], y[2] * view.per_d2)
    before = track.pull0 * 1.0, track.pull1 * 1.0, track.pull2 * 1.0, track.pull3 * 1.0
    shift = times(P, pull)
    sizes = math.sqrt(dot(pull, shift) * dot(before, times(P, before)))
    agrees = track.wary > 0 and dot(before, shift) > AGREEMENT * sizes
    track.pull0, track.pull1, track.pull2, track.pull3 = pull
    track.wary = WARY_HITS + 1
    return bool(agrees)


@kernel
def _loosen(filter: Any, track: Record, state: Table, factor: float) -> None:
    x, P = read_gaussian(track)
    more = factor - 1.0
    rows = add_scaled(P[0], P[0], more), add_scaled(P[1], P[1], more), add_scaled(P[2], P[2], more)
    write_gaussian(track, x, (rows[0], rows[1], rows[2], add_scaled(P[3], P[3], more)))
    start(filter, track, state)


@inline
def count_innovation(
    track: Record, view: Record, sensor: Record, memory: Record, y: Measurement, distance: float
) -> None:
    memory.associated += 1.0
    if track.hits > SETTLED_HITS:
        memory.innovations += 1.0
        memory.nis_sum += min(distance / sensor.size, MAX_NIS)
        memory.bias_sum[0] += y[0] * math.sqrt(view.per_d0)
        memory.bias_sum[1] += y[1] * math.sqrt(view.per_d1)
        memory.bias_sum[2] += y[2] * math.sqrt(view.per_d2)


@kernel
def correct_tracks(filter: Any, tables: Tables, sensor: Record, views: int, t: float, whole: bool) -> None:
    settings, memory, pairs = tables.settings, tables.memories[sensor.slot], tables.pairs
    for n in range(views):
        view = tables.views[n]
        track, state = tables.tracks[view.row], row_of(tables.states, view.row)
        for k in range(view.first, view.last):
            detection = tables.detections[pairs[k].detection]
            detection.explained += pairs[k].probability
            detection.accounted += pairs[k].probability * is_confirmed(track)
        best, detected = likeliest(view, pairs)
        # Likelier to have been detected than to be there unseen?
        unseen = (track.visible * (1.0 - view.seen) + track.hidden) / (1.0 - track.visible * view.seen)
        hit = detected > (1.0 - detected) * unseen
        if not whole:
            if not hit:  # its own detection may be yet to come
                continue
            if detected > 0.5 and sweeps.is_revisit(track, sensor, memory, t):
                sweeps.begin(filter, tables, sensor, t)
        allow_for_exit(track, sensor, tables.memories, view.seen, hit)
        weigh(track, view.seen, detected)
        # The probability of the detection given that the object exists.
        weight = min(pairs[best].probability / (track.visible + track.hidden), 1.0) if best >= 0 else 0.0
        if hit:
            note_hit(track, sensor, memory)
            note_first_return(track)
            ripe = not is_confirmed(track) and track.visible >= settings.confirm
            if (ripe or is_on_probation(track, sensor)) and is_suspect(tables, track, sensor):
                track.confirmed_at = math.inf
            elif ripe:
                confirm(track, tables.scene)
        elif view.seen > 0.0:
            note_miss(track, sensor, memory)
        if not weight > LEAST_UPDATE:
            continue
        pair = pairs[best]
        detection = tables.detections[pair.detection]
        y, outlier = innovation_of(view, sensor, detection), pair.outlier
        if hit and is_confirmed(track):
            count_innovation(track, view, sensor, memory, y, pair.distance)
        if track.hits <= 2 or weighs_outliers(filter):  # a young track's tail is that of the speed's prior
            outlier = 0.0
        elif hit and outlier > 0.5 and _is_manoeuvre(track, view, sensor, y):
            _loosen(filter, track, state, max(pair.distance / (2.0 * sensor.size), 1.0))
            outlier = 0.0
        track.wary -= hit and track.wary > 0
        weight *= 1.0 - outlier
        if weight > LEAST_UPDATE:
            update(filter, track, state, sensor, measured(detection), noise_of(track, sensor), weight)
