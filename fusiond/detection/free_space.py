"""Evidence of motion: a return where beams used to pass, or beams that pass where there was a return."""

import math

import numpy as np

from fusiond.detection.projection import WIDEST_STEP, f32, i32, row_at, turns, u32
from fusiond.detection.tables import MIN_RANGE, NO_RETURN, PER_METRE, UNSEEN
from fusiond.jit import Record, Table, inline, kernel

LAGS = (0.2, 0.4, 0.8, 1.6)  # s; the earlier views that a message is compared with
RANGE_NOISE = 0.08  # m; about three standard deviations of a lidar's range
RANGE_SHARE = 0.01  # of the range, added to that: a hit stands for a ring, which deepens with range
STAMP_ERROR = 0.04  # s; a sweep takes about 0.1 s and has one stamp
DRIFT = 0.02  # of odometry, for each metre driven
DEPTH = 0.15  # m below a point in which beams are looked for
FASTEST = 60.0  # m/s
STEADY = 1.4  # the factor within which two estimates of one speed agree
SAMPLES = 9  # hits asked about in a segment; a third of them if those have plainly stayed

# The share of hits that seem to have moved, on what moves and on what does not (leaves, glass, edges).
SHARE_MOVING, SHARE_STILL = 0.7, 0.06
INDEPENDENT = 3.0  # a segment's hits share their errors, and count as no more than this many
_FOR_MOVED = math.log(SHARE_MOVING / SHARE_STILL)
_FOR_STAYED = math.log((1 - SHARE_MOVING) / (1 - SHARE_STILL))
_ORDER = np.array([0, 4, 8, 2, 6, 1, 3, 5, 7])  # the ends and the middle first


@inline
def _least(image: Table, column: float, half: float, high: int, low: int) -> int:
    """The least pixel within `half` columns, in up to three beams from row `high` down to `low`.

    Between sparse beams it goes on down: the beam below is the one that would have met whatever stands there.
    """
    columns = image.shape[1]
    first = int(column - half + 0.5 + columns)
    count, least, beams = u32(max(int(column + half + 0.5 + columns) - first, 1)), np.uint16(UNSEEN), 0
    for row in range(high, max(low - WIDEST_STEP, -1), -1):
        in_row = np.uint16(UNSEEN)
        for n in range(count):
            in_row = min(in_row, image[u32(row), u32((first + n) & (columns - 1))])
        least, beams = min(least, in_row), beams + (in_row != UNSEEN)
        if (beams > 0) & (row <= low) | (beams == 3):
            break
    return int(least)


@kernel
def nearest_return(image: Table, x: float, y: float, z: float, slack: float, step: float) -> int:
    """The least pixel among the beams that passed within `slack` metres of a point, or next to it."""
    rows, columns = image.shape
    distance = max(np.sqrt(f32(x * x + y * y)), f32(MIN_RANGE))
    half = min((slack / distance + step) * (1 / math.tau), 1 / 16) * columns
    high, low = (row_at(distance, f32(z)), row_at(distance, f32(z - DEPTH))) if rows > 1 else (i32(0), i32(0))
    return _least(image, turns(f32(x), f32(y)) * columns, half, high, low)


@inline
def _pose_error(now: Record, then: Record) -> tuple[float, float]:
    """How far a still point may seem to shift between two views: in m, and in rad about the sensor."""
    driven = math.sqrt((now.x - then.x) ** 2 + (now.y - then.y) ** 2)
    shift = RANGE_NOISE + DRIFT * driven + STAMP_ERROR * max(now.speed, then.speed)
    return shift, STAMP_ERROR * max(now.turn_rate, then.turn_rate)


@kernel
def _has_moved(hit: Record, images: Table, views: Table, current: int, earlier: Table) -> tuple[float, float]:
    """How strongly the views speak for this hit's having moved, and for its having stayed, each up to 1."""
    now, height = views[current], (hit.low + hit.high) / 2
    moved = stayed = last_speed = 0.0
    for slot in earlier:
        then = views[slot]
        x, y, z = hit.x + now.x - then.x, hit.y + now.y - then.y, height + now.z - then.z
        distance = max(math.sqrt(x * x + y * y), MIN_RANGE)
        shift, turn = _pose_error(now, then)
        margin = shift + RANGE_NOISE + RANGE_SHARE * distance
        pixel = nearest_return(images[slot], x, y, z, 0.0, then.column_step)
        ahead = distance - pixel / PER_METRE
        if ahead < -margin and pixel != UNSEEN:  # free, if the beams round about agree
            pixel = nearest_return(images[slot], x, y, z, shift + turn * distance, then.column_step)
            if pixel == NO_RETURN:  # open space, or a surface too dark to answer
                moved = max(moved, 0.5)
            elif pixel / PER_METRE > distance + margin:
                moved, stayed = 1.0, 0.0
        elif abs(ahead) <= margin:
            # Here before and gone in between is something thin that the beams often miss.
            moved, stayed = moved / 2, 1.0
        elif 0.0 < ahead < FASTEST * (now.t - then.t):
            # Hidden then. What hid it was the thing itself if that has gone, and at a steady speed.
            share, speed = 1.0 - ahead / distance, ahead / (now.t - then.t)
            if last_speed / STEADY < speed < last_speed * STEADY:
                x, y, z = x * share + then.x - now.x, y * share + then.y - now.y, z * share + then.z - now.z
                beyond = nearest_return(images[current], x, y, z, shift, now.column_step)
                if beyond != UNSEEN and beyond / PER_METRE > math.sqrt(x * x + y * y) + margin:
                    moved, stayed = 1.0, 0.0
            last_speed = speed
    return moved, stayed


def weigh_motion(
    segments: Table, members: Table, hits: Table, images: Table, views: Table, current: int, earlier: Table
) -> None:
    """Sets each segment's `motion`. `earlier` lists the slots of the views to compare with, newest first."""
    for segment in segments:
        count = segment.stop - segment.start
        samples = 0 if segment.background and segment.structure else min(count, SAMPLES)
        moved = stayed = 0.0
        asked = 0
        for n in _ORDER:
            if n < samples:
                hit = hits[members[segment.start + (2 * n + 1) * count // (2 * samples)]]
                for_moved, for_stayed = _has_moved(hit, images, views, current, earlier)
                moved, stayed, asked = moved + for_moved, stayed + for_stayed, asked + 1
                if asked == SAMPLES // 3 and not moved and (stayed > 1 or segment.background or segment.structure):
                    break
        ratio = moved * _FOR_MOVED + stayed * _FOR_STAYED
        segment.motion = ratio / (1.0 + (asked - 1) / INDEPENDENT)
