"""The ground's height in a polar grid: a plane, and on it the lowest surface of limited slope."""

import math
from typing import Any

import numpy as np

from fusiond.detection.projection import column_of, f32, i32, ring_of, u64, z_of
from fusiond.detection.tables import CLOUD_COLUMNS, LEVEL, PER_METRE, RINGS, RINGS_PER_ROOT_METRE
from fusiond.jit import Table, inline, kernel

RINGS_PER_BAND, COLUMNS_PER_SECTOR = 4, 8
BANDS, SECTORS = RINGS // RINGS_PER_BAND, CLOUD_COLUMNS // COLUMNS_PER_SECTOR
# The layers of the grid, in the unit of the returns' heights. A return above FLOOR is from an obstacle.
LOW, HIGH, GROUND, FLOOR = range(4)
GRID_SHAPE = 4, BANDS * SECTORS
EMPTY = 65535  # LOW of a cell without returns

CLEARANCE = 0.25  # m; above kerbs and grass, below bumpers and knees
GRADE = 0.12  # how far a road's slope departs from that of the plane; main roads are built to 0.08
KERB = 0.15  # m
CROSSFALL = 0.025  # how far the slope changes at once, as from one side of a road to the other
CURVE = 300.0  # m; the radius of the sharpest dip in a town street
TREND_LENGTH = 6.0  # m over which the slope is averaged
STEEPEST = 0.4  # the slope of the steepest streets
PLANE_RANGE = 30.0  # m over which the plane is fitted

_EDGES = (np.arange(BANDS + 1, dtype=f32) * RINGS_PER_BAND / RINGS_PER_ROOT_METRE) ** 2
_MIDDLES = (_EDGES[1:] + _EDGES[:-1]) / 2
_BEARINGS = (np.arange(SECTORS, dtype=f32) + 0.5) * math.tau / SECTORS
_COS, _SIN = np.cos(_BEARINGS), np.sin(_BEARINGS)
_PLANE_BANDS = int(np.searchsorted(_MIDDLES, PLANE_RANGE))

# Rows of working memory, one value for each sector, as offsets into one array.
_SEEN, _SEEN_AT, _TREND, _SLOPE, _LOWEST, _HEIGHTS = (n * (SECTORS + 2) + 1 for n in range(6))
WORK_SIZE = _HEIGHTS + BANDS * SECTORS


@inline
def cell_of(packed: int) -> Any:
    return ring_of(packed) // u64(RINGS_PER_BAND) * u64(SECTORS) + column_of(packed, SECTORS)


@inline
def metres(z: Any) -> Any:
    return (f32(z) - f32(LEVEL)) * f32(1 / PER_METRE)


@inline
def _widen(grid: Table, packed: int) -> None:
    cell, z = cell_of(packed), z_of(packed)
    grid[LOW, cell], grid[HIGH, cell] = min(grid[LOW, cell], z), max(grid[HIGH, cell], z)


def find_ground(returns: Table, grid: Table, work: Table) -> tuple[float, float, float]:
    """Fills the grid. Returns the plane: its z under the sensor, and its slopes along x and y."""
    for cell in range(BANDS * SECTORS):
        grid[LOW, cell], grid[HIGH, cell] = EMPTY, 0
    # Neighbours share a cell and would wait for each other. Four parts side by side take half the time.
    quarter = u64(len(returns) // 4)
    for n in range(quarter):
        a, b = returns[n], returns[n + quarter]
        c, d = returns[n + u64(2) * quarter], returns[n + u64(3) * quarter]
        _widen(grid, a)
        _widen(grid, b)
        _widen(grid, c)
        _widen(grid, d)
    for n in range(len(returns) // 4 * 4, len(returns)):
        _widen(grid, returns[n])
    height, slope_x, slope_y = _fit_plane(grid, work)
    for sector in range(SECTORS):
        work[_SLOPE + sector] = slope_x * _COS[sector] + slope_y * _SIN[sector]
    _follow_outwards(grid, work, f32(height))
    tilt = math.sqrt(slope_x**2 + slope_y**2)
    for band in range(BANDS - 2, -1, -1):
        depth, first = _EDGES[band + 1] - _EDGES[band], u64(band * SECTORS)
        clearance = f32((CLEARANCE + tilt * depth) * PER_METRE)
        for sector in range(u64(SECTORS)):
            # Ground seen beyond an object also says how high its foot can be.
            rise = min(
                work[u64(_HEIGHTS) + first + sector], work[u64(_SEEN) + sector] + f32(STEEPEST) * depth
            )
            work[u64(_SEEN) + sector] = rise
            z = (rise + f32(height) + _MIDDLES[band] * work[u64(_SLOPE) + sector]) * f32(PER_METRE) + f32(
                LEVEL
            )
            z = min(max(z, f32(0)), f32(EMPTY) - clearance)
            grid[GROUND, first + sector], grid[FLOOR, first + sector] = i32(z), i32(z + clearance)
    return height, slope_x, slope_y


@kernel
def _fit_plane(grid: Table, samples: Table) -> tuple[float, float, float]:
    """Fits the flat cells below the sensor, so that neither its height nor its tilt need be known."""
    count, lowest = 0, 0.0
    for band in range(_PLANE_BANDS):
        for sector in range(band & 1, SECTORS, 2):
            low, high = (
                metres(grid[LOW, band * SECTORS + sector]),
                metres(grid[HIGH, band * SECTORS + sector]),
            )
            distance, lowest = _MIDDLES[band], min(lowest, low)
            samples[count], samples[count + 1] = distance * _COS[sector], distance * _SIN[sector]
            samples[count + 2] = low
            count += 3 * (
                (low <= high)
                & (high - low < CLEARANCE + GRADE * distance / 10)
                & (low < CLEARANCE + GRADE * distance)
            )
    if count < 3 * 8:  # water, or a sensor that looks up
        return lowest, 0.0, 0.0
    height = slope_x = slope_y = 0.0
    scale = 8.0  # m, halved each round: graduated reweighting needs no first guess
    for _ in range(7):
        total = x = y = z = xx = xy = yy = xz = yz = 0.0
        for n in range(u64(0), u64(count), u64(3)):
            a, b, c = samples[n], samples[n + u64(1)], samples[n + u64(2)]
            error = (c - height - slope_x * a - slope_y * b) * (1.0 / scale)
            error += max(error, 0.0)  # roofs and tables lie above the ground, and little lies below
            weight = 1.0 / (1.0 + error * error) ** 2
            total, x, y, z = total + weight, x + weight * a, y + weight * b, z + weight * c
            xx, xy, yy = xx + weight * a * a, xy + weight * a * b, yy + weight * b * b
            xz, yz = xz + weight * a * c, yz + weight * b * c
        x, y, z = x / total, y / total, z / total
        ridge = 0.1  # m²; a patch smaller than this is taken to be level
        xx, xy, yy = xx / total - x * x + ridge, xy / total - x * y, yy / total - y * y + ridge
        xz, yz, determinant = xz / total - x * z, yz / total - y * z, xx * yy - xy * xy
        slope_x = min(max((yy * xz - xy * yz) / determinant, -STEEPEST), STEEPEST)
        slope_y = min(max((xx * yz - xy * xz) / determinant, -STEEPEST), STEEPEST)
        height, scale = z - slope_x * x - slope_y * y, scale / 2
    return height, slope_x, slope_y


@kernel
def _follow_outwards(grid: Table, work: Table, height: float) -> None:
    """Finds the ground's height over the plane, band by band.

    Each sector keeps the last ground seen, its range, and the slope that led up to it.
    """
    clearance, none = f32(CLEARANCE), f32(math.inf)
    for sector in range(SECTORS):
        work[_SEEN + sector] = work[_SEEN_AT + sector] = work[_TREND + sector] = 0.0
    for band in range(BANDS - 1):
        distance, first = _MIDDLES[band], u64(band * SECTORS)
        side_rise = f32(GRADE * math.tau / SECTORS) * distance + f32(KERB)
        for sector in range(SECTORS):
            cell = first + u64(sector)
            low = metres(grid[LOW, cell]) - height - distance * work[_SLOPE + sector]
            # A beam that a bonnet or a puddle has mirrored seems to end under the road.
            mirrored = low < work[_SEEN + sector] - clearance - f32(GRADE) * (
                distance - work[_SEEN_AT + sector]
            )
            work[_LOWEST + sector] = none if mirrored | (grid[LOW, cell] == EMPTY) else low
        work[_LOWEST - 1], work[_LOWEST + SECTORS] = work[_LOWEST + SECTORS - 1], work[_LOWEST]
        for sector in range(SECTORS):
            cell = first + u64(sector)
            low, seen, trend = work[_LOWEST + sector], work[_SEEN + sector], work[_TREND + sector]
            gap = distance - work[_SEEN_AT + sector]
            grade = min(max(trend, f32(0)) + f32(CROSSFALL) + gap * f32(0.5 / CURVE), f32(2 * GRADE))
            beside = min(work[_LOWEST - 1 + sector], work[_LOWEST + 1 + sector])
            ceiling = min(seen + grade * gap + f32(KERB), max(beside, seen) + side_rise)
            # The foot of something upright is ground only if it is about level with the last.
            flat = metres(grid[HIGH, cell]) - metres(grid[LOW, cell]) < clearance
            on_ground = low < (ceiling if flat else min(ceiling, seen + f32(KERB)))
            trend += (low - seen - trend * gap) / (gap + f32(TREND_LENGTH))
            work[_TREND + sector] = trend if on_ground else work[_TREND + sector]
            work[_SEEN_AT + sector] = distance if on_ground else work[_SEEN_AT + sector]
            seen = low if on_ground else seen
            work[_SEEN + sector] = seen
            hidden = max(seen, min(low, ceiling) - f32(2 * CLEARANCE))
            work[u64(_HEIGHTS) + cell] = seen if low == none else hidden


def is_ground(grid: Table, level_points: Table) -> Table:
    """Which of some points, in the level frame and within range, a filled grid takes for ground."""
    x, y, z = level_points.T
    band = (np.sqrt(np.hypot(x, y)) * RINGS_PER_ROOT_METRE / RINGS_PER_BAND).astype(int).clip(max=BANDS - 2)
    sector = np.floor(np.arctan2(y, x) / math.tau * SECTORS).astype(int) % SECTORS
    return np.round(z * PER_METRE) + LEVEL <= grid[FLOOR, band * SECTORS + sector]
