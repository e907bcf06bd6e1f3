"""Chooses the segments to report, and turns them into the sensor's own frame."""

import math

from fusiond.jit import Record, Table, inline

NARROWEST_CAR, LONGEST_VAN, TALLEST_VAN = 1.0, 7.0, 3.0  # m


@inline
def _is_obstacle(segment: Record) -> bool:
    """Whether some of a fixed sensor's background is an object, and not wall between two shadows."""
    parked = segment.width > NARROWEST_CAR and segment.length < LONGEST_VAN and segment.height < TALLEST_VAN
    return bool(segment.free_standing or segment.motion > 1.0 or (parked and not segment.structure))


def report(segments: Table, rotation: Table, columns: Table) -> int:
    """Fills a column of `columns` for each segment reported, in the order of SEGMENT_COLUMNS."""
    count, upright = 0, math.copysign(1.0, rotation[2, 2])
    for segment in segments:
        if segment.no_object or (segment.background and not _is_obstacle(segment)):
            continue
        for axis in range(3):
            columns[axis, count] = (
                rotation[0, axis] * segment.px
                + rotation[1, axis] * segment.py
                + rotation[2, axis] * segment.pz
            )
        columns[3, count], columns[4, count], columns[5, count] = (
            segment.length,
            segment.width,
            segment.height,
        )
        # The direction in the sensor's own plane that has this yaw when seen from above.
        cos, sin = upright * math.cos(segment.yaw), upright * math.sin(segment.yaw)
        x, y = rotation[1, 1] * cos - rotation[0, 1] * sin, rotation[0, 0] * sin - rotation[1, 0] * cos
        columns[6, count] = math.atan2(y, x) if segment.oriented else math.nan
        columns[7, count], columns[8, count], columns[11, count] = (
            segment.open_ends,
            segment.motion,
            segment.score,
        )
        along, across = segment.std_px**2, segment.std_py**2
        share = x * x / (x * x + y * y + 1e-12)  # of the noise along the box that falls on the sensor's x
        columns[9, count] = math.sqrt(across + share * (along - across))
        columns[10, count] = math.sqrt(along + share * (across - along))
        count += 1
    return count
