"""What a file of input consists of, whatever its format."""

from typing import Any, NamedTuple


class Entry(NamedTuple):
    """One input message."""

    line: int | str  # its number, or words for a place that is not one line
    message: Any  # as decoded and not yet checked, or the MessageError that says why it cannot be decoded
    truth: list[float] | None = None  # px, py, vx, vy, where the file has them
