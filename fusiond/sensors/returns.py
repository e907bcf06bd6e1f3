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
LINK_ALONG, LINK_ACROSS = (
    3.5,
    2.0,
)  # the beam, in widths of the default class: returns so close are one object's
LINK_DOPPLER = 5.0  # deviations
# Among more neighbours than the first, one search serves all returns within the second share of a link.
DENSE, ALIKE = 32, 0.35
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


@kernel
def _link(sensor: Record, detections: Table, count: int, index: Record, width: float) -> None:
    """Sets each return's `host` to an earlier one of its cluster, or to itself."""
    movers = 0
    for n in range(count):
        detection = detections[n]
        detection.host, detection.candidacies = n, 0  # for now: whether a neighbour has searched for it
        gate = STILL_GATE * STILL_GATE * detection.doppler_variance
        detection.still = sensor.has_doppler and detection.doppler**2 < gate
        if not detection.still:
            point = index.loose[movers]
            point.u, point.v, point.index = detection.x, detection.y, n
            movers += 1
    cells = grid.build(index, movers, 2.0 * LINK_ALONG * width, 2.0 * LINK_ALONG * width, 0)
    for mover in range(movers):
        n = index.loose[mover].index
        a = detections[n]
        if a.candidacies:
            continue
        along, across = (
            (LINK_ALONG * width) ** 2 + a.noise0,
            (LINK_ACROSS * width) ** 2 + a.range**2 * a.noise1,
        )
        xx, xy, yy = along_axes(a.beam_x, a.beam_y, along, across)
        found = grid.gather(index, cells, a.x, a.y, math.sqrt(xx), math.sqrt(yy))
        for k in range(found):
            b = detections[index.found[k]]
            apart = doppler.unfold(sensor, a.doppler - b.doppler) ** 2 if sensor.has_doppler else 0.0
            in_rate, in_place = (
                apart / (LINK_DOPPLER**2 * a.noise2),
                plane_distance(a.x - b.x, a.y - b.y, xx, xy, yy),
            )
            if in_rate <= 1.0 and in_place < 1.0:
                b.candidacies |= found > DENSE and in_rate + in_place < ALIKE**2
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
