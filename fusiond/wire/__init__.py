"""Bytes to messages and back, and what both ends of a socket share."""

from fusiond.messages import sensors_in
from fusiond.wire.inputs import Packer, check_size, decode, sensor_of
from fusiond.wire.outputs import (
    Encoder,
    decode_output,
    detections_message,
    platform_message,
    returns_message,
    tracks_in,
)
from fusiond.wire.protocol import (
    DEFAULT_INPUT,
    DEFAULT_OUTPUT,
    GREETING,
    LARGE_BYTES,
    MAX_MESSAGE_BYTES,
    MOST_RETURNS,
    NEWEST,
    PACED,
    PACED_WINDOW,
    RECEIPT,
    TOPICS,
    VERSION,
    Body,
    notice_dead_links,
    reachable,
)

__all__ = [
    "DEFAULT_INPUT",
    "DEFAULT_OUTPUT",
    "GREETING",
    "LARGE_BYTES",
    "MAX_MESSAGE_BYTES",
    "MOST_RETURNS",
    "NEWEST",
    "PACED",
    "PACED_WINDOW",
    "RECEIPT",
    "TOPICS",
    "VERSION",
    "Body",
    "Encoder",
    "Packer",
    "check_size",
    "decode",
    "decode_output",
    "detections_message",
    "notice_dead_links",
    "platform_message",
    "reachable",
    "returns_message",
    "sensor_of",
    "sensors_in",
    "tracks_in",
]
