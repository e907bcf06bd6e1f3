"""Predicts tracks to a scan's time and finds the detections that each might have caused."""

import math
from typing import Any

from fusiond.filters.interface import read_gaussian
from fusiond.jit import Record, Table, inline, kernel
from fusiond.models.algebra import Vector, dot, times
from fusiond.models.measurement import (
    Measurement,
    can_place,
    expect,
    linearise,
    place_covariance,
    residual,
)
from fusiond.tracking import grid
from fusiond.tracking.detections import measured
from fusiond.tracking.existence import advance, chance_of_seeing, is_alive, is_confirmed
from fusiond.tracking.sweeps import just_seen
from fusiond.tracking.tables import MAX_CANDIDATES, Tables

# Errors are Gaussian but for a share that is four times as wide.
TAIL_SHARE = 0.01
TAIL_VARIANCE = 16.0
GATE = 10.0  # standard deviations, wide enough to hold that tail
TENTATIVE_GATE = 7.0
LEAST_WEIGHT = 1e-3  # against a miss, relative to the track's existence
LEAST_SHARE = 3e-4  # of the track's heaviest weight
MAX_WEIGHT = 1e12  # beyond this, sums of weights lose the small ones
_NORMALISERS = tuple((2 * math.pi) ** (-size / 2) for size in range(4))
_TAIL_HEIGHTS = tuple(TAIL_SHARE * TAIL_VARIANCE ** (-size / 2) for size in range(4))


@inline
def _gate_of(track: Record) -> float:
    return GATE if is_confirmed(track) else TENTATIVE_GATE


@inline
def _spread_along(track: Record, h: Vector) -> float:
    spread = (
        h[0] * h[0] * track.spread_xx + 2.0 * h[0] * h[1] * track.spread_xy + h[1] * h[1] * track.spread_yy
    )
    return float(max(spread, 0.0))


@kernel
def noise_of(track: Record, sensor: Record) -> Measurement:
    """R, widened by the spread of an extended object's returns."""
    if not track.extended:
        return sensor.noise0, sensor.noise1, sensor.noise2
    H = linearise(sensor, read_gaussian(track)[0])
    return (
        sensor.noise0 + _spread_along(track, H[0]),
        sensor.noise1 + _spread_along(track, H[1]),
        sensor.noise2,
    )


@kernel
def project(view: Record, track: Record, sensor: Record, extent: float) -> None:
    """h(x), the factors of S = H P H' + R, and the box that holds both the gate and the object."""
    x, P = read_gaussian(track)
    H, R = linearise(sensor, x), noise_of(track, sensor)
    view.z0, view.z1, view.z2 = expect(sensor, x)
    Ph0, Ph1 = times(P, H[0]), times(P, H[1])
    s00, s10, s11 = dot(H[0], Ph0) + R[0], dot(H[1], Ph0), dot(H[1], Ph1) + R[1]
    view.per_d0 = 1.0 / s00
    view.l10 = s10 * view.per_d0
    view.per_d1 = 1.0 / max(s11 - view.l10 * s10, R[1]) if sensor.size > 1 else 1.0
    view.l20, view.l21, view.per_d2 = 0.0, 0.0, 1.0
    if sensor.size > 2:
        s20 = dot(H[2], Ph0)
        s21 = dot(H[2], Ph1) - view.l10 * s20
        view.l20, view.l21 = s20 * view.per_d0, s21 * view.per_d1
        view.per_d2 = 1.0 / max(dot(H[2], times(P, H[2])) + R[2] - view.l20 * s20 - view.l21 * s21, R[2])
    gate = _gate_of(track)
    view.reach0 = math.sqrt(max(gate * gate * s00, extent * extent * (H[0][0] ** 2 + H[0][1] ** 2)))
    view.reach1 = math.sqrt(max(gate * gate * s11, extent * extent * (H[1][0] ** 2 + H[1][1] ** 2)))


@inline
def innovation_of(view: Record, sensor: Record, detection: Record) -> Measurement:
    return residual(sensor, measured(detection), (view.z0, view.z1, view.z2))


@inline
def distance_of(view: Record, y: Measurement) -> float:
    """y' inv(S) y"""
    e1 = y[1] - view.l10 * y[0]
    e2 = y[2] - view.l20 * y[0] - view.l21 * e1
    return float(y[0] * y[0] * view.per_d0 + e1 * e1 * view.per_d1 + e2 * e2 * view.per_d2)


@inline
def _is_near(track: Record, detection: Record, allowance: float, dt: float) -> bool:
    """A quick test that spares most tracks the prediction to a single detection's time."""
    dx, dy = track.px + dt * track.vx - detection.x, track.py + dt * track.vy - detection.y
    variance = track.p00 + track.p11 + dt * dt * (track.p22 + track.p33 + dt)
    return bool(dx * dx + dy * dy < GATE * GATE * variance + allowance)


@kernel
def look_at_tracks(filter: Any, tables: Tables, sensor: Record, t: float, whole: bool) -> int:
    """Predicts the tracks that the message bears on, fills in their views, and returns how many."""
    settings, lone = tables.settings, tables.detections[0]
    extent, allowance, count = max(settings.along, settings.across), math.inf, 0
    if not whole and can_place(sensor):
        noise = sensor.noise0, sensor.noise1, sensor.noise2
        xx, _, yy = place_covariance(sensor, measured(lone), noise, lone.x, lone.y)
        allowance = GATE * GATE * (xx + yy) + extent * extent
    for row in range(tables.scene.tracks):
        track = tables.tracks[row]
        if whole or (_is_near(track, lone, allowance, t - track.t) and is_alive(track)):
            advance(filter, tables, row, t)
            view = tables.views[count]
            view.row, view.seen = row, chance_of_seeing(track, sensor, tables.edges)
            project(view, track, sensor, extent)
            count += 1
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


@kernel
def find_candidates(
    tables: Tables, sensor: Record, index: grid.Grid, views: int, t: float, whole: bool
) -> None:
    """Gives each view its likeliest detections, and each detection its nearest host."""
    pairs, detections, last = tables.pairs, tables.detections, 0
    normaliser = sensor.detection_probability * _NORMALISERS[sensor.size]
    for n in range(views):
        view = tables.views[n]
        track, first = tables.tracks[view.row], last
        found = grid.gather(tables.spatial, index, view.z0, view.z1, view.reach0, view.reach1)
        taken = not whole and just_seen(track, sensor, t)
        hosts, gate = (taken or is_confirmed(track)) and track.visible > 0.1, _gate_of(track)
        height = normaliser * math.sqrt(view.per_d0 * view.per_d1 * view.per_d2)
        if_missed, heaviest = 1.0 - track.visible * view.seen, 0.0
        for k in range(found):
            number = tables.spatial.found[k]
            detection = detections[number]
            distance = distance_of(view, innovation_of(view, sensor, detection))
            if hosts:  # without a branch, whose outcome no processor could guess
                detection.host = n if distance < detection.host_distance else detection.host
                detection.host_distance = min(detection.host_distance, distance)
            if not distance < gate * gate:
                continue
            wide = math.exp(distance * (-0.5 / TAIL_VARIANCE))
            tail = _TAIL_HEIGHTS[sensor.size] * wide
            likelihood = (1.0 - TAIL_SHARE) * wide**16 + tail  # the power is TAIL_VARIANCE
            if track.extended:
                detection.extras += track.visible * track.extra_returns * height * likelihood
            ratio = height * likelihood / (detection.background * if_missed)
            if taken or ratio < LEAST_WEIGHT:
                continue
            weight, slot = min(track.visible * ratio, MAX_WEIGHT), last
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
            pair.distance, pair.outlier = distance, tail / likelihood
        last = _keep_weighty(pairs, first, last, LEAST_SHARE * heaviest, detections)
        view.first, view.last = first, last


@inline
def _keep_weighty(pairs: Table, first: int, last: int, least: float, detections: Table) -> int:
    """Drops the lighter pairs, which in a crowd would tie every track to its neighbours."""
    kept = first
    for n in range(first, last):
        if pairs[n].weight >= least:
            detections[pairs[n].detection].suitors += 1
            if kept != n:
                pairs[kept] = pairs[n]
            kept += 1
    return kept
