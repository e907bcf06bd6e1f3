"""The Stone Soup baseline of the reference data, which times itself."""

import runpy
from typing import Any

import stonesoup.tracker.simple  # noqa: F401  (slow, so done before the rounds)


def measure(script: str, messages: list[dict[str, Any]], sensors: dict[str, Any]) -> list[float]:
    """Seconds a scan, and how many tracks it ended with."""
    estimates, milliseconds = runpy.run_path(script)["track"](messages, sensors)
    return [milliseconds * 1e-3, len(estimates[-1]["tracks"])]
