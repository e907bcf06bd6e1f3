"""Where a sensor sees, as far as the recording shows."""

import numpy as np

from fusiond.analysis.placement import Points, in_view, local_points
from fusiond.analysis.tuning.chains import Chains
from fusiond.analysis.tuning.findings import Finding

MARGIN = 1.05  # beyond the widest and the farthest detection
STRAYS = 0.001  # the share of detections that may lie outside all the same
MIN_UNSEEN_OBJECTS = 3
MIN_UNSEEN_SHARE = 0.1  # of the tracks' time in the configured view


def tracks_from(chains: Chains, name: str) -> Points:
    """The trajectories in a sensor's frame."""
    placed = chains.sample.platform.at(chains.trajectories.t).carrying(chains.sample.config.detectors[name])
    return np.asarray((chains.trajectories.position - placed.position) / placed.heading)


def fit_field_of_view(chains: Chains, name: str) -> list[Finding]:
    """Narrows it where other sensors followed several objects and this one reported nothing at all.

    Left as it was, those objects would pass for misses and pull the detection probability down.
    """
    sensor, paths = chains.sample.config.detectors[name], chains.trajectories
    seen, local = local_points(chains.sample.streams[name].z, sensor), tracks_from(chains, name)
    others = [hits.rows for other, hits in chains.hits.items() if other != name]
    rows = np.concatenate([np.empty(0, np.intp), *others])
    rows, findings = rows[in_view(local[rows], sensor)], []
    for key, own, theirs, least in (
        ("max_range", abs(seen), abs(local[rows]), sensor.fov.min_range + 1e-3),
        ("half_angle", abs(np.angle(seen)), abs(np.angle(local[rows])), 1e-3),
    ):
        edge = float(f"{MARGIN * np.quantile(own, 1 - STRAYS):.3g}")
        beyond = rows[theirs > edge]
        several = len(np.unique(paths.track[beyond])) >= MIN_UNSEEN_OBJECTS
        if several and len(beyond) > MIN_UNSEEN_SHARE * len(rows) and edge > least:
            note = "it saw nothing beyond, where others did"
            findings.append(Finding(("sensors", name, "fov", key), getattr(sensor.fov, key), edge, note=note))
    return findings
