"""`track`, `eval` and `tune` as whole commands, start-up included, on each file format."""

import csv
import subprocess
import time
from functools import partial
from itertools import islice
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


def _scene_files(bench: Bench, objects: int, seconds: int) -> dict[str, Input]:
    """One scene in each format that can hold it."""
    scene = Scene(seed=bench.seed, objects=objects, duration=bench.sized(seconds))
    folder = scene.write(new_folder(bench))
    _write_csv(scene, folder / "messages.csv")
    _record(bench, scene, folder / "recording")
    config, truth = ["--config", folder / "config.toml"], ["--truth", folder / "truth.jsonl"]
    names = {"JSON Lines": "messages.jsonl", "CSV": "messages.csv", "MCAP": "recording"}
    return {
        f"{label}, {objects} objects": Input([folder / name, *config], truth, scene.duration)
        for label, name in names.items()
    }


def _small_files(bench: Bench) -> dict[str, Input]:
    udacity = Input([UDACITY, "--config", ROOT / "config/udacity.toml"], [], UDACITY_SECONDS)
    return {"Udacity": udacity} | _scene_files(bench, 20, 60)


def _seconds(arguments: list[Any], seed: int = 0) -> float:
    started = time.perf_counter()
    result = subprocess.run(
        [*FUSIOND, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    if result.returncode:
        raise RuntimeError(f"fusiond {arguments[0]} failed: {result.stderr}")
    return time.perf_counter() - started


def _time_command(bench: Bench, command: str, inputs: dict[str, Input], target: float | None = None) -> None:
    measures = {
        label: partial(_seconds, [command, *given.arguments, *(given.truth if command == "eval" else [])])
        for label, given in inputs.items()
    }
    for fill_cache in islice(measures.values(), 2):  # one object, and many
        fill_cache()
    for label, times in bench.interleave(3, measures).items():
        bench.ratio(f"{command}, {label}: length / time", inputs[label].seconds, times, at_least=target)


def track_and_eval(bench: Bench) -> None:
    """fusiond track and eval on each file format, beside the time the data took to happen"""
    inputs = _small_files(bench) | _scene_files(bench, 1000, 10)
    for command in ("track", "eval"):
        _time_command(bench, command, inputs)


def tune(bench: Bench) -> None:
    """fusiond tune on each file format, beside the time the data took to happen"""
    _time_command(bench, "tune", _small_files(bench), target=1)
