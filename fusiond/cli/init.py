"""`fusiond init`: prints a configuration to start from."""

import argparse
from pathlib import Path

from fusiond.cli import files
from fusiond.config import presets
from fusiond.files.bags import is_bag
from fusiond.files.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bag", nargs="?", type=Path, metavar="BAG", help="a ROS bag, whose sensors are found")
    parser.add_argument(
        "--preset",
        choices=presets.names(),
        metavar="NAME",
        help=f"one of {', '.join(presets.names())}; with BAG, all of it but its sensors (default: fusiond)",
    )


def run(arguments: argparse.Namespace) -> int:
    if not arguments.bag:
        print(presets.text(arguments.preset or "fusiond"), end="")
        return 0
    if not is_bag(arguments.bag):
        reason = (
            "is not a ROS bag; for other input, start from --preset"
            if arguments.bag.exists()
            else "does not exist"
        )
        raise InputError(f"{arguments.bag}: it {reason}")
    from fusiond.files.bags.reading import guess_config

    guess = guess_config(arguments.bag, files.warn)
    print(guess.text + (_without_sensors(arguments.preset) if arguments.preset else ""), end="")
    return 0


def _without_sensors(preset: str) -> str:
    import tomli
    import tomli_w

    tables = {
        key: table
        for key, table in tomli.loads(presets.text(preset)).items()
        if key not in ("sensors", "ros")
    }
    return f"\n# From the preset {preset}.\n{tomli_w.dumps(tables)}" if tables else ""
