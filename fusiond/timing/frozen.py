"""Recognises a sensor whose time stands still."""

import struct

from fusiond.messages import MAX_DETECTIONS

# Messages with one time that are more than a sweep sent in parts, or as single detections, can explain.
MOST_PARTS, MOST_SINGLES = 500, MAX_DETECTIONS
# The same where the time itself looks rounded.
MOST_ROUNDED_PARTS, MOST_ROUNDED_SINGLES = 7, 500
COARSE = 2.0**20  # s from which a float32 has steps of 0.125 s or more
_FLOAT32 = struct.Struct("f")


def is_frozen(t: float, repeats: int, single: bool) -> bool:
    if _looks_rounded(t):
        return repeats > (MOST_ROUNDED_SINGLES if single else MOST_ROUNDED_PARTS)
    return repeats > (MOST_SINGLES if single else MOST_PARTS)


def describe_frozen(t: float) -> str:
    """The likely cause of a time that stands still at t, as it was sent, and the cure."""
    if _looks_rounded(t):
        step = 2.0 ** (int(abs(t)).bit_length() - 24)
        return (
            f"its t stands still at {t:.12g}, a float32, which there has steps of {step:g} s; send a float64"
        )
    return f"its t stands still at {t:.15g}; stamp each message with the time of its measurement"


def _looks_rounded(t: float) -> bool:
    return abs(t) >= COARSE and _FLOAT32.unpack(_FLOAT32.pack(t)) == (t,)
