"""ROS bags, and ROS messages to and from fusiond's. This module imports none of the `ros` extra."""

import os
import re
from itertools import starmap
from pathlib import Path

from fusiond.files import recording_format
from fusiond.files.text import Location

ROS1_MAGIC = b"#ROSBAG V"
SQLITE_MAGIC = b"SQLite format 3\0"
MCAP_MAGIC = recording_format.MAGIC
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

_STORAGE_NAME = re.compile(r".*\.(bag|bag\.active|db3|mcap)(\.zstd?)?", re.IGNORECASE)
_ROS_SCHEMA = re.compile(rb"\x07\0\0\0ros(1msg|2msg|2idl)")
_MCAP_PROFILE_AT = 21  # after the magic, the header's opcode and length, and the profile's length
_MCAP_SUMMARY_BYTES = 1 << 20


def is_bag(path: Location) -> bool:
    """A folder that holds a recording of fusiond's is none, whatever else has been put there."""
    heads = {file: head_of(file) for file in bag_files(path) if os.access(file, os.R_OK)}
    return not any(map(_is_recording, heads.values())) and any(starmap(_is_storage, heads.items()))


def head_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(128)


def bag_files(path: Location) -> list[Path]:
    """The files that would make up a bag at `path`, in order.

    metadata.yaml is not consulted: a recorder that is killed leaves none, and renamed files outdate it.
    """
    if str(path) == "-":
        return []
    path = Path(path)
    if path.name == "metadata.yaml":
        path = path.parent
    if not path.is_dir():
        return [path] if path.is_file() else []  # peeking would spoil a pipe
    files = {file for file in path.iterdir() if _STORAGE_NAME.fullmatch(file.name) and file.is_file()}
    # Playing a compressed bag leaves its decompressed files beside it.
    distinct = [file for file in files if file.with_suffix("") not in files]
    return sorted(distinct, key=recording_format.in_number_order)


def _is_recording(head: bytes) -> bool:
    return (
        head.startswith(MCAP_MAGIC) and b"fusiond" in head and not head.startswith(b"ros", _MCAP_PROFILE_AT)
    )


def _is_storage(path: Path, head: bytes) -> bool:
    if head.startswith(ZSTD_MAGIC):
        return bool(_STORAGE_NAME.fullmatch(path.name))
    if not head.startswith(MCAP_MAGIC):
        return head.startswith((ROS1_MAGIC, SQLITE_MAGIC))
    if head.startswith(b"ros", _MCAP_PROFILE_AT):
        return True
    with path.open("rb") as file:  # a merged file has no profile
        file.seek(max(path.stat().st_size - _MCAP_SUMMARY_BYTES, 0))
        return bool(_ROS_SCHEMA.search(file.read()))
