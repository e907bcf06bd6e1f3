"""CSV with a header row and a column `t`, as rows of values."""

import csv
import reprlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from fusiond.files.errors import InputError
from fusiond.files.text import Lines, Numbers, TimeDigits
from fusiond.messages import MessageError

BLOCK = 1024  # rows that are converted together, column by column
NO_VALUE = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "null", "none"})

Row = tuple[Any, ...]  # a value for each of the header's names, then the line's number
OnFault = Callable[[int, MessageError], None]


class Table:
    """The header names the columns, and so gives away their separator."""

    def __init__(self, separator: str, header: str) -> None:
        self._separator, self._numbers, self._times = separator, Numbers(), TimeDigits()
        self.names = _lowered(self._split(header))

    @classmethod
    def find(cls, line: str, required: Iterable[str]) -> "Table | None":
        """The table that this line heads, if it has the required names."""
        separators = ",;\t|" if line.startswith("#") else ",;\t| "  # prose has spaces too
        tables = (cls(separator, line[:10_000].lstrip("# ")) for separator in separators)
        return next((table for table in tables if set(table.names) >= set(required)), None)

    def rows(
        self,
        lines: Lines,
        text: str,
        numeric: Collection[str],
        on_fault: OnFault,
        readers: Mapping[str, Callable[[str], Any]] = {},
    ) -> Iterator[Row]:
        """Strings in the column `text`, what `readers` make of theirs, and elsewhere floats; or None.

        A row goes to `on_fault` instead if it has no time, or has words in one of the `numeric` columns.
        """
        if twice := [name for name in self.names if name and self.names.count(name) > 1]:
            raise InputError(f"the header names {reprlib.repr(twice[0])} twice")
        while block := list(islice(lines, BLOCK)):
            faults: dict[int, MessageError] = {}
            numbers, cells = self._cells(block, faults)
            columns = [
                [*map(str.strip, column)]
                if name == text
                else _read_words(column, readers[name])
                if name in readers
                else self._column(name, column, numbers, faults if name == "t" or name in numeric else {})
                for name, column in zip(self.names, cells, strict=True)
            ]
            for line in sorted(faults):
                on_fault(line, faults[line])
            rows = zip(*columns, numbers, strict=True)
            yield from (row for row in rows if row[-1] not in faults) if faults else rows

    def _cells(
        self, block: list[tuple[int, str]], faults: dict[int, MessageError]
    ) -> tuple[Sequence[int], list[Sequence[str]]]:
        """The numbers of the lines that hold a row, and the cells of each column."""
        numbers, texts = zip(*block, strict=True)
        separator, width, joined = self._separator, len(self.names), self._separator.join(texts)
        if separator != " " and '"' not in joined and {t.count(separator) for t in texts} == {width - 1}:
            cells = joined.split(separator)
            times = cells[self.names.index("t") :: width]
            if not any(time.strip() in ("", "t", "T") for time in set(times)):
                return numbers, [cells[n::width] for n in range(width)]
        rows = {number: row for number, text in block if (row := self._row(number, text, faults))}
        return list(rows), list(zip(*rows.values(), strict=True)) or [()] * width

    def _row(self, number: int, text: str, faults: dict[int, MessageError]) -> list[str] | None:
        cells, width = self._split(text), len(self.names)
        counts = f"{len(cells)} cells under {width} headers"
        if any(map(str.strip, cells[width:])):
            faults[number] = MessageError("malformed", f"{counts}; is a decimal comma unquoted?")
        elif self._separator == " " and 2 < len(cells) < width:
            faults[number] = MessageError("malformed", f"{counts}, and spaces do not show which are empty")
        else:
            cells = (cells + [""] * width)[:width]
            if "".join(cells).strip() and _lowered(cells) != self.names:  # joined files repeat the header
                return cells
        return None

    def _column(
        self, name: str, cells: Sequence[str], lines: Sequence[int], faults: dict[int, MessageError]
    ) -> list[Any]:
        joined = "".join(cells)
        if name == "t":
            self._times.check(cells, lines)
        elif not joined:
            return [None] * len(cells)
        try:
            if "a" not in joined and "A" not in joined:  # `float` takes NaN
                numbers = self._numbers.parse(cells, lines)
                if name != "t" or None not in numbers:
                    return numbers
        except InputError:
            raise
        except ValueError:
            pass
        values: list[Any] = [None] * len(cells)
        for n, cell in enumerate(cells):
            try:
                if cell.strip().lower() not in NO_VALUE:
                    values[n] = self._numbers.cell(cell, name, lines[n])
                elif name == "t":
                    raise MessageError("missing_field", "t is missing")
            except MessageError as error:
                faults.setdefault(lines[n], error)
        return values

    def _split(self, line: str) -> list[str]:
        if '"' not in line:
            return line.split() if self._separator == " " else line.split(self._separator)
        try:
            return next(csv.reader((line,), delimiter=self._separator, skipinitialspace=True))
        except csv.Error:
            return [line]


def _read_words(cells: Sequence[str], read: Callable[[str], Any]) -> list[Any]:
    values = {cell: None if cell.strip().lower() in NO_VALUE else read(cell.strip()) for cell in set(cells)}
    return [*map(values.__getitem__, cells)]


def _lowered(cells: list[str]) -> list[str]:
    return [cell.strip().lower().replace(" ", "_").replace("-", "_") for cell in cells]
