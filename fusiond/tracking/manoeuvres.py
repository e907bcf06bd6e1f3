"""Adapts process noise. Innovations that keep pointing one way mean that the model is too stiff.

One track's raise its own noise for as long as they last. Those of all tracks of a class, which a filter with
the right noise would leave uncorrelated, slowly set that class's (Mehra, 1970).
"""

import math

from fusiond.jit import Record, inline
from fusiond.tracking.likelihood import Innovation
from fusiond.tracking.tables import Tables

GAIN = 0.35  # of the running mean of innovations
LONGEST = 3.0  # deviations that one innovation counts for, so that an outlier is no manoeuvre
THRESHOLD = 4.0  # on that mean's squared length, which is chi-square with two degrees while all is well
MOST_RAISED = 100.0
# Chosen on the even scenes of all families:
LEARNING_RATE = 0.01  # of a class's logarithmic noise, for each innovation
MOST_LEARNT = 12.0  # the factor, either way
RATE_SHARE = 0.7  # of a range rate's innovation, beside that of the range


@inline
def _strain(track: Record) -> float:
    return float((track.drift_x**2 + track.drift_y**2) * (2.0 - GAIN) / (GAIN * THRESHOLD))


@inline
def in_deviations(view: Record, detection: Record, y: Innovation, rate: float) -> tuple[float, float]:
    """An innovation as a vector of the tracks' frame. `rate` is that of its range rate, in deviations."""
    a = y.y0 / math.sqrt(y.S[0] * (view.h00**2 + view.h01**2) + 1e-300)
    b = y.y1 / math.sqrt(y.S[2] * (view.h10**2 + view.h11**2) + 1e-300)
    ux = a * view.h00 + b * view.h10 + RATE_SHARE * rate * detection.beam_x
    uy = a * view.h01 + b * view.h11 + RATE_SHARE * rate * detection.beam_y
    scale = min(LONGEST / math.sqrt(ux * ux + uy * uy + 1e-300), 1.0)
    return scale * ux, scale * uy


@inline
def note(tables: Tables, track: Record, drift: tuple[float, float], weight: float, learns: bool) -> float:
    """Takes in such a vector. Returns how far it agrees with those before, from 0 to 1."""
    agreement, census = (
        drift[0] * track.drift_x + drift[1] * track.drift_y,
        tables.scene.census[track.class_number],
    )
    if learns:
        step = LEARNING_RATE * weight * track.moving * agreement
        learnt = (1.0 + census.agility) * (1.0 + step + 0.5 * step * step)  # exp(step)
        census.agility = min(max(learnt, 1 / MOST_LEARNT), MOST_LEARNT) - 1.0
    track.drift_x += weight * GAIN * (drift[0] - track.drift_x)
    track.drift_y += weight * GAIN * (drift[1] - track.drift_y)
    return float(
        min(max(agreement / (GAIN * LONGEST * LONGEST), 0.0), 1.0) ** 2
    )  # a little agreement comes by chance


@inline
def set_agility(tables: Tables, track: Record) -> None:
    track.agility = tables.classes[track.class_number].agility
    if tables.settings.adapts:
        learnt = 1.0 + tables.scene.census[track.class_number].agility
        track.agility *= learnt * min(max(_strain(track) ** 2, 1.0), MOST_RAISED)
