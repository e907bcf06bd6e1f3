"""What the three storage formats have in common."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from rosbags.typesys.msg import normalize_msgtype

MAX_RECORD_BYTES = 1 << 30
FIRST_SKIP = 10**7  # ns passed over after damage; doubled until reading works again


class Topic(NamedTuple):
    name: str
    type: str  # as ROS 2 spells it
    encoding: str  # "cdr" for ROS 2, "ros1", or one that cannot be read
    definition: str  # of the type, in .msg form; empty if the bag has none

    @classmethod
    def of(cls, name: str, type: str, encoding: str, definition: str) -> "Topic":
        return cls(absolute(name), normalize_msgtype(type) if "/" in type else type, encoding, definition)


class Record(NamedTuple):
    time: int  # ns, of recording
    topic: Topic
    data: bytes


Wanted = Callable[[Topic], bool]


def absolute(topic: str) -> str:
    return "/" + topic.lstrip("/")


class StorageFile(ABC):
    """One file of a bag. Without an index it is read from its start, and `counts` grows as that goes on."""

    def __init__(self, path: Path, warn: Callable[[str], None]) -> None:
        self.path, self.size = path, path.stat().st_size
        self.counts: Counter[Topic] = Counter()
        self._warn = warn
        self._position = 0  # bytes, while it is read without an index
        self._span: tuple[int, int] | None = None
        try:
            self._span = self._read_index()
        except Exception:  # the libraries let the errors of struct, zstandard and others through
            self.counts.clear()

    @property
    def indexed(self) -> bool:
        return self._span is not None

    def records(self, wanted: Wanted) -> Iterator[Record]:
        return self._by_index(wanted, *self._span) if self._span else self._from_the_start(wanted)

    def share_read(self, time: int) -> float:
        if self._span:
            return min(max((time - self._span[0]) / max(self._span[1] - self._span[0], 1), 0.0), 1.0)
        return self._position / max(self.size, 1)

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _read_index(self) -> tuple[int, int]:
        """Fills `counts`, and returns the first and last time. Raises if there is no sound index."""

    @abstractmethod
    def _look_up(self, topics: set[Topic], start: int) -> Iterator[Record]:
        """The topics' records from `start` on, in order of time."""

    @abstractmethod
    def _scan(self) -> Iterator[Record]:
        """Every record in the file's order. Raises where the file ends early or is damaged."""

    def _by_index(self, wanted: Wanted, start: int, end: int) -> Iterator[Record]:
        topics, first, skip = set(filter(wanted, self.counts)), start, FIRST_SKIP
        while topics and start <= end:
            try:
                for record in self._look_up(topics, start):
                    start, skip = record.time, FIRST_SKIP
                    yield record
                return
            except Exception:
                if skip == FIRST_SKIP:
                    self._warn(f"the file is damaged {(start - first) / 1e9:.1f} s in; that part is left out")
                start, skip = start + skip, 2 * skip

    def _from_the_start(self, wanted: Wanted) -> Iterator[Record]:
        seen: Counter[Topic] = Counter()
        fault = "has no index"
        try:
            for record in self._scan():
                seen[record.topic] += 1
                self.counts[record.topic] = max(self.counts[record.topic], seen[record.topic])
                if wanted(record.topic):
                    yield record
        except Exception:
            fault = "is cut short or damaged"
        self._warn(f"the file {fault}; {seen.total()} messages could be read")
