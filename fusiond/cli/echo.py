"""`fusiond echo`: prints what a running daemon publishes."""

import argparse
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import orjson

from fusiond import wire
from fusiond.cli import options, screen
from fusiond.client import Receiver

REDRAW_INTERVAL = 0.1  # s
SILENCE = 3.0  # s without a `status`, after which the daemon is taken to be gone


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--topic", choices=wire.TOPICS, default="tracks", help="(default: tracks)")
    parser.add_argument("--json", action="store_true", help="JSON lines even on a terminal")
    parser.add_argument("--count", type=options.positive, metavar="N", help="stop after N messages")
    options.add_config(parser)
    options.add_connection(parser, "output")


def run(arguments: argparse.Namespace) -> int:
    endpoint, credentials = options.connection(arguments, "output")
    topic, as_table = arguments.topic, sys.stdout.isatty() and not arguments.json
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        Receiver(endpoint, {topic, "status"}, credentials=credentials, wait=arguments.timeout) as receiver,
    ):
        note = ", which comes only if output.rate is set" if topic == "predicted" else ""
        print(f"Listening to {topic} at {endpoint}{note}", file=sys.stderr)
        for data in islice(_watch(receiver, topic, as_table), arguments.count and int(arguments.count)):
            message = wire.decode_output(topic, data)
            if as_table:
                screen.redraw(_lines(topic, message))
                time.sleep(REDRAW_INTERVAL)
            else:
                sys.stdout.buffer.write(orjson.dumps(message, default=np.ndarray.tolist) + b"\n")
                sys.stdout.buffer.flush()
    return 0


def _watch(receiver: Receiver, topic: str, newest_only: bool) -> Iterator[bytes]:
    """The topic's messages, with a word on standard error whenever the daemon goes away."""
    while True:
        received = receiver.receive_raw(SILENCE)
        if received is None:
            print(f"No word from the daemon at {receiver.endpoint}; waiting for it", file=sys.stderr)
            received = receiver.receive_raw()
        if received and received[0] == topic:
            while newest_only and (newer := receiver.receive_raw(0)):
                received = newer if newer[0] == topic else received
            yield received[1]


def _lines(topic: str, message: dict[str, Any]) -> list[str]:
    if topic == "status":
        return screen.status_lines(message)
    if topic in ("detections", "returns"):
        return screen.detection_lines(message, screen.room(), topic)
    return screen.track_lines(message, screen.room())
