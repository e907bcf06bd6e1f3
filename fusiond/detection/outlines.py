"""Links that only a flat scan needs: a face across a shadow, and one leg to the other."""

import math

from fusiond.detection.clusters import SCAN_GAP, join, root_of
from fusiond.detection.free_space import RANGE_NOISE
from fusiond.detection.tables import FOREGROUND, LENGTH, MOVING, PX, PY
from fusiond.jit import Table, inline, kernel

WIDEST_SHADOW = 2.5  # m; wider ones may hide the gap between two vehicles
FACE = 0.8  # m of outline that give its direction; more than a person shows
LEG = 0.25  # m; the widest that a trouser leg looks
STRIDE = 0.7  # m; the longest step of a walk
NEIGHBOURS = 6  # legs on each side, in the order of bearing, among which the other one is looked for


@inline
def _apart(hits: Table, a: int, b: int) -> float:
    return math.sqrt((hits[a].x - hits[b].x) ** 2 + (hits[a].y - hits[b].y) ** 2)


@kernel
def _across_shadow(hits: Table, end: int, way: int, columns: int, step: float) -> int:
    """The hit at which the face that stops at `end` comes out from behind something nearer, or -1."""
    count, root, back = len(hits), root_of(hits, end), end
    for _ in range(min(count, columns // 8)):
        back = (back - way) % count
        if root_of(hits, back) != root:
            return -1
        if _apart(hits, back, end) > FACE:
            break
    length = _apart(hits, back, end)
    if length <= FACE:
        return -1
    cos, sin = (hits[end].x - hits[back].x) / length, (hits[end].y - hits[back].y) / length
    depth = hits[end].x * sin - hits[end].y * cos  # of the face's line from the sensor, signed
    n = end
    for shaded in range(min(count, columns // 8)):
        last, n = n, (n + way) % count
        if (way * (hits[n].column - hits[last].column)) % columns * math.tau / columns > 3.5 * step:
            return -1  # beams that met nothing
        along = (hits[n].x - hits[end].x) * cos + (hits[n].y - hits[end].y) * sin
        before = (depth - (hits[n].x * sin - hits[n].y * cos)) * math.copysign(1.0, depth)
        if before < SCAN_GAP + RANGE_NOISE * min(abs(along), WIDEST_SHADOW):
            on_face = -before < SCAN_GAP + RANGE_NOISE * along and 0.0 < along < WIDEST_SHADOW
            return n if shaded and on_face else -1
    return -1


def bridge_shadows(hits: Table, boxes: Table, columns: int, step: float) -> None:
    """Joins the parts of one straight face on either side of a shadow, unless each has a track of its own."""
    for n in range(len(hits)):
        for way in (-1, 1):
            if hits[(n + way) % len(hits)].range < hits[n].range - SCAN_GAP:
                other = _across_shadow(hits, n, way, columns, step)
                if other >= 0 and not _in_line(boxes, hits[n].box, hits[other].box):
                    join(hits, boxes, n, other)


@inline
def _in_line(boxes: Table, a: int, b: int) -> bool:
    """Whether two tracks are one behind the other, with a gap between their boxes."""
    if a == b or min(a, b) < 0 or min(boxes[a, MOVING], boxes[b, MOVING]) < 0.5:
        return False
    apart = math.sqrt((boxes[a, PX] - boxes[b, PX]) ** 2 + (boxes[a, PY] - boxes[b, PY]) ** 2)
    return bool(apart > (boxes[a, LENGTH] + boxes[b, LENGTH]) / 2)


def pair_legs(hits: Table, boxes: Table, reaches: Table, legs: Table) -> None:
    """Joins two clusters as thin as legs that are within a stride and each other's nearest."""
    for n in range(len(hits)):
        root, reaches[n] = root_of(hits, n), -1.0
        if root != n:
            reaches[root] = max(reaches[root], _apart(hits, n, root))
    count = 0
    for n in range(len(hits)):
        if 0.0 <= reaches[n] < LEG and hits[n].layer == FOREGROUND:
            legs[count, 0], count = n, count + 1
    for leg in range(count):
        nearest, legs[leg, 1] = STRIDE, -1
        for offset in range(-NEIGHBOURS, NEIGHBOURS + 1):
            other = (leg + offset) % count
            apart = _apart(hits, legs[leg, 0], legs[other, 0])
            if other != leg and apart < nearest:
                nearest, legs[leg, 1] = apart, other
    for leg in range(count):
        other = legs[leg, 1]
        if other > leg and legs[other, 1] == leg:
            join(hits, boxes, legs[leg, 0], legs[other, 0])
