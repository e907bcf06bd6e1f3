"""Joins hits into clusters, by the spacing of the beams at their range and by the tracks' boxes."""

import math

from fusiond.detection.projection import turns
from fusiond.jit import Record, Table, inline, kernel

PX, PY, LENGTH, WIDTH, YAW, VX, VY, MOVING = range(8)  # the columns of a track's box

# The widest gap within one object, in m, before the spacing of the beams is added. A flat scan draws an
# unbroken outline; a cloud sees through windows and between limbs.
SCAN_GAP = 0.12
CLOUD_GAP = 0.25
LONGEST_STEP = 3.0  # m between neighbouring beams on a face seen at a glancing angle
BONNET = 1.5  # m; how far a vehicle's next surface up lies behind the one below it
BOX_MARGIN = 0.3  # m; how far a track's predicted box is off
PERSON = 1.2  # m; the longest box of someone on foot
SHOULDERS = 0.45  # m; two people's centres come no closer
WALKING = 0.5  # m/s; a slow walk


def claim_hits(hits: Table, starts: Table, boxes: Table, view: Record, depths: Table) -> None:
    """Gives each hit the track in whose box it lies deepest."""
    columns = len(starts) - 1
    for n in range(len(hits)):
        depths[n] = -BOX_MARGIN
    for index in range(len(boxes)):
        x, y = boxes[index, PX] - view[0].x, boxes[index, PY] - view[0].y
        half_length, half_width = boxes[index, LENGTH] / 2, boxes[index, WIDTH] / 2
        distance, radius = math.sqrt(x * x + y * y), math.sqrt(half_length**2 + half_width**2) + BOX_MARGIN
        if not distance + radius < math.inf:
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
            for n in range(starts[first], starts[first + run]):
                dx, dy = hits[n].x - x, hits[n].y - y
                depth = min(half_length - abs(cos * dx + sin * dy), half_width - abs(cos * dy - sin * dx))
                if depth > depths[n]:
                    depths[n], hits[n].box = depth, index
            first, span = 0, span - run


@inline
def root_of(hits: Table, n: int) -> int:
    while hits[n].parent != n:
        hits[n].parent = hits[hits[n].parent].parent
        n = hits[n].parent
    return n


@kernel
def _distinct(boxes: Table, a: int, b: int) -> bool:
    """Whether two tracks are two objects even where they touch: they move differently, or are two people."""
    if max(boxes[a, MOVING], boxes[b, MOVING]) < 0.5:
        return False
    speed = math.sqrt(max(boxes[a, VX] ** 2 + boxes[a, VY] ** 2, boxes[b, VX] ** 2 + boxes[b, VY] ** 2))
    apart = math.sqrt((boxes[a, PX] - boxes[b, PX]) ** 2 + (boxes[a, PY] - boxes[b, PY]) ** 2)
    if max(boxes[a, LENGTH], boxes[b, LENGTH]) < PERSON and apart > SHOULDERS:
        return True
    slip = math.sqrt((boxes[a, VX] - boxes[b, VX]) ** 2 + (boxes[a, VY] - boxes[b, VY]) ** 2)
    return slip > max(WALKING, speed / 2)


@inline
def join(hits: Table, boxes: Table, a: int, b: int) -> bool:
    """Puts two hits in one cluster, unless they are known to be of different things."""
    if hits[a].background != hits[b].background:
        return False
    if (
        hits[a].box != hits[b].box
        and min(hits[a].box, hits[b].box) >= 0
        and _distinct(boxes, hits[a].box, hits[b].box)
    ):
        return False
    a, b = root_of(hits, a), root_of(hits, b)
    hits[max(a, b)].parent = min(a, b)
    return True


@inline
def _closest_in_range(hits: Table, first: int, stop: int, distance: float) -> int:
    while stop - first > 4:
        middle = (first + stop) >> 1
        if hits[middle].range < distance:
            first = middle
        else:
            stop = middle + 1
    while first + 1 < stop and hits[first + 1].range - distance < distance - hits[first].range:
        first += 1
    return first


@inline
def _link_sideways(
    hits: Table, starts: Table, boxes: Table, n: int, way: int, gap: float, step: float
) -> int:
    """Joins hit `n` to its first neighbour on one side. Returns the next beam's closest hit, or -1."""
    hit, columns = hits[n], len(starts) - 1
    width = hit.range * math.tau / columns  # of a column here, m
    spacing = hit.range * step
    across, along = gap + 1.5 * spacing, gap + 2.5 * spacing
    beside = -1
    for offset in range(1, min(int(across / width) + 1, columns // 8) + 1):
        column = (hit.column + way * offset) & (columns - 1)
        if starts[column] == starts[column + 1]:
            continue
        other = _closest_in_range(hits, starts[column], starts[column + 1], hit.range)
        if beside < 0 and (offset - 1) * width < 1.2 * spacing:
            beside = other
        sideways, radial = (offset - 1) * width / across, (hits[other].range - hit.range) / along
        if sideways * sideways + radial * radial < 1.0 and join(hits, boxes, n, other):
            break
    return beside


def link_hits(hits: Table, starts: Table, boxes: Table, view: Record, anchors: Table) -> None:
    """Joins the hits into a forest, by `parent`. A parent comes before its children."""
    step, flat = view[0].column_step, view[0].row_step == 0.0
    gap = SCAN_GAP if flat else CLOUD_GAP
    for n in range(len(hits)):
        hit = hits[n]
        if n + 1 < starts[hit.column + 1]:
            behind, rise = hits[n + 1].range - hit.range, hits[n + 1].low - hit.high
            # The next beam up lands on the bonnet, windscreen or roof, and goes no higher than a beam or two.
            beam = hit.range * view[0].row_step
            stacked = -beam < rise and hits[n + 1].high - hit.high < gap + 1.5 * beam and behind < BONNET
            if behind < 1.5 * gap + 2.5 * hit.range * step or (stacked and not flat):
                join(hits, boxes, n, n + 1)
        before = _link_sideways(hits, starts, boxes, n, -1, gap, step)
        after = _link_sideways(hits, starts, boxes, n, 1, gap, step)
        if before >= 0 and after >= 0:
            # Three beams that step evenly in range lie on one face, however glancing.
            first, second = hit.range - hits[before].range, hits[after].range - hit.range
            shorter, longer = min(abs(first), abs(second)), max(abs(first), abs(second))
            if first * second > 0.0 and gap < longer < min(
                1.6 * shorter, LONGEST_STEP, 30 * hit.range * step
            ):
                join(hits, boxes, n, before)
                join(hits, boxes, n, after)
    for index in range(len(boxes)):
        anchors[index] = -1
    for n in range(len(hits)):  # shadows and windows cut a moving object into parts that its box still holds
        index = hits[n].box
        if index >= 0 and boxes[index, MOVING] > 0.5 and not hits[n].background:
            if anchors[index] >= 0:
                join(hits, boxes, n, anchors[index])
            anchors[index] = n
