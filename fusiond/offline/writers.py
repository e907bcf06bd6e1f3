"""Pictures as text."""

import csv
import io
from collections.abc import Iterable
from functools import lru_cache
from typing import BinaryIO

import numpy as np
import orjson

from fusiond.messages import TrackFrame
from fusiond.offline.truth import STATE_KEYS
from fusiond.wire import sensors_in

_UPPER = np.triu_indices(4)
_COVARIANCES = [f"cov_{STATE_KEYS[i]}_{STATE_KEYS[j]}" for i, j in zip(*_UPPER, strict=True)]
_LIFE = ("existence", "age", "last_seen")


def write_json_lines(frames: Iterable[TrackFrame], out: BinaryIO) -> None:
    for frame in frames:
        out.write(orjson.dumps(frame.to_message(), option=orjson.OPT_APPEND_NEWLINE))


def write_csv(frames: Iterable[TrackFrame], out: BinaryIO) -> None:
    """One row a track. A picture without tracks is one row that is empty from `id` on."""
    names: list[str] = []
    for frame in frames:
        if not names:
            names = ["epoch", "seq", "t", "id", *STATE_KEYS, *_COVARIANCES, *_LIFE]
            for name, column in frame.extras.items():
                names += [name] if column.ndim == 1 else [f"{name}_{n}" for n in range(column.shape[1])]
            out.write(",".join([*names, "sensors\n"]).encode())
        start, table = b"%d,%d,%a," % (frame.epoch, frame.seq, float(frame.t)), frame.table
        if not len(table):
            out.write(start + b"," * (len(names) - 3) + b"\n")
            continue
        covariances = table["cov"].reshape(-1, 4, 4)[:, _UPPER[0], _UPPER[1]]
        columns = [*(table[key] for key in STATE_KEYS), covariances, *(table[key] for key in _LIFE)]
        # orjson prints the shortest exact decimals ten times as fast as `csv` does.
        values = np.ascontiguousarray(np.column_stack([*columns, *frame.extras.values()]))
        rows = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)[2:-2].split(b"],[")
        out.writelines(
            b"%b%d,%b,%b" % (start, id, row, _last_cell(mask, frame.sensor_names))
            for id, row, mask in zip(table["id"].tolist(), rows, table["sensors"].tolist(), strict=True)
        )


@lru_cache(maxsize=4096)
def _last_cell(mask: int, names: tuple[str, ...]) -> bytes:
    text, cell = io.StringIO(), " ".join(sensors_in(mask, names))
    # A spreadsheet would run a name that starts like a formula.
    csv.writer(text, lineterminator="\n").writerow(
        [f"'{cell}" if cell.startswith(tuple("=+-@\t\r")) else cell]
    )
    return text.getvalue().encode()
