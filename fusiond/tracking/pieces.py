"""A lidar may report a long vessel's bow and stern apart, where a radar gives one return for the whole.

The piece keeps its track, which takes its detections, but is withheld while the radar bears that out.
"""

import math

from fusiond.jit import Record, inline, kernel
from fusiond.models import box
from fusiond.tracking.tables import Tables

# Each check that says so counts two, and each that does not, minus one.
CHECKS_TO_WITHHOLD, MOST_CHECKS = 5, 12


@inline
def is_withheld(track: Record) -> bool:
    return bool(track.piece_checks >= CHECKS_TO_WITHHOLD)


@inline
def _are_one_to_another_sensor(tables: Tables, a: Record, b: Record) -> bool:
    for slot in range(tables.settings.slots):
        if not tables.sensors[slot].resolves and (a.regular | b.regular) >> slot & 1:
            return bool(not (a.regular & b.regular) >> slot & 1 or a.misses[slot] or b.misses[slot])
    return False


@kernel
def check(tables: Tables, a: Record, b: Record) -> None:
    """For two tracks of the same velocity: notes whether one looks like a piece of the other's object."""
    whole, piece = (a, b) if a.hits >= b.hits else (b, a)
    along, across = box.in_box_axes(whole, piece.px - whole.px, piece.py - whole.py)
    in_line = abs(along) < tables.classes[whole.class_number].pieces
    in_line &= abs(across) < box.reach(whole)[1] + math.sqrt(whole.precision + piece.precision)
    if in_line and whole.moving > 0.5 and whole.existence > 0.5 and _are_one_to_another_sensor(tables, a, b):
        piece.piece_checks = min(piece.piece_checks + 3, MOST_CHECKS)
        if is_withheld(piece) and not box.is_sized(whole):  # its box covers what is withheld
            whole.covered_length = max(whole.covered_length, 2.0 * abs(along))
