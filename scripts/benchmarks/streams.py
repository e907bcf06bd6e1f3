"""Whole lidar sweeps through the daemon's sockets."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache
from itertools import count, islice
from typing import Any

import numpy as np

from benchmarks.bench import DATA, Bench
from benchmarks.engine import step_times
from benchmarks.line import Line, line
from benchmarks.processes import daemon, new_folder
from fusiond import Tracker
from fusiond.files.pcd import read_pcd

POINTS = {"kind": "lidar", "reports": "points"}
SETTLING = 20  # sweeps
RADAR_MESSAGES = 20  # in each sweep's 0.1 s; far more than a radar sends, so that a p99 takes seconds


@cache
def _cloud(n: int) -> dict[str, Any]:
    points, step = read_pcd(DATA / f"clouds/kitti-{118 + n}.pcd")
    return {"points": bytes(points), "point_step": step}


def _sweep(sensor: str, n: int, phase: float = 0.0) -> dict[str, Any]:
    """KITTI's three sweeps, to and fro, so that each follows its neighbour."""
    return {"sensor": sensor, "t": n / 10 + phase, **_cloud((0, 1, 2, 1)[n % 4])}


def _sweeps() -> Iterator[dict[str, Any]]:
    return (_sweep("front", n) for n in count())


def _engine_time(tracker: Tracker, stream: Iterator[dict[str, Any]], sweeps: int) -> float:
    return float(np.median(step_times(tracker, list(islice(stream, sweeps)))))


def _connect(
    stack: ExitStack, bench: Bench, tables: dict[str, Any], stream: Iterator[dict[str, Any]]
) -> Line:
    return stack.enter_context(line(stack.enter_context(daemon(bench, tables)), b"columns", stream))


def sweep_trips(bench: Bench) -> None:
    """a sweep of 120,000 points, socket to socket, beside the engine's own time"""
    config, sweeps = {"sensors": {"front": POINTS}}, bench.sized(30)
    tracker, stream = Tracker(config), _sweeps()
    _engine_time(tracker, stream, SETTLING)
    with ExitStack() as stack:
        plain = _connect(stack, bench, config, _sweeps())
        recorded = _connect(
            stack, bench, config | {"record": {"directory": str(new_folder(bench))}}, _sweeps()
        )
        for connection in (plain, recorded):
            connection.round_trips(connection.take(SETTLING))
        measures = {
            "engine": lambda seed: _engine_time(tracker, stream, sweeps),
            "plain": lambda seed: np.median(plain.round_trips(plain.take(sweeps))),
            # At the sensor's pace, as no disk takes sweeps back to back.
            "recorded": lambda seed: np.median(recorded.waits(recorded.take(sweeps // 2 + 1))),
            "paced": lambda seed: np.median(plain.waits(plain.take(sweeps // 2 + 1))),
        }
        times = bench.interleave(3, measures)
    bench.ratio("back to back, p50 / engine's", times["plain"], times["engine"], at_most=1.3)
    bench.ratio("at 10 Hz, p50 / engine's", times["paced"], times["engine"])
    bench.ratio("at 10 Hz and recording, p50 / engine's", times["recorded"], times["engine"], at_most=1.5)


def _two_lidars_and_a_radar(seed: int) -> Iterator[dict[str, Any]]:
    random = np.random.default_rng(seed)
    for n in count():
        returns = {"rho": [120.0, 140.0], "phi": [0.1, -0.2], "rho_dot": [0.0, 0.0]}
        times = (n + random.random(RADAR_MESSAGES)) / 10
        radar = [{"sensor": "radar", "t": t, **returns} for t in times.tolist()]
        yield from sorted(
            [_sweep("front", n), _sweep("rear", n, 0.05), *radar], key=lambda message: message["t"]
        )


def radar_among_lidars(bench: Bench) -> None:
    """a radar message, socket to socket, while two lidars send 120,000 points in turn at 10 Hz"""
    config = {"sensors": {"front": POINTS, "rear": POINTS, "radar": {"kind": "radar"}}}
    tracker, stream, cycle = Tracker(config), _sweeps(), RADAR_MESSAGES + 2
    _engine_time(tracker, stream, SETTLING)
    with ExitStack() as stack:
        connection = _connect(stack, bench, config, _two_lidars_and_a_radar(bench.seed))
        connection.waits(connection.take(SETTLING * cycle))

        def radar(seed: int) -> float:
            messages = connection.take(bench.sized(25) * cycle)
            return float(
                np.percentile(connection.waits(messages)[[m["sensor"] == "radar" for m in messages]], 99)
            )

        times = bench.interleave(3, {"radar": radar, "sweep": lambda seed: _engine_time(tracker, stream, 30)})
    bench.ratio(
        "p99 / the engine's time for a sweep + 0.3 ms", times["radar"], times["sweep"] + 3e-4, at_most=1
    )
