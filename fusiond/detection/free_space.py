"""Evidence of motion: a return where beams used to pass, or beams that pass where there was a return."""

import math

import numpy as np

from fusiond.detection.projection import row_at, turns
from fusiond.detection.tables import MIN_RANGE, NO_RETURN, PER_METRE, UNSEEN
from fusiond.jit import Record, Table, inline, kernel

LAGS = (0.2, 0.4, 0.8, 1.6)  # s; the earlier views that a message is compared with
RANGE_NOISE = 0.08  # m; about three standard deviations of a lidar's range
STAMP_ERROR = 0.04  # s; a sweep takes about 0.1 s and has one stamp
DRIFT = 0.02  # of odometry, for each metre driven
HALF_BAND = 0.15  # m above and below a hit in which beams are looked for
FASTEST = 60.0  # m/s
SAMPLES = 12  # hits asked about in each segment

# The share of hits that seem to have moved, on what moves and on what does not (leaves, glass, edges).
SHARE_MOVING, SHARE_STILL = 0.7, 0.06
INDEPENDENT = 3.0  # a segment's hits share their errors, and count as no more than this many


@kernel
def nearest_return(image: Table, x: float, y: float, z: float, slack: float, step: float) -> int:
    """The least pixel among the beams that passed within `slack` metres of a point, or next to it."""
    columns, rows = image.shape
    distance = max(math.sqrt(x * x + y * y), MIN_RANGE)
    middle, half = turns(x, y + 1e-9) * columns, min((slack / distance + step) / math.tau, 1 / 16) * columns
    first, last = math.floor(middle - half + 0.5), math.floor(middle + half - 0.5)
    low = high = 0
    if rows > 1:
        low, high = row_at(distance, z - HALF_BAND), row_at(distance, z + HALF_BAND)
        # Between sparse beams, the one below is the one that would have met whatever stands here.
        lowest = max(low - 8, 0)
        while (
            low > lowest
            and min(
                image[first & (columns - 1), low],
                image[int(middle) & (columns - 1), low],
                image[last & (columns - 1), low],
            )
            == UNSEEN
        ):
            low -= 1
    least = np.uint16(UNSEEN)
    for column in range(first, last + 1):
        for row in range(low, high + 1):
            least = min(least, image[np.uint32(column & (columns - 1)), np.uint32(row)])
    return int(least)


@inline
def _pose_error(now: Record, then: Record) -> tuple[float, float]:
    """How far a still point may seem to shift between two views: in m, and in rad about the sensor."""
    driven = math.sqrt((now.x - then.x) ** 2 + (now.y - then.y) ** 2)
    shift = RANGE_NOISE + DRIFT * driven + STAMP_ERROR * max(now.speed, then.speed)
    return shift, STAMP_ERROR * max(now.turn_rate, then.turn_rate)


@kernel
def _has_moved(hit: Record, images: Table, views: Table, current: int, earlier: Table) -> tuple[float, float]:
    """How strongly the views speak for this hit's having moved, and for its having stayed, each up to 1."""
    now = views[current]
    moved = stayed = last_speed = 0.0
    for slot in earlier:
        then = views[slot]
        x, y, z = hit.x + now.x - then.x, hit.y + now.y - then.y, (hit.low + hit.high) / 2 + now.z - then.z
        distance = max(math.sqrt(x * x + y * y), MIN_RANGE)
        shift, turn = _pose_error(now, then)
        slack, margin = shift + turn * distance, shift + RANGE_NOISE + 0.01 * distance
        pixel = nearest_return(images[slot], x, y, z, slack, then.column_step)
        if pixel == UNSEEN:
            continue
        if pixel == NO_RETURN:  # open space, or a surface too dark to answer
            moved = max(moved, 0.5)
            continue
        if pixel / PER_METRE > distance + margin:
            moved, stayed = 1.0, 0.0
            continue
        ahead = distance - nearest_return(images[slot], x, y, z, 0.0, then.column_step) / PER_METRE
        if abs(ahead) < margin:
            # Here before and gone in between is something thin that the beams often miss.
            moved, stayed = moved / 2, 1.0
        elif 0.0 < ahead < FASTEST * (now.t - then.t):
            # Hidden then. What hid it was the thing itself if that has gone, and at a steady speed.
            share, speed = 1.0 - ahead / distance, ahead / (now.t - then.t)
            x, y, z = x * share + then.x - now.x, y * share + then.y - now.y, z * share + then.z - now.z
            beyond = nearest_return(images[current], x, y, z, shift, now.column_step)
            if beyond != UNSEEN and beyond / PER_METRE > math.sqrt(x * x + y * y) + margin:
                if 0.7 * last_speed < speed < 1.4 * last_speed:
                    moved, stayed = 1.0, 0.0
                last_speed = speed
    return moved, stayed


def weigh_motion(
    segments: Table, members: Table, hits: Table, images: Table, views: Table, current: int, earlier: Table
) -> None:
    """Sets each segment's `motion`. `earlier` lists the slots of the views to compare with, newest first."""
    for segment in segments:
        count = segment.stop - segment.start
        samples = min(count, SAMPLES)
        moved = stayed = 0.0
        for n in range(samples):
            hit = hits[members[segment.start + (2 * n + 1) * count // (2 * samples)]]
            for_moved, for_stayed = _has_moved(hit, images, views, current, earlier)
            moved, stayed = moved + for_moved, stayed + for_stayed
        ratio = moved * math.log(SHARE_MOVING / SHARE_STILL) + stayed * math.log(
            (1 - SHARE_MOVING) / (1 - SHARE_STILL)
        )
        segment.motion = ratio / (1.0 + (samples - 1) / INDEPENDENT)
