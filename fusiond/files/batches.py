"""Many pictures as one table, so that numpy's cost for a call is paid once for them all."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusiond.messages import TRACK_ROW, TrackFrame

BATCH_ROWS = 2048  # small enough to stay in the processor's cache


class Batch(NamedTuple):
    pictures: list[TrackFrame]
    counts: list[int]  # of each picture's tracks
    table: NDArray[np.void]  # their TRACK_ROW records, one picture after another

    @classmethod
    def of(cls, pictures: list[TrackFrame]) -> "Batch":
        rows = [picture.rows for picture in pictures]
        counts = [len(part) // TRACK_ROW.itemsize for part in rows]
        return cls(pictures, counts, np.frombuffer(b"".join(rows), TRACK_ROW))


def batches(pictures: Iterable[TrackFrame]) -> Iterator[Batch]:
    """Each batch's pictures have one epoch, and the same sensors, classes and fields of tracks.

    An error comes after the pictures before it.
    """
    held: list[TrackFrame] = []
    size, shared, extras = 0, None, None
    try:
        for picture in pictures:
            own = picture.epoch, picture.sensor_names, picture.class_names
            if picture.rows and picture.extras.keys() != extras:
                size, extras = size if extras is None else BATCH_ROWS, picture.extras.keys()
            if size >= BATCH_ROWS or own != shared:
                if held:
                    yield Batch.of(held)
                held, size, shared = [], 0, own
            held.append(picture)
            size += len(picture.rows) // TRACK_ROW.itemsize + 1
    except ValueError:
        if held:
            yield Batch.of(held)
        raise
    if held:
        yield Batch.of(held)
