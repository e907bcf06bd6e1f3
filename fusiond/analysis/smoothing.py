"""Rauch-Tung-Striebel smoothing of finished tracks.

A track's first estimate depends on its last, so each epoch is spooled to a temporary file in batches,
smoothed from the last batch to the first, and read out again. Memory holds one batch.
"""

import os
import pickle
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusiond.config import Config
from fusiond.filters.rts import Smoother, build_smoother, smooth_backwards
from fusiond.jit import compiled
from fusiond.messages import TRACK_ROW, TrackFrame

BATCH_BYTES = 4 << 20
FRAME_OVERHEAD_BYTES = 500
BIRTH_MARGIN = 60.0  # s by which late data may have moved a track's birth


class _Estimates(NamedTuple):
    rows: NDArray[np.void]
    t: NDArray[np.float64]


class _Stack:
    """Batches of frames in a file, which shrinks as they are taken back, the last first."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._starts: list[int] = []

    def push(self, batch: list[TrackFrame]) -> None:
        self._starts.append(self._file.seek(0, os.SEEK_END))
        pickle.dump(batch, self._file)

    def drain(self) -> Iterator[list[TrackFrame]]:
        while self._starts:
            start = self._file.seek(self._starts.pop())
            batch = pickle.load(self._file)
            self._file.truncate(start)
            yield batch


def smooth(frames: Iterable[TrackFrame], config: Config) -> Iterator[TrackFrame]:
    """The same frames, in which each track's state and covariance also draw on its later estimates."""
    smoother = build_smoother(config.filter, config.tracker.single_object)
    with TemporaryFile() as first_file, TemporaryFile() as second_file:
        filtered, smoothed = _Stack(first_file), _Stack(second_file)
        for _, epoch in groupby(frames, attrgetter("epoch")):
            for batch in _batches(epoch):
                filtered.push(batch)
            later = _Estimates(np.empty(0, TRACK_ROW), np.empty(0))
            for batch in filtered.drain():
                batch, later = _smooth_batch(batch, later, smoother)
                smoothed.push(batch)
            for batch in smoothed.drain():
                yield from batch


def _batches(frames: Iterable[TrackFrame]) -> Iterator[list[TrackFrame]]:
    batch: list[TrackFrame] = []
    size = 0
    for frame in frames:
        if size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(frame)
        size += len(frame.rows) + FRAME_OVERHEAD_BYTES
    yield batch


def _smooth_batch(
    batch: list[TrackFrame], later: _Estimates, smoother: Smoother
) -> tuple[list[TrackFrame], _Estimates]:
    """The batch smoothed, given each track's first estimate after it; and the same for the batch before."""
    counts = [len(frame.rows) // TRACK_ROW.itemsize for frame in batch]
    rows = np.frombuffer(
        bytearray().join([*(frame.rows for frame in batch), later.rows.tobytes()]), TRACK_ROW
    )
    t = np.concatenate([np.repeat([frame.t for frame in batch], counts), later.t])

    by_track = np.argsort(rows["id"], kind="stable")
    continues = np.diff(rows["id"][by_track]) == 0
    successors = np.full(len(rows), -1)
    successors[by_track[:-1][continues]] = by_track[1:][continues]
    compiled(smooth_backwards, (rows, t, successors, smoother))(rows, t, successors, smoother)

    firsts = np.delete(np.arange(len(rows)), successors[successors >= 0])
    firsts = firsts[t[firsts] - rows["age"][firsts] <= batch[0].t + BIRTH_MARGIN]
    ends = np.cumsum(counts).tolist()
    return [
        frame._replace(rows=rows[end - count : end].tobytes())
        for frame, count, end in zip(batch, counts, ends, strict=True)
    ], _Estimates(rows[firsts], t[firsts])
