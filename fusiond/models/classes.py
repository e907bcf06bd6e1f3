"""A track's class: from its detectors' votes or, where they name none, from its size and speed."""

import math

from fusiond.config.classes import ObjectClass
from fusiond.jit import Record, Table, inline, kernel
from fusiond.models.box import is_sized
from fusiond.models.records import assign, record

UNKNOWN = 0  # its place among the classes

CLASS = record(f8=" ".join(ObjectClass.model_fields) + " log_length log_width log_height")
CLASS_FIELDS = [
    ("outlined_at", "f8"),  # when it last took a segment
    ("class_probability", "f4"),
    ("votes", "f4"),  # for its class; these three fade together
    ("rival_votes", "f4"),
    ("all_votes", "f4"),
    ("top_speed", "f4"),  # m/s
    # Of a box made from returns: its sides as seen, how sure it is that each has been seen from end to end,
    # and the sides of its class, or 0 while that is in doubt.
    *((name, "f4") for name in ("seen_length", "seen_width", "length_closed", "width_closed")),
    *((name, "f4") for name in ("usual_length", "usual_width")),
    ("class_number", "i2"),
    ("rival_class", "i2"),
]

VOTES_KEPT = 0.9  # at each vote: a detector's confusions last, so old votes are little further evidence
DOUBT = 0.25  # votes for some other class that are always assumed; one vote then gives 0.8
MEASURED_SPREAD = 0.08  # deviation of the logarithm of a size taken from returns
BLUR = 0.4  # m added to sizes before they are compared, since small ones are not measured to a share
TELLING_SIDE = 1.3  # m; a shorter side may as well be a glimpse of something else
LIKELY = 0.5  # the probability from which a class fills in the sides that are hidden
UNKNOWN_IF_STILL = 30.0  # most things that never move are of no class: posts, bushes, walls
SHORTEST_PARKED = 3.0  # m; what is smaller and has never moved cannot be told from those


def describe_class(row: Record, settings: ObjectClass) -> None:
    logarithms = {
        f"log_{side}": math.log(getattr(settings, side) + BLUR) for side in ("length", "width", "height")
    }
    assign(row, **dict(settings), **logarithms)


@inline
def adopt(track: Record, classes: Table, number: int) -> None:
    """Gives a track a class, and that class's usual size for as much as is not measured."""
    usual, track.class_number = classes[number], number
    if not is_sized(track):
        track.length, track.width, track.height = usual.length, usual.width, usual.height
        track.size_spread = usual.size_spread
        track.seen_length = track.seen_width = track.length_closed = track.width_closed = 0.0
        track.usual_length = track.usual_width = 0.0


@inline
def vote(track: Record, classes: Table, number: int, weight: float) -> None:
    """Counts votes for the two leading classes (Misra and Gries), which is all that a confusion involves."""
    track.votes, track.rival_votes = VOTES_KEPT * track.votes, VOTES_KEPT * track.rival_votes
    track.all_votes = VOTES_KEPT * track.all_votes + weight
    if number == track.class_number:
        track.votes += weight
    elif number == track.rival_class:
        track.rival_votes += weight
    elif weight > track.rival_votes:
        track.rival_class, track.rival_votes = number, weight
    if track.rival_votes > track.votes:
        number, track.rival_class = track.rival_class, track.class_number
        track.votes, track.rival_votes = track.rival_votes, track.votes
        adopt(track, classes, number)
    track.class_probability = track.votes / (track.all_votes + DOUBT)


@inline
def _fit(size: float, usual: float, spread: float, closed: bool) -> tuple[float, float]:
    """The squared misfit of a size's logarithm, and its density's factor. An open size is a lower bound."""
    misfit = (size - usual) / spread
    return (misfit * misfit, 1.0 / spread) if closed else (max(misfit, 0.0) ** 2, 1.0)


@kernel
def classify(track: Record, classes: Table, count: int, has_height: bool) -> None:
    """Bayes' rule over log-normal sizes, and the chance that one of a class goes as fast as this has."""
    from_returns = track.seen_length > 0.0
    length, width = (track.seen_length, track.seen_width) if from_returns else (track.length, track.width)
    length, width, height = math.log(length + BLUR), math.log(width + BLUR), math.log(track.height + BLUR)
    length_closed = track.length_closed > 0.5 or not from_returns
    width_closed = track.width_closed > 0.5 or not from_returns
    flat_face = from_returns and track.seen_width < TELLING_SIDE  # so far it may as well be a wall
    best, best_weight, total = UNKNOWN, 0.0, 1e-300
    for number in range(count):
        usual = classes[number]
        spread = math.sqrt(usual.size_spread**2 + MEASURED_SPREAD**2)
        a, per_a = _fit(length, usual.log_length, spread, length_closed)
        b, per_b = _fit(width, usual.log_width, spread, width_closed)
        c, per_c = _fit(height, usual.log_height, spread, True) if has_height else (0.0, 1.0)
        if a + b + c > 50.0:  # spares the exponential
            continue
        weight = usual.prevalence * math.exp(-0.5 * (a + b + c)) * per_a * per_b * per_c
        if track.top_speed > 0.0:
            pace = (track.top_speed / usual.speed) ** 2
            weight /= usual.speed**2 * (1.0 + pace / 14.0) ** 8  # Student's t in the plane
        elif number == UNKNOWN:
            weight *= UNKNOWN_IF_STILL
        elif usual.length < SHORTEST_PARKED or flat_face:
            continue
        total += weight
        if weight > best_weight:
            best, best_weight = number, weight
    track.class_number, track.class_probability = best, best_weight / total if best_weight else 1.0
    whole_side = max(track.seen_length * length_closed, track.seen_width * width_closed)
    known = best != UNKNOWN and track.class_probability > LIKELY and whole_side > TELLING_SIDE
    track.usual_length, track.usual_width = classes[best].length * known, classes[best].width * known
