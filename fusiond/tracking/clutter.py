"""How dense a sensor's false detections are: Gamma-Poisson counts, each scale the prior of the next.

The scales are rings and then cells about the sensor, which hold what moves with it, and then three sizes of
patch in the world, which hold hedges and shores.
"""

import math

from fusiond.jit import Record, Table, inline, kernel
from fusiond.sensors.records import SECTORS
from fusiond.tracking.tables import DOPPLER_BINS, PATCHES

MEMORY_SWEEPS = 200.0
KEPT = 0.75  # of all counts, each time that memory is full
# The Gamma prior's shape: counts that a place needs before it weighs as much as the scale above.
RING_SHAPE, CELL_SHAPE, PATCH_SHAPE = 0.5, 3.0, 4.0
RING_SHARE = 0.1  # of a sensor's clutter that any one ring may be expected to hold
LEAST_PER_SWEEP = 0.05
PATCH_SIZE = 0.5  # of the finest, in the first ring's radius; each coarser one is four times as wide
LEVELS = 3
SPLIT_COUNT = 4.0  # a patch is looked into further once it has so many
DOPPLER_PRIOR = 10.0  # detections that the prior on false range rates is worth
DOPPLER_STEP = 0.4  # between bins, in asinh(range rate / its deviation)


@inline
def shrunk(count: float, exposure: float, prior: float, shape: float) -> float:
    """The posterior mean of a Poisson rate whose Gamma prior has this mean and shape."""
    return prior * (count + shape) / (exposure * prior + shape)


@inline
def add(counts: Record, cell: int, amount: float) -> None:
    """Adds to a POLAR_MAP, or takes back what was added."""
    counts.total = max(counts.total + amount, 0.0)
    counts.rings[cell // SECTORS] = max(counts.rings[cell // SECTORS] + amount, 0.0)
    counts.cells[cell] = max(counts.cells[cell] + amount, 0.0)


@inline
def in_cell(counts: Record, sensor: Record, looks: float, cell: int, in_ring: float) -> float:
    """A POLAR_MAP's count per square metre and sweep, given its ring's per sweep."""
    area = sensor.ring_areas[cell // SECTORS]
    return shrunk(counts.cells[cell], looks * area / sensor.sectors_in_view, in_ring / area, CELL_SHAPE)


@inline
def per_sweep(sensor: Record, memory: Record, ring: int) -> float:
    """False detections in a ring."""
    looks = memory.looks + sensor.prior_looks
    prior = RING_SHARE * max(memory.clutter.total / max(memory.looks, 1.0), LEAST_PER_SWEEP)
    return shrunk(memory.clutter.rings[ring] + sensor.prior_clutter[ring], looks, prior, RING_SHAPE)


@inline
def _key(sensor: Record, x: float, y: float, level: int) -> int:
    per_metre, shift = sensor.per_unit_range / PATCH_SIZE, 2 * (LEVELS - 1 - level)
    column, row = math.floor(x * per_metre) >> shift, math.floor(y * per_metre) >> shift
    # Multiplicative hashing, by two large odd numbers; 0 is left to mean no key.
    return int(
        ((column * 0x2545F4914F6CDD1D + row) * 0x5851F42D4C957F2D + level * 0x632BE59BD9B4E019) >> 32 or 1
    )


@inline
def _patch(patches: Table, key: int) -> Record:
    """The patch with this key or, if there is none, the one to make way for it."""
    first, second = patches[key & PATCHES - 1], patches[key & PATCHES - 1 ^ 1]
    return first if first.key == key or (second.key != key and first.count <= second.count) else second


@inline
def density(sensor: Record, memory: Record, detection: Record) -> float:
    """False detections per square metre and sweep."""
    in_ring = per_sweep(sensor, memory, detection.cell // SECTORS)
    mean = in_cell(memory.clutter, sensor, memory.looks, detection.cell, in_ring)
    area, looks = (PATCH_SIZE * 4.0 ** (LEVELS - 1) / sensor.per_unit_range) ** 2, 0.0
    for level in range(LEVELS):
        key = _key(sensor, detection.x, detection.y, level)
        patch = _patch(memory.patches, key)
        count = patch.count * 1.0 if patch.key == key else 0.0
        if level == 0:
            if count < SPLIT_COUNT:
                break
            count, looks = count - 1.0, memory.looks - patch.since  # its first count only started the clock
        mean = shrunk(count, max(looks, 1.0) * area, mean, PATCH_SHAPE)
        if count < SPLIT_COUNT:
            break
        area, looks = area / 16.0, memory.looks - patch.split_at
    return mean


@inline
def _doppler_bin(sensor: Record, detection: Record) -> tuple[int, float]:
    """The bin of a range rate, and its width in m/s. Bins are narrow near 0, where the still world is."""
    deviation = math.sqrt(sensor.noise2)
    stretched = math.sqrt(sensor.noise2 + detection.doppler**2)
    steps = math.log((abs(detection.doppler) + stretched) / deviation) / DOPPLER_STEP
    step = int(min(steps, DOPPLER_BINS // 2 - 1.0))
    return 2 * step + (detection.doppler < 0.0), DOPPLER_STEP * stretched


@inline
def doppler_density(sensor: Record, memory: Record, detection: Record, prior: float) -> float:
    """The density of a false detection's range rate, per m/s."""
    number, width = _doppler_bin(sensor, detection)
    return float(
        (memory.doppler_counts[number] / width + DOPPLER_PRIOR * prior)
        / (memory.doppler_total + DOPPLER_PRIOR)
    )


@kernel
def count_false(sensor: Record, memory: Record, detection: Record, probability: float) -> None:
    add(memory.clutter, detection.cell, probability)
    if sensor.has_doppler:
        memory.doppler_counts[_doppler_bin(sensor, detection)[0]] += probability
        memory.doppler_total += probability
    for level in range(LEVELS):
        key = _key(sensor, detection.x, detection.y, level)
        patch = _patch(memory.patches, key)
        if patch.key != key:
            patch.key, patch.count, patch.since = key, 0.0, memory.looks
        if patch.count < SPLIT_COUNT:
            patch.split_at = memory.looks
        patch.count += probability
        if patch.count < SPLIT_COUNT:
            break


@kernel
def take_back(sensor: Record, memory: Record, track: Record) -> None:
    """Takes back the count of a track's first detection, which has proved to be an object's."""
    add(memory.clutter, track.first_cell, -track.first_count)
    for level in range(LEVELS):
        key = _key(sensor, track.first_x, track.first_y, level)
        patch = _patch(memory.patches, key)
        patch.count = max(patch.count - track.first_count * (patch.key == key), 0.0)


@inline
def _fade(counts: Table) -> None:
    for n in range(len(counts)):
        counts[n] = counts[n] * KEPT if counts[n] > 1e-3 else 0.0  # denormals are slow


@kernel
def count_sweep(memory: Record) -> None:
    """Counts a finished sweep, and now and then forgets a part of the past."""
    memory.looks += 1.0
    if memory.looks < MEMORY_SWEEPS:
        return
    memory.looks, memory.all_count = KEPT * memory.looks, KEPT * memory.all_count
    memory.doppler_total, memory.false_movers = KEPT * memory.doppler_total, KEPT * memory.false_movers
    _fade(memory.all_rings)
    _fade(memory.doppler_counts)
    for counts in (memory.clutter, memory.births):
        counts.total *= KEPT
        _fade(counts.rings)
        _fade(counts.cells)
    for n in range(PATCHES):
        patch = memory.patches[n]
        patch.count = KEPT * patch.count if patch.count > 1e-3 else 0.0
        patch.since, patch.split_at = max(KEPT * patch.since, 1e-3), max(KEPT * patch.split_at, 1e-3)
