"""Whether a radar's Doppler has the platform's own speed taken out, whatever its configuration says.

Range rates add up to the change in range, however an object manoeuvres. Under the wrong assumption the two
drift apart by the way that the radar has come along the beam.
"""

import math

from fusiond.jit import Record, inline, kernel
from fusiond.models.student import line_density

WAY = 2.3  # deviations of a change in range: how far the radar must come for one comparison
MOST_EVIDENCE, CONVINCING = 3.0, 4.0  # log odds: of one comparison, and of all for a change of mind
MOST_SURE = 30.0  # and against one
NEITHER = 0.02  # the likelihood of a drift that fits neither assumption, against that of a perfect fit


@inline
def assume(sensor: Record, memory: Record) -> None:
    """What has been learnt takes the place of what is configured."""
    sensor.compensated = memory.compensation > 0 if memory.compensation else sensor.declared_compensated > 0


@inline
def _compare(sensor: Record, memory: Record, track: Record, drift: float, variance: float) -> None:
    if_wrong = track.radar_way if sensor.compensated else -track.radar_way
    floor = NEITHER * line_density(0.0, variance)
    ratio = (line_density(drift - if_wrong, variance) + floor) / (line_density(drift, variance) + floor)
    memory.compensation_doubt = max(
        memory.compensation_doubt + min(math.log(ratio), MOST_EVIDENCE), -MOST_SURE
    )
    if memory.compensation_doubt > CONVINCING:
        memory.compensation, memory.compensation_doubt = -1 if sensor.compensated else 1, 0.0
        memory.compensation_at, memory.doppler_wrong = track.t, 0.0


@kernel
def follow(sensor: Record, memory: Record, track: Record, detection: Record) -> None:
    """Takes a detection that is surely the track's."""
    if sensor.scatters or sensor.fold or sensor.slot != track.first_slot:
        return
    dt, variance = track.t - track.reckoned_at, 2.0 * (detection.noise0 + track.scatter_along)
    goes_on = (
        track.reckoned_range > 0.0 and track.reckoned_at > memory.compensation_at and (sensor.vx or sensor.vy)
    )
    if goes_on:
        track.reckoned_range += 0.5 * dt * (track.last_rate + detection.z2)
        track.radar_way += dt * (sensor.vx * detection.beam_x + sensor.vy * detection.beam_y)
        if track.radar_way**2 > WAY * WAY * variance:
            _compare(sensor, memory, track, detection.range - track.reckoned_range, variance)
            goes_on = False
    if not goes_on:
        track.reckoned_range, track.radar_way = detection.range, 0.0
    track.reckoned_at, track.last_rate = track.t, detection.z2
