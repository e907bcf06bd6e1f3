"""From starting `fusiond run` until it tells systemd that it is ready."""

import subprocess
import sys
import time
from typing import Any

from benchmarks.bench import Bench
from benchmarks.processes import FUSIOND, daemon, new_folder, ready
from benchmarks.rivals import SCRIPTS


def _daemon_start(bench: Bench, tables: dict[str, Any], **variables: str) -> float:
    started = time.perf_counter()
    with daemon(bench, tables, "ipc", **variables):
        return time.perf_counter() - started


def _least_start(bench: Bench) -> float:
    started = time.perf_counter()
    command = [sys.executable, SCRIPTS / "one_kernel.py"]
    with ready(new_folder(bench), command, NUMBA_CACHE_DIR=str(bench.folder / "one-kernel")):
        return time.perf_counter() - started


def warm(bench: Bench) -> None:
    """start to ready with a warm cache, and what the light commands import"""
    measures = {"ours": lambda seed: _daemon_start(bench, {}), "least": lambda seed: _least_start(bench)}
    for fill_cache in measures.values():
        fill_cache(0)
    times = bench.interleave(5, measures)
    bench.ratio("fusiond run / one cached numba function", times["ours"], times["least"], at_most=2)

    with daemon(bench, {}) as endpoints:
        reach = ["--endpoint", endpoints.output]
        for arguments in (
            ["--help"],
            ["echo", "--topic", "status", "--count", "1", *reach],
            ["status", *reach],
        ):
            command = [sys.executable, "-X", "importtime", *FUSIOND[1:], *arguments]
            result = subprocess.run(command, capture_output=True, text=True, timeout=60)
            if not result.stdout:
                raise RuntimeError(f"fusiond {arguments[0]} printed nothing: {result.stderr[-300:]}")
            light = " numba\n" not in result.stderr
            bench.judge(f"fusiond {arguments[0]}", f"imports {'no ' * light}numba", light)


def cold(bench: Bench) -> None:
    """start to ready with a cold cache and the default filter"""
    points = {"sensors": {name: {"kind": name, "reports": "points"} for name in ("lidar", "radar")}}
    for label, tables, allowance in (("objects", {}, 30), ("points", points, 45)):

        def start(seed: int, tables: Any = tables) -> float:
            return _daemon_start(bench, tables, NUMBA_CACHE_DIR=str(new_folder(bench)))

        bench.ratio(
            f"{label}: fusiond run / the allowance", bench.interleave(1, {0: start})[0], allowance, at_most=1
        )
