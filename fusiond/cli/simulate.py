"""`fusiond simulate`: writes a scene."""

import argparse
import sys
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fusiond.config import ConfigError
from fusiond.sim import Scene

_SWITCH: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
_SHAPES: dict[str, dict[str, Any]] = {
    "seed": {"type": int, "metavar": "N"},
    "objects": {"type": int, "metavar": "N"},
    "duration": {"type": float, "metavar": "X", "help": "seconds (default: %(default)s)"},
    "sensors": {"choices": ("both", "lidar", "radar")},
    "form": {"choices": ("lists", "single"), "help": "whole scans (the default), or one detection a message"},
    "radar_std": {"type": float, "nargs": 3, "metavar": ("RHO", "PHI", "RHO_DOT")},
    "radar_mount": {"type": float, "nargs": 3, "metavar": ("X", "Y", "YAW")},
    "moving": _SWITCH,
    "rho_dot": _SWITCH,
}
_FILES = ("messages.jsonl", "truth.jsonl", "config.toml")


def add_scene_options(parser: argparse.ArgumentParser, *names: str) -> None:
    """Makes options of the named settings of a scene."""
    for name in names:
        field = Scene.model_fields[name]
        plain = field.default is None or isinstance(field.default, bool)
        option = {"help": f"{field.description}{'' if plain else ' (default: %(default)s)'}"}
        option |= _SHAPES.get(name, {"type": float, "metavar": "X"})
        parser.add_argument(_flag(name), default=field.default, **option)  # type: ignore[arg-type]


def scene_from(arguments: argparse.Namespace, **fixed: Any) -> Scene:
    given = {name: value for name, value in vars(arguments).items() if name in Scene.model_fields}
    try:
        return Scene(**given | fixed)
    except ValidationError as error:
        problem = error.errors()[0]
        raise ConfigError(f"{_flag(str(problem['loc'][0]))}: {problem['msg']}") from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help=f"receives {', '.join(_FILES)}")
    parser.add_argument("--force", action="store_true", help="replace those files if they exist")
    add_scene_options(parser, *Scene.model_fields)


def run(arguments: argparse.Namespace) -> int:
    scene, folder = scene_from(arguments), arguments.folder
    if not arguments.force and (taken := [name for name in _FILES if (folder / name).exists()]):
        raise ConfigError(f"{folder / taken[0]} exists; choose another folder, or replace it with --force")
    try:
        scene.write(folder)
    except (OSError, ValueError) as error:
        raise ConfigError(f"cannot write the scene: {error}") from None
    print(f"Wrote {scene.duration:g} s of {scene.objects} objects to {folder}", file=sys.stderr)
    return 0


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
