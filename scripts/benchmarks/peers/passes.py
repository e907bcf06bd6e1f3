"""Times a tracker that is given one scan a call. fusiond and its peers are all timed by this."""

import gc
import time
from collections.abc import Callable, Sequence, Sized
from statistics import median
from typing import Any


def time_passes(
    start: Callable[[], Callable[[Any], Sized]], scans: Sequence[Any], passes: int
) -> list[float]:
    """Mean seconds a scan from an empty tracker on, in the median pass, and the final number of tracks.

    `start` makes a tracker and returns its step, which returns its tracks.
    """
    means = []
    gc.freeze()  # so that collections look only at what the passes make
    for _ in range(passes):
        step, started = start(), time.perf_counter()
        for scan in scans:
            tracks = step(scan)
        means.append((time.perf_counter() - started) / len(scans))
        del step
        gc.collect()  # or the next pass would pay for fresh pages while this tracker lingers
    gc.unfreeze()
    return [median(means), len(tracks)]


def time_fusiond(config: Any, messages: Sequence[Any], form: str = "table") -> list[float]:
    """The same for whichever fusiond is installed, giving its tracks as `table` or as `tracks`."""
    from fusiond import Tracker

    def start() -> Callable[[Any], Sized]:
        step = Tracker(config).step
        return lambda message: getattr(step(message), form)

    return time_passes(start, messages, 9)  # a single pass is too short to time well
