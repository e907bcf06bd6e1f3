"""Judges a run: against truth where there is some, and by the engine's own statistics in any case."""

import math
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from fusiond.messages import SensorReport, TrackFrame
from fusiond.offline.errors import InputError
from fusiond.offline.playback import Playback
from fusiond.offline.scoring import Floats, Scorer
from fusiond.offline.text import Location
from fusiond.offline.truth import TruthFrame, read_truth

SAME_TIME = 1e-5  # s by which a picture may follow a truth frame and still count as at or before it
CENSUS_INTERVAL = 0.01  # s
SHORT_LIFE = 1.0  # s
MAX_TRAIL_POINTS = 200_000


class Trails:
    """Rows of id, x and y for a picture, thinned evenly in time to stay within MAX_TRAIL_POINTS."""

    def __init__(self) -> None:
        self.frames: list[Floats] = []
        self._offered = self._points = 0
        self._stride = 1

    def add(self, ids: Any, x: Floats, y: Floats) -> None:
        if self._offered % self._stride == 0:
            self.frames.append(np.column_stack([ids, x, y]))
            self._points += len(x) + 1
            if self._points > MAX_TRAIL_POINTS and len(self.frames) > 1:
                self.frames, self._stride = self.frames[::2], self._stride * 2
                self._points = sum(len(frame) + 1 for frame in self.frames)
        self._offered += 1


class Evaluation:
    """Plays a file to its end. A Udacity file's own truth is used unless `truth` names another."""

    def __init__(
        self, playback: Playback, truth: Location | None = None, cutoff: float = 2.0, smooth: bool = False
    ) -> None:
        self.scorer = Scorer(cutoff, ungated=truth is None)
        self.track_trails, self.true_trails = Trails(), Trails()
        self.census: list[tuple[float, int]] = []  # the number of tracks over time
        self._playback, self._truth_path = playback, truth
        self._ages: dict[int, dict[int, float]] = {}  # by epoch and id
        self._own_truth: deque[TruthFrame | None] = deque()  # one for each picture under way
        pictures = self._counted(playback.smoothed(self._pictures()) if smooth else self._pictures())
        if truth is None:
            for picture in pictures:
                if frame := self._own_truth.popleft():
                    self._score(frame, picture)
        else:
            self._score_by_time(read_truth(truth), pictures)

    def result(self) -> dict[str, Any]:
        lives = np.array([age for ages in self._ages.values() for age in ages.values()])
        return (self.scorer.result() if self.scorer.times else {}) | {
            "tracks": {
                "count": len(lives),
                "mean_at_once": float(np.mean([count for _, count in self.census])),
                "most_at_once": max(count for _, count in self.census),
                "median_lifetime": float(np.median(lives)) if len(lives) else None,
                "short_lived": int((lives < SHORT_LIFE).sum()),
            },
            "sensors": {name: _sensor_result(runs) for name, runs in self._playback.reports.items()},
            "refused": dict(self._playback.refused),
        }

    def _pictures(self) -> Iterator[TrackFrame]:
        for tracker, scan in self._playback:
            _, message, state = self._playback.entry
            if self._truth_path is None and state and all(map(math.isfinite, state)):
                t = message["t"] + getattr(tracker.config.sensors.get(message["sensor"]), "time_offset", 0.0)
                self._own_truth.append(TruthFrame(t, [1], np.array([state])))
            elif not scan:
                continue
            elif self._truth_path is None:
                self._own_truth.append(None)
            yield tracker.picture()

    def _counted(self, pictures: Iterator[TrackFrame]) -> Iterator[TrackFrame]:
        """Notes the last picture of each moment; single detections make many."""
        previous, noted = next(pictures), -math.inf
        yield previous
        for picture in pictures:
            if picture.t != previous.t and abs(picture.t - noted) >= CENSUS_INTERVAL:
                self._note(previous)
                noted = picture.t
            yield (previous := picture)
        self._note(previous)

    def _note(self, picture: TrackFrame) -> None:
        table = picture.table
        if picture.t or len(table) or not self.census:
            self.census.append((picture.t, len(table)))
        ages = self._ages.setdefault(picture.epoch, {})
        ages.update(zip(table["id"].tolist(), table["age"].tolist(), strict=True))
        self.track_trails.add(table["id"] + (len(self._ages) << 32), table["px"], table["py"])

    def _score_by_time(self, truth: Iterator[TruthFrame], pictures: Iterator[TrackFrame]) -> None:
        frame: TruthFrame | None = next(truth)
        latest, first = TrackFrame(0, 0, 0.0, b"", (), {}), math.inf
        for picture in pictures:
            while frame and picture.t > frame.t + SAME_TIME:
                self._score(frame, latest)
                frame = next(truth, None)
            latest, first = picture, min(first, picture.t or math.inf)
        while frame:
            self._score(frame, latest)
            frame = next(truth, None)
        times = self.scorer.times
        if times[0] > latest.t + 1.0 or times[-1] < min(first, latest.t) - 1.0:
            raise InputError(
                f"{self._truth_path}: its times, {times[0]:.3f} to {times[-1]:.3f},"
                f" lie outside the input's, {first:.3f} to {latest.t:.3f}"
            )

    def _score(self, truth: TruthFrame, picture: TrackFrame) -> None:
        self.scorer.add(truth, picture)
        self.true_trails.add(list(map(hash, truth.ids)), truth.states[:, 0], truth.states[:, 1])


def _sensor_result(runs: list[SensorReport]) -> dict[str, Any]:
    received, fused, detections, associated, nis, innovations = (
        sum(getattr(report, field) for report in runs)
        for field in ("received", "fused", "detections", "associated", "nis_sum", "innovations")
    )
    return {
        "messages": received,
        "fused": fused,
        "detections": round(detections),
        "associated": associated / detections if detections else None,
        "nis": nis / innovations if innovations else None,
    }
