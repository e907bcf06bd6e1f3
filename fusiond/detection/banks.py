"""Finds the segments that do not stand upright: banks in the ground, leaves, slivers of hidden things."""

import math

from fusiond.detection.ground import KERB
from fusiond.detection.projection import u32
from fusiond.detection.tables import MOVING, PER_METRE
from fusiond.jit import Record, Table, inline

STEEPEST_BANK = 0.7  # rise over run; loose earth slides at about 35 degrees
LOWEST = 0.45  # m; where beams are closer than this, anything worth a track meets two
SHORTEST_RAIL = 1.0  # m; a longer sliver may be a barrier, or the roof of a hidden car
RUN_ON = 0.02  # of the range: how far one beam's trace on sloping ground shifts from a column to the next


@inline
def _is_upright(segment: Record, members: Table, hits: Table) -> bool:
    front = hits[members[segment.start]]
    for n in range(segment.start, segment.stop):
        hit = hits[members[n]]
        rise = hit.high - front.low if hit.column == front.column else 0.0
        if hit.high - hit.low > KERB or rise > KERB + STEEPEST_BANK * (hit.range - front.range):
            return True
        front = hit
    return False


@inline
def _runs_on(hit: Record, way: int, image: Table, step: float) -> bool:
    """Whether the beam of this hit goes on at the same range beside it. Past an object's edge it jumps."""
    rows, columns = image.shape
    beside = int(step * columns / math.tau + 0.5)
    for row in range(max(hit.row - 1, 0), min(hit.row + 2, rows)):
        for offset in range(2, 2 + beside):  # the very next column may hold the object's own lowest returns
            pixel = image[row, u32((hit.column + way * offset) & (columns - 1))]
            if abs(pixel / PER_METRE - hit.range) < KERB + RUN_ON * hit.range * offset:
                return True
    return False


def mark_banks(
    segments: Table, members: Table, hits: Table, boxes: Table, image: Table, view: Record
) -> None:
    for segment in segments:
        if segment.no_object or _is_upright(segment, members, hits):
            continue
        right, left = hits[members[segment.start]], hits[members[segment.stop - 1]]
        short = (left.x - right.x) ** 2 + (left.y - right.y) ** 2 < SHORTEST_RAIL**2
        tracked = right.box >= 0 and boxes[right.box, MOVING] > 0.5
        sliver = (
            short
            and not tracked
            and right.range * view[0].row_step < LOWEST
            and right.high - right.ground > LOWEST
        )
        step = view[0].column_step
        segment.no_object = sliver or _runs_on(right, -1, image, step) or _runs_on(left, 1, image, step)
