"""trackforge's SORT, which is written in Rust."""

from typing import Any

from passes import time_passes
from trackforge import SORT


def measure(scans: list[dict[str, Any]], passes: int) -> list[float]:
    """Making its input lists is not counted."""
    lists = [
        [
            ([left, top, right - left, bottom - top], score, number)
            for (left, top, right, bottom), score, number in zip(
                scan["corners"], scan["scores"], scan["classes"], strict=True
            )
        ]
        for scan in scans
    ]
    return time_passes(lambda: SORT(max_age=3).update, lists, passes)
