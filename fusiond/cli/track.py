"""`fusiond track`: runs a file through the engine and prints the tracks."""

import argparse
import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, BinaryIO

from fusiond.cli import files
from fusiond.files.errors import InputError

if TYPE_CHECKING:
    from fusiond.analysis.playback import Playback
    from fusiond.messages import TrackFrame


def add_arguments(parser: argparse.ArgumentParser) -> None:
    files.add_input(parser)
    parser.add_argument(
        "--format",
        choices=("jsonl", "csv", "mcap"),
        default="jsonl",
        help="a `tracks` message a line (the default), a track a row, or a ROS 2 bag",
    )
    files.add_smooth(parser)


def run(arguments: argparse.Namespace) -> int:
    files.spare_the_collector()
    with files.playing(arguments, bar=not sys.stdout.isatty()) as playback:
        write = _writer(arguments.format, playback)
        frames = (tracker.picture() for tracker, scan in playback if scan)
        write(playback.smoothed(frames) if arguments.smooth else frames, sys.stdout.buffer)
    return 0


def _writer(format: str, playback: "Playback") -> "Callable[[Iterable[TrackFrame], BinaryIO], None]":
    from fusiond.files.writers import write_csv, write_json_lines

    if format != "mcap":
        return write_csv if format == "csv" else write_json_lines
    if sys.stdout.isatty():
        raise InputError("a bag is not text: add `> tracks.mcap`")
    import rosbags  # noqa: F401  first, so that the extra that is asked for is `ros`

    from fusiond.files.bags.writing import write_mcap

    return partial(write_mcap, config=lambda: playback.tracker.config, warn=files.warn)
