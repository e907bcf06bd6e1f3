"""The ground's height in a polar grid: a plane, and on it the lowest surface of limited slope."""

import math

import numpy as np

from fusiond.detection.projection import NOWHERE, column_of, ring_of
from fusiond.detection.tables import CLOUD_COLUMNS, RINGS, RINGS_PER_ROOT_METRE
from fusiond.jit import Table, inline, kernel

BANDS, SECTORS = RINGS // 4, CLOUD_COLUMNS // 8
CELL = np.dtype([("low", "f4"), ("high", "f4"), ("ground", "f4"), ("floor", "f4")])

CLEARANCE = 0.25  # m; above kerbs and grass, below bumpers and knees
GRADE = 0.12  # how far a road's slope departs from that of the plane; main roads are built to 0.08
STEEPEST = 0.4  # the steepest street, and the steepest drop that is not taken for a reflection
PLANE_RANGE = 30.0  # m over which the plane is fitted
_EDGES = (np.arange(BANDS + 1) * 4 / RINGS_PER_ROOT_METRE) ** 2
_MIDDLES = (_EDGES[1:] + _EDGES[:-1]) / 2
_BEARINGS = (np.arange(SECTORS) + 0.5) * math.tau / SECTORS
_COS, _SIN = np.cos(_BEARINGS), np.sin(_BEARINGS)
_PLANE_BANDS = int(np.searchsorted(_MIDDLES, PLANE_RANGE))


@inline
def cell_of(key: int) -> tuple[int, int]:
    return np.uint32(ring_of(key) >> 2), np.uint32(column_of(key) >> 3)  # type: ignore[return-value]


def find_ground(keys: Table, zs: Table, cells: Table, samples: Table, trail: Table) -> None:
    """Sets each cell's `ground`, and its `floor`, above which a return is from an obstacle."""
    for band in range(BANDS):
        for sector in range(SECTORS):
            cells[band, sector].low, cells[band, sector].high = math.inf, -math.inf
    for n in range(len(keys)):
        if keys[n] != NOWHERE:
            cell = cells[cell_of(keys[n])]
            cell.low, cell.high = min(cell.low, zs[n]), max(cell.high, zs[n])
    height, slope_x, slope_y = _fit_plane(cells, samples)
    _follow_outwards(cells, trail, height, slope_x, slope_y)
    tilt = math.sqrt(slope_x**2 + slope_y**2)
    for band in range(BANDS - 1, -1, -1):
        depth = _EDGES[band + 1] - _EDGES[band]
        for sector in range(SECTORS):
            cell = cells[band, sector]
            ground = cell.ground
            if band < BANDS - 1:  # ground seen beyond an object also says how high its foot can be
                ground = min(ground, trail[0, sector] + STEEPEST * depth)
            trail[0, sector] = ground
            cell.ground = ground + height + _MIDDLES[band] * (slope_x * _COS[sector] + slope_y * _SIN[sector])
            cell.floor = cell.ground + CLEARANCE + tilt * depth


@kernel
def _fit_plane(cells: Table, samples: Table) -> tuple[float, float, float]:
    """z under the sensor and the slopes along x and y, from the flat cells below the sensor."""
    count = 0
    for band in range(_PLANE_BANDS):
        for sector in range(band & 1, SECTORS, 2):
            cell, distance = cells[band, sector], _MIDDLES[band]
            if 0.0 <= cell.high - cell.low < CLEARANCE and cell.low < CLEARANCE + GRADE * distance:
                samples[count, 0], samples[count, 1] = distance * _COS[sector], distance * _SIN[sector]
                samples[count, 2] = cell.low
                count += 1
    if count < 8:  # water, or a sensor that looks up: start from the lowest return
        lowest = 0.0
        for band in range(_PLANE_BANDS):
            for sector in range(SECTORS):
                lowest = min(lowest, cells[band, sector].low)
        return lowest, 0.0, 0.0
    height = slope_x = slope_y = 0.0
    scale = 8.0  # m, halved each round: graduated reweighting needs no first guess
    for _ in range(7):
        total = x = y = z = xx = xy = yy = xz = yz = 0.0
        for n in range(count):
            a, b, c = samples[n, 0], samples[n, 1], samples[n, 2]
            error = (c - height - slope_x * a - slope_y * b) / scale
            error *= 2.0 if error > 0.0 else 1.0  # roofs and tables lie above the ground, little lies below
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
def _follow_outwards(cells: Table, trail: Table, height: float, slope_x: float, slope_y: float) -> None:
    """Sets `ground`, as a height over the plane, band by band.

    For each sector, `trail` holds the last ground seen, its range, and the highest the ground can be now.
    """
    for sector in range(SECTORS):
        trail[0, sector] = trail[1, sector] = trail[2, sector] = 0.0
    for band in range(BANDS):
        distance = _MIDDLES[band]
        rise, side_rise = GRADE * (_EDGES[band + 1] - _EDGES[band]), GRADE * distance * math.tau / SECTORS
        for sector in range(SECTORS):
            low = (
                cells[band, sector].low
                - height
                - distance * (slope_x * _COS[sector] + slope_y * _SIN[sector])
            )
            # A beam that a bonnet or a puddle has mirrored seems to end under the road.
            mirrored = low < trail[0, sector] - CLEARANCE - GRADE * (distance - trail[1, sector])
            trail[3, sector] = math.inf if mirrored else low
            trail[2, sector] += rise
        for sector in range(SECTORS):
            cell, low = cells[band, sector], trail[3, sector]
            beside = min(trail[3, (sector - 1) & (SECTORS - 1)], trail[3, (sector + 1) & (SECTORS - 1)])
            ceiling = min(trail[2, sector], max(beside, trail[0, sector]) + side_rise + CLEARANCE / 2)
            flat = cell.high - cell.low < CLEARANCE
            if low < ceiling + CLEARANCE / 2 if flat else low < min(ceiling, trail[0, sector] + CLEARANCE):
                trail[0, sector], trail[1, sector] = low, distance
                trail[2, sector] = min(low, ceiling + rise)
            cell.ground = (
                trail[0, sector]
                if low == math.inf
                else max(trail[0, sector], min(low, ceiling) - 2 * CLEARANCE)
            )
