"""`fusiond track`: runs a file through the engine and prints the tracks."""

import argparse
import sys

from fusiond.cli import files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    files.add_input(parser)
    parser.add_argument(
        "--format",
        choices=("jsonl", "csv"),
        default="jsonl",
        help="a `tracks` message a line (the default), or a track a row",
    )
    files.add_smooth(parser)


def run(arguments: argparse.Namespace) -> int:
    files.spare_the_collector()
    from fusiond.files.writers import write_csv, write_json_lines

    write = write_csv if arguments.format == "csv" else write_json_lines
    with files.playing(arguments, bar=not sys.stdout.isatty()) as playback:
        frames = (tracker.picture() for tracker, scan in playback if scan)
        write(playback.smoothed(frames) if arguments.smooth else frames, sys.stdout.buffer)
    return 0
