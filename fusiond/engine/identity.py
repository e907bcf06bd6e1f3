"""Track ids. They are no part of the state that a rewind restores, since consumers have already seen them."""

from fusiond.jit import Table, kernel
from fusiond.tracking.existence import is_alive, is_confirmed
from fusiond.tracking.merging import SAME_OBJECT, enlist, index_tracks, separation, tracks_near
from fusiond.tracking.tables import Tables

SAME_TRACK = 25.0  # squared Mahalanobis distance between a track's estimates before and after a rewind


@kernel
def name_confirmed(tables: Tables) -> None:
    """Gives a new id to each confirmed track that has none."""
    settings = tables.settings
    for row in range(tables.scene.tracks):
        track = tables.tracks[row]
        if track.id == 0 and is_confirmed(track) and is_alive(track):
            settings.next_id += 1
            track.id = settings.next_id


def carry_ids(block: Table, before: Table, first_new_serial: int, t: float) -> None:
    """Hands the ids of the tracks `before` a rewind to the same objects' tracks after it.

    Tracks older than the point rewound to are known by their serial; younger ones by where they are.
    """
    tables = block[0]
    settings, tracks, total = tables.settings, tables.tracks, tables.scene.tracks
    old = nameless = 0
    for row in range(total):
        track = tracks[row]
        track.id = 0
        while old < len(before) and before[old].serial < track.serial:
            old += 1
        if not is_alive(track):
            continue
        if track.serial < first_new_serial and old < len(before) and before[old].serial == track.serial:
            track.id = before[old].id if is_alive(before[old]) else 0
        if track.id == 0:
            enlist(tables, nameless, row, t)
            nameless += 1
    index, row = index_tracks(tables, nameless), 0
    for old in range(len(before)):
        orphan = before[old]
        while row < total and tracks[row].serial < orphan.serial:
            row += 1
        if orphan.id == 0 or not is_alive(orphan):
            continue
        if orphan.serial < first_new_serial:
            handed_on = row < total and tracks[row].id == orphan.id
            if handed_on or orphan.existence < settings.publish:
                continue
        heir, nearest = -1, SAME_TRACK
        for n in range(tracks_near(tables, index, orphan, t, SAME_OBJECT)):
            candidate = tables.spatial.found[n]
            _, in_position, in_velocity = separation(orphan, tracks[candidate], tables, t)
            # A newborn's wide covariance makes it near to everything.
            distance = (
                in_position + in_velocity + (0.0 if is_confirmed(tracks[candidate]) else 0.5 * SAME_TRACK)
            )
            if tracks[candidate].id == 0 and distance < nearest:
                heir, nearest = candidate, distance
        if heir >= 0:
            tracks[heir].id = orphan.id
    name_confirmed(tables)
