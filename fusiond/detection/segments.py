"""Lists each cluster's hits as a segment, and cuts buildings and hedges into pieces."""

import math

import numpy as np

from fusiond.detection.projection import u32
from fusiond.detection.tables import BACKGROUND, FOREGROUND, PLATFORM
from fusiond.jit import Record, Table, inline, kernel

LONGEST = 19.0  # m; an articulated lorry or bus
WIDEST = 3.5  # m; a lorry with its mirrors, and a margin
TILE = 6.0  # m; pieces are cut along a grid fixed to the world, so that they stay where they are
LEAF, WIRE = 0.03, 0.012  # m² in a cloud and m in a scan: as likely to be litter or noise as an object
PER_RETURN_IN_CLOUD, PER_RETURN_IN_SCAN = 1.5, 1.0  # the most odds that each return gives
SUREST = 4.0  # log odds
TILE_SLOTS = 1 << 10
HOLLOW = 0.7  # m; no vehicle's outline falls back so far behind the line between its ends

CLUSTER = np.dtype(
    [
        *((name, "f8") for name in ("x", "y", "xx", "xy", "yy")),
        *((name, "i4") for name in ("hits", "returns", "segment")),
        ("structure", "?"),
    ],
    align=True,
)


@inline
def _is_structure(cluster: Record) -> bool:
    """Whether the hits spread further than they could on any vehicle."""
    x, y = cluster.x / cluster.hits, cluster.y / cluster.hits
    xx, xy, yy = (
        cluster.xx / cluster.hits - x * x,
        cluster.xy / cluster.hits - x * y,
        cluster.yy / cluster.hits - y * y,
    )
    mean, half_difference = (xx + yy) / 2, math.sqrt(((xx - yy) / 2) ** 2 + xy * xy)
    # Points spread evenly over a length L have the variance L² / 12.
    return bool(mean + half_difference > LONGEST**2 / 12 or mean - half_difference > WIDEST**2 / 12)


def cut_structures(hits: Table, view: Record, clusters: Table, tiles: Table) -> None:
    """Points each hit straight at the first of its cluster or piece, and counts what each of those holds."""
    for n in range(len(hits)):
        hit = hits[n]
        hit.parent = hits[u32(hit.parent)].parent
        cluster = clusters[u32(hit.parent)]
        if hit.parent == n:
            cluster.x = cluster.y = cluster.xx = cluster.xy = cluster.yy = 0.0
            cluster.hits = 0
        x, y = np.float64(hit.x), np.float64(hit.y)
        cluster.x, cluster.y, cluster.hits = cluster.x + x, cluster.y + y, cluster.hits + 1
        cluster.xx, cluster.xy, cluster.yy = cluster.xx + x * x, cluster.xy + x * y, cluster.yy + y * y
    for slot in range(TILE_SLOTS):
        tiles[slot, 0] = -1
    for n in range(len(hits)):
        hit = hits[n]
        if hit.parent == n:
            clusters[n].structure = _is_structure(clusters[n])
        if clusters[u32(hit.parent)].structure and hit.layer == FOREGROUND:
            tile = (math.floor((hit.x + view[0].x) / TILE) & 127) << 7 | math.floor(
                (hit.y + view[0].y) / TILE
            ) & 127
            key = hit.parent << 14 | tile
            slot = (key * 2654435761 >> 16) & (TILE_SLOTS - 1)
            for _ in range(8):  # if the table is that full, the piece is split further
                if tiles[slot, 0] == key or tiles[slot, 0] < 0:
                    break
                slot = (slot + 1) & (TILE_SLOTS - 1)
            if tiles[slot, 0] != key:
                tiles[slot, 0], tiles[slot, 1] = key, n
            hit.parent, clusters[n].structure = tiles[slot, 1], True
        if hit.parent == n:
            clusters[n].hits = clusters[n].returns = 0
        clusters[u32(hit.parent)].hits += 1
        clusters[u32(hit.parent)].returns += hit.count


@inline
def _score(returns: int, distance: float, view: Record) -> float:
    """The log odds that a cluster is an object, from its size and the number of its returns."""
    width = returns * distance * view.column_step
    size = width * distance * view.row_step / LEAF if view.row_step else width / WIRE
    return min(
        math.log(min(size, (PER_RETURN_IN_CLOUD if view.row_step else PER_RETURN_IN_SCAN) * returns)), SUREST
    )


def list_segments(
    hits: Table, clusters: Table, fewest: int, view: Record, segments: Table, members: Table
) -> tuple[int, int]:
    """Makes a segment of each cluster of `fewest` returns or more.

    If there are too many, the smallest are left out. Returns how many were made, and how many left out.
    """
    wanted, sure = -1, fewest  # clusters of `sure` returns all fit; those of `fewest` share the room left
    while True:
        count = 0
        for n in range(len(hits)):
            count += hits[n].parent == n and clusters[n].returns >= sure
        wanted = max(wanted, count)
        if count <= len(segments):
            break
        fewest, sure = sure, sure + (sure + 1) // 2
    room, count, used = len(segments) - count, 0, 0
    for n in range(len(hits)):
        hit = hits[n]
        cluster = clusters[u32(hit.parent)]
        if hit.parent == n and fewest <= cluster.returns < sure:
            cluster.returns, room = cluster.returns if room > 0 else 0, room - 1
        if cluster.returns < fewest:
            continue
        if hit.parent == n:
            cluster.segment, segment = count, segments[count]
            segment.start = segment.stop = used
            segment.structure, segment.background = cluster.structure, hit.layer == BACKGROUND
            segment.score = _score(cluster.returns, hit.range, view[0])
            wall = segment.background and segment.structure
            segment.no_object = hit.layer >= PLATFORM or segment.score < 0.0 or wall
            count, used = count + 1, used + cluster.hits
        segment = segments[cluster.segment]
        members[segment.stop] = n
        segment.stop += 1
    return count, wanted - count


@kernel
def _reverse(members: Table, first: int, stop: int) -> None:
    for n in range((stop - first) // 2):
        members[first + n], members[stop - 1 - n] = members[stop - 1 - n], members[first + n]


@inline
def _start_at_right_end(segment: Record, members: Table, hits: Table, columns: int) -> None:
    """Rotates the members of a segment that lies across bearing 0, to begin after the widest gap."""
    widest = columns + hits[members[segment.start]].column - hits[members[segment.stop - 1]].column
    if 2 * widest > columns:
        return
    first = segment.start
    for n in range(segment.start + 1, segment.stop):
        gap = hits[members[n]].column - hits[members[n - 1]].column
        if gap > widest:
            widest, first = gap, n
    _reverse(members, segment.start, first)
    _reverse(members, first, segment.stop)
    _reverse(members, segment.start, segment.stop)


@inline
def _inner_corner(segment: Record, members: Table, hits: Table) -> int:
    """The member that lies deepest behind the line between the ends, or -1 if the outline is convex."""
    right, last = hits[members[segment.start]], segment.stop - 1
    while last > segment.start and hits[members[last - 1]].column == hits[members[last]].column:
        last -= 1
    dx, dy = hits[members[last]].x - right.x, hits[members[last]].y - right.y
    chord = math.sqrt(dx * dx + dy * dy)
    if chord < 2 * HOLLOW:
        return -1
    corner, deepest, column, previous = -1, HOLLOW * chord, right.column, 0.0
    for n in range(segment.start + 1, last):
        hit = hits[members[n]]
        if hit.column != column:
            depth = (hit.x - right.x) * dy - (hit.y - right.y) * dx
            if min(depth, previous) > deepest:  # one column alone may have gone through a window
                corner, deepest = n, min(depth, previous)
            column, previous = hit.column, depth
    return corner


def split_corners(segments: Table, count: int, members: Table, hits: Table, columns: int, flat: bool) -> int:
    """Splits segments at their inner corners, where one box would cover open floor. Returns the new count."""
    for index in range(count):
        _start_at_right_end(segments[index], members, hits, columns)
    index = 0
    while index < count < len(segments):
        segment = segments[index]
        may_bend = flat or (segment.structure and not segment.no_object)
        corner = _inner_corner(segment, members, hits) if may_bend else -1
        if corner < 0:
            index += 1
            continue
        segment.structure = True
        segments[count] = segment
        segment.stop = segments[count].start = corner
        count += 1
    return count
