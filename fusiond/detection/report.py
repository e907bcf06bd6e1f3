"""Chooses the segments to report, and turns them into the sensor's own frame."""

import math

from fusiond.jit import Table


def report(segments: Table, rotation: Table, columns: Table) -> int:
    """Fills a column of `columns` for each segment reported, in the order of SEGMENT_COLUMNS."""
    count, upright = 0, math.copysign(1.0, rotation[2, 2])
    for segment in segments:
        # Of the background, only what stands free is an obstacle rather than a piece of wall.
        wall = segment.background and not (segment.free_standing or segment.tracked or segment.motion > 0.0)
        if wall or segment.own:
            continue
        for axis in range(3):
            columns[axis, count] = (
                rotation[0, axis] * segment.px + rotation[1, axis] * segment.py + rotation[2, axis] * segment.pz
            )
        columns[3, count], columns[4, count], columns[5, count] = segment.length, segment.width, segment.height
        columns[6, count] = math.nan
        if segment.oriented:  # the direction in the sensor's own plane that has this yaw when seen from above
            cos, sin = upright * math.cos(segment.yaw), upright * math.sin(segment.yaw)
            x, y = rotation[1, 1] * cos - rotation[0, 1] * sin, rotation[0, 0] * sin - rotation[1, 0] * cos
            columns[6, count] = math.atan2(y, x)
        columns[7, count], columns[8, count] = segment.open_ends, segment.motion
        columns[9, count], columns[10, count], columns[11, count] = segment.std_px, segment.std_py, segment.score
        count += 1
    return count
