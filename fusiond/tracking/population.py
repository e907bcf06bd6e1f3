"""What the objects of each class are like in this scene: the priors of new tracks, learnt from old ones."""

from fusiond.jit import Record, inline
from fusiond.tracking.tables import Tables

STILL_SHARE, LEAST_SHARE = 0.5, 0.1  # of new objects: the prior, and the least that is learnt either way
PRIOR_OBJECTS = 2.0  # that the class's own settings are worth
REMEMBERED_OBJECTS = 100.0
USUAL_SHARE = 0.9  # of new objects that move, those whose speed is like the others'
CENSUS_HITS = 8  # at which a track is counted


@inline
def count(tables: Tables, track: Record) -> None:
    census, kept = tables.scene.census[track.class_number], 1.0 - 1.0 / REMEMBERED_OBJECTS
    census.objects, census.movers = kept * census.objects + 1.0, kept * census.movers + track.moving
    census.squares = kept * census.squares + track.moving * 0.5 * (track.vx**2 + track.vy**2)


@inline
def moving_share(tables: Tables, class_number: int) -> float:
    census = tables.scene.census[class_number]
    share = (census.movers + PRIOR_OBJECTS * (1.0 - STILL_SHARE)) / (census.objects + PRIOR_OBJECTS)
    return float(min(max(share, LEAST_SHARE), 1.0 - LEAST_SHARE))


@inline
def speed_variance(tables: Tables, class_number: int) -> float:
    """On each axis, of those that move. A few slow objects soon outweigh the class's own."""
    census, own = tables.scene.census[class_number], tables.classes[class_number].speed ** 2
    return float(min((census.squares + own / (1.0 + census.movers)) / (census.movers + 1.0), own))


@inline
def usual_spread(tables: Tables, track: Record) -> float:
    """The variance of a track's way since its only detection, if it goes as others do; else 0."""
    if track.hits > 1 or track.vx or track.vy:
        return 0.0
    variance = speed_variance(tables, track.class_number)
    return float(variance * (track.t - track.born) ** 2 * (4.0 * variance < track.p22))
