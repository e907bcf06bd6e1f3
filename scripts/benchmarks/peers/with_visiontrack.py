"""visiontrack-cpp's ByteTrack, with whichever of its two assignment solvers is quicker."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from passes import time_passes
from visiontrack_cpp import ByteTracker, TrackerConfig


def _start(lapjv: bool) -> Callable[[Any], Any]:
    update = ByteTracker(TrackerConfig(use_lapjv=lapjv)).update
    return lambda scan: update(*scan)[0]


def measure(scans: list[dict[str, Any]], passes: int) -> list[float]:
    """Making its input arrays is not counted."""
    arrays = [tuple(np.array(scan[key]) for key in ("corners", "scores", "classes")) for scan in scans]
    return min(time_passes(partial(_start, lapjv), arrays, passes) for lapjv in (False, True))
