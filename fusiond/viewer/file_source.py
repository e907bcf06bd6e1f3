"""A file as a source of frames. Its snapshots are kept on disk, so that a long one costs little memory."""

import os
from array import array
from bisect import bisect_right
from collections.abc import Iterable
from typing import IO, Any

import msgpack
import numpy as np
from numpy.typing import NDArray

from fusiond.files.errors import InputError
from fusiond.viewer.file_snapshots import Moment
from fusiond.viewer.frames import TRAIL_POINTS, TRAIL_STEP, Question, frame_of, picture_of
from fusiond.viewer.snapshots import Snapshot
from fusiond.viewer.truth import Truth

MAX_BYTES = 2 << 30
STRIP_BINS = 600
Extent = tuple[int, int]  # an offset and a size in the spool


class FileSource:
    """One thread adds snapshots while another looks at those already there."""

    version = 0

    def __init__(self, name: str, spool: IO[bytes], truth: Truth | None = None) -> None:
        self.loading = True
        self.problem: str | None = None
        self._name, self._spool, self._truth = name, spool, truth
        self._positions, self._conditions = array("d"), array("b")
        self._offsets, self._sizes = array("q"), array("q")  # of each snapshot's list of its parts' extents
        self._last_parts: dict[
            bytes, Extent
        ] = {}  # most parts last for several snapshots, and are stored once
        self._end = 0

    def load(self, moments: Iterable[Moment]) -> None:
        """Adds them all, or else leaves in `problem` why not. What came before stays on show."""
        try:
            all(map(self.add, moments))
        except (InputError, OSError) as error:
            self.problem = str(error)
        self.loading = False

    def add(self, moment: Moment) -> bool:
        """False, with `problem` set, once there is no room for more."""
        columns, status, truth, scans = moment.snapshot
        parts, data = [part or b"" for part in (columns, status, truth, *scans)], bytearray()
        extents = {}
        for part in parts:
            extents[part] = self._last_parts.get(part) or (self._end + len(data), len(part))
            if part not in self._last_parts:
                data += part
        index = msgpack.packb([extents[part] for part in parts])
        if self._end + len(data) + len(index) > MAX_BYTES:
            self.problem = (
                f"The first {moment.position:.0f} s fill the limit of {MAX_BYTES >> 30} GiB "
                "of temporary space; see what follows with `--start`."
            )
            return False
        self._spool.writelines((data, index))
        self._spool.flush()
        self._offsets.append(self._end + len(data))
        self._sizes.append(len(index))
        self._end, self._last_parts = self._end + len(data) + len(index), extents
        self._conditions.append(moment.condition)
        self._positions.append(moment.position)  # last, as this makes it visible
        return True

    def has_news(self, since: int) -> bool:
        return True  # the page moves through it

    def frame(self, question: Question) -> dict[str, Any]:
        file: dict[str, Any] = {
            "loading": self.loading,
            "problem": self.problem,
        }  # first: it may end meanwhile
        index = self._index(question.position)
        file["position"], file["duration"] = question.position, self._positions[-1]
        file["next"] = self._positions[min(index + 1, len(self._positions) - 1)]
        if question.strip:
            file["strip"] = self._strip()
        columns, status, truth, *scans = map(self._read, self._extents(index))
        snapshot = Snapshot(columns or None, status or None, truth or None, tuple(scans))
        frame = frame_of(snapshot, question, "file") | {"source": self._name, "file": file}
        return frame | {"past": self._past(index)} if question.past else frame

    def _past(self, index: int) -> list[dict[str, Any]]:
        past: list[dict[str, Any]] = []
        while index > 0 and len(past) < TRAIL_POINTS:
            index = self._index(self._positions[index] - TRAIL_STEP - 1e-3)
            picture = picture_of(self._read(self._extents(index)[0]) or None)
            past.append(picture | {"tracks": {key: picture["tracks"][key] for key in ("id", "px", "py")}})
        return past[::-1]

    def _strip(self) -> dict[str, list[int]]:
        """For equal stretches of the file: the worst condition, and the most errors in a frame of truth."""
        # Slices are copies. A view would stop the other thread from appending.
        positions = np.array(self._positions[:])
        edges = np.linspace(0, max(positions[-1], 1e-3), STRIP_BINS + 1)
        condition = _highest(positions, np.array(self._conditions[: len(positions)]), edges, np.inf)
        if not (self._truth and (errors := self._truth.errors[:])):
            return {"condition": condition, "errors": []}
        times = np.array(self._truth.error_positions[: len(errors)])
        usual_gap = float(np.median(np.diff(times))) if len(times) > 1 else 0.0
        return {"condition": condition, "errors": _highest(times, np.array(errors), edges, 2 * usual_gap)}

    def _index(self, position: float) -> int:
        return max(bisect_right(self._positions, position + 1e-5) - 1, 0)

    def _extents(self, index: int) -> list[Extent]:
        return msgpack.unpackb(self._read((self._offsets[index], self._sizes[index])))  # type: ignore[no-any-return]

    def _read(self, extent: Extent) -> bytes:
        return os.pread(self._spool.fileno(), extent[1], extent[0])


def _highest(times: NDArray[Any], values: NDArray[Any], edges: NDArray[Any], lasts: float) -> list[int]:
    """The highest value between each two edges. A value holds until the next, but no longer than `lasts`."""
    before = np.searchsorted(times, edges[:-1], "right") - 1
    highest = np.where((before >= 0) & (edges[:-1] - times[before] <= lasts), values[before], 0)
    within = (times >= 0) & (times <= edges[-1])
    np.maximum.at(highest, np.searchsorted(edges[:-1], times[within], "right") - 1, values[within])
    return highest.tolist()  # type: ignore[no-any-return]
