"""A radar's raw returns: those that move are joined into clusters, and the still world is set apart."""

import math

from fusiond.jit import Record, Table, inline, kernel
from fusiond.models import grid
from fusiond.models.algebra import along_axes, plane_distance
from fusiond.sensors import doppler
from fusiond.sensors.view import polar

# Chosen on the even nuScenes scenes, RadarScenes and the TI walk:
STILL_GATE = 2.8  # deviations of Doppler within which a return may be of the still world
NOTCH = 4.0  # and within which a track's returns may have passed for that
# Along and across the beam, in widths of the default class: returns so close are one object's.
LINK_ALONG, LINK_ACROSS = 3.5, 2.0
LINK_DOPPLER = 5.0  # deviations
# In a scan of more returns than the first, only one links for each cell, whose side is that share of a link.
DENSE, CELL = 400, 0.5
MOST_MOTION_RATIO = 100.0  # for one cluster, which may be a passer-by's or a ghost's
OUTRANKED_POSITION, OUTRANKED_RATE = 20.0, 2.0  # on their variances, as their errors repeat from scan to scan
# A cluster's score is the logarithm of its number of returns. Ghosts have few, and come and go.
SLOPE = 8.0  # log odds of being real, for each unit of score
CLUTTER_EVIDENCE = 0.2  # the share of those that also counts against its being passing clutter
NEUTRAL_OFFSET, TRACKED_SHARE, CLUTTER_SHARE = -0.5, 0.4, 0.33  # see `neutral_line`
PRIOR_SCORE, PRIOR_CLUSTERS = 1.0, 5.0  # the tracked objects' score until it is known, and what that is worth
FAULT_PENALTY = 4.0  # log odds, for a cluster whose Doppler contradicts its track
MISS_GAIN = 0.07  # towards the least confidence


@inline
def _root(detections: Table, n: int) -> int:
    while detections[n].host != n:
        detections[n].host = detections[detections[n].host].host
        n = detections[n].host
    return n


@inline
def _stand_in(sensor: Record, detections: Table, n: int, slots: Table, width: float) -> int:
    """An earlier return in the same cell of place and Doppler, or else this one. `slots` is a hash table."""
    a, per_metre = detections[n], 1.0 / (CELL * LINK_ACROSS * width)
    per_rate = 1.0 / (CELL * LINK_DOPPLER * math.sqrt(sensor.noise2)) if sensor.has_doppler else 0.0
    rate = math.floor(a.doppler * per_rate) if sensor.has_doppler else 0
    place = math.floor(a.x * per_metre) * 0x9E3779B1 + math.floor(a.y * per_metre)
    a.cell = (place * 0x85EBCA6B + rate) * 0x2545F4914F6CDD1D >> 33  # multiplicative hashing
    slot = a.cell % len(slots)
    if slots[slot] < 0 or detections[slots[slot]].cell != a.cell:
        slots[slot] = n
    return int(slots[slot])


@kernel
def _link(sensor: Record, detections: Table, count: int, index: Record, width: float) -> None:
    """Sets each return's `host` to an earlier one of its cluster, or to itself."""
    movers, slots = 0, index.starts[: 2 * count + 1 if count > DENSE else 0]
    for slot in range(len(slots)):
        slots[slot] = -1
    for n in range(count):
        detection = detections[n]
        detection.host = n
        gate = STILL_GATE * STILL_GATE * detection.doppler_variance
        detection.still = sensor.has_doppler and detection.doppler**2 < gate
        if len(slots) and not detection.still:
            detection.host = _stand_in(sensor, detections, n, slots, width)
        if detection.host == n and not detection.still:
            point = index.loose[movers]
            point.u, point.v, point.index = detection.x, detection.y, n
            movers += 1
    cells = grid.build(index, movers, 2.0 * LINK_ALONG * width, 2.0 * LINK_ALONG * width, 0)
    for mover in range(movers):
        n = index.loose[mover].index
        a = detections[n]
        along, across = (
            (LINK_ALONG * width) ** 2 + a.noise0,
            (LINK_ACROSS * width) ** 2 + a.range**2 * a.noise1,
        )
        xx, xy, yy = along_axes(a.beam_x, a.beam_y, along, across)
        for k in range(grid.gather(index, cells, a.x, a.y, math.sqrt(xx), math.sqrt(yy))):
            b = detections[index.found[k]]
            apart = doppler.unfold(sensor, a.doppler - b.doppler) ** 2 if sensor.has_doppler else 0.0
            if apart <= LINK_DOPPLER**2 * a.noise2 and plane_distance(a.x - b.x, a.y - b.y, xx, xy, yy) < 1.0:
                first, second = _root(detections, n), _root(detections, index.found[k])
                detections[max(first, second)].host = min(first, second)


@kernel
def cluster(sensor: Record, detections: Table, count: int, index: Record, width: float) -> int:
    """Replaces the returns of each cluster by their mean. Returns how many detections are left."""
    _link(sensor, detections, count, index, width)
    for n in range(count):
        root, member = detections[_root(detections, n)], detections[n]
        if member.host != n:
            root.returns += 1.0
            gain = 1.0 / root.returns
            root.x, root.y = root.x + gain * (member.x - root.x), root.y + gain * (member.y - root.y)
            root.doppler += gain * doppler.unfold(sensor, member.doppler - root.doppler)
    kept = 0
    for n in range(count):
        detection = detections[n]
        if detection.host != n:
            continue
        if detection.returns > 1.0:
            x, y = detection.x + sensor.vx * detection.delay, detection.y + sensor.vy * detection.delay
            detection.z0, detection.z1 = detection.range, detection.bearing = polar(sensor, x, y)
            per_metre = 1.0 / max(detection.range, 1e-300)
            detection.beam_x, detection.beam_y = (x - sensor.x) * per_metre, (y - sensor.y) * per_metre
            detection.z2 = detection.doppler - sensor.vx * detection.beam_x - sensor.vy * detection.beam_y
        detection.score = math.log(detection.returns)
        detections[kept] = detection
        kept += 1
    return kept


@inline
def neutral_line(memory: Record, fall: float) -> tuple[float, float, float]:
    """The neutral score at no range, its change for each metre, and its least.

    It rises with the radar's false clusters a sweep, and with its tracks' scores, which `fall` with range.
    """
    tracked, false_clusters = (
        memory.tracked_scores,
        (memory.false_movers + PRIOR_CLUSTERS) / (memory.looks + 1.0),
    )
    known = tracked.count / (tracked.count + PRIOR_CLUSTERS)
    usual, per_metre = known * tracked.mean + (1.0 - known) * PRIOR_SCORE, TRACKED_SHARE * known * fall
    least = NEUTRAL_OFFSET + CLUTTER_SHARE * math.log(0.5 + false_clusters)
    return least + TRACKED_SHARE * usual - per_metre * tracked.range, per_metre, least
