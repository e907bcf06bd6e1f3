"""`fusiond run`: the daemon."""

import argparse
import gc
import os
import sys
from pathlib import Path

from fusiond.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "SIGHUP reloads the configuration. SIGTERM and Ctrl-C stop it."
    options.add_config(parser)
    parser.add_argument("--record", type=Path, metavar="DIR", help="record all input there, as MCAP files")


def run(arguments: argparse.Namespace) -> int:
    gc.disable()  # until it is ready: collecting during the imports only slows the start
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the engine uses no BLAS, whose threads spin at start
    from fusiond.daemon.service import serve

    own_process = sys.argv[1:2] == ["run"]
    serve(arguments.config, arguments.record, [sys.executable, *sys.orig_argv[1:]] if own_process else [])
    return 0
