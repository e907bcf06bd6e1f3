"""Fills the detection table, and weighs what each detection may be if it is no track's: clutter or new.

New objects are a Poisson process. At a sensor's first sweep all that it covers is new; after that they come
where its tracks have been starting, and at first wherever it detects anything.
"""

import math

from fusiond.jit import Record, inline, kernel
from fusiond.models.measurement import can_place
from fusiond.models.student import line_density
from fusiond.sensors import interface, scores
from fusiond.sensors.reading import read
from fusiond.sensors.records import SECTORS
from fusiond.sensors.view import cell_of, excluded, in_view
from fusiond.tracking import clutter, multipath, population
from fusiond.tracking.existence import least_persistence
from fusiond.tracking.parts import DOPPLER_GATE
from fusiond.tracking.tables import Tables

# Chosen on the simulated traffic and the crowd:
FIRST_SHARE = 0.5  # of a first sweep's detections, those taken for objects
UNDETECTED_KEPT = 0.2  # share of those objects that each further sweep leaves to be found
FIRST_SWEEPS = 8  # after which none is left
USUAL_POPULATION = 5.0  # objects, added to the confirmed ones, whose turnover gives the rate of births
BIRTH_SHAPE = 3.0  # see clutter.RING_SHAPE
PACKING = 0.25  # the most of the ground that objects cover
MAX_BIRTH = 0.5  # without a score, one detection never makes an object more likely than not
MAX_SCORED_BIRTH = 0.999
# Chosen on the nuScenes scenes and RadarScenes: what a cluster's rarity adds to its score's two log odds.
RARITY_CONFIDENCE, RARITY_EVIDENCE, MOST_RARITY = 0.5, 0.8, 3.0


@kernel
def load(tables: Tables, sensor: Record, columns: bytes, rows: int) -> int:
    """Fills the detection table with the rows that are not to be ignored, and returns how many."""
    memory, count = tables.memories[sensor.slot], 0
    for row in range(rows):
        detection = tables.detections[count]
        read(sensor, detection, columns, rows, row)
        tables.owners[row] = -1
        count += not can_place(sensor) or not (
            detection.range < sensor.min_range
            or excluded(sensor, tables.edges, tables.shift, detection.x, detection.y)
        )
    memory.detections += rows
    memory.ignored += rows - count
    usual = tables.classes[tables.settings.default_class]
    count = interface.prepare(sensor, tables.detections, count, tables.spatial, usual)
    for n in range(count):
        detection = tables.detections[n]
        detection.cell = cell_of(sensor, detection.range, detection.bearing)
        detection.claims = detection.explained = detection.accounted = detection.penalty = 0.0
        detection.host = detection.owner = -1
        detection.host_distance, detection.candidacies, detection.shadowed = math.inf, 0, 0
        memory.all_rings[detection.cell // SECTORS] += not detection.still
        memory.all_count += not detection.still
        scores.note(memory.all_scores, detection, 1.0)
    return count


@kernel
def read_scores(tables: Tables, sensor: Record, detections: int) -> None:
    """Sets each detection's confidence, and the noise that such detections have had."""
    memory = tables.memories[sensor.slot]
    scale = scores.scale_of(sensor, memory)
    for n in range(detections):
        detection = tables.detections[n]
        scores.judge(sensor, memory, scale, detection)
        inflation = 1.0 + memory.noise_scales[scores.grade(detection.confidence)]
        detection.noise0, detection.noise1 = inflation * detection.noise0, inflation * detection.noise1


@inline
def _new_density(tables: Tables, sensor: Record, memory: Record, detection: Record) -> float:
    """New objects per square metre and sweep. Out of view no miss would end a false track, so none starts."""
    if detection.still or not (
        sensor.starts_tracks and in_view(sensor, detection.x, detection.y, detection.range)
    ):
        return 0.0
    ring, scene, usual = (
        detection.cell // SECTORS,
        tables.scene,
        tables.classes[tables.settings.default_class],
    )
    persistence = max(usual.persistence, least_persistence(tables, memory))
    leave_rate = max(scene.leave_rate, 1.0 / tables.settings.mean_lifetime) / persistence
    births = (scene.confirmed + USUAL_POPULATION) * min(leave_rate * memory.period, 1.0)
    prior = births * memory.all_rings[ring] / memory.all_count + 1e-300
    in_ring = clutter.shrunk(memory.births.rings[ring], memory.looks, prior, BIRTH_SHAPE)
    if memory.sweeps < FIRST_SWEEPS:
        at_first = FIRST_SHARE * memory.all_rings[ring] / (memory.looks + 1.0)
        in_ring += at_first * UNDETECTED_KEPT ** (memory.sweeps - 1)
    new = clutter.in_cell(memory.births, sensor, memory.looks, detection.cell, in_ring)
    return float(min(new, PACKING / (usual.length * usual.width)))


@inline
def _rate_densities(tables: Tables, sensor: Record, detection: Record) -> tuple[float, float]:
    """Of a detection's range rate, per m/s: if it is false, and if it is a new object's."""
    usual = tables.settings.default_class
    moving = line_density(detection.doppler, tables.classes[usual].speed ** 2)
    still = 0.0 if sensor.scatters else 1.0 - population.moving_share(tables, usual)
    return (
        clutter.doppler_density(sensor, tables.memories[sensor.slot], detection, moving),
        (1.0 - still) * moving + still * line_density(detection.doppler, detection.doppler_variance),
    )


@inline
def _rarity(memory: Record, false_rate: float, new_rate: float) -> float:
    """Log odds for a moving cluster from its Doppler. Some radars' ghosts are nearly all slow."""
    moving_share = (memory.false_movers + clutter.DOPPLER_PRIOR) / (
        memory.doppler_total + clutter.DOPPLER_PRIOR
    )
    return min(max(math.log(new_rate * moving_share / false_rate + 1e-300), -MOST_RARITY), MOST_RARITY)


@inline
def is_first_sweep(sensor: Record, memory: Record) -> bool:
    """Whether nothing but this sweep itself says how dense the clutter is."""
    return bool(memory.looks == 0.0 and sensor.prior_looks == 0.0)


@inline
def _set_background(tables: Tables, sensor: Record, detection: Record, false: float, new: float) -> None:
    """Given the densities of false detections and of new objects there."""
    false_rate = new_rate = alike = 1.0
    if detection.evidence:
        false *= math.exp(-detection.evidence)
    if sensor.has_doppler:
        false_rate, new_rate = _rate_densities(tables, sensor, detection)
        if sensor.scatters and not detection.still:
            rarity = _rarity(tables.memories[sensor.slot], false_rate, new_rate)
            detection.confidence = scores.bounded(detection.confidence + RARITY_CONFIDENCE * rarity)
            false *= math.exp(-RARITY_EVIDENCE * rarity)
        alike = min(false_rate * 2.0 * DOPPLER_GATE * math.sqrt(detection.noise2), 1.0)
    detection.crowding = false * alike
    detection.background = (false + new) * interface.area_per_unit(sensor, detection)
    detection.doppler_background = (false * false_rate + new * new_rate) / (false + new) + 1e-300
    birth = new * new_rate / (new * new_rate + false * false_rate + 1e-300)
    detection.birth = min(birth, MAX_SCORED_BIRTH if detection.scored and not sensor.scatters else MAX_BIRTH)


@kernel
def weigh(tables: Tables, sensor: Record, detections: int, views: int, whole: bool) -> None:
    memory, shadows = tables.memories[sensor.slot], whole and sensor.has_multipath
    first, memory.shadow_share = is_first_sweep(sensor, memory), 0.0
    for n in range(detections if first else 0):
        clutter.count_false(sensor, memory, tables.detections[n], 1.0 - FIRST_SHARE)
    memory.looks += first
    excess = multipath.cast(tables, sensor, memory, views) if shadows else 1.0
    for n in range(detections):
        detection = tables.detections[n]
        if can_place(sensor):
            false, new = (
                clutter.density(sensor, memory, detection),
                _new_density(tables, sensor, memory, detection),
            )
        else:
            false, new = clutter.per_sweep(sensor, memory, 0), 0.0
        if shadows and multipath.is_behind(tables, detection):
            false, detection.shadowed, detection.penalty = (
                false * max(excess, 1.0),
                1,
                multipath.penalty(excess),
            )
        _set_background(tables, sensor, detection, false, new)
    memory.looks -= first
