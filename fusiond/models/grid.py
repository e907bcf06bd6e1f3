"""A spatial index: square cells folded onto a torus, so that far-flung points cost no memory."""

import math
from typing import NamedTuple

from fusiond.jit import Record, inline, kernel
from fusiond.messages import MAX_DETECTIONS, MAX_TRACKS
from fusiond.models.algebra import wrap
from fusiond.models.records import record

MAX_VISITS = 2048  # points that one query looks at, so that a pile of them costs linear time
MAX_FOUND = 128  # points that one query returns
MAX_CELL_BITS = 17
_POINTS = max(MAX_TRACKS, MAX_DETECTIONS)

POINT = record(f8="u v", i4="index cell")
INDEX = record(
    ("loose", POINT, _POINTS),  # filled by the caller
    ("points", POINT, _POINTS),  # sorted by cell
    ("starts", "i4", (1 << MAX_CELL_BITS) + 1),  # of each cell's points
    ("found", "i4", MAX_FOUND),
)


class Grid(NamedTuple):
    per_u: float  # cells per unit
    per_v: float
    bits_u: int
    bits_v: int
    angles: int  # bit 0 for u and bit 1 for v, where that axis is an angle


@inline
def _axis(cell: float, is_angle: int, bits: int) -> tuple[float, int]:
    """Cells per unit, and the bits worth spending. A whole power of two of cells must fill a turn."""
    if not is_angle:
        return 1.0 / cell, bits
    turn_bits = 0
    while turn_bits < 20 and (2 << turn_bits) * cell < math.tau:
        turn_bits += 1
    return (1 << turn_bits) / math.tau, min(bits, turn_bits)


@kernel
def build(index: Record, count: int, cell_u: float, cell_v: float, angles: int) -> Grid:
    """Indexes the first `count` of `index.loose`."""
    bits = 0
    while bits < MAX_CELL_BITS and 1 << bits < 4 * count - 4:
        bits += 1
    per_v, bits_v = _axis(cell_v, angles & 2, bits // 2)
    per_u, bits_u = _axis(cell_u, angles & 1, bits - bits_v)
    loose, starts, cells = index.loose, index.starts, 1 << (bits_u + bits_v)
    for cell in range(cells + 1):
        starts[cell] = 0
    for n in range(count):
        point = loose[n]
        row = math.floor(point.v * per_v) & ((1 << bits_v) - 1)
        point.cell = row << bits_u | math.floor(point.u * per_u) & ((1 << bits_u) - 1)
        starts[point.cell] += 1
    total = 0
    for cell in range(cells + 1):
        total += starts[cell]
        starts[cell] = total
    for n in range(count - 1, -1, -1):
        point = loose[n]
        starts[point.cell] -= 1
        index.points[starts[point.cell]] = point
    return Grid(per_u, per_v, bits_u, bits_v, angles)


@inline
def _span(centre: float, reach: float, per_unit: float, bits: int) -> tuple[int, int]:
    """The first cell of an interval, and how many it covers."""
    if not 2.0 * reach * per_unit < 1 << bits:
        return 0, 1 << bits
    first = math.floor((centre - reach) * per_unit)
    return first & ((1 << bits) - 1), min(math.floor((centre + reach) * per_unit) - first + 1, 1 << bits)


@inline
def gather(index: Record, grid: Grid, u: float, v: float, reach_u: float, reach_v: float) -> int:
    """Lists in `index.found` the points within a box about (u, v), and returns how many."""
    first_column, columns = _span(u, reach_u, grid.per_u, grid.bits_u)
    first_row, rows = _span(v, reach_v, grid.per_v, grid.bits_v)
    width, found, visits = 1 << grid.bits_u, 0, 0
    for row in range(first_row, first_row + rows):
        base = (row & ((1 << grid.bits_v) - 1)) << grid.bits_u
        column, left = first_column, columns
        while left > 0:  # twice where the box crosses the torus's seam
            run = min(left, width - column)
            for n in range(index.starts[base + column], index.starts[base + column + run]):
                point = index.points[n]
                du = wrap(point.u - u) if grid.angles & 1 else point.u - u
                dv = wrap(point.v - v) if grid.angles & 2 else point.v - v
                index.found[found] = point.index
                found += (abs(du) <= reach_u) & (abs(dv) <= reach_v)
                visits += 1
                if found == len(index.found) or visits == MAX_VISITS:
                    return found
            column, left = 0, left - run
    return found
