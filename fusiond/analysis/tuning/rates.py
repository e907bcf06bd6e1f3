"""How often a sensor sees what is there, and reports what is not."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusiond.analysis.placement import Floats, in_view
from fusiond.analysis.tuning.chains import Chains
from fusiond.analysis.tuning.coverage import tracks_from
from fusiond.analysis.tuning.sample import SAME_SWEEP

MIN_CHANCES = 30
MAX_PROBABILITY = 0.99
MIN_PROBABILITY = 0.05


class Rate(NamedTuple):
    value: float
    error: float


def detection_rates(chains: Chains, name: str) -> tuple[Rate, Rate] | None:
    """The detection probability and the clutter per scan, or None if too few objects were in view."""
    paths, hits, stream = chains.trajectories, chains.hits[name], chains.sample.streams[name]
    sensor, tracks = chains.sample.config.detectors[name], paths.track.max() + 1
    t, owners = stream.t[hits.detections] + sensor.time_offset, paths.track[hits.rows]
    first, last = _spans(chains)
    real = (first < last) & np.isin(np.arange(tracks), owners)  # what it never saw may be another's ghost
    if stream.scan_times is not None:
        times = stream.scan_times + sensor.time_offset
        looks: Floats = np.searchsorted(times, last, "left") - np.searchsorted(times, first, "right")
        sweeps, period = float(len(times)), float(np.ptp(times)) / max(len(times) - 1, 1)
    elif period := _revisit_time(t, owners):
        looks = np.where(real, last - first, 0.0) / period - 1 / len(chains.hits)
        sweeps = float(np.ptp(stream.t)) / period + 1
    else:
        return None
    visible = in_view(tracks_from(chains, name), sensor)
    share_in_view = np.bincount(paths.track, visible) / np.bincount(paths.track).clip(1)
    chances = looks.clip(0) * real * share_in_view
    # A chain starts and ends with a detection by construction, so those two prove nothing.
    taken = np.bincount(owners, visible[hits.rows] & (first[owners] < t) & (t < last[owners]), tracks)
    if chances.sum() < MIN_CHANCES or not period:
        return None
    probability = min(taken.sum() / chances.sum(), 1.0)
    scatter = max(
        ((taken - probability * chances) ** 2).sum(), probability * (1 - probability) * chances.sum(), 1.0
    )
    # Before it was confirmed, each object had given detections that no published track explains.
    debut = np.unique(paths.track, return_index=True)[1]
    early = probability * (paths.age[debut] / period * visible[debut] * real[paths.track[debut]]).sum()
    false = max(hits.unexplained - early, 1.0)
    return (
        Rate(min(max(probability, MIN_PROBABILITY), MAX_PROBABILITY), math.sqrt(scatter) / chances.sum()),
        Rate(false / sweeps, math.sqrt(hits.unexplained + early**2 / 16 + 1) / sweeps),
    )


def _spans(chains: Chains) -> tuple[Floats, Floats]:
    """For each track, the times of its first and last detection by any sensor."""
    paths = chains.trajectories
    first, last = np.full(paths.track.max() + 1, math.inf), np.full(paths.track.max() + 1, -math.inf)
    for name, hits in chains.hits.items():
        t = chains.sample.streams[name].t[hits.detections] + chains.sample.config.sensors[name].time_offset
        np.minimum.at(first, paths.track[hits.rows], t)
        np.maximum.at(last, paths.track[hits.rows], t)
    return first, last


def _revisit_time(t: Floats, owners: NDArray[np.intp]) -> float:
    """The period of a sensor that does not mark its sweeps, or 0 if it cannot be told."""
    order = np.argsort(owners, kind="stable")
    gaps = np.diff(t[order])[np.diff(owners[order]) == 0]
    gaps = gaps[gaps > SAME_SWEEP]
    return float(gaps[gaps < 1.5 * np.quantile(gaps, 0.25)].mean()) if len(gaps) else 0.0
