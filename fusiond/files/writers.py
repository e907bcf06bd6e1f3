"""Pictures as JSON Lines or CSV."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any, BinaryIO

import numpy as np
import orjson
from numpy.typing import NDArray

from fusiond.files.batches import Batch, batches
from fusiond.files.rows import Part, Texts, print_rows
from fusiond.messages import TRACK_ROW, TrackFrame, sensors_in

_NAMES = TRACK_ROW.names or ()
_UPPER = np.flatnonzero(np.triu(np.ones((4, 4))))
_COVARIANCES = [f"cov_{_NAMES[1 + n // 4]}_{_NAMES[1 + n % 4]}" for n in _UPPER]
# A spreadsheet runs a cell that starts like a formula, and may split cells at any of these marks.
_FORMULA_START = re.compile(r"""(?:^|(?<=[\s;,|"]))(?=[-=+@\uff0d\uff1d\uff0b\uff20])""")

Field = NDArray[Any] | Texts


def write_json_lines(frames: Iterable[TrackFrame], out: BinaryIO) -> None:
    """Each frame's `to_message()`, one a line."""
    for batch in batches(frames):
        parts, between = list[Part](), b",{"
        for name, field in _fields(batch, orjson.dumps).items():
            parts += b'%b"%b":%b' % (between, name.encode(), b"[" * _is_matrix(field)), field
            between = b"]," if _is_matrix(field) else b","
        text, offsets = print_rows([*parts, b"}"], len(batch.table))
        for frame, (first, last) in zip(batch.pictures, _spans(batch), strict=True):
            header = orjson.dumps(frame.header, option=orjson.OPT_SERIALIZE_NUMPY)[:-1]
            out.writelines((header, b',"tracks":[', text[offsets[first] + 1 : offsets[last]], b"]}\n"))


def write_csv(frames: Iterable[TrackFrame], out: BinaryIO) -> None:
    """One row a track. A picture without tracks is one row that is empty from `id` on."""
    names: list[str] = []
    for batch in batches(frames):
        fields = _fields(batch, _csv_cell) | {"cov": batch.table["cov"][:, _UPPER]}
        found = [heading for name, field in fields.items() for heading in _headings(name, field)]
        if found != names and (len(batch.table) or not names):  # again if a recording goes on with others
            out.write(",".join(["epoch", "seq", "t", *(names := found)]).encode() + b"\n")
        starts = [b"%d,%d,%a" % (frame.epoch, frame.seq, float(frame.t)) for frame in batch.pictures]
        parts: list[Part] = [Texts(starts, np.repeat(np.arange(len(starts)), batch.counts))]
        for field in fields.values():
            parts += b",", field
        text, offsets = print_rows([*parts, b"\n"], len(batch.table))
        for start, (first, last) in zip(starts, _spans(batch), strict=True):
            out.write(text[offsets[first] : offsets[last]] or start + b"," * len(names) + b"\n")


def _spans(batch: Batch) -> Iterator[tuple[int, int]]:
    """Each picture's first row in the table, and the next one's."""
    return pairwise(accumulate(batch.counts, initial=0))


def _fields(batch: Batch, spell: Callable[[Any], bytes]) -> dict[str, Field]:
    """A track's fields in order. `spell` writes a list of names, a name or a map of labels."""
    filled = [frame for frame in batch.pictures if frame.rows] or batch.pictures[-1:]
    first, fields = filled[0], dict[str, Field]()
    for name in _NAMES:
        column = batch.table[name]
        if name == "sensors":
            for extra in first.extras:
                fields[extra] = np.concatenate([frame.extras[extra] for frame in filled])
            masks, chosen = np.unique(column, return_inverse=True)
            fields[name] = Texts(
                [spell(sensors_in(mask, first.sensor_names)) for mask in masks.tolist()], chosen
            )
        elif name == "class":
            fields[name] = Texts([*map(spell, first.class_names)], column)
        else:
            fields[name] = column
    fields["labels"] = Texts([spell({})])
    if any(frame.labels for frame in filled):
        pictures = zip(batch.pictures, batch.counts, strict=True)
        labels = [spell(own) for frame, count in pictures for own in frame.labels or [{}] * count]
        fields["labels"] = Texts(labels, np.arange(len(labels)))
    return fields


def _is_matrix(field: Field) -> bool:
    return isinstance(field, np.ndarray) and field.ndim > 1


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
