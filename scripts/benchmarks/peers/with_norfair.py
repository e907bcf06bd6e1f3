"""Norfair on lidar scans, with its vectorised distance and its fast Kalman filter."""

from typing import Any

import numpy as np
from norfair import Detection, Tracker
from passes import time_passes


def measure(messages: list[dict[str, Any]]) -> list[float]:
    """Making its input objects is not counted."""
    tracker = Tracker("euclidean", distance_threshold=2.0, hit_counter_max=4, initialization_delay=2)
    scans = [[Detection(np.array([point])) for point in zip(m["px"], m["py"], strict=True)] for m in messages]
    return time_passes(lambda: tracker.update, scans, 1)
