"""`fusiond view`: live or recorded tracks in a browser."""

import argparse
import signal
import socket
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile

from fusiond.cli import options, printable
from fusiond.client import Receiver
from fusiond.files.errors import InputError


def add_port(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--port",
        type=_port,
        help="of the page, on 127.0.0.1; 0 for any (default: 5580, or any if that is taken)",
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", nargs="?", type=Path, metavar="INPUT", help="a file, instead of a daemon")
    parser.add_argument("--truth", type=Path, metavar="FILE", help="true positions to show with INPUT")
    parser.add_argument(
        "--start",
        type=options.positive,
        default=0.0,
        metavar="S",
        help="show INPUT from this many seconds in",
    )
    add_port(parser)
    options.add_config(parser)
    options.add_connection(parser, "output")


def run(arguments: argparse.Namespace) -> int:
    from fusiond.viewer.server import listen

    if not arguments.input and (arguments.truth or arguments.start):
        raise InputError("--truth and --start go with an INPUT file")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), listen(arguments.port) as listener:
        (_show_file if arguments.input else _show_daemon)(arguments, listener)
    return 0


def _show_daemon(arguments: argparse.Namespace, listener: socket.socket) -> None:
    from fusiond.viewer.live import TOPICS, Live
    from fusiond.viewer.server import serving

    endpoint, credentials = options.connection(arguments, "output")
    live = Live(endpoint)
    with (
        Receiver(endpoint, TOPICS, credentials=credentials, wait=0) as receiver,
        serving(live, listener) as url,
    ):
        print(f"Viewer: {url}", flush=True)
        if not (received := receiver.receive_raw(arguments.timeout)):
            _say(f"No word from a daemon at {endpoint}; waiting for one. Start it with `fusiond run`.")
        while True:
            if received:
                live.take(*received)
            received = receiver.receive_raw()


def _show_file(arguments: argparse.Namespace, listener: socket.socket) -> None:
    from fusiond.analysis.playback import Playback
    from fusiond.files.truth import read_truth
    from fusiond.viewer.film import Film
    from fusiond.viewer.server import serving
    from fusiond.viewer.shooting import shoot

    say_once = cache(lambda: _say("Compiling the tracker; later starts are quick"))
    playback = Playback(arguments.input, arguments.config, warn=_say, on_compile=say_once)
    shots = shoot(playback, read_truth(arguments.truth) if arguments.truth else (), arguments.start)
    if not (first := next(shots, None)):
        raise InputError(f"{arguments.input}: it holds no scan from {arguments.start:g} s on")
    with TemporaryFile() as spool:
        film = Film(printable(arguments.input.name), spool)
        film.add(*first)
        with serving(film, listener) as url:
            print(f"Viewer: {url}", flush=True)
            film.load(shots)
            if film.problem:
                _say(film.problem)
            while True:
                signal.pause()


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr)


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) < 65536):
        raise argparse.ArgumentTypeError(f"{text} is not a port from 0 to 65535")
    return int(text)
