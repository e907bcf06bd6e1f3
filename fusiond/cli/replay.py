"""`fusiond replay`: sends a file to a running daemon."""

import argparse
import math
import sys
import time
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from fusiond.cli import options, printable
from fusiond.client import Sender

MAX_PAUSE = 30.0  # s; a longer step in a sensor's time is a fault of its clock, and is not waited out
MAX_CLOCKS = 256
Message = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "input", metavar="INPUT", type=Path, help="JSON Lines, CSV, Udacity, a recording or a ROS bag"
    )
    parser.add_argument(
        "--speed", type=_speed, default=1.0, metavar="X", help="times real time (default: 1); 0 is full speed"
    )
    options.add_run(parser)
    options.add_config(parser)
    options.add_connection(parser, "input")


def run(arguments: argparse.Namespace) -> int:
    from fusiond.config import load_config
    from fusiond.files.errors import InputError
    from fusiond.files.readers import read_messages

    endpoint, credentials = options.connection(arguments, "input")
    config = load_config(arguments.config) if arguments.config else None
    sensors = config.sensors if config else ()
    messages, sent = read_messages(arguments.input, _warn, sensors, arguments.run_choice, config), 0
    if (first := next(messages, None)) is None:  # a bad file is reported whether or not a daemon runs
        raise InputError(f"{arguments.input}: holds no message")
    with Sender(endpoint, credentials=credentials, wait=arguments.timeout, paced=True) as sender:
        for number, message in enumerate(_on_time(chain([first], messages), arguments.speed), 1):
            try:
                sent += sender.send(message)
            except (TypeError, ValueError) as error:
                _warn(f"{arguments.input}: message {number} is not sent: {error}")
        note = "" if sender.flush() else ", which gives no receipts: the daemon may not have them all"
    print(f"Sent {sent} messages to {endpoint}{note}", file=sys.stderr)
    return 0


def _speed(text: str) -> float:
    if not float(text) >= 0:
        raise argparse.ArgumentTypeError(f"{text} is not zero or above")
    return float(text) or math.inf


def _warn(text: str) -> None:
    print(printable(text), file=sys.stderr)


def _on_time(messages: Iterable[Message], speed: float) -> Iterator[Message]:
    """Gives each message when it is due. Each sensor keeps its own clock, as one of them may be wrong."""
    clocks: dict[str, tuple[float, float]] = {}  # a sensor's last time, and how far into the replay that was
    latest, reached, start = (math.nan, 0.0), 0.0, time.monotonic()
    for message in messages:
        sensor, t = message.get("sensor"), message.get("t")
        if speed < math.inf and isinstance(sensor, str) and isinstance(t, int | float) and abs(t) < 1e11:
            before, position = clocks.get(sensor, latest)
            position = position + t - before if abs(t - before) <= MAX_PAUSE else reached
            latest, reached = (t, position), max(reached, position)
            if sensor in clocks or len(clocks) < MAX_CLOCKS:
                clocks[sensor] = latest
            time.sleep(max(start + position / speed - time.monotonic(), 0.0))
        yield message
