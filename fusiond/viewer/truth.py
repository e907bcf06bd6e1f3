"""The truth that is drawn with a file, and the errors that the tracks make against it."""

import math
from array import array
from collections.abc import Iterable
from itertools import tee
from typing import Any

import msgpack
import numpy as np

from fusiond.analysis.scoring import SAME_TIME, Scorer, in_batches
from fusiond.files.truth import BOX_KEYS, Rules, TruthFrame
from fusiond.messages import TrackFrame

REACH = 2.0  # s for which a frame of truth stands in for the time after it
SCORED_TOGETHER = 64  # frames


def packed_truth(frame: TruthFrame | None, t: float, problem: str | None = None) -> bytes:
    """The true objects, moved on to t."""
    states = frame.states if frame else np.empty((0, 4))
    places = states[:, :2] + np.nan_to_num(states[:, 2:]) * (t - frame.t if frame else 0)
    boxes = np.zeros((len(states), 3)) if not frame or frame.boxes is None else np.nan_to_num(frame.boxes)
    truth: dict[str, Any] = dict(
        zip(("px", "py", *BOX_KEYS), [*places.T.tolist(), *boxes.T.tolist()], strict=True)
    )
    truth |= {"ignored": (frame and frame.ignored) or [False] * len(states), "problem": problem}
    return msgpack.packb(truth)  # type: ignore[no-any-return]


class Truth:
    """Reads along in a stream of truth, as the time of the file goes on."""

    def __init__(self, frames: Iterable[TruthFrame], rules: Rules) -> None:
        self.met = False  # some frame has been near the file's time
        self.error_positions = array("d")  # s into the file, one for each of `errors`
        self._to_draw, self._to_score = tee(frames)
        self._drawn: TruthFrame | None = None
        self._undrawn, self._unscored = next(self._to_draw, None), next(self._to_score, None)
        self._scorer = Scorer(rules)
        self._compared: list[tuple[TruthFrame, TrackFrame]] = []

    @property
    def errors(self) -> "array[int]":
        """Misses, false tracks and id switches in each frame, as `fusiond eval` counts them."""
        return self._scorer.errors

    def at(self, t: float) -> bytes:
        while self._undrawn and self._undrawn.t <= t + SAME_TIME:
            self._drawn, self._undrawn = self._undrawn, next(self._to_draw, None)
        if self._drawn and abs(t - self._drawn.t) <= REACH:
            self.met = True
            return packed_truth(self._drawn, t)
        times = (frame.t for frame in (self._drawn, self._undrawn) if frame)
        gap = min(times, key=lambda time: abs(time - t), default=math.inf) - t
        problem = f"The nearest is {abs(gap):.1f} s {'later' if gap > 0 else 'earlier'}."
        return packed_truth(
            None, t, None if abs(gap) <= REACH else problem + " Is it on another clock?" * (not self.met)
        )

    def compare(self, picture: TrackFrame | None, until: float, zero: float) -> None:
        """Scores the truth before `until` against the picture. `zero` is the time at position 0."""
        while self._unscored and self._unscored.t < until - SAME_TIME:
            if picture and self._unscored.t >= picture.t - SAME_TIME:
                self._compared.append((self._unscored, picture))
                self.error_positions.append(self._unscored.t - zero)
            self._unscored = next(self._to_score, None)
            if len(self._compared) >= SCORED_TOGETHER:
                self.flush()

    def flush(self) -> None:
        for truths, batch in in_batches(self._compared):
            self._scorer.add(truths, batch)
        self._compared = []
