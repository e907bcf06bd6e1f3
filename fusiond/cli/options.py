"""Options that several commands share."""

import argparse
import math
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from fusiond.keys import Credentials

Side = Literal["input", "output"]


def add_config(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="a TOML configuration")


def add_run(parser: argparse.ArgumentParser, default: str = "all") -> None:
    parser.add_argument(
        "--run",
        dest="run_choice",
        type=_run_choice,
        default=default,
        metavar="N",
        help=f"which run of a folder of recordings: a number from 1, newest or all (default: {default})",
    )


def _run_choice(text: str) -> int | str:
    if not (text.isdecimal() or text in ("all", "newest")):
        raise argparse.ArgumentTypeError(f"{text} is not a run's number, newest or all")
    return int(text) if text.isdecimal() else text


def positive(text: str) -> float:
    """An argument type: a finite number above zero."""
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not above zero and finite")
    return float(text)


def add_connection(parser: argparse.ArgumentParser, side: Side) -> None:
    """Adds the options that say how to reach a running daemon. Goes with `add_config`."""
    group = parser.add_argument_group("reaching the daemon")
    group.add_argument("--endpoint", help=f"its {side} socket (default: the configuration's first)")
    add_keys(group)
    group.add_argument(
        "--timeout", type=positive, default=5.0, metavar="S", help="how long to wait for it (default: 5)"
    )


def add_keys(group: argparse._ActionsContainer) -> None:
    group.add_argument("--key", type=Path, metavar="FILE", help="this client's .key_secret file, for CURVE")
    group.add_argument("--server-key", metavar="KEY", help="the daemon's public key, or its .key file")


def connection(arguments: argparse.Namespace, side: Side) -> "tuple[str, Credentials | None]":
    """The endpoint and the CURVE keys that the options name."""
    from fusiond import keys, wire

    endpoint = arguments.endpoint
    key, server_key = arguments.key, arguments.server_key
    if arguments.config:  # pydantic is slow to import, and not needed otherwise
        from fusiond.config import ConfigError, load_config

        config = load_config(arguments.config)
        bound = getattr(config, side).bind
        if not endpoint and not bound:
            raise ConfigError(f"{arguments.config}: {side}.bind is empty, so there is nothing to connect to")
        endpoint = endpoint or wire.reachable(bound[0])
        if config.security.secret_key:  # whoever can read the daemon's own key may use it
            own = arguments.config.parent / config.security.secret_key
            key, server_key = key or own, server_key or keys.read_pair(own)[0].decode()
    if bool(key) != bool(server_key):
        raise keys.BadKey("CURVE needs both --key and --server-key")
    default = wire.DEFAULT_INPUT if side == "input" else wire.DEFAULT_OUTPUT
    return endpoint or default, keys.Credentials.load(key, server_key) if key else None
