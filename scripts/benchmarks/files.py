"""The commands that read files, on each format."""

import csv
import os
import subprocess
import time
from collections import deque
from contextlib import redirect_stderr, redirect_stdout, suppress
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path
from tempfile import TemporaryFile
from timeit import timeit
from typing import Any, NamedTuple

import numpy as np

from benchmarks.bench import DATA, ROOT, Bench
from benchmarks.engine import messages_of
from benchmarks.processes import FUSIOND, daemon, new_folder
from fusiond import MessageError, Tracker, load_config
from fusiond.analysis.playback import Playback
from fusiond.cli import main
from fusiond.client import Sender
from fusiond.files.readers import guessed_config_text, read_messages
from fusiond.sim import Scene
from fusiond.viewer.file_snapshots import FileSnapshots
from fusiond.viewer.file_source import FileSource

UDACITY = DATA / "udacity/obj_pose-laser-radar-synthetic-input.txt"
UDACITY_SECONDS = 25


class Input(NamedTuple):
    path: Path
    config: Path
    truth: Path | None
    seconds: float

    def arguments(self, command: str) -> list[Any]:
        truth = ["--truth", self.truth] if command == "eval" and self.truth else []
        return [command, self.path, "--config", self.config, *truth]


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
    config, truth = folder / "config.toml", folder / "truth.jsonl"
    names = {"JSON Lines": "messages.jsonl", "CSV": "messages.csv", "MCAP": "recording"}
    return {
        f"{label}, {objects} objects": Input(folder / name, config, truth, scene.duration)
        for label, name in names.items()
    }


def _small_files(bench: Bench) -> dict[str, Input]:
    udacity = Input(UDACITY, ROOT / "config/udacity.toml", None, UDACITY_SECONDS)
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
    measures = {label: partial(_seconds, given.arguments(command)) for label, given in inputs.items()}
    for fill_cache in islice(measures.values(), 2):  # one object, and many
        fill_cache()
    for label, times in bench.interleave(1 if command == "tune" else 2, measures).items():
        bench.ratio(f"{command}, {label}: length / time", inputs[label].seconds, times, at_least=target)


def _view(given: Input) -> None:
    """What `fusiond view` does to load a whole file."""
    with TemporaryFile() as spool:
        playback = Playback(given.path, given.config, every_message=True)
        FileSource("", spool, None).load(iter(FileSnapshots(playback, None, 0.0)))


def _run_here(command: str, given: Input) -> None:
    with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
        if status := main([*map(str, given.arguments(command))]):
            raise RuntimeError(f"fusiond {command} {given.path} ended with status {status}")


def _least(given: Input) -> list[float]:
    """Seconds to decode a file, and seconds of the engine alone on its messages."""
    config = load_config(given.config)
    decoding = timeit(
        lambda: deque(read_messages(given.path, sensors=config.sensors, config=config), 0), number=1
    )
    messages = list(read_messages(given.path, sensors=config.sensors, config=config))
    tracker, started = Tracker(config), time.perf_counter()
    for message, following in zip_longest(messages, messages[1:], fillvalue={}):
        with suppress(MessageError):
            if tracker.feed(message) and following.get("t") != message["t"]:
                tracker.picture()
    return [decoding, time.perf_counter() - started]


def overhead(bench: Bench) -> None:
    """track, eval, view and tune without their start-up, beside twice the engine's time plus decoding"""
    bag, config = DATA / "bags/model-cars.bag", new_folder(bench) / "config.toml"
    config.write_text(guessed_config_text(bag) or "")
    commands = {name: partial(_run_here, name) for name in ("track", "eval", "tune")} | {"view": _view}
    for label, given in (_scene_files(bench, 100, 30) | {"bag": Input(bag, config, None, 0.0)}).items():
        _least(given)  # loads the kernels
        decoding, engine = np.median(
            bench.interleave(3, {0: lambda seed, given=given: _least(given)})[0], axis=0
        )
        for name, command in commands.items():
            run = partial(command, given)
            times = bench.interleave(
                1 if name == "tune" else 3, {0: lambda seed, run=run: timeit(run, number=1)}
            )
            bench.ratio(f"{name}, {label}: time / allowance", times[0], 2 * engine + decoding, at_most=1)


def track_and_eval(bench: Bench) -> None:
    """fusiond track and eval on each file format, beside the time the data took to happen"""
    inputs = _small_files(bench) | _scene_files(bench, 1000, 10)
    for command in ("track", "eval"):
        _time_command(bench, command, inputs)


def tune(bench: Bench) -> None:
    """fusiond tune on each file format, beside the time the data took to happen"""
    _time_command(bench, "tune", _small_files(bench), target=1)
