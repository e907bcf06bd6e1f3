"""Prints the tables of docs/diagnosis.md: blunders that are named, and sound sensors that are blamed.

python -m scripts.diagnosis_accuracy blunders [--seeds 5] [--first-seed 0] [SCENE or BLUNDER ...]
python -m scripts.diagnosis_accuracy real [SCENE ...]
"""

import argparse
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from functools import cache
from typing import Any

import numpy as np

from fusiond import MessageError, Tracker
from fusiond.cli.screen import table
from fusiond.daemon.health import FINE, MISALIGNED, NEVER_HEARD, Health
from fusiond.files.readers import read_messages
from fusiond.sim import Scene
from fusiond.sim.street import Street
from scripts import scoreboard
from scripts.reference import DATA

Message = dict[str, Any]
Sensors = dict[str, dict[str, Any]]  # of one status message

DURATION = 12.0  # s after which the verdict is read
SIMULATED = {
    "standing": {},
    "moving": {"moving": True},
    "few": {"objects": 5, "moving": True},
    "clutter": {"clutter": 80.0},
    "many": {"objects": 150, "moving": True},
    "single": {"form": "single"},
}
STREETS = {"pole": False, "car": True}  # simulated raw returns, and whether the platform moves
# Scenes or families, each with the radar that is spoilt.
RECORDED = {"traffic-20": "radar", "moving-20": "radar", "nuscenes": "front", "radarscenes": "radar2"}
# What status should say of each: a cause of `misaligned`, or another verdict.
BLUNDERS = {
    "yaw": "yaw",
    "position": "position",
    "clock": "clock",
    "degrees": "bearing unit",
    "mirror": "mirrored",
    "sign": "doppler sign",
    "fold": "doppler fold",
    "compensation": "doppler compensation",
    "blocked": "blind",
}


def assessed(messages: Iterable[Message], config: Any, duration: float = math.inf) -> Iterator[Sensors]:
    """The sensors' health at the end of each second of the messages' own time."""
    tracker, start, seconds = Tracker(config), None, 0
    health = Health(tracker, 0.0)
    for message in messages:
        start = start or message["t"]
        while message["t"] - start >= seconds + 1:
            seconds += 1
            yield health.assess(seconds)
            if seconds >= duration:
                return
        with suppress(MessageError):
            tracker.feed(message)


def spoilt(
    blunder: str, messages: list[Message], config: Message, name: str, random: np.random.Generator
) -> tuple[list[Message], Message]:
    """The messages and the configuration with a blunder of random size in one radar."""
    config, side = deepcopy(config), random.choice([-1, 1])
    sensor = config["sensors"][name]
    mount, change = sensor.setdefault("mount", {}), _changes(messages, sensor, name, random).get(blunder)
    if blunder == "yaw":
        mount["yaw"] = math.remainder(mount.get("yaw", 0.0) + side * 0.08 * 20 ** random.random(), math.tau)
    elif blunder == "position":
        shift = random.uniform(2.5, 4.5) * np.exp(1j * random.uniform(0, math.tau))
        mount["x"], mount["y"] = (
            float(mount.get("x", 0.0) + shift.real),
            float(mount.get("y", 0.0) + shift.imag),
        )
    elif blunder == "clock":
        sensor["time_offset"] = float(side * random.uniform(0.25, 0.4))
    return [m | change(m) if change and m["sensor"] == name else m for m in messages], config


def _changes(
    messages: list[Message], sensor: Message, name: str, random: np.random.Generator
) -> dict[str, Callable[[Message], Message]]:
    limit = random.uniform(3.0, 6.0)
    poses = np.array([[m[key] for key in ("t", "x", "y", "yaw")] for m in messages if m["sensor"] == "ego"])
    mount = {"x": 0.0, "y": 0.0, "yaw": 0.0} | sensor.get("mount", {})

    def place(t: float) -> tuple[complex, float]:
        x, y, yaw = (np.interp(t, poses[:, 0], column) for column in (*poses.T[1:3], np.unwrap(poses[:, 3])))
        return complex(x, y) + complex(mount["x"], mount["y"]) * np.exp(1j * yaw), yaw + mount["yaw"]

    def compensated(message: Message) -> Any:
        (before, _), (_, yaw), (after, _) = (place(message["t"] + dt) for dt in (-0.05, 0, 0.05))
        return (
            message["rho_dot"]
            + ((after - before) / 0.1 * np.exp(-1j * (yaw + np.array(message["phi"])))).real
        )

    def column(key: str, change: Callable[[Any], Any]) -> Callable[[Message], Message]:
        return lambda message: {key: change(np.array(message[key])).tolist()}

    return {
        "degrees": column("phi", np.degrees),
        "mirror": column("phi", np.negative),
        "sign": column("rho_dot", np.negative),
        "fold": column("rho_dot", lambda rate: (rate + limit) % (2 * limit) - limit),
        "compensation": lambda message: {"rho_dot": compensated(message).tolist()},
        "blocked": lambda message: {key: [] for key in message if key not in ("sensor", "t", "seq")},
    }


def as_degrees(message: Message, keep: tuple[str, ...] = ()) -> Message:
    """A pose with its latitude as x and its longitude as y."""
    if message["sensor"] != "ego":
        return message
    place = {"x": 63.4 + message["y"] / 111_450, "y": 10.4 + message["x"] / 49_960}
    return {key: message[key] for key in ("sensor", "t", "yaw", *keep)} | place


def recording(scene: str) -> list[Message]:
    return list(read_messages(scoreboard.folder(scene) / "messages.jsonl"))


@cache
def _street(kind: str, seed: int) -> tuple[list[Message], Message]:
    street = Street(seed=seed, duration=DURATION + 0.5, moving=STREETS[kind])
    return list(street.messages()), street.config()


def trial(kind: str, blunder: str, seed: int) -> dict[str, str] | None:
    """What is said of each sensor that is not fine, the spoilt one as "it". None if it does not apply."""
    random = np.random.default_rng([seed, *kind.encode(), *blunder.encode()])
    if kind in SIMULATED:
        mount = tuple(random.uniform(-1, 1, 3).tolist())
        scene = Scene(seed=seed, duration=DURATION + 0.5, radar_mount=mount, **SIMULATED[kind])
        messages, config, name = list(scene.messages()), scene.config(), "radar"
    elif kind in STREETS:
        (messages, config), name = _street(kind, seed), "radar"
    else:
        scenes = scoreboard.scenes(kind) if kind in scoreboard.FAMILIES else [kind]
        messages, config = (
            recording(scenes[seed % len(scenes)]),
            scoreboard.settings(scenes[seed % len(scenes)]),
        )
        name = RECORDED[kind]
    if blunder == "compensation" and "ego" not in config["sensors"]:
        return None
    *_, last = assessed(*spoilt(blunder, messages, config, name, random), DURATION)
    return {
        "it" if other == name else other: sensor["cause"]
        if sensor["verdict"] == MISALIGNED
        else sensor["verdict"]
        for other, sensor in last.items()
        if sensor["verdict"] != FINE
    }


def alarms(scene: str) -> tuple[float, Counter[str]]:
    """The share of its seconds in which a sensor is blamed, and what for. One that has yet to send is not."""
    seconds = [
        [
            f"{name}: {s['cause'] or s['verdict']}"
            for name, s in second.items()
            if s["verdict"] not in (FINE, NEVER_HEARD)
        ]
        for second in assessed(recording(scene), scoreboard.settings(scene))
    ]
    return sum(map(bool, seconds)) / len(seconds), Counter(alarm for second in seconds for alarm in second)


def print_blunders(names: list[str], seeds: range) -> None:
    every = [*SIMULATED, *STREETS, *RECORDED]
    kinds = [kind for kind in every if kind in names] or every
    rows, outcomes = [], []
    for blunder in [blunder for blunder in BLUNDERS if blunder in names] or BLUNDERS:
        rows.append([blunder])
        for kind in kinds:
            said = {seed: it for seed in seeds if (it := trial(kind, blunder, seed)) is not None}
            right = [it == {"it": BLUNDERS[blunder]} for it in said.values()]
            for (seed, it), is_right in zip(said.items(), right, strict=True):
                if not is_right:
                    print(f"{blunder} in {kind}, seed {seed}: {it or 'nothing is said'}", flush=True)
            rows[-1].append(f"{sum(right)}/{len(right)}" if right else "-")
            outcomes += right
    print("\n".join(table(["", *kinds], rows, left=[""])))
    print(f"named rightly, and no other sensor blamed: {np.mean(outcomes):.1%} of {len(outcomes)} runs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", choices=("blunders", "real"))
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_intermixed_args()
    if arguments.table == "blunders":
        print_blunders(arguments.names, range(arguments.first_seed, arguments.first_seed + arguments.seeds))
        return
    for scene in arguments.names or sorted(path.name for path in (DATA / "real").iterdir()):
        share, causes = alarms(scene)
        print(f"{scene:22} {share:6.1%}  {dict(causes) or ''}", flush=True)


if __name__ == "__main__":
    main()
