"""Writes one run of the daemon as a series of MCAP files. `fusiond.files.recording` reads them."""

import threading
import time
from collections import deque
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from fusiond.daemon.archive.file import CHUNK_BYTES, FILE_BYTES, File, bytes_for, finish, is_unfinished
from fusiond.daemon.archive.folder import Folder
from fusiond.files.recording_format import CONFIG, FORMAT, INPUT

RETRY_INTERVAL = 1.0  # s


class Archive:
    """Sizes are in bytes. Nothing is deleted without `overwrite`."""

    def __init__(
        self, directory: Path, run: int, file_limit: int, quota: int | None = None, overwrite: bool = False
    ) -> None:
        self._folder, self._run, self._quota = Folder(directory, quota, overwrite), run, quota
        self._file_limit = min(file_limit, quota // 4) if quota else file_limit
        self._file: File | None = None
        self._room = 0  # the size that the open file may reach
        self._refused_size = 0  # of the message that found no room; recording resumes when it would
        self._closing: Future[None] | None = None
        self._finisher: threading.Thread | None = None
        self._config = b""
        self._retry_at = 0.0
        self._problem: str | None = None
        self._notes: deque[tuple[str, dict[str, Any]]] = deque()  # events for the log
        self._lost = self._unsaved = 0  # inputs: in all, and of the batch in hand

    def write(self, epoch: int, config: bytes | None, sequence: int, records: list[Any]) -> None:
        """Takes topic, time and data, over and over; or none, about once a second while there is no input.

        Inputs are numbered on from `sequence`, so that a reader sees where some are missing.
        """
        self._config, self._unsaved = config or self._config, records[::3].count(INPUT)
        if time.monotonic() >= self._retry_at:
            self._problem = None
            try:
                self._check_file()
                self._append(epoch, config, sequence, records)
            except OSError as error:
                self._fail(error)
        self._lost += self._unsaved

    def report(self) -> dict[str, Any]:
        return {
            "file": self._file and self._file.path.name,
            "problem": self._problem,
            "lost": self._lost,
            "deleted_files": self._folder.deleted,
            "notes": [self._notes.popleft() for _ in range(len(self._notes))],
        }

    def close(self) -> None:
        """Returns when all is on the disk."""
        try:
            try:
                self._check_file()
                self._close_file()
            finally:
                if self._finisher:
                    self._finisher.join()
                self._folder.release()  # before the sync, as the next daemon may be waiting
            self._await_closing()
        except OSError as error:
            self._fail(error)

    def _check_file(self) -> None:
        if self._file and self._file.is_gone:
            file, self._file = self._file, None
            file.abandon()
            self._lost += file.inputs
            self._problem = f"{file.path.name} was deleted while it was being written"
        elif self._file and self._folder.disk_room() < 0:  # other programs fill the disk too
            self._close_file()

    def _append(self, epoch: int, config: bytes | None, sequence: int, records: list[Any]) -> None:
        began, end = records[1] if records else time.time_ns(), sequence + self._unsaved
        if not self._file or (config and self._file.size + bytes_for(config) > self._room):
            file = self._open(epoch, began, self._refused_size)
        else:
            file = self._file
            if config:
                file.add(CONFIG, began, config)
            elif not records:
                file.sync(idle=True)
                return
        for topic, time_ns, data in zip(records[::3], records[1::3], records[2::3], strict=True):
            if file.size + (size := bytes_for(data)) > self._room:
                file.flush()  # compression may leave room
                self._unsaved = end - sequence
                if self._quota and size + self._opening_bytes > self._quota:
                    self._problem = "a message is larger than record.quota_mb"
                    self._lost, self._unsaved = (
                        self._lost + (topic == INPUT),
                        self._unsaved - (topic == INPUT),
                    )
                    sequence += topic == INPUT
                    continue
                if file.size + size > self._room:
                    file = self._open(epoch, time_ns, size)
            file.add(topic, time_ns, data, sequence)
            sequence += topic == INPUT
        file.flush()
        self._unsaved = 0
        file.sync(idle=False)

    @property
    def _opening_bytes(self) -> int:
        return FILE_BYTES + 2 * CHUNK_BYTES + bytes_for(self._config)

    def _open(self, epoch: int, time_ns: int, first_size: int) -> File:
        """Starts the next file, with room for a first message of this size."""
        self._close_file()
        self._folder.claim()
        if not self._finisher:
            self._finisher = threading.Thread(target=self._finish_earlier, args=(self._folder.files(),))
            self._finisher.start()
        self._refused_size, deleted = first_size, self._folder.deleted
        self._room = self._folder.make_room(first_size + self._opening_bytes, self._file_limit)
        self._refused_size = 0
        if self._folder.deleted and not deleted:
            detail = "the oldest files are deleted from now on, as record.overwrite_oldest allows"
            self._notes.append(("overwriting recordings", {"detail": detail}))
        header = {"format": FORMAT, "run": str(self._run), "epoch": str(epoch)}
        self._file = File(self._folder.next_path(), header)
        self._file.add(CONFIG, time_ns, self._config)
        return self._file

    def _close_file(self) -> None:
        if self._file:
            self._await_closing()  # so that no more than two files are ever in danger
            self._closing = self._file.close()
        self._file = None

    def _await_closing(self) -> None:
        closing, self._closing = self._closing, None
        if closing:
            closing.result()

    def _fail(self, error: OSError) -> None:
        self._problem, self._retry_at = error.strerror or str(error), time.monotonic() + RETRY_INTERVAL
        if self._file:
            self._file.abandon()
        self._file = None

    def _finish_earlier(self, paths: list[Path]) -> None:
        """Other tools refuse a file without an index, as a crash or a power cut leaves it."""
        for path in reversed(paths):
            try:
                if is_unfinished(path):
                    if self._folder.disk_room() < path.stat().st_size:
                        raise OSError("the disk has no room for its copy")
                    finish(path)
                    self._notes.append(("finished an interrupted recording", {"file": path.name}))
            except FileNotFoundError:
                pass
            except OSError as error:
                found = {"file": path.name, "detail": error.strerror or str(error)}
                self._notes.append(("cannot finish an interrupted recording", found))
