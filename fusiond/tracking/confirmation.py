"""A track is tentative, then confirmed, which gives it an id, and then established, which lets it teach."""

from fusiond.jit import Record, inline
from fusiond.sensors.scores import LASTING_HITS
from fusiond.tracking import clutter, population
from fusiond.tracking.existence import is_confirmed, passes
from fusiond.tracking.tables import Tables

# The existence at which a track is retired, chosen on the simulated traffic:
FLOOR_SHARE, MAX_FLOOR = 0.03, 2e-3  # of its first existence, so that it outlives one miss but not two
FLOOR_GROWTH, TOP_FLOOR = 2.5, 0.05  # at each hit: what gains nothing from its hits is living off clutter
ESTABLISHED_EXISTENCE = 0.9999  # that tracks in clutter seldom reach


@inline
def first_floor(detection: Record) -> float:
    return float(min(FLOOR_SHARE * detection.birth, MAX_FLOOR))


@inline
def confirm(track: Record, scene: Record) -> None:
    track.confirmed_at, track.floor = track.t, min(track.floor, MAX_FLOOR)
    scene.newly_confirmed += 1


@inline
def _establish(tables: Tables, track: Record) -> None:
    """Its first detections were no clutter, and show where objects are born."""
    memory, track.floor, track.established = tables.memories[track.first_slot], 0.0, 1
    clutter.take_back(tables.sensors[track.first_slot], memory, track)
    if track.first_count > 0.0 and track.born > memory.settled_at:
        clutter.add(memory.births, track.first_cell, 1.0)


@inline
def confirm_if_due(tables: Tables, track: Record) -> None:
    """Comes after each hit."""
    if track.established:
        if track.hits == population.CENSUS_HITS:
            population.count(tables, track)
    elif is_confirmed(track) or passes(track.existence, track.real, tables.settings.confirm):
        if not is_confirmed(track):
            confirm(track, tables.scene)
        if track.hits >= LASTING_HITS and track.existence > ESTABLISHED_EXISTENCE:
            _establish(tables, track)
    else:
        track.floor = min(FLOOR_GROWTH * track.floor, TOP_FLOOR)
