"""Files each return by bearing, range and elevation, and draws the range image.

A return is packed into 64 bits, so that each pass moves one word for it. From the top: 16 bits each of range,
bearing and height, 9 of ring and 7 of row. Indices are unsigned throughout the loops over returns, which
spares numba's check for negative ones.
"""

import math
from typing import Any

import numpy as np

from fusiond.detection.tables import (
    CLOUD_COLUMNS,
    LEVEL,
    MAX_RANGE,
    MIN_RANGE,
    NO_RETURN,
    PER_METRE,
    RINGS_PER_ROOT_METRE,
    ROWS,
    SCAN_COLUMNS,
    UNSEEN,
)
from fusiond.jit import Record, Table, inline, prefetch

# Without these casts numba widens every expression to 64 bits, and vectorises half as well.
f32: Any = np.float32
i32: Any = np.int32
u32: Any = np.uint32
u64: Any = np.uint64

BLOCK = 1024  # points levelled at a time, so that they stay in the first-level cache
BEARINGS = 1 << 16
_PLACE = (BEARINGS - BEARINGS // CLOUD_COLUMNS) << 32 | 0xFFFF  # the bits of column, ring and row
LOWEST_SLANT = -0.75  # z / (range + |z|) of row 0, 72 degrees down; the last row is 18 degrees up
WIDEST_STEP = 12  # pixels; a wider gap between returns is sky or shadow, not the spacing of beams
COARSEST_SCAN = math.radians(5)


@inline
def turns(x: float, y: float) -> Any:
    """The bearing as a share of a turn, from 0 to 1. Unlike atan2, this vectorises."""
    a = min(abs(x), abs(y)) / max(abs(x), abs(y), f32(1e-20))
    s = a * a
    # Abramowitz and Stegun's polynomial for the arc tangent, good to 1e-5 rad
    tail = f32(0.180141) + s * (f32(-0.085133) + s * f32(0.0208351))
    share = a * (f32(0.999866) + s * (f32(-0.3302995) + s * tail)) * f32(1 / math.tau)
    share = f32(0.25) - share if abs(y) > abs(x) else share
    share = f32(0.5) - share if x < f32(0) else share
    return f32(1) - share if y < f32(0) else share


@inline
def row_at(distance: float, z: float) -> Any:
    slant = z / (distance + abs(z))
    return i32(min(max((slant - f32(LOWEST_SLANT)) * f32(ROWS), f32(0)), f32(ROWS - 1)))


@inline
def slope_of(row: int) -> float:
    """z over range, in the middle of a row."""
    slant = LOWEST_SLANT + (row + 0.5) / ROWS
    return slant / (1.0 - abs(slant))


@inline
def _halves(x: float, y: float, z: float, distance: float, row: int) -> tuple[Any, Any]:
    """The lower and upper half of a return. Apart, twice as many fit a vector."""
    bearing, ring = i32(turns(x, y) * f32(BEARINGS)), i32(np.sqrt(distance) * f32(RINGS_PER_ROOT_METRE))
    upper = u32(i32(distance * f32(PER_METRE) + f32(0.5)) << 16 | bearing & (BEARINGS - 1))
    lower = u32(i32(z * f32(PER_METRE) + f32(LEVEL + 0.5)) << 16 | ring << 7 | row)
    return lower, upper


@inline
def range_of(packed: int) -> Any:
    return np.uint16(packed >> 48)


@inline
def column_of(packed: int, columns: int) -> Any:
    return u64((packed >> 32 & (BEARINGS - 1)) * columns >> 16)


@inline
def z_of(packed: int) -> Any:
    return np.uint16(packed >> 16)


@inline
def ring_of(packed: int) -> Any:
    return u64(packed >> 7 & 511)


@inline
def row_of(packed: int) -> Any:
    return u64(packed & (ROWS - 1))


@inline
def _split_axes(values: Table, stride: int, first: int, count: int, block: Table) -> None:
    for n in range(count):
        place = (first + n) * u64(stride)
        block[n], block[n + u64(BLOCK)] = values[place], values[place + u64(1)]
        block[n + u64(2 * BLOCK)] = values[place + u64(2)]


def project_cloud(
    values: Table, stride: int, rotation: Table, block: Table, staged: Table, returns: Table
) -> int:
    """Lists the returns among points of `stride` values each, and says how many there are.

    A return in the same column, ring and row as the one before it adds nothing, and is left out. That is
    every other one from a usual sweep.
    """
    xx, xy, xz = f32(rotation[0, 0]), f32(rotation[0, 1]), f32(rotation[0, 2])
    yx, yy, yz = f32(rotation[1, 0]), f32(rotation[1, 1]), f32(rotation[1, 2])
    zx, zy, zz = f32(rotation[2, 0]), f32(rotation[2, 1]), f32(rotation[2, 2])
    kept, last = u64(0), 0
    for first in range(0, len(returns), BLOCK):
        count = u64(min(BLOCK, len(returns) - first))
        if stride == 3:  # only loads at a constant stride vectorise
            _split_axes(values, 3, u64(first), count, block)
        elif stride == 4:
            _split_axes(values, 4, u64(first), count, block)
        else:
            _split_axes(values, stride, u64(first), count, block)
        for n in range(count):
            a, b, c = block[n], block[n + u64(BLOCK)], block[n + u64(2 * BLOCK)]
            x, y, z = xx * a + xy * b + xz * c, yx * a + yy * b + yz * c, zx * a + zy * b + zz * c
            distance = np.sqrt(x * x + y * y)
            valid = (distance > f32(MIN_RANGE)) & (distance < f32(MAX_RANGE)) & (abs(z) < f32(MAX_RANGE))
            lower, upper = _halves(x, y, z, distance, row_at(distance, z))
            staged[n], staged[n + u64(BLOCK)] = lower if valid else u32(0), upper
        for n in range(count):
            prefetch(values, (first + BLOCK + np.int64(n)) * stride)  # strided loads get none by themselves
            returns[kept] = packed = np.int64(staged[n + u64(BLOCK)]) << 32 | staged[n]
            kept += u64(((packed ^ last) & _PLACE != 0) & (u32(packed) != 0))
            last = packed
    return int(kept)


def draw_cloud(returns: Table, image: Table, view: Record) -> None:
    """Draws the range image, and reads the spacing of the beams from it."""
    for row in range(ROWS):
        for column in range(CLOUD_COLUMNS):
            image[row, column] = UNSEEN
    for packed in returns:
        pixel = row_of(packed), column_of(packed, CLOUD_COLUMNS)
        image[pixel] = min(image[pixel], range_of(packed))
    # Columns are counted over several rows at once, since a tilted sensor's beams cross the rows.
    total = steps = 1
    for row in range(0, ROWS, 16):
        last = -WIDEST_STEP - 1
        for column in range(CLOUD_COLUMNS):
            least = image[row, column]
            for above in range(1, 8):
                least = min(least, image[row + above, column])
            total, steps, last = _count_step(least, column, total, steps, last)
    view[0].column_step = total / steps * math.tau / CLOUD_COLUMNS
    total = steps = 1
    for column in range(0, CLOUD_COLUMNS, 31):
        last = -WIDEST_STEP - 1
        for row in range(ROWS):
            total, steps, last = _count_step(image[row, column], row, total, steps, last)
    view[0].row_step = total / steps / ROWS


@inline
def _count_step(pixel: int, place: int, total: int, steps: int, last: int) -> tuple[int, int, int]:
    counts = (pixel != UNSEEN) & (place - last <= WIDEST_STEP)
    return total + (place - last) * counts, steps + counts, last if pixel == UNSEEN else place


def project_scan(
    beams: Table, bearings: Table, rotation: Table, returns: Table, image: Table, view: Record
) -> int:
    """As `project_cloud` and `draw_cloud`, for a flat scan. Each beam is drawn up to the next."""
    total, steps = 0.0, 0
    for n in range(1, len(beams)):
        if abs(bearings[n] - bearings[n - 1]) <= COARSEST_SCAN:
            total, steps = total + abs(bearings[n] - bearings[n - 1]), steps + 1
    step = max(total / steps, math.tau / SCAN_COLUMNS) if steps else COARSEST_SCAN
    view[0].column_step, view[0].row_step = step, 0.0
    for column in range(SCAN_COLUMNS):
        image[0, column] = UNSEEN
    kept, total = 0, 0.0
    for n in range(len(beams)):
        a, b = math.cos(bearings[n]), math.sin(bearings[n])
        x, y = rotation[0, 0] * a + rotation[0, 1] * b, rotation[1, 0] * a + rotation[1, 1] * b
        level = math.sqrt(x * x + y * y)
        if not level > 0.0:
            continue
        distance, z = beams[n] * level, beams[n] * (rotation[2, 0] * a + rotation[2, 1] * b)
        pixel = NO_RETURN
        if MIN_RANGE < distance < MAX_RANGE and abs(z) < MAX_RANGE:
            pixel = int(distance * PER_METRE + 0.5)
            lower, upper = _halves(x, y, z, distance, 0)
            returns[kept] = np.int64(upper) << 32 | lower
            kept, total = kept + 1, total + distance
        middle, half = (1.0 + turns(x, y)) * SCAN_COLUMNS, step / 2 / math.tau * SCAN_COLUMNS
        for column in range(int(middle - half + 0.25), int(middle + half + 0.75)):
            image[0, column & (SCAN_COLUMNS - 1)] = min(image[0, column & (SCAN_COLUMNS - 1)], pixel)
    view[0].mean_range = total / max(kept, 1)
    return kept


def is_flat(points: Table) -> bool:
    """Whether the returns lie in one plane of the sensor's, and not below it, where the ground would be."""
    low, high = math.inf, -math.inf
    for n in range(len(points)):
        if abs(points[n, 0]) + abs(points[n, 1]) > MIN_RANGE and abs(points[n, 2]) < MAX_RANGE:
            low, high = min(low, points[n, 2]), max(high, points[n, 2])
            if high - low > MIN_RANGE or low < -MIN_RANGE:
                return False
    return True
