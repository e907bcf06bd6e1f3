"""Lists each cluster's hits as a segment, and cuts buildings and hedges into pieces."""

import math

import numpy as np

from fusiond.jit import Record, Table, inline

LONGEST = 19.0  # m; an articulated lorry or bus
WIDEST = 3.5  # m; a lorry with its mirrors, and a margin
TILE = 6.0  # m; pieces are cut along a grid fixed to the world, so that they stay where they are
TILE_SLOTS = 1 << 12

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
        hit.parent = hits[hit.parent].parent
        cluster = clusters[hit.parent]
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
        if clusters[hit.parent].structure and not hit.background:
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
        clusters[hit.parent].hits += 1
        clusters[hit.parent].returns += hit.count


def list_segments(
    hits: Table, clusters: Table, fewest: int, segments: Table, members: Table
) -> tuple[int, int]:
    """Makes a segment of each cluster of `fewest` returns or more.

    If there are too many, the smallest are left out. Returns how many were made, and how many left out.
    """
    wanted = -1
    while True:
        count = 0
        for n in range(len(hits)):
            count += hits[n].parent == n and clusters[n].returns >= fewest
        wanted = max(wanted, count)
        if count <= len(segments):
            break
        fewest += (fewest + 1) // 2
    count = used = 0
    for n in range(len(hits)):
        hit = hits[n]
        cluster = clusters[hit.parent]
        if cluster.returns < fewest:
            continue
        if hit.parent == n:
            cluster.segment, segment = count, segments[count]
            segment.start = segment.stop = used
            segment.returns, segment.structure, segment.background = (
                cluster.returns,
                cluster.structure,
                hit.background,
            )
            count, used = count + 1, used + cluster.hits
        segment = segments[cluster.segment]
        members[segment.stop] = n
        segment.stop += 1
    return count, wanted - count
