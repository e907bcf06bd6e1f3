"""One predict and update, on the work of the Eigen baseline: an object at (10, 1), measured every 50 ms."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.bench import Bench, Figures
from benchmarks.rivals import eigen, peer
from fusiond import load_config
from fusiond.filters import build_estimator
from fusiond.filters.interface import ESTIMATE_FIELDS, predict, start, update
from fusiond.jit import Table, compiled
from fusiond.models.measurement import LOOK, describe_model

DT = 0.05
EXACT = {"lidar": (10, 1, 0), "radar": (10.05, 0.1, 0)}
BOTH, LIDAR_ONLY = ("lidar", "radar"), ("lidar", "lidar")


def _measurements(seed: int, steps: int, sensors: tuple[str, str]) -> Figures:
    exact = np.resize([EXACT[sensor] for sensor in sensors], (steps, 3))
    return exact + np.random.default_rng(seed).normal(0, 0.02, exact.shape)


def _follow(
    filter: Any, tracks: Table, state: Table, looks: Table, zs: Table, noises: Table, dt: float
) -> None:
    track = tracks[0]
    start(filter, track, state)
    for n in range(len(zs)):
        turn = n & 1
        noise = noises[turn, 0], noises[turn, 1], noises[turn, 2]
        track.hits += 1
        predict(filter, track, state, dt)
        update(filter, track, state, looks[turn], (zs[n, 0], zs[n, 1], zs[n, 2]), noise, 1.0)


def _ours(table: dict[str, Any], zs: Figures, sensors: tuple[str, str]) -> list[float]:
    """Seconds a step, the best of three passes as in the baseline, and the final px."""
    config = load_config({"filter": table})
    estimator = build_estimator(config.filter)
    looks, noises = np.zeros(2, LOOK), np.ones((2, 3))
    for look, noise, name in zip(looks, noises, sensors, strict=True):
        stds = list(config.detectors[name].columns.values())
        describe_model(look, config.detectors[name])
        look["size"], look["cos"], noise[: len(stds)] = len(stds), 1, np.square(stds)
    best = math.inf
    for _ in range(3):
        tracks = np.zeros(1, np.dtype(ESTIMATE_FIELDS, align=True))
        for name, value in {"px": 10, "py": 1, "vx": 1, "p00": 1, "p11": 1, "p22": 1, "p33": 1}.items():
            tracks[name] = value
        arguments = estimator.filter, tracks, np.zeros(estimator.state_size), looks, zs, noises, DT
        follow = compiled(_follow, arguments)
        started = time.perf_counter()
        follow(*arguments)
        best = min(best, time.perf_counter() - started)
    return [best / len(zs), float(tracks["px"][0])]


def _race(
    bench: Bench,
    table: dict[str, Any],
    sensors: tuple[str, str],
    steps: int,
    theirs: Callable[..., Any],
    their_steps: int,
    **others: Callable[[int], Any],
) -> dict[str, Figures]:
    """The slow peer gets fewer steps. Both must end on the object, or they have not done the work."""
    measures = {
        "ours": lambda seed: _ours(table, _measurements(seed, bench.sized(steps), sensors), sensors),
        "theirs": lambda seed: theirs(measurements=_measurements(seed, their_steps, sensors).tolist()),
    }
    results = bench.interleave(5, measures | others)
    for name in measures:
        if not np.allclose(results[name][:, 1], 10, atol=0.1):
            raise RuntimeError(f"{name} ended at px = {results[name][:, 1]}, not at 10")
        results[name] = results[name][:, 0]
    return results


def kalman(bench: Bench) -> None:
    """predict + update, lidar and radar in turn"""
    with peer("filterpy") as filterpy:
        theirs = partial(filterpy, kind="ekf")
        times = _race(bench, {"accel_std": 3.0}, BOTH, 500_000, theirs, 2000, eigen=eigen(bench))
    heap, fixed = times["eigen"].T
    bench.ratio("EKF: fixed-size Eigen / fusiond", fixed, times["ours"], at_least=1)
    bench.ratio("EKF: heap Eigen / fusiond", heap, times["ours"], at_least=10)
    bench.ratio("EKF: FilterPy / fusiond", times["theirs"], times["ours"], at_least=400)


def unscented_and_imm(bench: Bench) -> None:
    """predict + update of the UKF (four states, lidar and radar) and the IMM (three modes, lidar)"""
    with peer("filterpy") as filterpy:
        for kind, sensors in (("ukf", BOTH), ("imm", LIDAR_ONLY)):
            theirs = partial(filterpy, kind=kind)
            times = _race(bench, {"kind": kind, "accel_std": 3.0}, sensors, 50_000, theirs, 400)
            bench.ratio(f"{kind.upper()}: FilterPy / fusiond", times["theirs"], times["ours"], at_least=100)


def particle(bench: Bench) -> None:
    """a bootstrap filter's step, per particle: 10,000 of them, systematic resampling below half"""
    count = 10_000
    parts = {
        "proposal": "bootstrap",
        "resampler": "systematic",
        "resample": "below_ess",
        "ess_threshold": 0.5,
    }
    table = {"kind": "particle", "particle": {"count": count, "max_tracks": 1, **parts}}
    with peer("particles") as particles:
        times = _race(bench, table, LIDAR_ONLY, 100, partial(particles, count=count), 100)
    bench.ratio("particles / fusiond", times["theirs"] / count, times["ours"] / count, at_least=5)
