"""Predicts tracks to a scan's time and finds the detections that each might have caused."""

import math
from typing import Any

from fusiond.filters.interface import read_gaussian
from fusiond.jit import Record, Table, inline, kernel
from fusiond.models import grid
from fusiond.models.algebra import dot, times
from fusiond.models.measurement import expect, linearise
from fusiond.sensors import interface
from fusiond.sensors.view import cell_of, delay_at, excluded, in_view, polar
from fusiond.tracking import nearby, occlusion, parts, population, visibility
from fusiond.tracking.existence import advance, is_confirmed
from fusiond.tracking.likelihood import distance_of, doppler_fault, innovation, likelihood
from fusiond.tracking.nearby import GATE
from fusiond.tracking.tables import MAX_CANDIDATES, Tables, fetch_ahead

TENTATIVE_GATE = 6.0  # deviations; a Student-t tail beyond them holds 0.3%
SINGLE_GATE = 5.0  # for a part of a sweep, where the track's own detection may be yet to come
SURE = 0.9  # a track less likely to be real takes no returns of the still world, lest it live off them
LEAST_WEIGHT = 1e-3  # against a miss, relative to the track's existence
LEAST_SHARE = 3e-4  # of the track's heaviest weight
BATCH = 32  # tracks
MAX_WEIGHT = 1e12  # beyond this, sums of weights lose the small ones


@inline
def place(tables: Tables, sensor: Record, view: Record, row: int) -> None:
    """Where a track lies from the sensor."""
    track = tables.tracks[row]
    view.range, view.bearing = polar(sensor, track.px, track.py)
    view.row, view.cell, view.occlusion = row, cell_of(sensor, view.range, view.bearing), 0
    view.in_view = in_view(sensor, track.px, track.py, view.range) and not excluded(
        sensor, tables.edges, tables.shift, track.px, track.py
    )


@inline
def project(view: Record, track: Record, sensor: Record, noise0: float, noise1: float, extent: float) -> None:
    """h(x), H P H', and the box that holds both the object and its gate for detections as noisy as this."""
    x, P = read_gaussian(track)
    sensor.delay = delay_at(sensor, view.bearing)
    H = linearise(sensor, x)
    view.z0, view.z1, view.z2 = expect(sensor, x)
    view.h00, view.h01, view.h10, view.h11 = H[0][0], H[0][1], H[1][0], H[1][1]
    Ph0, Ph1 = times(P, H[0]), times(P, H[1])
    view.s00, view.s10, view.s11 = dot(H[0], Ph0), dot(H[1], Ph0), dot(H[1], Ph1)
    if sensor.size > 2:
        view.s20, view.s21, view.s22 = dot(H[2], Ph0), dot(H[2], Ph1), dot(H[2], times(P, H[2]))
    to_still = track.still_x - x[0], track.still_y - x[1], -x[2], -x[3]
    view.still0, view.still1 = dot(H[0], to_still), dot(H[1], to_still)
    gate = GATE if is_confirmed(track) else TENTATIVE_GATE
    view.reach0 = math.sqrt(gate * gate * (view.s00 + noise0) + extent**2 * (view.h00**2 + view.h01**2))
    view.reach1 = math.sqrt(gate * gate * (view.s11 + noise1) + extent**2 * (view.h10**2 + view.h11**2))


@kernel
def look_at_tracks(
    filter: Any, tables: Tables, sensor: Record, detections: int, t: float, whole: bool
) -> int:
    """Predicts the tracks that the message bears on, fills in their views, and returns how many."""
    count, noise0, noise1 = nearby.list_tracks(tables, sensor, detections, t, whole), 0.0, 0.0
    for n in range(detections):
        noise0 += tables.detections[n].noise0 / detections
        noise1 += tables.detections[n].noise1 / detections
    noise0, noise1 = max(noise0, sensor.noise0), max(noise1, sensor.noise1)
    # Short loops let the processor work on several tracks at once, and a batch stays in its cache.
    for first in range(0, count, BATCH):
        batch = range(first, min(first + BATCH, count))
        for n in batch:
            fetch_ahead(tables, tables.views[n].row)
            advance(filter, tables, tables.views[n].row + 0, t)
        for n in batch:
            place(tables, sensor, tables.views[n], tables.views[n].row + 0)
        for n in batch:
            view, track = tables.views[n], tables.tracks[tables.views[n].row]
            extent = interface.search_reach(sensor, track) + parts.headway(tables, track)
            project(view, track, sensor, noise0, noise1, extent)
            view.usual_variance = population.usual_spread(tables, track)
    if whole:
        occlusion.grade_views(tables, sensor, count)
    for n in range(count):
        view = tables.views[n]
        fetch_ahead(tables, view.row)
        visibility.assess(sensor, tables.memories[sensor.slot], tables.tracks[view.row], view)
        view.in_view &= interface.can_tell(sensor, tables.tracks[view.row], view.range)
    return count


@kernel
def index_detections(tables: Tables, sensor: Record, detections: int, views: int) -> grid.Grid:
    """Indexes detections by their first two columns, where a radar's gates are small however far away."""
    # A mean of roots, which a few huge gates cannot dominate; the sensor's own noise stands in for no views.
    root0, root1 = math.sqrt(GATE * math.sqrt(sensor.noise0)), math.sqrt(GATE * math.sqrt(sensor.noise1))
    for n in range(0, views, 4):
        root0 += math.sqrt(tables.views[n].reach0)
        root1 += math.sqrt(tables.views[n].reach1)
    for n in range(detections):
        point, detection = tables.spatial.loose[n], tables.detections[n]
        point.u, point.v, point.index = detection.z0, detection.z1, n
    per_root = 1.0 / ((views + 3) // 4 + 1)
    cell0, cell1 = (root0 * per_root) ** 2, 2.0 * (root1 * per_root) ** 2
    return grid.build(tables.spatial, detections, cell0, cell1, sensor.angles)


@inline
def just_seen(track: Record, sensor: Record, t: float) -> bool:
    """Whether this sensor has already seen the track in this pass over it."""
    recent = t - track.last_seen < sensor.dwell_time
    return bool(recent and track.last_slot == sensor.slot and track.swept >> sensor.slot & 1)


@inline
def _is_on_another(tables: Tables, sensor: Record, detection: Record) -> bool:
    """Whether it lies on an older, established object, so that no young track may grow from it."""
    if detection.host < 0:
        return False
    host = tables.tracks[tables.views[detection.host].row]
    return bool(is_confirmed(host) and parts.covers(tables, sensor, host, detection))


@inline
def _is_an_outlier(tables: Tables, sensor: Record, view: Record, track: Record, detection: Record) -> bool:
    far = distance_of(innovation(sensor, view, track, detection)) > SINGLE_GATE**2
    return bool(far and not parts.covers(tables, sensor, track, detection))


@kernel
def find_candidates(
    tables: Tables, sensor: Record, index: grid.Grid, views: int, t: float, whole: bool
) -> None:
    """Gives each view its likeliest detections, and each detection its nearest host."""
    pairs, detections, memory, last = tables.pairs, tables.detections, tables.memories[sensor.slot], 0
    for n in range(views):
        view = tables.views[n]
        fetch_ahead(tables, view.row)
        track, first, heaviest = tables.tracks[view.row], last, 0.0
        taken = not whole and just_seen(track, sensor, t)
        hosts, fault = taken or track.existence > 0.5, doppler_fault(sensor, memory, track)
        takes_still = track.established and track.real > SURE and not track.resolved_hits
        odds = view.seen / (1.0 - track.existence * view.seen * view.in_view)
        for k in range(grid.gather(tables.spatial, index, view.z0, view.z1, view.reach0, view.reach1)):
            number = tables.spatial.found[k]
            detection = detections[number]
            if detection.still and not takes_still:
                continue
            if not is_confirmed(track) and _is_on_another(tables, sensor, detection):
                continue
            density, motion_ratio, usual, doppler_right = likelihood(sensor, view, track, detection, fault)
            distance = (detection.x - track.px) ** 2 + (detection.y - track.py) ** 2
            if hosts and distance < detection.host_distance * track.length * track.width:
                detection.host, detection.host_distance = n, distance / (track.length * track.width)
            ratio = odds * density / detection.background
            if taken or not ratio > LEAST_WEIGHT:
                continue
            if not whole and _is_an_outlier(tables, sensor, view, track, detection):
                continue
            weight, slot = min(track.existence * ratio, MAX_WEIGHT), last
            heaviest = max(heaviest, weight)
            if last - first < MAX_CANDIDATES:
                last += 1
            else:
                slot = first
                for other in range(first + 1, last):
                    slot = other if pairs[other].weight < pairs[slot].weight else slot
                if pairs[slot].weight >= weight:
                    continue
            pair = pairs[slot]
            pair.detection, pair.weight = number, weight
            pair.motion_ratio, pair.usual, pair.doppler_right = motion_ratio, usual, doppler_right
        last = _keep_weighty(pairs, first, last, LEAST_SHARE * heaviest, detections)
        view.first, view.last = first, last


@inline
def _keep_weighty(pairs: Table, first: int, last: int, least: float, detections: Table) -> int:
    """Drops the lighter pairs, which in a crowd would tie every track to its neighbours."""
    kept = first
    for n in range(first, last):
        if pairs[n].weight >= least:
            detections[pairs[n].detection].candidacies += 1
            if kept != n:
                pairs[kept] = pairs[n]
            kept += 1
    return kept
