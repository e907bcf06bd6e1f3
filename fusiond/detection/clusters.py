"""Joins hits into clusters, by the spacing of the beams at their range and by the tracks' boxes."""

import math

from fusiond.detection.projection import f32, turns, u32
from fusiond.detection.tables import FOREGROUND, LENGTH, MOVING, PX, PY, VX, VY, WIDTH, YAW
from fusiond.jit import Record, Table, inline, kernel

# The widest gap within one object, in m, before the spacing of the beams is added. A flat scan draws an
# unbroken outline; a cloud sees through windows and between limbs.
SCAN_GAP = 0.12
CLOUD_GAP = 0.2
BEAMS_ACROSS, BEAMS_ALONG = 1.5, 2.5  # spacings added across the line of sight, and along it
LONGEST_STEP = 3.0  # m between neighbouring beams on a face seen at a glancing angle
GLANCING = 0.035  # rad; a face seen at a smaller angle than this mirrors the beam away
UNEVEN = 1.6  # the most that one such step exceeds the last
BONNET = 1.5  # m; how far a vehicle's next surface up lies behind the one below it
BOX_MARGIN = 0.3  # m; how far a track's predicted box is off
FIT = 0.2  # m; how far a vehicle's own returns lie outside it
PAIR = 1.5  # m across two people abreast
PERSON = 1.2  # m; the longest box of someone on foot
SHOULDERS = 0.45  # m; two people's centres come no closer
RUNNING = 3.0  # m/s
HEADWAY, FURTHEST_AHEAD = 0.12, 1.0  # s and m; what is this close before or behind a vehicle is part of it
FEW_MOVERS = 64  # up to which it pays to skip the boxes that none is near
WALKING = 0.5  # m/s; a slow walk


@inline
def _speed(boxes: Table, index: int) -> float:
    return math.sqrt(boxes[index, VX] ** 2 + boxes[index, VY] ** 2)


@inline
def is_vehicle(boxes: Table, index: int) -> bool:
    """Whether a track moves, and is larger or faster than people on foot."""
    large = max(boxes[index, LENGTH], boxes[index, WIDTH]) > PAIR
    return bool(boxes[index, MOVING] > 0.9 and (large or _speed(boxes, index) > RUNNING))


@inline
def _is_near_mover(boxes: Table, index: int, movers: Table) -> bool:
    """Only then can a box bear on the clusters."""
    if len(movers) > FEW_MOVERS:
        return True
    for other in movers:
        sizes = boxes[index, LENGTH] + boxes[index, WIDTH] + boxes[other, LENGTH] + boxes[other, WIDTH]
        apart = (boxes[index, PX] - boxes[other, PX]) ** 2 + (boxes[index, PY] - boxes[other, PY]) ** 2
        if apart < (sizes / 2 + BONNET + FURTHEST_AHEAD) ** 2:
            return True
    return False


def claim_hits(hits: Table, starts: Table, boxes: Table, view: Record, depths: Table, movers: Table) -> None:
    """Gives each hit the track in whose box it lies deepest, and notes how deep.

    A moving vehicle keeps what lies in its box from a shorter moving track, which can only be a part of it.
    """
    columns, count = len(starts) - 1, 0
    for index in range(len(boxes)):
        movers[count] = index
        count += boxes[index, MOVING] >= 0.5
    for n in range(len(hits)):
        depths[n] = -BOX_MARGIN
    for index in range(len(boxes)):
        x, y = boxes[index, PX] - view[0].x, boxes[index, PY] - view[0].y
        half_length, half_width = boxes[index, LENGTH] / 2, boxes[index, WIDTH] / 2
        if is_vehicle(boxes, index):
            half_length += min(HEADWAY * _speed(boxes, index), FURTHEST_AHEAD)
        distance, radius = math.sqrt(x * x + y * y), math.sqrt(half_length**2 + half_width**2) + BOX_MARGIN
        if not (distance + radius < math.inf and _is_near_mover(boxes, index, movers[:count])):
            continue
        yaw = boxes[index, YAW] if abs(boxes[index, YAW]) < math.inf else 0.0
        cos, sin = math.cos(yaw), math.sin(yaw)
        first, span = 0, columns
        if distance > radius:
            half = math.asin(radius / distance) / math.tau
            first, span = math.floor((turns(x, y) - half) * columns), int(2 * half * columns) + 2
        first &= columns - 1
        while span > 0:  # twice where the box lies across bearing 0
            run = min(span, columns - first)
            for n in range(u32(starts[first]), u32(starts[first + run])):
                dx, dy = hits[n].x - x, hits[n].y - y
                depth = min(half_length - abs(cos * dx + sin * dy), half_width - abs(cos * dy - sin * dx))
                rival, takes = hits[n].box, depth > depths[n]
                if rival >= 0 and min(depth, depths[n]) > -FIT:
                    longer = index if boxes[index, LENGTH] > boxes[rival, LENGTH] else rival
                    if is_vehicle(boxes, longer) and boxes[index + rival - longer, MOVING] > 0.5:
                        takes = longer == index
                if takes:
                    depths[n], hits[n].box = depth, index
            first, span = 0, span - run


@inline
def root_of(hits: Table, n: int) -> int:
    root = hits[u32(hits[u32(n)].parent)].parent
    while hits[u32(root)].parent != root:
        hits[u32(root)].parent = hits[u32(hits[u32(root)].parent)].parent
        root = hits[u32(root)].parent
    return int(root)


@kernel
def _distinct(boxes: Table, a: int, b: int) -> bool:
    """Whether two tracks are two objects even where they touch: they move differently, or are two people."""
    if max(boxes[a, MOVING], boxes[b, MOVING]) < 0.5:
        return False
    speed = max(_speed(boxes, a), _speed(boxes, b))
    apart = math.sqrt((boxes[a, PX] - boxes[b, PX]) ** 2 + (boxes[a, PY] - boxes[b, PY]) ** 2)
    if max(boxes[a, LENGTH], boxes[b, LENGTH]) < PERSON and speed < RUNNING and apart > SHOULDERS:
        return True
    slip = math.sqrt((boxes[a, VX] - boxes[b, VX]) ** 2 + (boxes[a, VY] - boxes[b, VY]) ** 2)
    return slip > max(WALKING, speed / 2)


@inline
def join(hits: Table, boxes: Table, a: int, b: int) -> bool:
    """Puts two hits in one cluster, unless they are known to be of different things."""
    one, other = hits[u32(a)], hits[u32(b)]
    if one.layer != other.layer:
        return False
    if (one.box != other.box) & (min(one.box, other.box) >= 0) and _distinct(boxes, one.box, other.box):
        return False
    a, b = root_of(hits, a), root_of(hits, b)
    one.parent = hits[u32(max(a, b))].parent = min(a, b)
    return True


@inline
def _closest_in_range(hits: Table, first: int, stop: int, distance: float) -> int:
    """A bisection without branches on the data, which could not be predicted."""
    count = stop - first
    while count > 1:
        middle = first + (count >> 1)
        beyond = hits[u32(middle - 1)].range + hits[u32(middle)].range < distance + distance
        first, count = middle if beyond else first, count - (count >> 1)
    return first


@inline
def _link_sideways(
    hits: Table, starts: Table, boxes: Table, n: int, way: int, gap: float, step: float
) -> tuple[int, int]:
    """Joins hit `n` to its first neighbour on one side. Returns that and the next beam's nearest, or -1."""
    hit, columns = hits[u32(n)], len(starts) - 1
    width, spacing = hit.range * f32(math.tau / columns), hit.range * step  # m between columns and beams here
    across, along = gap + f32(BEAMS_ACROSS) * spacing, gap + f32(BEAMS_ALONG) * spacing
    beside, sideways, silent = -1, f32(0), True
    for offset in range(1, columns // 8):
        column = u32((hit.column + way * offset) & (columns - 1))
        if starts[column] != starts[column + u32(1)]:
            other = _closest_in_range(hits, starts[column], starts[column + u32(1)], hit.range)
            beside = other if (beside < 0) & (sideways < f32(1.2) * spacing) else beside
            radial = hits[u32(other)].range - hit.range
            a, b, c = sideways * along, radial * across, along * across
            # Within the ellipse, or on a slanting face that has lost the beams in between.
            near = a * a + b * b < c * c or (silent and abs(radial) < gap + f32(BEAMS_ALONG) * sideways)
            if near and join(hits, boxes, n, other):
                return other, beside
            silent = False
        sideways += width
        if sideways >= across:
            break
    return -1, beside


def link_hits(hits: Table, starts: Table, boxes: Table, view: Record, sides: Table) -> None:
    """Joins neighbouring hits into a forest, by `parent`. A parent comes before its children."""
    step, row_step = f32(view[0].column_step), f32(view[0].row_step)
    gap = f32(CLOUD_GAP if row_step else SCAN_GAP)
    for n in range(len(hits)):
        sides[n, 1] = -1
    for n in range(len(hits)):
        hit, front = hits[n], hits[u32(max(n - 1, 0))]
        behind, beam = hit.range - front.range, hit.range * row_step
        # The next beam up lands on the bonnet, windscreen or roof, and goes no higher than a beam or two.
        stacked = (hit.low - front.high > -beam) & (hit.high - front.high < gap + f32(1.5) * beam)
        stacked &= (behind < f32(BONNET)) & (row_step > 0)
        close = stacked | (behind < f32(1.5) * gap + f32(BEAMS_ALONG) * hit.range * step)
        follows = (front.column == hit.column) & close & (n > 0) and join(hits, boxes, n, n - 1)
        joined, beside = _link_sideways(hits, starts, boxes, n, -1, gap, step)
        sides[n, 0], sides[n, 1] = -1 if follows else beside, n if follows else sides[n, 1]
        if joined >= 0:
            sides[u32(joined), 1] = n
    # The other way, only the front of each run in a column looks, and only if nothing has found it.
    for n in range(len(hits)):
        hit, before, after = hits[n], sides[n, 0], sides[n, 1]
        if after < 0:
            after = _link_sideways(hits, starts, boxes, n, 1, gap, step)[1]
        # Three beams that step evenly in range lie on one face, however glancing.
        first, second = (
            hit.range - hits[u32(max(before, 0))].range,
            hits[u32(max(after, 0))].range - hit.range,
        )
        shorter, longer = min(abs(first), abs(second)), max(abs(first), abs(second))
        longest = min(f32(UNEVEN) * shorter, f32(LONGEST_STEP), hit.range * step * f32(1 / GLANCING))
        if (min(before, after) >= 0) & (first * second > 0) & (gap < longer) & (longer < longest):
            join(hits, boxes, n, before)
            join(hits, boxes, n, after)


def link_within_boxes(hits: Table, boxes: Table, depths: Table, anchors: Table) -> None:
    """Shadows and windows cut a moving vehicle into parts that its track's box still holds."""
    for index in range(len(boxes)):
        anchors[index] = -1
    for n in range(len(hits)):
        index = hits[n].box
        if index >= 0 and depths[n] > -FIT and is_vehicle(boxes, index) and hits[n].layer == FOREGROUND:
            if anchors[index] >= 0:
                join(hits, boxes, n, anchors[index])
            anchors[index] = n
