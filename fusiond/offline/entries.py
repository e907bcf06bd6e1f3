"""What a file of input consists of, whatever its format."""

from typing import Any, NamedTuple


class Entry(NamedTuple):
    """One input message."""

    line: int | str  # in a recording, the message's number; in CSV, a scan's range of lines
    message: Any  # as decoded and not yet checked, or the MessageError that says why it cannot be decoded
    truth: list[float] | None = None  # px, py, vx, vy, where the file has them
