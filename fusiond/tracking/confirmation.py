"""A track is tentative, then confirmed, which gives it an id, and then established, which lets it teach."""

from fusiond.jit import Record, inline
from fusiond.sensors.scores import LASTING_HITS
from fusiond.tracking import clutter, population
from fusiond.tracking.existence import is_confirmed, note_outcome, passes
from fusiond.tracking.tables import Tables

# The existence at which a track is retired, chosen on the simulated traffic:
FLOOR_SHARE, MAX_FLOOR = 0.03, 2e-3  # of its first existence, so that it outlives one miss but not two
FLOOR_GROWTH, TOP_FLOOR = 2.5, 0.05  # at each hit: what gains nothing from its hits is living off clutter
# Chosen on the even scenes of all families: tracks that failed for each that lasted, and the prior counts.
USUAL_FAILURES, PRIOR_FAILED, PRIOR_LASTED = 0.1, 0.3, 2.0
MOST_ODDS = 1000.0  # of existence, that a record of failures can ask for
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
    note_outcome(memory, True)
    clutter.take_back(tables.sensors[track.first_slot], memory, track)
    if track.first_count > 0.0 and track.born > memory.settled_at:
        clutter.add(memory.births, track.first_cell, 1.0)


@inline
def _is_convincing(tables: Tables, track: Record) -> bool:
    """More is asked where a sensor's confirmed tracks often come to nothing: its clutter is not Poisson."""
    memory = tables.memories[track.first_slot]
    failures = (memory.failed + PRIOR_FAILED) / (memory.lasted + PRIOR_LASTED)
    least_odds = min((failures / USUAL_FAILURES) ** 2, MOST_ODDS)
    sure = track.existence > least_odds * (1.0 - track.existence)
    return sure and passes(track.existence, track.real, tables.settings.confirm)


@inline
def confirm_if_due(tables: Tables, track: Record) -> None:
    """Comes after each hit."""
    if track.established:
        if track.hits == population.CENSUS_HITS:
            population.count(tables, track)
    elif is_confirmed(track) or _is_convincing(tables, track):
        if not is_confirmed(track):
            confirm(track, tables.scene)
        if track.hits >= LASTING_HITS and track.existence > ESTABLISHED_EXISTENCE:
            _establish(tables, track)
    else:
        track.floor = min(FLOOR_GROWTH * track.floor, TOP_FLOOR)
