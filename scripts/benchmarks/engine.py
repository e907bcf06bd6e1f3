"""`fusiond.Tracker`, without sockets."""

import gc
import multiprocessing
import os
import time
from functools import lru_cache, partial
from itertools import groupby, pairwise
from operator import itemgetter
from pathlib import Path
from timeit import timeit
from typing import Any

import numpy as np

from benchmarks.bench import Bench, Figures
from fusiond import Tracker
from fusiond.config import ConfigSource
from fusiond.sim import Scene
from fusiond.sim.street import Radar, Street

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


def _growth(config: ConfigSource, messages: Messages) -> int:
    loaded = Tracker(config)  # kept, so that code is not counted and no memory is there for reuse
    step_times(
        loaded,
        [{key: [] if isinstance(value, list | bytes) else value for key, value in messages[0].items()}],
    )
    before, tracker, peak = _resident_bytes(), Tracker(config), 0
    for message in messages:
        tracker.step(message)
        peak = max(peak, _resident_bytes())
    return peak - before


def _memory(config: ConfigSource, messages: Messages) -> int:
    """By how much a tracker makes a fresh process grow."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_growth, (config, messages))


def _scene_memory(seed: int, **settings: Any) -> int:
    scene = Scene(seed=seed, duration=SETTLING + 1, **settings)
    return _memory(scene.config(), messages_of(scene))


def scaling(bench: Bench) -> None:
    """ten times the objects at equal density, given as bins"""
    counts = (100, 1000, 10_000)
    for sensor in ("lidar", "radar"):
        settings = {"sensors": sensor, "form": "bins"}
        times = bench.interleave(
            3, {n: partial(steady, seconds=_seconds_for(bench, n), objects=n, **settings) for n in counts}
        )
        memory = bench.interleave(1, {n: partial(_scene_memory, objects=n, **settings) for n in counts})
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


def singles(bench: Bench) -> None:
    """a lidar's sweep of single detections, with ten times the objects"""
    few, many = bench.sized(1000), bench.sized(10_000)

    def sweep(objects: int, seed: int) -> list[float]:
        """Seconds to fuse a sweep and give one picture, and seconds for a further picture."""
        scene = Scene(seed=seed, objects=objects, sensors="lidar", form="single", duration=SETTLING + 0.5)
        sweeps = [list(group) for _, group in groupby(scene.messages(), itemgetter("t"))]
        tracker, times = Tracker(scene.config()), []
        gc.freeze()  # or the collector would walk the benchmark's own messages
        for messages in sweeps:
            started = time.perf_counter()
            for message in messages:
                tracker.feed(message)
            tracker.picture()
            times.append(time.perf_counter() - started)
        gc.unfreeze()
        return [float(np.mean(times[-5:])), len(sweeps[-1]) * timeit(tracker.picture, number=20) / 20]

    times = bench.interleave(3, {n: partial(sweep, n) for n in (few, many)})
    bench.ratio(f"{many} / {few}", times[many][:, 0], times[few][:, 0], at_most=12)
    # A picture lists every track, so this much is quadratic whatever the tracker does.
    bench.ratio("  with a picture after each detection", times[many].sum(axis=1), times[few].sum(axis=1))


def _walls(kind: str, seed: int, share: int) -> tuple[ConfigSource, Messages]:
    """Two walls of 60 m, as the detections of a sensor that is said to report objects."""
    random, messages = np.random.default_rng(seed), []
    for n in range(30):
        x = random.uniform(-30, 30, 300 * share)
        y = random.normal(random.choice([-8, 12], len(x)), 0.15)
        polar = {"rho": np.hypot(x, y), "phi": np.arctan2(y, x), "rho_dot": random.normal(0, 0.3, len(x))}
        columns = polar if kind == "radar" else {"px": x, "py": y}
        messages.append({"sensor": kind, "t": n / 10, **{key: c.tobytes() for key, c in columns.items()}})
    return None, messages


def _radar_points(seed: int, share: int) -> tuple[ConfigSource, Messages]:
    radar = Radar(density=share, clutter=2.0 * share)
    street = Street(seed=seed, duration=2.5, sensors={"radar": radar})
    return street.config(), list(street.messages())


def dense(bench: Bench) -> None:
    """ten times the returns: of walls, and of an imaging radar in a street"""
    works = {f"{kind} walls": partial(_walls, kind) for kind in ("lidar", "radar")}
    for name, work in (works | {"radar points": lambda seed, share: _radar_points(seed, 10 * share)}).items():

        def cost(share: int, seed: int, work: Any = work) -> float:
            config, messages = work(seed, share)
            return float(step_times(Tracker(config), messages)[len(messages) // 2 :].mean())

        times = bench.interleave(3, {share: partial(cost, share) for share in (1, 10)})
        bench.ratio(f"{name}: time", times[10], times[1], at_most=12)
    few, many = (_radar_points(bench.seed, share) for share in (10, 100))
    bench.ratio("radar points: in a scan", len(many[1][-1]["rho"]), len(few[1][-1]["rho"]), "")
    bench.ratio("radar points: memory", _memory(*many), _memory(*few), "B", at_most=12)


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
