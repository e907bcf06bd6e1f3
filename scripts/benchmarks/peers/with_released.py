"""fusiond's first release, which tracked points without boxes or classes."""

from passes import time_fusiond as measure

__all__ = ["measure"]
