"""The daemon's side of recording. Another process writes, so as to share no interpreter lock."""

import fcntl
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections import deque
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from time import time_ns
from typing import Any, NamedTuple

import orjson

from fusiond.config import Config
from fusiond.daemon.logs import log
from fusiond.files.recording_format import INPUT, SHED, UNDECODABLE

MAX_WAITING_BYTES = 128 << 20  # 1.5 s of two 128-beam lidars
MAX_SPARE_BYTES = 8 << 20  # input that was never fused is recorded only while less than this waits
RECORD_BYTES = 200  # of memory for a waiting record, beside its data
SLOW = 3.0  # s for which the writer may take nothing before the disk is called slow
RESTART_INTERVAL = 5.0  # s
CLOSE_WAIT = 15.0  # s; within the unit's TimeoutStopSec
# glibc would give each copy of a sweep back, and the page faults take a third of the writer's time.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(64 << 20)}

Body = bytes | memoryview


class _Batch(NamedTuple):
    arguments: tuple[Any, ...] | None  # of `Archive.write`; None ends the recording
    size: int = 0  # bytes
    inputs: int = 0


class _Writer:
    """The writing process, and a thread that gives it one batch at a time and waits for its report."""

    def __init__(self, settings: tuple[Any, ...]) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-m", "fusiond.daemon.archive"],
            cwd=Path(__file__).parents[2],  # `-m` looks here first, and so finds this same package
            env=_KEEP_FREED_MEMORY | os.environ,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # outlives a signal to the daemon's group, and so finishes its file
        )
        self.report: dict[str, Any] = {"file": None, "problem": None, "lost": 0, "deleted_files": 0}
        self.problems: deque[str] = deque(maxlen=1)  # kept until read, as one may pass between two looks
        self.notes: deque[tuple[str, dict[str, Any]]] = deque(maxlen=100)
        self.queued = self.taken = 0  # bytes; each count is written by one thread only
        self._inputs_queued = self._inputs_taken = 0
        self.config: bytes | None = None  # the last it was sent
        self._batches: queue.SimpleQueue[_Batch] = queue.SimpleQueue()
        self.thread = threading.Thread(target=self._pump, args=(settings,), daemon=True)
        self.thread.start()

    def put(self, batch: _Batch) -> None:
        self.queued += batch.size
        self._inputs_queued += batch.inputs
        self._batches.put(batch)

    @property
    def unconfirmed(self) -> int:
        """Inputs that it was given and has not reported on."""
        return self._inputs_queued - self._inputs_taken

    def _pump(self, settings: tuple[Any, ...]) -> None:
        pipe, reports = self.process.stdin, self.process.stdout
        assert pipe
        assert reports
        with suppress(OSError, AttributeError):  # a sweep then takes a few switches of process, not sixty
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 1 << 20)
        # pickle writes large bodies to the pipe as they lie, without a copy and without the interpreter lock.
        pickler = pickle.Pickler(pipe, protocol=5)
        pickler.dispatch_table = {memoryview: lambda view: (bytes, (pickle.PickleBuffer(view),))}
        pickler.fast = True  # no memo, which would keep every body alive
        with suppress(OSError, EOFError, pickle.UnpicklingError), pipe, reports:
            pickler.dump(settings)
            while True:
                arguments, size, inputs = self._batches.get()
                pickler.dump(arguments)
                pipe.flush()
                self.report = report = pickle.load(reports)
                self.notes += report["notes"]
                if report["problem"]:
                    self.problems.append(report["problem"])
                self.taken, self._inputs_taken = self.taken + size, self._inputs_taken + inputs
                if arguments is None:
                    return


class Recorder:
    def __init__(self, directory: Path, config: Config, epoch: int) -> None:
        if find_spec("mcap") is None:
            raise ModuleNotFoundError(name="mcap")
        self.problem: str | None = None
        self._directory, record = directory.absolute(), config.record
        sizes = (mb and int(mb * 2**20) for mb in (record.file_mb, record.quota_mb))
        self._settings = (self._directory, epoch, *sizes, record.overwrite_oldest)
        self._writer = _Writer(self._settings)
        self._records: list[Any] = []  # topic, time and body, over and over
        self._spares = self._spare_bytes = 0
        self._inputs = self._lost = self._spares_lost = self._deleted = 0
        self._epoch, self._reloads = epoch, -1
        self._taken, self._moved_at, self._restart_due = 0, 0.0, 0.0
        self._overflowed = False
        self._config = b""
        self.add_config(config)

    def add_input(self, body: Body) -> None:
        self._records += (INPUT, time_ns(), body)

    def add_shed(self, body: Body) -> None:
        self._add_spare(SHED, body)

    def add_undecodable(self, body: Body) -> None:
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
        idle = writer.queued == writer.taken <= self._taken + RECORD_BYTES
        if writer.taken in (writer.queued, 0) or writer.taken != self._taken:
            self._taken, self._moved_at = writer.taken, now
        problem = self._reported_problem()
        if self._overflowed or now - self._moved_at > SLOW:
            problem, self._overflowed = "the disk is too slow", False
        if writer.process.poll() is not None:
            problem = "the writing process ended"
            if now >= self._restart_due:
                self._restart_due = now + RESTART_INTERVAL
                self._restart()
        elif idle:  # the writer then syncs, checks that its file is still there, or tries again
            self._hand_over()
        if self.problem and not problem:
            log.info("recording again", lost=self.status()["lost"])
        self._set_problem(problem)

    def status(self) -> dict[str, Any]:
        writer, report = self._writer, self._writer.report
        ended = writer.process.returncode is not None
        return {
            "directory": str(self._directory),
            "file": report["file"],
            "problem": self.problem,
            "lost": self._lost + report["lost"] + ended * writer.unconfirmed,
            "unfused_left_out": self._spares_lost,
            "deleted_files": self._deleted + report["deleted_files"],
        }

    def close(self) -> None:
        self.flush(self._epoch)
        writer = self._writer
        writer.put(_Batch(None))
        try:
            writer.process.wait(CLOSE_WAIT)
        except subprocess.TimeoutExpired:
            self._set_problem(f"its end is not written yet, with {writer.unconfirmed} messages")
        else:
            writer.thread.join(1.0)
            problem = self._reported_problem()
            self._set_problem("the writing process ended" if writer.process.returncode else problem)
        if lost := self.status()["lost"]:
            log.warning("recording is incomplete", directory=str(self._directory), lost=lost)

    def _reported_problem(self) -> str | None:
        writer = self._writer
        while writer.notes:
            event, details = writer.notes.popleft()
            log.warning(event, directory=str(self._directory), **details)
        return writer.problems.pop() if writer.problems else writer.report["problem"]

    def _set_problem(self, problem: str | None) -> None:
        if problem and problem != self.problem:
            log.error("recording fails", directory=str(self._directory), detail=problem)
        self.problem = problem

    def _restart(self) -> None:
        ended, status = self._writer, self.status()
        with suppress(OSError):
            self._writer = _Writer(self._settings)
            self._lost, self._deleted, self._taken = status["lost"], status["deleted_files"], 0
            ended.put(_Batch(None))

    def _add_spare(self, topic: int, body: Body) -> None:
        size = self._spare_bytes + len(body) + RECORD_BYTES
        if size + 10 * (self._writer.queued - self._writer.taken) > MAX_SPARE_BYTES:
            self._spares_lost += 1
        else:
            self._spares, self._spare_bytes = self._spares + 1, size
            self._records += (topic, time_ns(), body)

    def _hand_over(self) -> None:
        writer, records = self._writer, self._records
        inputs, ended = len(records) // 3 - self._spares, writer.process.returncode is not None
        if ended or writer.queued - writer.taken > MAX_WAITING_BYTES:
            self._overflowed = not ended
            self._lost, self._spares_lost = self._lost + inputs, self._spares_lost + self._spares
        else:
            config = None if writer.config is self._config else self._config
            writer.config = self._config
            size = sum(map(len, records[2::3])) + RECORD_BYTES * (len(records) // 3 + 1)
            writer.put(_Batch((self._epoch, config, self._inputs, records), size, inputs))
        self._inputs += inputs
        self._records, self._spares, self._spare_bytes = [], 0, 0
