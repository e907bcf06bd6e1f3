"""Judges a run: against truth where there is some, and by the engine's own statistics in any case."""

import math
from array import array
from collections import deque
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

import numpy as np

from fusiond.analysis.matching import Floats
from fusiond.analysis.playback import Playback
from fusiond.analysis.scoring import Scorer, by_time, in_batches
from fusiond.files.batches import Batch, batches
from fusiond.files.text import Location
from fusiond.files.truth import Rules, TruthFrame, read_rules, read_truth
from fusiond.messages import SensorReport, TrackFrame

CENSUS_INTERVAL = 0.01  # s
SHORT_LIFE = 1.0  # s
MAX_TRAIL_POINTS = 200_000


class Trails:
    """Points to draw, thinned evenly over the frames to stay within MAX_TRAIL_POINTS."""

    def __init__(self) -> None:
        self._parts = [np.empty((0, 4))]  # rows of frame number, id, x and y
        self._frames = self._points = 0
        self._stride = 1

    def add(self, counts: list[int], ids: Any, x: Floats, y: Floats) -> None:
        """Takes the points of consecutive frames, `counts` of them for each."""
        frames = np.arange(self._frames, self._frames + len(counts)).repeat(counts)
        self._frames += len(counts)
        self._parts.append(np.column_stack([frames, ids, x, y])[frames % self._stride == 0])
        self._points += len(self._parts[-1])
        if self._points > MAX_TRAIL_POINTS:
            points, self._stride = np.concatenate(self._parts), self._stride * 2
            self._parts = [points[points[:, 0] % self._stride == 0]]
            self._points = len(self._parts[0])

    def lines(self) -> list[Floats]:
        """Each object's x and y."""
        points = np.concatenate(self._parts)
        points = points[np.argsort(points[:, 1], kind="stable")]
        return np.split(points[:, 2:], np.flatnonzero(np.diff(points[:, 1])) + 1) if len(points) else []


class Evaluation:
    """Plays a file to its end. A Udacity file's own truth is used unless `truth` names another.

    A `cutoff` takes the place of the one in the truth's rules.
    """

    def __init__(
        self,
        playback: Playback,
        truth: Location | None = None,
        cutoff: float | None = None,
        smooth: bool = False,
    ) -> None:
        rules = Rules() if truth is None else read_rules(truth)
        self.scorer = Scorer(rules._replace(cutoff=cutoff or rules.cutoff), ungated=truth is None)
        self.track_trails, self.true_trails = Trails(), Trails()
        self.census = array("d")  # pairs of a time and the number of tracks then
        self._playback, self._truth_path = playback, truth
        self._ages: dict[int, dict[int, float]] = {}  # by epoch and id
        self._own_truth: deque[TruthFrame | None] = deque()  # one for each picture under way
        pictures = self._counted(playback.smoothed(self._pictures()) if smooth else self._pictures())
        own = ((frame, picture) for picture in pictures if (frame := self._own_truth.popleft()))
        for truths, batch in in_batches(own if truth is None else by_time(read_truth(truth), pictures)):
            self.scorer.add(truths, batch)
            self._note_truth(truths)

    def result(self) -> dict[str, Any]:
        lives = np.array([age for ages in self._ages.values() for age in ages.values()])
        counts = np.array(self.census[1::2])
        return (self.scorer.result() if self.scorer.times else {}) | {
            "tracks": {
                "count": len(lives),
                "mean_at_once": float(counts.mean()),
                "most_at_once": int(counts.max()),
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
        noted = -math.inf
        for batch in batches(pictures):
            yield from batch.pictures
            ages = self._ages.setdefault(batch.pictures[0].epoch, {})
            ages.update(zip(batch.table["id"].tolist(), batch.table["age"].tolist(), strict=True))
            chosen = []  # the last picture of each moment, as single detections make many
            for picture, following in zip_longest(batch.pictures, batch.pictures[1:]):
                is_last = following is None or following.t != picture.t
                if is_last and abs(picture.t - noted) >= CENSUS_INTERVAL:
                    chosen.append(picture)
                    noted = picture.t
            if chosen:
                self._note(Batch.of(chosen))

    def _note(self, batch: Batch) -> None:
        for picture, count in zip(batch.pictures, batch.counts, strict=True):
            self.census.extend((picture.t, count))
        table = batch.table
        self.track_trails.add(batch.counts, table["id"] + (len(self._ages) << 32), table["px"], table["py"])

    def _note_truth(self, truths: list[TruthFrame]) -> None:
        x, y, *_ = np.concatenate([truth.states for truth in truths]).T
        # An object without an id is a line of its own, one point long.
        names = [hash((t.t, n) if name is None else name) for t in truths for n, name in enumerate(t.ids)]
        self.true_trails.add([len(truth.ids) for truth in truths], names, x, y)


def _sensor_result(runs: list[SensorReport]) -> dict[str, Any]:
    received, fused, detections, associated, nis, innovations = (
        sum(getattr(report, field) for report in runs)
        for field in ("received", "fused", "detections", "associated", "nis_sum", "innovations")
    )
    return {
        "messages": received,
        "fused": fused,
        "detections": round(detections),
        "associated": min(associated / detections, 1.0) if detections else None,
        "nis": nis / innovations if innovations else None,
    }
