"""What the text formats share: numbered lines, a header row and numbers with either decimal mark."""

import csv
import io
import json
import re
import reprlib
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from os import PathLike
from typing import Any

import orjson

from fusiond.messages import MessageError
from fusiond.offline.errors import InputError

Location = str | PathLike[str]
Lines = Iterator[tuple[int, str]]

MAX_LINE = 64 << 20  # characters; a picture of the most tracks there can be fits
MAX_TITLE_LINES = 100
NO_VALUE = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "null", "none"})
_SHORT_EXPONENT = re.compile(r"\d([.,]\d{1,5})?e\+?(0?[6-9]|1\d)", re.IGNORECASE)


@contextmanager
def opened(path: Location) -> Iterator[io.BufferedReader]:
    """The file, or standard input for `-`. Errors while it is open come out as InputError with its name."""
    try:
        with open(sys.stdin.fileno() if str(path) == "-" else path, "rb", closefd=str(path) != "-") as file:
            yield file
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def numbered_lines(file: io.BufferedReader) -> Lines:
    """The lines that are neither blank nor comments, stripped. A damaged byte spoils its own line only."""
    text = io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace")
    for number, line in enumerate(iter(partial(text.readline, MAX_LINE), ""), 1):
        if len(line) == MAX_LINE:
            raise InputError(f"line {number} is longer than the limit of {MAX_LINE} characters")
        if number == 1 and "\0" in line:
            raise InputError("line 1 is not UTF-8 text; save the file as UTF-8")
        if (line := line.strip(" \r\n\x1a\ufeff")) and line[0] != "#" and not line.isspace():
            yield number, line


def parse_json(line: str) -> Any:
    """The line's value, or a MessageError."""
    try:
        return orjson.loads(line)
    except orjson.JSONDecodeError as error:
        try:
            return json.loads(line)  # Python writes NaN, which should cost a scan one row and no more
        except (ValueError, RecursionError):
            return MessageError("malformed", f"not one JSON object: {error.msg} at column {error.colno}")


def with_lower_keys(value: Any) -> Any:
    return {key.lower(): item for key, item in value.items()} if isinstance(value, dict) else value


class Numbers:
    """Reads one file's numbers. It may use decimal points or commas; with both, 1,234 is ambiguous."""

    def __init__(self) -> None:
        self._first: dict[str, str] = {}  # by mark, where it was first seen

    def parse(self, cells: Sequence[str], line: int) -> list[float]:
        """Raises ValueError if a cell is no number."""
        joined = "".join(cells)
        if "," in joined or "\u2212" in joined:
            values = [float(cell.replace(",", ".").replace("\u2212", "-")) for cell in cells]
        else:
            values = list(map(float, cells))
        for mark in ".,":
            if mark not in self._first and mark in joined:
                example = next(cell for cell in cells if mark in cell)
                self._first[mark] = f"{reprlib.repr(example)} at line {line}"
                if len(self._first) > 1:
                    raise InputError(
                        f"{' and '.join(self._first.values())} have different decimal marks;"
                        " use one, and no thousands separators"
                    )
        return values

    def cell(self, cell: str, key: str, line: int) -> float:
        try:
            return self.parse((cell,), line)[0]
        except InputError:
            raise
        except ValueError:
            raise MessageError("wrong_type", f"{key} should be a number, not {reprlib.repr(cell)}") from None

    def time(self, cell: str, line: int) -> float:
        if _SHORT_EXPONENT.fullmatch(cell) and "E" in cell:
            raise InputError(
                f"line {line}: a spreadsheet has rounded the time to {cell}; save all its digits"
            )
        return self.cell(cell, "t", line)


class Header:
    """The row that names a table's columns, and so gives away their separator."""

    def __init__(self, separator: str, line: str) -> None:
        self._separator = separator
        self.names = [cell.strip().lower() for cell in self._split(line)]

    @classmethod
    def find(cls, line: str, required: Iterable[str]) -> "Header | None":
        headers = (cls(separator, line[:10_000]) for separator in ",;\t| ")
        return next((header for header in headers if set(header.names) >= set(required)), None)

    def rows(self, lines: Lines) -> Iterator[tuple[int, list[str] | MessageError]]:
        """Each row's cells, as many as there are names."""
        width = len(self.names)
        if twice := [name for name in self.names if name and self.names.count(name) > 1]:
            raise InputError(f"the header names {reprlib.repr(twice[0])} twice")
        for number, line in lines:
            cells = self._split(line)
            if len(cells) != width:
                if any(cells[width:]):
                    detail = f"{len(cells)} cells under {width} headers; is a decimal comma unquoted?"
                    yield number, MessageError("malformed", detail)
                    continue
                if self._separator == " " and "" not in self.names and len(cells) > 2:
                    detail = (
                        f"{len(cells)} cells under {width} headers, and spaces do not show which are empty"
                    )
                    yield number, MessageError("malformed", detail)
                    continue
                cells = (cells + [""] * width)[:width]
            if any(cells):
                yield number, cells

    def _split(self, line: str) -> list[str]:
        if '"' not in line:
            return line.split() if self._separator == " " else line.split(self._separator)
        try:
            return next(csv.reader((line,), delimiter=self._separator, skipinitialspace=True))
        except csv.Error:
            return [line]
