"""Evidence of motion: a return where beams used to pass, or beams that pass where there was a return."""

import math

import numpy as np

from fusiond.detection.projection import WIDEST_STEP, f32, row_at, slope_of, turns, u32
from fusiond.detection.tables import MIN_RANGE, NO_RETURN, PER_METRE, ROWS, UNSEEN
from fusiond.jit import Record, Table, inline, kernel

LAGS = (0.2, 0.4, 0.8, 1.6)  # s; the earlier views that a message is compared with
FIRST_ASKED = 2  # of those
RANGE_NOISE = 0.08  # m; about three standard deviations of a lidar's range
RANGE_SHARE = 0.004  # of the range, added to that: a pixel's width
STROLL = 0.8  # m/s; a view shows that something has stayed only if it would have shown this speed
STAMP_ERROR = 0.04  # s; a sweep takes about 0.1 s and has one stamp
SKEW = 0.015  # s by which a point's moment within the sweep differs between two views
DRIFT = 0.02  # of odometry, for each metre driven
DEPTH = 0.15  # m below a point in which beams are looked for
FASTEST = 60.0  # m/s
SILENCE = 0.5  # the most that a beam without a return counts, beside one that went on to something further
SAME_ASPECT = 0.1  # rad by which the view of a surface may change before it answers differently
STEADY = 1.3  # the factor within which two estimates of one speed agree
SAMPLES = 9  # hits asked about in a segment; a third of them if those agree

# The share of hits that seem to have moved, on what moves and on what does not (leaves, glass, edges).
SHARE_MOVING, SHARE_STILL = 0.7, 0.06
FULL_SCORE = 5.0  # a segment of a lower score is small enough for beams to miss it by chance
FOR_STRUCTURE = 2.0  # log odds; of things larger than a lorry, only trams and ships move
INDEPENDENT = 3.0  # a segment's hits share their errors, and count as no more than this many
_FOR_MOVED = math.log(SHARE_MOVING / SHARE_STILL)
_FOR_STAYED = math.log((1 - SHARE_MOVING) / (1 - SHARE_STILL))
_ORDER = np.array([0, 4, 8, 2, 6, 1, 3, 5, 7])  # the ends and the middle first


@inline
def _pixel_of(image: Table, x: float, y: float, z: float, distance: float) -> tuple[float, int, int]:
    """A point's column, with its fraction and a turn added; its row; and the row DEPTH below it."""
    column = (f32(1) + turns(f32(x), f32(y))) * f32(image.shape[1])
    last = len(image) - 1
    return column, min(row_at(f32(distance), f32(z)), last), min(row_at(f32(distance), f32(z - DEPTH)), last)


@inline
def _least_beside(image: Table, column: float, high: int, low: int, step: float) -> tuple[int, int]:
    """The nearest return beside a column, in up to three beams from row `high` to `low`, and its row.

    Between sparse beams it goes on down: the beam below is the one that would have met whatever stands there.
    """
    mask, half = image.shape[1] - 1, f32(step * image.shape[1] / math.tau / 2)
    right, middle, left = (
        u32(int(column - half) & mask),
        u32(int(column) & mask),
        u32(int(column + half) & mask),
    )
    least, beams = UNSEEN * ROWS, 0
    for row in range(high, max(low - WIDEST_STEP, -1), -1):
        in_row = min(image[u32(row), right], image[u32(row), middle], image[u32(row), left])
        least, beams = min(least, int(in_row) * ROWS + row), beams + (in_row != UNSEEN)
        if (beams > 0) & (row <= low) | (beams == 3):
            break
    return least // ROWS, least % ROWS


@kernel
def nearest_return(image: Table, x: float, y: float, z: float, slack: float, step: float) -> int:
    """The least pixel among the beams that passed within `slack` metres of a point, or next to it."""
    distance = max(math.sqrt(x * x + y * y), MIN_RANGE)
    column, high, low = _pixel_of(image, x, y, z, distance)
    least = _least_beside(image, column, high, low, step)[0]
    stride = 2 * step * image.shape[1] / math.tau  # columns that one look covers
    half = min(slack / distance / math.tau, 1 / 16) * image.shape[1]
    while half > 0.0 and least > distance * PER_METRE:  # once something is nearer, the answer is known
        for way in (-1.0, 1.0):
            least = min(least, _least_beside(image, column + way * half, high, low, step)[0])
        half -= stride
    return least


@inline
def _pose_error(now: Record, then: Record) -> tuple[float, float]:
    """How far a still point may seem to shift between two views: in m, and in rad about the sensor."""
    driven = math.sqrt((now.x - then.x) ** 2 + (now.y - then.y) ** 2)
    # A wrong stamp moves both views alike, so only a change of speed or of turn shows it.
    change = math.sqrt((now.vx - then.vx) ** 2 + (now.vy - then.vy) ** 2)
    speed, yaw_rate = math.sqrt(now.vx**2 + now.vy**2), max(abs(now.yaw_rate), abs(then.yaw_rate))
    shift = RANGE_NOISE + (DRIFT + STAMP_ERROR * yaw_rate) * driven + STAMP_ERROR * change + SKEW * speed
    return shift, STAMP_ERROR * abs(now.yaw_rate - then.yaw_rate) + SKEW * yaw_rate


@inline
def _silence(now: Record, then: Record, distance: float) -> float:
    """How much a beam without a return says for open space, rather than a surface too dark to answer.

    A surface that answers now would have then, from the same place or from well within the sensor's reach.
    """
    driven = math.sqrt((now.x - then.x) ** 2 + (now.y - then.y) ** 2)
    doubt = min(driven / (SAME_ASPECT * distance), distance / (then.mean_range + MIN_RANGE), 1.0)
    return float(SILENCE * (1.0 - doubt))


@kernel
def _has_moved(hit: Record, images: Table, views: Table, current: int, earlier: Table) -> tuple[float, float]:
    """How strongly the views speak for this hit's having moved, and for its having stayed, each up to 1."""
    now, height = views[current], (hit.low + hit.high) / 2
    moved = stayed = last_speed = 0.0
    # Most things are still, and one look well back shows it: that view is asked first, and again in its turn.
    for n in range(-1 if len(earlier) > FIRST_ASKED else 0, len(earlier)):
        slot = earlier[n if n >= 0 else FIRST_ASKED]
        then = views[slot]
        x, y, z = hit.x + now.x - then.x, hit.y + now.y - then.y, height + now.z - then.z
        distance = max(math.sqrt(x * x + y * y), MIN_RANGE)
        shift, turn = _pose_error(now, then)
        margin = shift + RANGE_NOISE + RANGE_SHARE * distance
        column, high, low = _pixel_of(images[slot], x, y, z, distance)
        pixel, row = _least_beside(images[slot], column, high, low, then.column_step)
        ahead = distance - pixel / PER_METRE
        if n < 0:
            if abs(ahead) <= min(margin, STROLL * (now.t - then.t) - margin):
                return 0.0, 1.0
        elif ahead < -margin and pixel != UNSEEN:  # free, if the beams round about agree
            pixel = nearest_return(images[slot], x, y, z, shift + turn * distance, then.column_step)
            if pixel == NO_RETURN:
                moved = max(moved, _silence(now, then, distance))
            elif pixel / PER_METRE > distance + margin:
                moved, stayed = 1.0, 0.0
        elif abs(ahead) <= margin:
            # Here before and gone in between is something thin that the beams often miss.
            sure = min(max((STROLL * (now.t - then.t) - abs(ahead)) / margin, 0.0), 1.0)
            moved, stayed, last_speed = moved * (1.0 - sure / 2), max(stayed, sure), ahead / (now.t - then.t)
        elif 0.0 < ahead < FASTEST * (now.t - then.t):
            # Hidden then. What hid it was the thing itself if that has gone, and at a steady speed.
            share, speed = 1.0 - ahead / distance, ahead / (now.t - then.t)
            if last_speed / STEADY < speed < last_speed * STEADY:
                x, y = x * share + then.x - now.x, y * share + then.y - now.y
                z = slope_of(row) * (distance - ahead) + then.z - now.z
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
        samples = 0 if segment.no_object else min(count, SAMPLES)
        moved = stayed = 0.0
        asked = 0
        for n in _ORDER:
            if n < samples:
                hit = hits[members[segment.start + (2 * n + 1) * count // (2 * samples)]]
                for_moved, for_stayed = _has_moved(hit, images, views, current, earlier)
                moved, stayed, asked = moved + for_moved, stayed + for_stayed, asked + 1
                still = not moved and (stayed > 1 or segment.background or segment.structure)
                if asked == SAMPLES // 3 and (still or moved == asked):
                    break
        ratio = moved * _FOR_MOVED + stayed * _FOR_STAYED
        ratio *= min(0.25 + segment.score / FULL_SCORE, 1.0)
        segment.motion = ratio / (1.0 + (asked - 1) / INDEPENDENT) - FOR_STRUCTURE * segment.structure
