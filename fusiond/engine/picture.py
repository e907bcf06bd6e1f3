"""Reads the confirmed tracks out."""

from fusiond.jit import Record, Table, inline
from fusiond.models.algebra import Matrix, Vector, atan2, dot, times, wrap
from fusiond.sensors.view import as_published
from fusiond.tracking import pieces
from fusiond.tracking.existence import is_current, passes, slow_coast, survival
from fusiond.tracking.merging import estimate_at
from fusiond.tracking.tables import Tables, fetch_ahead

# A coasting track is withheld once its deviation is so many times that after its last hit, plus its width.
VAGUE, VAGUE_WIDTHS = 1.5, 0.3
OUT_OF_VIEW = 12.0  # times that variance, where no sensor has had the chance to miss it


@inline
def _existence(tables: Tables, track: Record, t: float) -> float:
    return float(track.existence * survival(tables.scene, track, max(t - track.t, 0.0)))


@inline
def _is_fit(tables: Tables, track: Record, t: float) -> bool:
    settings = tables.settings
    if not track.id or settings.single_object:
        return bool(track.id > 0)
    if pieces.is_withheld(track):
        return False
    variance = track.moving * 0.5 * (track.p00 + track.p11)
    variance /= 1.0 if track.missed else OUT_OF_VIEW
    placed = variance < VAGUE**2 * track.precision + (VAGUE_WIDTHS * track.width) ** 2
    return (
        (placed or t - track.last_seen <= slow_coast(tables.memories, track.sensors))
        and passes(_existence(tables, track, t), track.real, settings.publish)
        and is_current(track, settings, tables.memories, t)
    )


@inline
def _turned(shift: Record, x: Vector, P: Matrix) -> tuple[Vector, Matrix]:
    """R x and R P R', with the shift's move."""
    c, s = shift.cos, shift.sin
    R = (c, -s, 0.0, 0.0), (s, c, 0.0, 0.0), (0.0, 0.0, c, -s), (0.0, 0.0, s, c)
    turned = (
        times(R, times(P, R[0])),
        times(R, times(P, R[1])),
        times(R, times(P, R[2])),
        times(R, times(P, R[3])),
    )
    return (*as_published(shift, x[0], x[1]), dot(R[2], x), dot(R[3], x)), turned


def draw(block: Table, newest: float, t: float, as_sent: bool) -> int:
    """Writes the tracks fit to publish at `newest` to `tables.drawn`, as at time t. Returns how many.

    They are in the frame of the poses `as_sent`, or else in the engine's.
    """
    tables, drawn = block[0], 0
    shift = tables.shift
    shifted = as_sent and (shift.x != 0.0 or shift.y != 0.0 or shift.yaw != 0.0)
    for row in range(tables.scene.tracks):
        track = tables.tracks[row]
        fetch_ahead(tables, row)
        if not _is_fit(tables, track, newest):
            continue
        x, P = estimate_at(track, tables.settings, t)
        if shifted:
            x, P = _turned(shift, x, P)
        shown, cov = tables.drawn[drawn], tables.drawn[drawn].cov
        shown.px, shown.py, shown.vx, shown.vy = x
        cov[0], cov[1], cov[2], cov[3] = P[0]
        cov[4], cov[5], cov[6], cov[7] = P[1]
        cov[8], cov[9], cov[10], cov[11] = P[2]
        cov[12], cov[13], cov[14], cov[15] = P[3]
        shown.id, shown.existence, shown.sensors = (
            track.id,
            track.real * _existence(tables, track, t),
            track.sensors,
        )
        shown.age, shown.last_seen, shown.moving = t - track.born, track.last_seen, track.moving
        shown.length, shown.width, shown.height = (
            max(track.length, track.covered_length),
            track.width,
            track.height,
        )
        shown.pz = track.pz if track.pz == track.pz else tables.ground + 0.5 * track.height
        shown.yaw = wrap(atan2(track.heading_y * 1.0, track.heading_x * 1.0) + shifted * shift.yaw)
        shown["class"], shown.class_probability = track.class_number, track.class_probability
        tables.drawn_rows[drawn] = row
        drawn += 1
    return drawn
