"""What becomes of detections that no track took: extra returns, new tracks, or clutter."""

import math
from typing import Any

from fusiond.filters.interface import start, write_gaussian
from fusiond.filters.kalman import scalar_update
from fusiond.jit import Record, kernel, row_of
from fusiond.models.algebra import symmetric
from fusiond.models.measurement import can_place, expect, linearise, place_covariance
from fusiond.tracking import clutter, grid
from fusiond.tracking.detections import measured
from fusiond.tracking.existence import is_confirmed
from fusiond.tracking.extent import absorb, covers
from fusiond.tracking.tables import Tables

LEAST_UNEXPLAINED = 0.1
FLOOR_SHARE = 0.03  # of its first existence: a new track outlives one miss but not two
MAX_FLOOR = 2e-3


@kernel
def start_track(
    filter: Any, tables: Tables, sensor: Record, detection: Record, t: float, existence: float
) -> int:
    """Starts a track at rest but for its range rate. Returns its row, or -1 if the table is full."""
    scene, speed_variance = tables.scene, tables.settings.speed_variance
    row = scene.tracks
    if row == tables.settings.max_tracks:
        tables.memories[sensor.slot].unborn += 1.0
        return -1
    z, noise = measured(detection), (sensor.noise0, sensor.noise1, sensor.noise2)
    xx, xy, yy = place_covariance(sensor, z, noise, detection.x, detection.y)
    margin = 1e-13 * (xx + yy)  # keeps a far radar detection's thin ellipse positive definite
    x = detection.x, detection.y, 0.0, 0.0
    P = symmetric((xx + margin, xy, 0.0, 0.0, yy + margin, 0.0, 0.0, speed_variance, 0.0, speed_variance))
    if sensor.size > 2:
        h = linearise(sensor, x)[2]
        # An error in bearing lets the unknown speed across the beam into the range rate.
        variance = noise[2] + noise[1] * (speed_variance + sensor.vx**2 + sensor.vy**2)
        shift, P = scalar_update(
            (0.0, 0.0, 0.0, 0.0), P, (0.0, 0.0, h[2], h[3]), z[2] - expect(sensor, x)[2], variance
        )
        x = detection.x, detection.y, shift[2], shift[3]
    track = tables.tracks[row]
    write_gaussian(track, x, P)
    track.serial, track.hits, track.id = scene.next_serial, 1, 0
    track.t = track.born = track.last_seen = t
    track.visible, track.hidden, track.floor = existence, 0.0, min(FLOOR_SHARE * detection.birth, MAX_FLOOR)
    track.confirmed_at = track.close_since = track.close_until = math.inf
    track.sensors = track.swept = 1 << sensor.slot
    track.missed = track.doubted = track.blocked = 0
    track.spread_xx = track.spread_xy = track.spread_yy = track.extra_returns = 0.0
    track.wary = track.extended = track.fused_returns = 0
    track.last_slot = sensor.slot
    start(filter, track, row_of(tables.states, row))
    scene.tracks += 1
    scene.next_serial += 1
    return int(row)


@kernel
def _find_host(tables: Tables, sensor: Record, index: grid.Grid, detection: Record) -> int:
    """The row of a track whose object the detection lies on, or -1. It may have started in this very scan."""
    settings = tables.settings
    if detection.host >= 0:
        row = tables.views[detection.host].row
        if covers(tables.tracks[row], settings, sensor, detection):
            return int(row)
    H = linearise(sensor, (detection.x, detection.y, 0.0, 0.0))
    reach0 = settings.across * math.sqrt(H[0][0] ** 2 + H[0][1] ** 2)
    reach1 = settings.across * math.sqrt(H[1][0] ** 2 + H[1][1] ** 2)
    for n in range(grid.gather(tables.spatial, index, detection.z0, detection.z1, reach0, reach1)):
        row = tables.detections[tables.spatial.found[n]].started
        if row >= 0 and covers(tables.tracks[row], settings, sensor, detection):
            return int(row)
    return -1


@kernel
def use_leftovers(
    filter: Any, tables: Tables, sensor: Record, index: grid.Grid, detections: int, t: float
) -> None:
    memory = tables.memories[sensor.slot]
    for n in range(detections):
        detection = tables.detections[n]
        unexplained = 1.0 - detection.explained
        if unexplained > LEAST_UNEXPLAINED and can_place(sensor):
            host = _find_host(tables, sensor, index, detection)
            if host < 0 and detection.birth > 0.0:
                detection.started = start_track(
                    filter, tables, sensor, detection, t, unexplained * detection.birth
                )
            elif host >= 0 and unexplained > 0.5:
                track = tables.tracks[host]
                absorb(filter, track, row_of(tables.states, host), tables.settings, sensor, detection)
                if track.extended and is_confirmed(track):
                    memory.associated += 1.0
                    continue
        clutter.count_false(
            memory, detection.cell, max(1.0 - detection.accounted, 0.0) * (1.0 - detection.birth)
        )
