"""Reads the confirmed tracks out."""

from fusiond.jit import Table
from fusiond.tracking.existence import aged, is_confirmed, is_current
from fusiond.tracking.merging import estimate_at


def draw(block: Table, t: float) -> int:
    """Writes the tracks fit to publish to `tables.drawn`, as at time t. Returns how many."""
    tables = block[0]
    settings, memories, drawn = tables.settings, tables.memories, 0
    for row in range(tables.scene.tracks):
        track = tables.tracks[row]
        if not is_confirmed(track):
            continue
        existence = aged(track, settings, max(t - track.t, 0.0))[0]
        if settings.single_object or (
            existence >= settings.publish and is_current(track, settings, memories, t)
        ):
            x, P = estimate_at(track, settings, t)
            shown, cov = tables.drawn[drawn], tables.drawn[drawn].cov
            shown.px, shown.py, shown.vx, shown.vy = x
            cov[0], cov[1], cov[2], cov[3] = P[0]
            cov[4], cov[5], cov[6], cov[7] = P[1]
            cov[8], cov[9], cov[10], cov[11] = P[2]
            cov[12], cov[13], cov[14], cov[15] = P[3]
            shown.id, shown.existence, shown.sensors = track.id, existence, track.sensors
            shown.age, shown.last_seen = t - track.born, track.last_seen
            shown.length, shown.width, shown.height, shown.moving, shown.class_probability = (
                2.0,
                1.0,
                1.5,
                1.0,
                1.0,
            )
            tables.drawn_rows[drawn] = row
            drawn += 1
    return drawn
