"""Whether a range rate may be fused. Doppler that is folded or compensated never overrules good positions."""

import math
from typing import Any

from fusiond.filters.interface import start, write_gaussian
from fusiond.jit import Record, inline, kernel, row_of
from fusiond.models.algebra import symmetric, variance_along
from fusiond.models.measurement import Measurement
from fusiond.models.student import line_density
from fusiond.sensors import doppler, interface
from fusiond.sensors.radar import Offset
from fusiond.tracking import confidence
from fusiond.tracking.likelihood import doppler_fault
from fusiond.tracking.tables import Tables

# Chosen on simulated folded and compensated Doppler:
CHECKED_HITS = 12  # up to which a track's velocity is checked against its positions alone
MISLED_HITS = 40  # up to which it starts afresh when the radar proves to be compensated, or not
DOUBTFUL = 0.2  # share of wrong range rates above which each must agree with a speed known from positions
OVERRULED = 0.9  # that share for a track whose positions have contradicted them
FAULT_GAIN = 0.2
REMEMBERED_CHECKS = 500.0


@inline
def speed_variance(track: Record, detection: Record) -> float:
    """Of the track's velocity along the detection's beam."""
    return variance_along(detection.beam_x, detection.beam_y, track.p22, track.p23, track.p33)


@inline
def can_check(sensor: Record, detection: Record, variance: float, fault: float, speed: float) -> bool:
    """Whether a range rate may be fused into a speed of this variance, for a class of this `speed`."""
    bound = 0.5 * sensor.fold if sensor.fold else speed if fault > DOUBTFUL else math.inf
    return bool(doppler.RESOLVED**2 * (variance - detection.noise2) < bound * bound)


@inline
def nearest_alias(sensor: Record, track: Record, detection: Record, weight: float) -> Measurement:
    """The range rate that is nearest to the track's, its variance, and this weight."""
    error, noise = doppler.against_own_beam(sensor, detection, track.vx, track.vy)
    own = (track.vx - sensor.vx) * detection.beam_x + (track.vy - sensor.vy) * detection.beam_y
    return own + error if sensor.fold else detection.z2, noise, weight


@inline
def _note_check(memory: Record, wrong: float, weight: float) -> None:
    kept = 1.0 - weight / REMEMBERED_CHECKS
    memory.doppler_wrong = kept * memory.doppler_wrong + weight * wrong
    memory.doppler_checked = kept * memory.doppler_checked + weight


@inline
def vet(
    tables: Tables, sensor: Record, view: Record, pair: Record, weight: float, settled: bool
) -> Measurement:
    """The pair's range rate with the weight that it may have. Also learns how often they are wrong."""
    track, detection = tables.tracks[view.row], tables.detections[pair.detection]
    # Neither folding nor compensation changes a range rate of 0, so they excuse no still track.
    excusable = 1.0 if sensor.vx or sensor.vy or sensor.scatters else track.moving
    memory, wrong = tables.memories[sensor.slot], excusable * (1.0 - pair.doppler_right)
    fault, speed = doppler_fault(sensor, memory, track), tables.classes[track.class_number].speed
    checked = can_check(sensor, detection, view.s22, fault, speed)
    if checked and not detection.still:
        track.doppler_fault += weight * FAULT_GAIN * (wrong - track.doppler_fault)
        _note_check(memory, wrong, track.real * settled)
        confidence.nudge(track, -weight * wrong * interface.contradiction_penalty(sensor, track))
    return nearest_alias(sensor, track, detection, pair.doppler_right * checked)


@inline
def _restart(filter: Any, tables: Tables, row: int, centre: Offset, fault: float) -> None:
    """Starts the estimate afresh from the track's first position and this one."""
    track, (x, y, xx, xy, yy) = tables.tracks[row], centre
    track.doppler_fault, track.moving = fault, 0.5
    k = 1.0 / (track.t - track.born)
    upper = xx, xy, k * xx, k * xy, yy, k * xy, k * yy, 2.0 * k * k * xx, 2.0 * k * k * xy, 2.0 * k * k * yy
    write_gaussian(track, (x, y, k * (x - track.first_x), k * (y - track.first_y)), symmetric(upper))
    start(filter, track, row_of(tables.states, row))


@inline
def _was_misled(sensor: Record, memory: Record, track: Record) -> bool:
    """Whether this is a young track's first hit since its radar proved to be compensated, or not."""
    began_before = sensor.slot == track.first_slot and track.born < memory.compensation_at
    return bool(
        began_before and track.reckoned_at <= memory.compensation_at < track.t and track.hits <= MISLED_HITS
    )


@kernel
def overrule(filter: Any, tables: Tables, row: int, sensor: Record, detection: Record) -> bool:
    """Starts a young track afresh if its positions contradict the speed that Doppler gave it."""
    track, memory, c, s = tables.tracks[row], tables.memories[sensor.slot], detection.beam_x, detection.beam_y
    span = track.t - track.born
    if _was_misled(sensor, memory, track):
        _restart(filter, tables, row, interface.centre(sensor, detection, track), 0.0)
        return True
    if (
        track.hits > CHECKED_HITS
        or track.doppler_fault > 0.5
        or not span
        or interface.is_outranked(sensor, track)
    ):
        return False
    x, y, xx, xy, yy = centre = interface.centre(sensor, detection, track)
    error = c * (track.vx - (x - track.first_x) / span) + s * (track.vy - (y - track.first_y) / span)
    variance = 2.0 * variance_along(c, s, xx, xy, yy) / span**2 + speed_variance(track, detection)
    if_right = math.exp(-0.5 * error * error / variance) / math.sqrt(math.tau * variance)
    if_wrong = line_density(error, variance + (2.0 * tables.classes[track.class_number].speed) ** 2)
    if doppler_fault(sensor, memory, track) * if_wrong < if_right:
        return False
    _restart(filter, tables, row, centre, OVERRULED)
    _note_check(memory, 1.0, track.existence * track.real)
    return True
