"""Real-time lidar and radar tracking."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fusiond.config import Config, ConfigError, load_config
    from fusiond.messages import MessageError, TrackFrame
    from fusiond.tracker import Tracker

__all__ = ["Config", "ConfigError", "MessageError", "TrackFrame", "Tracker", "load_config"]

# Imported on first use, so that clients and `--help` do not pay for numba.
_HOMES = {
    "Config": "config",
    "ConfigError": "config",
    "load_config": "config",
    "MessageError": "messages",
    "TrackFrame": "messages",
    "Tracker": "tracker",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fusiond' has no attribute {name!r}")
    return getattr(import_module(f"fusiond.{_HOMES[name]}"), name)
