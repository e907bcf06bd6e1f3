"""Fits a box to the sides of a segment that the sensor sees, and finds where the object may go on."""

import math

import numpy as np

from fusiond.detection.free_space import RANGE_NOISE
from fusiond.detection.hits import HEAD_HEIGHT
from fusiond.detection.projection import WIDEST_STEP, f32
from fusiond.detection.tables import SPECK, UNSEEN
from fusiond.jit import Record, Table, inline, kernel

ANGLES = 16  # tried at a time: over a quarter turn, then about the best of those
OUTLINE_POINTS = 40
FACE_NOISE = 0.05  # m; how far the returns from one face of a vehicle stray from a line
AREA_COST = 0.2  # for each point; without it a rounded bumper is fitted as a corner
SHORTEST_FACE = 0.7  # m; anything shorter may be a person, who has no faces
COARSEST_END = 0.6  # m; an end that the beams place less well than this counts as unseen
LEAST_INCIDENCE = 0.12  # rad; paint seen at a smaller angle mirrors many beams away
COS, SIN, LOW_U, HIGH_U, LOW_V, HIGH_V, COST = range(7)
_COARSE = np.arange(ANGLES) * math.pi / 2 / ANGLES
_FINE = (np.arange(ANGLES) - ANGLES // 2) * math.pi / ANGLES**2
_TRIALS = np.array([[np.cos(angles), np.sin(angles)] for angles in (_COARSE, _FINE)], f32)


@kernel
def _best_direction(
    outline: Table, count: int, reach: float, fine: int, cos: float, sin: float, work: Table
) -> tuple[float, float]:
    """The direction of the rectangle whose near sides pass closest to the outline."""
    for k in range(ANGLES):
        work[COS * ANGLES + k] = f32(cos) * _TRIALS[fine, 0, k] - f32(sin) * _TRIALS[fine, 1, k]
        work[SIN * ANGLES + k] = f32(sin) * _TRIALS[fine, 0, k] + f32(cos) * _TRIALS[fine, 1, k]
        work[LOW_U * ANGLES + k] = work[LOW_V * ANGLES + k] = math.inf
        work[HIGH_U * ANGLES + k] = work[HIGH_V * ANGLES + k] = -math.inf
    for n in range(count):
        x, y = outline[n, 0], outline[n, 1]
        for k in range(ANGLES):
            c, s = work[COS * ANGLES + k], work[SIN * ANGLES + k]
            u, v = c * x + s * y, c * y - s * x
            work[LOW_U * ANGLES + k], work[HIGH_U * ANGLES + k] = (
                min(work[LOW_U * ANGLES + k], u),
                max(work[HIGH_U * ANGLES + k], u),
            )
            work[LOW_V * ANGLES + k], work[HIGH_V * ANGLES + k] = (
                min(work[LOW_V * ANGLES + k], v),
                max(work[HIGH_V * ANGLES + k], v),
            )
    per_area = f32(AREA_COST * count / reach)
    for k in range(ANGLES):
        length = work[HIGH_U * ANGLES + k] - work[LOW_U * ANGLES + k]
        work[COST * ANGLES + k] = per_area * length * (work[HIGH_V * ANGLES + k] - work[LOW_V * ANGLES + k])
        # Keep the side nearer to the sensor.
        if work[LOW_U * ANGLES + k] + work[HIGH_U * ANGLES + k] < 0:
            work[LOW_U * ANGLES + k] = work[HIGH_U * ANGLES + k]
        if work[LOW_V * ANGLES + k] + work[HIGH_V * ANGLES + k] < 0:
            work[LOW_V * ANGLES + k] = work[HIGH_V * ANGLES + k]
    for n in range(count):
        x, y = outline[n, 0], outline[n, 1]
        for k in range(ANGLES):
            c, s = work[COS * ANGLES + k], work[SIN * ANGLES + k]
            off = min(
                abs(c * x + s * y - work[LOW_U * ANGLES + k]), abs(c * y - s * x - work[LOW_V * ANGLES + k])
            )
            work[COST * ANGLES + k] += off / (off + f32(4 * FACE_NOISE))  # mirrors and seats count little
    best = 0
    for k in range(ANGLES):
        best = k if work[COST * ANGLES + k] < work[COST * ANGLES + best] else best
    return float(work[COS * ANGLES + best]), float(work[SIN * ANGLES + best])


@kernel
def _is_cut(
    hit: Record, way: int, hits: Table, starts: Table, image: Table, step: float, farthest: float
) -> bool:
    """Whether the beams beside a segment's last hit failed to pass it: blocked, or not sent."""
    rows, columns = image.shape
    sent, slope = False, (hit.low + hit.high) / 2 / hit.range
    beside = int(step * columns / math.tau + 0.5)
    for offset in range(1, 2 * beside + 1):  # two beams, in case one was lost
        column = (hit.column + way * offset) & (columns - 1)
        for n in range(starts[column], starts[column + 1]):
            other = hits[n]
            if other.range > hit.range - RANGE_NOISE:
                break
            if (
                other.parent != hit.parent
                and other.layer != SPECK
                and (rows == 1 or other.high > slope * other.range)
            ):
                return True
        if offset > beside:
            for row in range(hit.row, max(hit.row - 2 * WIDEST_STEP, -1), -1):
                if image[row, column] != UNSEEN:
                    sent = True
                    break
    return bool(not sent or hit.range > farthest - COARSEST_END)


@inline
def _is_open(outward: float, sideways: float, face: float, distance: float, cut: bool, step: float) -> bool:
    """Whether the object may go on past a side `face` wide. Its normal is along and across the beam."""
    if outward < 0.0 and (face > SHORTEST_FACE or outward < -math.sqrt(0.5)):
        return False  # the side itself is seen
    # A far side shows only where the face that leads to it ends, if enough beams meet that face.
    incidence = abs(sideways) - face / 2 / distance
    return cut or (outward > 0.0 and incidence < max(distance * step / COARSEST_END, LEAST_INCIDENCE))


def fit_boxes(
    segments: Table,
    members: Table,
    hits: Table,
    starts: Table,
    image: Table,
    view: Record,
    farthest: float,
    outline: Table,
    work: Table,
) -> None:
    """Sets each segment's box, open ends and noise, in the level frame."""
    for segment in segments:
        if segment.no_object:
            continue
        first = hits[members[segment.start]]
        left = right = members[segment.start]
        low, high, ground = math.inf, -math.inf, math.inf
        columns = 0
        column, reach = -1, 0.0
        for n in range(segment.start, segment.stop):
            hit = hits[members[n]]
            if hit.column != column:
                column, columns = hit.column, columns + 1
                left = members[n]
            # What lies above head height belongs to it only if it reaches that far.
            reaches = hit.high + hit.range * view[0].row_step + 2 * RANGE_NOISE > hit.ground + HEAD_HEIGHT
            low, high, ground = (
                min(low, hit.low),
                max(high, hit.top if reaches else hit.high),
                min(ground, hit.ground),
            )
            reach = max(reach, (hit.x - first.x) ** 2 + (hit.y - first.y) ** 2)
        segment.oriented = reach > SHORTEST_FACE**2 and columns >= 3

        cos, sin = float(hits[left].x + hits[right].x), float(hits[left].y + hits[right].y)
        norm = math.sqrt(cos * cos + sin * sin) + 1e-12
        cos, sin = cos / norm, sin / norm
        if segment.oriented:
            count, column, seen = 0, -1, 0
            for n in range(segment.start, segment.stop):  # the nearest hit of evenly spread columns
                hit = hits[members[n]]
                if hit.column != column:
                    if seen * (OUTLINE_POINTS - 1) >= count * (columns - 1):
                        outline[count, 0], outline[count, 1] = hit.x, hit.y
                        count += 1
                    column, seen = hit.column, seen + 1
            cos, sin = 1.0, 0.0
            for fine in range(2):
                cos, sin = _best_direction(outline, count, reach, fine, cos, sin, work)

        low_u = low_v = math.inf
        high_u = high_v = -math.inf
        for n in range(segment.start, segment.stop):
            hit = hits[members[n]]
            u, v = cos * hit.x + sin * hit.y, cos * hit.y - sin * hit.x
            low_u, high_u, low_v, high_v = min(low_u, u), max(high_u, u), min(low_v, v), max(high_v, v)
        u, v, length, width = (low_u + high_u) / 2, (low_v + high_v) / 2, high_u - low_u, high_v - low_v
        if segment.oriented and width > length:
            cos, sin, u, v, length, width = -sin, cos, v, -u, width, length
        segment.px, segment.py, segment.yaw = cos * u - sin * v, sin * u + cos * v, math.atan2(sin, cos)
        segment.length, segment.width = length, width
        high += 0.5 * first.range * view[0].row_step  # the top lies somewhere below the next beam up
        segment.pz, segment.height = (ground + high) / 2, high - ground if view[0].row_step else math.nan

        distance = math.sqrt(u * u + v * v) + 1e-12
        u, v, spacing = u / distance, v / distance, distance * view[0].column_step
        cut_left = _is_cut(hits[left], 1, hits, starts, image, view[0].column_step, farthest)
        cut_right = _is_cut(hits[right], -1, hits, starts, image, view[0].column_step, farthest)
        segment.free_standing = not (cut_left or cut_right or segment.structure)
        if segment.structure:
            cut_left = cut_right = True
        ends = 0
        for side in range(4):
            sign = 1 - 2 * (side & 1)
            outward, sideways, face = (u, -v, width) if side < 2 else (v, u, length)
            cut = cut_left if sign * sideways > 0.0 else cut_right
            ends |= _is_open(sign * outward, sideways, face, distance, cut, view[0].column_step) << side
        segment.open_ends = ends
        # An end lies anywhere between the last beam that met it and the next.
        segment.std_px = math.sqrt(FACE_NOISE**2 + min(spacing / (abs(v) + 1e-9), COARSEST_END) ** 2 / 12)
        segment.std_py = math.sqrt(FACE_NOISE**2 + min(spacing / (abs(u) + 1e-9), COARSEST_END) ** 2 / 12)
