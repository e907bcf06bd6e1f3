"""Measures how well `fusiond tune` recovers simulated sensors, and what it does to real recordings.

python -m scripts.tuning_accuracy [--seeds 5] [--first-seed 0] [KIND ...]
"""

import argparse
import json
import math
import tempfile
import time
from pathlib import Path

import numpy as np

from fusiond.analysis.evaluation import Evaluation
from fusiond.analysis.playback import Playback
from fusiond.analysis.tuning import tune
from fusiond.analysis.tuning.checking import Truth
from fusiond.analysis.tuning.findings import applied
from fusiond.analysis.tuning.reading import read_sample
from fusiond.config import load_config
from fusiond.files.errors import InputError
from fusiond.files.truth import read_rules, read_truth
from fusiond.sim import Scene
from scripts import scoreboard
from scripts.reference import DATA, ROOT

KINDS = {
    "standing": {},
    "moving": {"moving": True},
    "single": {"form": "single"},
    "no-doppler": {"rho_dot": False, "moving": True},
    "clutter": {"clutter": 80.0},
    "few": {"objects": 3},
    "many": {"objects": 100},
    "lidar": {"sensors": "lidar"},
    "radar": {"sensors": "radar"},
    "precise": {"lidar_std": 0.03, "radar_std": (0.1, 0.003, 0.05)},
    "coarse": {"lidar_std": 0.4, "radar_std": (0.6, 0.03, 0.6)},
    "late": {"radar_delay": 0.1, "jitter": 0.1, "moving": True},
    "blunders": {},
    "blunders-moving": {"moving": True},
}


def tuned(path, config):
    return tune(read_sample(path, load_config(config))).config


def scores(path, config, truth=None):
    return Evaluation(Playback(path, config), truth).result()


def spoil_radar(path, random):
    """Rewrites the radar's messages with some of the usual blunders."""
    unit, side, sign = random.choice([1, 180 / math.pi]), random.choice([1, -1]), random.choice([1, -1])
    messages = [json.loads(line) for line in path.read_text().splitlines()]
    for message in messages:
        if message["sensor"] == "radar":
            message["phi"] = (np.array(message["phi"]) * unit * side).tolist()
            message["rho_dot"] = (np.array(message["rho_dot"]) * sign).tolist()
    path.write_text("".join(json.dumps(message) + "\n" for message in messages))


def trial(kind, seed, folder):
    """One scene's errors, in the order of the table's headings."""
    random = np.random.default_rng([seed, *kind.encode()])
    both = "sensors" not in KINDS[kind]
    x, y, yaw, clock = both * random.uniform(-1, 1, 4) * (0.5, 0.5, math.radians(3), 0.05)
    scene = Scene(seed=seed, duration=60.0, radar_mount=(x, y, yaw), radar_clock=clock, **KINDS[kind])
    path, truth = scene.write(folder) / "messages.jsonl", folder / "truth.jsonl"
    true, wrong = load_config(scene.config()), scene.config()
    best = scores(path, true, truth)["gospa"]
    for sensor in (wrong["sensors"][name] for name in true.detectors):
        # Half of the trials are at the extremes.
        powers = random.uniform(-1, 1, 3) if seed % 2 else random.choice([-1.0, 1.0], 3)
        sensor["std"] = {
            key: std * 5**p for (key, std), p in zip(sensor["std"].items(), powers, strict=False)
        }
        for key in ("mount", "time_offset", "detection_probability", "clutter_per_scan"):
            sensor.pop(key, None)
    if kind.startswith("blunders"):
        spoil_radar(path, random)
    start = time.process_time()
    tuning = tune(read_sample(path, load_config(wrong)))
    found = tuning.config
    # Rates that make no difference are estimated, and not written.
    rates = applied([finding._replace(kept=True) for finding in tuning.findings], found).sensors
    seconds = time.process_time() - start
    pairs = [(found.sensors[name], sensor, wrong["sensors"][name]) for name, sensor in true.detectors.items()]
    return (
        100 * max(abs(a.columns[key] / b.columns[key] - 1) for a, b, sent in pairs for key in sent["std"]),
        max(math.hypot(a.mount.x - b.mount.x, a.mount.y - b.mount.y) for a, b, _ in pairs),
        max(math.degrees(abs(a.mount.yaw - b.mount.yaw)) for a, b, _ in pairs),
        1e3 * max(abs(a.time_offset - b.time_offset) for a, b, _ in pairs),
        max(
            abs(rates[name].detection_probability - b.detection_probability)
            for name, b in true.detectors.items()
        ),
        100
        * max(
            abs((rates[name].clutter_per_scan or 0) / b.clutter_per_scan - 1)
            for name, b in true.detectors.items()
        ),
        100 * (scores(path, found, truth)["gospa"] / best - 1),
        seconds,
    )


def udacity():
    configs = {"udacity.toml": ROOT / "config/udacity.toml", "none": None}
    for path in sorted((DATA / "udacity").glob("*.txt")):
        for name, config in configs.items():
            before, after = (math.hypot(*scores(path, c)["rmse"][:2]) for c in (config, tuned(path, config)))
            print(f"{path.name}, configuration {name}: position RMSE {before:.4f} -> {after:.4f}", flush=True)


def tuned_scene(scene, change=None, with_truth=False):
    folder = scoreboard.folder(scene)
    truth = with_truth and Truth(list(read_truth(folder / "truth.jsonl")), read_rules(folder / "truth.jsonl"))
    return tune(
        read_sample(folder / "messages.jsonl", load_config(scoreboard.settings(scene, change))), truth or None
    )


def errors(scene, config):
    playback = Playback(scoreboard.folder(scene) / "messages.jsonl", config)
    return scoreboard.score_of(scene, (tracker.picture() for tracker, scan in playback if scan))["errors"]


def real(names, with_truth):
    """Errors over the whole of each scene, before and after, and what was changed."""
    for family in names:
        rows = []
        for scene in scoreboard.scenes(family) if family in scoreboard.FAMILIES else [family]:
            before = after = scoreboard.score(scene)["errors"]
            try:
                tuning = tuned_scene(scene, with_truth=with_truth)
            except InputError as error:
                changes = str(error)
            else:
                changes = ", ".join(
                    f"{'.'.join(it.key[1:])} {it.new}" for it in tuning.findings if it.is_change
                )
                after = errors(scene, tuning.config) if changes else before
            rows.append((before, after))
            print(f"  {scene}: {before} -> {after}  {changes}", flush=True)
        before, after = np.sum(rows, axis=0)
        print(f"{family}: {before} -> {after} ({after / max(before, 1) - 1:+.1%})", flush=True)


def yaw_found(scene, name, degrees):
    """The degrees by which a radar is turned back from its surveyed yaw plus these."""
    key = f"sensors.{name}.mount.yaw"
    given = scoreboard.settings(scene)["sensors"][name]["mount"]["yaw"] + math.radians(degrees)
    (finding,) = (it for it in tuned_scene(scene, {key: given}).findings if ".".join(it.key) == key)
    return math.degrees(given - finding.new) if finding.new is not None else math.nan


def turned():
    for name in ("front", "left", "right", "rear_left", "rear_right"):
        found = (yaw_found("nuscenes-1094-radar", name, degrees) for degrees in (0, 2, -2))
        print(
            "nuscenes-1094, {}: {:+.2f}° as surveyed, {:+.2f}° at +2°, {:+.2f}° at -2°".format(name, *found)
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "kinds",
        nargs="*",
        metavar="KIND",
        help=", ".join([*KINDS, "udacity", "turned", "real"]) + ", or a family or scene",
    )
    parser.add_argument("--truth", action="store_true", help="give it the real recordings' truth")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    kinds = arguments.kinds or [*KINDS, "udacity", "turned", "real"]
    headings = ("noise %", "mount m", "yaw deg", "clock ms", "P(detect)", "clutter %", "GOSPA %", "CPU s")
    print(f"{'worst of the seeds':20}", *(f"{heading:>9}" for heading in headings))
    for kind in kinds:
        if kind in ("udacity", "turned"):
            {"udacity": udacity, "turned": turned}[kind]()
            continue
        if kind not in KINDS:
            families = [name for name, family in scoreboard.FAMILIES.items() if not family.only]
            real(families if kind == "real" else [kind], arguments.truth)
            continue
        with tempfile.TemporaryDirectory() as folder:
            seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
            worst = np.max([trial(kind, seed, Path(folder)) for seed in seeds], axis=0)
        print(f"{kind:20}", *(f"{value:9.3f}" for value in worst), flush=True)


if __name__ == "__main__":
    main()
