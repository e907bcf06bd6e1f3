"""Thins the returns from obstacles to one hit for each column and ring."""

import math

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from fusiond.detection.ground import cell_of
from fusiond.detection.projection import NOWHERE, column_of, ring_of
from fusiond.detection.tables import RINGS
from fusiond.jit import Table

HEAD_HEIGHT = 2.0  # m; what lies only above this is a branch, a sign or a ceiling
TALLEST = 4.5  # m; road vehicles are built to pass under this

BIN = np.dtype(
    [("range", "f4"), ("low", "f4"), ("high", "f4"), ("top", "f4"), ("count", "i4"), ("nearest", "i4")]
)


def select_obstacles(
    keys: Table, ranges: Table, zs: Table, cells: Table, nearest: float, farthest: float, chosen: Table
) -> int:
    """Lists the returns that stand above the ground and within range, and says how many."""
    count, near, far = np.uint64(0), np.float32(nearest), np.float32(farthest)
    for n in range(len(keys)):
        if keys[n] != NOWHERE:
            above = zs[n] - cells[cell_of(keys[n])].floor
            chosen[count] = n
            count += np.uint64(
                (above > 0) & (above < np.float32(TALLEST)) & (ranges[n] >= near) & (ranges[n] <= far)
            )
    return int(count)


def sort_by_column(chosen: Table, keys: Table, starts: Table, ordered: Table) -> None:
    """A counting sort. Column c is then `ordered[starts[c]:starts[c + 1]]`."""
    for column in range(len(starts)):
        starts[column] = 0
    for n in chosen:
        starts[np.uint32(column_of(keys[n]))] += 1
    for column in range(1, len(starts)):
        starts[column] += starts[column - 1]
    for n in chosen:
        column = np.uint32(column_of(keys[n]))
        starts[column] -= 1
        ordered[np.uint32(starts[column])] = n


def gather_hits(
    points: Table,
    rotation: Table,
    keys: Table,
    ranges: Table,
    zs: Table,
    cells: Table,
    flat: bool,
    ordered: Table,
    starts: Table,
    bins: Table,
    filled: Table,
    hits: Table,
) -> int:
    """Fills `hits`, and turns `starts` into an index of them. `filled` has a bit for each ring, all clear."""
    count = 0
    for column in range(len(starts) - 1):
        first, starts[column] = starts[column], count
        if first == starts[column + 1]:
            continue
        for place in range(np.uint32(first), np.uint32(starts[column + 1])):
            n = ordered[place]
            ring, z = np.uint32(ring_of(keys[n])), zs[n]
            entry = bins[ring]
            filled[ring >> 6] |= 1 << (ring & 63)
            below_head = flat or z < cells[cell_of(keys[n])].ground + np.float32(HEAD_HEIGHT)
            distance = ranges[n] if below_head else np.float32(math.inf)
            entry.nearest = n if distance < entry.range else entry.nearest
            entry.range, entry.low, entry.top = (
                min(entry.range, distance),
                min(entry.low, z),
                max(entry.top, z),
            )
            entry.high = max(entry.high, z if below_head else np.float32(-math.inf))
            entry.count += below_head
        for word in range(RINGS // 64):
            while filled[word]:
                entry = bins[word * 64 + trailing_zeros(filled[word])]
                filled[word] &= filled[word] - 1
                if entry.count:
                    hit, n = hits[count], np.uint32(entry.nearest)
                    a, b, c = points[n, 0], points[n, 1], points[n, 2]
                    hit.x = rotation[0, 0] * a + rotation[0, 1] * b + rotation[0, 2] * c
                    hit.y = rotation[1, 0] * a + rotation[1, 1] * b + rotation[1, 2] * c
                    hit.range, hit.low, hit.high, hit.top = entry.range, entry.low, entry.high, entry.top
                    hit.ground = entry.low if flat else cells[cell_of(keys[n])].ground
                    hit.count, hit.column, hit.box, hit.parent, hit.background = (
                        entry.count,
                        column,
                        -1,
                        count,
                        False,
                    )
                    count += 1
                entry.range = entry.low = math.inf
                entry.high = entry.top = -math.inf
                entry.count = 0
    starts[len(starts) - 1] = count
    return count


def empty_bins() -> Table:
    return np.array([(math.inf, math.inf, -math.inf, -math.inf, 0, 0)] * RINGS, BIN)
