"""Norfair on lidar scans, with its vectorised distance and its fast Kalman filter."""

import time
from typing import Any

import numpy as np
from norfair import Detection, Tracker


def measure(messages: list[dict[str, Any]]) -> list[float]:
    """Seconds a scan, and how many tracks it ended with. Making its input objects is not counted."""
    tracker = Tracker("euclidean", distance_threshold=2.0, hit_counter_max=4, initialization_delay=2)
    scans = [[Detection(np.array([point])) for point in zip(m["px"], m["py"], strict=True)] for m in messages]
    started = time.perf_counter()
    for scan in scans:
        tracks = tracker.update(scan)
    return [(time.perf_counter() - started) / len(scans), len(tracks)]
