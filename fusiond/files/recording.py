"""Reads the daemon's MCAP recordings: one file, or a folder of rotated ones."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from fusiond import wire
from fusiond.config import Config, ConfigError, load_config
from fusiond.files.errors import InputError
from fusiond.messages import MessageError

FORMAT = "1"
MAGIC = b"\x89MCAP0\r\n"
MAX_RECORD_BYTES = 256 << 20

Warn = Callable[[str], None]


class Start(NamedTuple):
    """The daemon started here, or the recording does."""

    epoch: int
    config: Config


class Reload(NamedTuple):
    config: Config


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


def read_recording(path: str | os.PathLike[str], warn: Warn | None = _to_stderr) -> Iterator[Any]:
    """A Start, then each message that the engine was given, in that order, with Reloads and further Starts.

    `warn` is told of anything that keeps the result from being the live one.
    """
    path, reader = Path(path), _Reader(warn or (lambda text: None))
    for file in sorted(path.glob("*.mcap"), key=_in_number_order) if path.is_dir() else [path]:
        try:
            yield from reader.read(file)
        except OSError as error:
            raise InputError(f"{file}: {error.strerror}") from None
    if reader.run is None:
        raise InputError(f"{path}: holds no readable recording of fusiond's")


def _in_number_order(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name)


class _Reader:
    """Follows one run of the daemon across its files."""

    def __init__(self, warn: Warn) -> None:
        self.run: str | None = None
        self._warn = warn
        self._reloads = self._sequence = 0

    def read(self, file: Path) -> Iterator[Any]:
        from mcap.records import Channel, Message, Metadata

        topics: dict[int, str] = {}
        header: dict[str, str] = {}
        for record in self._records(file):
            if isinstance(record, Message):
                if header.get("format") != FORMAT:
                    version = header.get("format")
                    kind = f"in format {version!r}, of a later fusiond" if version else "not one of fusiond's"
                    raise InputError(f"{file}: this MCAP recording is {kind}")
                topic = topics.get(record.channel_id)
                if topic == "/config":
                    yield from self._configure(file, header, record.data)
                elif topic == "/input" and self.run is not None:
                    self._count(file, record.sequence)
                    try:
                        yield wire.decode(record.data)
                    except MessageError:
                        yield record.data
            elif isinstance(record, Channel):
                topics[record.id] = record.topic
            elif isinstance(record, Metadata) and record.name == "fusiond":
                header = record.metadata

    def _records(self, file: Path) -> Iterator[Any]:
        from mcap.stream_reader import StreamReader

        with file.open("rb") as stream:
            try:
                yield from StreamReader(
                    stream, validate_crcs=True, record_size_limit=MAX_RECORD_BYTES
                ).records
            except Exception:  # mcap lets the errors of struct, zstandard and others through
                at = stream.tell()
                fault = "is damaged near" if stream.read(1) else "is unfinished and ends at"
                self._warn(f"{file}: the file {fault} byte {at}; what comes before is used")

    def _configure(self, file: Path, header: dict[str, str], data: bytes) -> Iterator[Start | Reload]:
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

    def _count(self, file: Path, sequence: int) -> None:
        if missing := (sequence - self._sequence) & 0xFFFFFFFF:
            where = "here" if self._sequence else "before the first"
            self._warn(f"{file}: {missing} messages are missing {where}, so tracks differ from the live ones")
        self._sequence = sequence + 1
