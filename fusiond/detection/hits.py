"""Thins the returns from obstacles to one hit for each column and ring."""

import math

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from fusiond.detection.ground import CLEARANCE, FLOOR, GROUND, cell_of, metres
from fusiond.detection.projection import BEARINGS, column_of, f32, ring_of, row_of, u32, u64
from fusiond.detection.tables import FOREGROUND, PER_METRE, RINGS, SCAN_COLUMNS, UNSEEN
from fusiond.jit import Table

HEAD_HEIGHT = 2.0  # m; what lies only above this is a branch, a sign or a ceiling
TALLEST = 4.5  # m; road vehicles are built to pass under this
WORDS = RINGS // 64  # of the bits that say which of a column's bins are filled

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


def keep_obstacles(keys: Table, ranges: Table, zs: Table, grid: Table) -> int:
    """Moves the returns that stand above the ground to the front, and says how many they are.

    The range of one above head height becomes UNSEEN.
    """
    kept = u64(0)
    for n in range(len(keys)):
        key, z, distance = keys[n], zs[n], ranges[n]
        over_floor = u64(np.int64(z) - np.int64(grid[FLOOR, cell_of(key)]) - 1)  # huge if below it
        overhead = over_floor >= u64((HEAD_HEIGHT - CLEARANCE) * PER_METRE)
        keys[kept], ranges[kept], zs[kept] = key, distance | UNSEEN * overhead, z
        kept += u64(over_floor < u64((TALLEST - CLEARANCE) * PER_METRE))
    return int(kept)


def fill_bins(keys: Table, ranges: Table, zs: Table, bins: Table, filled: Table) -> None:
    columns = bins.shape[1]
    for n in range(len(keys)):
        key, z, distance = keys[n], zs[n], ranges[n]
        ring, column = ring_of(key), column_of(key, columns)
        entry = bins[ring, column]
        filled[column, ring >> u64(6)] |= u64(1) << (ring & u64(63))
        if distance == UNSEEN:
            entry.top = max(entry.top, z)
        else:
            entry.nearest = max(entry.nearest, u32(~(distance << 16 | key >> 16)))
            entry.high = max(entry.high, u32(u64(z) << u64(7) | row_of(key)))
            entry.low = max(entry.low, np.uint16(~z))
            entry.count += 1


def list_hits(
    bins: Table, filled: Table, grid: Table, flat: bool, near: float, far: float, hits: Table, starts: Table
) -> int:
    """Empties the bins, those within range into `hits`, and counts them. Column c's begin at `starts[c]`."""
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
            nearest = u32(~entry.nearest)
            bearing, distance = nearest & (BEARINGS - 1), f32(nearest >> 16) * f32(1 / PER_METRE)
            if near <= distance <= far:  # never so for a bin with returns only overhead
                hit = hits[count]
                angle = u64(bearing // _BEARINGS_PER_ANGLE)
                rest = (f32(bearing % _BEARINGS_PER_ANGLE) + f32(0.5)) * f32(math.tau / BEARINGS)
                hit.x = distance * (_COS[angle] - rest * _SIN[angle])
                hit.y = distance * (_SIN[angle] + rest * _COS[angle])
                hit.range, hit.low, hit.high = (
                    distance,
                    metres(np.uint16(~entry.low)),
                    metres(entry.high >> 7),
                )
                hit.top, hit.row = max(hit.high, metres(entry.top)), row_of(entry.high)
                hit.ground = (
                    hit.low if flat else metres(grid[GROUND, cell_of(u64(bearing << 16) | ring << u64(7))])
                )
                hit.count, hit.column, hit.box, hit.parent = entry.count, column, -1, count
                hit.layer = FOREGROUND
                count += u64(1)
            entry.nearest = entry.high = entry.count = entry.low = entry.top = 0
    starts[len(filled)] = count
    return int(count)
