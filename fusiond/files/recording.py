"""Reads the daemon's MCAP recordings: one file, or a folder of rotated ones."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import orjson

from fusiond import wire
from fusiond.config import Config, ConfigError, load_config
from fusiond.files.errors import InputError
from fusiond.files.recording_format import (
    CONFIG,
    FORMAT,
    INPUT,
    MAGIC,
    Damage,
    Header,
    in_number_order,
    read_header,
    read_records,
)
from fusiond.messages import MessageError

Warn = Callable[[str], None]
RunChoice = int | Literal["all", "newest"]  # a folder's runs are numbered from 1, the oldest


class Start(NamedTuple):
    """The daemon started here, or the recording does."""

    epoch: int
    config: Config


class Reload(NamedTuple):
    config: Config


class Run(NamedTuple):
    """What one daemon recorded from its start to its end."""

    name: str  # the Unix time of its start in milliseconds
    files: list[Path]

    @property
    def started(self) -> str:
        with suppress(ValueError, OverflowError, OSError):
            return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(int(self.name) / 1000))
        return "an unknown time"


def is_recording(path: str | os.PathLike[str]) -> bool:
    path = Path(path)
    if path.is_dir():
        return any(path.glob("*.mcap"))
    if not (path.is_file() and os.access(path, os.R_OK)):  # peeking would spoil a pipe
        return False
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def _to_stderr(text: str) -> None:
    print(text, file=sys.stderr)


def _ignore(text: str) -> None:
    pass


def read_recording(
    path: str | os.PathLike[str],
    warn: Warn | None = _to_stderr,
    run: RunChoice = "all",
    progress: Callable[[int, int], None] | None = None,
) -> Iterator[Any]:
    """A Start, then each message that the engine was given, in that order, with Reloads and further Starts.

    `warn` is told of anything that keeps the result from being the live one, and of the runs to choose from.
    `progress` is told after each file how many are read, and of how many.
    """
    path, warn = Path(path), warn or _ignore
    reader = _Reader(warn)
    try:
        files = [file for chosen in _choose(path, list_runs(path, warn), run, warn) for file in chosen.files]
        for done, file in enumerate(files, 1):
            yield from reader.read(file)
            if progress:
                progress(done, len(files))
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}") from None
    if reader.run is None:
        raise InputError(f"{path}: holds no readable recording of fusiond's")


def list_runs(path: Path, warn: Warn = _ignore) -> list[Run]:
    """The runs in a file or folder, oldest first. `warn` is told of the files that belong to none."""
    runs: dict[str, Run] = {}
    for file in sorted(path.glob("*.mcap"), key=in_number_order) if path.is_dir() else [path]:
        if header := _header(file):
            name = header.get("run", "")
            runs.setdefault(name, Run(name, [])).files.append(file)
        elif file != path:
            warn(f"{file}: skipped, as it is not a recording of fusiond's or its start is damaged")
    return list(runs.values())


def _choose(path: Path, runs: list[Run], choice: RunChoice, warn: Warn) -> list[Run]:
    if isinstance(choice, int) and runs:
        if not 1 <= choice <= len(runs):
            listed = "; ".join(f"{n} from {run.started}" for n, run in enumerate(runs, 1))
            raise InputError(f"{path}: has no run {choice}, only {listed}")
        return [runs[choice - 1]]
    if len(runs) < 2:
        return runs
    if choice == "all":
        warn(f"{path}: holds {len(runs)} runs of the daemon, taken in turn; --run N takes one")
        return runs
    number = next((n for n in range(len(runs), 0, -1) if _has_input(runs[n - 1])), len(runs))
    warn(
        f"{path}: taking run {number} of {len(runs)}, the newest with input, from {runs[number - 1].started};"
        " --run N takes another"
    )
    return [runs[number - 1]]


def _has_input(run: Run) -> bool:
    reader = _Reader(_ignore)
    return any(not isinstance(record, Start | Reload) for file in run.files for record in reader.read(file))


def _header(file: Path) -> Header:
    if not file.is_file():
        return {}
    with file.open("rb") as stream:
        return read_header(stream)


class _Reader:
    """Follows one run of the daemon across its files."""

    def __init__(self, warn: Warn) -> None:
        self.run: str | None = None
        self._warn = warn
        self._reloads = self._sequence = 0

    def read(self, file: Path) -> Iterator[Any]:
        header = _header(file)
        if (version := header.get("format")) != FORMAT:
            raise InputError(f"{file}: this MCAP recording is in format {version!r}, of a later fusiond")
        with file.open("rb") as stream:
            try:
                for topic, _, data, sequence in read_records(stream):
                    if topic == INPUT and self.run is not None:
                        if sequence != self._sequence:
                            self._note_gap(file, sequence)
                        self._sequence = sequence + 1
                        try:
                            yield wire.decode(data)
                        except MessageError:
                            yield data
                    elif topic == CONFIG:
                        yield from self._configure(file, header, data)
            except Damage:
                at = stream.tell()
                fault = "is damaged near" if stream.read(1) else "is unfinished and ends at"
                self._warn(f"{file}: the file {fault} byte {at}; what comes before is used")

    def _configure(self, file: Path, header: Header, data: bytes) -> Iterator[Start | Reload]:
        try:
            stored = orjson.loads(data)
            config, reloads = load_config(dict(stored["config"])), int(stored["reloads"])
            run, epoch = header["run"], int(header["epoch"])
        except ConfigError as error:
            raise InputError(f"{file}: its configuration: {error}") from None
        except (KeyError, TypeError, ValueError):
            raise InputError(f"{file}: its configuration is damaged") from None
        if run != self.run:
            self.run, self._sequence = run, 0
            yield Start(epoch, config)
        elif reloads != self._reloads:
            yield Reload(config)
        self._reloads = reloads

    def _note_gap(self, file: Path, sequence: int) -> None:
        if missing := (sequence - self._sequence) & 0xFFFFFFFF:
            where = "here" if self._sequence else "before the first"
            self._warn(f"{file}: {missing} messages are missing {where}, so tracks differ from the live ones")
