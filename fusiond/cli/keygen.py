"""`fusiond keygen`: makes a CURVE key pair."""

import argparse
import sys
from pathlib import Path

from fusiond import keys


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", type=Path, help="writes NAME.key and NAME.key_secret")


def run(arguments: argparse.Namespace) -> int:
    public, secret = keys.generate(arguments.name)
    print(f"Wrote {public}, to hand out, and {secret}, to keep private. The public key is", file=sys.stderr)
    print(keys.read_pair(secret)[0].decode())
    return 0
