"""The `fusiond` command. Each subcommand is a module with `add_arguments(parser)` and `run(arguments)`."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

COMMANDS = {
    "demo": "run the daemon with simulated sensors and a live display",
    "run": "run the daemon",
    "track": "track a file offline and print the tracks",
    "replay": "send a file to a running daemon",
    "echo": "print what a running daemon publishes",
    "status": "report a running daemon's health",
    "view": "show live or recorded tracks in a browser",
    "eval": "track a file and score the result",
    "tune": "print a configuration fitted to a recording",
    "simulate": "write a simulated scene",
    "check": "validate a configuration and print it with its defaults",
    "keygen": "make a CURVE key pair",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one subcommand and returns its exit status."""
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(prog="fusiond", description="Real-time lidar and radar tracking.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in argv[:1]:  # only the chosen command's imports are paid for
            module = import_module(f"fusiond.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    arguments = parser.parse_args(argv)
    return int(arguments.run(arguments))
