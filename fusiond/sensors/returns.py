"""A radar's raw returns: those that move are joined into clusters, and the still world is set apart."""

import math

from fusiond.jit import Record, Table, inline, kernel
from fusiond.models import grid
from fusiond.models.algebra import plane_distance
from fusiond.models.measurement import place_covariance
from fusiond.sensors import doppler
from fusiond.sensors.view import polar

# Chosen on the even nuScenes scenes and the simulated street:
STILL_GATE = 2.8  # deviations of Doppler within which a return may be of the still world
NOTCH = 4.0  # deviations within which a track's returns may have passed for the still world's
LINK = 3.5  # in widths of the default class: returns this close together are of one object
LINK_NOISE = 1.0  # and deviations of their positions besides
LINK_DOPPLER = 5.0  # deviations
# A cluster's score is the logarithm of its number of returns. Ghosts have few, and come and go.
SLOPE = 8.0  # log odds of being real, for each unit of score
NEUTRAL_SHARE, NEUTRAL_OFFSET = 0.4, -0.5  # the neutral score: this share of the tracked objects', and this
PRIOR_SCORE, PRIOR_CLUSTERS = 1.0, 5.0  # the tracked objects' score until it is known, and what that is worth
MOST_MOTION_RATIO = 100.0  # for one cluster, which may be a passer-by's or a ghost's
CLUTTER_SHARE = 0.33  # and this share of the logarithm of the false clusters in a sweep
FAULT_PENALTY = 4.0  # log odds, for a cluster whose Doppler contradicts its track
MISS_GAIN = 0.07  # towards the least confidence


@inline
def _root(detections: Table, n: int) -> int:
    while detections[n].host != n:
        detections[n].host = detections[detections[n].host].host
        n = detections[n].host
    return n


@kernel
def _link(sensor: Record, detections: Table, count: int, index: Record, link: float) -> None:
    """Sets each return's `host` to an earlier one of its cluster, or to itself."""
    movers = 0
    for n in range(count):
        detection = detections[n]
        detection.host = n
        gate = STILL_GATE * STILL_GATE * detection.doppler_variance
        detection.still = sensor.has_doppler and detection.doppler**2 < gate
        if not detection.still:
            point = index.loose[movers]
            point.u, point.v, point.index = detection.x, detection.y, n
            movers += 1
    cells = grid.build(index, movers, 3.0 * link, 3.0 * link, 0)
    for mover in range(movers):
        n = index.loose[mover].index
        a = detections[n]
        xx, xy, yy = place_covariance(sensor, (a.z0, a.z1, a.z2), (a.noise0, a.noise1, a.noise2), a.x, a.y)
        xx, xy, yy = link * link + LINK_NOISE * xx, LINK_NOISE * xy, link * link + LINK_NOISE * yy
        for k in range(grid.gather(index, cells, a.x, a.y, math.sqrt(xx), math.sqrt(yy))):
            b = detections[index.found[k]]
            apart = doppler.unfold(sensor, a.doppler - b.doppler) ** 2 if sensor.has_doppler else 0.0
            if apart <= LINK_DOPPLER**2 * a.noise2 and plane_distance(a.x - b.x, a.y - b.y, xx, xy, yy) < 1.0:
                first, second = _root(detections, n), _root(detections, index.found[k])
                detections[max(first, second)].host = min(first, second)


@kernel
def cluster(sensor: Record, detections: Table, count: int, index: Record, width: float) -> int:
    """Replaces the returns of each cluster by their mean. Returns how many detections are left."""
    _link(sensor, detections, count, index, LINK * width)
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
