"""Mistakes that show without tracks. Each is sought in one part of a recording and borne out by the other."""

import math
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import TypeVar

import numpy as np

from fusiond.analysis.diagnosis.blunders import Blunder
from fusiond.analysis.diagnosis.doppler import Doppler
from fusiond.analysis.diagnosis.registration import Registration
from fusiond.analysis.placement import moved
from fusiond.analysis.tuning.findings import SIGNIFICANT, Finding, differences, rounded
from fusiond.analysis.tuning.sample import Sample, Taken
from fusiond.config import Config
from fusiond.config.sensors import Detector, Radar
from fusiond.files.errors import InputError
from fusiond.messages import MessageError
from fusiond.tracker import Tracker

DOPPLER_PROBES = 4000
OVERLAY_PROBES = 600
MOST_CURES = 3  # of one radar
BLOCKS = 5  # stretches of time, whose scatter gives the standard error of a yaw
LEAST_TURN = math.radians(0.2)  # a platform's heading is seldom known better
LEAST_LONE_TURN = math.radians(1.0)  # less matters only where returns are matched with a sensor's objects

Result = TypeVar("Result")


def segmented(sample: Sample, config: Config) -> Sample:
    """The sample with its raw returns as the engine reads them under this configuration."""
    taken = dict(sample.taken)
    for name in [name for name, entries in taken.items() if entries and entries[0].checked is None]:
        sensors = {key: config.sensors[key] for key in (name, config.pose_source) if key}
        sensors[name] = sensors[name].model_copy(update={"starts_tracks": True})
        tracker, scans = Tracker(Config(tracker=config.tracker, classes=config.classes, sensors=sensors)), {}
        for _, message in sample.messages(config, [name]):
            with suppress(MessageError):
                scans[id(message)] = tracker.feed(message)
        taken[name] = [Taken(*entry[:3], scans.get(id(entry.message))) for entry in taken[name]]
    return Sample.of(sample.config, taken)


def cure_doppler(fit: Sample, check: Sample, config: Config, name: str) -> list[Finding]:
    """A radar's conventions and gross yaw, as its own Doppler shows them."""
    given = sensor = config.detectors[name]
    for _ in range(MOST_CURES):
        found = _finished(_doppler(fit, name, sensor).search())
        if not found:
            break
        if not found.cure:
            raise InputError(f"{name}: {found.advice}")
        if name not in check.streams or not _doppler(check, name, sensor).supports(found.cure):
            break
        sensor = found.cure
    return differences(name, given, sensor)


def fit_yaw(fit: Sample, check: Sample, config: Config, name: str) -> Finding:
    """A radar's yaw on the platform, from the Doppler of the still world."""
    sensor, key = config.detectors[name], ("sensors", name, "mount", "yaw")
    whole, old = _doppler(fit, name, sensor), fit.config.detectors[name].mount.yaw
    turn, error = whole.turn(sensor) if whole.shows_yaw else (0.0, math.inf)
    if name not in check.streams or not whole.sees_still_world(cure := moved(sensor, turn=turn)):
        return Finding(key, old, None, note="needs a moving platform, still surroundings and raw Doppler")
    # The blocks share their errors less than single returns do.
    found = fit.streams[name].detections(sensor)
    parts = (
        Doppler(found.some(rows), fit.platform) for rows in np.array_split(np.arange(len(found.t)), BLOCKS)
    )
    turns, errors = np.transpose([part.turn(cure) for part in parts if part.shows_yaw] or [(0.0, 1.0)])
    shares = errors**-2 / (errors**-2).sum()
    error = max(error, math.sqrt(BLOCKS / (BLOCKS - 1) * ((shares * (turns - shares @ turns)) ** 2).sum()))
    finding = Finding(key, old, rounded(cure.mount.yaw, error), error)
    if abs(math.remainder(cure.mount.yaw - old, math.tau)) < max(LEAST_TURN, SIGNIFICANT * error):
        return finding.rejected("it agrees with what is configured")
    is_lone = all(config.detectors[other].reports == "points" for other in fit.streams)
    if is_lone and abs(math.remainder(cure.mount.yaw - old, math.tau)) < LEAST_LONE_TURN:
        return finding.rejected("too little to matter, with no sensor of objects to agree with")
    later = _doppler(check, name, sensor)
    before = moved(sensor, turn=old - sensor.mount.yaw)
    if not later.shows_yaw or abs(later.turn(cure)[0]) > abs(later.turn(before)[0]):
        return finding.rejected()
    return finding


def cure_overlay(fit: Sample, check: Sample, config: Config, name: str) -> list[Finding]:
    """A gross mistake in a sensor's mount, mirroring or clock, from the sensors listed before it."""
    sensor, earlier = config.detectors[name], list(fit.streams)[: list(fit.streams).index(name)]
    overlays = dict(_overlays(fit, config, name))
    for other in earlier:
        if other not in overlays or sensor.reports == config.detectors[other].reports == "objects":
            continue  # tracks place those far better
        found: Blunder | None = _finished(overlays[other].search())
        if not found or not found.cure or any(overlay.refutes(found.cure) for overlay in overlays.values()):
            continue
        if isinstance(sensor, Radar) and _doppler(fit, name, sensor).refutes(found.cure):
            continue
        if (later := dict(_overlays(check, config, name)).get(other)) and later.supports(found.cure):
            return differences(name, sensor, found.cure, f"roughly, against {other}")
    return []


def _overlays(sample: Sample, config: Config, name: str) -> Iterator[tuple[str, Registration]]:
    found = {key: stream.detections(config.detectors[key]) for key, stream in sample.streams.items()}
    for other in found if name in found and len(found[name].t) else ():
        if other != name and len(found[other].t):
            overlay = Registration.of(found[name], found[other], sample.platform, OVERLAY_PROBES)
            if overlay.overlaps:
                yield other, overlay


def _doppler(sample: Sample, name: str, sensor: Detector) -> Doppler:
    return Doppler(sample.streams[name].detections(sensor), sample.platform, DOPPLER_PROBES)


def _finished(search: Generator[None, None, Result]) -> Result:
    try:
        while True:
            next(search)
    except StopIteration as end:
        result: Result = end.value
        return result
