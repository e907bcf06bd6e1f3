"""What the text formats share: numbered lines, JSON, and numbers with either decimal mark."""

import io
import json
import re
import reprlib
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from os import PathLike
from typing import Any

import msgspec
import orjson

from fusiond.files.errors import InputError
from fusiond.messages import MessageError

Location = str | PathLike[str]
Lines = Iterator[tuple[int, str]]

MAX_LINE = 64 << 20  # characters; a picture of the most tracks there can be fits
MAX_TITLE_LINES = 100
_ERROR_CELL = re.compile(r"#(N/A|[A-Z/0]+[!?]|#+)[,;\t]")  # a spreadsheet's, and no comment
_SPREAD_JSON = re.compile(r"\s*(\[\s*(\{.*)?|\{)")
_LARGE_EXPONENT = re.compile(r"\s*\+?\d(?:[.,](?P<decimals>\d*))?[eE]\+?0*(?P<exponent>[6-9]|1\d)\s*")
_read_floats = msgspec.json.Decoder(list[float | None]).decode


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
    """The lines that are neither blank nor comments, stripped. A damaged byte spoils its own line only.

    The first may be a comment, since numpy writes a table's header as one.
    """
    text = io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace")
    for number, line in enumerate(iter(partial(text.readline, MAX_LINE), ""), 1):
        if len(line) == MAX_LINE:
            raise InputError(f"line {number} is longer than the limit of {MAX_LINE} characters")
        if number == 1 and "\0" in line:
            raise InputError("line 1 is not UTF-8 text; save the file as UTF-8")
        line = line.strip(" \r\n\x1a\ufeff")
        if line and not line.isspace() and (line[0] != "#" or number == 1 or _ERROR_CELL.match(line)):
            yield number, line


def starts_json(number: int, line: str) -> bool:
    """Whether JSON Lines begin here. Raises InputError for JSON that is laid out otherwise."""
    if _SPREAD_JSON.fullmatch(line):
        raise InputError(
            f"line {number}: this is JSON as one array or spread over lines; write one message a line,"
            " as `jq -c` does"
        )
    return line.lstrip().startswith("{")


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


def speller(sensors: Collection[str]) -> Callable[[str], str]:
    """Turns a sensor's name in any letter case into the configured one."""
    names = {name.casefold(): name for name in sensors}
    return lambda name: name if name in sensors else names.get(name.strip().casefold(), name)


class Numbers:
    """Reads one file's numbers. It may use decimal points or commas; with both, 1,234 is ambiguous."""

    def __init__(self) -> None:
        self._unseen = ".,"
        self._example = ""  # of the mark that was seen

    def parse(self, cells: Sequence[str], lines: Iterable[int]) -> list[Any]:
        """Floats, and None for empty cells. Raises ValueError if a cell is no number."""
        plain, joined = cells, "".join(cells)
        if "," in joined or "\u2212" in joined:
            plain = [cell.replace(",", ".").replace("\u2212", "-") for cell in cells]
        try:  # most numbers are also JSON's, which is read in a fifth of the time
            values = _read_floats(f"[{','.join([cell or 'null' for cell in plain])}]")
        except msgspec.DecodeError:
            values = []
        if len(values) != len(cells):
            values = [float(cell) if cell else None for cell in plain]
        for mark in self._unseen:
            if mark in joined:
                line, cell = next(pair for pair in zip(lines, cells, strict=False) if mark in pair[1])
                example = f"{reprlib.repr(cell)} at line {line}"
                if self._example:
                    raise InputError(
                        f"{self._example} and {example} have different decimal marks;"
                        " use one, and no thousands separators"
                    )
                self._unseen, self._example = self._unseen.replace(mark, ""), example
        return values

    def cell(self, cell: str, key: str, line: int) -> Any:
        try:
            return self.parse((cell,), (line,))[0]
        except InputError:
            raise
        except ValueError:
            raise MessageError("wrong_type", f"{key} should be a number, not {reprlib.repr(cell)}") from None


class TimeDigits:
    """Refuses a file's times if they were printed as `1.79907e+09`, which would merge many scans into one.

    Some programs print every time with an exponent and as few digits as are exact. A time with enough
    digits shows that, and the round ones beside it are then believed.
    """

    def __init__(self, unit_exponent: int = 0) -> None:
        self._rounded_from = 1 - unit_exponent  # the last digit's power of ten that stands for 10 s
        self._believed = False

    def check(self, cells: Sequence[str], lines: Iterable[int]) -> None:
        if self._believed or "e" not in "".join(cells).lower():
            return
        rounded = None
        for cell, line in zip(cells, lines, strict=False):
            if (parts := _LARGE_EXPONENT.fullmatch(cell)) is None:
                continue
            if int(parts["exponent"]) - len(parts["decimals"] or "") < self._rounded_from:
                self._believed = True
                return
            rounded = rounded or f"line {line}: the time has been rounded to {cell.strip()}"
        if rounded:
            raise InputError(f"{rounded}, as a spreadsheet or %g does; save all its digits")
