"""The daemon's side of recording. Another process writes, so as to share no interpreter lock."""

import os
import queue
import subprocess
import sys
import threading
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from time import time_ns
from typing import Any

import msgpack
import orjson

from fusiond.config import Config
from fusiond.daemon.logs import log

MAX_WAITING_BYTES = 64 << 20
MAX_SPARE_BYTES = 8 << 20  # input that was never fused is recorded only while less than this waits
SLOW = 3.0  # s for which the writer may take nothing before the disk is called slow
RESTART_INTERVAL = 5.0  # s
INPUT, SHED, UNDECODABLE = range(3)


class _Writer:
    """The writing process, and a thread that waits on its pipe."""

    def __init__(self, arguments: list[str]) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-m", "fusiond.daemon.archive", *arguments],
            cwd=Path(__file__).parents[2],  # `-m` looks here first, and so finds this same package
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # outlives a signal to the daemon's group, and so finishes its file
        )
        assert self.process.stdout
        self._reports = self.process.stdout.fileno()
        os.set_blocking(self._reports, False)
        self._unread = b""
        self.report: dict[str, Any] = {"file": None, "problem": None, "lost": 0}
        self.queued = self.taken = 0  # bytes; each is written by one thread only
        self.config: bytes | None = None  # the last it was sent
        self._batches: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        threading.Thread(target=self._pump, daemon=True).start()

    def put(self, batch: bytes | None) -> None:
        """None ends the recording."""
        self.queued += len(batch or b"")
        self._batches.put(batch)

    def read_reports(self) -> None:
        with suppress(BlockingIOError):
            *lines, self._unread = (self._unread + os.read(self._reports, 1 << 16)).split(b"\n")
            self.report = orjson.loads(lines[-1]) if lines else self.report

    def _pump(self) -> None:
        assert self.process.stdin
        with suppress(OSError), self.process.stdin as pipe:
            for batch in iter(self._batches.get, None):
                pipe.write(batch)
                pipe.flush()
                self.taken += len(batch)


class Recorder:
    def __init__(self, directory: Path, config: Config, epoch: int) -> None:
        if find_spec("mcap") is None:
            raise ModuleNotFoundError(name="mcap")
        self.problem: str | None = None
        self._directory = directory.absolute()
        sizes = (str(int(mb * 2**20)) for mb in (config.record.quota_mb or 1e9, config.record.file_mb))
        self._arguments = [str(self._directory), str(epoch), *sizes]
        self._writer = _Writer(self._arguments)
        self._records: list[int | bytes] = []  # channel, time and bytes, over and over
        self._spares = self._spare_bytes = 0
        self._inputs = self._lost = self._spares_lost = 0
        self._epoch, self._reloads = epoch, -1
        self._taken, self._moved_at, self._restart_due = 0, 0.0, 0.0
        self._overflowed = False
        self._config = b""
        self.add_config(config)

    def add_input(self, body: bytes) -> None:
        self._records += (INPUT, time_ns(), body)

    def add_shed(self, body: bytes) -> None:
        self._add_spare(SHED, body)

    def add_undecodable(self, body: bytes) -> None:
        self._add_spare(UNDECODABLE, body)

    def add_config(self, config: Config) -> None:
        if self._records:
            self._hand_over()
        self._reloads += 1
        tables = config.model_dump(mode="json", exclude_none=True)
        self._config = orjson.dumps({"reloads": self._reloads, "config": tables})
        self._hand_over()

    def flush(self, epoch: int) -> None:
        """Hands what has gathered to the writer."""
        if self._records:
            self._hand_over()
        self._epoch = epoch

    def tend(self, now: float) -> None:
        """Looks after the writer and updates `problem`. Call it about once a second."""
        writer = self._writer
        writer.read_reports()
        if writer.taken in (writer.queued, 0) or writer.taken != self._taken:
            self._taken, self._moved_at = writer.taken, now
        problem = writer.report["problem"]
        if self._overflowed or now - self._moved_at > SLOW:
            problem, self._overflowed = "the disk is too slow", False
        if writer.process.poll() is not None:
            problem = "the writing process ended"
            if now >= self._restart_due:
                self._restart_due = now + RESTART_INTERVAL
                with suppress(OSError):
                    self._writer = _Writer(self._arguments)
                    self._lost += writer.report["lost"]
                    writer.put(None)
        if problem and problem != self.problem:
            log.error("recording fails", directory=str(self._directory), detail=problem)
        elif self.problem and not problem:
            log.info("recording again", lost=self.status()["lost"])
        self.problem = problem

    def status(self) -> dict[str, Any]:
        return {
            "directory": str(self._directory),
            "file": self._writer.report["file"],
            "problem": self.problem,
            "lost": self._lost + self._writer.report["lost"],
            "unfused_left_out": self._spares_lost,
        }

    def close(self) -> None:
        self.flush(self._epoch)
        self._writer.put(None)
        try:
            self._writer.process.wait(10.0)
        except subprocess.TimeoutExpired:
            log.error("recording fails", directory=str(self._directory), detail="its end is not written yet")

    def _add_spare(self, channel: int, body: bytes) -> None:
        size = self._spare_bytes + len(body) + 200  # a small record takes the writer as long as 200 bytes
        if size + 10 * (self._writer.queued - self._writer.taken) > MAX_SPARE_BYTES:
            self._spares_lost += 1
        else:
            self._spares, self._spare_bytes = self._spares + 1, size
            self._records += (channel, time_ns(), body)

    def _hand_over(self) -> None:
        writer, inputs = self._writer, len(self._records) // 3 - self._spares
        if writer.queued - writer.taken > MAX_WAITING_BYTES or writer.process.returncode is not None:
            self._overflowed = True
            self._lost, self._spares_lost = self._lost + inputs, self._spares_lost + self._spares
        else:
            config = None if writer.config is self._config else self._config
            writer.config = self._config
            writer.put(msgpack.packb((self._epoch, config, self._inputs, self._records)))
        self._inputs += inputs
        self._records, self._spares, self._spare_bytes = [], 0, 0
