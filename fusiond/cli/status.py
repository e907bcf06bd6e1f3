"""`fusiond status`: a running daemon's health, with exit status 0 only if it is healthy."""

import argparse

import orjson

from fusiond.cli import options, screen
from fusiond.client import Receiver


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The exit status is 0 if the daemon answers and is healthy, and 1 if not."
    parser.add_argument("--json", action="store_true", help="print the `status` message")
    parser.add_argument("--alive", action="store_true", help="exit with 0 if it answers, healthy or not")
    options.add_config(parser)
    options.add_connection(parser, "output")


def run(arguments: argparse.Namespace) -> int:
    endpoint, credentials = options.connection(arguments, "output")
    with Receiver(endpoint, "status", credentials=credentials, wait=arguments.timeout) as receiver:
        status = next(iter(receiver))
    print(orjson.dumps(status).decode() if arguments.json else "\n".join(screen.status_lines(status)))
    return 0 if status["healthy"] or arguments.alive else 1
