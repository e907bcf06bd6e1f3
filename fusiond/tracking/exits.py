"""Objects leave where a sensor's coverage ends, which is seldom where its `fov` says.

The edge is as near and as far as it has lately detected established tracks. How often a track that is heading
across is never seen again is learnt, and adds to the steady rate at which objects leave.
"""

from fusiond.jit import Record, inline
from fusiond.sensors.records import SECTORS

INSIDE, NEAR_EDGE, PAST_EDGE, PAST_ALL = range(4)  # the last is further than it has seen on any bearing
# Chosen on the crowd and the simulated traffic:
MARGIN = 0.08  # of the range
LOOKS_AHEAD = 0.5  # periods
EDGE_KEPT = 0.9998  # each sweep, so that one stray track does not fix the edge for ever
PRIOR_CHANCE, PRIOR_LOOKS = 0.004, 3.0
REMEMBERED_LOOKS = 1000.0


@inline
def zone(sensor: Record, memory: Record, track: Record, view: Record) -> int:
    outwards = (track.px - sensor.x) * (track.moving * track.vx - sensor.vx)
    outwards += (track.py - sensor.y) * (track.moving * track.vy - sensor.vy)
    ahead, sector = (
        view.range + LOOKS_AHEAD * memory.period * outwards / (view.range + 1e-300),
        view.cell % SECTORS,
    )
    if track.moving < 0.5 and not (sensor.vx or sensor.vy):
        return INSIDE
    if outwards > 0.0:
        farthest = memory.farthest[sector]
        return (
            int(ahead > (1.0 - MARGIN) * farthest)
            + int(ahead > farthest)
            + int(ahead > memory.farthest_of_all)
        )
    closeness = ahead * memory.per_nearest[sector]
    return int(outwards < 0.0) * (int(closeness < 1.0 + MARGIN) + int(closeness < 1.0))


@inline
def note_hit(memory: Record, view: Record) -> None:
    sector = view.cell % SECTORS
    memory.farthest[sector] = max(memory.farthest[sector], view.range)
    memory.per_nearest[sector] = max(memory.per_nearest[sector], 1.0 / (view.range + 1e-300))
    memory.farthest_of_all = max(memory.farthest_of_all, view.range)


@inline
def note_look(sensor: Record, memory: Record, track: Record, view: Record, hit: bool) -> None:
    """Comes before the look is weighed, for an established track that this sensor saw at its last."""
    where = zone(sensor, memory, track, view)
    if where != INSIDE:
        kept = 1.0 - 1.0 / REMEMBERED_LOOKS
        memory.edge_looks[where], memory.exits[where] = (
            kept * memory.edge_looks[where] + 1.0,
            kept * memory.exits[where],
        )
    if hit:
        track.exit_zone = INSIDE
        note_hit(memory, view)
    elif where != INSIDE and track.exit_zone == INSIDE:
        track.exit_zone, track.exit_slot = where, sensor.slot
        track.existence *= 1.0 - (memory.exits[where] + PRIOR_CHANCE * PRIOR_LOOKS) / (
            memory.edge_looks[where] + PRIOR_LOOKS
        )


@inline
def fade(memory: Record) -> None:
    memory.farthest_of_all *= EDGE_KEPT
    for sector in range(SECTORS):
        memory.farthest[sector] *= EDGE_KEPT
        memory.per_nearest[sector] *= EDGE_KEPT
