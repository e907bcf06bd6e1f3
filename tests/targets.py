"""Targets that are not met yet stay in the tests, and show as expected failures."""

import pytest


def at_most(found, target, reached):
    """Fails above `reached`, which is today's level. Between that and the target it is a known miss."""
    assert found <= reached
    if found > target:
        pytest.xfail(f"{found:.4g} misses the target of {target:.4g}")


def at_least(found, target, reached):
    assert found >= reached
    if found < target:
        pytest.xfail(f"{found:.4g} misses the target of {target:.4g}")
