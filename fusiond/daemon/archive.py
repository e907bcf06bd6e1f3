"""The process that writes MCAP files under a quota. `fusiond.files.recording` reads them.

It takes batches of records on standard input until that ends, and reports its state on standard output.
"""

import fcntl
import os
import re
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgpack
import orjson
from mcap.writer import Writer

FORMAT = "1"
TOPICS = ("/input", "/shed", "/undecodable")  # in the order of the recorder's channel numbers
RECORD_BYTES, CHUNK_BYTES, FILE_BYTES = 50, 300, 2000  # MCAP's own, at most, for each of these
RETRY_INTERVAL, SYNC_INTERVAL = 1.0, 5.0  # s
_NAME = re.compile(r"fusiond-(\d{8,})-\d{8}T\d{6}Z\.mcap")


class _File:
    def __init__(self, path: Path, run: int, epoch: int) -> None:
        self.path, self.config = path, b""
        self._stream = path.open("xb")
        self._chunks = 0
        self._sync_due = time.monotonic() + SYNC_INTERVAL
        self._mcap: Any = Writer(self._stream)
        self._mcap.start(library="fusiond")
        self._mcap.add_metadata("fusiond", {"format": FORMAT, "run": str(run), "epoch": str(epoch)})
        self._channels = [self._mcap.register_channel(topic, "msgpack", 0) for topic in TOPICS]
        self._config_channel = self._mcap.register_channel("/config", "json", 0)
        self.size = FILE_BYTES  # were it closed now, at most

    def add(self, channel: int, time_ns: int, data: bytes, sequence: int) -> None:
        self._mcap.add_message(self._channels[channel], time_ns, data, time_ns, sequence & 0xFFFFFFFF)
        self.size += len(data) + RECORD_BYTES

    def add_config(self, config: bytes, time_ns: int) -> None:
        self._mcap.add_message(self._config_channel, time_ns, config, time_ns)
        self.size += len(config) + RECORD_BYTES
        self.config = config

    def flush(self) -> None:
        self._mcap.flush()
        self._chunks += 1
        written = self._stream.tell()
        self.size = written + FILE_BYTES + CHUNK_BYTES * (self._chunks + 1) + written // 2000
        if time.monotonic() > self._sync_due:  # for the sake of a power cut
            os.fdatasync(self._stream)
            self._sync_due = time.monotonic() + SYNC_INTERVAL

    def close(self) -> None:
        with self._stream:
            self._mcap.finish()

    def abandon(self) -> None:
        """Leaves what was written, which stays readable, unless that is nothing."""
        with suppress(OSError):
            self._stream.close()
        if not self._chunks:
            with suppress(OSError):
                self.path.unlink()


class Archive:
    def __init__(self, directory: Path, run: int, quota: int, file_limit: int) -> None:
        self._directory, self._run, self._quota = directory, run, quota
        self._file_limit = min(file_limit, quota // 4)
        self._file: _File | None = None
        self._lock: int | None = None
        self._config = b""
        self._retry_at = 0.0
        self._problem: str | None = None
        self._lost = 0

    def write(self, epoch: int, config: bytes | None, sequence: int, records: list[Any]) -> None:
        """Inputs are numbered on from `sequence`, so that a reader sees where some are missing."""
        self._config, end = config or self._config, sequence + records[::3].count(0)
        safe = sequence
        try:
            if time.monotonic() >= self._retry_at:
                began = records[1] if records else time.time_ns()
                file = self._file or self._open(epoch, 0, began)
                if file.config is not self._config:
                    file.add_config(self._config, began)
                for channel, time_ns, data in zip(records[::3], records[1::3], records[2::3], strict=True):
                    if file.size + len(data) > self._file_limit:
                        file.flush()  # compression may leave room
                        safe = sequence
                        if file.size + len(data) > self._file_limit:
                            file = self._open(epoch, len(data), time_ns)
                    file.add(channel, time_ns, data, sequence)
                    sequence += channel == 0
                file.flush()
                safe, self._problem = end, None
        except OSError as error:
            self._problem, self._retry_at = error.strerror or str(error), time.monotonic() + RETRY_INTERVAL
            if self._file:
                self._file.abandon()
            self._file = None
        self._lost += end - safe

    def report(self) -> dict[str, Any]:
        return {"file": self._file and self._file.path.name, "problem": self._problem, "lost": self._lost}

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None

    def _open(self, epoch: int, first_record: int, time_ns: int) -> _File:
        """Starts the next file, having made room for it."""
        needed = max(self._file_limit, first_record + len(self._config) + FILE_BYTES) + CHUNK_BYTES
        if needed > self._quota:
            raise OSError("a message is larger than record.quota_mb")
        self.close()
        self._claim_directory()
        # Files are numbered because the clock may be wrong at boot.
        found = ((_NAME.fullmatch(path.name), path) for path in self._directory.iterdir())
        files = sorted((int(name[1]), path, path.stat().st_size) for name, path in found if name)
        used = sum(size for _, _, size in files)
        for _, path, size in files:
            if used + needed > self._quota:
                path.unlink()
                used -= size
        name = (
            f"fusiond-{files[-1][0] + 1 if files else 1:08d}-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}"
        )
        self._file = _File(self._directory / f"{name}.mcap", self._run, epoch)
        self._file.add_config(self._config, time_ns)
        return self._file

    def _claim_directory(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None
        self._directory.mkdir(parents=True, exist_ok=True)
        self._lock = os.open(self._directory, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OSError("another daemon records to this directory") from None


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # it ends when the daemon does, with everything written
    os.umask(os.umask(0) | 0o027)
    with suppress(OSError):  # a sandbox may forbid it
        os.nice(5)
    os.set_blocking(1, False)
    archive = Archive(Path(sys.argv[1]), *map(int, sys.argv[2:]))
    reported = None
    with open(0, "rb", buffering=0) as batches:
        for batch in msgpack.Unpacker(batches, read_size=1 << 20, max_buffer_size=1 << 30):
            archive.write(*batch)
            if (report := archive.report()) != reported:
                with suppress(OSError):
                    os.write(1, orjson.dumps(report) + b"\n")
                    reported = report
    with suppress(OSError):
        archive.close()


if __name__ == "__main__":
    main()
