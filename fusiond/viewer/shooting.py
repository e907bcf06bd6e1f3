"""Runs a file through the engine and takes the snapshots that a live viewer would have had."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from fusiond import wire
from fusiond.analysis.playback import Playback
from fusiond.daemon.health import Health
from fusiond.files.truth import TruthFrame
from fusiond.messages import TrackFrame
from fusiond.viewer.situation import Situation, Snapshot

MIN_STEP = 0.01  # s between snapshots
HEALTH_STEP = 1.0  # s, as in the daemon
TRUTH_REACH = 2.0  # s for which a frame of truth stands in for the time after it


class _Truth:
    """Reads along in a stream of truth."""

    def __init__(self, frames: Iterable[TruthFrame]) -> None:
        self._frames = iter(frames)
        self._next = next(self._frames, None)
        self._current: TruthFrame | None = None
        self._given = self._next is not None

    def at(self, t: float, own: TruthFrame | None) -> dict[str, Any] | None:
        """The true positions at t. Without a stream, those that the input itself last stated."""
        while self._next and self._next.t <= t + 1e-5:
            self._current, self._next = self._next, next(self._frames, None)
        frame = self._current if self._given else own
        if not (frame and abs(t - frame.t) <= TRUTH_REACH):
            return {"px": [], "py": []} if self._given else None
        px, py = (frame.states[:, :2] + np.nan_to_num(frame.states[:, 2:]) * (t - frame.t)).T.tolist()
        return {"px": px, "py": py}


def shoot(playback: Playback, truth: Iterable[TruthFrame], start: float) -> Iterator[tuple[float, Snapshot]]:
    """Snapshots from `start` on, each with its position: seconds since then, running on over clock resets."""
    situation, encoder, reference = Situation(), wire.Encoder(), _Truth(truth)
    health: Health | None = None
    frame: TrackFrame | None = None
    own_truth: TruthFrame | None = None
    elapsed, last_shot, last_assessed = 0.0, -math.inf, -math.inf

    def snapshot(frame: TrackFrame) -> Snapshot:
        situation.columns = encoder.columns(frame)
        return situation.snapshot()._replace(truth=reference.at(frame.t, own_truth))

    for tracker, scan in playback:
        health = health or Health(tracker, 0.0)
        if not (scan and tracker.started):
            continue
        newer = tracker.picture()
        if frame and (newer.epoch, newer.t) != (frame.epoch, frame.t):  # so `frame` was the last of its time
            if elapsed >= max(start, last_shot + MIN_STEP - 1e-5):
                yield elapsed - start, snapshot(frame)
                last_shot = elapsed
            elapsed += newer.t - frame.t if newer.epoch == frame.epoch else MIN_STEP
        frame = newer
        early = elapsed < HEALTH_STEP  # each sensor is soon heard, but its rate is not yet known
        if elapsed >= last_assessed + (MIN_STEP if early else HEALTH_STEP):
            platform, last_assessed = wire.platform_message(tracker.platform), elapsed
            unknown = {"rate": None} if early else {}
            sensors = {name: sensor | unknown for name, sensor in health.assess(elapsed).items()}
            situation.take_status({"epoch": tracker.epoch, "platform": platform, "sensors": sensors})
        name, places = tracker.sensor_names[scan.slot], tracker.place(scan)
        situation.take_detections(
            wire.detections_message(tracker.epoch, scan.t, name, places, tracker.platform)
        )
        if state := playback.entry.truth:
            own_truth = TruthFrame(scan.t, [1], np.array([state]))
    if frame and elapsed >= start:
        yield elapsed - start, snapshot(playback.tracker.picture())
