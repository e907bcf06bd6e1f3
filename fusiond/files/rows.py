"""Prints a table's rows without a Python object for any cell, which takes a third of the time."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from fusiond.jit import Table, compiled, inline


class Texts(NamedTuple):
    """A column of text."""

    pieces: list[bytes]
    chosen: NDArray[np.integer[Any]] | int = 0  # each row's piece


# The same text in each row, a column of text, or numbers. A matrix's numbers get commas between them.
Part = bytes | Texts | NDArray[Any]
# One text, and the numbers that follow it. Integers are printed as floats, less the `.0` that is `cut` off.
_STEP = np.dtype([("numbers", "i8"), ("cut", "i8")], align=True)


def print_rows(parts: Iterable[Part], count: int) -> tuple[memoryview, list[int]]:
    """The parts of each row in turn, and where each row begins and the last one ends.

    Numbers are the shortest exact decimals. Text comes before each part of numbers.
    """
    texts: list[Texts] = []
    steps: list[tuple[int, int]] = []
    matrices = []
    for part in parts:
        if isinstance(part, np.ndarray):
            matrices.append(part if part.ndim > 1 else part[:, None])
            steps[-1] = matrices[-1].shape[1], 2 * (part.dtype.kind == "i")
        else:
            texts.append(part if isinstance(part, Texts) else Texts([part]))
            steps.append((0, 0))
    offsets = np.zeros(count + 1, np.int64)
    if not count:
        return memoryview(b""), offsets.tolist()
    flat = np.concatenate(matrices, axis=1, dtype=np.float64).ravel()
    numbers = np.frombuffer(orjson.dumps(flat, option=orjson.OPT_SERIALIZE_NUMPY), np.uint8)
    marks = np.concatenate(([0], np.flatnonzero(numbers == ord(",")), [len(numbers) - 1]))
    pieces, chosen, longest = [b""], np.empty((len(texts), count), np.int64), 0
    for row, text in zip(chosen, texts, strict=True):
        row[:] = np.arange(len(pieces), len(pieces) + len(text.pieces))[text.chosen]  # checks the bounds
        pieces += text.pieces
        longest += max(map(len, text.pieces))
    pool, ends = np.frombuffer(b"".join(pieces), np.uint8), np.cumsum([*map(len, pieces)])
    out = np.empty(len(numbers) + longest * count, np.uint8)
    arguments = np.array(steps, _STEP), numbers, marks, pool, ends, chosen, out, offsets
    compiled(_interleave, arguments)(*arguments)
    return out[: offsets[-1]].data, offsets.tolist()


def _interleave(
    steps: Table,
    numbers: Table,
    marks: Table,
    pool: Table,
    ends: Table,
    chosen: Table,
    out: Table,
    offsets: Table,
) -> None:
    """Number n lies between marks n and n + 1, and piece n between ends n - 1 and n."""
    at = number = 0
    for row in range(len(offsets) - 1):
        for n in range(len(steps)):
            piece, following = chosen[n, row], number + steps[n].numbers
            at = _copy(out, at, pool, ends[piece - 1], ends[piece])
            if following > number:
                at = _copy(out, at, numbers, marks[number] + 1, marks[following] - steps[n].cut)
            number = following
        offsets[row + 1] = at


@inline
def _copy(out: Table, at: int, source: Table, start: int, end: int) -> int:
    for n in range(end - start):
        out[np.uint64(at + n)] = source[np.uint64(start + n)]  # unsigned, or it would not be vectorised
    return at + end - start
