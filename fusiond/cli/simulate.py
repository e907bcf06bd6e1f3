"""`fusiond simulate`: writes a scene."""

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fusiond.config import ConfigError
from fusiond.sim import Scene
from fusiond.sim.scenario import Scenario

_SWITCH: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
_SHAPES: dict[str, dict[str, Any]] = {
    "seed": {"type": int, "metavar": "N"},
    "objects": {"type": int, "metavar": "N"},
    "duration": {"type": float, "metavar": "X", "help": "seconds (default: 30)"},
    "sensors": {"choices": ("both", "lidar", "radar")},
    "form": {"choices": ("lists", "single"), "help": "whole scans (the default), or one detection a message"},
    "radar_std": {"type": float, "nargs": 3, "metavar": ("RHO", "PHI", "RHO_DOT")},
    "radar_mount": {"type": float, "nargs": 3, "metavar": ("X", "Y", "YAW")},
    "moving": _SWITCH | {"help": "the platform drives, and sends poses as `ego`"},
    "rho_dot": _SWITCH,
}
_STREET_OPTIONS = {
    "beams": "of the lidar; 1 makes it a 2-D laser scanner (default: 32)",
    "height": "of the lidar, in metres (default: 4 on the pole, 2 on the car, 0.5 for a laser scanner)",
    "tilt": "of the lidar, in radians down from level (default: 0)",
    "traffic": "scales the number of things that move (default: 1)",
}
_LIDAR_KEYS = {"beams": "beams", "height": "z", "tilt": "pitch"}
_STREET_RANGE = 50.0  # m; further out, whole cars fall between 32 beams
_EITHER_SCENE = ("seed", "duration", "start", "moving", "sensors")
_FILES = ("messages.jsonl", "truth.jsonl", "config.toml")


def add_scene_options(parser: argparse.ArgumentParser, names: Iterable[str]) -> None:
    """Makes options of the street's settings, and of the named ones of a `Scene`."""
    street = parser.add_argument_group("the street, seen as raw returns")
    for name, text in _STREET_OPTIONS.items():
        street.add_argument(_flag(name), default=argparse.SUPPRESS, help=text, metavar="X", type=float)
    disc = parser.add_argument_group("objects on a disc, seen as detections")
    for name in names:
        field = Scene.model_fields[name]
        plain = field.default is None or isinstance(field.default, bool)
        option: dict[str, Any] = {
            "help": f"{field.description}{'' if plain else f' (default: {field.default})'}"
        }
        option |= _SHAPES.get(name, {"type": float, "metavar": "X"})
        (parser if name in _EITHER_SCENE else disc).add_argument(
            _flag(name), default=argparse.SUPPRESS, **option
        )


def disc_options(arguments: argparse.Namespace) -> list[str]:
    """The options given that only a `Scene` has."""
    return [name for name in vars(arguments) if name in Scene.model_fields and name not in _EITHER_SCENE]


def scene_from(arguments: argparse.Namespace, street: bool, **fixed: Any) -> Scenario:
    given = {
        key: value for key, value in vars(arguments).items() if key in Scene.model_fields | _STREET_OPTIONS
    }
    if street and (misplaced := disc_options(arguments)):
        raise ConfigError(f"{_flag(misplaced[0])} is for objects on a disc, not for the street")
    if not street and (misplaced := [name for name in given if name in _STREET_OPTIONS]):
        raise ConfigError(f"{_flag(misplaced[0])} is for the street, not for objects on a disc")
    try:
        return _street(given | fixed) if street else Scene(**given | fixed)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        name = {key: option for option, key in _LIDAR_KEYS.items()}.get(name, name)
        raise ConfigError(f"{_flag(name)}: {problem['msg']}") from None


def _street(settings: dict[str, Any]) -> Scenario:
    from fusiond.sim.street import Laser, Lidar, Radar, Street

    changes = {key: settings.pop(option) for option, key in _LIDAR_KEYS.items() if option in settings}
    wanted = settings.pop("sensors", "both")
    usual: dict[str, dict[str, Any]] = {
        name: sensor.model_dump() | {"max_range": _STREET_RANGE}
        for name, sensor in Street(**settings).rig.items()
    }
    rig: dict[str, Any] = {"lidar": Lidar(**usual["lidar"] | changes), "radar": Radar(**usual["radar"])}
    if changes.pop("beams", None) == 1:
        rig["lidar"] = Laser(x=rig["radar"].x, **changes)  # on a car, in the bumper
    return Street(sensors={name: rig[name] for name in rig if wanted in (name, "both")}, **settings)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help=f"receives {', '.join(_FILES)}")
    parser.add_argument("--force", action="store_true", help="replace those files if they exist")
    parser.add_argument("--street", action="store_true", help="a street, instead of objects on a disc")
    add_scene_options(parser, Scene.model_fields)


def run(arguments: argparse.Namespace) -> int:
    scene, folder = scene_from(arguments, arguments.street), arguments.folder
    names = (*_FILES, "scoring.json", "sweeps") if arguments.street else _FILES
    if not arguments.force and (taken := [name for name in names if (folder / name).exists()]):
        raise ConfigError(f"{folder / taken[0]} exists; choose another folder, or replace it with --force")
    try:
        scene.write(folder)
    except (OSError, ValueError) as error:
        raise ConfigError(f"cannot write the scene: {error}") from None
    subject = f"{scene.objects} objects" if isinstance(scene, Scene) else "a street"
    print(f"Wrote {scene.duration:g} s of {subject} to {folder}", file=sys.stderr)
    return 0


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
