"""Streams a file of input messages. The format is told from the content, not from the name."""

import io
import os
import reprlib
from collections.abc import Callable, Collection, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from fusiond.config import Config, plugins
from fusiond.files import udacity
from fusiond.files.bags import MCAP_MAGIC, ROS1_MAGIC, SQLITE_MAGIC, is_bag
from fusiond.files.complaints import Warn
from fusiond.files.csv_messages import read_csv
from fusiond.files.entries import Entry, place
from fusiond.files.errors import InputError
from fusiond.files.jsonl import read_json_lines
from fusiond.files.pcd import with_clouds
from fusiond.files.recording import Reload, RunChoice, Start, is_recording, read_recording
from fusiond.files.tables import Table
from fusiond.files.text import MAX_TITLE_LINES, Lines, Location, numbered_lines, opened, starts_json
from fusiond.messages import MessageError

Progress = Callable[[int, int], None]  # bytes read, and of how many


def read_entries(
    path: Location,
    sensors: Collection[str] = (),
    progress: Progress | None = None,
    warn: Warn | None = None,
    run: RunChoice = "all",
    config: Config | None = None,
    for_daemon: bool = False,
) -> Iterator[Entry]:
    """Every message of a file in order, with its line. `sensors` are the configured names.

    A bag begins with a Start, which holds `config` with what that leaves to the bag, or else a guess.
    With `for_daemon`, its messages suit `config` as it stands.
    """
    if is_bag(path):
        from fusiond.files.bags.reading import read_bag

        yield from read_bag(path, config, progress, warn, for_daemon)
        return
    if is_recording(path):
        yield from _numbered(read_recording(path, warn, run, progress))
        return
    with opened(path) as file:
        if file.peek().startswith((ROS1_MAGIC, MCAP_MAGIC, SQLITE_MAGIC)):
            raise InputError("a bag or a recording cannot be read from a pipe; give its path")
        folder = Path(path).parent if file.seekable() and str(path) != "-" else None
        entries = with_clouds(_read_text(numbered_lines(file), sensors), folder)
        yield from _with_progress(entries, file, progress) if progress and file.seekable() else entries


def read_messages(
    path: Location,
    warn: Warn | None = None,
    sensors: Collection[str] = (),
    run: RunChoice = "all",
    config: Config | None = None,
) -> Iterator[dict[str, Any]]:
    """The messages alone. A line that is no message goes to `warn` or, without that, raises InputError."""
    for line, message, _ in read_entries(path, sensors, warn=warn, run=run, config=config, for_daemon=True):
        if isinstance(message, dict):
            yield message
        elif not isinstance(message, Start | Reload):
            cause = message if isinstance(message, MessageError) else "not a map"
            if not warn:
                raise InputError(f"{path}: {place(line)}: {cause}")
            warn(f"{path}: {place(line)}: {cause}")


def config_from(path: Location, record: Start, given: Config | None) -> Config:
    """The configuration for what follows a Start. `given` is what `read_entries` was given."""
    return record.config if is_bag(path) else given or trusted_config(path, record)


def guessed_config_text(path: Location) -> str | None:
    """What `fusiond init` prints for a bag. None for any other file."""
    if not is_bag(path):
        return None
    from fusiond.files.bags.reading import guess_config

    return guess_config(path, None).text


def trusted_config(path: Location, record: Start | Reload) -> Config:
    """A recording's own configuration. Opening a file must not run code that the file names."""
    if keys := plugins.named_in(record.config):
        raise InputError(f"{path}: its {keys[0]} names code to run; give the configuration with --config")
    return record.config


def _numbered(records: Iterator[Any]) -> Iterator[Entry]:
    number = 0
    for record in records:
        number += not isinstance(record, Start | Reload)
        yield Entry(f"message {number}", record)


def _read_text(lines: Lines, sensors: Collection[str]) -> Iterator[Entry]:
    titles: list[tuple[int, str]] = []
    for number, line in islice(lines, MAX_TITLE_LINES):
        if starts_json(number, line):
            cut_off = [title for title in titles if title[1].endswith("}")]
            return read_json_lines(chain(cut_off, [(number, line)], lines), sensors)
        if udacity.FIRST_LINE.match(line):
            return udacity.read_udacity(chain([(number, line)], lines))
        if table := Table.find(line, ("sensor", "t")):
            return read_csv(table, lines, sensors)
        titles.append((number, line[-200:] if line.endswith("}") else line[:200]))
    if not titles:
        raise InputError("the file is empty")
    for number, line in titles:
        if table := Table.find(line, ("px", "py")) or Table.find(line, ("rho", "phi")):
            missing = " and no column ".join(key for key in ("sensor", "t") if key not in table.names)
            raise InputError(f"line {number}: the header has no column {missing}")
    raise InputError(
        f"line {titles[0][0]}: {reprlib.repr(titles[0][1])} is not a JSON object, an L or R line,"
        " or a CSV header with the columns sensor and t"
    )


def _with_progress(entries: Iterator[Entry], file: io.BufferedReader, progress: Progress) -> Iterator[Entry]:
    size = os.fstat(file.fileno()).st_size
    for entry in entries:
        if not file.closed:
            progress(file.tell(), size)
        yield entry
