"""A bag's serialised messages, whatever its format and however many its files."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from itertools import repeat
from pathlib import Path
from shutil import copyfileobj
from tempfile import NamedTemporaryFile

import zstandard

from fusiond.files.bags import MCAP_MAGIC, ROS1_MAGIC, SQLITE_MAGIC, ZSTD_MAGIC, bag_files, head_of
from fusiond.files.bags.storage.file import Record, StorageFile, Topic, Wanted, absolute
from fusiond.files.bags.storage.mcap import McapFile
from fusiond.files.bags.storage.ros1 import Ros1File
from fusiond.files.bags.storage.sqlite import SqliteFile
from fusiond.files.text import Location

__all__ = ["Bag", "Record", "Topic", "absolute"]

MAX_OPEN_FILES = 8  # up to so many are merged by time, as they may hold different topics; more go in turn
_FORMATS: dict[bytes, Callable[[Path, Callable[[str], None]], StorageFile]] = {
    ROS1_MAGIC: Ros1File,
    MCAP_MAGIC: McapFile,
    SQLITE_MAGIC: SqliteFile,
}


class Bag:
    """Can be read several times. Files are opened as they are reached, and `warn` is told of their damage."""

    def __init__(self, path: Location, warn: Callable[[str], None]) -> None:
        self._paths = paths = bag_files(path)
        self._warn = warn
        together = len(paths) <= MAX_OPEN_FILES and not any(head_of(x).startswith(ZSTD_MAGIC) for x in paths)
        self._groups = [paths] if together else [[file] for file in paths]
        self._open: dict[Path, StorageFile] = {}
        self._group: list[Path] = []
        self._counts: dict[Path, Counter[Topic]] = {}
        self._closing = ExitStack()

    @property
    def counts(self) -> Counter[Topic]:
        """The number of messages on each topic, in the files reached so far."""
        total: Counter[Topic] = Counter()
        for counts in self._counts.values():
            total.update(counts)
        return total

    def records(self, wanted: Wanted, progress: Callable[[int, int], None] | None = None) -> Iterator[Record]:
        """The wanted topics' messages, in the order of recording. `progress` is told bytes."""
        sizes = [sum(path.stat().st_size for path in group) for group in self._groups]
        total, done = sum(sizes), 0
        for group, size in zip(self._groups, sizes, strict=True):
            shares = dict.fromkeys(self._opened(group), 0.0)
            weight = size / max(sum(file.size for file in shares), 1)
            streams = [zip(file.records(wanted), repeat(file)) for file in shares]
            for record, file in heapq.merge(*streams, key=lambda pair: pair[0].time):
                if progress:
                    shares[file] = file.share_read(record.time) * file.size
                    progress(done + int(weight * sum(shares.values())), total)
                yield record
            done += size

    def close(self) -> None:
        self._closing.close()
        self._open, self._group = {}, []

    def _opened(self, group: list[Path]) -> list[StorageFile]:
        if group != self._group:
            self.close()
            self._open = {path: file for path in group if (file := self._open_file(path))}
            self._counts |= {path: file.counts for path, file in self._open.items()}
            self._group = group
        return list(self._open.values())

    def _open_file(self, path: Path) -> StorageFile | None:
        prefix = f"{path.name}: " if len(self._paths) > 1 else ""
        if head_of(path).startswith(ZSTD_MAGIC):
            path = self._decompressed(path)
        for magic, storage in _FORMATS.items():
            if head_of(path).startswith(magic):
                file = storage(path, lambda text: self._warn(prefix + text))
                return self._closing.enter_context(closing(file))
        self._warn(f"{prefix}the file is empty or damaged from its start, and is left out")
        return None

    def _decompressed(self, path: Path) -> Path:
        copy = self._closing.enter_context(NamedTemporaryFile(prefix="fusiond-"))  # noqa: SIM115
        with zstandard.open(path) as packed, suppress(zstandard.ZstdError):  # the copy is then cut short
            copyfileobj(packed, copy)
        copy.flush()
        return Path(copy.name)
