"""A radar that returns nothing of a world that passes by."""

from collections.abc import Iterable

import numpy as np

from fusiond.analysis.diagnosis.doppler import LEAST_SPEED
from fusiond.analysis.diagnosis.evidence import Detections, Evidence
from fusiond.analysis.placement import in_view, local_points

SPAN = 4.0  # s
MOST_RETURNS = 2  # in that time; a car's side radar on an open road still has dozens
LEAST_THINGS = 3.0  # that another sensor has in the radar's view, in each of its scans


def is_obstructed(evidence: Evidence, name: str, others: Iterable[Detections]) -> bool:
    """On a standing platform only what is known to move counts, as some radars leave out all else."""
    own, platform = evidence.detections[name], evidence.platform
    first, newest = evidence.scanned.get(name, (0.0, 0.0))
    if newest - first < SPAN or (own.times > newest - SPAN).sum() > MOST_RETURNS:
        return False
    for other in others:
        seen = other.some((other.times > newest - SPAN) & (other.times <= newest))
        pose = platform.at(seen.times)
        theirs, mine = pose.carrying(seen.sensor), pose.carrying(own.sensor)
        local = (
            theirs.position + theirs.heading * local_points(seen.z, seen.sensor) - mine.position
        ) / mine.heading
        moves = seen.moves(platform) & (seen.sensor.reports == "points")
        passing = in_view(local, own.sensor) & ((abs(pose.velocity) > LEAST_SPEED) | moves)
        if np.sum(passing) >= LEAST_THINGS * SPAN / other.period:
            return True
    return False
