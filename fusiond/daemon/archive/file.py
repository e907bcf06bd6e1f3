"""One MCAP file: writing it, getting it onto the disk, and finishing one that a crash left open."""

import os
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from mcap.writer import CompressionType, Writer

from fusiond.files.recording_format import (
    CONFIG,
    FORMAT,
    INPUT,
    MAGIC,
    TOPICS,
    Damage,
    Header,
    read_header,
    read_records,
)

RECORD_BYTES, CHUNK_BYTES, FILE_BYTES = 50, 330, 2000  # MCAP's own, at most, for each of these
SYNC_INTERVAL = 5.0  # s

_syncer = ThreadPoolExecutor(1)  # a sync can take seconds, during which sweeps go on arriving


def bytes_for(data: bytes) -> int:
    """What a message adds to a file at most. Compression makes noise a little longer."""
    return len(data) + len(data) // 1000 + RECORD_BYTES


class File:
    def __init__(self, path: Path, header: Header) -> None:
        self.path = path
        self.size = FILE_BYTES + CHUNK_BYTES  # were it closed now, at most
        self.inputs = 0  # as of the last flush
        self._stream = path.open("xb")
        self._chunks = self._inputs_added = self._synced = 0
        self._sync_due = 0.0
        self._syncing: Future[None] | None = None
        # zstd is a quarter smaller, but takes five times as long: most of a core for two 128-beam lidars.
        self._mcap: Any = Writer(self._stream, compression=CompressionType.LZ4)
        self._mcap.start(library="fusiond")
        self._mcap.add_metadata("fusiond", header)
        self._channels = [
            self._mcap.register_channel(topic, "json" if n == CONFIG else "msgpack", 0)
            for n, topic in enumerate(TOPICS)
        ]

    def add(self, topic: int, time_ns: int, data: bytes, sequence: int = 0) -> None:
        self._mcap.add_message(self._channels[topic], time_ns, data, time_ns, sequence & 0xFFFFFFFF)
        self.size += bytes_for(data)
        self._inputs_added += topic == INPUT

    def flush(self) -> None:
        self._mcap.flush()
        self._chunks, self.inputs = self._chunks + 1, self._inputs_added
        written = self._stream.tell()
        self.size = written + FILE_BYTES + CHUNK_BYTES * (self._chunks + 1) + written // 2000

    def sync(self, idle: bool) -> None:
        """Starts a sync if there is cause for one. Raises the error of the last."""
        if self._syncing:
            if not self._syncing.done():
                return
            self._syncing.result()
        if self._stream.tell() > self._synced and (idle or time.monotonic() > self._sync_due):
            self._syncing = self._start_sync()

    @property
    def is_gone(self) -> bool:
        """Whether someone has deleted or emptied it. Moving it loses nothing."""
        status = os.fstat(self._stream.fileno())
        return status.st_nlink == 0 or status.st_size < self._stream.tell()

    def close(self) -> Future[None]:
        """The result is there once the file is safe from a power cut."""
        with self._stream:
            self._mcap.finish()
            self._stream.flush()
            return self._start_sync()

    def abandon(self) -> None:
        """Leaves what was written, which stays readable, unless that is nothing."""
        with suppress(OSError, ValueError):
            self._start_sync()
        with suppress(OSError):
            self._stream.close()
        if not self._chunks:
            with suppress(OSError):
                self.path.unlink()

    def _start_sync(self) -> Future[None]:
        folder = None if self._synced else self.path.parent  # a new file's name must reach the disk too
        self._synced, self._sync_due = self._stream.tell(), time.monotonic() + SYNC_INTERVAL
        return _syncer.submit(_sync, os.dup(self._stream.fileno()), folder)


def _sync(descriptor: int, folder: Path | None) -> None:
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
    if folder:
        sync_folder(folder)


def sync_folder(folder: Path) -> None:
    with suppress(OSError):  # some file systems cannot
        _sync(os.open(folder, os.O_RDONLY), None)


def is_unfinished(path: Path) -> bool:
    with path.open("rb") as stream:
        stream.seek(max(path.stat().st_size - len(MAGIC), 0))
        if stream.read() == MAGIC:
            return False
        stream.seek(0)
        return read_header(stream).get("format") == FORMAT


def finish(path: Path) -> None:
    """Replaces an unfinished file by one with the same messages, an index and an end. Raises OSError."""
    copy = path.with_name(".fusiond-finishing")
    copy.unlink(missing_ok=True)
    with path.open("rb") as stream:
        file = File(copy, read_header(stream))
        try:
            stream.seek(0)
            with suppress(Damage):
                for record in read_records(stream):
                    file.add(*record)
            if any(block.strip(b"\0") for block in iter(lambda: stream.read(1 << 20), b"")):
                raise OSError("it is damaged before its end")  # a power cut can leave zeros
            file.close().result()
            if path.exists():
                copy.replace(path)
                sync_folder(path.parent)
        finally:
            file.abandon()
            copy.unlink(missing_ok=True)
