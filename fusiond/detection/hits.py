"""Thins the returns from obstacles to one hit for each column and ring."""

import math

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from fusiond.detection.ground import CLEARANCE, FLOOR, GROUND, cell_of, metres
from fusiond.detection.projection import BEARINGS, column_of, f32, ring_of, row_of, u32, u64
from fusiond.detection.tables import PER_METRE, RINGS, SCAN_COLUMNS
from fusiond.jit import Table

HEAD_HEIGHT = 2.0  # m; what lies only above this is a branch, a sign or a ceiling
TALLEST = 4.5  # m; road vehicles are built to pass under this
WORDS = RINGS // 64  # of the bits that say which of a column's bins are filled
_HEAD_OVER_FLOOR = int((HEAD_HEIGHT - CLEARANCE) * PER_METRE)

# All zero when empty, so that bins never used take no memory. Least values are kept as greatest complements.
BIN = np.dtype(
    [
        ("nearest", "u4"),  # the complement of range << 16 | bearing
        ("high", "u4"),  # z << 7 | row
        ("count", "u4"),
        ("low", "u2"),  # the complement of z
        ("top", "u2"),
    ]
)
_ANGLES = np.arange(SCAN_COLUMNS) * math.tau / SCAN_COLUMNS
_COS, _SIN = np.cos(_ANGLES).astype(f32), np.sin(_ANGLES).astype(f32)
_BEARINGS_PER_ANGLE = BEARINGS // SCAN_COLUMNS


def bin_obstacles(
    keys: Table, ranges: Table, zs: Table, grid: Table, flat: bool, nearest: int, farthest: int, bins: Table, filled: Table
) -> int:
    """Bins the returns that stand above the ground and within range. Returns a bound on the hits."""
    columns, count = bins.shape[1], 0
    for n in range(len(keys)):
        key, z, distance = keys[n], zs[n], ranges[n]
        over_floor = 1 if flat else np.int64(z) - np.int64(grid[FLOOR, cell_of(key)])
        if u64(over_floor - 1) >= u64(TALLEST * PER_METRE) or not nearest <= distance <= farthest:
            continue
        ring, column = ring_of(key), column_of(key, columns)
        entry = bins[ring, column]
        filled[column, ring >> u64(6)] |= u64(1) << (ring & u64(63))
        if over_floor > _HEAD_OVER_FLOOR:
            entry.top = max(entry.top, z)
            continue
        entry.nearest = max(entry.nearest, u32(~(distance << 16 | key >> 16)))
        entry.high = max(entry.high, u32(u64(z) << u64(7) | row_of(key)))
        entry.low = max(entry.low, np.uint16(~z))
        entry.count += 1
        count += 1
    return min(count, columns * RINGS)


def list_hits(bins: Table, filled: Table, grid: Table, flat: bool, hits: Table, starts: Table) -> int:
    """Empties the bins into `hits`, and says how many there are. Column c's begin at `starts[c]`."""
    count = u64(0)
    for column in range(len(filled)):
        starts[column], rings, word = count, u64(0), -1
        words = 0
        for n in range(WORDS):
            words |= (filled[column, n] != 0) << n
        while words or rings:
            if not rings:
                word, words = trailing_zeros(words), words & (words - 1)
                rings, filled[column, word] = filled[column, word], 0
            ring, rings = u64(word * 64) + trailing_zeros(rings), rings & (rings - u64(1))
            entry = bins[ring, column]
            if entry.count:
                hit, nearest = hits[count], u32(~entry.nearest)
                bearing, distance = nearest & (BEARINGS - 1), f32(nearest >> 16) * f32(1 / PER_METRE)
                angle = u64(bearing // _BEARINGS_PER_ANGLE)
                rest = (f32(bearing % _BEARINGS_PER_ANGLE) + f32(0.5)) * f32(math.tau / BEARINGS)
                hit.x = distance * (_COS[angle] - rest * _SIN[angle])
                hit.y = distance * (_SIN[angle] + rest * _COS[angle])
                hit.range, hit.low, hit.high = distance, metres(np.uint16(~entry.low)), metres(entry.high >> 7)
                hit.top, hit.row = max(hit.high, metres(entry.top)), row_of(entry.high)
                hit.ground = hit.low if flat else metres(grid[GROUND, cell_of(u64(bearing << 16) | ring << u64(7))])
                hit.count, hit.column, hit.box, hit.parent, hit.background = entry.count, column, -1, count, False
                count += u64(1)
            entry.nearest = entry.high = entry.count = entry.low = entry.top = 0
    starts[len(filled)] = count
    return int(count)
