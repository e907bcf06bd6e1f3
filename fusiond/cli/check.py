"""`fusiond check`: validates a configuration and prints it with its defaults filled in."""

import argparse
import sys
from pathlib import Path

from fusiond.cli import options, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument("file", nargs="?", type=Path, metavar="FILE", help="the same as --config")
    options.add_config(source)


def run(arguments: argparse.Namespace) -> int:
    from fusiond.config import load_config
    from fusiond.daemon.access import Keyring

    path = arguments.file or arguments.config
    config = load_config(path)
    Keyring(config.security, path.parent if path else Path())
    for note in config.migration_notes:
        print(f"fusiond: {printable(note)}", file=sys.stderr)
    print(config.to_toml(), end="")
    return 0
