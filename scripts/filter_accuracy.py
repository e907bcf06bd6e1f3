"""Prints the table of docs/filters.md: each filter's accuracy and cost through the whole tracker.

python -m scripts.filter_accuracy [--seeds 5] [--first-seed 0]
"""

import argparse
import math
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from fusiond import Tracker
from fusiond.analysis.evaluation import Evaluation
from fusiond.analysis.playback import Playback
from fusiond.sim import Scene

Table = dict[str, Any]

TAIL_DOF = 3.0
SETTLING = 40  # scans before tracks and history have reached their steady size
TURN = {"motion": "coordinated_turn", "accel_density": 0.2}
FILTERS: dict[str, Table] = {
    "`ekf`, the default": {},
    "`ekf`, constant acceleration": {"motion": "constant_acceleration", "accel_density": 0.2},
    "`ukf`": {"kind": "ukf"},
    "`ukf`, coordinated turn": {"kind": "ukf", **TURN},
    "`imm`": {"kind": "imm"},
    "`particle`": {"kind": "particle"},
    "`particle`, extended proposal": {"kind": "particle", "particle": {"proposal": "extended"}},
    "`particle`, Student-t": {"kind": "particle", "particle": {"noise": "student_t", "dof": TAIL_DOF}},
}


def accuracy(scenes: dict[Path, Scene], settings: Table, smooth: bool) -> tuple[float, float, int]:
    """The RMSE of position and of velocity, and the errors, over all the scenes."""
    results = [
        Evaluation(
            Playback(folder / "messages.jsonl", scene.config() | {"filter": settings}),
            folder / "truth.jsonl",
            smooth=smooth,
        ).result()
        for folder, scene in scenes.items()
    ]
    squares = np.mean([np.square(result["rmse"]) for result in results], axis=0)
    return math.sqrt(squares[:2].sum()), math.sqrt(squares[2:].sum()), sum(r["errors"] for r in results)


def cost(settings: Table) -> float:
    """Processor seconds that `Tracker.step` takes for a scan of 100 objects, the best of three passes."""
    scene, best = Scene(objects=100, duration=6.0, form="bins"), math.inf
    messages = list(scene.messages())
    for _ in range(3):
        tracker = Tracker(scene.config() | {"filter": settings})
        for message in messages[:SETTLING]:
            tracker.step(message)
        started = time.thread_time()
        for message in messages[SETTLING:]:
            tracker.step(message)
        best = min(best, time.thread_time() - started)
    return best / (len(messages) - SETTLING)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    print("| filter | position, m | velocity, m/s | errors | position under heavy tails, m | µs a scan |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as root:
        plain, heavy = (
            {
                scene.write(Path(root, f"{dof}-{scene.seed}")): scene
                for scene in (Scene(seed=seed, tail_dof=dof) for seed in seeds)
            }
            for dof in (None, TAIL_DOF)
        )
        rows = [(name, settings, False) for name, settings in FILTERS.items()]
        rows += [(f"`{kind}`, smoothed", {"kind": kind}, True) for kind in ("ekf", "imm")]
        for name, settings, smooth in rows:
            position, velocity, errors = accuracy(plain, settings, smooth)
            tails = accuracy(heavy, settings, smooth)[0]
            spent = "offline" if smooth else f"{cost(settings) * 1e6:,.0f}"
            print(
                f"| {name} | {position:.3f} | {velocity:.2f} | {errors} | {tails:.3f} | {spent} |", flush=True
            )


if __name__ == "__main__":
    main()
