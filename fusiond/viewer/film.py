"""A file as a source of frames. Its snapshots are kept on disk, so that a long one costs little memory."""

import os
from array import array
from bisect import bisect_right
from collections.abc import Iterable
from typing import IO, Any

import msgpack

from fusiond.files.errors import InputError
from fusiond.viewer.server import TRAIL_POINTS, TRAIL_STEP, Question, frame_of
from fusiond.viewer.situation import Snapshot

MAX_BYTES = 2 << 30


class Film:
    """One thread adds snapshots while another looks at those already there."""

    version = 0

    def __init__(self, name: str, spool: IO[bytes]) -> None:
        self.loading = True
        self.problem: str | None = None
        self._name, self._spool = name, spool
        self._positions, self._offsets = array("d"), array("q", [0])

    def load(self, shots: Iterable[tuple[float, Snapshot]]) -> None:
        """Adds them all, or else leaves in `problem` why not. What came before stays on show."""
        try:
            all(self.add(*shot) for shot in shots)
        except (InputError, OSError) as error:
            self.problem = str(error)
        self.loading = False

    def add(self, position: float, snapshot: Snapshot) -> bool:
        """False, with `problem` set, once there is no room for more."""
        data = msgpack.packb(snapshot)
        if self._offsets[-1] + len(data) > MAX_BYTES:
            self.problem = (
                f"The first {position:.0f} s fill the limit of {MAX_BYTES >> 30} GiB of temporary space; "
                "see what follows with --start."
            )
            return False
        self._spool.write(data)
        self._spool.flush()
        self._offsets.append(self._offsets[-1] + len(data))
        self._positions.append(position)  # last, as this makes it visible
        return True

    def has_news(self, since: int) -> bool:
        return True  # the page moves through it

    def frame(self, question: Question) -> dict[str, Any]:
        index = self._index(question.position)
        file = {"duration": self._positions[-1], "loading": self.loading, "problem": self.problem}
        file["next"] = self._positions[min(index + 1, len(self._positions) - 1)]
        frame: dict[str, Any] = frame_of(self._read(index), question) | {
            "state": "file",
            "source": self._name,
            "file": file,
        }
        if question.past:
            past: list[dict[str, Any]] = []
            while index > 0 and len(past) < TRAIL_POINTS:
                index = self._index(self._positions[index] - TRAIL_STEP - 1e-3)
                picture = self._read(index).picture()
                picture["tracks"] = {key: picture["tracks"][key] for key in ("id", "px", "py")}
                past.append(picture)
            frame["past"] = past[::-1]
        return frame

    def _index(self, position: float) -> int:
        return max(bisect_right(self._positions, position + 1e-5) - 1, 0)

    def _read(self, index: int) -> Snapshot:
        first, end = self._offsets[index : index + 2]
        return Snapshot(*msgpack.unpackb(os.pread(self._spool.fileno(), end - first, first)))
