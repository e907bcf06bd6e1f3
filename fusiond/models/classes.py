"""A track's class: from its detectors' votes or, where they name none, from its size and speed."""

import math

from fusiond.config.classes import ObjectClass
from fusiond.jit import Record, Table, inline, kernel
from fusiond.models.box import is_sized
from fusiond.models.records import assign, record

UNKNOWN = 0  # its place among the classes

CLASS = record(f8=" ".join(ObjectClass.model_fields) + " log_length log_width log_height")
CLASS_FIELDS = [
    ("class_probability", "f4"),
    ("votes", "f4"),  # for its class; these three fade together
    ("rival_votes", "f4"),
    ("all_votes", "f4"),
    ("top_speed", "f4"),  # m/s
    ("class_number", "i2"),
    ("rival_class", "i2"),
]

VOTES_KEPT = 0.9  # at each vote: a detector's confusions last, so old votes are little further evidence
DOUBT = 0.25  # votes for some other class that are always assumed; one vote then gives 0.8
MEASURED_SPREAD = 0.2  # deviation of the logarithm of a size taken from returns
UNKNOWN_IF_STILL = 30.0  # most things that never move are of no class: posts, bushes, walls


def describe_class(row: Record, settings: ObjectClass) -> None:
    logarithms = {f"log_{side}": math.log(getattr(settings, side)) for side in ("length", "width", "height")}
    assign(row, **dict(settings), **logarithms)


@inline
def adopt(track: Record, classes: Table, number: int) -> None:
    """Gives a track a class, and that class's usual size for as much as is not measured."""
    usual, track.class_number = classes[number], number
    if not is_sized(track):
        track.length, track.width, track.height = usual.length, usual.width, usual.height
        track.size_spread = usual.size_spread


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


@kernel
def classify(track: Record, classes: Table, count: int, has_height: bool) -> None:
    """Bayes' rule over log-normal sizes, and the chance that one of a class goes as fast as this has."""
    length, width, height = math.log(track.length), math.log(track.width), math.log(track.height)
    best, best_weight, total = UNKNOWN, 0.0, 1e-300
    for number in range(count):
        usual = classes[number]
        variance = usual.size_spread**2 + MEASURED_SPREAD**2
        misfit = (length - usual.log_length) ** 2 + (width - usual.log_width) ** 2
        misfit += (height - usual.log_height) ** 2 if has_height else 0.0
        pace = (track.top_speed / usual.speed) ** 2
        weight = math.exp(-0.5 * misfit / variance) / variance / (math.sqrt(variance) if has_height else 1.0)
        if track.top_speed > 0.0:
            weight /= (usual.speed * (1.0 + 0.125 * pace) ** 2) ** 2
        elif number == UNKNOWN:
            weight *= UNKNOWN_IF_STILL
        total += weight
        if weight > best_weight:
            best, best_weight = number, weight
    track.class_number, track.class_probability = best, best_weight / total
