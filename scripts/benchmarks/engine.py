"""`fusiond.Tracker`, without sockets."""

import json
import multiprocessing
import os
import time
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.bench import DATA, Bench, Figures
from benchmarks.rivals import baseline, peer
from fusiond import Tracker, load_config
from fusiond.config import ConfigSource
from fusiond.sim import Scene

Messages = list[dict[str, Any]]
SETTLING = 1.5  # s of a scene before tracks and history have reached their steady size


@lru_cache(maxsize=8)
def messages_of(scene: Scene) -> Messages:
    return list(scene.messages())


def step_times(tracker: Tracker, messages: Messages) -> Figures:
    """Seconds that each message takes to be fused and to give a picture."""
    step, clock, marks = tracker.step, time.perf_counter, [time.perf_counter()]
    for message in messages:
        step(message)
        marks.append(clock())
    return np.diff(marks)


def steady(seed: int, seconds: float, filter: dict[str, Any] | None = None, **settings: Any) -> float:
    """Mean seconds a message, once the tracker has settled."""
    scene = Scene(seed=seed, duration=SETTLING + seconds, **settings)
    messages = messages_of(scene)
    times = step_times(Tracker(scene.config() | {"filter": filter or {}}), messages)
    return float(times[[message["t"] >= scene.start + SETTLING for message in messages]].mean())


def _from_scratch(config: ConfigSource, messages: Messages, as_dicts: bool = False) -> list[float]:
    """What the peers report: mean seconds a scan from an empty tracker on, and the final number of tracks."""
    means = []
    for _ in range(9):  # a single pass is too short to time well
        step, started = Tracker(config).step, time.perf_counter()
        for message in messages:
            tracks = step(message).tracks if as_dicts else step(message).table
        means.append((time.perf_counter() - started) / len(messages))
    return [float(np.median(means)), len(tracks)]


def _race(
    bench: Bench,
    name: str,
    rounds: int,
    work: Callable[[int], tuple[ConfigSource, Messages]],
    theirs: Callable[[ConfigSource, Messages], Any],
    target: float,
) -> None:
    measures = {
        "ours": lambda seed: _from_scratch(*work(seed)),
        "dicts": lambda seed: _from_scratch(*work(seed), as_dicts=True),
        "theirs": lambda seed: theirs(*work(seed)),
    }
    results = bench.interleave(rounds, measures)
    bench.ratio(f"{name} / fusiond", results["theirs"][:, 0], results["ours"][:, 0], at_least=target)
    bench.ratio("  with a dict a track, not one array", results["theirs"][:, 0], results["dicts"][:, 0])
    bench.ratio("  tracks held at the end", results["theirs"][:, 1], results["ours"][:, 1], "")


def _fresh(seed: int, **settings: Any) -> tuple[ConfigSource, Messages]:
    scene = Scene(seed=seed, objects=100, **settings)
    return scene.config(), messages_of(scene)


def _race_stonesoup(
    bench: Bench, rounds: int, work: Callable[[int], tuple[ConfigSource, Messages]], name: str, target: float
) -> None:
    script = str(baseline("stonesoup_gnn.py"))
    with peer("stonesoup") as measure:

        def theirs(config: ConfigSource, messages: Messages) -> Any:
            sensors = load_config(config).model_dump(mode="json")["sensors"]
            return measure(script=script, messages=messages, sensors=sensors)

        _race(bench, f"{name}: Stone Soup", rounds, work, theirs, target)


def stonesoup(bench: Bench) -> None:
    """a scan of 100 objects, given as lists, beside Stone Soup"""
    _race_stonesoup(bench, 3, partial(_fresh, duration=0.4 if bench.smoke else 5), "100 objects", 2000)


def reference_scene(bench: Bench) -> None:
    """the whole of the reference scene beside Stone Soup"""
    folder = DATA / "scenes/traffic-100"
    messages = [json.loads(line) for line in (folder / "messages.jsonl").read_text().splitlines()]
    work = folder / "config.toml", messages[: 10 if bench.smoke else None]
    _race_stonesoup(bench, 1, lambda seed: work, "traffic-100", 500)


def norfair(bench: Bench) -> None:
    """a lidar scan of 100 objects, given as lists, beside Norfair"""
    work = partial(_fresh, duration=bench.sized(10), sensors="lidar")
    with peer("norfair") as measure:
        _race(bench, "100 objects: Norfair", 5, work, lambda _, messages: measure(messages=messages), 100)


def _seconds_for(bench: Bench, objects: int) -> float:
    return bench.sized(20 if objects <= 100 else 5 if objects <= 1000 else 1)


def sizes(bench: Bench) -> None:
    """a scan of 1 to 10,000 objects, in each form of input"""
    for objects in (1, 10, 100, 1000, 10_000):
        measure = partial(steady, seconds=_seconds_for(bench, objects), objects=objects)
        times = bench.interleave(3, {form: partial(measure, form=form) for form in ("lists", "bins")})
        bench.ratio(f"{objects} objects: lists / bins", times["lists"], times["bins"])
    for objects in (1, 20, 100):
        measure = partial(steady, seconds=_seconds_for(bench, 10 * objects), objects=objects)
        times = bench.interleave(3, {form: partial(measure, form=form) for form in ("single", "lists")})
        bench.ratio(f"{objects} objects: one detection / a scan", times["single"], times["lists"])


def _resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def _growth(scene: Scene, messages: Messages) -> int:
    loaded = Tracker(scene.config())  # kept, so that code is not counted and no memory is there for reuse
    step_times(loaded, messages_of(scene.model_copy(update={"objects": 1})))
    before, tracker, peak = _resident_bytes(), Tracker(scene.config()), 0
    for message in messages:
        tracker.step(message)
        peak = max(peak, _resident_bytes())
    return peak - before


def _memory(seed: int, **settings: Any) -> int:
    """By how much a tracker makes a fresh process grow."""
    scene = Scene(seed=seed, duration=SETTLING + 1, **settings)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_growth, (scene, messages_of(scene)))


def scaling(bench: Bench) -> None:
    """ten times the objects at equal density, given as bins"""
    counts = (100, 1000, 10_000)
    for sensor in ("lidar", "radar"):
        settings = {"sensors": sensor, "form": "bins"}
        times = bench.interleave(
            3, {n: partial(steady, seconds=_seconds_for(bench, n), objects=n, **settings) for n in counts}
        )
        memory = bench.interleave(3, {n: partial(_memory, objects=n, **settings) for n in counts})
        for what, figures, unit in (("time", times, "s"), ("memory", memory, "B")):
            for few, many in pairwise(counts):
                bench.ratio(f"{sensor} {what}: {many} / {few}", figures[many], figures[few], unit, at_most=12)
    # A wider scene spreads the same bearing noise over more metres, and so over more neighbours.
    measure = partial(steady, sensors="radar", form="bins")
    stds = {n: (0.3, 0.1 / n**0.5, 0.3) for n in counts}
    times = bench.interleave(
        3, {n: partial(measure, seconds=_seconds_for(bench, n), objects=n, radar_std=stds[n]) for n in counts}
    )
    for few, many in pairwise(counts):
        bench.ratio(f"radar time, equal noise in metres: {many} / {few}", times[many], times[few])


def _variants(
    bench: Bench, variants: dict[str, dict[str, Any]], targets: dict[str, float], objects: int = 100
) -> None:
    """Compares each variant of a scene with the first."""
    measure = partial(steady, seconds=_seconds_for(bench, objects) / 2, objects=objects)
    times = bench.interleave(5, {name: partial(measure, **settings) for name, settings in variants.items()})
    plain, *others = variants
    for name in others:
        bench.ratio(
            f"{objects} objects: {name} / {plain}", times[name], times[plain], at_most=targets.get(name)
        )


def crowded(bench: Bench) -> None:
    """a scan, sparse and crowded"""
    variants: dict[str, dict[str, Any]] = {
        "usual": {},
        "a tenth of the density": {"spacing": 47},
        "ten times the density": {"spacing": 4.7},
        "eight times the clutter": {"clutter": 400},
    }
    _variants(bench, variants, {})


def late(bench: Bench) -> None:
    """a scan, punctual and late"""
    variants: dict[str, dict[str, Any]] = {
        "punctual": {},
        "radar 100 ms late": {"radar_delay": 0.1},
        "all up to 400 ms late": {"jitter": 0.4},
    }
    for objects in (20, 100, 1000):
        _variants(bench, variants, {"radar 100 ms late": 3}, objects)


def filters(bench: Bench) -> None:
    """a scan with each filter's defaults"""
    variants = {kind: {"filter": {"kind": kind}} for kind in ("ekf", "ukf", "imm", "particle")}
    for objects in (20, 100):
        _variants(bench, variants, {"imm": 4}, objects)
