"""Finds lone returns from rain, snow and dust, which would hide free space and tie objects together."""

import math

from fusiond.detection.projection import u32
from fusiond.detection.tables import PER_METRE, ROWS, SPECK, UNSEEN
from fusiond.jit import Record, Table, inline

SURFACE = 0.25  # m in range, within which the next beam has met the same thing
FARTHEST_SPECK = 25.0  # m; a drop further off is too faint to answer


@inline
def _is_alone(hit: Record, image: Table, columns: int, rows: int) -> bool:
    """Whether no return within so many columns and rows is at the hit's range."""
    for row in range(max(hit.row - rows, 0), min(hit.row + rows + 1, ROWS)):
        for offset in range(-columns, columns + 1):
            pixel = image[u32(row), u32((hit.column + offset) & (image.shape[1] - 1))]
            if abs(pixel / PER_METRE - hit.range) < SURFACE and (offset != 0 or row != hit.row):
                return False
    return True


def mark_specks(hits: Table, image: Table, view: Record) -> None:
    """Sets a cloud's lone hits apart, and takes them out of its range image."""
    columns = int(view[0].column_step * image.shape[1] / math.tau + 0.9)
    rows = int(view[0].row_step * ROWS + 0.9)
    for hit in hits:
        if (hit.count == 1) & (hit.range < FARTHEST_SPECK) and _is_alone(hit, image, columns, rows):
            hit.layer = SPECK
            if abs(image[hit.row, hit.column] / PER_METRE - hit.range) < SURFACE:
                image[hit.row, hit.column] = UNSEEN
