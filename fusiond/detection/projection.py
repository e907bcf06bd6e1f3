"""Files each return by bearing, range and elevation, and draws the range image."""

import math

import numpy as np

from fusiond.detection.tables import (
    CLOUD_COLUMNS,
    MAX_RANGE,
    MIN_RANGE,
    NO_RETURN,
    PER_METRE,
    RINGS_PER_ROOT_METRE,
    ROWS,
    UNSEEN,
)
from fusiond.jit import Record, Table, inline

f32 = np.float32

BLOCK = 1024  # points levelled at a time, so that they stay in the first-level cache
NOWHERE = -1  # the key of a point that is no return
LOWEST_SLANT = -0.75  # z / (range + |z|) of row 0, 72 degrees down; the last row is 18 degrees up
WIDEST_STEP = 12  # pixels; a wider gap between returns is sky or shadow, not the spacing of beams


@inline
def turns(x: float, y: float) -> float:
    """The bearing as a share of a turn, from 0 to 1. Unlike atan2, this vectorises."""
    small, large = min(abs(x), abs(y)), max(abs(x), abs(y))
    a = small / large
    s = a * a
    # Abramowitz and Stegun 4.4.47, good to 1e-5 rad
    angle = a * (
        f32(0.999866)
        + s * (f32(-0.3302995) + s * (f32(0.180141) + s * (f32(-0.085133) + s * f32(0.0208351))))
    )
    share = angle * f32(1 / math.tau)
    share = f32(0.25) - share if abs(y) > abs(x) else share
    share = f32(0.5) - share if x < 0 else share
    return f32(1) - share if y < 0 else share  # type: ignore[return-value]


@inline
def row_at(distance: float, z: float) -> int:
    slant = z / (distance + abs(z))
    return np.int32(min(max((slant - f32(LOWEST_SLANT)) * f32(ROWS), f32(0)), f32(ROWS - 1)))  # type: ignore[return-value]


@inline
def ring_at(distance: float) -> int:
    return np.int32(np.sqrt(distance) * f32(RINGS_PER_ROOT_METRE))  # type: ignore[return-value]


@inline
def column_of(key: int) -> int:
    return key >> 16


@inline
def ring_of(key: int) -> int:
    return key >> 7 & 511


def project_cloud(
    points: Table, rotation: Table, block: Table, keys: Table, ranges: Table, zs: Table
) -> None:
    """Gives each point its level range, its height, and a key of column, ring and row."""
    xx, xy, xz = f32(rotation[0, 0]), f32(rotation[0, 1]), f32(rotation[0, 2])
    yx, yy, yz = f32(rotation[1, 0]), f32(rotation[1, 1]), f32(rotation[1, 2])
    zx, zy, zz = f32(rotation[2, 0]), f32(rotation[2, 1]), f32(rotation[2, 2])
    for first in range(0, len(points), BLOCK):
        count, start = np.uint64(min(BLOCK, len(points) - first)), np.uint64(first)
        for n in range(count):  # apart, since loads at a stride known only now would not vectorise
            block[n] = points[start + n, 0]
            block[n + np.uint64(BLOCK)] = points[start + n, 1]
            block[n + np.uint64(2 * BLOCK)] = points[start + n, 2]
        for n in range(count):
            a, b, c = block[n], block[n + np.uint64(BLOCK)], block[n + np.uint64(2 * BLOCK)]
            x, y, z = xx * a + xy * b + xz * c, yx * a + yy * b + yz * c, zx * a + zy * b + zz * c
            distance = np.sqrt(x * x + y * y)
            valid = (distance > f32(MIN_RANGE)) & (distance < f32(MAX_RANGE)) & (abs(z) < f32(MAX_RANGE))
            column = np.int32(turns(x, y) * f32(CLOUD_COLUMNS)) & (CLOUD_COLUMNS - 1)
            key = column << 16 | ring_at(distance) << 7 | row_at(distance, z)
            keys[start + n] = key if valid else NOWHERE
            ranges[start + n], zs[start + n] = distance, z


def draw_cloud(keys: Table, ranges: Table, image: Table, view: Record) -> None:
    """Draws the range image, and reads the spacing of the beams from it."""
    for column in range(CLOUD_COLUMNS):
        for row in range(ROWS):
            image[column, row] = UNSEEN
    for n in range(len(keys)):
        if keys[n] != NOWHERE:
            pixel = np.uint32(column_of(keys[n])), np.uint32(keys[n] & (ROWS - 1))
            image[pixel] = min(image[pixel], np.uint16(ranges[n] * f32(PER_METRE)))
    view[0].column_step = _mean_step(image.T, 3) * math.tau / CLOUD_COLUMNS
    view[0].row_step = _mean_step(image, 16) / ROWS


@inline
def _mean_step(lines: Table, stride: int) -> float:
    """Pixels from one return to the next along every `stride`th line."""
    total, steps = 1, 1
    for line in range(0, lines.shape[0], stride):
        last = -WIDEST_STEP - 1
        for n in range(lines.shape[1]):
            seen = lines[line, n] != UNSEEN
            counts = seen & (n - last <= WIDEST_STEP)
            total += (n - last) * counts
            steps += counts
            last = n if seen else last
    return total / steps


def project_scan(
    beams: Table,
    bearings: Table,
    rotation: Table,
    points: Table,
    keys: Table,
    ranges: Table,
    zs: Table,
    image: Table,
) -> None:
    """As `project_cloud` and `draw_cloud`, for a flat scan. Also fills `points`, in the sensor's frame."""
    for column in range(len(image)):
        image[column, 0] = UNSEEN
    for n in range(len(beams)):
        keys[n] = NOWHERE
        a, b = math.cos(bearings[n]), math.sin(bearings[n])
        x, y = rotation[0, 0] * a + rotation[0, 1] * b, rotation[1, 0] * a + rotation[1, 1] * b
        level = math.sqrt(x * x + y * y)
        if not level > 0.0:
            continue
        column, distance = int(turns(x, y) * len(image)) % len(image), beams[n] * level
        pixel = NO_RETURN
        if MIN_RANGE < distance < MAX_RANGE:
            pixel = int(distance * PER_METRE)
            keys[n] = column << 16 | ring_at(distance) << 7
            ranges[n], zs[n] = distance, beams[n] * (rotation[2, 0] * a + rotation[2, 1] * b)
            points[n, 0], points[n, 1], points[n, 2] = beams[n] * a, beams[n] * b, 0.0
        image[column, 0] = min(image[column, 0], pixel)


def is_flat(points: Table) -> bool:
    """Whether the returns lie in one plane of the sensor's, and not below it, where the ground would be."""
    low, high = math.inf, -math.inf
    for n in range(len(points)):
        if abs(points[n, 0]) + abs(points[n, 1]) > MIN_RANGE and abs(points[n, 2]) < MAX_RANGE:
            low, high = min(low, points[n, 2]), max(high, points[n, 2])
            if high - low > MIN_RANGE or low < -MIN_RANGE:
                return False
    return True
