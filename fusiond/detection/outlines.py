"""Links that only a flat scan needs: a face across a shadow, and one leg to the other."""

import math

from fusiond.detection.clusters import SCAN_GAP, join, root_of
from fusiond.detection.free_space import RANGE_NOISE
from fusiond.jit import Table, inline, kernel

WIDEST_SHADOW = 2.5  # m; wider ones may hide the gap between two vehicles
FACE = 0.8  # m of outline that give its direction; more than a person shows
LEG = 0.25  # m; the widest that a trouser leg looks
STRIDE = 0.7  # m; the longest step of a walk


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
    for n in range(len(hits)):
        for way in (-1, 1):
            if hits[(n + way) % len(hits)].range < hits[n].range - SCAN_GAP:
                other = _across_shadow(hits, n, way, columns, step)
                if other >= 0 and not (0 <= hits[n].box != hits[other].box >= 0 and _both_move(boxes, hits[n].box, hits[other].box)):
                    join(hits, boxes, n, other)


@inline
def _both_move(boxes: Table, a: int, b: int) -> bool:
    return bool(min(boxes[a, 7], boxes[b, 7]) > 0.5)
