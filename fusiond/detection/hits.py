"""Thins the returns from obstacles to one hit for each column and ring."""

import math
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from fusiond.detection.ground import CLEARANCE, FLOOR, GROUND, cell_of, metres
from fusiond.detection.projection import BEARINGS, column_of, f32, range_of, ring_of, row_of, u32, u64, z_of
from fusiond.detection.tables import FOREGROUND, PER_METRE, RINGS, SCAN_COLUMNS, UNSEEN
from fusiond.jit import Record, Table, inline, prefetch

HEAD_HEIGHT = 2.0  # m; what lies only above this is a branch, a sign or a ceiling
TALLEST = 4.5  # m; road vehicles are built to pass under this
AHEAD = 32  # returns by which a bin is fetched before it is needed
WORDS = RINGS // 64  # of the bits that say which of a column's bins are filled

# All zero when empty, so that bins never used take no memory. Least values are kept as greatest complements.
BIN = np.dtype(
    [
        ("nearest", "u4"),  # the complement of range << 16 | bearing
        ("high", "u4"),  # the lower half of a return: z, ring and row
        ("count", "u4"),
        ("low", "u2"),  # the complement of z
        ("top", "u2"),
    ]
)
_ANGLES = np.arange(SCAN_COLUMNS) * math.tau / SCAN_COLUMNS
_COS, _SIN = np.cos(_ANGLES).astype(f32), np.sin(_ANGLES).astype(f32)
_BEARINGS_PER_ANGLE = BEARINGS // SCAN_COLUMNS


def keep_obstacles(returns: Table, grid: Table) -> int:
    """Moves the returns that stand above the ground to the front, and says how many they are.

    The range of one above head height becomes UNSEEN.
    """
    kept = u64(0)
    for packed in returns:
        over_floor = u64(np.int64(z_of(packed)) - np.int64(grid[FLOOR, cell_of(packed)]) - 1)  # huge if below
        overhead = over_floor >= u64((HEAD_HEIGHT - CLEARANCE) * PER_METRE)
        returns[kept] = packed | -np.int64(overhead) << 48
        kept += u64(over_floor < u64((TALLEST - CLEARANCE) * PER_METRE))
    return int(kept)


@inline
def _bin_of(packed: int, columns: int) -> Any:
    return ring_of(packed) * u64(columns) + column_of(packed, columns)


@inline
def _fill(entry: Record, packed: int, filled: Table, columns: int) -> None:
    ring, z = ring_of(packed), z_of(packed)
    filled[column_of(packed, columns) * u64(WORDS) + (ring >> u64(6))] |= u64(1) << (ring & u64(63))
    if range_of(packed) == UNSEEN:
        entry.top = max(entry.top, z)
    else:
        entry.nearest, entry.high = max(entry.nearest, u32(~packed >> 32)), max(entry.high, u32(packed))
        entry.low = max(entry.low, np.uint16(~z))
        entry.count += 1


def fill_bins(returns: Table, bins: Table, filled: Table) -> None:
    columns = len(bins) // RINGS
    for n, packed in enumerate(returns):
        prefetch(bins, _bin_of(returns[u64(min(n + AHEAD, len(returns) - 1))], columns))
        _fill(bins[_bin_of(packed, columns)], packed, filled, columns)


def list_hits(
    bins: Table, filled: Table, grid: Table, flat: bool, near: float, far: float, hits: Table, starts: Table
) -> int:
    """Empties the bins, those within range into `hits`, and counts them. Column c's begin at `starts[c]`."""
    count, columns = u64(0), len(starts) - 1
    for column in range(columns):
        starts[column], rings, word = count, u64(0), -1
        words = 0
        for n in range(WORDS):
            words |= (filled[column * WORDS + n] != 0) << n
        while words or rings:
            if not rings:
                word, words = trailing_zeros(words), words & (words - 1)
                rings, filled[column * WORDS + word] = filled[column * WORDS + word], 0
            ring, rings = u64(word * 64) + trailing_zeros(rings), rings & (rings - u64(1))
            entry = bins[ring * u64(columns) + u64(column)]
            nearest = u32(~entry.nearest)
            bearing, distance = nearest & (BEARINGS - 1), f32(nearest >> 16) * f32(1 / PER_METRE)
            if near <= distance <= far:  # never so for a bin with returns only overhead
                hit = hits[count]
                angle = u64(bearing // _BEARINGS_PER_ANGLE)
                rest = (f32(bearing % _BEARINGS_PER_ANGLE) + f32(0.5)) * f32(math.tau / BEARINGS)
                hit.x = distance * (_COS[angle] - rest * _SIN[angle])
                hit.y = distance * (_SIN[angle] + rest * _COS[angle])
                hit.range, hit.low = distance, metres(np.uint16(~entry.low))
                hit.high, hit.row = metres(z_of(entry.high)), row_of(entry.high)
                hit.top, cell = max(hit.high, metres(entry.top)), cell_of(bearing << 32 | entry.high)
                hit.ground = hit.low if flat else metres(grid[GROUND, cell])
                hit.count, hit.column, hit.box, hit.parent = entry.count, column, -1, count
                hit.layer = FOREGROUND
                count += u64(1)
            entry.nearest = entry.high = entry.count = entry.low = entry.top = 0
    starts[columns] = count
    return int(count)
