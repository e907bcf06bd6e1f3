"""`track`, `eval` and `tune` as whole commands, start-up included, on each file format."""

import csv
import subprocess
import time
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.bench import DATA, ROOT, Bench
from benchmarks.engine import messages_of
from benchmarks.processes import FUSIOND, daemon, new_folder
from fusiond.client import Sender
from fusiond.sim import Scene

UDACITY = DATA / "udacity/obj_pose-laser-radar-synthetic-input.txt"
UDACITY_SECONDS = 25


class Input(NamedTuple):
    arguments: list[Any]
    truth: list[Any]  # the further arguments that give `eval` its truth
    seconds: float


def _write_csv(scene: Scene, path: Path) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, ["sensor", "t", "px", "py", "rho", "phi", "rho_dot"])
        writer.writeheader()
        writer.writerows(scene.model_copy(update={"form": "single"}).messages())


def _record(bench: Bench, scene: Scene, folder: Path) -> None:
    tables = scene.config() | {"record": {"directory": str(folder)}}
    with daemon(bench, tables) as endpoints, Sender(endpoints.input, paced=True) as sender:
        for message in messages_of(scene):
            sender.send(message)
        sender.flush()


def _inputs(bench: Bench) -> dict[str, Input]:
    """One minute of 20 objects in each format that can hold them, and a Udacity file."""
    scene = Scene(seed=bench.seed, duration=bench.sized(60))
    folder = scene.write(new_folder(bench))
    _write_csv(scene, folder / "messages.csv")
    _record(bench, scene, folder / "recording")
    config, truth = ["--config", folder / "config.toml"], ["--truth", folder / "truth.jsonl"]
    names = {"JSON Lines": "messages.jsonl", "CSV": "messages.csv", "MCAP": "recording"}
    inputs = {label: Input([folder / name, *config], truth, scene.duration) for label, name in names.items()}
    return inputs | {
        "Udacity": Input([UDACITY, "--config", ROOT / "config/udacity.toml"], [], UDACITY_SECONDS)
    }


def _seconds(arguments: list[Any], seed: int = 0) -> float:
    started = time.perf_counter()
    result = subprocess.run(
        [*FUSIOND, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    if result.returncode:
        raise RuntimeError(f"fusiond {arguments[0]} failed: {result.stderr}")
    return time.perf_counter() - started


def _time_command(
    bench: Bench, command: str, inputs: dict[str, Input], rounds: int, target: float | None = None
) -> None:
    measures = {
        label: partial(_seconds, [command, *given.arguments, *(given.truth if command == "eval" else [])])
        for label, given in inputs.items()
    }
    for label, times in bench.interleave(rounds, measures).items():
        bench.ratio(
            f"{command}, {label}: the data's length / its time", inputs[label].seconds, times, at_least=target
        )


def track_and_eval(bench: Bench) -> None:
    """fusiond track and eval on each file format, beside the time the data took to happen"""
    inputs = _inputs(bench)
    _seconds(["track", *inputs["Udacity"].arguments])  # fills the cache
    for command in ("track", "eval"):
        _time_command(bench, command, inputs, 2)


def tune(bench: Bench) -> None:
    """fusiond tune on each file format, beside the time the data took to happen"""
    inputs = _inputs(bench)
    _seconds(["tune", *inputs["Udacity"].arguments])  # fills the cache
    _time_command(bench, "tune", inputs, 1, target=1)
