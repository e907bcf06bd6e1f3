"""The `fusiond` command. Each subcommand is a module with `add_arguments(parser)` and `run(arguments)`."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module

COMMANDS = {
    "demo": "run the daemon with simulated sensors and a live display",
    "init": "print a configuration: a preset, or the sensors found in a ROS bag",
    "run": "run the daemon",
    "ros": "join a running daemon to a live ROS 2 graph",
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
EXTRAS = {
    "aiohttp": "view",
    "lz4": "ros",
    "matplotlib": "analysis",
    "mcap": "record",
    "prometheus_client": "metrics",
    "pypcd4": "clouds",
    "pyproj": "geo",
    "rosbags": "ros",
    "scipy": "analysis",
    "zstandard": "ros",
}
# By name, as importing them all would slow every command.
_BAD_INPUT = {"fusiond.config.ConfigError", "fusiond.keys.BadKey", "fusiond.files.errors.InputError"}


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one subcommand and returns its exit status."""
    try:
        status = _dispatch(sys.argv[1:] if argv is None else argv)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as with `| head`; Python would complain again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except ModuleNotFoundError as error:
        if (extra := EXTRAS.get(str(error.name).partition(".")[0])) is None:
            raise
        return _fail(
            f"this needs the `{extra}` extra ({error.name}): pip install '.[{extra}]' in a checkout", 2
        )
    except OSError as error:
        reason = error.strerror or str(error)
        return _fail(f"{error.filename}: {reason}" if error.filename else reason, 1)
    except ValueError as error:
        if _BAD_INPUT.isdisjoint(f"{kind.__module__}.{kind.__name__}" for kind in type(error).__mro__):
            raise
        return _fail(str(error), 2)


def printable(text: str) -> str:
    """`text` with whatever a terminal would act on, or not show, spelt out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _fail(reason: str, status: int) -> int:
    print(f"fusiond: {printable(reason)}", file=sys.stderr)
    return status


def _dispatch(argv: Sequence[str]) -> int:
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
