"""`fusiond view`: live or recorded tracks in a browser."""

import argparse
import math
import signal
import socket
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile

from fusiond.cli import options, printable
from fusiond.files.errors import InputError


def add_port(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--port",
        type=_port,
        help="of the page, on 127.0.0.1; 0 for any (default: 5580, or any if that is taken)",
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "input", nargs="?", type=Path, metavar="INPUT", help="a file or a bag, instead of a daemon"
    )
    parser.add_argument("--truth", type=Path, metavar="FILE", help="true positions to show with INPUT")
    parser.add_argument(
        "--start",
        type=_seconds,
        default=0.0,
        metavar="S",
        help="show INPUT from this many seconds in",
    )
    add_port(parser)
    options.add_config(parser)
    options.add_run(parser, "all")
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
    from fusiond.viewer.live_source import LiveSource
    from fusiond.viewer.server import serving

    endpoint, credentials = options.connection(arguments, "output")
    source = LiveSource(endpoint)
    with source.subscribed(endpoint, credentials), serving(source, listener) as url:
        print(f"Viewer: {url}", flush=True)
        if not source.heard.wait(arguments.timeout):
            _say(f"No word from a daemon at {endpoint}; waiting for one. Start it with `fusiond run`.")
        _wait_for_a_signal()


def _show_file(arguments: argparse.Namespace, listener: socket.socket) -> None:
    from fusiond.analysis.playback import Playback
    from fusiond.files.truth import read_rules, read_truth
    from fusiond.viewer.file_snapshots import FileSnapshots
    from fusiond.viewer.file_source import FileSource
    from fusiond.viewer.server import serving
    from fusiond.viewer.truth import Truth

    say_once = cache(lambda: _say("Compiling the tracker; later starts are quick"))
    playback = Playback(
        arguments.input,
        arguments.config,
        run=arguments.run_choice,
        warn=_say,
        on_compile=say_once,
        every_message=True,
    )
    truth = Truth(read_truth(arguments.truth), read_rules(arguments.truth)) if arguments.truth else None
    moments = iter(FileSnapshots(playback, truth, arguments.start))
    with TemporaryFile() as spool:
        source = FileSource(printable(arguments.input.name), spool, truth)
        # Up to the first picture, a fault ends the command: there would be nothing to show.
        if not any(source.add(moment) and moment.snapshot.columns for moment in moments):
            raise InputError(f"{arguments.input}: it holds no scan from {arguments.start:g} s on")
        with serving(source, listener) as url:
            print(f"Viewer: {url}", flush=True)
            source.load(moments)
            if source.problem:
                _say(source.problem)
            elif truth and not truth.met:
                _say(f"{arguments.truth}: none of its times is near the input's; is it on another clock?")
            _wait_for_a_signal()


def _wait_for_a_signal() -> None:
    while True:
        time.sleep(0.5)  # not signal.pause, which sleeps on if another thread is given the signal


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr)


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) < 65536):
        raise argparse.ArgumentTypeError(f"{text} is not a port from 0 to 65535")
    return int(text)


def _seconds(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a number of seconds from 0 up")
    return float(text)
