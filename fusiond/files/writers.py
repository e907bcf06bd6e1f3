"""Pictures as text. Whole columns are printed by orjson, so no Python object exists for a track's numbers."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import chain, groupby, islice, repeat
from typing import Any, BinaryIO

import numpy as np
import orjson
from numpy.typing import NDArray

from fusiond.files.batches import Batch, batches
from fusiond.messages import TRACK_ROW, TrackFrame, sensors_in

_NAMES = TRACK_ROW.names or ()
_UPPER = np.flatnonzero(np.triu(np.ones((4, 4))))
_COVARIANCES = [f"cov_{_NAMES[1 + n // 4]}_{_NAMES[1 + n % 4]}" for n in _UPPER]
# A spreadsheet runs a cell that starts like a formula, and may split cells at any of these marks.
_FORMULA_START = re.compile(r"""(?:^|(?<=[\s;,|"]))(?=[-=+@\uff0d\uff1d\uff0b\uff20])""")

Field = NDArray[Any] | Iterable[bytes]  # numbers, or text as it is to be written


def write_json_lines(frames: Iterable[TrackFrame], out: BinaryIO) -> None:
    """Each frame's `to_message()`, one a line."""
    for batch in batches(frames):
        fields = _fields(batch, orjson.dumps)
        slots = (f'"{name}":{"[%b]" if _is_matrix(field) else "%b"}' for name, field in fields.items())
        template = f"{{{','.join(slots)}}}".encode()
        tracks = map(template.__mod__, zip(*map(_printed, fields.values()), strict=True))
        for frame, count in zip(batch.pictures, batch.counts, strict=True):
            out.write(orjson.dumps(frame.header, option=orjson.OPT_SERIALIZE_NUMPY)[:-1] + b',"tracks":[')
            out.write(b",".join(islice(tracks, count)))
            out.write(b"]}\n")


def write_csv(frames: Iterable[TrackFrame], out: BinaryIO) -> None:
    """One row a track. A picture without tracks is one row that is empty from `id` on."""
    names: list[str] = []
    for batch in batches(frames):
        fields = _fields(batch, _csv_cell) | {"cov": batch.table["cov"][:, _UPPER]}
        found = [heading for name, field in fields.items() for heading in _headings(name, field)]
        if found != names and (len(batch.table) or not names):  # again if a recording goes on with others
            out.write(",".join(["epoch", "seq", "t", *(names := found)]).encode() + b"\n")
        cells: list[Iterable[bytes]] = []
        for floats, run in groupby(fields.values(), _is_float):
            neighbours: list[Any] = [*run]
            cells += map(_printed, [np.column_stack(neighbours)] if floats else neighbours)
        tracks = map(b",".join, zip(*cells, strict=True))
        for frame, count in zip(batch.pictures, batch.counts, strict=True):
            start = b"%d,%d,%a," % (frame.epoch, frame.seq, float(frame.t))
            out.write(start)
            out.write((b"\n" + start).join(islice(tracks, count)) or b"," * (len(names) - 1))
            out.write(b"\n")


def _fields(batch: Batch, spell: Callable[[Any], bytes]) -> dict[str, Field]:
    """A track's fields in order. `spell` writes a list of names, a name or a map of labels."""
    filled = [frame for frame in batch.pictures if frame.rows] or batch.pictures[-1:]
    first, fields = filled[0], dict[str, Field]()
    for name in _NAMES:
        column = batch.table[name]
        if name == "sensors":
            for extra in first.extras:
                fields[extra] = np.concatenate([frame.extras[extra] for frame in filled])
            fields[name] = _looked_up(column, lambda mask: spell(sensors_in(mask, first.sensor_names)))
        elif name == "class":
            fields[name] = _looked_up(column, lambda number: spell(first.class_names[number]))
        else:
            fields[name] = column
    none = spell({})
    fields["labels"] = chain.from_iterable(
        map(spell, frame.labels) if frame.labels else repeat(none, count)
        for frame, count in zip(batch.pictures, batch.counts, strict=True)
    )
    return fields


def _looked_up(column: NDArray[Any], spell: Callable[[int], bytes]) -> Iterator[bytes]:
    values = column.tolist()
    return map({value: spell(value) for value in set(values)}.__getitem__, values)


def _is_matrix(field: Field) -> bool:
    return isinstance(field, np.ndarray) and field.ndim > 1


def _is_float(field: Field) -> bool:
    return isinstance(field, np.ndarray) and field.dtype.kind == "f"


def _printed(field: Field) -> Iterable[bytes]:
    """Each row's text: numbers as the shortest exact decimals, with commas between them."""
    if not isinstance(field, np.ndarray):
        return field
    if not len(field):
        return []
    text = orjson.dumps(np.ascontiguousarray(field), option=orjson.OPT_SERIALIZE_NUMPY)
    return text[1:-1].split(b",") if field.ndim == 1 else text[2:-2].split(b"],[")


def _headings(name: str, field: Any) -> list[str]:
    if not _is_matrix(field):
        return [name]
    return _COVARIANCES if name == "cov" else [f"{name}_{n}" for n in range(field.shape[1])]


def _csv_cell(value: str | list[str] | dict[str, Any]) -> bytes:
    if isinstance(value, dict):
        return _harmless(orjson.dumps(value).decode()) if value else b""
    return _harmless(value if isinstance(value, str) else " ".join(value))


@lru_cache(maxsize=4096)
def _harmless(text: str) -> bytes:
    """A cell that neither a terminal nor a spreadsheet acts on."""
    shown = "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)
    csv.writer(row := io.StringIO()).writerow([_FORMULA_START.sub("'", shown), ""])
    return row.getvalue().removesuffix(",\r\n").encode()
