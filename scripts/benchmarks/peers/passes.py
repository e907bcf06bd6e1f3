"""Times a tracker that is given one scan a call. fusiond and its peers are all timed by this."""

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
    for _ in range(passes):
        step, started = start(), time.perf_counter()
        for scan in scans:
            tracks = step(scan)
        means.append((time.perf_counter() - started) / len(scans))
    return [median(means), len(tracks)]


def time_fusiond(config: Any, messages: Sequence[Any], form: str = "table") -> list[float]:
    """The same for whichever fusiond is installed, giving its tracks as `table` or as `tracks`."""
    from fusiond import Tracker

    def start() -> Callable[[Any], Sized]:
        step = Tracker(config).step
        return lambda message: getattr(step(message), form)

    return time_passes(start, messages, 9)  # a single pass is too short to time well
