"""What a file of input consists of, whatever its format."""

from typing import Any, NamedTuple


class Entry(NamedTuple):
    """One input message."""

    line: int | str  # its number, or words for a place that is not one line
    message: Any  # not yet checked; or why it cannot be decoded, a MessageError; or a Start or Reload
    truth: list[float] | None = None  # px, py, vx, vy, where the file has them


def place(line: int | str) -> str:
    return line if isinstance(line, str) else f"line {line}"
