"""Copies of the engine's tables, in memory that is used again: faulting in new pages costs ten copies."""

import mmap
import weakref
from collections import deque

SMALL = 128 << 10  # bytes, below which the allocator keeps its pages by itself
SPARES = 2

Copy = bytes | memoryview


class Copier:
    def __init__(self) -> None:
        self._spares: deque[mmap.mmap] = deque(maxlen=SPARES)

    def copy(self, source: memoryview) -> Copy:
        size = len(source)
        if size < SMALL:
            return source.tobytes()
        buffer = self._take(size)
        copy = memoryview(buffer)[:size]
        copy[:] = source
        weakref.finalize(copy, self._spares.append, buffer)
        return copy

    def _take(self, size: int) -> mmap.mmap:
        for _ in range(len(self._spares)):
            buffer = self._spares.pop()
            if size <= len(buffer) <= 1.5 * size:
                return buffer
            self._spares.appendleft(buffer)
        # Not from the heap, where buffers of ever-changing sizes would leave holes.
        return mmap.mmap(-1, size + size // 4, mmap.MAP_PRIVATE)
