"""What the commands that read a file share: their arguments, warnings and progress bar."""

import argparse
import atexit
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tqdm import tqdm

from fusiond.cli import options, printable

if TYPE_CHECKING:
    from fusiond.analysis.playback import Playback
    from fusiond.files.readers import Progress

PATIENCE = 1.0  # s before a job counts as long


def add_input(parser: argparse.ArgumentParser, run: str = "all") -> None:
    parser.add_argument(
        "input",
        metavar="INPUT",
        help="a ROS bag, a recording, JSON Lines, CSV or Udacity text; - for standard input",
    )
    options.add_config(parser)
    options.add_run(parser, run)


def add_smooth(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--smooth", action="store_true", help="let each state draw on later detections too")


def spare_the_collector() -> None:
    """Walking numba's objects again and again, and once more at exit, costs a third of a short job."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def warn(text: str) -> None:
    tqdm.write(f"fusiond: {printable(text)}", file=sys.stderr)


def announce_compilation() -> None:
    if sys.stderr.isatty():
        warn("compiling; later runs start at once")


@contextmanager
def progress_bar(title: str, shown: bool = True) -> "Iterator[Progress]":
    """A bar on standard error, if that is a terminal and the job turns out long."""
    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with tqdm(
        desc=title, bar_format=layout, delay=PATIENCE, leave=False, disable=None if shown else True
    ) as bar:

        def advance(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield advance


@contextmanager
def playing(
    arguments: argparse.Namespace, alone: str | None = None, bar: bool = True
) -> "Iterator[Playback]":
    from fusiond.analysis.playback import Playback

    with progress_bar(printable(alone or "tracking"), bar) as progress:
        yield Playback(
            arguments.input,
            arguments.config,
            alone=alone,
            run=arguments.run_choice,
            warn=None if alone else warn,
            progress=progress if sys.stderr.isatty() else None,
            on_compile=announce_compilation,
        )
