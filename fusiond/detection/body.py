"""Learns which returns are from the platform itself: those that travel with the sensor and never shift."""

import math

import numpy as np

from fusiond.detection.tables import PLATFORM
from fusiond.jit import Record, Table, inline

REACH = 4.0  # m from the sensor; a car's bonnet and boot, a boat's rail
CELL = 0.04  # m; a rigid part strays by range noise alone, and anything that follows by more
CELLS = round(2 * REACH / CELL)
PROOF = 1.0  # m to drive before anything counts as carried along
MEMORY = 200.0  # m of driving over which a load taken on or off is learnt
ESCORT = 10.0  # a flat scan cannot tell a part from a vehicle alongside before so many times its range
PRESENCE = 0.8  # the share of the way for which a part must have been in its place
SLIVER = 0.5  # m from top to bottom; a person or a cyclist who keeps pace shows more
SLIVER_PRESENCE, SLIVER_SPREAD = 0.25, 3  # share of the way; cells

PLACE = np.dtype([("present", "f8"), ("updated", "f8")])  # m driven with a return near it, as of `updated` m


@inline
def _faded(place: Record, odometer: float) -> float:
    return float(place.present * math.exp((place.updated - odometer) / MEMORY))


@inline
def _cell(hit: Record, rotation: Table) -> tuple[int, int]:
    """In the sensor's own axes."""
    x = rotation[0, 0] * hit.x + rotation[1, 0] * hit.y + rotation[2, 0] * hit.high
    y = rotation[0, 1] * hit.x + rotation[1, 1] * hit.y + rotation[2, 1] * hit.high
    middle, most = CELLS // 2, CELLS // 2 - SLIVER_SPREAD - 1
    return middle + min(max(round(x / CELL), -most), most), middle + min(max(round(y / CELL), -most), most)


@inline
def _whole_way(odometer: float) -> float:
    return MEMORY * -math.expm1(-odometer / MEMORY) if odometer > PROOF else math.inf


def mark_body(hits: Table, rotation: Table, places: Table, odometer: float, flat: bool) -> None:
    """Puts the hits on the platform in a layer of their own, so that what stands beside it stays apart."""
    enough = PRESENCE * _whole_way(odometer)
    if enough == math.inf:
        return
    for hit in hits:
        if hit.range < (min(REACH, odometer / ESCORT) if flat else REACH):
            place = places[_cell(hit, rotation)]
            if place.present > enough and _faded(place, odometer) > enough:
                hit.layer = PLATFORM


def learn_body(
    segments: Table,
    members: Table,
    hits: Table,
    rotation: Table,
    places: Table,
    odometer: float,
    driven: float,
    flat: bool,
) -> None:
    """Notes where the segments near the sensor are. `odometer` includes the metres just `driven`.

    Paint and glass answer only now and then, so a sliver below the sensor needs less proof than a hit does.
    """
    enough = SLIVER_PRESENCE * _whole_way(odometer)
    for segment in segments:
        low, high, reach = math.inf, -math.inf, 0.0
        for n in range(segment.start, segment.stop):
            hit = hits[members[n]]
            low, high, reach = min(low, hit.low), max(high, hit.high), max(reach, hit.range)
            if reach >= REACH:
                break
        if reach >= REACH:  # a wall alongside keeps its place too, but goes on further
            continue
        sliver = not flat and high < min(low + SLIVER, 0.0)
        spread = SLIVER_SPREAD if sliver else 1
        for n in range(segment.start, segment.stop):
            u, v = _cell(hits[members[n]], rotation)
            segment.no_object |= sliver and _faded(places[u, v], odometer) > enough
            for i in range(u - spread, u + spread + 1):
                for j in range(v - spread, v + spread + 1):
                    place = places[i, j]
                    if driven and place.updated < odometer:
                        place.present, place.updated = _faded(place, odometer) + driven, odometer
