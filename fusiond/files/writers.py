"""Pictures as text. Whole columns are printed by orjson, so no Python object exists for a track's numbers."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, BinaryIO

import numpy as np
import orjson
from numpy.typing import NDArray

from fusiond.files.batches import Batch, batches
from fusiond.messages import TRACK_ROW, TrackFrame
from fusiond.wire import VERSION, sensors_in

_FIELDS = (TRACK_ROW.names or ())[:-1]  # all but `sensors`
_UPPER = np.flatnonzero(np.triu(np.ones((4, 4))))
_COVARIANCES = [f"cov_{_FIELDS[1 + n // 4]}_{_FIELDS[1 + n % 4]}" for n in _UPPER]


def write_json_lines(frames: Iterable[TrackFrame], out: BinaryIO) -> None:
    """Each frame's `to_message()`, one a line."""
    for batch in batches(frames):
        fields = _fields(batch)
        slots = (f'"{name}":{"[%b]" if field.ndim > 1 else "%b"},'.encode() for name, field in fields.items())
        template = b'{%b"sensors":%%b}' % b"".join(slots)
        cells = zip(*map(_printed, fields.values()), _sensors(batch, orjson.dumps), strict=True)
        tracks = map(template.__mod__, cells)
        for frame, count in zip(batch.pictures, batch.counts, strict=True):
            header = VERSION, frame.epoch, frame.seq, float(frame.t)
            out.write(b'{"v":%d,"epoch":%d,"seq":%d,"t":%a,"tracks":[' % header)
            out.write(b",".join(islice(tracks, count)))
            out.write(b"]}\n")


def write_csv(frames: Iterable[TrackFrame], out: BinaryIO) -> None:
    """One row a track. A picture without tracks is one row that is empty from `id` on."""
    written: list[str] = []
    for batch in batches(frames):
        fields = _fields(batch)
        fields["cov"] = fields["cov"][:, _UPPER]
        names = [heading for name, field in fields.items() for heading in _headings(name, field)]
        if names != written:  # again only if a recording goes on with another filter
            out.write(",".join(["epoch", "seq", "t", *(written := names), "sensors\n"]).encode())
        ids, *numbers = fields.values()
        cells = _printed(ids), _printed(np.column_stack(numbers)), _sensors(batch, _last_cell)
        tracks = map(b",".join, zip(*cells, strict=True))
        for frame, count in zip(batch.pictures, batch.counts, strict=True):
            start = b"%d,%d,%a," % (frame.epoch, frame.seq, float(frame.t))
            out.write(start)
            out.write(start.join(islice(tracks, count)) or b"," * len(names) + b"\n")


def _fields(batch: Batch) -> dict[str, NDArray[Any]]:
    return {name: batch.table[name] for name in _FIELDS} | {
        name: np.concatenate([frame.extras[name] for frame in batch.pictures])
        for name in batch.pictures[0].extras
    }


def _headings(name: str, field: NDArray[Any]) -> list[str]:
    if field.ndim == 1:
        return [name]
    return _COVARIANCES if name == "cov" else [f"{name}_{n}" for n in range(field.shape[1])]


def _printed(field: NDArray[Any]) -> list[bytes]:
    """Each row's numbers as the shortest exact decimals, with commas between them."""
    if not len(field):
        return []
    text = orjson.dumps(np.ascontiguousarray(field), option=orjson.OPT_SERIALIZE_NUMPY)
    return text[1:-1].split(b",") if field.ndim == 1 else text[2:-2].split(b"],[")


def _sensors(batch: Batch, spell: Callable[[list[str]], bytes]) -> Iterator[bytes]:
    masks, names = batch.table["sensors"].tolist(), batch.pictures[0].sensor_names
    return map({mask: spell(sensors_in(mask, names)) for mask in set(masks)}.__getitem__, masks)


def _last_cell(names: list[str]) -> bytes:
    text, cell = io.StringIO(), " ".join(names)
    # A spreadsheet would run a name that starts like a formula.
    csv.writer(text).writerow([f"'{cell}" if cell.startswith(tuple("=+-@\t\r")) else cell])
    return text.getvalue().removesuffix("\r\n").encode() + b"\n"
