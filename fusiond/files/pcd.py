"""Reads the PCD files that messages in a text file name as their `points`."""

import io
import os
import reprlib
import stat
import struct
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fusiond.files.entries import Entry
from fusiond.messages import MAX_CLOUD_BYTES, MAX_POINTS, MessageError

MAX_FILE_BYTES = 4 * MAX_CLOUD_BYTES  # text, and fields that are left out, take more room than a message
_HEADER_BYTES = 1 << 14
_MAX_VALUES = 4096  # of one point
_XYZ = [("x", "<f4"), ("y", "<f4"), ("z", "<f4")]


def with_clouds(entries: Iterator[Entry], folder: Path | None) -> Iterator[Entry]:
    """Puts the points in place of each path below `folder`. A file that is of no use costs its message."""
    for entry in entries:
        message = entry.message
        if type(message) is dict and type(name := message.get("points")) is str:
            try:
                message["points"], message["point_step"] = read_pcd(_path_below(folder, name))
            except (OSError, ValueError) as error:
                cause = getattr(error, "strerror", None) or error
                shown = repr(name) if len(name) < 200 else reprlib.repr(name)
                entry = Entry(entry.line, MessageError("bad_cloud_file", f"points {shown}: {cause}"))
        yield entry


def read_pcd(path: Path) -> tuple[bytes, int]:
    """A message's `points` and `point_step`. Raises OSError or ValueError."""
    from pypcd4.pypcd4 import PointCloud

    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise ValueError("not a regular file")
    if status.st_size > MAX_FILE_BYTES:
        raise ValueError(f"the file is above the limit of {MAX_FILE_BYTES >> 20} MiB")
    with path.open("rb") as file:
        if not (count := _checked_count(file)):
            return b"", 12
        file.seek(0)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # numpy's, of text without rows
                points = np.atleast_1d(PointCloud.from_fileobj(file).pc_data)
        except Exception as error:  # pypcd4 lets the errors of numpy, struct and lzf through
            raise ValueError(f"the points are damaged or cut short ({str(error)[:100]})") from None
    if len(points) != count:
        raise ValueError(f"the header promises {count} points, but {len(points)} follow")
    stored: Any = points.base  # of a binary file, the bytes as they were read
    if isinstance(stored, bytes) and points.dtype.descr[:3] == _XYZ and points.itemsize in (12, 16):
        return stored, points.itemsize
    packed = np.empty((count, 3), "<f4")
    with np.errstate(over="ignore"):
        for column, (axis, _) in enumerate(_XYZ):
            packed[:, column] = points[axis]
    return packed.tobytes(), 12


def _path_below(folder: Path | None, name: str) -> Path:
    if folder is None:
        raise ValueError("a path needs the messages to be in a file, not in a pipe")
    path = Path(os.path.realpath(folder / name.replace("\\", "/")))
    if not path.is_relative_to(os.path.realpath(folder)):
        raise ValueError("the path leaves the folder of the messages")
    return path


def _checked_count(file: io.BufferedReader) -> int:
    """The number of points, once it is clear that reading them takes bounded memory."""
    from pypcd4.pypcd4 import MetaData

    start = file.read(_HEADER_BYTES)
    header_end = start.find(b"\n", start.find(b"\nDATA") + 1) + 1 or len(start)
    try:
        header: Any = MetaData.parse_header(start[:header_end].decode().splitlines())
        step = sum(size * count for size, count in zip(header.size, header.count, strict=True))
    except (ValueError, IndexError):
        raise ValueError("not a PCD file with a whole header of version 0.7") from None
    if not {"x", "y", "z"} <= set(header.fields):
        raise ValueError("its fields lack x, y or z")
    if header.points > MAX_POINTS:
        raise ValueError(f"{header.points} points are above the limit of {MAX_POINTS}")
    if sum(header.count) > _MAX_VALUES or header.points * step > MAX_FILE_BYTES:
        raise ValueError(f"points of {step} bytes each are too large")
    compressed = header.points and header.data.value.endswith("compressed")
    if compressed and start[header_end + 4 : header_end + 8] != struct.pack("<I", header.points * step):
        raise ValueError("the compressed points do not have the size that the header gives")
    return int(header.points)
