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
PRESENCE = 0.7  # the share of the way for which a part must have been in its place

PLACE = np.dtype([("present", "f8"), ("updated", "f8")])  # m driven with a return near it, as of `updated` m


@inline
def _faded(place: Record, odometer: float) -> float:
    return float(place.present * math.exp((place.updated - odometer) / MEMORY))


@inline
def _cell(hit: Record, rotation: Table) -> tuple[int, int]:
    """In the sensor's own axes."""
    x = rotation[0, 0] * hit.x + rotation[1, 0] * hit.y + rotation[2, 0] * hit.high
    y = rotation[0, 1] * hit.x + rotation[1, 1] * hit.y + rotation[2, 1] * hit.high
    return min(max(int((x + REACH) / CELL), 1), CELLS - 2), min(max(int((y + REACH) / CELL), 1), CELLS - 2)


def mark_body(hits: Table, rotation: Table, places: Table, odometer: float) -> None:
    if odometer < PROOF:
        return
    enough = PRESENCE * MEMORY * -math.expm1(-odometer / MEMORY)
    for hit in hits:
        if hit.range < REACH:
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
) -> None:
    """Notes where the segments near the sensor are. `odometer` includes the metres `driven` since the last message."""
    if not driven:
        return
    for segment in segments:
        within = True
        for n in range(segment.start, segment.stop):
            within = hits[members[n]].range < REACH
            if not within:  # a wall alongside keeps its place too, but goes on further
                break
        if not within:
            continue
        for n in range(segment.start, segment.stop):
            u, v = _cell(hits[members[n]], rotation)
            for i in range(u - 1, u + 2):
                for j in range(v - 1, v + 2):
                    place = places[i, j]
                    if place.updated < odometer:
                        place.present, place.updated = _faded(place, odometer) + driven, odometer
