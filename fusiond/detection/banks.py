"""Finds the segments that are only ground, where it rises faster than the grid allows."""

import math

from fusiond.detection.ground import KERB
from fusiond.detection.projection import u32
from fusiond.detection.tables import PER_METRE
from fusiond.jit import Record, Table, inline

STEEPEST_BANK = 0.7  # rise over run; loose earth slides at about 35 degrees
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


def mark_banks(segments: Table, members: Table, hits: Table, image: Table, view: Record) -> None:
    for segment in segments:
        if not _is_upright(segment, members, hits):
            right, left = hits[members[segment.start]], hits[members[segment.stop - 1]]
            step = view[0].column_step
            segment.no_object |= _runs_on(right, -1, image, step) or _runs_on(left, 1, image, step)
