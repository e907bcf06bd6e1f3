"""The ground, the solids that stand on it, and where rays meet them.

The street runs along x, with y = 0 in the middle of the road. All kernels are in this one file, because
numba's cache notices edits only to the file of the function that it compiled.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusiond.jit import Record, Table, compiled, inline

Floats = NDArray[np.float64]

STREET_LENGTH = 240.0  # m, after which the street repeats
KERB_Y, KERB_HEIGHT = 7.1, 0.13  # m
CAMBER = 0.02  # the road's fall from its middle to the kerbs
BUMP_LENGTH, BUMP_HEIGHT = 12.0, 0.025  # m
GROUND, NOTHING = -1, -2  # what a ray hits, if not a solid
SECTORS = 360
BISECTIONS = 10

# An upright box cut by an elliptic cylinder, and sheared to follow the ground's grade along its length.
SOLID = np.dtype(
    [
        ("centre", "f8", 3),
        ("half", "f8", 3),
        ("cos", "f8"),
        ("sin", "f8"),
        ("grade", "f8"),
        ("squareness", "f8"),  # the ellipse's axes over the box's: 1 is round, and sqrt(2) cuts nothing
        ("opacity", "f8"),  # the share of rays that it stops: glass and leaves let some through
    ]
)


class Terrain(NamedTuple):
    grade: float  # the steepest along the street
    cross_grade: float
    phase: float  # of the hills, in periods


class Hits(NamedTuple):
    distance: Floats
    solid: NDArray[np.int64]  # an index, GROUND or NOTHING


@inline
def _wave(periods: Any) -> Any:
    """Parabolic arcs between -1 and 1, with a slope of up to 8: a sine at a fraction of its cost."""
    u = 2 * (periods - np.floor(periods)) - 1
    return 4 * u * (1 - np.abs(u))


@inline
def ground_height(terrain: Terrain, x: Any, y: Any) -> Any:
    """For numbers or arrays."""
    hill_length = STREET_LENGTH / 2
    hills = terrain.grade * hill_length / 8 * _wave(x / hill_length + terrain.phase)
    bumps = BUMP_HEIGHT * _wave((x + 0.7 * y) / BUMP_LENGTH)
    section = KERB_HEIGHT * (np.abs(y) > KERB_Y) - CAMBER * np.minimum(np.abs(y), KERB_Y)
    return hills + bumps + section + terrain.cross_grade * y


@inline
def _distance_to_ground(
    terrain: Terrain, origin: Table, dx: float, dy: float, dz: float, far: float
) -> float:
    rise = terrain.grade * abs(dx) + (abs(terrain.cross_grade) + CAMBER) * abs(dy)
    closing = rise + 10 * BUMP_HEIGHT / BUMP_LENGTH - dz  # the clearance falls no faster, but at a kerb
    above = r = 0.0
    while closing > 0 and above < far:
        clearance = origin[2] + r * dz - ground_height(terrain, origin[0] + r * dx, origin[1] + r * dy)
        if clearance < 0:
            for _ in range(BISECTIONS):
                mid = (above + r) / 2
                if origin[2] + mid * dz < ground_height(terrain, origin[0] + mid * dx, origin[1] + mid * dy):
                    r = mid
                else:
                    above = mid
            return (above + r) / 2
        above, r = r, min(r + max(clearance / closing, 0.2 + 0.03 * r), far)
    return math.inf


@inline
def _distance_to_solid(solid: Record, origin: Table, dx: float, dy: float, dz: float) -> float:
    # In the solid's own frame, scaled so that its box spans -1 to 1.
    x, y, z = origin[0] - solid.centre[0], origin[1] - solid.centre[1], origin[2] - solid.centre[2]
    along, d_along = x * solid.cos + y * solid.sin, dx * solid.cos + dy * solid.sin
    u, du = along / solid.half[0], d_along / solid.half[0]
    v, dv = (y * solid.cos - x * solid.sin) / solid.half[1], (dy * solid.cos - dx * solid.sin) / solid.half[1]
    w, dw = (z - solid.grade * along) / solid.half[2], (dz - solid.grade * d_along) / solid.half[2]
    # |(u, v) + r (du, dv)| = squareness
    a, b = du * du + dv * dv + 1e-18, u * du + v * dv
    discriminant = b * b - a * (u * u + v * v - solid.squareness**2)
    if discriminant < 0:
        return math.inf
    enter, leave = (-b - math.sqrt(discriminant)) / a, (-b + math.sqrt(discriminant)) / a
    for start, step in ((u, du), (v, dv), (w, dw)):
        inverse = 1 / (step + 1e-18)
        first, second = (-1 - start) * inverse, (1 - start) * inverse
        enter, leave = max(enter, min(first, second)), min(leave, max(first, second))
    return enter if 0 < enter <= leave else math.inf


def _cast_rays(
    terrain: Terrain,
    solids: Table,
    sector_starts: Table,
    sector_solids: Table,
    origin: Table,
    directions: Table,
    chances: Table,
    hits: Hits,
) -> None:
    for ray in range(len(directions)):
        dx, dy, dz = directions[ray, 0], directions[ray, 1], directions[ray, 2]
        sector = int((math.atan2(dy, dx) / math.tau + 0.5) * SECTORS) % SECTORS
        for entry in range(sector_starts[sector], sector_starts[sector + 1]):
            index = sector_solids[entry]
            distance = _distance_to_solid(solids[index], origin, dx, dy, dz)
            # Steps of the golden ratio give each solid a draw of its own from the ray's one.
            if distance < hits.distance[ray] and (chances[ray] + 0.618 * index) % 1 < solids[index].opacity:
                hits.distance[ray], hits.solid[ray] = distance, index
        distance = _distance_to_ground(terrain, origin, dx, dy, dz, hits.distance[ray])
        if distance < hits.distance[ray]:
            hits.distance[ray], hits.solid[ray] = distance, GROUND


def _by_sector(solids: Table, origin: Floats) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The solids that reach into each sector of bearing, as a compressed sparse row matrix."""
    offset = (solids["centre"][:, :2] - origin[:2]) @ [1, 1j]
    heading, (length, width) = solids["cos"] + 1j * solids["sin"], solids["half"][:, :2].T
    corners = offset + heading * (np.outer([1, 1, -1, -1], length) + np.outer([1j, -1j, 1j, -1j], width))
    spread = np.angle(corners * offset.conj())
    low, high = spread.min(axis=0), spread.max(axis=0)
    first = np.floor(((np.angle(offset) + low) / math.tau + 0.5) * SECTORS).astype(int)
    local = offset / heading
    overhead = (abs(local.real) <= length) & (abs(local.imag) <= width)
    count = np.where(overhead, SECTORS, ((high - low) / math.tau * SECTORS).astype(int) + 2)
    members = np.repeat(np.arange(len(solids)), count)
    sectors = (np.arange(count.sum()) + np.repeat(first - count.cumsum() + count, count)) % SECTORS
    order = np.argsort(sectors.astype(np.int16), kind="stable")
    return np.searchsorted(sectors[order], np.arange(SECTORS + 1)), members[order]


def cast(
    terrain: Terrain, solids: Table, origin: Floats, directions: Floats, chances: Floats, max_range: float
) -> Hits:
    """What rays of unit `directions` meet first. `chances`, even in 0 to 1, take them through glass."""
    hits = Hits(np.full(len(directions), float(max_range)), np.full(len(directions), NOTHING))
    rays = (np.array(values, float, order="C") for values in (origin, directions, chances))
    arguments: tuple[Any, ...] = (terrain, solids, *_by_sector(solids, origin), *rays, hits)
    compiled(_cast_rays, arguments)(*arguments)
    return hits
