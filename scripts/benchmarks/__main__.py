"""Times fusiond beside its peers on fresh seeds.

Each ratio is the median over interleaved rounds, with the lowest and highest in brackets.
The exit status is 1 if a target is missed or a section could not run.

The peers install themselves under ~/.cache/fusiond-peers. Also needed: git, g++, Eigen (libeigen3-dev),
chromium, and the reference data in FUSIOND_DATA.
"""

import argparse
import os
import platform
import secrets
import sys
import time
import traceback
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import bags, engine, files, page, races, sockets, startup, steps, streams, sweeps
from benchmarks.bench import Bench

SECTIONS = {
    "step": steps.kalman,
    "filter-steps": steps.unscented_and_imm,
    "particle": steps.particle,
    "stonesoup": races.stonesoup,
    "traffic-100": races.reference_scene,
    "norfair": races.norfair,
    "compiled": races.compiled,
    "released": races.released,
    "maps": races.maps,
    "sizes": engine.sizes,
    "scaling": engine.scaling,
    "singles": engine.singles,
    "dense": engine.dense,
    "crowded": engine.crowded,
    "late": engine.late,
    "filters": engine.filters,
    "sweeps": sweeps.patchwork,
    "sweep-scaling": sweeps.scaling,
    "latency": sockets.latency,
    "rate": sockets.rate,
    "scans": sockets.scans,
    "sweep-trips": streams.sweep_trips,
    "two-lidars": streams.radar_among_lidars,
    "recording": sockets.recording,
    "client": sockets.client,
    "files": files.track_and_eval,
    "overhead": files.overhead,
    "bags": bags.sweeps,
    "tune": files.tune,
    "viewer": page.fluidity,
    "start": startup.warm,
    "cold-start": startup.cold,
}


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.split(": ")[1] for line in lines if line.startswith("model name")), platform.machine())
    packages = ", ".join(f"{name} {version(name)}" for name in ("numba", "numpy", "pyzmq"))
    cores, load = len(os.sched_getaffinity(0)), os.getloadavg()[0]
    return f"{model}, {cores} cores, load {load:.1f}; Python {platform.python_version()}, {packages}"


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="scripts/benchmark",
        description=__doc__,
        epilog="sections:\n" + "\n".join(f"  {name:14}{run.__doc__}" for name, run in SECTIONS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help="which to run (default: all)")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="repeats a run's scenes")
    parser.add_argument("--rounds", type=int, help="instead of each section's own number")
    parser.add_argument("--smoke", action="store_true", help="a tenth of the work, to see that it runs")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no section {', '.join(unknown)}; choose from {', '.join(SECTIONS)}")

    print(f"{describe_machine()}; seed {arguments.seed}{'; SMOKE TEST, not figures' * arguments.smoke}")
    started, failed = time.monotonic(), []
    with TemporaryDirectory(prefix="fusiond-") as folder:
        bench = Bench(arguments.seed, arguments.rounds, arguments.smoke, Path(folder))
        for name in arguments.sections or SECTIONS:
            print(f"\n{name}: {SECTIONS[name].__doc__}", flush=True)
            begun = time.monotonic()
            try:
                SECTIONS[name](bench)
            except Exception:  # the other sections' figures are still wanted
                traceback.print_exc()
                failed.append(name)
            print(f"  ({time.monotonic() - begun:.0f} s)", flush=True)
    print(f"\n{len(bench.met)} met, {len(bench.missed)} missed, in {time.monotonic() - started:.0f} s")
    for line in [*(f"missed: {row}" for row in bench.missed), *(f"did not run: {name}" for name in failed)]:
        print(line)
    return int(bool(bench.missed or failed))


if __name__ == "__main__":
    sys.exit(main())
