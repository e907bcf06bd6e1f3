"""How many false detections a sensor makes, and where: a fading count on a polar map around it."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusiond.config.sensors import FieldOfView
from fusiond.jit import Record, inline, kernel
from fusiond.tracking import frontier
from fusiond.tracking.tables import RINGS, SECTORS

FIRST_RING_BITS = 3  # ring n reaches to a squared range of 2^(n + 3) m^2
MEMORY_SECONDS = 20.0
MEMORY_SWEEPS = 40.0  # for slow sensors
TRUST_IN_CONFIGURED = 20.0  # sweeps of evidence that `clutter_per_scan` is worth
TRUST_IN_UNIFORM = 3.0  # false detections a cell needs before it counts for as much as the sensor's mean
LEAST_PER_SWEEP = 0.05
LEAST_AREA = 1000.0  # m^2
RESIDENT_OBJECTS = 5.0  # added to the confirmed tracks, whose turnover gives the rate of births
_TAN_EDGES = tuple(math.tan(n * math.tau / SECTORS) for n in (1, 2, 3))


class Background(NamedTuple):
    """What one sweep holds besides the tracked objects."""

    clutter: float
    births: float
    area: float  # m^2


def cell_areas(fov: FieldOfView) -> NDArray[np.float64]:
    """The square metres of each cell that lie within a field of view."""
    squared = np.r_[0.0, 2.0 ** (np.arange(RINGS) + FIRST_RING_BITS)]
    angles = np.linspace(0, math.pi, SECTORS // 2 + 1)
    seen_squared = squared.clip(fov.min_range**2, float(fov.max_range or math.inf) ** 2)
    whole = np.outer(np.diff(squared), np.diff(angles)) / 2
    seen = np.outer(np.diff(seen_squared), np.diff(angles.clip(0, fov.half_angle))) / 2
    return np.tile(np.maximum(seen, whole / 20), 2).ravel()


@inline
def _ring(x: float, y: float) -> int:
    exponent = (np.float64(x * x + y * y).view(np.int64) >> 52) - 1022
    return min(max(int(exponent) - FIRST_RING_BITS, 0), RINGS - 1)


@inline
def cell_of(x: float, y: float) -> int:
    """The cell of a point in the sensor's frame; comparisons stand in for the slower atan2."""
    low, high = min(abs(x), abs(y)), max(abs(x), abs(y))
    sector = (
        int(low > high * _TAN_EDGES[0]) + int(low > high * _TAN_EDGES[1]) + int(low > high * _TAN_EDGES[2])
    )
    sector = 7 - sector if abs(y) > abs(x) else sector
    sector = 15 - sector if x < 0 else sector
    return _ring(x, y) * SECTORS + sector + 16 * int(y < 0)


@kernel
def sample_area(memory: Record, x: float, y: float) -> None:
    """Learns how widely detections spread, for a sensor whose range is not configured."""
    memory.samples += 1.0
    dx, dy = x - memory.centre_x, y - memory.centre_y
    if memory.samples > 1.0:
        memory.ring_sum += _ring(dx, dy)
        limit = 8.0 * 2.0 ** (0.5 * memory.ring_sum / memory.samples)  # so that an outlier pulls little
        dx, dy = min(max(dx, -limit), limit), min(max(dy, -limit), limit)
    memory.centre_x += dx / memory.samples
    memory.centre_y += dy / memory.samples


@kernel
def expect_background(
    sensor: Record, memory: Record, turnover: float, confirmed: int, rows: int
) -> Background:
    """`turnover` is the share of objects that is new each second."""
    area = sensor.area
    if math.isinf(area):
        # A uniform disc's squared radius is e times the geometric mean of its squared ranges.
        mean_ring = memory.ring_sum / max(memory.samples - 1.0, 1.0)
        area = max(math.pi * math.e * 2.0 ** (mean_ring + FIRST_RING_BITS - 0.5), LEAST_AREA)
    if math.isnan(sensor.clutter_per_scan):
        trust = 1.0 / (1.0 + memory.looks)
        guess = 0.5 * rows * trust
    else:
        trust, guess = TRUST_IN_CONFIGURED, sensor.clutter_per_scan
    clutter = max((memory.clutter + trust * guess) / (memory.looks + trust), LEAST_PER_SWEEP)
    births = (confirmed + RESIDENT_OBJECTS) * turnover * (memory.period or 0.1)
    if memory.sweeps < 8:  # at first every object is new
        births += max(rows - clutter, 0.5 * clutter) * 0.2 ** (memory.sweeps - 1)
    return Background(clutter, births, area)


@inline
def density(sensor: Record, memory: Record, background: Background, cell: int) -> float:
    """False detections per square metre and sweep: the cell's own count, shrunk towards the sensor's mean."""
    exposure = memory.looks * min(sensor.cell_areas[cell], background.area)
    uniform_exposure = TRUST_IN_UNIFORM * background.area / background.clutter
    mean = (memory.cells[cell] + TRUST_IN_UNIFORM) / (exposure + uniform_exposure)
    # A source of clutter seldom fills its cell, and tracks thrive wherever the density is put too low.
    return float(mean + max(mean - 2.0 * background.clutter / background.area, 0.0))


@inline
def count_false(memory: Record, cell: int, probability: float) -> None:
    memory.cells[cell] += probability
    memory.clutter += probability


@kernel
def count_sweep(memory: Record) -> None:
    """Counts a finished sweep, and now and then forgets a part of the past."""
    memory.looks += 1.0
    if memory.looks > MEMORY_SWEEPS and memory.looks * memory.period > MEMORY_SECONDS:
        kept = 0.75
        memory.looks *= kept
        memory.clutter *= kept
        memory.samples *= kept
        memory.ring_sum *= kept
        frontier.fade(memory, kept)
        cells = memory.cells
        for cell in range(len(cells)):
            cells[cell] = cells[cell] * kept if cells[cell] > 1e-3 else 0.0  # denormals are slow
